//! Many connections, little memory, and floods.

use std::net::IpAddr;
use std::sync::Arc;

use allocation_counter::measure;
use longhaul_stack::{Config, Event, Flags, Instant, ListenerId, Span, StreamId};

use crate::neighbours::ping;
use crate::network::{
    Faults, KIB, MIB, Network, TestHost, address, endpoints, exchange, header, host, host_config,
    mac, only_segment, tcp_frame,
};
use crate::transfer::{Style, Transfer};

const START: Instant = Instant::ZERO;
const SECOND: Span = Span::from_secs(1);

/// How many frames a host sends when given `frame` this often at one time.
fn answers(host: &mut TestHost, now: Instant, frame: &[u8], times: usize) -> usize {
    (0..times).map(|_| exchange(host, now, &[frame]).len()).sum()
}

/// A host with one stream from port 1, and the acknowledgment number for it.
fn accepted() -> (TestHost, StreamId, u32) {
    let mut host = host(host_config(2));
    let listener = host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    let syn = tcp_frame(&endpoints(1), &header(Flags::SYN, 0, 0), &[]);
    let ack = only_segment(&exchange(&mut host, START, &[&syn])).header.seq.wrapping_add(1);
    exchange(&mut host, START, &[&tcp_frame(&endpoints(1), &header(Flags::ACK, 1, ack), &[])]);
    let stream = host.accept(listener).unwrap();
    (host, stream, ack)
}

#[test]
fn each_kind_of_reply_is_limited_for_each_sender() {
    let mut asker = host(host_config(1));
    asker.connect(START, None, address(2, false, 80), Arc::default()).unwrap();
    let arp = exchange(&mut asker, START, &[]).remove(0);
    let stray = |endpoints| tcp_frame(&endpoints, &header(Flags::SYN, 0, 0), &[]);

    let mut config = host_config(2);
    config.max_replies_per_second = 100;
    let mut host = host(config);
    for frame in [stray(endpoints(1)), ping(false, b""), arp] {
        assert_eq!(answers(&mut host, START, &frame, 150), 100);
        assert_eq!(answers(&mut host, START + SECOND / 10, &frame, 20), 10);
    }
    assert_eq!((host.stats().resets_withheld, host.stats().answers_withheld), (60, 120));
    let others = (10..110).map(|number| {
        let mut other = endpoints(1);
        other.source = address(number, false, 1);
        answers(&mut host, START + SECOND / 10, &stray(other), 1)
    });
    assert!(others.sum::<usize>() > 90);
}

#[test]
fn challenge_acks_are_limited_and_counted() {
    let (mut host, stream, _) = accepted();
    let inexact_reset = tcp_frame(&endpoints(1), &header(Flags::RST, 500, 0), &[]);
    assert_eq!(answers(&mut host, START, &inexact_reset, 100), 10);
    assert_eq!(answers(&mut host, START + SECOND, &inexact_reset, 1), 1);
    assert_eq!((host.info(stream).challenges_withheld, host.status(stream).error), (90, None));
}

#[test]
fn resets_from_a_handshake_are_limited() {
    let mut host = host(host_config(2));
    host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    let syn = tcp_frame(&endpoints(1), &header(Flags::SYN, 0, 0), &[]);
    let wrong = only_segment(&exchange(&mut host, START, &[&syn])).header.seq;
    let ack = tcp_frame(&endpoints(1), &header(Flags::ACK, 1, wrong), &[]);
    assert_eq!(answers(&mut host, START, &ack, 100), 10);
}

#[test]
fn out_of_order_pieces_are_limited_and_counted() {
    let (mut host, stream, ack) = accepted();
    for seq in (2..2002).step_by(2) {
        exchange(
            &mut host,
            START,
            &[&tcp_frame(&endpoints(1), &header(Flags::ACK, seq, ack), b"x")],
        );
    }
    assert_eq!(host.info(stream).reassembly_overflows, 1000 - (256 + 63));
}

