//! What a spent memory budget does to receivers, and how they recover.

use std::cell::Cell;
use std::rc::Rc;

use allocation_counter::measure;
use longhaul_stack::{Chunk, Config, Flags, Span, wire};

use crate::network::{
    Fate, KIB, MIB, Network, TestHost, endpoints, exchange, header, only_segment, tcp_frame,
};
use crate::transfer::Transfer;

const BUDGET: u64 = 8 * MIB;
const SECOND: Span = Span::from_secs(1);

fn network() -> Network {
    let mut network = Network::with(4096, 256, 1, |config| config.memory_budget = BUDGET);
    network.delay = Span::from_millis(10);
    network
}

/// Takes memory, as other streams would, until more than `bytes` are in use.
fn occupy(host: &TestHost, bytes: u64) -> Vec<Chunk> {
    std::iter::from_fn(|| (host.pool().used() <= bytes).then(|| host.pool().take(1 << 16)))
        .collect()
}

/// Drops the data segments of host 0 whose number and port `is_lost`. Returns their count so far.
fn lose(
    network: &mut Network,
    mut is_lost: impl FnMut(u32, u16) -> bool + 'static,
) -> Rc<Cell<u32>> {
    let count = Rc::new(Cell::new(0));
    let seen = count.clone();
    network.middlebox = Box::new(move |side, frame| match wire::parse_tcp(frame) {
        Ok(tcp)
            if side == 0
                && !tcp.payload.is_empty()
                && is_lost(count.replace(count.get() + 1), tcp.endpoints.source.port()) =>
        {
            Fate::Drop
        }
        _ => Fate::Pass,
    });
    seen
}

#[test]
fn window_updates_are_heard_after_a_retraction_behind_out_of_order_data() {
    let (mut network, mut config) = (network(), Config::default());
    config.receive_buffer = Some(MIB);
    let streams = network.connect(false, [Config::default(), config]);
    // Host 1 reads only once it has written its answer, which waits for host 0's window.
    let mut answer = Transfer::new(1, streams, 2 * MIB);
    let mut request = Transfer::new(0, streams, 500 * KIB);
    for _ in 0..100 {
        answer.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND / 100);
    }
    let segments = lose(&mut network, |number, _| number == 99);
    while segments.get() < 100 {
        request.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND / 1000);
    }
    network.run_for(Span::from_millis(18));
    let others = occupy(&network.hosts[1], BUDGET + MIB);
    network.run_for(SECOND / 10);
    drop(others);
    assert_eq!(network.hosts[1].stats().windows_retracted, 1);
    for _ in 0..500 {
        answer.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND / 100);
        answer.read_all(network.now, &mut network.hosts);
    }
    assert_eq!(answer.read, answer.len);
    request.run(&mut network, |_| {});
}

/// BSD's ACKs keep their sequence number when the window's edge moves back below it.
#[test]
fn acks_from_beyond_a_retracted_window_still_free_memory() {
    let (mut network, mut config) = (network(), Config::default());
    config.receive_buffer = Some(MIB);
    let streams = network.connect(false, [Config::default(), config]);
    let mut request = Transfer::new(0, streams, 500 * KIB);
    let segments = lose(&mut network, |_, _| false);
    while segments.get() < 100 {
        request.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND / 1000);
    }
    let _others = occupy(&network.hosts[1], BUDGET + MIB);
    network.run_for(SECOND / 10);
    assert_eq!(network.hosts[1].stats().windows_retracted, 1);

    let (host, now) = (&mut network.hosts[1], network.now);
    assert_eq!(host.write(streams[1], b"hello"), 5);
    let data = only_segment(&exchange(host, now, &[]));
    let mut acknowledged_from = |beyond: u32| {
        let (seq, ack) = (data.header.ack.wrapping_add(beyond), data.header.seq.wrapping_add(5));
        let frame = tcp_frame(&data.endpoints.reversed(), &header(Flags::ACK, seq, ack), &[]);
        exchange(host, now, &[&frame]);
        host.status(streams[1]).acknowledged
    };
    assert_eq!([2 << 20, 500 << 10].map(&mut acknowledged_from), [0, 5]);
}

