//! The nodes of a network, and the shortest routes between them.

use indexmap::IndexMap;
use longhaul_cc::words;

use crate::{Invalid, Scenario};

/// A channel, and the node at its other end.
type Exit = (usize, usize);

#[derive(Default)]
struct Node {
    /// To the nodes that lead further. A search that left out none would visit every host of a
    /// switch for each flow.
    exits: Vec<Exit>,
    /// The way out of a node that has one link.
    only_exit: Option<Exit>,
    host: Option<usize>,
}

pub(super) struct Graph<'a> {
    nodes: IndexMap<&'a str, Node>,
    /// The breadth-first search from the first of `reached`, which has expanded that many.
    reached: Vec<usize>,
    expanded: usize,
    /// For each node, the channel that the search came by, and from where.
    reached_by: Vec<Option<Exit>>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Result<Self, Invalid> {
        let mut nodes = IndexMap::<&str, Node>::new();
        for (index, link) in scenario.links.iter().enumerate() {
            let [from, to] = [&link.from, &link.to].map(|name| {
                let entry = nodes.entry(name);
                let node = entry.index();
                entry.or_default();
                node
            });
            nodes[from].exits.push((2 * index, to));
            nodes[to].exits.push((2 * index + 1, from));
        }
        let is_leaf: Vec<_> = nodes.values().map(|node| node.exits.len() == 1).collect();
        for (node, &is_one) in nodes.values_mut().zip(&is_leaf) {
            node.only_exit = is_one.then(|| node.exits[0]);
            node.exits.retain(|&(_, next)| !is_leaf[next]);
        }
        let reached_by = vec![None; nodes.len()];
        let mut graph = Self { nodes, reached: Vec::new(), expanded: 0, reached_by };
        for (index, host) in scenario.hosts.iter().enumerate() {
            let key = format!("hosts[{index}].name");
            let node = graph.node(&key, &host.name)?;
            if graph.nodes[node].host.replace(index).is_some() {
                return Err(Invalid::new(key, format!("`{}` is listed twice", host.name)));
            }
        }
        Ok(graph)
    }

    pub(super) fn node(&self, key: &str, name: &str) -> Result<usize, Invalid> {
        self.nodes.get_index_of(name).ok_or_else(|| {
            let names: Vec<_> = self.nodes.keys().copied().collect();
            Invalid::new(key, format!("no link ends at `{name}`; {}", words::choices(name, &names)))
        })
    }

    /// Its index among the scenario's hosts.
    pub(super) fn host(&self, node: usize) -> Option<usize> {
        self.nodes[node].host
    }

    /// The channels of the shortest route; of equals, the one whose links are listed first.
    pub(super) fn route(&mut self, from: usize, to: usize) -> Option<Vec<usize>> {
        let (first, last) = (self.nodes[from].only_exit, self.nodes[to].only_exit);
        match first {
            _ if from == to => return Some(Vec::new()),
            Some((channel, next)) if next == to => return Some(vec![channel]),
            _ => {}
        }
        let start = first.map_or(from, |(_, next)| next);
        let mut node = last.map_or(to, |(_, before)| before);
        self.search(start, node)?;
        let mut route = Vec::from_iter(last.map(|(channel, _)| channel ^ 1));
        while node != start {
            let (channel, before) = self.reached_by[node]?;
            route.push(channel);
            node = before;
        }
        route.extend(first.map(|(channel, _)| channel));
        route.reverse();
        Some(route)
    }

    /// The first few of the nodes that `from` has a route to, as a list. A misspelt name shows here.
    pub(super) fn island(&mut self, from: usize) -> String {
        const LISTED: usize = 10;
        let others = (0..self.nodes.len()).filter(|&node| node != from);
        let joined: Vec<_> =
            others.filter(|&node| self.route(from, node).is_some()).take(LISTED + 1).collect();
        let name = |(position, &node)| match self.nodes.get_index(node) {
            Some((name, _)) if position < LISTED => format!("`{name}`"),
            _ => "...".to_owned(),
        };
        joined.iter().enumerate().map(name).collect::<Vec<_>>().join(", ")
    }

    /// Goes on with the last search if that had the same start.
    fn search(&mut self, start: usize, goal: usize) -> Option<()> {
        if self.reached.first() != Some(&start) {
            self.reached.drain(..).for_each(|node| self.reached_by[node] = None);
            self.reached.push(start);
            self.expanded = 0;
        }
        while goal != start && self.reached_by[goal].is_none() {
            let node = *self.reached.get(self.expanded)?;
            self.expanded += 1;
            for &(channel, next) in &self.nodes[node].exits {
                if next != start && self.reached_by[next].is_none() {
                    self.reached_by[next] = Some((channel, node));
                    self.reached.push(next);
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Channel, Link, Workload};

    fn network(links: impl IntoIterator<Item = (String, String)>) -> Scenario {
        let links = links.into_iter().map(|(from, to)| Link::new(from, to, Channel::new(1e6)));
        Scenario { links: links.collect(), ..Scenario::default() }
    }

    fn route(graph: &mut Graph<'_>, from: &str, to: &str) -> Option<Vec<usize>> {
        graph.route(graph.node("", from).unwrap(), graph.node("", to).unwrap())
    }

    #[test]
    fn takes_the_fewest_links_and_then_the_first_listed() {
        let links = ["sa", "ac", "ab", "bd", "cd", "td", "xy"];
        let scenario = network(links.map(|link| (link[..1].into(), link[1..].into())));
        let graph = &mut Graph::new(&scenario).unwrap();
        assert_eq!(route(graph, "s", "b"), Some(vec![0, 4]));
        assert_eq!(route(graph, "s", "t"), Some(vec![0, 2, 8, 11]));
        assert_eq!(route(graph, "t", "s"), Some(vec![10, 7, 5, 1]));
        assert_eq!(route(graph, "a", "s"), Some(vec![1]));
        assert_eq!(route(graph, "y", "x"), Some(vec![13]));
        assert_eq!((route(graph, "s", "x"), route(graph, "x", "a")), (None, None));
    }

    #[test]
    fn a_search_does_not_visit_the_other_hosts() {
        let hosts = (0..1000).map(|host| (host.to_string(), ["a", "b"][host % 2].into()));
        let scenario = network(hosts.chain([("a".into(), "b".into())]));
        let mut graph = Graph::new(&scenario).unwrap();
        assert_eq!(route(&mut graph, "998", "999"), Some(vec![1996, 2000, 1999]));
        assert_eq!(graph.reached.len(), 2);
    }

    #[test]
    fn flows_between_the_same_nodes_share_one_route() {
        let (hops, flows) = (vec![Channel::new(1e6); 3000], vec![Workload::default(); 3000]);
        let topology = Scenario::multi_hop(hops, Duration::from_secs(1), flows).topology().unwrap();
        assert_eq!((topology.routes.len(), topology.paths.len()), (1, 3000));
    }
}
