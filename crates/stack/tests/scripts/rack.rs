//! Loss detection by time (RFC 8985, 6). The reordering window starts at a quarter of the RTT.

use longhaul_stack::Config;

use crate::harness::*;

/// Three segments, 30 ms apart: more than the reordering window. Returns as the second's ACK is due.
fn three_spaced_segments(config: Config) -> Script {
    let mut tcp = Script::established(config);
    for segment in ["0..1000", "1000..2000", "2000..3000"] {
        tcp.write(1000);
        tcp.expect(segment);
        tcp.wait(30);
    }
    tcp.wait(RTT - 60);
    tcp
}

/// A sender that has seen reordering, and has nothing outstanding above 2000.
fn on_a_reordering_path() -> Script {
    let mut tcp = Script::established(plain());
    tcp.send_flight(2000);
    tcp.receive("sack=1000..2000");
    tcp.receive("ack=2000");
    tcp
}

/// RFC 8985, 9.1, first example.
#[test]
fn the_first_and_last_of_three_segments_are_lost() {
    let mut tcp = three_spaced_segments(plain());
    tcp.exchange("sack=1000..2000", "0..1000");
    tcp.wait(RTT);
    tcp.exchange("ack=2000", "2000..3000");
}

/// RFC 8985, 9.1, second example.
#[test]
fn the_first_two_of_three_segments_are_lost_and_then_a_retransmission() {
    // The example sends both retransmissions at once, which PRR would not.
    let mut tcp = three_spaced_segments(config(|c| c.proportional_rate_reduction = false));
    tcp.wait(30);
    tcp.exchange("sack=2000..3000", "0..2000");
    tcp.wait(RTT);
    tcp.exchange("sack=1000..3000", "0..1000");
}

/// RFC 8985, 6.2, step 5.
#[test]
fn a_hole_under_fewer_than_three_sacks_is_lost_when_the_window_has_passed() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(3000);
    tcp.receive("sack=1000..3000");
    tcp.expect_after(RTT / 4, "0..1000");
}

/// RFC 8985, 9.1, third example.
#[test]
fn reordering_within_the_window_is_no_loss() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(3000);
    tcp.receive("sack=2000..3000");
    tcp.wait(RTT / 4 - 1);
    tcp.receive("ack=3000");
    assert_eq!(tcp.connection.counters().congestion_events, 0);
    assert_eq!(tcp.connection.poll_timeout(), None);
}

/// RFC 8985, 6.2, step 4.
#[test]
fn three_sacks_close_the_window_until_reordering_has_been_seen() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(4000);
    tcp.exchange("sack=1000..4000", "0..1000");

    let mut tcp = on_a_reordering_path();
    tcp.send_flight(8000);
    tcp.receive("sack=3000..10000");
    tcp.expect_after(RTT / 4, "2000..3000");
}

/// RFC 8985, 6.2, step 4.
#[test]
fn each_round_with_a_d_sack_widens_the_window_up_to_the_rtt() {
    let mut tcp = on_a_reordering_path();
    for quarters in [1, 2, 3, 4, 4] {
        let start = tcp.connection.sent();
        let (hole, end) = (format!("{start}..{}", start + 1000), start + 2000);
        tcp.send_flight(2000);
        tcp.receive(&format!("sack={}..{end}", start + 1000));
        tcp.expect_after(quarters * RTT / 4, &hole);
        tcp.receive(&format!("ack={end}"));
        tcp.receive(&format!("sack={hole}"));
    }
}

/// RFC 8985, 6.2, step 4.
#[test]
fn sixteen_recoveries_without_a_d_sack_narrow_it_again() {
    let mut tcp = on_a_reordering_path();
    tcp.send_flight(2000);
    tcp.receive("sack=3000..4000");
    tcp.expect_after(RTT / 4, "2000..3000");
    tcp.answers(["ack=4000", "sack=2000..3000"]);
    for recovery in 0..17 {
        let start = tcp.connection.sent();
        tcp.send_flight(2000);
        tcp.receive(&format!("sack={}..{}", start + 1000, start + 2000));
        let window = if recovery < 16 { RTT / 2 } else { RTT / 4 };
        tcp.expect_after(window, &format!("{start}..{}", start + 1000));
        tcp.wait(RTT);
        tcp.receive(&format!("ack={}", start + 2000));
    }
}

/// RFC 8985, 6.2, step 2.
#[test]
fn an_ack_too_soon_to_be_the_retransmissions_condemns_nothing() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.exchange("sack=1000..4000", "0..1000");
    tcp.wait(10);
    tcp.receive("ack=4000");
    assert_eq!(tcp.connection.info().in_flight, 6000);
}

/// RFC 8985, 9.3: it is a second sign of congestion.
#[test]
fn a_lost_retransmission_is_found_by_the_new_data_behind_it() {
    let mut tcp = Script::established(plain());
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 1..10)), "N N R . N . N . .");
    tcp.wait(RTT);
    assert_eq!(tcp.answers(["sack=1000..11000", "sack=1000..12000"]), "N N");
    tcp.exchange("sack=1000..13000", "0..1000");
    assert_eq!((tcp.ssthresh(), tcp.connection.counters().timeouts), (Some(2500), 0));
}

/// RFC 8985, 6.2, step 4: DupThresh counts segments of any size.
#[test]
fn three_small_sacked_segments_close_the_window_too() {
    let singly = ["sack=100..200", "sack=100..300", "sack=100..400"];
    for (acks, answers) in [(&singly[..], ". . R"), (&singly[2..], "R")] {
        let mut tcp = Script::established(config(|c| c.nodelay = true));
        for _ in 0..4 {
            tcp.write(100);
            tcp.skip();
        }
        tcp.wait(RTT);
        assert_eq!(tcp.answers(acks), answers);
    }
}

/// With a later timestamp, a retransmission that overtook new data would have the receiver's PAWS
/// test discard that data (RFC 7323, 5.3).
#[test]
fn on_a_path_that_reorders_the_timestamp_stands_still_during_a_recovery() {
    for (first_ack, ts) in [("sack=1000..2000", 325), ("ack=1000", 335)] {
        let config = config(|c| c.proportional_rate_reduction = false);
        let mut tcp = Script::established_with(config, "sackok ts=0");
        tcp.send_flight(2000);
        tcp.answers([first_ack, "ack=2000"]);
        tcp.send_flight(8000);
        tcp.receive("ack=7000 sack=8000..10000");
        tcp.expect_after(RTT / 4, "7000..8000 ts=325");
        tcp.wait(10);
        tcp.write(1000);
        tcp.expect(&format!("10000..11000 ts={ts}"));
        tcp.wait(RTT - 10);
        tcp.receive("ack=10000 echo=325");
        tcp.write(1000);
        tcp.expect("11000..12000 ts=425");
        assert_eq!(tcp.connection.counters().undos, 0);
    }
}
