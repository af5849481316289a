//! Large windows on small rings.

use longhaul_stack::{Config, Instant, Span};

use crate::network::{Fate, KIB, MIB, Network};
use crate::transfer::{Style, Transfer};

fn with_buffers(bytes: u64) -> [Config; 2] {
    let mut config = Config::default();
    (config.receive_buffer, config.send_buffer) = (Some(bytes), Some(bytes));
    [config.clone(), config]
}

#[test]
fn a_256_mib_window_fills_and_drains_through_loss() {
    let mut network = Network::with((4 * MIB / 2048) as usize, 256, 1, |_| {});
    let streams = network.connect(false, with_buffers(256 * MIB));
    network.faults.loss = 0.002;
    let mut transfer = Transfer::new(0, streams, 300 * MIB);
    while network.hosts[1].status(streams[1]).readable < 256 * MIB - 8 * KIB {
        transfer.write_all_that_fits(&mut network.hosts);
        assert!(network.step(Instant::NEVER));
    }
    network.run_for(Span::from_secs(600));
    let (sender, receiver) = (network.hosts[0].info(streams[0]), network.hosts[1].info(streams[1]));
    assert_eq!(sender.peer_window, 0);
    assert!(sender.counters.retransmits > 100);
    assert!(receiver.bytes_received <= 256 * MIB + 8 * KIB);
    assert!(network.hosts[1].pool().used() < 2 * 256 * MIB);

    transfer.run(&mut network, |_| {});
    network.finish(streams);
}

#[test]
fn a_64_mib_window_into_a_256_entry_ring_loses_nothing() {
    let mut network = Network::with(2048, 256, 1, |_| {});
    network.delay = Span::from_millis(50);
    let mut configs = with_buffers(64 * MIB);
    (configs[0].initial_window, configs[0].pacing) = (50_000, false);
    let streams = network.connect(false, configs);
    let mut most = 0;
    Transfer::new(0, streams, 100 * MIB).run(&mut network, |network| {
        most = network.hosts[0].info(streams[0]).in_flight.max(most);
    });
    assert!(most > 63 * MIB, "only {most} bytes were in flight");
    assert_eq!(network.hosts[0].info(streams[0]).counters.retransmits, 0);
    network.finish(streams);
}

/// The most bytes in flight, and the most of either budget in use, on a path with no other limit.
fn peaks(budget: u64, len: u64) -> (u64, u64) {
    let mut network = Network::with(2048, 256, 1, |config| config.memory_budget = budget);
    network.delay = Span::from_millis(50);
    let streams = network.connect_plainly();
    let (mut in_flight, mut used) = (0, 0);
    Transfer::new(0, streams, len).run(&mut network, |network| {
        in_flight = network.hosts[0].info(streams[0]).in_flight.max(in_flight);
        used = network.hosts.iter().map(|host| host.pool().used()).fold(used, u64::max);
    });
    network.finish(streams);
    (in_flight, used)
}

#[test]
fn buffers_grow_by_themselves() {
    let (in_flight, _) = peaks(1024 * MIB, 150 * MIB);
    assert!(in_flight > 32 * MIB, "only {in_flight} bytes were in flight");
}

#[test]
fn buffers_stay_within_the_budget() {
    let (in_flight, used) = peaks(8 * MIB, 60 * MIB);
    assert!((4 * MIB..=8 * MIB).contains(&in_flight), "{in_flight} bytes were in flight");
    assert!(used <= 8 * MIB);
}

#[test]
fn bulk_data_needs_next_to_no_packing_even_behind_a_hole() {
    for (style, ipv6) in [(Style::Copying, false), (Style::ZeroCopy, true), (Style::Halves, false)]
    {
        let mut network = Network::with(1024, 256, 1, |_| {});
        let mut configs = with_buffers(4 * MIB);
        (configs[0].initial_window, configs[0].pacing) = (2000, false);
        let (streams, mut frames) = (network.connect(ipv6, configs), 0..);
        network.middlebox =
            Box::new(
                move |side, _| {
                    if side == 0 && frames.next() == Some(100) { Fate::Drop } else { Fate::Pass }
                },
            );
        let mut transfer = Transfer::new(0, streams, 10 * MIB);
        transfer.style = style;
        transfer.run(&mut network, |_| {});
        let [sent, received] = [0, 1].map(|side| network.hosts[side].info(streams[side]));
        let packed = sent.bytes_sent_by_copy + received.bytes_received_by_copy;
        assert!(packed < MIB && sent.counters.retransmits == 1, "{style:?}: {packed} bytes");
    }
}

#[test]
fn streams_share_a_full_ring_round_robin() {
    let mut network = Network::with(256, 16, 1, |_| {});
    (network.delay, network.ring_interval) = (Span::from_micros(100), Span::from_micros(100));
    let mut transfers = [(); 4].map(|()| Transfer::new(0, network.connect_plainly(), u64::MAX));
    while transfers[0].read < 4 * MIB {
        for transfer in &mut transfers {
            transfer.write_all_that_fits(&mut network.hosts);
            transfer.read_all(network.now, &mut network.hosts);
        }
        network.step(Instant::NEVER);
    }
    let shares = transfers.map(|transfer| transfer.read);
    assert!(shares.iter().all(|share| (3 * MIB..5 * MIB).contains(share)), "{shares:?}");
}

#[test]
fn streams_with_a_fixed_send_buffer_take_turns_with_the_others() {
    for (fixed, all) in [(1, 4), (3, 7), (4, 8), (4, 100), (15, 16)] {
        let mut network = Network::with(4096, 256, 1, |_| {});
        network.delay = Span::from_micros(5);
        let open = |number| {
            let mut config = Config::default();
            config.send_buffer = (number < fixed).then_some(MIB);
            Transfer::new(0, network.connect(false, [config, Config::default()]), u64::MAX)
        };
        let mut transfers: Vec<_> = (0..all).map(open).collect();
        let [before, after] = [200, 400].map(|steps| {
            for _ in 0..steps {
                for transfer in &mut transfers {
                    transfer.write_all_that_fits(&mut network.hosts);
                    transfer.read_all(network.now, &mut network.hosts);
                }
                // One ringful each way at a time, so that the device is the bottleneck.
                network.now += Span::from_micros(20);
                let [sender, receiver] = &mut network.hosts;
                sender.transmit(network.now);
                sender.device_mut().deliver_to(receiver.device_mut());
                while receiver.receive(network.now) > 0 {}
                receiver.transmit(network.now);
                receiver.device_mut().deliver_to(sender.device_mut());
                while sender.receive(network.now) > 0 {}
            }
            transfers.iter().map(|transfer| transfer.read).collect::<Vec<_>>()
        });
        let shares: Vec<_> =
            after.iter().zip(before).map(|(after, before)| after - before).collect();
        let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
        assert!(*least > 0 && *most <= 2 * least, "{fixed} of {all}: {shares:?}");
    }
}
