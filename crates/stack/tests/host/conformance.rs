//! Requirements of RFC 9293 that no other test of a host shows. `docs/conformance.md` has them all.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use etherparse::{NetSlice, SlicedPacket};
use longhaul_stack::{Config, Direction, Flags, Instant, SocketError, Span, State, wire};
use longhaul_testkit::forge::{self, Complaint};

use crate::network::{
    KIB, Network, address, endpoints, exchange, header, host, host_config, mac, only_segment,
    tcp_frame,
};
use crate::transfer::Transfer;

const START: Instant = Instant::ZERO;

fn syn(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
    let endpoints = wire::Endpoints::new(mac(1), mac(2), source, destination);
    tcp_frame(&endpoints, &header(Flags::SYN, 100, 0), &[])
}

/// Those that name no single machine.
fn groups() -> [SocketAddr; 4] {
    ["10.0.0.255:80", "255.255.255.255:80", "224.0.0.1:80", "[ff02::1]:80"]
        .map(|text| text.parse().unwrap())
}

#[test]
fn broadcast_and_multicast_addresses_take_no_part_in_connections() {
    let mut host = host(host_config(2));
    host.listen("[::]:80".parse().unwrap(), Arc::default(), 8).unwrap();
    for group in groups() {
        let refusal = host.connect(START, None, group, Arc::default());
        assert_eq!(refusal, Err(SocketError::InvalidDestination(group)));
        let [peer, own] = [1, 2].map(|number| address(number, group.is_ipv6(), 80));
        assert!(exchange(&mut host, START, &[&syn(peer, group), &syn(group, own)]).is_empty());
    }
    assert_eq!(host.connections(), 0);
}

#[test]
fn the_announced_segment_size_follows_the_mtu() {
    for (mtu, ipv6, mss) in [(1500, false, 1460), (1500, true, 1440), (9000, false, 8960)] {
        let mut config = host_config(2);
        config.mtu = mtu;
        let (mut host, own) = (host(config), address(2, ipv6, 80));
        host.listen(own, Arc::default(), 1).unwrap();
        let answer = exchange(&mut host, START, &[&syn(address(1, ipv6, 1), own)]);
        assert_eq!(only_segment(&answer).header.mss, Some(mss));
    }
}

#[test]
fn the_local_address_is_the_one_given_or_called_or_else_one_in_the_peers_network() {
    let mut config = host_config(2);
    config.addresses.push("10.0.1.2/24".parse().unwrap());
    let (mut host, second) = (host(config), "10.0.1.2:80".parse::<SocketAddr>().unwrap());
    let mut source = |local, remote: &str| {
        let stream = host.connect(START, local, remote.parse().unwrap(), Arc::default()).unwrap();
        host.addresses(stream).0.ip()
    };
    assert_eq!(source(None, "10.0.0.1:9"), address(2, false, 0).ip());
    assert_eq!(source(None, "10.0.1.1:9"), second.ip());
    assert_eq!(source(Some(second), "10.0.0.1:9"), second.ip());

    host.listen("0.0.0.0:80".parse().unwrap(), Arc::default(), 1).unwrap();
    exchange(&mut host, START, &[]);
    let answer = exchange(&mut host, START, &[&syn(address(1, false, 1), second)]);
    assert_eq!(only_segment(&answer).endpoints.source, second);
}

#[test]
fn a_port_can_be_listened_on_while_it_has_connections_and_they_go_on() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let port = address(2, false, 80);
    network.hosts[1]
        .connect(network.now, Some(port), address(1, false, 9), Arc::default())
        .unwrap();
    let listener = network.hosts[1].listen(port, Arc::default(), 8).unwrap();
    for _ in 0..2 {
        network.hosts[0].connect(network.now, None, port, Arc::default()).unwrap();
    }
    Transfer::new(0, streams, 100 * KIB).run(&mut network, |_| {});
    assert_eq!(std::iter::from_fn(|| network.hosts[1].accept(listener)).count(), 2);
}

