//! The feedback that we give.

use super::*;

fn receiver() -> Script {
    client(accurate("reno"), "")
}

/// Receives the segments numbered `segments` as one.
fn merged(tcp: &mut Script, segments: std::ops::Range<u64>, words: &str) {
    let texts: Vec<_> =
        segments.map(|n| format!("{}..{} {words}", n * MSS, (n + 1) * MSS)).collect();
    tcp.receive_merged(&texts.iter().map(String::as_str).collect::<Vec<_>>());
}

/// 3.2 and 3.2.2.5.1.
#[test]
fn the_first_mark_is_acknowledged_at_once_and_then_every_second() {
    let mut tcp = receiver();
    tcp.exchange("0..1000 ecn=ce", "ack=1000 ace=6 acc0=1,1000");
    tcp.receive("1000..1500 ecn=ce");
    tcp.exchange("1500..2000 ecn=ce", "ack=2000 ace=0 acc0=1,2000");
    merged(&mut tcp, 2..4, "ecn=ect0 CWR");
    tcp.expect("ack=4000 ace=0 acc0=2001,2000");
}

/// 3.2.2.5.1.
#[test]
fn every_third_marked_ack_is_acknowledged_without_sack_blocks() {
    let mut tcp = receiver();
    tcp.exchange("1000..2000 ecn=ect0", "sack=1000..2000");
    assert_eq!(tcp.answers(["ecn=ce", "ecn=ce"]), ". .");
    tcp.exchange("ecn=ce", "ace=0 -sack");
}

/// 3.2.2.5.1: the peer's answers to marked ACKs would pass for duplicates.
#[test]
fn acks_are_ecn_capable_only_with_sack() {
    for (words, codepoint) in [("ace=4 sackok", "ect0"), ("ace=4", "none")] {
        let mut tcp = Script::established_with(accurate("odctcp"), words);
        tcp.exchange("FIN", &format!("ecn={codepoint}"));
    }
}

/// 3.2.
#[test]
fn a_mark_on_an_unacceptable_segment_does_not_count() {
    receiver().exchange("900000..900500 ecn=ce", "ace=5");
}

/// 3.2.2.5.1: one ACK for sixteen marks would show none.
#[test]
fn merged_marks_are_acknowledged_in_steps_that_the_ace_field_can_show() {
    let mut tcp = receiver();
    merged(&mut tcp, 0..16, "ecn=ce");
    tcp.expect(
        "ack=5000 ace=2 acc0=1,5000; ack=10000 ace=7 acc0=1,10000; ack=15000 ace=4 acc0=1,15000;
         ack=16000 ace=5 acc0=1,16000",
    );
    merged(&mut tcp, 16..32, "ecn=ect0");
    tcp.expect("ack=32000 ace=5 acc0=16001,16000");
    merged(&mut tcp, 33..40, "ecn=ce");
    tcp.expect("ack=32000 sack=33000..40000 ace=4 acc0=16001,23000");
}

/// 3.2.3.3.
#[test]
fn the_option_has_the_order_and_length_that_the_codepoints_need() {
    let mut tcp = receiver();
    merged(&mut tcp, 0..2, "ecn=ect1");
    tcp.expect("acc1=2001,0");
    merged(&mut tcp, 2..4, "ecn=ect0");
    tcp.expect("acc0=2001,0,2001");
}

/// 3.2.3.3.
#[test]
fn new_marks_displace_a_third_sack_block_but_never_a_second() {
    let mut tcp = client(accurate("reno"), "ts=0");
    tcp.answers(["1000..2000 ts=1 ecn=ect0", "3000..4000 ts=1 ecn=ect0"]);
    tcp.exchange("5000..6000 ts=1 ecn=ect0", "sack=5000..6000,3000..4000,1000..2000 -acc0");
    tcp.exchange("7000..8000 ts=1 ecn=ce", "sack=7000..8000,5000..6000 acc0=3001,1000");
    tcp.answers(["8000..9000 ts=1 ecn=ect0", "9000..10000 ts=1 ecn=ect1"]);
    tcp.exchange("10000..11000 ts=1 ecn=ce", "sack=7000..11000,5000..6000,3000..4000 -acc0 -acc1");
}

/// 3.1.5 and 3.3.4.
#[test]
fn every_segment_of_a_burst_has_the_same_counter_and_a_bare_ack_has_the_bytes() {
    let mut tcp = receiver();
    tcp.fill_window();
    tcp.exchange("0..10 ecn=ce ack=2000 ace=5", "ace=6 acc0=1,10; 10000..14000 ace=6 -acc0");
}

/// 3.2.3.2.2.
#[test]
fn the_option_is_given_up_when_acknowledged_data_keeps_coming_back() {
    let mut tcp = receiver();
    tcp.exchange("0..1000 ecn=ce", "acc0=1,1000");
    tcp.exchange("0..1000", "acc0=1,1000");
    tcp.exchange("0..1000", "ace=6 -acc0");
    tcp.exchange("1000..2000 ecn=ce FIN", "ace=7 -acc0");
}

/// 3.2.3.2.2.
#[test]
fn the_first_data_is_sent_again_without_the_option() {
    let mut tcp = receiver();
    tcp.write(100);
    tcp.expect("0..100 acc0=1,0");
    while tcp.connection.counters().retransmits == 0 {
        tcp.wait(1);
    }
    tcp.expect("0..100 ace=5 -acc0");
}
