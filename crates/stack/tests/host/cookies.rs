//! Listeners whose backlog is full.

use std::net::SocketAddr;
use std::sync::Arc;

use longhaul_stack::{
    Config, Flags, Header, Instant, ListenerId, MptcpStatus, Span, StreamId, wire,
};

use crate::network::{
    Fate, MIB, Network, TestHost, address, endpoints, exchange, header, host, host_config,
    only_segment, segments, tcp_frame,
};
use crate::transfer::Transfer;

const START: Instant = Instant::ZERO;
const SECOND: Span = Span::from_secs(1);

/// Listens with a backlog of one, and fills that with a handshake that never ends.
fn clog(host: &mut TestHost, now: Instant, config: Config) -> ListenerId {
    let listener = host.listen("[::]:80".parse().unwrap(), Arc::new(config), 1).unwrap();
    let mut stranger = endpoints(1);
    stranger.source = address(77, false, 1);
    exchange(host, now, &[&tcp_frame(&stranger, &header(Flags::SYN, 0, 0), &[])]);
    listener
}

fn connect(network: &mut Network, ipv6: bool, client: Config, server: Config) -> [StreamId; 2] {
    let listener = clog(&mut network.hosts[1], network.now, server);
    let remote = address(2, ipv6, 80);
    let client = network.hosts[0].connect(network.now, None, remote, client.into()).unwrap();
    network.run_for(SECOND);
    assert_eq!(network.hosts[1].stats().cookies_accepted, 1);
    [client, network.hosts[1].accept(listener).unwrap()]
}

/// Sends a SYN from `port`, and returns the acknowledgment that would complete the handshake.
fn third_segment(host: &mut TestHost, now: Instant, port: u16, mss: Option<u16>) -> Header {
    let mut syn = header(Flags::SYN, 100, 0);
    syn.mss = mss;
    let sent = exchange(host, now, &[&tcp_frame(&endpoints(port), &syn, &[])]);
    let answer = only_segment(&segments(sent));
    header(Flags::ACK, 101, answer.header.seq.wrapping_add(1))
}

#[test]
fn a_cookie_keeps_the_options_if_there_are_timestamps() {
    for (ipv6, timestamps) in
        [(false, [true; 2]), (true, [true; 2]), (false, [false, true]), (true, [true, false])]
    {
        let [client, server] = timestamps.map(|timestamps| {
            let mut config = Config::default();
            (config.timestamps, config.ecn, config.mptcp) = (timestamps, true, true);
            config
        });
        let mut network = Network::with(256, 64, 1 << 40, |_| {});
        let streams = connect(&mut network, ipv6, client, server);
        network.faults.loss = 0.002;
        (0..2).for_each(|side| Transfer::new(side, streams, 2 * MIB).run(&mut network, |_| {}));
        let kept = timestamps == [true; 2];
        for (host, stream) in network.hosts.iter().zip(streams) {
            let info = host.info(stream);
            assert_eq!(
                [info.timestamps, info.sack, info.ecn, info.peer_window > 65_535],
                [kept; 4]
            );
            assert_eq!(info.min_rtt, Some((network.delay * 2).into()));
            assert!(matches!(info.mptcp, MptcpStatus::FellBack(_)));
        }
        let mss = network.hosts[1].info(streams[1]).mss;
        assert_eq!(mss, if ipv6 { 1440 } else { 1460 } - 12 * u32::from(kept));
        network.finish(streams);
    }
}

#[test]
fn a_cookie_keeps_the_kind_of_ecn_feedback() {
    for wanted in [[true, true], [true, false], [false, true]] {
        let [client, server] = wanted.map(|accurate| {
            let mut config = Config::default();
            // Its handshake is ECN-capable, and the peer must be told that it arrived so.
            (config.algorithm, config.accurate_ecn) = ("dctcp".parse().unwrap(), accurate);
            config
        });
        let mut network = Network::new();
        let streams = connect(&mut network, false, client, server);
        (0..2).for_each(|side| Transfer::new(side, streams, MIB / 8).run(&mut network, |_| {}));
        for (host, stream) in network.hosts.iter().zip(streams) {
            let info = host.info(stream);
            assert_eq!((info.ecn, info.accurate_ecn), (true, wanted == [true; 2]), "{wanted:?}");
            assert_eq!(info.counters.ecn_events, 0);
        }
        network.finish(streams);
    }
}

