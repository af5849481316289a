//! ARP, neighbour discovery, ping and routes.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use etherparse::icmpv6::NeighborAdvertisementHeader;
use etherparse::{
    ArpOperation, ArpPacket, Icmpv4Type, Icmpv6Type, NetSlice, PacketBuilder, SlicedPacket,
    TransportSlice,
};
use longhaul_stack::{
    Cidr, Config, Event, Host, Instant, Keepalive, MemoryDevice, Resolution, SocketError, Span,
    wire,
};

use crate::network::{Network, TestHost, address, exchange, host, host_config, mac, only_segment};
use crate::transfer::Transfer;

const START: Instant = Instant::ZERO;

fn octets(number: u8) -> [u8; 16] {
    [0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, number]
}

/// From host 1 to host 2.
pub(crate) fn ping(ipv6: bool, data: &[u8]) -> Vec<u8> {
    let (mut frame, ethernet) = (Vec::new(), PacketBuilder::ethernet2(mac(1).0, mac(2).0));
    if ipv6 {
        let ip = ethernet.ipv6(octets(1), octets(2), 64);
        ip.icmpv6_echo_request(7, 9).write(&mut frame, data).unwrap();
    } else {
        let ip = ethernet.ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
        ip.icmpv4_echo_request(7, 9).write(&mut frame, data).unwrap();
    }
    frame
}

fn solicitation(source: [u8; 16], hop_limit: u8) -> Vec<u8> {
    let group = [0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, 0, 0, 2];
    let mut frame = Vec::new();
    let ethernet = PacketBuilder::ethernet2(mac(1).0, [0x33, 0x33, 0xff, 0, 0, 2]);
    let icmp = ethernet.ipv6(source, group, hop_limit).icmpv6(Icmpv6Type::NeighborSolicitation);
    icmp.write(&mut frame, &octets(2)).unwrap();
    frame
}

fn connect(
    host: &mut TestHost,
    remote: SocketAddr,
) -> Result<longhaul_stack::StreamId, SocketError> {
    host.connect(START, None, remote, Arc::default())
}

/// The frame in which host 1 asks for host `number`.
fn query(number: u8, ipv6: bool) -> Vec<u8> {
    let mut host = host(host_config(1));
    connect(&mut host, address(number, ipv6, 80)).unwrap();
    exchange(&mut host, START, &[]).remove(0)
}

fn arp(frame: &[u8]) -> (ArpOperation, [u8; 6], [u8; 4], [u8; 4]) {
    let arp = ArpPacket::from_slice(&frame[14..]).unwrap().try_eth_ipv4().unwrap();
    (arp.operation, arp.sender_mac, arp.sender_ipv4, arp.target_ipv4)
}

/// The destination, the type and the body of an intact ICMPv6 message, and its hop limit.
fn icmpv6(frame: &[u8]) -> (IpAddr, Icmpv6Type, Vec<u8>, u8) {
    let packet = SlicedPacket::from_ethernet(frame).unwrap();
    let (Some(NetSlice::Ipv6(ip)), Some(TransportSlice::Icmpv6(icmp))) =
        (packet.net, packet.transport)
    else {
        panic!("not ICMPv6");
    };
    let ip = ip.header();
    assert!(icmp.is_checksum_valid(ip.source(), ip.destination()));
    (ip.destination().into(), icmp.icmp_type(), icmp.payload().to_vec(), ip.hop_limit())
}

#[test]
fn arp_is_asked_and_answered() {
    let request = query(2, false);
    assert_eq!((&request[..6], request.len()), (&[0xff; 6][..], 60));
    assert_eq!(arp(&request), (ArpOperation::REQUEST, mac(1).0, [10, 0, 0, 1], [10, 0, 0, 2]));
    let replies = exchange(&mut host(host_config(2)), START, &[&query(3, false), &request]);
    assert_eq!((replies.len(), &replies[0][..6]), (1, &mac(1).0[..]));
    assert_eq!(arp(&replies[0]), (ArpOperation::REPLY, mac(2).0, [10, 0, 0, 2], [10, 0, 0, 1]));
}

