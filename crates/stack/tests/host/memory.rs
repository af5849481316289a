//! What hosts allocate, as counted on the test's own thread.

use std::sync::Arc;

use allocation_counter::measure;
use longhaul_stack::{Config, Flags, Instant, Span};

use crate::network::{
    KIB, MIB, Network, TestHost, address, endpoints, exchange, header, host, host_config,
    only_segment, tcp_frame,
};
use crate::transfer::{Style, Transfer};

/// Carries frames both ways without the test link, which allocates.
fn carry(network: &mut Network) {
    network.now += Span::from_micros(50);
    network.hosts.iter_mut().for_each(|host| host.transmit(network.now));
    let [first, second] = &mut network.hosts;
    first.device_mut().deliver_to(second.device_mut());
    second.device_mut().deliver_to(first.device_mut());
    for host in &mut network.hosts {
        host.receive(network.now);
        while host.poll_event().is_some() {}
    }
}

fn pump(network: &mut Network, transfer: &mut Transfer, bytes: u64) {
    transfer.len += bytes;
    while transfer.read < transfer.len {
        transfer.write_all_that_fits(&mut network.hosts);
        carry(network);
        transfer.read_all(network.now, &mut network.hosts);
    }
}

/// Runs a transfer over the test link, and leaves the stream open.
fn deliver(network: &mut Network, mut transfer: Transfer) {
    while transfer.read < transfer.len {
        transfer.write_all_that_fits(&mut network.hosts);
        network.run_for(Span::from_millis(10));
        transfer.read_all(network.now, &mut network.hosts);
    }
}

#[test]
fn a_steady_transfer_allocates_nothing() {
    for (style, frames) in [(Style::Copying, 1024), (Style::Halves, 1024), (Style::ZeroCopy, 32)] {
        let mut network = Network::with(frames, 128, 1, |_| {});
        let mut config = Config::default();
        (config.receive_buffer, config.send_buffer) = (Some(256 * KIB), Some(256 * KIB));
        let streams = network.connect(false, [config.clone(), config]);
        let mut transfer = Transfer::new(0, streams, 0);
        transfer.style = style;
        (0..3).for_each(|_| pump(&mut network, &mut transfer, 10 * MIB));
        let counted = measure(|| pump(&mut network, &mut transfer, 10 * MIB));
        assert_eq!(counted.count_total, 0, "{style:?}");
    }
}

#[test]
fn an_idle_connection_holds_no_buffer_and_under_2_kib_whatever_it_has_carried() {
    const COUNT: usize = 250;
    let mut network = Network::new();
    let use_a_connection = |network: &mut Network| {
        let streams = network.connect_plainly();
        network.faults.loss = 0.03;
        (0..2).for_each(|from| deliver(network, Transfer::new(from, streams, 200 * KIB)));
        network.faults.loss = 0.0;
        network.run_for(Span::from_secs(10));
    };
    // The hosts' shared spares fill up first.
    (0..COUNT).for_each(|_| use_a_connection(&mut network));
    let counted = measure(|| (0..COUNT).for_each(|_| use_a_connection(&mut network)));
    assert!(network.hosts.iter().all(|host| host.pool().used() == 0));
    let each = counted.bytes_current / (2 * COUNT) as i64;
    println!("an idle connection takes {each} bytes");
    assert!(each < 2048);
}

