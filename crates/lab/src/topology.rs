//! Names resolved to indices, and each workload's path.

mod graph;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use graph::Graph;

use crate::{Channel, Invalid, Scenario, Traffic, Workload, limits};

/// The bytes of an IPv4 header and a UDP header.
pub(crate) const UDP_HEADERS: u32 = 28;

/// Link `n` is channels `2n` (forward) and `2n + 1` (reverse).
pub(crate) struct Topology {
    /// Every channel, with its `bdp_rtt` filled in.
    pub channels: Vec<Channel>,
    /// One for each workload.
    pub paths: Vec<Rc<Path>>,
    /// The same without repeats: one for each pair of nodes.
    pub routes: Vec<Rc<Path>>,
}

pub(crate) struct Path {
    /// Its index in [`Topology::routes`].
    pub route: usize,
    /// The channels from sender to receiver, and back.
    pub channels: [Vec<usize>; 2],
    /// Indices into the scenario's hosts, of the sender and the receiver.
    pub hosts: [Option<usize>; 2],
    pub mtu: u32,
    /// The links' delays, there and back.
    pub rtt: Duration,
    /// The slowest channel from sender to receiver; of equals, the first.
    pub slowest: usize,
}

impl Topology {
    pub(crate) fn new(scenario: &Scenario) -> Result<Self, Invalid> {
        let mut graph = Graph::new(scenario)?;
        let mut channels: Vec<Channel> = (scenario.links.iter())
            .flat_map(|link| [link.forward.clone(), link.reverse.clone()])
            .collect();
        let (mut paths, mut routes) = (Vec::new(), Vec::new());
        let (mut by_ends, mut route_links) = (HashMap::new(), 0);
        let mut path_of = |workload: &Workload| {
            let Workload { from, to, .. } = workload;
            let route = match by_ends.entry([graph.node("from", from)?, graph.node("to", to)?]) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let path =
                        Path::new(routes.len(), *new.key(), &mut graph, &channels, workload)?;
                    route_links += path.channels[0].len();
                    if route_links > limits::ROUTE_LINKS {
                        let most = limits::ROUTE_LINKS;
                        let problem = format!(
                            "takes all routes together past the limit of {most} links; let more \
                             flows share their two ends"
                        );
                        return Err(Invalid::new("to", problem));
                    }
                    routes.push(Rc::new(path));
                    *new.insert(routes.len() - 1)
                }
            };
            routes[route].check(workload).map(|()| Rc::clone(&routes[route]))
        };
        for (index, workload) in scenario.workloads.iter().enumerate() {
            paths.push(path_of(workload).map_err(|it| it.under(format!("workloads[{index}]")))?);
        }
        let longest_rtts = longest_rtts(scenario, &paths, &routes);
        for (index, channel) in channels.iter_mut().enumerate() {
            channel.bdp_rtt.get_or_insert(longest_rtts[index / 2]);
            let key = format!("links[{}].{}", index / 2, ["forward", "reverse"][index % 2]);
            channel.validate().map_err(|error| error.under(key))?;
        }
        Ok(Self { channels, paths, routes })
    }
}

/// For each link, the longest typical round trip of the workloads that cross it.
fn longest_rtts(scenario: &Scenario, paths: &[Rc<Path>], routes: &[Rc<Path>]) -> Vec<Duration> {
    let mut of_routes = vec![Duration::ZERO; routes.len()];
    for (workload, path) in scenario.workloads.iter().zip(paths) {
        let own = workload.rtt.as_ref().map(|rtt| Duration::from_secs_f64(rtt.typical()));
        of_routes[path.route] = own.unwrap_or(path.rtt).max(of_routes[path.route]);
    }
    let mut of_links = vec![Duration::ZERO; scenario.links.len()];
    for (path, rtt) in routes.iter().zip(of_routes) {
        for channel in &path.channels[0] {
            of_links[channel / 2] = rtt.max(of_links[channel / 2]);
        }
    }
    of_links
}

impl Path {
    fn new(
        route: usize,
        ends: [usize; 2],
        graph: &mut Graph<'_>,
        channels: &[Channel],
        Workload { from, to, .. }: &Workload,
    ) -> Result<Self, Invalid> {
        let hosts = ends.map(|node| graph.host(node));
        let there = graph.route(ends[0], ends[1]).ok_or_else(|| {
            let [near, far] = ends.map(|end| graph.island(end));
            let problem = format!(
                "no path leads from `{from}` to `{to}`: `{from}` reaches {near}, and `{to}` reaches \
                 {far}. Add a link, or correct a name"
            );
            Invalid::new("to", problem)
        })?;
        let by_rate =
            |a: &usize, b: &usize| channels[*a].rate_bps.total_cmp(&channels[*b].rate_bps);
        let slowest = (there.iter().copied().min_by(by_rate))
            .ok_or_else(|| Invalid::new("to", "a flow needs two different nodes"))?;
        let back: Vec<usize> = there.iter().rev().map(|channel| channel ^ 1).collect();
        let both_ways = || there.iter().chain(&back).map(|&channel| &channels[channel]);
        let rtt = both_ways().map(|channel| channel.delay).sum();
        let mtu = both_ways().map(|channel| channel.mtu).fold(u32::MAX, u32::min);
        Ok(Self { route, channels: [there, back], hosts, mtu, rtt, slowest })
    }

    fn check(&self, workload: &Workload) -> Result<(), Invalid> {
        let (rtt, mtu) = (self.rtt, self.mtu);
        if let Some(own) = &workload.rtt
            && Duration::from_secs_f64(own.typical()) < rtt
        {
            let problem =
                format!("is below the {rtt:?} that the links' delays add up to; raise it");
            return Err(Invalid::new("rtt", problem));
        }
        if let Traffic::Udp(udp) = workload.traffic
            && let Some(bytes) = udp.packet_bytes
            && !(UDP_HEADERS..=mtu).contains(&bytes)
        {
            let problem = format!("is {bytes}; expected {UDP_HEADERS} to the path's MTU of {mtu}");
            return Err(Invalid::new("traffic.packet_bytes", problem));
        }
        Ok(())
    }
}
