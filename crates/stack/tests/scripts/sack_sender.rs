//! Recovery by counting SACKs (RFC 6675), and the scoreboard's count of the flight.

use longhaul_stack::LossDetection::{RackTlp, Sack};

use crate::harness::*;

fn conservative(segments: u32) -> Script {
    let mut config = sender(Sack, segments);
    config.proportional_rate_reduction = false;
    Script::established(config)
}

/// RFC 6675, 5; as in the first example of RFC 9937, 8.
#[test]
fn one_loss_is_followed_by_half_a_window_of_silence() {
    let mut tcp = conservative(20);
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 1..22)), "N N R . . . . . . . . . N N N N N N N N N");
    assert_eq!(tcp.ssthresh(), Some(10_000));
}

/// RFC 6675, 5; as in the second example of RFC 9937, 8.
#[test]
fn a_burst_of_losses_is_repaired_by_a_burst() {
    let mut tcp = conservative(20);
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 15..20)), "N N RRRRRR R R");
}

#[test]
fn one_loss_in_a_hundred_segments_is_one_retransmission() {
    for detection in [Sack, RackTlp] {
        let mut tcp = Script::established_with(sender(detection, 100), "sackok wscale=4");
        tcp.send_flight(100_000);
        assert_eq!(tcp.answers(sacks(0, 1..100)).matches('R').count(), 1);
        tcp.wait(RTT);
        tcp.exchange("ack=100000", "");
    }
}

/// RFC 6675, 4: IsLost.
#[test]
fn a_hole_is_lost_below_three_ranges_or_more_than_two_segments_of_bytes() {
    for (blocks, answer) in [
        ("1000..3000", ""),
        ("1000..3001", "0..1000"),
        ("1000..1100,2000..2100", ""),
        ("1000..1100,2000..2100,3000..3100", "0..1000"),
    ] {
        let mut tcp = conservative(10);
        tcp.send_flight(10_000);
        tcp.exchange(&format!("sack={blocks}"), answer);
    }
}

/// RFC 6675, 2 and 5, step 1.
#[test]
fn three_acks_count_as_duplicates_only_if_each_sacks_something_new() {
    let mut tcp = conservative(10);
    tcp.send_flight(10_000);
    assert_eq!(tcp.answers(["sack=1000..1100"; 4]), ". . . .");
    assert_eq!(tcp.answers(["sack=1000..1200", "sack=1000..1300"]), ". R");
}

/// RFC 6675, 4: NextSeg, rule 3.
#[test]
fn with_nothing_else_to_send_a_hole_that_is_not_yet_lost_is_repaired() {
    let mut tcp = conservative(10);
    tcp.send_flight(6000);
    tcp.exchange("sack=1000..4000", "0..1000");
    tcp.exchange("sack=5000..6000,1000..4000", "4000..5000");
}

/// RFC 6675, 4: NextSeg, rule 4.
#[test]
fn a_lost_tail_gets_one_rescue() {
    let mut tcp = conservative(10);
    tcp.send_flight(6000);
    tcp.exchange("sack=1000..4000", "0..1000");
    tcp.wait(RTT);
    tcp.exchange("ack=4000", "5000..6000");
    tcp.wait(RTT);
    tcp.exchange("sack=5000..6000", "4000..5000");
}

/// RFC 6675, 4: NextSeg, rule 4.
#[test]
fn a_rescue_below_the_highest_sack_is_also_sent_only_once() {
    let mut tcp = conservative(10);
    tcp.send_flight(6000);
    tcp.exchange("sack=3000..6000,1000..2000", "0..1000; 2000..3000");
    tcp.wait(RTT);
    tcp.exchange("ack=2000 sack=3000..6000", "2000..3000");
}

/// RFC 6675, 4: SetPipe.
#[test]
fn the_flight_stays_exact_through_a_thousand_swaps() {
    for detection in [Sack, RackTlp] {
        let mut tcp = Script::established(sender(detection, 10));
        for start in (0..1000).map(|swap| swap * 2000) {
            tcp.send_flight(2000);
            tcp.receive(&format!("ack={start} sack={}..{}", start + 1000, start + 2000));
            assert_eq!(tcp.connection.info().in_flight, 1000);
            tcp.receive(&format!("ack={}", start + 2000));
            assert_eq!(tcp.connection.info().in_flight, 0);
        }
    }
}

#[test]
fn impossible_blocks_and_blocks_that_were_not_negotiated_change_nothing() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(5000);
    tcp.receive("ack=1000 sack=4000..1000,2000..9000,-9000..-1000,3000..3000");
    assert_eq!(tcp.connection.info().in_flight, 4000);

    let mut tcp = Script::established_with(plain(), "");
    tcp.send_flight(5000);
    tcp.receive("ack=1000 sack=2000..5000");
    assert_eq!(tcp.connection.info().in_flight, 4000);
}

#[test]
fn an_overtaken_ack_takes_nothing_back() {
    let mut tcp = conservative(10);
    tcp.send_flight(6000);
    tcp.receive("ack=2000 sack=3000..5000");
    tcp.receive("ack=1000 sack=3000..4000");
    assert_eq!((tcp.connection.acknowledged(), tcp.connection.info().in_flight), (2000, 2000));
}

/// RFC 9293, 3.4.
#[test]
fn a_loss_is_repaired_after_sequence_numbers_have_come_round_again() {
    let mut tcp = Script::established(plain());
    tcp.connection.write(5 << 30);
    while tcp.connection.acknowledged() < 5 << 30 {
        while tcp.connection.poll_transmit(tcp.now, u32::MAX).is_some() {}
        let ack = segment(&format!("ack={}", tcp.connection.sent()));
        tcp.connection.handle_segment(tcp.now, 0, &ack);
    }
    let start: u64 = 5 << 30;
    tcp.write(4000);
    tcp.skip();
    tcp.receive(&format!("ack={start} sack={}..{}", start + 1000, start + 4000));
    assert_eq!((tcp.skip().as_str(), tcp.connection.info().in_flight), ("R", 1000));
}

/// Beyond RFC 6675, as Linux before RACK. As there, it causes no second reduction.
#[test]
fn a_lost_retransmission_is_found_by_the_sack_of_later_data() {
    let mut tcp = Script::established(sender(Sack, 10));
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 1..10)), "N N R . N . N . .");
    tcp.wait(RTT);
    assert_eq!(tcp.answers(["sack=1000..11000", "sack=1000..12000"]), "N N");
    tcp.exchange("sack=1000..13000", "0..1000; 16000..17000");
    assert_eq!((tcp.ssthresh(), tcp.connection.counters().timeouts), (Some(5000), 0));
}

#[test]
fn on_a_path_that_reorders_that_takes_three_later_segments() {
    let mut tcp = conservative(20);
    tcp.send_flight(2000);
    tcp.answers(["sack=1000..2000", "ack=2000"]);
    tcp.send_flight(12_000);
    tcp.exchange("sack=3000..14000", "2000..3000");
    tcp.send_flight(3000);
    assert_eq!(tcp.answers(["sack=3000..15000", "sack=3000..16000"]), ". .");
    tcp.exchange("sack=3000..17000", "2000..3000");
}
