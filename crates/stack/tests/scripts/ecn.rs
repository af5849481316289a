//! Explicit Congestion Notification: classic (RFC 3168), DCTCP (RFC 8257), and the one-sided DCTCP
//! of Kato's thesis.

use longhaul_stack::{Config, Connection, Shortfall};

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
    for (answer, codepoint) in
        [("ECE", "ect0"), ("", "none"), ("ECE CWR", "none"), ("AE ECE", "ect0")]
    {
        let mut tcp = Script::connect(setup(willing()));
        tcp.expect("SYN ECE CWR ecn=none");
        tcp.write(100);
        tcp.exchange(&format!("SYN ack=0 {answer}"), &format!("0..100 ecn={codepoint}"));
    }
}

#[test]
fn a_syn_that_meets_an_old_connection_does_not_count_as_unanswered() {
    let mut tcp = Script::connect(setup(willing()));
    tcp.expect("SYN ECE CWR");
    tcp.exchange("ack=5000", "RST seq=5000");
    tcp.expect_after(10, "SYN ECE CWR ecn=none");
    tcp.write(100);
    tcp.exchange("SYN ack=0 ECE", "0..100 ecn=ect0");
}

/// RFC 3168, 6.1.1.
#[test]
fn a_passive_open_agrees_only_if_willing_and_asked_with_both_flags() {
    Script::accept(setup(willing()), "SYN ECE CWR").expect("SYN ECE -CWR ecn=none");
    Script::accept(setup(willing()), "SYN AE ECE CWR").expect("SYN ace=1");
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
    tcp.exchange("0..1000 ecn=ce", "ack=1000 ECE");
    tcp.receive("1000..2000 ecn=ect0");
    tcp.exchange("2000..3000 ecn=ect1", "ack=3000 ECE");
    tcp.exchange("3000..4000 CWR ecn=ce", "ack=4000 ECE");
    tcp.exchange("4000..5000 CWR ecn=ect0", "ack=5000 -ECE");
}

/// RFC 3168, 6.1.3. Some senders put CWR on whatever packet leaves next.
#[test]
fn cwr_on_a_bare_ack_ends_the_echo() {
    let mut tcp = negotiated("reno", 10);
    tcp.exchange("0..1000 ecn=ce", "ack=1000 ECE");
    tcp.exchange("CWR", "");
    tcp.receive_merged(&["1000..2000 ecn=ect0", "2000..3000 ecn=ect0"]);
    tcp.expect("ack=3000 -ECE");
}

/// As in Linux. The sender's cwnd may be one segment.
#[test]
fn a_first_mark_a_cwr_and_a_retransmission_are_acknowledged_at_once() {
    for algorithm in ["reno", "dctcp"] {
        let mut tcp = negotiated(algorithm, 10);
        tcp.exchange("0..1000 ecn=ce", "ack=1000 ECE");
        tcp.exchange("1000..2000 ecn=ce CWR", "ack=2000 ECE");
        tcp.exchange("2000..3000 ecn=ect0 CWR", "ack=3000 -ECE");
        tcp.exchange("3000..4000 ecn=none", "ack=4000");
        tcp.exchange("4000..5000 ecn=none", "");
    }
}

/// RFC 3168, 6.1.3 echoes marks on data only; RFC 8257, 3.6.
#[test]
fn marks_on_a_syn_a_syn_ack_or_a_bare_ack_are_not_echoed() {
    for algorithm in ["reno", "dctcp"] {
        let mut config = willing();
        config.algorithm = algorithm.parse().unwrap();
        let mut server = Script::accept(setup(config.clone()), "SYN ECE CWR ecn=ce");
        server.expect("SYN ECE -CWR");
        for mut tcp in [server, Script::established_with(config, "ECE ecn=ce")] {
            tcp.receive("ack=0 ecn=ce");
            tcp.write(100);
            tcp.expect("0..100 -ECE -CWR ecn=ect0");
        }
    }
}

#[test]
fn an_echo_that_later_acks_have_overtaken_is_no_signal() {
    let mut tcp = negotiated("reno", 10);
    tcp.send_flight(10_000);
    tcp.receive_batch(&["ack=4000", "ack=2000 ECE"]);
    assert_eq!(tcp.ssthresh(), None);
}

/// RFC 3168, 6.1.1: having once asked for ECN, a host stays bound to react.
#[test]
fn echoes_are_heeded_even_after_a_fallback() {
    let mut tcp = Script::connect(setup(willing()));
    tcp.expect("SYN ECE CWR");
    tcp.expect_after(1_000, "SYN -ECE -CWR");
    tcp.exchange("SYN ack=0 ECE mss=1000", "ack=0");
    tcp.fill_window();
    tcp.exchange("ack=6000 ECE", "10000..11000 CWR ecn=none");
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
    tcp.exchange("1000..2000 CWR ecn=ect0", "");
    tcp.exchange("2000..3000 ecn=ect0", "ack=3000 -ECE");
}

/// RFC 8257, 3.6. A plain Linux listener would answer an ECN-capable SYN without ECN.
#[test]
fn dctcps_syn_is_ecn_capable_only_once_a_queue_may_have_dropped_it() {
    for algorithm in ["dctcp", "odctcp"] {
        let repeated = || {
            let mut tcp =
                Script::connect(setup(config(|c| c.algorithm = algorithm.parse().unwrap())));
            tcp.expect("SYN ECE CWR ecn=none");
            tcp.expect_after(1_000, "SYN ECE CWR ecn=ect0");
            tcp
        };
        repeated().expect_after(2_000, "SYN -ECE -CWR ecn=none");
        for (answer, shortfall) in [("ECE", None), ("", Some(Shortfall::EcnUnanswered))] {
            let mut tcp = repeated();
            tcp.exchange(&format!("SYN ack=0 {answer}"), "ack=0");
            assert_eq!(tcp.connection.shortfalls().next(), shortfall);
        }
    }
}

/// RFC 8257, 3.6; RFC 3168, 6.1.1.
#[test]
fn only_dctcps_syn_ack_and_reset_are_ecn_capable_and_only_if_the_peer_asked() {
    for (algorithm, flags, codepoint) in
        [("dctcp", "ECE CWR", "ect0"), ("dctcp", "", "none"), ("reno", "ECE CWR", "none")]
    {
        let mut config = willing();
        config.algorithm = algorithm.parse().unwrap();
        let mut tcp = Script::accept(setup(config), &format!("SYN {flags}"));
        tcp.expect(&format!("SYN ecn={codepoint}"));
        tcp.receive("ack=0");
        tcp.act(Connection::abort);
        tcp.expect(&format!("RST ecn={codepoint}"));
    }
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
