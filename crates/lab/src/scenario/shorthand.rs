//! The usual topologies.

use std::collections::HashMap;
use std::time::Duration;

use super::{Channel, Host, Link, Scenario, Workload};

pub(super) const LEFT: &str = "left";
pub(super) const RIGHT: &str = "right";

impl Scenario {
    /// One bottleneck between the nodes `left` and `right`, which are `hosts[0]` and `hosts[1]`.
    ///
    /// `rtt` is the round-trip propagation time of the workloads that name none, and the one that
    /// a buffer in bandwidth-delay products refers to. It replaces the channel's delay.
    pub fn dumbbell(bottleneck: Channel, rtt: Duration, workloads: Vec<Workload>) -> Self {
        Self::multi_hop(vec![bottleneck], rtt, workloads)
    }

    /// A [dumbbell](Self::dumbbell) that stands for one port of a switch: every sender without an
    /// access rate of its own gets a link as fast as the port.
    pub fn incast(port: Channel, rtt: Duration, mut workloads: Vec<Workload>) -> Self {
        for workload in &mut workloads {
            workload.access_rate_bps.get_or_insert(port.rate_bps);
        }
        Self::dumbbell(port, rtt, workloads)
    }

    /// A chain of bottlenecks through the nodes `left`, `r1`, `r2`, ... and `right`, which are
    /// `hosts` in that order. Workloads may begin and end at any of them.
    ///
    /// `rtt` is as for a [dumbbell](Self::dumbbell), from end to end; the hops share it equally.
    ///
    /// Every hop gets time series. The bottleneck is the one with the least rate for each
    /// connection, unless some are singled out as [`monitored`](Channel::monitored).
    pub fn multi_hop(hops: Vec<Channel>, rtt: Duration, mut workloads: Vec<Workload>) -> Self {
        let count = hops.len();
        let names: Vec<String> = (0..=count)
            .map(|index| match index {
                0 => LEFT.into(),
                _ if index == count => RIGHT.into(),
                _ => format!("r{index}"),
            })
            .collect();
        let delay = share_delay(&names, rtt, &mut workloads);
        let are_alike = count > 1 && hops.iter().all(|hop| hop.monitored == hops[0].monitored);
        let links = hops.into_iter().zip(names.windows(2)).map(|(hop, ends)| {
            let bdp_rtt = hop.bdp_rtt.or(Some(rtt));
            let monitored_by_default = are_alike || (count > 1 && !hop.monitored);
            let channel = Channel { delay, bdp_rtt, monitored: true, monitored_by_default, ..hop };
            Link::new(&ends[0], &ends[1], channel)
        });
        let links = links.collect();
        Self { links, hosts: names.iter().map(Host::new).collect(), workloads, ..Self::default() }
    }
}

/// The one-way delay of each hop: as much as the workload with the shortest round trip allows.
/// If that is less than `rtt` asks for, the others are given their round trips explicitly.
fn share_delay(names: &[String], rtt: Duration, workloads: &mut [Workload]) -> Duration {
    let positions: HashMap<_, usize> = names.iter().zip(0..).collect();
    let position = |name: &String| positions.get(name).copied().unwrap_or(0);
    let hops = |workload: &Workload| {
        position(&workload.from).abs_diff(position(&workload.to)).max(1) as u32
    };
    let per_hop = rtt / (names.len() as u32 - 1).max(1);
    let least = workloads
        .iter()
        .filter_map(|workload| {
            let own = Duration::try_from_secs_f64(workload.rtt.as_ref()?.least()).ok()?;
            Some(own / hops(workload))
        })
        .fold(per_hop, Duration::min);
    if least < per_hop {
        for workload in workloads {
            let rtt = per_hop * hops(workload);
            workload.rtt.get_or_insert(rtt.into());
        }
    }
    least / 2
}
