//! Loss on a subflow, and subflows that stall or die (RFC 8684, 3.3.6).

use longhaul_cc::{LossDetection, Phase};
use longhaul_stack::{Failure, Flags, Instant, Span, State};

use crate::network::*;

const LINK_DOWN: Instant = Instant::from_nanos(150_000_000);

#[test]
fn data_on_a_dead_subflow_goes_by_another_after_one_timeout() {
    for dead in [0, 1] {
        let mut network = Network::upload(2, 3_000_000)
            .through(|packet| packet.port != dead || packet.sent_at < LINK_DOWN);
        network.run_for(Span::from_secs(1));
        assert_eq!(network.connection(SERVER).received(), 3_000_000);
        network.complete();
    }
}

#[test]
fn a_dead_subflow_is_given_up_so_that_the_stream_can_free_its_bytes() {
    let mut network = Network::upload(2, 3_000_000)
        .through(|packet| packet.port != 1 || packet.sent_at < LINK_DOWN);
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(2));
    assert!(network.connection(CLIENT).acknowledged() < 3_000_000);
    network.run_for(Span::from_secs(10));
    assert_eq!(network.connection(CLIENT).subflow_state(1), Some(State::Closed));
    assert_eq!(network.connection(CLIENT).acknowledged(), 3_000_000);
}

#[test]
fn an_outage_of_all_subflows_kills_none() {
    let outage = LINK_DOWN..LINK_DOWN + Span::from_secs(30);
    let mut network = Network::upload(3, 3_000_000).through(|p| !outage.contains(&p.sent_at));
    network.complete();
    assert!(!network.log.iter().any(|p| p.has(Flags::RST) && p.sent_at < outage.end));
}

#[test]
fn a_peer_that_vanishes_times_the_connection_out() {
    let mut network = Network::upload(3, 3_000_000).through(|packet| packet.sent_at < LINK_DOWN);
    network.run();
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::TimedOut));
}

#[test]
fn a_channel_that_declines_to_back_off_keeps_its_window_through_the_recovery() {
    let doomed = std::cell::Cell::new(false);
    let mut count = 0;
    let configs = [config("dmctcp(channels=2)"), config("reno")];
    let mut network = Network::new(configs, [1 << 30, 0], 1).through(|packet| {
        count += u32::from(packet.segment.len > 0);
        packet.segment.len == 0 || (count != 200 && !(packet.port == 1 && doomed.take()))
    });
    network.run_for(Span::from_secs(1));
    let before = network.info(CLIENT).subflows;
    assert!(before[1].window < before[0].window && before[1].window > 20_000);

    doomed.set(true);
    let mut recovered = false;
    for _ in 0..100 {
        network.run_for(Span::from_millis(1));
        let small = network.info(CLIENT).subflows.remove(1);
        recovered |= small.phase == Phase::Recovery;
        assert!(small.window >= before[1].window);
        assert!(small.in_flight * 10 >= before[1].window * 7, "the flight was reduced: {small:#?}");
    }
    let after = network.info(CLIENT).subflows;
    assert!(recovered && after[0].window >= before[0].window);
    assert_eq!((after[1].phase, after[1].counters.retransmits), (Phase::Open, 1));
}

#[test]
fn tiny_mappings_are_sent_again_a_few_at_a_time() {
    let mut client = config("reno");
    client.nodelay = true;
    let outage = LINK_DOWN..LINK_DOWN + Span::from_secs(1);
    let mut network = Network::new([client, config("reno")], [1, 0], 1)
        .through(|packet| !outage.contains(&packet.sent_at));
    network.ends[CLIENT].shuts_down = false;
    network.run_for(LINK_DOWN - Instant::ZERO);
    network.now = LINK_DOWN;
    for _ in 0..100 {
        network.ends[CLIENT].to_write += 5;
        network.run_for(Span::ZERO);
    }
    network.ends[CLIENT].shuts_down = true;
    network.complete();
    let data: Vec<_> =
        network.sent(CLIENT).filter(|p| p.segment.len > 0 && p.sent_at > LINK_DOWN).collect();
    let most_at_once = data.chunk_by(|a, b| a.sent_at == b.sent_at).map(<[_]>::len).max();
    assert_eq!(most_at_once, Some(4));
}

