//! The blocks that a receiver reports: the examples of RFC 2018 and RFC 2883.

use std::time::Duration;

use crate::harness::*;

/// A receiver that acknowledges every segment, and has all data below `offset`.
fn at(offset: u64, options: &str) -> Script {
    let mut tcp = Script::established_with(config(|c| c.ack_delay = Duration::ZERO), options);
    tcp.exchange(&format!("0..{offset}"), &format!("ack={offset} -sack"));
    tcp
}

/// RFC 2018, 7, case 1.
#[test]
fn losing_the_last_segments_gives_no_blocks() {
    let mut tcp = at(5000, "sackok");
    for end in [5500, 6000, 6500, 7000] {
        tcp.exchange(&format!("{}..{end}", end - 500), &format!("ack={end} -sack"));
    }
}

/// RFC 2018, 7, case 2.
#[test]
fn losing_the_first_segment_gives_one_growing_block() {
    let mut tcp = at(5000, "sackok");
    for end in (6000..=9000).step_by(500) {
        tcp.exchange(&format!("{}..{end}", end - 500), &format!("ack=5000 sack=5500..{end}"));
    }
}

/// RFC 2018, 7, case 3.
#[test]
fn losing_every_other_segment_gives_the_latest_block_first() {
    let mut tcp = at(5000, "sackok");
    tcp.exchange("5000..5500", "ack=5500 -sack");
    tcp.exchange("6000..6500", "ack=5500 sack=6000..6500");
    tcp.exchange("7000..7500", "ack=5500 sack=7000..7500,6000..6500");
    tcp.exchange("8000..8500", "ack=5500 sack=8000..8500,7000..7500,6000..6500");
    tcp.exchange("6500..7000", "ack=5500 sack=6000..7500,8000..8500");
    tcp.exchange("5500..6000", "ack=7500 sack=8000..8500");
}

/// RFC 2018, 3.
#[test]
fn four_blocks_fit_or_three_beside_timestamps() {
    for (options, blocks) in
        [("sackok", "10..11,8..9,6..7,4..5"), ("sackok ts=0", "10..11,8..9,6..7")]
    {
        let mut tcp = at(1, options);
        tcp.answers(["2..3", "4..5", "6..7", "8..9"]);
        tcp.exchange("10..11", &format!("sack={blocks}"));
    }
}

/// RFC 2018, 4.
#[test]
fn a_peer_that_did_not_permit_blocks_gets_none() {
    let mut tcp = at(1000, "");
    tcp.exchange("2000..2500", "ack=1000 -sack");
    tcp.exchange("0..500", "ack=1000 -sack");
}

/// RFC 2883, 4.1.1, and the rule of 4 that a duplicate is reported once.
#[test]
fn a_duplicate_segment() {
    let mut tcp = at(4000, "sackok");
    tcp.exchange("3000..3500", "ack=4000 sack=3000..3500");
    tcp.exchange("4000..4500", "ack=4500 -sack");
}

/// RFC 2883, 4.1.2.
#[test]
fn a_duplicate_after_an_out_of_order_segment() {
    let mut tcp = at(4000, "sackok");
    tcp.exchange("4500..5000", "ack=4000 sack=4500..5000");
    tcp.exchange("3000..3500", "ack=4000 sack=3000..3500,4500..5000");
}

/// RFC 2883, 4.1.3.
#[test]
fn a_duplicate_of_an_out_of_order_segment() {
    let mut tcp = at(4000, "sackok");
    tcp.exchange("4500..5000", "ack=4000 sack=4500..5000");
    tcp.exchange("5000..5500", "ack=4000 sack=4500..5500");
    tcp.exchange("5000..5500", "ack=4000 sack=5000..5500,4500..5500");
}

/// RFC 2883, 4.2.1.
#[test]
fn a_segment_that_is_partly_a_duplicate() {
    let mut tcp = at(1000, "sackok");
    tcp.exchange("2000..2500", "ack=1000 sack=2000..2500");
    tcp.exchange("1000..1500", "ack=1500 sack=2000..2500");
    tcp.exchange("1000..2000", "ack=2500 sack=1000..1500");
}

/// RFC 2883, 4.2.2.
#[test]
fn two_duplicate_parts_below_the_cumulative_ack() {
    let mut tcp = at(1000, "sackok");
    tcp.exchange("3000..3500", "ack=1000 sack=3000..3500");
    tcp.exchange("1000..1500", "ack=1500 sack=3000..3500");
    tcp.exchange("2000..2500", "ack=1500 sack=2000..2500,3000..3500");
    tcp.exchange("1000..2500", "ack=2500 sack=1000..1500,3000..3500");
}

/// RFC 2883, 4.2.3.
#[test]
fn two_duplicate_parts_above_the_cumulative_ack() {
    let mut tcp = at(1000, "sackok");
    tcp.exchange("3500..4000", "ack=1000 sack=3500..4000");
    tcp.exchange("1500..2000", "ack=1000 sack=1500..2000,3500..4000");
    tcp.exchange("2500..3000", "ack=1000 sack=2500..3000,1500..2000,3500..4000");
    tcp.exchange("1500..3000", "ack=1000 sack=1500..2000,1500..3000,3500..4000");
}

/// RFC 2883, 5.2.
#[test]
fn a_needless_fast_retransmit_after_reordering() {
    let mut tcp = at(1000, "sackok");
    tcp.answers(["1500..2000", "2000..2500"]);
    tcp.exchange("2500..3000", "ack=1000 sack=1500..3000");
    tcp.exchange("1000..1500", "ack=3000 -sack");
    tcp.exchange("1000..1500", "ack=3000 sack=1000..1500");
}

/// RFC 2883, 5.4.
#[test]
fn needless_retransmissions_after_an_early_timeout() {
    let mut tcp = at(2500, "sackok");
    tcp.exchange("500..1000", "ack=2500 sack=500..1000");
    tcp.exchange("1000..1500", "ack=2500 sack=1000..1500");
}

#[test]
fn a_flood_of_tiny_ranges_is_refused_but_the_stream_still_advances() {
    let mut tcp = at(1, "sackok");
    let mut held = 0;
    for offset in (2..20_000).step_by(2) {
        held += u32::from(tcp.receive(&format!("{offset}..{}", offset + 1)).is_some());
        tcp.skip();
    }
    assert!(held < 500, "{held} ranges");
    tcp.exchange("1..20000", "ack=20000");
}
