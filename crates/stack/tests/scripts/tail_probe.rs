//! Tail-loss probes (RFC 8985, 7).

use std::time::Duration;

use crate::harness::*;

/// The last of two segments has just been sent again as a probe.
fn probed() -> Script {
    let mut tcp = Script::established(plain());
    tcp.send_flight(2000);
    tcp.expect_after(RTT, "1000..2000");
    tcp
}

fn reductions_after_the_next_flight(mut tcp: Script) -> u64 {
    tcp.send_flight(1000);
    tcp.receive("ack=3000");
    tcp.connection.counters().congestion_events
}

/// RFC 8985, 3.4, figure 1, which sends two retransmissions at once; PRR would not.
#[test]
fn a_lost_tail_and_a_lost_retransmission_are_repaired_without_a_timeout() {
    let mut tcp = Script::established(config(|c| c.proportional_rate_reduction = false));
    tcp.send_flight(4000);
    tcp.receive("ack=1000");
    tcp.expect_after(2 * RTT, "3000..4000");
    tcp.wait(RTT);
    tcp.exchange("sack=3000..4000", "1000..3000");
    tcp.wait(RTT);
    tcp.exchange("sack=2000..4000", "1000..2000");
    tcp.wait(RTT);
    tcp.receive("ack=4000");
    let counters = tcp.connection.counters();
    assert_eq!((counters.tail_probes, counters.congestion_events, counters.timeouts), (1, 2, 0));
}

/// RFC 8985, 9.3.
#[test]
fn a_whole_lost_flight_is_repaired_by_fast_recovery() {
    let mut tcp = Script::established(sender(Default::default(), 20));
    tcp.send_flight(10_000);
    tcp.expect_after(RTT, "9000..10000");
    tcp.wait(RTT);
    tcp.exchange("sack=9000..10000", "0..1000");
    tcp.wait(RTT);
    tcp.exchange("ack=1000 sack=9000..10000", "1000..3000");
    assert_eq!(tcp.connection.counters().timeouts, 0);
}

/// RFC 8985, 7.3.
#[test]
fn the_probe_is_new_data_if_there_is_any_and_the_timeout_follows_it() {
    let mut tcp = Script::established(plain());
    tcp.fill_window();
    tcp.expect_after(RTT, "10000..11000");
    tcp.expect_after(RTO, "0..1000");
}

/// RFC 8985, 7.3.
#[test]
fn the_probe_keeps_to_the_peers_window() {
    let mut tcp = Script::established_with(plain(), "sackok win=2000");
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    tcp.expect_after(2 * RTT, "1000..2000");
}

#[test]
fn the_probe_carries_the_fin() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(2000);
    tcp.shutdown();
    tcp.expect("FIN");
    tcp.expect_after(2 * RTT, "1000..2000 FIN");
}

/// RFC 8985, 7.2.
#[test]
fn a_lone_segment_is_given_time_for_a_delayed_ack_but_no_more_than_the_timeout() {
    for (min_rto, wait) in [(1_000, 2 * RTT + 200), (200, RTO)] {
        let mut tcp = Script::established(config(|c| c.min_rto = Duration::from_millis(min_rto)));
        tcp.write(1000);
        tcp.expect("0..1000");
        tcp.expect_after(wait, "0..1000");
        assert_eq!(tcp.connection.counters().tail_probes, 1);
    }
}

/// RFC 8985, 7.4.2.
#[test]
fn a_loss_that_the_probe_repaired_still_reduces_the_window() {
    let mut tcp = probed();
    tcp.wait(RTT);
    tcp.receive("ack=2000");
    assert_eq!(reductions_after_the_next_flight(tcp), 1);
}

/// RFC 8985, 7.4.2.
#[test]
fn a_d_sack_or_a_bare_duplicate_shows_that_the_probe_was_needless() {
    for second_ack in ["ack=2000 sack=1000..2000", "ack=2000"] {
        let mut tcp = probed();
        tcp.receive("ack=2000");
        tcp.receive(second_ack);
        assert_eq!(reductions_after_the_next_flight(tcp), 0, "{second_ack}");
    }
}

/// RFC 8985, 7.3.
#[test]
fn there_is_no_further_probe_until_the_rtt_has_been_measured_again() {
    let mut tcp = Script::established(config(|c| c.min_rto = Duration::from_secs(1)));
    tcp.send_flight(1000);
    tcp.expect_after(RTT + 200, "0..1000");
    tcp.wait(100);
    tcp.receive("ack=1000");
    tcp.receive("sack=0..1000");
    tcp.send_flight(1000);
    tcp.wait(400);
    tcp.receive("ack=2000");
    assert_eq!(tcp.connection.info().rtt, Some(Duration::from_millis(150)));
    tcp.send_flight(2000);
    tcp.expect_after(2 * 150 - RTT, "3000..4000");
}

/// RFC 8985, 7.2.
#[test]
fn several_small_segments_are_not_a_lone_one() {
    let mut tcp = Script::established(config(|c| c.nodelay = true));
    for segment in ["0..100", "100..200", "200..300"] {
        tcp.write(100);
        tcp.expect(segment);
    }
    tcp.expect_after(2 * RTT, "0..300");
}