#[test]
fn arp_is_answered_for_ieee_802_hardware_and_for_a_cluster() {
    let answers = |at: usize, bytes: &[u8]| {
        let mut request = query(2, false);
        request[at..][..bytes.len()].copy_from_slice(bytes);
        exchange(&mut host(host_config(2)), START, &[&request])
    };
    let (hardware_type, sender_mac, cluster) = (15, 22, [3, 0xbf, 10, 0, 0, 1]);
    assert_eq!(arp(&answers(hardware_type, &[6])[0]).0, ArpOperation::REPLY);
    assert_eq!(answers(hardware_type, &[7]).len(), 0);
    assert_eq!(answers(sender_mac, &cluster)[0][..6], cluster);
    assert_eq!(answers(sender_mac, &[0xff; 6]).len(), 0);
}

#[test]
fn a_solicitation_goes_to_the_solicited_node_group() {
    let frame = query(2, true);
    assert_eq!(frame[..6], [0x33, 0x33, 0xff, 0, 0, 2]);
    let body = [&octets(2)[..], &[1, 1], &mac(1).0].concat();
    let group = "ff02::1:ff00:2".parse().unwrap();
    assert_eq!(icmpv6(&frame), (group, Icmpv6Type::NeighborSolicitation, body, 255));
}

#[test]
fn solicitations_are_answered_unless_they_crossed_a_router() {
    let mut host = host(host_config(2));
    assert!(exchange(&mut host, START, &[&solicitation(octets(1), 254)]).is_empty());
    for (source, answer_to, solicited) in
        [(octets(1), "fd00::1", true), ([0; 16], "ff02::1", false)]
    {
        let replies = exchange(&mut host, START, &[&solicitation(source, 255)]);
        let (destination, kind, body, hop_limit) = icmpv6(&replies[0]);
        assert_eq!((destination, hop_limit), (answer_to.parse().unwrap(), 255));
        assert!(
            matches!(kind, Icmpv6Type::NeighborAdvertisement(flags) if flags.solicited == solicited)
        );
        assert_eq!(body, [&octets(2)[..], &[2, 1], &mac(2).0].concat());
    }
}

#[test]
fn pings_are_answered() {
    let mut host = host(host_config(2));
    for data in [&b"odd"[..], &[7; 1452]] {
        let replies = exchange(&mut host, START, &[&ping(false, data), &ping(true, data)]);
        let packet = SlicedPacket::from_ethernet(&replies[0]).unwrap();
        let Some(TransportSlice::Icmpv4(icmp)) = packet.transport else { panic!("not ICMP") };
        assert!(
            matches!(icmp.icmp_type(), Icmpv4Type::EchoReply(echo) if (echo.id, echo.seq) == (7, 9))
        );
        assert_eq!((icmp.payload(), icmp.checksum()), (data, icmp.icmp_type().calc_checksum(data)));
        let (destination, kind, body, _) = icmpv6(&replies[1]);
        assert!(matches!(kind, Icmpv6Type::EchoReply(echo) if (echo.id, echo.seq) == (7, 9)));
        assert_eq!((destination, &body[..]), (octets(1).into(), data));
    }
}

#[test]
fn a_silent_neighbour_is_asked_three_times_and_then_named() {
    for ipv6 in [false, true] {
        let (mut host, remote) = (host(host_config(1)), address(9, ipv6, 80));
        let stream = connect(&mut host, remote).unwrap();
        let at = |second| START + Span::from_secs(second);
        let asked = [0, 1, 2, 3].map(|second| exchange(&mut host, at(second), &[]).len());
        assert_eq!(asked, [1, 1, 1, 0]);
        assert_eq!(host.poll_event(), Some(Event::Stream(stream)));
        assert_eq!(host.status(stream).error, Some(SocketError::Unreachable(remote.ip())));
    }
}

