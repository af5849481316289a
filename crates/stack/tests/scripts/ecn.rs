//! Explicit Congestion Notification: classic (RFC 3168), DCTCP (RFC 8257), and the one-sided DCTCP
//! of Kato's thesis.

use longhaul_stack::Config;

use crate::harness::*;

fn willing() -> Config {
    config(|c| c.ecn = true)
}

fn negotiated(algorithm: &str, segments: u32) -> Script {
    let mut config = willing();
    (config.algorithm, config.initial_window) = (algorithm.parse().unwrap(), segments);
    Script::established_with(config, "ECE sackok wscale=7")
}

/// RFC 3168, 6.1.1.
#[test]
fn an_active_open_uses_ecn_only_if_the_answer_has_ece_alone() {
    for (answer, codepoint) in [("ECE", "ect0"), ("", "none"), ("ECE CWR", "none")] {
        let mut tcp = Script::connect(setup(willing()));
        tcp.expect("SYN ECE CWR ecn=none");
        tcp.write(100);
        tcp.exchange(&format!("SYN ack=0 {answer}"), &format!("0..100 ecn={codepoint}"));
    }
}

/// RFC 3168, 6.1.1.
#[test]
fn a_passive_open_agrees_only_if_willing_and_asked_with_both_flags() {
    Script::accept(setup(willing()), "SYN ECE CWR").expect("SYN ECE -CWR ecn=none");
    Script::accept(setup(willing()), "SYN ECE").expect("SYN -ECE");
    Script::accept(setup(plain()), "SYN ECE CWR").expect("SYN -ECE");
}

#[test]
fn an_algorithm_that_needs_ecn_asks_for_it() {
    Script::connect(setup(plain())).expect("SYN -ECE -CWR");
    Script::connect(setup(config(|c| c.algorithm = "dctcp".parse().unwrap())))
        .expect("SYN ECE CWR");
}

/// RFC 3168, 6.1.1 and 6.1.1.1.
#[test]
fn an_unanswered_ecn_syn_is_repeated_plain_and_a_late_agreement_is_still_echoed() {
    let mut tcp = Script::connect(setup(willing()));
    tcp.expect("SYN ECE CWR");
    tcp.expect_after(1_000, "SYN -ECE -CWR");
    tcp.write(100);
    tcp.exchange("SYN ack=0 ECE", "0..100 ecn=none");
    tcp.exchange("0..100 FIN ecn=ce", "ECE");
}

/// RFC 3168, 6.1.1.
#[test]
fn a_peer_that_falls_back_is_followed() {
    let mut tcp = Script::accept(setup(willing()), "SYN ECE CWR");
    tcp.expect("SYN ECE");
    tcp.exchange("SYN", "SYN -ECE");
    tcp.write(100);
    tcp.exchange("ack=0", "0..100 ecn=none");
}

/// RFC 3168, 6.1.4 to 6.1.6.
#[test]
fn acks_retransmissions_and_probes_are_not_ecn_capable() {
    let mut tcp = negotiated("reno", 10);
    tcp.exchange("FIN", "ack=1 ecn=none");
    tcp.write(1000);
    tcp.expect("0..1000 ecn=ect0");
    tcp.expect_after(RTO, "0..1000 ecn=none");
    tcp.receive("ack=1000 win=0");
    tcp.write(1000);
    tcp.expect_after(RTO, "seq=999 ecn=none");
}

#[test]
fn without_negotiation_marks_and_echoes_mean_nothing() {
    let mut tcp = Script::established(willing());
    tcp.send_flight(2000);
    tcp.exchange("0..100 FIN ecn=ce ack=1000 ECE", "-ECE");
    assert_eq!(tcp.ssthresh(), None);
}

