//! Flow control: scaling, probes, silly windows and Nagle's algorithm (RFC 9293, 3.7.4 and 3.8.6).

use std::time::Duration;

use longhaul_stack::{Failure, State};

use crate::harness::*;

fn with_buffer(bytes: u64) -> Script {
    Script::established(config(|c| c.receive_buffer = Some(bytes)))
}

/// Four segments filled the peer's window exactly, and a fifth waits.
fn facing_a_closed_window() -> Script {
    let mut tcp = Script::established_with(plain(), "win=4000");
    tcp.write(5000);
    tcp.expect("0..4000");
    tcp.wait(RTT);
    tcp.receive("ack=4000 win=0");
    tcp
}

/// RFC 7323, 2.2 and 2.3.
#[test]
fn windows_are_scaled_except_in_a_syn() {
    let mut tcp = Script::connect(setup(config(|c| c.receive_buffer = Some(1 << 20))));
    tcp.expect("SYN win=65535 wscale=5");
    tcp.write(PLENTY);
    tcp.exchange("SYN ack=0 mss=1000 wscale=2 win=1000", "0..1000 win=32768");
    tcp.exchange("ack=1000 win=1000", "1000..5000");
}

/// RFC 7323, 2.2.
#[test]
fn nothing_is_scaled_unless_both_sides_offer_it() {
    let mut tcp = with_buffer(1 << 20);
    tcp.write(1000);
    tcp.expect("0..1000 win=65535");
}

/// RFC 7323, 2.3.
#[test]
fn a_scale_above_fourteen_is_taken_as_fourteen() {
    let tcp = Script::established_with(plain(), "wscale=15 win=3");
    assert_eq!(tcp.connection.info().peer_window, 3 << 14);
}

/// RFC 7323, 2.4.
#[test]
fn data_is_taken_up_to_an_edge_that_rounding_has_withdrawn() {
    let mut tcp = Script::established_with(plain(), "wscale=0");
    tcp.receive("0..30000");
    tcp.exchange("30000..60000", "ack=60000 win=1");
    tcp.receive("60000..66000");
    tcp.expect_after(40, "ack=66000 win=0");
    tcp.receive("66000..76384");
    tcp.expect_after(40, "ack=76384");
}

/// RFC 7323, 2.4. At the edge, the peer would drop our ACKs as old.
#[test]
fn an_edge_that_the_peer_rounded_down_does_not_move_our_acknowledgments() {
    let mut tcp = Script::established_with(plain(), "wscale=13 win=1");
    tcp.send_flight(8000);
    tcp.exchange("FIN ack=1000 win=0", "seq=8000 ack=1");
}

/// RFC 9293, 3.8.6.
#[test]
fn a_window_that_shrinks_is_respected_and_survived() {
    let mut tcp = Script::established_with(plain(), "");
    tcp.send_flight(4000);
    tcp.exchange("FIN ack=1000 win=0", "seq=1000 ack=1");
    tcp.write(1000);
    tcp.expect_after(RTO, "1000..2000");
    tcp.exchange("ack=2000 win=0", "");
    tcp.exchange("win=9000", "2000..4000");
}

/// RFC 9293, 3.10.7.4, fifth step.
#[test]
fn an_overtaken_segment_does_not_set_the_window() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(2000);
    tcp.exchange("1000..2000 ack=2000 win=5000", "ack=0");
    tcp.exchange("0..1000 ack=2000 win=0", "ack=2000");
    tcp.receive("ack=1000 win=0");
    assert_eq!(tcp.connection.info().peer_window, 5000);
}

/// RFC 9293, 3.8.6.1.
#[test]
fn a_closed_window_is_probed_for_as_long_as_the_peer_answers() {
    let mut tcp = facing_a_closed_window();
    for doublings in 0..20 {
        tcp.expect_after((RTO << doublings).min(60_000), "seq=3999");
        tcp.receive("win=0");
    }
    tcp.expect_after(60_000, "seq=3999");
    tcp.exchange("win=4000", "4000..5000");
}

#[test]
fn unanswered_probes_end_the_connection() {
    let mut tcp =
        Script::established_with(config(|c| c.user_timeout = Duration::from_secs(1)), "win=0");
    tcp.write(1);
    tcp.expect_after(RTO, "seq=-1");
    tcp.expect_after(2 * RTO, "seq=-1");
    tcp.expect_after(1_000 - 2 * RTO, "RST");
    assert_eq!(tcp.connection.failure(), Some(Failure::TimedOut));
}

