//! Frames that no sane peer sends.

use std::sync::{Arc, Mutex};

use longhaul_stack::{Config, Direction, Flags, Instant, Span, wire};
use longhaul_testkit::forge::repair;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::icmp::too_big;
use crate::neighbours::ping;
use crate::network::{
    KIB, Network, cases, endpoints, exchange, header, host, host_config, tcp_frame,
};
use crate::transfer::Transfer;

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn arbitrary_frames_are_counted_and_dropped(
        ether_type in prop::sample::select(&[[8, 0, 0x45], [8, 6, 0], [0x86, 0xdd, 0x60], [0x81, 0, 0]][..]),
        rest in vec(any::<u8>(), 0..100),
        len in 0..115_usize,
    ) {
        let mut host = host(host_config(2));
        let frame = [&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1], &ether_type[..], &rest].concat();
        prop_assert!(exchange(&mut host, Instant::ZERO, &[&frame[..len.min(frame.len())]]).is_empty());
        prop_assert_eq!(host.stats().malformed + host.stats().ignored + host.stats().other_vlans, 1);
        prop_assert_eq!(host.pool().used(), 0);
    }

    #[test]
    fn mutated_frames_cause_no_panic_and_no_leak(
        ipv6: bool,
        mutations in vec((any::<Index>(), vec((0..100_usize, any::<u8>()), 1..3)), 150),
    ) {
        let mut network = Network::new();
        let seen = Arc::new(Mutex::new(vec![(1, ping(ipv6, b"data"))]));
        for (side, host) in network.hosts.iter_mut().enumerate() {
            let seen = seen.clone();
            host.set_capture(Some(Box::new(move |_, direction, frame| {
                if direction == Direction::Sent {
                    let mut seen = seen.lock().unwrap();
                    seen.push((1 - side, frame.to_vec()));
                    if frame.len() > 900 {
                        seen.push((side, too_big(frame, 1300)));
                    }
                }
            })));
        }
        let streams = network.connect(ipv6, <[Config; 2]>::default());
        network.faults.loss = 0.05;
        for (choice, changes) in mutations {
            let (side, mut frame) = choice.get(&seen.lock().unwrap()).clone();
            for (position, value) in changes {
                let position = position % frame.len();
                frame[position] = value;
            }
            repair(&mut frame);
            network.hosts[side].device_mut().inject(&frame);
            network.hosts[side].write(streams[side], &[0; 900]);
            network.hosts[side].consume(network.now, streams[side], 700);
            network.step(network.now + Span::from_micros(300));
        }
        (0..2).for_each(|side| network.hosts[side].abort(streams[side]));
        network.finish(streams);
    }
}

#[test]
fn repaired_frames_pass_the_checksums() {
    let mut frame = tcp_frame(&endpoints(1), &header(Flags::ACK, 1, 2), b"payload");
    frame[29] ^= 1;
    repair(&mut frame).unwrap();
    assert!(wire::parse_tcp(&frame).is_ok());
}

#[test]
fn fragments_and_damaged_segments_are_counted_and_not_answered() {
    let mut host = host(host_config(2));
    let mut fragment = tcp_frame(&endpoints(1), &header(Flags::SYN, 1, 0), b"payload");
    let mut damaged = fragment.clone();
    fragment[20] = 0x20;
    repair(&mut fragment);
    damaged[56] ^= 1;
    assert!(exchange(&mut host, Instant::ZERO, &[&fragment, &damaged]).is_empty());
    assert_eq!((host.stats().fragments, host.stats().bad_checksums), (1, 1));
}

#[test]
fn corruption_in_transit_is_counted_and_repaired() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.faults.corruption = 0.05;
    Transfer::new(0, streams, 500 * KIB).run(&mut network, |_| {});
    assert!(network.hosts[1].info(streams[1]).bad_checksums > 5);
}
