//! Frames into a host. They start out as those of a second host, and get their checksums repaired
//! after any damage, so that they reach connections, cookies and the handling of ICMP errors.

#![no_main]

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use longhaul_stack::wire::{self, Mac, Rejection};
use longhaul_stack::{Config, Host, HostConfig, Instant, ListenerId, MemoryDevice, Span, StreamId};
use longhaul_testkit::forge::{self, Complaint};
use longhaul_testkit::{Dice, any_config, any_multipath_config};

const MOST_WAITING: usize = 32;
const MOST_STREAMS: usize = 4;

struct Side {
    host: Host<MemoryDevice>,
    listener: ListenerId,
    config: Arc<Config>,
    streams: Vec<StreamId>,
    /// Frames that it has sent.
    sent: VecDeque<Vec<u8>>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let dice = &mut Dice::from_input(input);
    let settings = &mut Dice::new(dice.below(1 << 16));
    let mut sides = [1, 2].map(|number| Side::new(number, settings));
    let mut now = Instant::ZERO;
    sides[0].connect(now, 2, settings.chance(0.5));
    while !dice.is_spent() {
        step(dice, &mut now, &mut sides);
    }
    sides.into_iter().for_each(|side| side.finish(now));
});

fn address(number: u8, ipv6: bool) -> IpAddr {
    if ipv6 {
        [0xfd00, 0, 0, 0, 0, 0, 0, u16::from(number)].into()
    } else {
        [10, 0, 0, number].into()
    }
}

fn step(dice: &mut Dice, now: &mut Instant, sides: &mut [Side; 2]) {
    let action = dice.below(24);
    let index = action as usize % 2;
    let [this, peer] = sides.get_disjoint_mut([index, 1 - index]).unwrap();
    match action / 2 {
        0..=2 => peer.sent.drain(..).for_each(|frame| this.inject(&frame)),
        3 => *now += Span::from_micros(dice.pick(&[300, 50_000, 1_100_000, 70_000_000])),
        4 => this.connect(*now, 2 - index as u8, dice.chance(0.5)),
        5 | 6 => this.act_as_application(dice, *now),
        7 => drop(peer.sent.pop_front()),
        8 => {
            let mut frame = dice.bytes(128);
            forge::repair(&mut frame);
            this.inject(&frame);
        }
        9 => {
            if let Some(frame) = choose(dice, &this.sent).and_then(|frame| complain(dice, &frame)) {
                this.inject(&damage(dice, frame));
            }
        }
        _ => {
            if let Some(frame) = choose(dice, &peer.sent) {
                this.inject(&damage(dice, frame));
            }
        }
    }
    this.poll_host(*now);
}

fn choose(dice: &mut Dice, frames: &VecDeque<Vec<u8>>) -> Option<Vec<u8>> {
    frames.get(dice.below(frames.len().max(1) as u64) as usize).cloned()
}

fn complain(dice: &mut Dice, frame: &[u8]) -> Option<Vec<u8>> {
    let router = address(9, wire::parse_tcp(frame).ok()?.endpoints.source.is_ipv6());
    let complaint = match dice.below(3) {
        0 => Complaint::TooBig(dice.below(1_600) as u16),
        1 => Complaint::HostUnreachable,
        _ => Complaint::Raw(dice.below(16) as u8, dice.below(16) as u8, [0; 4]),
    };
    Some(forge::icmp_error(frame, router, complaint, dice.pick(&[8, 0, 7, 20, 500])))
}

fn damage(dice: &mut Dice, mut frame: Vec<u8>) -> Vec<u8> {
    while !frame.is_empty() && dice.chance(0.6) {
        let at = dice.below(frame.len().min(160) as u64) as usize;
        match dice.below(8) {
            0 => frame.truncate(at),
            1 => drop(frame.splice(at..at, dice.bytes(32))),
            _ => frame[at] ^= dice.below(256) as u8,
        }
    }
    if !dice.chance(0.05) {
        forge::repair(&mut frame);
    }
    frame
}

impl Side {
    fn new(number: u8, dice: &mut Dice) -> Self {
        let mut config = HostConfig::new(Mac([2, 0, 0, 0, 0, number]), [number; 16]);
        let addresses = [format!("10.0.0.{number}/24"), format!("fd00::{number}/64")];
        config.addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
        config.syn_cookies = dice.chance(0.8);
        config.memory_budget = dice.pick(&[0, 1 << 30]);
        let device = MemoryDevice::new(dice.pick(&[8, 40]), 16, config.mtu);
        let mut host = Host::new(config, device).unwrap();
        let config = if dice.chance(0.5) { any_multipath_config(dice) } else { any_config(dice) };
        let (config, backlog) = (Arc::new(config), dice.pick(&[1, 4]));
        let listener = host.listen((Ipv6Addr::UNSPECIFIED, 80).into(), config.clone(), backlog);
        Self {
            listener: listener.unwrap(),
            host,
            config,
            streams: Vec::new(),
            sent: VecDeque::new(),
        }
    }

    fn connect(&mut self, now: Instant, peer: u8, ipv6: bool) {
        if self.streams.len() < MOST_STREAMS {
            let remote = SocketAddr::new(address(peer, ipv6), 80);
            self.streams.push(self.host.connect(now, None, remote, self.config.clone()).unwrap());
            self.poll_host(now);
        }
    }

    fn inject(&mut self, frame: &[u8]) {
        self.host.device_mut().inject(frame);
    }

    fn act_as_application(&mut self, dice: &mut Dice, now: Instant) {
        let index = dice.below(self.streams.len().max(1) as u64) as usize;
        let Some(&id) = self.streams.get(index) else { return };
        match dice.below(8) {
            0..=2 => drop(self.host.write(id, &[7; 20_000][..dice.pick(&[20_000, 3_000, 1])])),
            3 | 4 => drop(self.host.read(now, id, &mut [0; 9_000])),
            5 => self.host.shutdown(id),
            6 => self.host.abort(id),
            _ => self.host.release(now, self.streams.swap_remove(index)),
        }
    }

    fn poll_host(&mut self, now: Instant) {
        self.host.receive(now);
        self.host.transmit(now);
        while self.host.poll_event().is_some() {}
        if self.streams.len() < MOST_STREAMS {
            self.streams.extend(self.host.accept(self.listener));
        }
        self.host.device_mut().take_sent(|frame| {
            let rejection = wire::parse_tcp(frame).err();
            assert!(matches!(rejection, None | Some(Rejection::OtherProtocol)), "{frame:02x?}");
            if self.sent.len() < MOST_WAITING {
                self.sent.push_back(frame.to_vec());
            }
        });
    }

    fn finish(mut self, now: Instant) {
        for id in self.streams.drain(..) {
            drop((self.host.info(id), self.host.status(id)));
            self.host.release(now, id);
        }
        self.host.close_listener(now, self.listener);
        self.host.abort_all();
        while self.host.has_output() {
            self.host.transmit(now);
            self.host.device_mut().take_sent(|_| {});
        }
        let host = &self.host;
        assert_eq!((host.connections(), host.lingering()), (0, 0));
        assert_eq!(host.pool().used(), 0);
    }
}
