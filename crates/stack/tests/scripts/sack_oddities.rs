//! Peers and middleboxes that agree to SACK and then get it wrong.

use longhaul_stack::LossDetection::{RackTlp, Sack};

use crate::harness::*;

/// Nothing, as when the blocks are stripped; and blocks in another sequence space, as behind a
/// firewall that randomises sequence numbers and overlooks the option.
const USELESS_BLOCKS: [&str; 3] = ["", "sack=900001000..900004000", "sack=-900004000..-900001000"];

#[test]
fn duplicate_acks_without_usable_blocks_are_counted() {
    for detection in [RackTlp, Sack] {
        for blocks in USELESS_BLOCKS {
            let mut tcp = Script::established(sender(detection, 10));
            tcp.fill_window();
            let duplicates = vec![format!("ack=0 {blocks}"); 8];
            assert_eq!(tcp.answers(duplicates), "N N R . N . N .", "{detection:?} {blocks}");
            tcp.wait(RTT);
            // A partial ACK shows the next hole, and no more than that.
            assert_eq!(tcp.answers([format!("ack=4000 {blocks}")]).matches('R').count(), 1);
            tcp.wait(RTT);
            tcp.answers(["ack=14000"]);
            let counters = tcp.connection.counters();
            assert_eq!((counters.retransmits, counters.timeouts, tcp.cwnd()), (2, 0, 5000));
        }
    }
}

#[test]
fn blocks_from_another_sequence_space_are_no_d_sacks_on_a_long_connection() {
    let mut tcp = Script::established(plain());
    let start: u64 = 10_000_000;
    tcp.connection.write(start);
    while tcp.connection.acknowledged() < start {
        while tcp.connection.poll_transmit(tcp.now, u32::MAX).is_some() {}
        let ack = segment(&format!("ack={}", tcp.connection.sent()));
        tcp.connection.handle_segment(tcp.now, 0, &ack);
    }
    tcp.write(5000);
    tcp.skip();
    assert_eq!(tcp.answers(vec![format!("ack={start} sack=1000..2000"); 3]), ". . R");
    assert_eq!(tcp.connection.counters().duplicate_sacks, 0);
}

/// Such a peer sends them for other reasons, as when it answers a segment that it discards.
#[test]
fn bare_duplicates_from_a_peer_whose_sacks_work_count_only_after_a_timeout() {
    let mut tcp = Script::established(sender(Sack, 10));
    tcp.send_flight(2000);
    tcp.answers(["sack=1000..2000", "ack=2000"]);
    tcp.send_flight(5000);
    assert_eq!(tcp.answers(["ack=2000"; 4]), ". . . .");
    tcp.expect_after(RTO - RTT, "2000..3000");
    tcp.wait(RTT);
    tcp.receive("ack=7000");
    tcp.write(PLENTY);
    tcp.skip();
    tcp.wait(RTT);
    tcp.answers(["ack=9000"]);
    assert_eq!(tcp.answers(["ack=9000"; 3]), "N N R");
}

#[test]
fn the_first_real_block_ends_the_counting() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    assert_eq!(tcp.answers(["ack=0", "ack=0", "sack=1000..2000", "ack=0"]), ". . . .");
    assert_eq!(tcp.connection.info().in_flight, 9000);
}

#[test]
fn d_sacks_for_what_the_network_duplicated_are_no_sign_of_loss() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(10_000);
    tcp.receive("ack=3000");
    assert_eq!(tcp.answers(["sack=0..1000", "sack=1000..2000", "sack=2000..3000"]), ". . .");
}

#[test]
fn a_probes_verdict_does_not_make_partial_acks_of_the_next_flights() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(4000);
    tcp.answers(["ack=0", "ack=3000"]);
    tcp.expect_after(RTO, "3000..4000");
    tcp.wait(RTT);
    tcp.receive("ack=4000");
    tcp.send_flight(4000);
    assert_eq!(tcp.answers(["ack=5000", "ack=6000", "ack=8000"]), ". . .");
    assert_eq!(tcp.connection.counters().congestion_events, 1);
}

