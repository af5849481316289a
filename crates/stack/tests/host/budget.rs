//! The memory budget counts the bytes that are held.

use allocation_counter::measure;
use longhaul_stack::{Config, Pool, Queue, Span};

use crate::network::{KIB, MIB, Network};
use crate::transfer::{Style, Transfer};

/// What the manual allows a buffer on top of the budget.
const FLOOR: u64 = 40 * KIB;

fn network(budget: u64) -> Network {
    let mut network = Network::with(4096, 256, 1, |config| config.memory_budget = budget);
    network.delay = Span::from_millis(20);
    network
}

fn time_for_16_mib(network: &mut Network) -> Span {
    let (streams, start) = (network.connect_plainly(), network.now);
    Transfer::new(0, streams, 16 * MIB).run(network, |_| {});
    network.now - start
}

#[test]
fn a_thousand_idle_connections_that_had_large_windows_leave_a_new_stream_its_full_rate() {
    let (mut network, mut eager) = (network(32 * MIB), Config::default());
    let alone = time_for_16_mib(&mut network);
    eager.initial_window = 100;
    let mut promised = 0;
    for _ in 0..1000 {
        let streams = network.connect(false, [eager.clone(), Config::default()]);
        Transfer::new(0, streams, 200 * KIB).run(&mut network, |_| {});
        promised += network.hosts[1].info(streams[1]).receive_window;
    }
    network.run_for(Span::from_secs(1));
    assert!(promised > 10 * 32 * MIB, "{promised}");
    assert_eq!(network.hosts.each_ref().map(|host| host.pool().used()), [0, 0]);
    assert!(time_for_16_mib(&mut network) <= alone + alone / 50);
    assert_eq!(network.hosts.each_ref().map(|host| host.stats().memory_pressure), [0, 0]);
}

#[test]
fn stalled_writers_stay_within_the_budget_whatever_the_size_of_their_writes() {
    const STREAMS: u64 = 12;
    for size in [100, 723, 2049, 4097, 8193, 16_385, 32_769, 65_536] {
        for style in [Style::Copying, Style::ZeroCopy, Style::Halves] {
            let (mut network, mut config) = (network(4 * MIB), Config::default());
            config.send_buffer = Some(2 * MIB);
            let mut open = |_| {
                Transfer::new(0, network.connect(false, [config.clone(), config.clone()]), u64::MAX)
            };
            let mut transfers: Vec<_> = (0..STREAMS).map(&mut open).collect();
            transfers[0].write(&mut network.hosts, 1);
            let heap = measure(|| {
                for transfer in &mut transfers {
                    transfer.style = style;
                    while transfer.write(&mut network.hosts, size) > 0 {}
                }
            });
            let written: u64 = transfers.iter().map(|transfer| transfer.written).sum();
            // The lists of chunks take up to 3% more.
            let allowed = (4 * MIB + STREAMS * FLOOR) * 103 / 100;
            assert!(
                heap.bytes_max <= allowed && written > 2 * MIB,
                "{size}, {style:?}: {written} in {heap:?}"
            );
            network.hosts[0].transmit(network.now);
            assert_eq!(network.hosts[0].stats().memory_pressure, 1);
        }
    }
}

#[test]
fn windows_that_add_up_to_more_than_the_budget_close_and_open_again() {
    const STREAMS: u64 = 20;
    for (mptcp, loss) in [(false, 0.0), (false, 0.01), (true, 0.01)] {
        let mut network = network(4 * MIB);
        let mut config = Config::default();
        (config.mptcp, config.receive_buffer, config.initial_window) = (mptcp, Some(MIB), 400);
        let mut open =
            |_| Transfer::new(0, network.connect(false, [config.clone(), config.clone()]), 2 * MIB);
        let mut transfers: Vec<_> = (0..STREAMS).map(&mut open).collect();
        network.faults.loss = loss;
        let start = network.now;
        while transfers.iter().any(|transfer| transfer.read < transfer.len) {
            for transfer in &mut transfers {
                transfer.write_all_that_fits(&mut network.hosts);
                if network.now - start > Span::from_secs(5) {
                    transfer.read_all(network.now, &mut network.hosts);
                }
            }
            network.run_for(Span::from_millis(5));
            assert!(network.hosts[1].pool().used() <= 4 * MIB + STREAMS * FLOOR);
            assert!(network.now - start < Span::from_secs(60), "a window stays closed");
        }
        let stats = network.hosts[1].stats();
        assert!(stats.windows_retracted > 0 && stats.memory_pressure > 0, "{stats:?}");
    }
}

#[test]
fn the_last_bytes_of_full_chunks_are_packed() {
    for budget in [0, MIB] {
        let (pool, mut queue) = (Pool::new(budget), Queue::default());
        for _ in 0..8192 {
            let mut chunk = pool.take(4096);
            chunk.fill_from(&[0; 4096]);
            chunk.advance(4095);
            queue.push(chunk);
        }
        assert_eq!((queue.len(), pool.used()), (8192, 8192));
    }
}