#[test]
fn the_neighbour_table_is_bounded() {
    let mut host = host(host_config(2));
    let mut learn = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let ip = IpAddr::from((0x0b00_0000 + number).to_be_bytes());
            host.set_neighbour(START + Span::from_millis(number.into()), ip, mac(1));
        }
    };
    let (filling, overflowing) = (measure(|| learn(0..1024)), measure(|| learn(1024..4096)));
    assert!(overflowing.bytes_current < filling.bytes_current / 10);
    assert_eq!(host.stats().neighbour_overflows, 3072);
}

#[test]
fn a_full_ring_drops_replies_and_counts_them() {
    let mut host = host(host_config(2));
    let stray = tcp_frame(&endpoints(1), &header(Flags::SYN, 0, 0), &[]);
    assert_eq!(exchange(&mut host, START, &[&stray[..]; 100]).len(), 64);
    assert_eq!((host.stats().replies_dropped, host.pool().used()), (36, 0));
}

#[test]
fn under_memory_pressure_all_who_read_finish() {
    const STUCK: usize = 60;
    for (seed, budget) in [(1, 0), (2, MIB)] {
        let mut network = Network::with(32, 8, seed, |config| config.memory_budget = budget);
        let mut transfers: Vec<_> = (0..2 * STUCK)
            .map(|index| {
                let mut config = Config::default();
                config.mptcp = index % 7 == 0;
                let streams = network.connect(index % 4 == 0, [config.clone(), config]);
                let mut transfer = Transfer::new(index % 2, streams, 200 * KIB);
                transfer.style = [Style::Copying, Style::ZeroCopy][index % 3 / 2];
                transfer
            })
            .collect();
        network.faults =
            Faults { loss: 0.02, duplication: 0.01, reordering: 0.02, corruption: 0.0 };
        let mut run = |network: &mut Network, readers: std::ops::Range<usize>| {
            let start = network.now;
            while transfers[readers.clone()].iter().any(|transfer| transfer.read < transfer.len) {
                transfers
                    .iter_mut()
                    .for_each(|transfer| transfer.write_all_that_fits(&mut network.hosts));
                network.run_for(Span::from_millis(10));
                for transfer in &mut transfers[readers.clone()] {
                    transfer.read_all(network.now, &mut network.hosts);
                }
                assert!(network.now - start < SECOND * 30, "starved");
                let floors = 2 * 32 * KIB * transfers.len() as u64;
                assert!(network.hosts.iter().all(|host| host.pool().used() <= budget + floors));
            }
        };
        let counted = measure(|| run(&mut network, STUCK..2 * STUCK));
        // Each transfer has two buffers, whose last chunks may be part empty.
        let allowed = 2 * budget + 2 * STUCK as u64 * 2 * 48 * KIB;
        assert!(counted.bytes_max < allowed, "{counted:?}");
        run(&mut network, 0..STUCK);
    }
}

#[test]
fn a_released_stream_that_is_not_read_goes_only_when_there_are_too_many() {
    for (limit, released, evicted) in [(1, true, 0), (0, false, 0), (0, true, 1)] {
        let mut network = Network::with(256, 64, 1, |config| config.max_lingering = limit);
        let streams = network.connect_plainly();
        let mut transfer = Transfer::new(0, streams, MIB);
        for _ in 0..10 {
            transfer.write_all_that_fits(&mut network.hosts);
            network.run_for(SECOND);
        }
        if released {
            network.hosts[0].release(network.now, streams[0]);
        }
        network.run_for(SECOND * 30);
        assert_eq!(network.hosts[0].connections(), 1);
        network.run_for(SECOND * 1000);
        let (stats, left) = (network.hosts[0].stats(), network.hosts[0].connections() as u64);
        assert_eq!([stats.streams_evicted, stats.streams_undelivered, 1 - left], [evicted; 3]);
    }
}

#[test]
fn reading_a_trickle_does_not_save_a_released_stream_when_there_are_too_many() {
    let mut network = Network::with(256, 64, 1, |config| config.max_lingering = 0);
    let streams = network.connect_plainly();
    let mut transfer = Transfer::new(0, streams, MIB);
    for _ in 0..10 {
        transfer.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND);
    }
    network.hosts[0].release(network.now, streams[0]);
    for evicted in [0, 1] {
        for _ in 0..10 {
            network.hosts[1].consume(network.now, streams[1], 2000);
            network.run_for(SECOND * 10);
        }
        assert_eq!(network.hosts[0].stats().streams_evicted, evicted);
    }
}