/// Settings that send a few hundred segments at once.
fn eager(algorithm: &str) -> [Config; 2] {
    let mut config = Config::default();
    (config.algorithm, config.initial_window, config.pacing) =
        (algorithm.parse().unwrap(), 100, false);
    (config.send_buffer, config.receive_buffer) = (Some(MIB), Some(MIB));
    [config.clone(), config]
}

/// A connection that has opened its subflows and its window, with 1 MiB just written.
fn begin(network: &mut Network, configs: [Config; 2]) -> Transfer {
    let mut transfer = Transfer::new(0, network.connect(false, configs), 10 * KIB);
    transfer.run(network, |_| {});
    network.run_for(SECOND / 5);
    transfer.len += MIB;
    transfer.write_all_that_fits(&mut network.hosts);
    transfer
}

#[test]
fn multipath_outlives_a_subflow_that_dies_while_the_window_is_retracted() {
    let mut network = network();
    let mut transfer = begin(&mut network, eager("lia(subflows=2)"));
    let mut dead = None;
    lose(&mut network, move |_, port| *dead.get_or_insert(port) == port);
    let others = occupy(&network.hosts[1], BUDGET + MIB);
    network.run_for(SECOND / 2);
    drop(others);
    assert_eq!(network.hosts[1].stats().windows_retracted, 1);
    let deadline = network.now + SECOND * 20;
    transfer.run(&mut network, |network| assert!(network.now < deadline));
}

#[test]
fn pressure_drops_the_out_of_order_data_of_a_silent_peer_which_can_send_it_again() {
    for (algorithm, mptcp, checksums) in [
        ("cubic", false, false),
        ("cubic", true, false),
        ("cubic", true, true),
        ("lia(subflows=3)", true, false),
        ("lia(subflows=3)", true, true),
    ] {
        let (mut network, mut configs) = (network(), eager(algorithm));
        for config in &mut configs {
            (config.mptcp, config.mptcp_checksums) = (mptcp, checksums);
        }
        let mut transfer = begin(&mut network, configs);
        // With three subflows, the later ones deliver in order, and acknowledge that for good.
        let flight = if algorithm == "cubic" { 90 } else { 250 };
        lose(&mut network, move |number, _| !(1..flight).contains(&number));
        network.run_for(SECOND * 3);
        let held = network.hosts[1].pool().used();
        assert!(held > 100 * KIB, "nothing is dropped without pressure");

        let others = occupy(&network.hosts[1], BUDGET / 8 * 7);
        let used = network.hosts[1].pool().used();
        network.connect_plainly();
        network.run_for(SECOND * 2);
        let stats = network.hosts[1].stats();
        let case = (algorithm, mptcp, checksums);
        // The checksummed mapping that a subflow has acknowledged in part must stay.
        let kept = stats.buffer_bytes - (used - held);
        assert!(kept <= if checksums { 64 * KIB } else { 0 }, "{case:?}: {kept}");
        assert_eq!(stats.out_of_order_drops, 1, "{case:?}");

        drop(others);
        lose(&mut network, |_, _| false);
        let deadline = network.now + SECOND * 30;
        transfer.run(&mut network, |network| assert!(network.now < deadline, "{case:?}"));
    }
}

#[test]
fn a_spent_budget_drops_the_out_of_order_data_of_a_busy_peer_too() {
    let mut network = network();
    let streams = network.connect(false, eager("cubic"));
    let segments = lose(&mut network, |number, _| !(1..40).contains(&number));
    Transfer::new(0, streams, MIB).write_all_that_fits(&mut network.hosts);
    network.run_for(SECOND / 10);
    assert!(segments.get() > 40);
    let others = occupy(&network.hosts[1], BUDGET + MIB);
    for _ in 0..20 {
        network.hosts[1].write(streams[1], b"busy");
        network.run_for(SECOND / 10);
    }
    drop(others);
    assert_eq!(network.hosts[1].stats().out_of_order_drops, 1);
}

#[test]
fn segments_that_arrive_beyond_the_budget_allocate_nothing() {
    let Network { hosts: [_, mut host], now, .. } = network();
    let _others = occupy(&host, BUDGET + MIB);
    let frame = tcp_frame(&endpoints(1), &header(Flags::RST, 0, 0), &[0; 1000]);
    let mut arrive = || assert!(host.device_mut().inject(&frame) && host.receive(now) == 1);
    arrive();
    assert_eq!(measure(|| (0..10).for_each(|_| arrive())).count_total, 0);
}