#[test]
fn a_hundred_thousand_idle_connections_take_under_2_kib_each_and_all_work() {
    const COUNT: usize = 100_000;
    let (mut network, config) = (Network::new(), Arc::<Config>::default());
    network.connect_plainly();
    let servers = (100..110).map(|port| address(2, false, port));
    let listeners: Vec<_> = servers
        .map(|server| (server, network.hosts[1].listen(server, config.clone(), 1).unwrap()))
        .collect();
    let mut pairs = Vec::with_capacity(COUNT);
    let counted = measure(|| {
        for &(server, listener) in listeners.iter().cycle().take(COUNT) {
            let client = network.hosts[0].connect(network.now, None, server, config.clone());
            (0..3).for_each(|_| carry(&mut network));
            pairs.push([client.unwrap(), network.hosts[1].accept(listener).unwrap()]);
        }
    });
    assert!(network.hosts.iter().all(|host| host.pool().used() == 0));
    let each = counted.bytes_current / (2 * COUNT) as i64;
    println!("each of {COUNT} takes {each} bytes");
    assert!(each < 2048);

    network.now += Span::from_secs(60);
    for (number, [client, server]) in pairs.into_iter().enumerate() {
        network.hosts[0].write(client, &number.to_be_bytes());
        while network.hosts[1].peek(server).is_empty() {
            carry(&mut network);
        }
        assert_eq!(network.hosts[1].peek(server), number.to_be_bytes());
    }
}

#[test]
fn a_crowd_of_writers_shares_a_full_device_evenly_and_queues_little() {
    let mut network = Network::with(2048, 128, 1, |_| {});
    let mut transfers: Vec<_> =
        (0..100).map(|_| Transfer::new(0, network.connect_plainly(), 100 * MIB)).collect();
    let mut run = |rounds| {
        for _ in 0..rounds {
            // As an engine does, poll again at once for as long as the host asks for them.
            for iteration in 0.. {
                transfers.iter_mut().for_each(|bulk| bulk.write_all_that_fits(&mut network.hosts));
                network.hosts[0].transmit(network.now);
                if network.hosts[0].poll_timeout().is_none_or(|due| due > network.now) {
                    break;
                }
                assert!(iteration < 100, "the host spins");
            }
            carry(&mut network);
            transfers.iter_mut().for_each(|bulk| bulk.read_all(network.now, &mut network.hosts));
        }
        transfers.iter().map(|bulk| (bulk.written, bulk.read)).collect::<Vec<_>>()
    };
    let (before, after) = (run(300), run(600));
    let queued: u64 = after.iter().map(|(written, read)| written - read).sum();
    assert!(queued < MIB, "{queued}");
    let moved = || before.iter().zip(&after).map(|(before, after)| after.1 - before.1);
    assert!(moved().min().unwrap() > moved().max().unwrap() * 3 / 4);
    assert!(moved().sum::<u64>() > 600 * 120 * 1448, "the ring was not kept full");
}

#[test]
fn tiny_writes_and_segments_take_little_memory() {
    for style in [Style::Copying, Style::ZeroCopy, Style::Halves] {
        let mut network = Network::new();
        let mut config = Config::default();
        config.nodelay = true;
        let streams = network.connect(false, [config.clone(), config]);
        let mut transfer = Transfer::new(0, streams, MIB);
        transfer.style = style;
        transfer.write(&mut network.hosts, 1);
        let counted = measure(|| {
            while transfer.write(&mut network.hosts, 3) > 0 {
                carry(&mut network);
                transfer.read(network.now, &mut network.hosts, 0);
            }
        });
        assert!(transfer.written > 100 * KIB);
        assert!(counted.bytes_max < transfer.written + 32 * KIB, "{style:?}: {counted:?}");
    }
}

#[test]
fn scattered_single_bytes_cost_about_the_window() {
    let mut server: TestHost = host(host_config(2));
    server.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    server.set_neighbour(Instant::ZERO, endpoints(1).source.ip(), endpoints(1).source_mac);
    let mut send = |flags, seq, ack, payload: &[u8]| {
        let frame = tcp_frame(&endpoints(1), &header(flags, seq, ack), payload);
        only_segment(&exchange(&mut server, Instant::ZERO, &[&frame])).header
    };
    let answer = send(Flags::SYN, 0, 0, &[]);
    let counted = measure(|| {
        for seq in (2..u32::from(answer.window)).step_by(2) {
            assert_eq!(send(Flags::ACK, seq, answer.seq.wrapping_add(1), b"x").ack, 1);
        }
    });
    assert!(counted.bytes_max < 2 * u64::from(answer.window), "{counted:?}");
    assert!(server.pool().used() <= u64::from(answer.window).next_multiple_of(4 * KIB));
}