#[test]
fn released_streams_that_wait_for_a_fin_are_bounded() {
    for mptcp in [false, true] {
        let mut network = Network::with(256, 64, 1, |config| config.max_fin_wait = 2);
        let mut config = Config::default();
        config.mptcp = mptcp;
        let mut failures = Vec::new();
        let mut servers = Vec::new();
        for closes in [false, true, true, true, false, false] {
            let streams = network.connect(false, [config.clone(), config.clone()]);
            network.hosts[0].release(network.now, streams[0]);
            network.run_for(SECOND);
            if closes {
                network.hosts[1].shutdown(streams[1]);
                network.run_for(SECOND);
            }
            servers.push(streams[1]);
            failures.push(network.hosts[0].stats().fin_wait_overflows);
        }
        assert_eq!(failures, [0, 0, 0, 0, 0, 1]);
        let reset = servers.iter().map(|server| network.hosts[1].status(*server).error.is_some());
        assert_eq!(reset.collect::<Vec<_>>(), [true, false, false, false, false, false]);
        network.run_for(SECOND * 200);
        assert_eq!(network.hosts[0].connections(), 0);
    }
}

#[test]
fn writers_waiting_for_a_quantum_are_all_woken_and_the_host_sleeps_once_all_are_stuck() {
    const STUCK: usize = 12;
    let mut network = Network::with(256, 8, 1, |_| {});
    let streams: Vec<_> = (0..2 * STUCK).map(|_| network.connect_plainly()).collect();
    let mut transfers: Vec<_> = streams.iter().map(|ends| Transfer::new(0, *ends, MIB)).collect();
    while transfers[STUCK..].iter().any(|transfer| transfer.read < transfer.len) {
        while let Some(event) = network.hosts[0].poll_event() {
            let index = streams.iter().position(|ends| event == Event::Stream(ends[0])).unwrap();
            transfers[index].write_all_that_fits(&mut network.hosts);
        }
        network.step(network.now + network.ring_interval);
        for transfer in &mut transfers[STUCK..] {
            transfer.read_all(network.now, &mut network.hosts);
        }
        assert!(network.now - START < SECOND, "a writer was not woken");
    }
    let (end, mut steps) = (network.now + SECOND * 10, 0);
    while network.now < end {
        network.step(end);
        steps += 1;
        assert!(steps < 1000, "the host spins");
    }
}

#[test]
fn connections_in_time_wait_hold_none_of_the_budget() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    Transfer::new(1, streams, MIB).run(&mut network, |_| {});
    for (side, stream) in streams.into_iter().enumerate() {
        network.hosts[side].release(network.now, stream);
        network.run_for(SECOND);
    }
    assert_eq!((network.hosts[0].connections(), network.hosts[0].pool().used()), (1, 0));
}

/// Opens `count` connections at once, sends a message on each, and closes them.
fn churn(network: &mut Network, listener: ListenerId, count: usize, config: &Arc<Config>) {
    let remote = address(2, false, network.hosts[1].listener_address(listener).port());
    let clients: Vec<_> = (0..count)
        .map(|_| network.hosts[0].connect(network.now, None, remote, config.clone()).unwrap())
        .collect();
    for client in clients {
        assert_eq!(network.hosts[0].write(client, b"hello"), 5);
        network.hosts[0].release(network.now, client);
    }
    network.run_for(SECOND);
    for _ in 0..count {
        let server = network.hosts[1].accept(listener).unwrap();
        assert_eq!(network.hosts[1].peek(server), b"hello");
        network.hosts[1].consume(network.now, server, 5);
        network.hosts[1].release(network.now, server);
    }
    network.run_for(SECOND);
    network.hosts.iter_mut().for_each(|host| while host.poll_event().is_some() {});
}