#[test]
fn a_distant_peer_needs_a_gateway() {
    let remote = "192.0.2.1:80".parse().unwrap();
    let error = connect(&mut host(host_config(1)), remote).unwrap_err();
    assert_eq!(
        (error, error.kind()),
        (SocketError::NoRoute(remote.ip()), ErrorKind::NetworkUnreachable)
    );

    let mut config = host_config(1);
    config.gateways.push(address(2, false, 0).ip());
    let (mut client, mut gateway) = (host(config), host(host_config(2)));
    connect(&mut client, remote).unwrap();
    let reply = exchange(&mut gateway, START, &[&exchange(&mut client, START, &[])[0]]);
    let syn = only_segment(&exchange(&mut client, START, &[&reply[0]])).endpoints;
    assert_eq!((syn.destination_mac, syn.destination), (mac(2), remote));
}

#[test]
fn an_externally_resolved_host_asks_its_owner_and_answers_only_tcp() {
    let mut config = host_config(2);
    config.resolution = Resolution::External;
    let (mut host, remote) = (host(config), "192.0.2.1:80".parse().unwrap());
    connect(&mut host, remote).unwrap();
    assert!(
        exchange(&mut host, START, &[&query(2, false), &query(2, true), &ping(false, b"")])
            .is_empty()
    );
    assert_eq!(host.poll_event(), Some(Event::Resolve(remote.ip())));
    host.set_neighbour(START, remote.ip(), mac(7));
    assert_eq!(only_segment(&exchange(&mut host, START, &[])).endpoints.destination_mac, mac(7));
}

#[test]
fn a_stream_finds_a_neighbour_whose_address_has_changed() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    mislead(&mut network);
    Transfer::new(0, streams, 1000).run(&mut network, |_| {});
    assert!(network.hosts[1].stats().ignored > 0);
}

/// Host 0 takes host 1 to be where it is not.
fn mislead(network: &mut Network) {
    network.hosts[0].set_neighbour(network.now, address(2, false, 0).ip(), wire::Mac([4; 6]));
}

#[test]
fn a_connect_finds_a_neighbour_whose_address_has_changed() {
    let mut network = Network::new();
    mislead(&mut network);
    network.connect_plainly();
    assert!(network.hosts[1].stats().ignored > 0 && network.now - START < Span::from_secs(8));
}

#[test]
fn keepalives_find_a_neighbour_whose_address_has_changed() {
    let (mut network, mut config) = (Network::new(), Config::default());
    config.keepalive = Some(Keepalive::default());
    let streams = network.connect(false, [config, Config::default()]);
    mislead(&mut network);
    network.run_for(Span::from_secs(3 * 3600));
    assert!(network.hosts[1].stats().ignored > 0);
    assert_eq!(network.hosts[0].status(streams[0]).error, None);
}

#[test]
fn window_probes_find_a_neighbour_whose_address_has_changed() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let mut transfer = Transfer::new(0, streams, 200_000);
    for _ in 0..5 {
        transfer.write_all_that_fits(&mut network.hosts);
        network.run_for(Span::from_secs(1));
    }
    mislead(&mut network);
    network.run_for(Span::from_secs(600));
    assert!(network.hosts[1].stats().ignored > 0);
    transfer.run(&mut network, |_| {});
}

#[test]
fn the_end_of_a_multipath_stream_finds_a_neighbour_whose_address_has_changed() {
    let (mut network, mut config) = (Network::new(), Config::default());
    config.mptcp = true;
    let streams = network.connect(false, [config.clone(), config]);
    Transfer::new(0, streams, 1000).run(&mut network, |_| {});
    network.run_for(Span::from_secs(1));
    mislead(&mut network);
    network.hosts[0].shutdown(streams[0]);
    network.run_for(Span::from_secs(10));
    assert!(network.hosts[1].stats().ignored > 0);
    assert!(network.hosts[1].status(streams[1]).receive_finished);
}

