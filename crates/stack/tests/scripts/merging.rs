//! Which received segments may be handled as one.

use crate::harness::*;

#[test]
fn only_consecutive_data_under_the_same_header_merges() {
    for (first, second, merges) in [
        ("0..1000", "1000..2000", true),
        ("0..1000", "1000..1500 PSH FIN", true),
        ("0..1000 ecn=ce ECE ts=1", "1000..2000 ecn=ce ECE ts=1", true),
        ("0..1000 ace=7 acc0=1,9", "1000..2000 ace=7 acc0=1,9", true),
        ("0..1000 ace=1", "1000..2000 ace=5", false),
        ("0..1000 acc0=1,9", "1000..2000 acc0=1,10", false),
        ("0..1000", "2000..3000", false),
        ("0..1000", "0..1000", false),
        ("0..1000 FIN", "1000..2000", false),
        ("0..1000", "1000..2000 RST", false),
        ("0..1000", "1000..2000 ack=5", false),
        ("0..1000", "1000..2000 win=5", false),
        ("0..1000 ts=1", "1000..2000 ts=2", false),
        ("0..1000 ecn=ect0", "1000..2000 ecn=ce", false),
        ("0..1000", "1000..2000 ECE", false),
        ("0..1000", "1000..2000 CWR", false),
        ("0..1000 CWR", "1000..2000", false),
        ("0..1000 sack=5..9", "1000..2000 sack=5..9", false),
        ("0..1000", "seq=1000", false),
        ("seq=0", "seq=0", false),
        ("0..65000", "65000..66000", false),
    ] {
        let mut merged = segment(first);
        assert_eq!(merged.merge(&segment(second)), merges, "`{first}` and `{second}`");
        assert_eq!(merged == segment(first), !merges);
    }
}

#[test]
fn merged_segments_are_placed_and_acknowledged_at_once() {
    let mut tcp = Script::established(plain());
    let placement = tcp.receive_merged(&["0..1000", "1000..2000", "2000..3000"]).unwrap();
    assert_eq!((placement.offset, placement.len), (0, 3000));
    tcp.expect("ack=3000");
    tcp.receive_merged(&["3000..4000", "4000..4500 FIN"]);
    tcp.expect("ack=4501");
}

/// RFC 5681, 4.2: a sender without SACK counts the duplicates.
#[test]
fn merged_segments_beyond_a_gap_get_a_duplicate_ack_each_unless_sack_tells_all() {
    let beyond_gap = ["1000..2000", "2000..3000", "3000..4000"];
    let mut tcp = Script::established_with(plain(), "");
    tcp.receive_merged(&beyond_gap);
    tcp.expect("ack=0; ack=0; ack=0");

    let mut tcp = Script::established(plain());
    tcp.receive_merged(&beyond_gap);
    tcp.expect("ack=0 sack=1000..4000");
}
