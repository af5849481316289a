//! VLAN tags, IP options, fragments and IPv6 extension headers.

use std::sync::Arc;

use longhaul_stack::wire::Endpoints;
use longhaul_stack::{Config, Flags, Host, HostStats, Instant, MemoryDevice, SocketError};
use proptest::prelude::*;

use crate::neighbours::ping;
use crate::network::{
    Fate, KIB, MIB, Network, address, cases, endpoints, exchange, header, host, host_config, mac,
    tcp_frame,
};
use crate::transfer::Transfer;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const DESTINATION: u8 = 60;
const PADDING: [u8; 7] = [0, 1, 4, 0, 0, 0, 0];

pub(crate) fn tag(frame: &[u8], control: u16) -> Vec<u8> {
    [&frame[..12], &[0x81, 0], &control.to_be_bytes(), &frame[12..]].concat()
}

/// Puts a header of `kind` before the others. `rest` is all of it but the first byte.
fn extend(frame: &[u8], kind: u8, rest: &[u8]) -> Vec<u8> {
    let mut longer = [&frame[..54], &[frame[20]], rest, &frame[54..]].concat();
    let len = (longer.len() as u16 - 54).to_be_bytes();
    (longer[18], longer[19], longer[20]) = (len[0], len[1], kind);
    longer
}

fn syn(ipv6: bool) -> Vec<u8> {
    let endpoints = Endpoints::new(mac(1), mac(2), address(1, ipv6, 1), address(2, ipv6, 80));
    tcp_frame(&endpoints, &header(Flags::SYN, 1, 0), &[])
}

/// What a listening host answers, and its counters.
fn answer(vlan: Option<u16>, frame: &[u8]) -> (Vec<Vec<u8>>, HostStats) {
    let mut config = host_config(2);
    config.vlan = vlan;
    let mut host = host(config);
    host.listen("[::]:80".parse().unwrap(), Arc::default(), 1).unwrap();
    let sent = exchange(&mut host, Instant::ZERO, &[frame]);
    assert_eq!(host.pool().used(), 0);
    (sent, host.stats())
}

#[test]
fn every_frame_of_a_host_on_a_vlan_is_tagged_and_still_sent_in_place() {
    for ipv6 in [false, true] {
        let mut network = Network::with(1024, 256, 1, |config| config.vlan = Some(0x545));
        network.middlebox = Box::new(|_, frame| {
            assert_eq!(frame[12..16], [0x81, 0, 0x05, 0x45]);
            assert!((64..=1518).contains(&frame.len()));
            Fate::Replace([&frame[..14], &[0x45], &frame[15..]].concat())
        });
        let mut config = Config::default();
        (config.receive_buffer, config.send_buffer) = (Some(256 * KIB), Some(256 * KIB));
        let streams = network.connect(ipv6, [config.clone(), config]);
        let mut transfer = Transfer::new(0, streams, 4 * MIB);
        transfer.run(&mut network, |_| {});
        let info = network.hosts[0].info(streams[0]);
        assert_eq!(info.path_mtu, 1500);
        assert!(info.bytes_sent_by_copy < 100 * KIB, "{}", info.bytes_sent_by_copy);
        (network.faults.loss, transfer.len) = (0.02, 5 * MIB);
        transfer.run(&mut network, |_| {});
        network.finish(streams);
    }
}

#[test]
fn only_frames_of_the_hosts_own_vlan_are_taken() {
    for plain in [syn(false), syn(true), ping(false, &[0; 1472])] {
        let expected = answer(None, &plain).0.remove(0);
        assert_eq!(answer(None, &tag(&plain, 0xa000)).0, [&expected[..]]);
        assert_eq!(answer(Some(7), &tag(&plain, 0xa007)).0, [tag(&expected, 7)]);
    }
    let plain = syn(false);
    for (vlan, frame) in [
        (None, tag(&plain, 7)),
        (None, tag(&tag(&plain, 0), 0)),
        (Some(7), plain.clone()),
        (Some(7), tag(&plain, 0)),
        (Some(7), tag(&plain, 8)),
        (Some(7), tag(&tag(&plain, 7), 7)),
        (Some(7), vec![0; 3]),
    ] {
        let (sent, stats) = answer(vlan, &frame);
        assert_eq!((sent.len(), stats.other_vlans), (0, 1));
    }
}

#[test]
fn reserved_vlan_ids_are_refused() {
    for id in [0, 4095] {
        let mut config = host_config(1);
        config.vlan = Some(id);
        let error = Host::new(config, MemoryDevice::new(4, 4, 1500)).unwrap_err();
        assert_eq!(error, SocketError::InvalidVlan(id));
    }
}