#[test]
fn the_segment_size_is_rounded_down() {
    for (announced, used) in [(None, 536), (Some(1), 64), (Some(1400), 1360), (Some(9000), 1460)] {
        let mut host = host(host_config(2));
        let listener = clog(&mut host, START, Config::default());
        let ack = third_segment(&mut host, START, 2, announced);
        assert_eq!(host.connections(), 1);
        exchange(&mut host, START, &[&tcp_frame(&endpoints(2), &ack, b"hello")]);
        let stream = host.accept(listener).unwrap();
        assert_eq!((host.info(stream).mss, host.peek(stream)), (used, &b"hello"[..]));
    }
}

#[test]
fn a_cookie_is_bound_to_its_ends_its_numbers_and_the_secret() {
    let mut host = host(host_config(2));
    let listener = clog(&mut host, START, Config::default());
    let ack = third_segment(&mut host, START, 2, Some(1460));
    let mut forgeries = vec![(3, ack), (2, header(Flags::ACK, 102, ack.ack))];
    forgeries.extend((0..32).map(|bit| (2, header(Flags::ACK, 101, ack.ack ^ 1 << bit))));
    let mut with_options = ack;
    with_options.timestamps = Some(Default::default());
    forgeries.push((2, with_options));
    for (port, forged) in &forgeries {
        assert!(
            exchange(&mut host, START, &[&tcp_frame(&endpoints(*port), forged, &[])]).is_empty()
        );
    }
    assert_eq!((host.accept(listener), host.stats().cookies_rejected), (None, 35));

    let mut config = host_config(2);
    config.secret = [9; 16];
    let mut other = crate::network::host(config);
    clog(&mut other, START, Config::default());
    assert_ne!(third_segment(&mut other, START, 2, Some(1460)).ack, ack.ack);
}

#[test]
fn a_cookie_expires() {
    for (age, accepted) in [(64, 1), (128, 0)] {
        let mut host = host(host_config(2));
        clog(&mut host, START, Config::default());
        let (ack, later) = (third_segment(&mut host, START, 2, None), START + SECOND * age);
        exchange(&mut host, later, &[]);
        third_segment(&mut host, later, 3, None);
        exchange(&mut host, later, &[&tcp_frame(&endpoints(2), &ack, &[])]);
        assert_eq!(
            (host.stats().cookies_accepted, host.stats().cookies_rejected),
            (accepted, 1 - accepted)
        );
    }
}

#[test]
fn a_full_queue_drops_syns_and_cookies_until_one_is_accepted() {
    let mut host = host(host_config(2));
    let listener = clog(&mut host, START, Config::default());
    let [first, second] = [2, 3]
        .map(|port| tcp_frame(&endpoints(port), &third_segment(&mut host, START, port, None), &[]));
    let syn = tcp_frame(&endpoints(4), &header(Flags::SYN, 0, 0), &[]);
    assert!(exchange(&mut host, START, &[&first, &second, &syn]).is_empty());
    assert_eq!((host.connections(), host.stats().backlog_overflows), (2, 2));
    host.accept(listener).unwrap();
    exchange(&mut host, START, &[&second]);
    assert!(host.accept(listener).is_some());
}

#[test]
fn losing_the_first_segments_after_a_cookie_loses_no_data() {
    let mut network = Network::new();
    let listener = clog(&mut network.hosts[1], network.now, Config::default());
    let mut segments = 0;
    network.middlebox = Box::new(move |side, frame| {
        let ours = side == 0 && wire::parse_tcp(frame).is_ok();
        segments += u32::from(ours);
        if ours && (2..=3).contains(&segments) { Fate::Drop } else { Fate::Pass }
    });
    let client = network.hosts[0].connect(network.now, None, address(2, false, 80), Arc::default());
    let data = crate::transfer::pattern(0, 10_000);
    network.hosts[0].write(client.unwrap(), data);
    network.run_for(SECOND * 5);
    assert!(network.hosts[1].stats().cookies_rejected > 0);
    let (server, mut received) = (network.hosts[1].accept(listener).unwrap(), vec![0; 20_000]);
    let len = network.hosts[1].read(network.now, server, &mut received);
    assert_eq!(&received[..len], data);
}

