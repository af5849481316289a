//! Recovery by duplicate ACKs: Reno (RFC 5681, 3.2), NewReno (RFC 6582) and limited transmit
//! (RFC 3042).

use longhaul_stack::Config;
use longhaul_stack::LossDetection::{self, NewReno, RackTlp, Reno};

use crate::harness::*;

/// The RFCs' own algorithms, without the later refinements.
fn classic(detection: LossDetection, segments: u32) -> Config {
    let mut config = sender(detection, segments);
    (config.proportional_rate_reduction, config.limited_transmit) = (false, false);
    config
}

fn with_full_window(config: Config) -> Script {
    let mut tcp = Script::established_with(config, "");
    tcp.fill_window();
    tcp
}

/// RFC 5681, 3.2, and RFC 6582, 3.2: the inflated window passes the flight at the 11th duplicate.
#[test]
fn one_loss_is_repaired_at_the_third_duplicate_and_halves_the_window() {
    for detection in [Reno, NewReno, RackTlp] {
        let mut tcp = with_full_window(classic(detection, 20));
        assert_eq!(tcp.answers(["ack=0"; 19]), ". . R . . . . . . . N N N N N N N N N");
        tcp.wait(RTT);
        tcp.exchange("ack=20000", "29000..30000");
        assert_eq!((tcp.cwnd(), tcp.ssthresh()), (10_000, Some(10_000)));
    }
}

/// RFC 5681, 3.1 and 3.2.
#[test]
fn further_duplicates_and_a_timeout_do_not_cut_ssthresh_again() {
    let mut tcp = with_full_window(classic(NewReno, 60));
    assert_eq!(tcp.answers(["ack=0"; 6]), ". . R . . .");
    assert_eq!(tcp.ssthresh(), Some(30_000));
    tcp.expect_after(RTO, "0..1000");
    assert_eq!((tcp.cwnd(), tcp.ssthresh()), (1000, Some(30_000)));
}

/// RFC 5681, 2.
#[test]
fn window_updates_and_data_are_not_duplicates() {
    let mut tcp = with_full_window(classic(NewReno, 10));
    assert_eq!(tcp.answers(["win=60000", "win=61000", "win=62000", "0..1000"]), ". . . .");
    assert_eq!(tcp.answers(["ack=0"; 3]), ". . R");
}

/// RFC 6582, 3.2, step 3.
#[test]
fn a_partial_ack_repairs_the_next_hole_and_deflates_the_window() {
    let mut tcp = with_full_window(classic(NewReno, 10));
    assert_eq!(tcp.answers(["ack=0"; 8]), ". . R . . N N N");
    tcp.wait(RTT);
    tcp.exchange("ack=4000", "4000..5000; 13000..14000");
    assert_eq!(tcp.answers(["ack=4000"; 3]), "N N N");
    tcp.wait(RTT);
    tcp.exchange("ack=13000", "17000..18000");
    assert_eq!((tcp.cwnd(), tcp.connection.counters().congestion_events), (5000, 1));
}

/// RFC 5681, 3.2, step 6.
#[test]
fn classic_reno_leaves_recovery_at_a_partial_ack_and_cuts_again() {
    let mut tcp = with_full_window(classic(Reno, 20));
    tcp.answers(["ack=0"; 18]);
    tcp.wait(RTT);
    tcp.exchange("ack=4000", "");
    assert_eq!(tcp.answers(["ack=4000"; 3]), ". . R");
    assert_eq!(tcp.connection.counters().congestion_events, 2);
}

/// RFC 6582, 3.2, step 3.
#[test]
fn only_the_first_partial_ack_restarts_the_timer() {
    let mut tcp = Script::established_with(classic(NewReno, 10), "");
    tcp.send_flight(10_000);
    assert_eq!(tcp.answers(["ack=0"; 3]), ". . R");
    for hole in [1000, 2000, 3000] {
        tcp.wait(RTT);
        tcp.exchange(&format!("ack={hole}"), &format!("{hole}..{}", hole + MSS));
    }
    tcp.expect_after(RTO - 2 * RTT, "3000..4000");
    assert_eq!(tcp.connection.counters().timeouts, 1);
}

/// RFC 6582, 3.2, step 2, and 4.
#[test]
fn duplicates_that_a_timeouts_retransmissions_cause_start_no_recovery() {
    let mut tcp = with_full_window(classic(NewReno, 10));
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.answers(["ack=1000", "ack=3000", "ack=10000"]);
    assert_eq!(tcp.answers(["ack=10000"; 3]), ". . .");
    assert_eq!(tcp.connection.counters().congestion_events, 1);
}

/// RFC 5681, 3.2, note to step 4.
#[test]
fn forged_duplicates_release_no_more_than_was_outstanding() {
    let mut tcp = with_full_window(classic(NewReno, 10));
    let answers = tcp.answers(["ack=0"; 100]);
    assert_eq!(answers.matches('N').count(), 4, "as many as nine honest ones: {answers}");
}

/// RFC 3042, 2.
#[test]
fn the_first_two_duplicates_each_send_new_data_and_leave_the_window_alone() {
    let mut tcp = with_full_window(sender(NewReno, 3));
    tcp.exchange("ack=0", "3000..4000");
    tcp.exchange("ack=0", "4000..5000");
    assert_eq!(tcp.cwnd(), 3000);
    tcp.exchange("ack=0", "0..1000");
}

#[test]
fn tahoe_slow_starts_from_the_third_duplicate() {
    let mut tcp = with_full_window(config(|c| {
        (c.algorithm, c.limited_transmit) = ("tahoe".parse().unwrap(), false);
    }));
    assert_eq!(tcp.answers(["ack=0"; 9]), ". . R . . . . . .");
    assert_eq!((tcp.cwnd(), tcp.ssthresh()), (1000, Some(5000)));
    tcp.wait(RTT);
    tcp.exchange("ack=10000", "10000..12000");
}
