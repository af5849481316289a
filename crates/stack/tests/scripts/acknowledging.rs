//! Where received data goes, and when it is acknowledged (RFC 9293, 3.8.6.3; RFC 5681, 4.2).

use std::time::Duration;

use crate::harness::*;

#[test]
fn every_second_segment_is_acknowledged_and_a_lone_one_after_the_delay() {
    let mut tcp = Script::established(plain());
    tcp.exchange("0..1000", "");
    tcp.exchange("1000..2000", "ack=2000");
    tcp.receive("2000..3000");
    tcp.expect_after(40, "ack=3000");
    assert_eq!(tcp.connection.poll_timeout(), None);
}

#[test]
fn the_delay_can_be_nothing_but_always_is_less_than_half_a_second() {
    for (setting, delay) in [(0, 0), (9_000, 499)] {
        let mut tcp = Script::established(config(|c| c.ack_delay = Duration::from_millis(setting)));
        tcp.receive("0..1000");
        if delay > 0 {
            tcp.wait(delay);
        }
        tcp.expect("ack=1000");
    }
}

#[test]
fn a_reply_carries_the_delayed_acknowledgment() {
    let mut tcp = Script::established(plain());
    tcp.receive("0..1000");
    tcp.write(50);
    tcp.expect("0..50 PSH ack=1000");
    tcp.wait(RTT);
}

#[test]
fn data_beyond_a_gap_or_filling_one_is_acknowledged_at_once() {
    let mut tcp = Script::established_with(plain(), "");
    tcp.exchange("2000..3000", "ack=0 -sack");
    tcp.exchange("0..1000", "ack=1000 -sack");
    tcp.exchange("1000..2000", "ack=3000");
}

/// RFC 5681, 2: an ACK with data does not count as a duplicate.
#[test]
fn a_duplicate_acknowledgment_goes_alone_even_when_data_is_ready() {
    let mut tcp = Script::established(plain());
    tcp.fill_window();
    tcp.exchange("1000..2000 ack=1000", "seq=10000 ack=0 sack=1000..2000; 10000..12000 -sack");
}

/// RFC 9293, 3.10.7.4, first and seventh steps.
#[test]
fn only_new_bytes_within_the_window_are_placed() {
    let mut tcp = Script::established(config(|c| c.receive_buffer = Some(3000)));
    let mut place = |text| {
        let placement = tcp.receive(text);
        tcp.skip();
        placement.map(|placed| (placed.skip, placed.offset..placed.offset + u64::from(placed.len)))
    };
    assert_eq!(place("0..1000"), Some((0, 0..1000)));
    assert_eq!(place("0..1000"), None);
    assert_eq!(place("600..1600"), Some((400, 1000..1600)));
    assert_eq!(place("2500..3500"), Some((0, 2500..3000)));
    assert_eq!(place("2500..3000"), None);
    assert_eq!(place("3000..4000"), None);
    assert_eq!(place("1600..2500 URG"), Some((0, 1600..2500)));
    assert_eq!(tcp.connection.received(), 3000);
}

/// RFC 9293, 3.4.
#[test]
fn offsets_count_on_when_sequence_numbers_come_round_again() {
    let mut tcp = Script::established_with(plain(), "wscale=7");
    let mut offset = 0;
    while offset < 5 << 30 {
        let placement = tcp.receive(&format!("{offset}..{}", offset + 30_000));
        assert_eq!(placement.map(|placed| (placed.offset, placed.len)), Some((offset, 30_000)));
        tcp.skip();
        tcp.read(30_000);
        tcp.skip();
        offset += 30_000;
    }
}