/// A receiver that held the byte at SND.UNA would have acknowledged it.
#[test]
fn a_block_that_covers_snd_una_is_ignored() {
    for ack in ["sack=2000..6000", "sack=1000..6000", "ack=0 sack=1000..6000"] {
        let mut tcp = Script::established(plain());
        tcp.send_flight(10_000);
        tcp.receive("ack=2000");
        // With a new window, so that it is no duplicate ACK.
        tcp.receive(&format!("{ack} win=60000"));
        assert_eq!(tcp.connection.info().in_flight, 8000, "{ack}");
    }
}

/// The first of four segments was repaired, and the ACK of it stops short of the SACKed rest.
fn seemingly_reneged() -> Script {
    let mut tcp = Script::established(plain());
    tcp.send_flight(4000);
    tcp.exchange("ack=0 sack=1000..4000", "0..1000");
    tcp.wait(RTT);
    tcp.receive("ack=1000");
    tcp
}

/// RFC 2018, 8.
#[test]
fn data_that_the_receiver_sacked_and_then_discarded_is_sent_again_after_half_a_round_trip() {
    let mut tcp = seemingly_reneged();
    tcp.expect_after(RTT / 2, "1000..2000");
    tcp.wait(RTT);
    tcp.exchange("ack=2000", "2000..4000");
}

#[test]
fn a_receiver_that_acknowledges_its_queue_in_pieces_has_not_reneged() {
    let mut tcp = seemingly_reneged();
    for ack in ["ack=2000", "ack=3000", "ack=4000"] {
        tcp.wait(RTT / 2 - 1);
        tcp.receive(ack);
    }
    assert_eq!(tcp.connection.counters().timeouts, 0);
}

/// RFC 8985, 6.2, step 4 has any D-SACK widen it, but these say nothing of reordering.
#[test]
fn a_d_sack_for_a_tail_probe_or_a_network_duplicate_leaves_the_reordering_window_alone() {
    for is_probed in [false, true] {
        let mut tcp = Script::established(plain());
        tcp.send_flight(2000);
        if is_probed {
            tcp.expect_after(RTT, "1000..2000");
        }
        tcp.answers(["ack=2000", "sack=1000..2000"]);
        tcp.send_flight(2000);
        tcp.receive("sack=3000..4000");
        tcp.expect_after(RTT / 4, "2000..3000");
    }
}

/// Unlike RFC 5681's duplicates, they may come with data or a new window (RFC 6675, 2).
#[test]
fn blocks_count_on_data_and_on_window_updates() {
    for detection in [RackTlp, Sack] {
        for words in [["0..10", "10..20", "20..30"], ["win=60000", "win=61000", "win=62000"]] {
            let mut tcp = Script::established(sender(detection, 10));
            tcp.send_flight(10_000);
            tcp.answers(sacks(0, 1..4).zip(words).map(|(ack, word)| format!("{ack} {word}")));
            assert_eq!(tcp.connection.counters().retransmits, 1, "{detection:?} {words:?}");
        }
    }
}

#[test]
fn blocks_may_be_unmerged_unordered_or_given_only_once() {
    for acks in [
        &["sack=1000..2000,2000..3000,3000..4000"][..],
        &["sack=2000..3000,3000..4000,1000..2000"],
        &["sack=1000..3000,2000..4000,2000..4000"],
        &["sack=1000..2000", "sack=2000..3000", "sack=3000..4000"],
    ] {
        let mut tcp = Script::established(plain());
        tcp.send_flight(4000);
        tcp.receive_batch(acks);
        tcp.expect("0..1000");
        assert_eq!(tcp.connection.info().in_flight, 1000, "{acks:?}");
    }
}

#[test]
fn behind_a_middlebox_that_splits_segments_only_the_missing_part_is_sent_again() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(5000);
    tcp.exchange("ack=536 sack=1000..5000", "536..1000");
}

/// Linux counts a FIN beyond a hole into its block. Other receivers leave it out, or discard it.
#[test]
fn a_fin_beyond_a_hole_is_sent_again_only_if_the_peer_did_not_keep_it() {
    for (right_edge, ack, repeated) in [(5001, 5001, ""), (5000, 5001, ""), (5000, 5000, "FIN")] {
        let mut tcp = Script::established(plain());
        tcp.act(|connection| {
            connection.write(5000);
            connection.shutdown();
        });
        tcp.skip();
        tcp.wait(RTT);
        tcp.exchange(&format!("ack=0 sack=1000..{right_edge}"), "0..1000");
        tcp.wait(RTT);
        tcp.exchange(&format!("ack={ack}"), repeated);
    }
}