#[test]
fn a_probe_does_not_swallow_a_delayed_acknowledgment() {
    let mut tcp = facing_a_closed_window();
    tcp.wait(RTO - 10);
    tcp.receive("0..1000");
    tcp.expect_after(10, "seq=4000 ack=1000; seq=3999");
}

/// RFC 9293, 3.8.6.1 and 3.8.6.2.2.
#[test]
fn our_closed_window_answers_probes_and_announces_its_reopening() {
    let mut tcp = with_buffer(2000);
    tcp.receive("0..1000");
    tcp.exchange("1000..2000", "ack=2000 win=0");
    tcp.exchange("2000..2001", "ack=2000 win=0");
    tcp.exchange("seq=1999", "ack=2000 win=0");
    tcp.read(2000);
    tcp.expect("ack=2000 win=2000");
    tcp.exchange("seq=1999", "ack=2000 win=2000");
}

/// RFC 9293, 3.10.7.4, first step.
#[test]
fn our_closed_window_still_takes_acknowledgments_and_resets() {
    let mut tcp = with_buffer(1000);
    tcp.receive("0..1000");
    tcp.send_flight(1000);
    tcp.exchange("1000..1001 ack=1000", "ack=1000 win=0");
    assert_eq!(tcp.connection.acknowledged(), 1000);
    tcp.receive("RST seq=1000");
    assert_eq!(tcp.connection.state(), State::Closed);
}

/// RFC 9293, 3.8.6.2.2.
#[test]
fn our_window_opens_by_no_less_than_a_segment() {
    let mut tcp = with_buffer(4000);
    tcp.receive("0..2000");
    tcp.exchange("2000..4000", "win=0");
    tcp.read(999);
    tcp.exchange("seq=3999", "win=0");
    tcp.read(1);
    tcp.expect("win=1000");
}

#[test]
fn our_buffer_grows_with_a_fast_reader_and_not_with_a_slow_one() {
    let window_after_ten_round_trips = |reading_limit: u64| {
        let mut tcp = Script::established_with(plain(), "wscale=0");
        for _ in 0..10 {
            let start = tcp.connection.received();
            let len = tcp.connection.info().receive_window.min(reading_limit);
            for offset in (start..start + len - 16_383).step_by(16_384) {
                tcp.receive(&format!("{offset}..{}", offset + 16_384));
                tcp.skip();
                tcp.read(16_384);
                tcp.skip();
            }
            tcp.now += longhaul_stack::Span::from_millis(RTT + 1);
        }
        tcp.connection.info().receive_window
    };
    assert!(window_after_ten_round_trips(4 << 20) >= 8 << 20);
    assert_eq!(window_after_ten_round_trips(16_384), 65_536);
}

/// RFC 9293, 3.8.6.2.1, rule 4.
#[test]
fn a_silly_window_is_used_only_after_a_timeout() {
    let mut tcp = facing_a_closed_window();
    tcp.receive("win=300");
    tcp.expect_after(RTO, "4000..4300");
}

/// RFC 9293, 3.8.6.2.1, rule 3.
#[test]
fn a_peer_whose_whole_window_is_small_is_served_at_once() {
    let mut tcp = Script::established_with(plain(), "win=600");
    tcp.write(PLENTY);
    tcp.expect("0..600");
    tcp.exchange("ack=600 win=299", "");
    tcp.exchange("win=300", "600..900");
}

/// RFC 9293, 3.7.4.
#[test]
fn small_writes_gather_behind_a_small_segment() {
    let mut tcp = Script::established(plain());
    tcp.write(10);
    tcp.expect("0..10");
    tcp.write(10);
    tcp.write(1100);
    tcp.expect("10..1010");
    tcp.exchange("ack=10", "1010..1120 PSH");
}

/// RFC 9293, A.3.
#[test]
fn the_tail_of_a_large_write_does_not_wait() {
    let mut tcp = Script::established(plain());
    tcp.write(2500);
    tcp.expect("0..2000 -PSH; 2000..2500 PSH");
}

#[test]
fn nodelay_and_shutdown_release_what_has_gathered() {
    let mut tcp = Script::established(plain());
    tcp.write(10);
    tcp.expect("0..10");
    tcp.write(10);
    tcp.act(|connection| connection.set_nodelay(true));
    tcp.expect("10..20");
    tcp.act(|connection| connection.set_nodelay(false));
    tcp.write(10);
    tcp.shutdown();
    tcp.expect("20..30 FIN");
}