/// RFC 3168, 6.1.3.
#[test]
fn a_mark_is_echoed_until_cwr_and_a_marked_cwr_starts_again() {
    let mut tcp = negotiated("reno", 10);
    tcp.receive("0..1000 ecn=ce");
    tcp.exchange("1000..2000", "ack=2000 ECE");
    tcp.receive("2000..3000");
    tcp.exchange("3000..4000 CWR ecn=ce", "ack=4000 ECE");
    tcp.receive("4000..5000 CWR");
    tcp.exchange("5000..6000", "ack=6000 -ECE");
}

/// RFC 3168, 6.1.5.
#[test]
fn a_mark_outside_the_window_is_ignored() {
    negotiated("reno", 10).exchange("900000..900500 ecn=ce", "-ECE");
}

/// RFC 3168, 6.1.2.
#[test]
fn echoes_halve_the_window_once_and_the_next_new_segment_says_so() {
    let mut tcp = negotiated("reno", 20);
    tcp.fill_window();
    assert_eq!(tcp.answers(["ack=2000 ECE", "ack=6000 ECE", "ack=10000 ECE"]), ". . .");
    tcp.exchange("ack=12000 ECE", "20000..21000 CWR; 21000..22000 -CWR");
    tcp.exchange("ack=20000 ECE", "22000..30000 -CWR");
    assert_eq!((tcp.cwnd(), tcp.connection.counters().retransmits), (10_000, 0));
    tcp.wait(RTT);
    tcp.answers(["ack=21000 ECE"]);
    assert_eq!(tcp.cwnd(), 5000);
}

/// RFC 3168, 6.1.2.
#[test]
fn a_mark_and_a_loss_in_one_window_are_one_reduction_in_either_order() {
    for acks in [["ack=1000 ECE", "sack=2000..6000"], ["ack=1000 sack=2000..6000", "ECE"]] {
        let mut tcp = negotiated("reno", 20);
        tcp.fill_window();
        assert_eq!(tcp.answers(acks).matches('R').count(), 1);
        assert_eq!(tcp.cwnd(), 10_000);
    }
}

/// RFC 3168, 6.1.2.
#[test]
fn a_reduction_for_loss_also_sets_cwr_but_not_on_the_retransmission() {
    let mut tcp = negotiated("reno", 10);
    tcp.fill_window();
    tcp.exchange("sack=1000..5000", "0..1000 -CWR");
    tcp.exchange("sack=1000..7000", "10000..11000 CWR");
}

/// RFC 3168, 6.1.2.
#[test]
fn an_echo_at_a_window_of_one_segment_pauses_for_a_timeout() {
    let mut tcp = negotiated("reno", 1);
    tcp.fill_window();
    tcp.receive("ack=1000 ECE");
    tcp.expect_after(RTO, "1000..2000 CWR");
}

/// RFC 3168, 6.1.2: the receiver cannot stop echoing before new data brings it CWR.
#[test]
fn a_standing_echo_does_not_hold_the_window_at_one_segment_after_a_timeout() {
    let mut config = sender(longhaul_stack::LossDetection::Sack, 20);
    config.ecn = true;
    let mut tcp = Script::established_with(config, "ECE sackok wscale=7");
    tcp.write(20_000);
    tcp.expect("0..20000");
    tcp.expect_after(RTO, "0..1000");
    tcp.wait(RTT);
    tcp.answers(["ack=1000 ECE"]);
    assert_eq!(tcp.cwnd(), 2000);
}

/// RFC 8257, 3.2.
#[test]
fn dctcp_acknowledges_both_sides_of_a_change_of_mark_at_once() {
    let mut tcp = negotiated("dctcp", 10);
    tcp.receive("0..1000 ecn=ect0");
    tcp.exchange("1000..2000 ecn=ce", "ack=1000 -ECE; ack=2000 ECE");
    tcp.wait(RTT);
    tcp.receive("2000..3000 ecn=ce");
    tcp.exchange("3000..4000 ecn=ce CWR", "ack=4000 ECE");
    tcp.exchange("4000..5000 ecn=ect0", "ack=5000 -ECE");
    tcp.receive("5000..6000 ecn=ect0");
    tcp.expect_after(40, "ack=6000 -ECE");
}