#[test]
fn a_client_connects_during_a_flood_that_leaves_no_state() {
    let mut network = Network::with(1024, 256, 1, |_| {});
    let remote = address(2, false, 80);
    let listener = network.hosts[1].listen(remote, Arc::default(), 128).unwrap();
    let (mut accepted, mut spoofed) = (0, endpoints(1));
    spoofed.source_mac = crate::network::mac(66);
    for round in 0..200_u32 {
        for index in 0..100 {
            spoofed.source = SocketAddr::new((0x0b00_0000 + round).to_be_bytes().into(), 1 + index);
            let syn = tcp_frame(&spoofed, &header(Flags::SYN, round, 0), &[]);
            assert!(network.hosts[1].device_mut().inject(&syn));
        }
        if round % 10 == 5 {
            network.hosts[0].connect(network.now, None, remote, Arc::default()).unwrap();
        }
        network.run_for(Span::from_millis(2));
        accepted += usize::from(network.hosts[1].accept(listener).is_some());
        assert!(network.hosts[1].connections() <= 128 + accepted);
    }
    assert_eq!((accepted, network.hosts[1].stats().cookies_sent), (20, 20_020 - 128));
}

#[test]
fn a_cookie_is_still_good_after_a_repeated_syn_has_found_room() {
    let mut host = host(host_config(2));
    let listener = clog(&mut host, START, Config::default());
    let ack = third_segment(&mut host, START, 5, None);
    let mut stranger = endpoints(1);
    stranger.source = address(77, false, 1);
    exchange(&mut host, START, &[&tcp_frame(&stranger, &header(Flags::RST, 1, 0), &[])]);
    assert_ne!(third_segment(&mut host, START, 5, None).ack, ack.ack);

    let later = tcp_frame(&endpoints(5), &header(Flags::ACK, 105, ack.ack), b"more");
    assert!(exchange(&mut host, START, &[&later]).is_empty());
    let answer = exchange(&mut host, START, &[&tcp_frame(&endpoints(5), &ack, b"data")]);
    assert_eq!(only_segment(&answer).header.ack, 105);
    let stream = host.accept(listener).unwrap();
    assert_eq!((host.peek(stream), host.connections()), (&b"data"[..], 1));
}

#[test]
fn a_cookie_opens_one_connection_however_often_it_is_replayed() {
    let mut host = host(host_config(2));
    let listener = clog(&mut host, START, Config::default());
    let ack = third_segment(&mut host, START, 2, None);
    let request = tcp_frame(&endpoints(2), &ack, b"pay");
    exchange(&mut host, START, &[&request]);
    let stream = host.accept(listener).unwrap();
    host.release(START, stream);
    exchange(&mut host, START, &[]);
    assert_eq!(host.connections(), 1);
    for seconds in [1, 63, 65, 127] {
        exchange(&mut host, START + SECOND * seconds, &[&request]);
        assert_eq!(host.accept(listener), None);
    }
    assert_eq!((host.stats().cookies_accepted, host.stats().cookies_rejected), (1, 4));
}

#[test]
fn a_source_that_was_sent_no_cookie_cannot_return_even_the_right_one() {
    let [mut oracle, mut host] = [(); 2].map(|()| host(host_config(2)));
    let listener = [&mut oracle, &mut host].map(|host| clog(host, START, Config::default()))[1];
    let guess = third_segment(&mut oracle, START, 2, None);
    let mut other = endpoints(2);
    other.source = address(78, false, 2);
    exchange(&mut host, START, &[&tcp_frame(&other, &header(Flags::SYN, 0, 0), &[])]);
    exchange(&mut host, START, &[&tcp_frame(&endpoints(2), &guess, &[])]);
    assert_eq!((host.accept(listener), host.stats().cookies_rejected), (None, 1));
}
