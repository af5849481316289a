//! Taking back a spurious reduction, by timestamps (RFC 3522) or D-SACKs (RFC 3708).

use longhaul_stack::Config;
use longhaul_stack::LossDetection::Sack;

use crate::harness::*;

/// Ten segments left at 100 ms, and the first again at 200 ms.
fn after_fast_retransmit(config: Config, options: &str) -> Script {
    let mut tcp = Script::established_with(config, options);
    tcp.send_flight(10_000);
    tcp.exchange("sack=1000..4000", "0..1000");
    assert_eq!(tcp.ssthresh(), Some(5000));
    tcp
}

/// Ten segments left at 100 ms, and the first again at 400 ms.
fn after_timeout() -> Script {
    let mut tcp = Script::established_with(sender(Sack, 10), "sackok ts=0");
    tcp.fill_window();
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp
}

fn is_undone(tcp: &Script) -> bool {
    let undone = tcp.connection.counters().undos > 0;
    assert_eq!(undone, tcp.ssthresh().is_none() && tcp.cwnd() >= 10_000);
    undone
}

/// RFC 3522, 3.2.
#[test]
fn an_echo_of_the_original_undoes_a_fast_retransmit() {
    for (echo, spurious) in [(100, true), (200, false)] {
        let mut tcp = after_fast_retransmit(plain(), "sackok ts=0");
        tcp.receive(&format!("ack=4000 echo={echo}"));
        assert_eq!(is_undone(&tcp), spurious);
    }
}

/// RFC 3522, 3.2; RFC 4015, 3.1.
#[test]
fn after_a_spurious_timeout_the_sender_goes_on_with_new_data() {
    let mut tcp = after_timeout();
    tcp.exchange("ack=1000 echo=100", "10000..12000");
    assert!(is_undone(&tcp));
}

/// RFC 3522, 3.2, step 3.
#[test]
fn only_the_first_advancing_ack_is_judged() {
    let mut tcp = after_timeout();
    tcp.answers(["ack=1000 echo=400", "ack=2000 echo=100"]);
    assert!(!is_undone(&tcp));
}

/// RFC 3522, 3.3.
#[test]
fn an_old_echo_after_a_flight_of_lost_acks_proves_nothing() {
    let mut tcp = after_timeout();
    tcp.answers(["ack=10000 echo=100"]);
    assert!(!is_undone(&tcp));
}

/// RFC 3708, 3.
#[test]
fn d_sacks_undo_once_they_cover_every_retransmission() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.exchange("sack=2000..10000", "0..2000");
    tcp.receive("ack=10000");
    tcp.receive("sack=5000..6000");
    tcp.receive("sack=0..1000");
    assert!(!is_undone(&tcp));
    tcp.receive("sack=1000..2000");
    assert!(is_undone(&tcp));
}

/// RFC 3708, 3.
#[test]
fn the_same_d_sack_twice_does_not_stand_for_two_retransmissions() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.exchange("sack=2000..10000", "0..2000");
    tcp.receive("ack=10000");
    tcp.receive("sack=0..1000");
    tcp.receive("sack=0..1000");
    assert!(!is_undone(&tcp));
}

/// RFC 3708, 3, A.4.
#[test]
fn a_d_sack_for_data_that_the_network_duplicated_proves_nothing() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.exchange("sack=3000..10000,1000..2000", "0..1000; 2000..3000");
    tcp.receive("ack=10000");
    tcp.receive("sack=0..1000");
    tcp.receive("sack=1000..2000");
    assert!(!is_undone(&tcp));
}

#[test]
fn reordering_within_one_batch_of_acks_costs_nothing() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.receive_batch(&["sack=1000..4000", "ack=4000"]);
    assert!(is_undone(&tcp));
}

#[test]
fn a_retransmission_of_the_last_episode_does_not_pass_for_an_original() {
    let mut tcp = Script::established_with(sender(Default::default(), 20), "sackok ts=0");
    tcp.fill_window();
    tcp.answers(sacks(0, 1..20));
    tcp.wait(RTT);
    // The first episode ends at 22000. Its new data loses the segments at 22000 and 25000.
    tcp.answers(["sack=23000..25000,1000..22000"]);
    tcp.answers(["ack=22000 sack=23000..25000 echo=200"]);
    tcp.wait(10);
    assert!(tcp.answers(["sack=26000..29000,23000..25000"]).contains('R'));
    tcp.wait(RTT - 10);
    tcp.answers(["ack=25000 sack=26000..29000 echo=300"]);
    assert_eq!(tcp.connection.counters().undos, 0);
}

#[test]
fn a_congestion_mark_makes_the_reduction_real() {
    let mut tcp = after_fast_retransmit(config(|c| c.ecn = true), "ECE sackok ts=0");
    tcp.receive("ack=4000 ECE echo=100");
    tcp.receive("ack=10000 sack=0..1000");
    assert!(!is_undone(&tcp));
}

#[test]
fn undo_can_be_turned_off() {
    let mut tcp = after_fast_retransmit(config(|c| c.undo = false), "sackok ts=0");
    tcp.receive("ack=4000 echo=100");
    assert!(!is_undone(&tcp));
}

/// The timeout gives up on the probe; the undo must not hide that segment from RACK.
#[test]
fn a_loss_of_retransmitted_data_is_still_found_after_an_undo() {
    let mut tcp = Script::established_with(plain(), "sackok ts=0");
    tcp.send_flight(3000);
    tcp.expect_after(RTT, "2000..3000");
    tcp.expect_after(RTO, "0..1000");
    tcp.receive("ack=2000 echo=100");
    assert!(is_undone(&tcp));
    tcp.send_flight(3000);
    tcp.exchange("sack=3000..6000", "2000..3000");
}
