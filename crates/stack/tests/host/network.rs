//! Two hosts and a faulty link between them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use longhaul_stack::wire::{self, Endpoints, Mac, TcpFrame};
use longhaul_stack::{
    Config, Flags, Header, Host, HostConfig, Instant, MemoryDevice, Span, StreamId,
};
pub(crate) use longhaul_testkit::forge::tcp as tcp_frame;
use proptest::prelude::{ProptestConfig, RngExt};
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

pub(crate) type TestHost = Host<MemoryDevice>;

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;

pub(crate) fn cases(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |text| text.parse().unwrap());
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    ProptestConfig { cases, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

pub(crate) fn random(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, &[seed.to_le_bytes(), [0x5a; 8]].concat())
}

pub(crate) fn mac(number: u8) -> Mac {
    Mac([2, 0, 0, 0, 0, number])
}

pub(crate) fn address(number: u8, ipv6: bool, port: u16) -> SocketAddr {
    let ip = if ipv6 { format!("fd00::{number}") } else { format!("10.0.0.{number}") };
    SocketAddr::new(ip.parse().unwrap(), port)
}

/// The settings of the host at 10.0.0.`number` and fd00::`number`.
pub(crate) fn host_config(number: u8) -> HostConfig {
    let mut config = HostConfig::new(mac(number), [number; 16]);
    let addresses = [format!("10.0.0.{number}/24"), format!("fd00::{number}/64")];
    config.addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
    config
}

pub(crate) fn host(config: HostConfig) -> TestHost {
    let device = MemoryDevice::new(256, 64, config.mtu);
    Host::new(config, device).unwrap()
}

/// Gives `frames` to `host`, and returns what it sends.
pub(crate) fn exchange(host: &mut TestHost, now: Instant, frames: &[&[u8]]) -> Vec<Vec<u8>> {
    frames.iter().for_each(|frame| assert!(host.device_mut().inject(frame)));
    host.receive(now);
    host.transmit(now);
    let mut sent = Vec::new();
    host.device_mut().take_sent(|frame| sent.push(frame.to_vec()));
    sent
}

pub(crate) fn header(flags: Flags, seq: u32, ack: u32) -> Header {
    let mut header = Header::default();
    (header.flags, header.seq, header.ack, header.window) = (flags, seq, ack, u16::MAX);
    header
}

/// From `port` of host 1 to port 80 of host 2, by IPv4.
pub(crate) fn endpoints(port: u16) -> Endpoints {
    Endpoints::new(mac(1), mac(2), address(1, false, port), address(2, false, 80))
}

/// `frames`, without the queries for neighbours.
pub(crate) fn segments(mut frames: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    frames.retain(|frame| wire::parse_tcp(frame).is_ok());
    frames
}

pub(crate) fn only_segment(frames: &[Vec<u8>]) -> TcpFrame {
    assert_eq!(frames.len(), 1);
    wire::parse_tcp(&frames[0]).unwrap()
}

/// The chances of each fault, for each frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Faults {
    pub(crate) loss: f64,
    pub(crate) duplication: f64,
    pub(crate) reordering: f64,
    pub(crate) corruption: f64,
}

/// What something in the middle of the link does with a frame.
pub(crate) enum Fate {
    Pass,
    Drop,
    /// Drops it, and sends this to its sender.
    Answer(Vec<u8>),
    Replace(Vec<u8>),
}

/// Is shown each frame, with the index of the host that sent it.
pub(crate) type Middlebox = Box<dyn FnMut(usize, &[u8]) -> Fate>;

pub(crate) struct Network {
    pub(crate) now: Instant,
    pub(crate) hosts: [TestHost; 2],
    pub(crate) delay: Span,
    pub(crate) faults: Faults,
    pub(crate) middlebox: Middlebox,
    /// How often the transmit rings are emptied while they are full.
    pub(crate) ring_interval: Span,
    /// Frames in flight to each host, by arrival time and serial number.
    in_flight: [BTreeMap<(Instant, u64), Vec<u8>>; 2],
    serial: u64,
    random: TestRng,
    defaults: Arc<Config>,
}

impl Network {
    pub(crate) fn new() -> Self {
        Self::with(256, 64, 1, |_| {})
    }