/// RFC 9293, 3.8.6.
#[test]
fn the_acknowledgment_of_the_earlier_data_does_not_shrink_the_window() {
    let mut tcp = Script::established_with(
        config(|c| (c.algorithm, c.receive_buffer) = ("dctcp".parse().unwrap(), Some(9000))),
        "ECE",
    );
    tcp.receive("0..1000");
    tcp.exchange("1000..2000 ecn=ce", "ack=1000 win=8000; ack=2000 win=7000");
}

/// RFC 8257, 3.2.
#[test]
fn dctcp_echoes_exactly_the_marked_bytes_of_merged_segments() {
    let mut tcp = negotiated("dctcp", 10);
    tcp.receive("0..1000");
    tcp.receive_merged(&["1000..2000 ecn=ce", "2000..3000 ecn=ce", "3000..4000 ecn=ce"]);
    tcp.expect("ack=1000 -ECE; ack=4000 ECE");
    tcp.receive_merged(&["4000..5000", "5000..6000"]);
    tcp.expect("ack=6000 -ECE");
    assert_eq!(tcp.connection.counters().ce_received, 3);
}

/// RFC 8257, 3.3.
#[test]
fn dctcp_cuts_once_in_a_window_however_much_is_sent_between_echoes() {
    let mut tcp = negotiated("dctcp(alpha=1)", 100);
    tcp.fill_window();
    let answers = tcp.answers((1..=10).map(|step| format!("ack={} ECE", step * 9000)));
    assert!(answers.contains('N'));
    assert_eq!(tcp.cwnd(), 50_000);
}

/// RFC 8257, 3.5.
#[test]
fn dctcp_halves_on_loss_even_with_no_marks() {
    let mut tcp = negotiated("dctcp(alpha=0)", 100);
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 1..4)), "N N R");
    assert_eq!(tcp.ssthresh(), Some(50_000));
}

/// Kato, 5.2.1: without CWR, a classic receiver echoes for ever.
#[test]
fn the_one_sided_sender_sets_cwr_and_the_original_does_not() {
    for (algorithm, flag) in [("odctcp(alpha=1,freeze=on)", "CWR"), ("dctcp(cwr=off)", "-CWR")] {
        let mut tcp = negotiated(algorithm, 10);
        tcp.fill_window();
        tcp.exchange("ack=6000 ECE", &format!("10000..11000 {flag}"));
    }
}

/// Kato, 5.2.2.
#[test]
fn the_one_sided_receiver_delays_the_acknowledgment_of_cwr() {
    let mut tcp = negotiated("odctcp", 10);
    tcp.exchange("0..1000 ecn=ce", "ack=1000 ECE");
    tcp.exchange("1000..2000 CWR", "");
    tcp.exchange("2000..3000", "ack=3000 -ECE");
}

/// RFC 3168, 6.1.1. A Linux peer would answer without ECN.
#[test]
fn the_syn_is_not_ecn_capable_even_if_every_other_packet_is() {
    let mut config = willing();
    config.algorithm = "odctcp".parse().unwrap();
    Script::connect(setup(config)).expect("SYN ECE CWR ecn=none");
}

/// Kato, 4.1 and 4.2.
#[test]
fn modified_dctcp_grows_during_a_reduction_and_marks_every_packet() {
    let mut tcp = negotiated("odctcp", 10);
    tcp.fill_window();
    tcp.answers(["ack=2000 ECE", "ack=4000"]);
    assert!(tcp.cwnd() > 10_000);
    tcp.exchange("FIN", "ack=1 ecn=ect0");
    // A loss in the marked window still halves it (RFC 8257, 3.5), so no new data follows.
    tcp.exchange("sack=5000..8000", "4000..5000 ecn=ect0");
    assert_eq!(tcp.cwnd(), 5000);
}