/// Only RACK finds a lost retransmission after a timeout. Without it, one more timeout repairs all.
#[test]
fn tiny_mappings_that_are_lost_again_do_not_hold_up_the_others() {
    for (detection, timeouts) in [(LossDetection::Sack, 2), (LossDetection::RackTlp, 1)] {
        let mut client = config("reno");
        (client.nodelay, client.loss_detection) = (true, detection);
        let outage = LINK_DOWN..LINK_DOWN + Span::from_millis(150);
        let mut doomed = vec![11, 41, 71];
        let mut network = Network::new([client, config("reno")], [1, 0], 1).through(|packet| {
            let is_doomed = |offset: &mut u64| packet.segment.len > 0 && *offset == packet.offset;
            !outage.contains(&packet.sent_at) && doomed.extract_if(.., is_doomed).count() == 0
        });
        network.ends[CLIENT].shuts_down = false;
        network.run_for(LINK_DOWN - Instant::ZERO);
        network.now = LINK_DOWN;
        for _ in 0..20 {
            network.ends[CLIENT].to_write += 5;
            network.run_for(Span::ZERO);
        }
        network.run_for(Span::from_secs(100));
        assert_eq!(network.connection(CLIENT).acknowledged(), 101);
        assert_eq!(network.info(CLIENT).counters.timeouts, timeouts, "{detection:?}");
    }
}

#[test]
fn a_peer_that_answers_but_never_sends_a_data_ack_times_the_connection_out() {
    let mut stale = None;
    let mut network = Network::upload(1, 3_000_000).through(|packet| {
        if packet.from == SERVER && packet.subtype() == Some(DSS) && packet.sent_at >= LINK_DOWN {
            packet.segment.header.mptcp = *stale.get_or_insert(packet.segment.header.mptcp);
        }
        true
    });
    network.ends.iter_mut().for_each(|end| end.shuts_down = false);
    network.run_for(Span::from_secs(290));
    assert_eq!(network.connection(CLIENT).failure(), None);
    network.run_for(Span::from_secs(80));
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::TimedOut));
}

#[test]
fn a_stalled_subflow_is_not_given_up_for_one_that_has_died_since() {
    let outage = LINK_DOWN..LINK_DOWN + Span::from_secs(20);
    let mut network = Network::upload(2, 3_000_000).through(|packet| match packet.port {
        0 => !outage.contains(&packet.sent_at),
        _ => packet.sent_at < LINK_DOWN + Span::from_secs(2),
    });
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(60));
    assert_eq!(network.connection(CLIENT).subflow_state(0), Some(State::Established));
    network.ends[CLIENT].shuts_down = true;
    network.complete();
}

#[test]
fn tiny_mappings_are_sent_again_under_a_window_of_less_than_a_segment() {
    let (mut client, mut server) = (config("reno(subflows=2)"), config("reno"));
    (client.nodelay, server.receive_buffer) = (true, Some(700));
    let outage = LINK_DOWN..LINK_DOWN + Span::from_secs(1);
    let mut network = Network::new([client, server], [1, 0], 1)
        .through(|packet| packet.port == 0 || !outage.contains(&packet.sent_at));
    (network.ends[CLIENT].shuts_down, network.ends[SERVER].reads) = (false, false);
    network.run_for(LINK_DOWN - Instant::ZERO);
    network.now = LINK_DOWN;
    for _ in 0..130 {
        network.ends[CLIENT].to_write += 5;
        network.run_for(Span::ZERO);
    }
    network.run_for(Span::from_secs(4));
    assert_eq!(network.connection(CLIENT).acknowledged(), 651);
}