#[test]
fn memory_returns_after_100_000_connections() {
    let (mut network, config) = (Network::with(1024, 256, 1, |_| {}), Arc::<Config>::default());
    let lasting = network.connect_plainly();
    let listeners: Vec<_> = (100..110)
        .map(|port| {
            network.hosts[1].listen(address(2, false, port), config.clone(), 10_000).unwrap()
        })
        .collect();
    let round = |network: &mut Network, count| {
        listeners.iter().for_each(|listener| churn(network, *listener, count, &config));
        network.run_for(SECOND * 70);
    };
    round(&mut network, 1);
    let counted = measure(|| round(&mut network, 10_000));
    assert_eq!(network.hosts[0].stats().time_wait_overflows, 100_000 - 65_536);
    assert_eq!(network.hosts.each_ref().map(TestHost::connections), [1, 1]);
    println!("{} bytes at the peak, {} at the end", counted.bytes_max, counted.bytes_current);
    assert!(counted.bytes_max > 50 * MIB && counted.bytes_current < 16 << 10, "{counted:?}");
    network.finish(lasting);
}

#[test]
fn after_a_stall_the_frames_that_waited_go_before_the_timers() {
    let (mut network, mut config) = (Network::with(2048, 2048, 1, |_| {}), Config::default());
    config.user_timeout = (SECOND * 2).into();
    let pairs: Vec<_> =
        (0..1000).map(|_| network.connect(false, [config.clone(), config.clone()])).collect();
    let ([client, server], now) = (&mut network.hosts, network.now);
    pairs.iter().for_each(|streams| assert_eq!(client.write(streams[0], b"ping"), 4));
    client.transmit(now);
    client.device_mut().deliver_to(server.device_mut());
    while server.receive(now) > 0 {}
    server.transmit(now + SECOND / 10);
    assert_eq!(server.device_mut().deliver_to(client.device_mut()), 1000);
    while client.receive(now + SECOND * 3) > 0 {
        client.transmit(now + SECOND * 3);
    }
    let is_served = |[id, _]: &&[StreamId; 2]| {
        (client.status(*id).error, client.status(*id).acknowledged) == (None, 4)
    };
    assert_eq!(pairs.iter().filter(is_served).count(), 1000);
}

#[test]
fn ports_in_time_wait_are_used_again_as_timestamps_allow() {
    for timestamps in [true, false] {
        let (mut network, mut config) = (Network::with(1024, 256, 1, |_| {}), Config::default());
        config.timestamps = timestamps;
        let (config, remote) = (Arc::new(config), address(2, false, 80));
        let listener = network.hosts[1].listen(remote, config.clone(), 1 << 14).unwrap();
        churn(&mut network, listener, 1 << 14, &config);
        assert_eq!(network.hosts[0].connections(), 1 << 14);
        if timestamps {
            churn(&mut network, listener, 1000, &config);
        } else {
            let refusal = network.hosts[0].connect(network.now, None, remote, config);
            assert_eq!(refusal, Err(longhaul_stack::SocketError::NoFreePort));
        }
    }
}

#[test]
fn a_connect_times_out_while_the_transmit_ring_is_stuck() {
    let mut network = Network::with(256, 8, 1, |_| {});
    Transfer::new(0, network.connect_plainly(), MIB).write_all_that_fits(&mut network.hosts);
    let (host, start) = (&mut network.hosts[0], network.now);
    host.transmit(start);
    assert_eq!(longhaul_stack::Device::room(host.device()), 0);
    let mut config = Config::default();
    config.connect_timeout = (SECOND * 5).into();
    let id = host.connect(start, None, address(2, false, 81), config.into()).unwrap();
    let mut now = start;
    while host.status(id).error.is_none() && now < start + SECOND * 10 {
        now = host.poll_timeout().unwrap();
        host.transmit(now);
    }
    assert_eq!(host.status(id).error, Some(longhaul_stack::Failure::TimedOut.into()));
    assert!((SECOND * 5..SECOND * 5 + SECOND / 50).contains(&(now - start)), "{:?}", now - start);
}
