//! The claimed ports, and the few ranges that stand for them in a filter.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

/// A filter is searched in order, and counts against `optmem_max`. Beyond this many ranges it
/// passes some ports that are not ours.
const MOST_RANGES: usize = 48;
/// Compiling a filter costs about as much as receiving this many packets.
const STRAYS_PER_FILTER: usize = 64;

/// A port with its lowest bit moved to the top. Linux gives odd ports to `bind`, and so to us, and
/// even ones to `connect`, so a range of these holds few of the kernel's own connections.
pub(crate) type Rank = u16;

fn rank(port: u16) -> Rank {
    port.rotate_right(1)
}

#[derive(Debug, Default)]
pub(crate) struct Ports {
    claimed: BTreeSet<(Rank, IpAddr)>,
    /// In order. They cover every claimed port.
    ranges: Vec<RangeInclusive<Rank>>,
    /// Once a port has gone since the ranges were made: how many packets have not been ours.
    strays: Option<usize>,
}

impl Ports {
    pub(crate) fn contains(&self, local: SocketAddr) -> bool {
        self.claimed.contains(&(rank(local.port()), local.ip()))
    }

    /// Ranges that cover `ports`.
    pub(crate) fn ranges_of(ports: &[u16]) -> Vec<RangeInclusive<Rank>> {
        let mut set = Self::default();
        for port in ports {
            set.insert((Ipv4Addr::UNSPECIFIED, *port).into());
        }
        set.ranges
    }

    pub(crate) fn ranges(&self) -> &[RangeInclusive<Rank>] {
        &self.ranges
    }

    /// Returns whether the ranges have changed.
    pub(crate) fn insert(&mut self, local: SocketAddr) -> bool {
        let rank = rank(local.port());
        self.claimed.insert((rank, local.ip()));
        let Err(at) = self
            .ranges
            .binary_search_by(|range| rank.clamp(*range.start(), *range.end()).cmp(&rank))
        else {
            return false;
        };
        self.ranges.insert(at, rank..=rank);
        self.merge_ranges();
        true
    }

    /// The ranges stay, since a new filter would take longer than a short connection.
    pub(crate) fn remove(&mut self, local: SocketAddr) {
        self.claimed.remove(&(rank(local.port()), local.ip()));
        self.strays.get_or_insert(0);
    }

    /// Counts a packet that the ranges passed in vain, and returns whether they have shrunk.
    pub(crate) fn note_stray(&mut self) -> bool {
        let Some(strays) = &mut self.strays else { return false };
        *strays += 1;
        if *strays < STRAYS_PER_FILTER.max(self.claimed.len()) {
            return false;
        }
        self.ranges = self.claimed.iter().map(|&(rank, _)| rank..=rank).collect();
        self.ranges.dedup();
        self.strays = None;
        self.merge_ranges();
        true
    }

    /// Closes the smallest gaps. It leaves room, because each new filter has to be compiled.
    fn merge_ranges(&mut self) {
        if self.ranges.len() <= MOST_RANGES {
            return;
        }
        let mut gaps: Vec<Rank> =
            self.ranges.windows(2).map(|pair| pair[1].start() - pair[0].end()).collect();
        let closed = gaps.len() - MOST_RANGES / 2;
        let widest = *gaps.select_nth_unstable(closed).1;
        self.ranges.dedup_by(|next, range| {
            let merge = next.start() - range.end() <= widest;
            if merge {
                *range = *range.start()..=*next.end();
            }
            merge
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn local(port: u16) -> SocketAddr {
        ([10, 0, 0, 1], port).into()
    }

    fn passes(ports: &Ports, port: u16) -> bool {
        ports.ranges().iter().any(|range| range.contains(&rank(port)))
    }

    #[test]
    fn few_ports_are_named_exactly_and_many_cost_few_filters() {
        let odd: Vec<u16> = (0..10_000_u32)
            .map(|at| (32_769 + 2 * (at * at % 14_107)) as u16)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let shuffled = || (0..odd.len()).map(|at| odd[at * 4099 % odd.len()]);
        let mut ports = Ports::default();
        ports.insert(local(80));
        let filters = shuffled().filter(|port| ports.insert(local(*port))).count();
        assert!(filters < odd.len() / 10 && ports.ranges().len() <= MOST_RANGES, "{filters}");
        assert!(odd.iter().all(|port| passes(&ports, *port)));
        assert!((32_768..=60_999).step_by(2).all(|even| !passes(&ports, even)));

        for (gone, port) in shuffled().enumerate() {
            assert!(passes(&ports, port) && ports.contains(local(port)), "after {gone}");
            ports.remove(local(port));
            assert!(!ports.contains(local(port)));
        }
        assert_eq!((0..1000).filter(|_| ports.note_stray()).count(), 1);
        assert_eq!(ports.ranges(), [rank(80)..=rank(80)]);
    }

    #[test]
    fn short_connections_in_a_row_cost_few_filters() {
        let mut ports = Ports::default();
        let mut connect = |port| (ports.insert(local(port)), ports.remove(local(port))).0;
        let filters =
            (0..10_000_u32).filter(|at| connect((32_769 + 2 * (at * at % 14_107)) as u16));
        assert!(filters.count() < 1000);
    }
}
