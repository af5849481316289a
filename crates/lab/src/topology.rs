//! Names resolved to indices, and each workload's path.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::{Channel, Invalid, Scenario, Traffic, Workload};

/// The bytes of an IPv4 header and a UDP header.
pub(crate) const UDP_HEADERS: u32 = 28;

/// Link `n` is channels `2n` (forward) and `2n + 1` (reverse).
pub(crate) struct Topology {
    /// Every channel, with its `bdp_rtt` filled in.
    pub channels: Vec<Channel>,
    /// One for each workload.
    pub paths: Vec<Path>,
}

pub(crate) struct Path {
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
        let graph = Graph::new(scenario)?;
        let mut channels: Vec<Channel> = (scenario.links.iter())
            .flat_map(|link| [link.forward.clone(), link.reverse.clone()])
            .collect();
        let mut paths = Vec::new();
        let mut longest_rtts = vec![Duration::ZERO; scenario.links.len()];
        for (index, workload) in scenario.workloads.iter().enumerate() {
            let path = (graph.path(workload, &channels))
                .map_err(|error| error.under(format!("workloads[{index}]")))?;
            let own = workload.rtt.as_ref().map(|rtt| Duration::from_secs_f64(rtt.typical()));
            for channel in &path.channels[0] {
                let longest = &mut longest_rtts[channel / 2];
                *longest = own.unwrap_or(path.rtt).max(*longest);
            }
            paths.push(path);
        }
        for (index, channel) in channels.iter_mut().enumerate() {
            channel.bdp_rtt.get_or_insert(longest_rtts[index / 2]);
            let key = format!("links[{}].{}", index / 2, ["forward", "reverse"][index % 2]);
            channel.validate().map_err(|error| error.under(key))?;
        }
        Ok(Self { channels, paths })
    }
}

#[derive(Default)]
struct Node<'a> {
    /// Each outgoing channel, and where it leads.
    exits: Vec<(usize, &'a str)>,
    host: Option<usize>,
}

struct Graph<'a>(BTreeMap<&'a str, Node<'a>>);

impl<'a> Graph<'a> {
    fn new(scenario: &'a Scenario) -> Result<Self, Invalid> {
        let mut graph = Self(BTreeMap::new());
        for (index, link) in scenario.links.iter().enumerate() {
            graph.0.entry(&link.from).or_default().exits.push((2 * index, &link.to));
            graph.0.entry(&link.to).or_default().exits.push((2 * index + 1, &link.from));
        }
        for (index, host) in scenario.hosts.iter().enumerate() {
            let key = format!("hosts[{index}].name");
            graph.node(&key, &host.name)?;
            if graph.0.entry(&host.name).or_default().host.replace(index).is_some() {
                return Err(Invalid::new(key, format!("`{}` is listed twice", host.name)));
            }
        }
        Ok(graph)
    }

    fn node(&self, key: &str, name: &str) -> Result<&Node<'a>, Invalid> {
        self.0.get(name).ok_or_else(|| {
            let nearest = self.0.keys().min_by_key(|known| {
                strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase())
            });
            let nearest = nearest.copied().unwrap_or_default();
            Invalid::new(key, format!("no link ends at `{name}`; did you mean `{nearest}`?"))
        })
    }

    /// The channels of the shortest path, by breadth-first search.
    fn route(&self, from: &'a str, to: &'a str) -> Option<Vec<usize>> {
        let mut reached_by = BTreeMap::from([(from, None)]);
        let mut frontier = VecDeque::from([from]);
        while !reached_by.contains_key(to) {
            let name = frontier.pop_front()?;
            for &(channel, next) in &self.0[name].exits {
                reached_by.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    Some((channel, name))
                });
            }
        }
        let backwards = std::iter::successors(reached_by[to], |(_, before)| reached_by[before]);
        let mut route: Vec<usize> = backwards.map(|(channel, _)| channel).collect();
        route.reverse();
        Some(route)
    }

    fn path(&self, workload: &'a Workload, channels: &[Channel]) -> Result<Path, Invalid> {
        let (from, to) = (&workload.from, &workload.to);
        let hosts = [self.node("from", from)?.host, self.node("to", to)?.host];
        let there = self.route(from, to).ok_or_else(|| {
            Invalid::new("to", format!("no path leads from `{from}` to `{to}`; add a link"))
        })?;
        let by_rate =
            |a: &usize, b: &usize| channels[*a].rate_bps.total_cmp(&channels[*b].rate_bps);
        let slowest = (there.iter().copied().min_by(by_rate))
            .ok_or_else(|| Invalid::new("to", "a flow needs two different nodes"))?;
        let back: Vec<usize> = there.iter().rev().map(|channel| channel ^ 1).collect();
        let both_ways = || there.iter().chain(&back).map(|&channel| &channels[channel]);
        let rtt = both_ways().map(|channel| channel.delay).sum();
        let mtu = both_ways().map(|channel| channel.mtu).fold(u32::MAX, u32::min);
        let path = Path { channels: [there, back], hosts, mtu, rtt, slowest };
        path.check(workload)?;
        Ok(path)
    }
}

impl Path {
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