/// RFC 4861, 7.2.5.
#[test]
fn only_an_advertisement_that_overrides_changes_a_known_address() {
    let option = [&[2, 1][..], &mac(7).0].concat();
    for (known, r#override, option, expected) in [
        (true, true, &option[..], 7),
        (true, false, &option, 2),
        (true, true, &[], 2),
        (false, false, &option, 7),
    ] {
        let (mut host, remote) = (host(host_config(1)), address(2, true, 80));
        if known {
            host.set_neighbour(START, remote.ip(), mac(2));
        }
        connect(&mut host, remote).unwrap();
        let flags = NeighborAdvertisementHeader { router: false, solicited: true, r#override };
        let mut advertisement = Vec::new();
        PacketBuilder::ethernet2(mac(7).0, mac(1).0)
            .ipv6(octets(2), octets(1), 255)
            .icmpv6(Icmpv6Type::NeighborAdvertisement(flags))
            .write(&mut advertisement, &[&octets(2), option].concat())
            .unwrap();
        let syn = only_segment(&exchange(&mut host, START, &[&advertisement]));
        assert_eq!(syn.endpoints.destination_mac, mac(expected), "{known} {flags:?}");
    }
}

#[test]
fn a_receiver_finds_a_neighbour_that_has_moved_unannounced() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.hosts[1].set_neighbour(network.now, address(1, false, 0).ip(), mac(7));
    let start = network.now;
    network.hosts[0].write(streams[0], &[0; 100]);
    while network.hosts[0].status(streams[0]).acknowledged < 100 {
        assert!(network.step(Instant::NEVER) && network.now - start < Span::from_secs(5));
    }
    assert!(network.hosts[0].stats().ignored > 0);
}

#[test]
fn an_old_address_is_confirmed_and_an_expired_one_is_not_used() {
    for (age, arps, syns) in [(29, 0, 1), (31, 1, 1), (301, 1, 0)] {
        let (mut host, remote) = (host(host_config(1)), address(2, false, 80));
        host.set_neighbour(START, remote.ip(), mac(2));
        let now = START + Span::from_secs(age);
        host.connect(now, None, remote, Arc::default()).unwrap();
        let sent = exchange(&mut host, now, &[]);
        let segments = sent.iter().filter(|frame| wire::parse_tcp(frame).is_ok()).count();
        assert_eq!((sent.len() - segments, segments), (arps, syns), "{age}");
    }
}

#[test]
fn a_query_that_finds_the_ring_full_is_no_attempt() {
    let mut host = Host::new(host_config(1), MemoryDevice::new(8, 1, 1500)).unwrap();
    let streams = [2, 3].map(|number| connect(&mut host, address(number, false, 80)).unwrap());
    let mut asked = Vec::new();
    while let Some(now) = host.poll_timeout().filter(|due| *due < START + Span::from_secs(4)) {
        asked.extend(exchange(&mut host, now, &[]).iter().map(|frame| arp(frame).3[3]));
    }
    assert_eq!(asked, [2, 3, 2, 3, 2, 3]);
    assert!(streams.iter().all(|stream| host.status(*stream).error.is_some()));
}

#[test]
fn contradictory_settings_are_refused() {
    let refusal = |config| Host::new(config, MemoryDevice::new(4, 4, 1500)).unwrap_err();
    let (mut small, mut stray) = (host_config(1), host_config(1));
    small.mtu = 1000;
    stray.gateways.push("10.0.1.1".parse().unwrap());
    assert!(matches!(refusal(small), SocketError::MtuTooSmall { mtu: 1000, least: 1280, .. }));
    assert_eq!(refusal(stray), SocketError::GatewayOffLink("10.0.1.1".parse().unwrap()));
    for text in ["10.0.0.1", "10.0.0.1/33", "fd00::1/129", "host/8"] {
        assert!(text.parse::<Cidr>().unwrap_err().to_string().contains(text));
    }
    assert!("10.0.0.1/0".parse::<Cidr>().unwrap().contains("192.0.2.1".parse().unwrap()));
}
