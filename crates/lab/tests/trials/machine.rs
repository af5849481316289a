//! A host with its listener and its applications' timers.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::Arc;

use longhaul_stack::wire::Mac;
use longhaul_stack::{
    Cidr, Device, Host, HostConfig, Instant, ListenerId, MemoryDevice, Resolution,
};

use crate::plan::Plan;

pub(crate) type TestHost = Host<MemoryDevice>;

pub(crate) const PORT: u16 = 80;
/// What the budget allows a connection however little is left: its two buffers, and some bytes that
/// wait for MPTCP's checksums.
const FLOOR: u64 = 4 * (32 << 10);

/// A flow and a side of it: 0 for the client, 1 for the server.
pub(crate) type End = (usize, usize);

pub(crate) struct Machine {
    pub(crate) host: TestHost,
    pub(crate) listener: ListenerId,
    pub(crate) wakes_at: Instant,
    pub(crate) accepts_at: Instant,
    /// In this poll iteration its ring was full while it received.
    pub(crate) was_overloaded: bool,
    /// Who has the stream with each index.
    pub(crate) owners: BTreeMap<usize, End>,
    /// When applications want to run, or to connect.
    pub(crate) timers: BTreeMap<End, Instant>,
    /// When its link is down.
    outage: Range<Instant>,
    most_connections: usize,
}

pub(crate) fn mac(host: usize) -> Mac {
    Mac([2, 0, 0, 0, 0, host as u8 + 1])
}

pub(crate) fn address(host: usize, ipv6: bool) -> IpAddr {
    match ipv6 {
        true => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, host as u16 + 1).into(),
        false => Ipv4Addr::new(10, 0, 0, host as u8 + 1).into(),
    }
}

pub(crate) fn host_at(address: IpAddr) -> usize {
    match address {
        IpAddr::V4(address) => usize::from(address.octets()[3]) - 1,
        IpAddr::V6(address) => usize::from(address.octets()[15]) - 1,
    }
}

impl Machine {
    pub(crate) fn new(index: usize, plan: &Plan) -> Self {
        let (outage, is_told, vlan) = (plan.link_down(index), plan.are_told, plan.vlan);
        let plan = &plan.hosts[index];
        let mut config = HostConfig::new(mac(index), [plan.secret; 16]);
        (config.vlan, config.syn_cookies) = (vlan, plan.syn_cookies);
        config.addresses = [(false, 24), (true, 64)]
            .map(|(ipv6, prefix)| Cidr::new(address(index, ipv6), prefix).unwrap())
            .into();
        (config.mtu, config.memory_budget) = (plan.mtu, plan.budget);
        config.max_time_wait = plan.max_time_wait;
        config.resolution = if is_told { Resolution::External } else { Resolution::Own };
        let device = MemoryDevice::new(plan.frames, plan.ring, plan.mtu);
        let mut host = Host::new(config, device).unwrap();
        let everywhere = (Ipv6Addr::UNSPECIFIED, PORT).into();
        let listener = host.listen(everywhere, Arc::new(plan.listener.clone()), plan.backlog);
        Self {
            host,
            listener: listener.unwrap(),
            wakes_at: Instant::ZERO,
            accepts_at: Instant::NEVER,
            was_overloaded: false,
            owners: BTreeMap::new(),
            timers: BTreeMap::new(),
            outage,
            most_connections: 0,
        }
    }

    pub(crate) fn sense_carrier(&mut self, now: Instant) {
        self.host.set_link_up(now, !self.outage.contains(&now));
    }

    pub(crate) fn receive(&mut self, now: Instant) -> usize {
        let is_crowded = |host: &TestHost| host.device().room() == 0;
        self.was_overloaded |= is_crowded(&self.host);
        let count = self.host.receive(now);
        self.was_overloaded |= is_crowded(&self.host);
        count
    }

    pub(crate) fn next_timer(&self, now: Instant) -> Instant {
        let carrier = [self.outage.start, self.outage.end].into_iter().filter(|at| *at > now);
        let timers = self.timers.values().copied().chain(self.host.poll_timeout()).chain(carrier);
        timers.fold(self.accepts_at, Ord::min)
    }

    pub(crate) fn check_budget(&mut self) {
        self.most_connections = self.most_connections.max(self.host.connections());
        let allowed = self.host.config().memory_budget + FLOOR * self.most_connections as u64;
        assert!(self.host.pool().used() <= allowed, "overdrawn: {}", self.host.pool().used());
    }

    pub(crate) fn check_that_nothing_is_left(&self) {
        let host = &self.host;
        assert_eq!((host.connections(), host.lingering()), (0, 0), "connections are left");
        assert_eq!(host.pool().used(), 0, "memory is missing from the budget");
    }
}