#[test]
fn a_reset_returns_a_passive_open_to_its_listener_unseen() {
    let mut host = host(host_config(2));
    let listener = host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    let segment = |flags, seq| tcp_frame(&endpoints(1), &header(flags, seq, 0), &[]);
    exchange(&mut host, START, &[&segment(Flags::SYN, 100)]);
    exchange(&mut host, START, &[&segment(Flags::RST, 101)]);
    assert_eq!((host.connections(), host.poll_event(), host.accept(listener)), (0, None, None));
    let answer = only_segment(&exchange(&mut host, START, &[&segment(Flags::SYN, 500)]));
    assert_eq!((answer.header.flags, answer.header.ack), (Flags::SYN | Flags::ACK, 501));
}

#[test]
fn a_fin_for_another_port_is_reset_and_updates_no_window() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let mut stale = header(Flags::FIN | Flags::ACK, 5, 77);
    stale.window = 63;
    let answer =
        exchange(&mut network.hosts[1], network.now, &[&tcp_frame(&endpoints(1), &stale, &[])]);
    assert_eq!(only_segment(&answer).header.flags, Flags::RST);
    network.hosts[1].write(streams[1], &[0; 2 * 1448]);
    let sent = exchange(&mut network.hosts[1], network.now, &[]);
    let lens: Vec<_> = sent.iter().map(|it| wire::parse_tcp(it).unwrap().payload.len()).collect();
    assert_eq!(lens, [1448; 2]);
}

#[test]
fn a_soft_error_ends_a_connect_but_no_passive_open() {
    let ipv4 = [(3, 0), (3, 1), (3, 5), (11, 0), (11, 1), (12, 0)].map(|kind| (false, kind));
    let ipv6 = [(1, 0), (1, 3), (3, 0), (3, 1), (4, 0), (4, 1), (4, 2)].map(|kind| (true, kind));
    for (ipv6, (kind, code)) in ipv4.into_iter().chain(ipv6) {
        let (mut host, remote) = (host(host_config(1)), address(2, ipv6, 80));
        host.set_neighbour(START, remote.ip(), mac(2));
        let stream = host.connect(START, None, remote, Arc::default()).unwrap();
        let (syn, complaint) =
            (exchange(&mut host, START, &[]), Complaint::Raw(kind, code, [0; 4]));
        let error = forge::icmp_error(&syn[0], address(9, ipv6, 0).ip(), complaint, 8);
        exchange(&mut host, START, &[&error]);
        assert_eq!(host.status(stream).state, State::Closed, "{kind}, {code}");

        let mut server = crate::network::host(host_config(2));
        server.listen(remote, Arc::default(), 1).unwrap();
        let syn_ack = exchange(&mut server, START, &[&syn[0]]);
        let error = forge::icmp_error(&syn_ack[0], address(9, ipv6, 0).ip(), complaint, 8);
        exchange(&mut server, START, &[&error]);
        assert_eq!((server.stats().icmp_errors, server.connections()), (1, 1), "{kind}, {code}");
    }
}

#[test]
fn every_segment_of_every_subflow_has_the_hop_limit_and_traffic_class_set() {
    for ipv6 in [false, true] {
        let mut config = Config::default();
        config.algorithm = "reno(subflows=2)".parse().unwrap();
        (config.hop_limit, config.traffic_class) = (255, 0xbb);
        let (mut network, seen) = (Network::new(), Arc::new(Mutex::new(Vec::new())));
        for host in &mut network.hosts {
            let seen = seen.clone();
            host.set_capture(Some(Box::new(move |_, direction, frame| {
                if direction == Direction::Sent && wire::parse_tcp(frame).is_ok() {
                    seen.lock().unwrap().push(hop_limit_and_class(frame));
                }
            })));
        }
        let streams = network.connect(ipv6, [config.clone(), config]);
        Transfer::new(0, streams, 100 * KIB).run(&mut network, |_| {});
        network.run_for(Span::from_secs(1));
        assert_eq!(network.hosts[1].info(streams[1]).subflows.len(), 2);
        assert!(seen.lock().unwrap().iter().all(|fields| *fields == (255, 0xb8)));
    }
}

fn hop_limit_and_class(frame: &[u8]) -> (u8, u8) {
    match SlicedPacket::from_ethernet(frame).unwrap().net.unwrap() {
        NetSlice::Ipv4(ip) => (ip.header().ttl(), ip.header().slice()[1]),
        NetSlice::Ipv6(ip) => (ip.header().hop_limit(), ip.header().traffic_class()),
        NetSlice::Arp(_) => unreachable!("the frame holds TCP"),
    }
}