#[test]
fn ipv4_options_are_skipped() {
    let (mut frame, ethernet) =
        (Vec::new(), etherparse::PacketBuilder::ethernet2(mac(1).0, mac(2).0));
    let protocol = etherparse::IpNumber::TCP;
    let mut ip =
        etherparse::Ipv4Header::new(0, 64, protocol, [10, 0, 0, 1], [10, 0, 0, 2]).unwrap();
    ip.options = [1, 1, 1, 0].into();
    let packet = ethernet.ip(etherparse::IpHeaders::Ipv4(ip, Default::default()));
    packet.tcp(1, 80, 1, u16::MAX).syn().write(&mut frame, &[]).unwrap();
    let plain = tcp_frame(&endpoints(1), &header(Flags::SYN, 1, 0), &[]);
    assert_eq!(answer(None, &frame).0, [answer(None, &plain).0.remove(0)]);
}

#[test]
fn extension_headers_that_ask_nothing_are_skipped() {
    let plain = syn(true);
    let expected = answer(None, &plain).0.remove(0);
    let unknown_option = extend(&plain, DESTINATION, &[0, 0x1e, 2, 9, 9, 0, 0]);
    let spent_route = extend(&unknown_option, ROUTING, &[0, 4, 0, 0, 0, 0, 0]);
    for frame in [
        extend(&spent_route, HOP_BY_HOP, &PADDING),
        extend(&plain, FRAGMENT, &[0, 0, 0, 1, 2, 3, 4]),
        tag(&spent_route, 0),
        extend(&plain, DESTINATION, &[&[31][..], &[0; 254]].concat()),
    ] {
        assert_eq!(answer(None, &frame).0, [&expected[..]]);
    }
}

#[test]
fn other_extension_headers_and_fragments_are_counted_and_dropped() {
    let plain = syn(true);
    let chain =
        |count| (0..count).fold(plain.clone(), |frame, _| extend(&frame, DESTINATION, &PADDING));
    assert_eq!(answer(None, &chain(8)).0.len(), 1);
    for (frame, expected) in [
        (extend(&plain, DESTINATION, &[0, 0x5e, 4, 0, 0, 0, 0]), (1, 0, 0)),
        (extend(&plain, ROUTING, &[0, 4, 1, 0, 0, 0, 0]), (1, 0, 0)),
        (extend(&extend(&plain, HOP_BY_HOP, &PADDING), DESTINATION, &PADDING), (1, 0, 0)),
        (chain(9), (1, 0, 0)),
        (extend(&plain, FRAGMENT, &[0, 0, 1, 0, 0, 0, 0]), (0, 1, 0)),
        (extend(&plain, FRAGMENT, &[0, 0, 8, 0, 0, 0, 0]), (0, 1, 0)),
        (extend(&ping(true, b""), FRAGMENT, &[0; 7]), (0, 1, 0)),
        (extend(&plain, DESTINATION, &[9, 1, 4, 0, 0, 0, 0]), (0, 0, 1)),
        (extend(&plain, DESTINATION, &[0, 1, 5, 0, 0, 0, 0]), (0, 0, 1)),
    ] {
        let (sent, stats) = answer(None, &frame);
        assert!(sent.is_empty());
        assert_eq!((stats.extension_headers_refused, stats.fragments, stats.malformed), expected);
    }
}

#[test]
fn a_stream_survives_headers_and_priority_tags_on_some_of_its_frames() {
    let mut network = Network::new();
    let mut count = 0;
    network.middlebox = Box::new(move |_, frame| {
        count += 1;
        match count % 5 {
            0 if frame.len() <= 1506 => Fate::Replace(extend(frame, DESTINATION, &PADDING)),
            1 => Fate::Replace(tag(frame, 0x6000)),
            _ => Fate::Pass,
        }
    });
    let streams = network.connect(true, <[Config; 2]>::default());
    Transfer::new(0, streams, MIB).run(&mut network, |_| {});
    assert_eq!(network.hosts[0].info(streams[0]).counters.retransmits, 0);
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn arbitrary_extension_headers_are_answered_or_counted(
        headers in prop::collection::vec((
            prop::sample::select(&[HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION][..]),
            prop::collection::vec(prop_oneof![4 => Just(0), 2 => 0..4_u8, 1 => any::<u8>()], 7),
        ), 1..4),
    ) {
        let frame = headers.iter().fold(syn(true), |frame, (kind, rest)| extend(&frame, *kind, rest));
        let (sent, stats) = answer(None, &frame);
        let damaged = stats.malformed + stats.bad_checksums;
        let dropped = stats.extension_headers_refused + stats.fragments + stats.ignored + damaged;
        prop_assert_eq!(sent.len() as u64 + dropped, 1);
    }
}