    pub(crate) fn with(
        frames: usize,
        ring: usize,
        seed: u64,
        adjust: impl Fn(&mut HostConfig),
    ) -> Self {
        let host = |number| {
            let mut config = host_config(number);
            adjust(&mut config);
            let device = MemoryDevice::new(frames, ring, config.mtu);
            Host::new(config, device).unwrap()
        };
        Self {
            now: Instant::from_nanos(seed >> 8),
            hosts: [1, 2].map(host),
            delay: Span::from_millis(1),
            faults: Faults::default(),
            middlebox: Box::new(|_, _| Fate::Pass),
            ring_interval: Span::from_micros(20),
            in_flight: Default::default(),
            serial: 0,
            random: random(seed),
            defaults: Arc::default(),
        }
    }

    /// Connects host 0 to host 1, and returns the stream of each.
    pub(crate) fn connect(
        &mut self,
        ipv6: bool,
        configs: [impl Into<Arc<Config>>; 2],
    ) -> [StreamId; 2] {
        let [client, server] = configs.map(Into::into);
        let remote = address(2, ipv6, 80);
        let listener = self.hosts[1].listen(remote, server, 1).unwrap();
        let client = self.hosts[0].connect(self.now, None, remote, client).unwrap();
        loop {
            assert!(self.step(Instant::NEVER), "{:?}", self.hosts[0].status(client));
            if let Some(server) = self.hosts[1].accept(listener) {
                self.hosts[1].close_listener(self.now, listener);
                return [client, server];
            }
        }
    }

    pub(crate) fn connect_plainly(&mut self) -> [StreamId; 2] {
        self.connect(false, [self.defaults.clone(), self.defaults.clone()])
    }

    pub(crate) fn run_for(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            self.step(end);
        }
    }

    /// Lets the hosts send, moves time to whatever happens next but not past `limit`, and lets them
    /// receive. Returns false if nothing will ever happen.
    pub(crate) fn step(&mut self, limit: Instant) -> bool {
        let mut next = limit;
        (0..2).for_each(|side| self.send(side));
        for side in 0..2 {
            let host = &self.hosts[side];
            let ring = host.has_output().then_some(self.now + self.ring_interval);
            let arrival = self.in_flight[side].first_key_value().map(|((at, _), _)| *at);
            next = [host.poll_timeout(), ring, arrival].into_iter().flatten().fold(next, Ord::min);
        }
        if next == Instant::NEVER {
            return false;
        }
        self.now = next.max(self.now + Span::from_nanos(1));
        (0..2).for_each(|side| self.deliver(side));
        true
    }

    /// Releases both streams, and checks that nothing is left of them in the end.
    pub(crate) fn finish(mut self, streams: [StreamId; 2]) {
        for (host, stream) in self.hosts.iter_mut().zip(streams) {
            host.release(self.now, stream);
        }
        while self.step(Instant::NEVER) {}
        for host in &self.hosts {
            assert_eq!((host.connections(), host.lingering(), host.pool().used()), (0, 0, 0));
        }
    }

    fn send(&mut self, side: usize) {
        let Self { now, hosts, delay, faults, middlebox, in_flight, serial, random, .. } = self;
        hosts[side].transmit(*now);
        hosts[side].device_mut().take_sent(|frame| {
            let (to, frame) = match middlebox(side, frame) {
                Fate::Pass => (1 - side, frame.to_vec()),
                Fate::Drop => return,
                Fate::Answer(answer) => (side, answer),
                Fate::Replace(other) => (1 - side, other),
            };
            let mut happens = |chance| chance > 0.0 && random.random_bool(chance);
            let copies = 1 + u8::from(happens(faults.duplication)) - u8::from(happens(faults.loss));
            let (late, damaged) = (happens(faults.reordering), happens(faults.corruption));
            for _ in 0..copies {
                let mut frame = frame.clone();
                if damaged && wire::parse_tcp(&frame).is_ok() {
                    let position = random.random_range(0..frame.len());
                    frame[position] ^= 1 << random.random_range(0..8);
                }
                let extra = if late { random.random_range(0..3 * delay.as_nanos()) } else { 0 };
                *serial += 1;
                in_flight[to].insert((*now + *delay + Span::from_nanos(extra), *serial), frame);
            }
        });
    }

    /// Frames wait while the ring is full.
    fn deliver(&mut self, side: usize) {
        let host = &mut self.hosts[side];
        for _ in 0..host.device().receive_room().div_ceil(2).min(256) {
            match self.in_flight[side].first_entry() {
                Some(entry) if entry.key().0 <= self.now => {
                    assert!(host.device_mut().inject(&entry.remove()));
                }
                _ => break,
            }
        }
        host.receive(self.now);
    }
}
