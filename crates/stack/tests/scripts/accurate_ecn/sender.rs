//! What we make of the peer's feedback.

use super::*;

/// The marked bytes that a controller hears of for each of `acks`, with 60 segments in flight.
fn marked(syn_ack: &str, acks: &[&str]) -> Vec<u64> {
    let recorder = Recorder::default();
    let mut config = accurate("reno");
    (config.algorithm, config.initial_window) = (recorder.algorithm(), 60);
    let mut tcp = client(config, syn_ack);
    tcp.send_flight(60_000);
    tcp.answers(acks);
    recorder.acks().iter().map(|ack| ack.marked).collect()
}

fn sending() -> Script {
    let mut tcp = client(accurate("reno"), "acc0=1,0,1");
    tcp.fill_window();
    tcp
}

/// 3.1.5: CWR is a bit of our own counter, and no answer to the peer's.
#[test]
fn a_rise_of_the_counter_halves_the_window_once_and_sets_no_cwr() {
    let mut tcp = sending();
    assert_eq!(tcp.answers(["ack=2000 ace=6", "ack=4000 ace=7"]), ". .");
    tcp.exchange("ack=6000 ace=7", "10000..11000 ace=5 ecn=ect0");
    tcp.answers(["ack=11000 ace=7"]);
    assert_eq!((tcp.ssthresh(), tcp.connection.counters().ecn_events), (Some(5000), 1));
}

/// A.1.
#[test]
fn the_option_gives_exact_bytes_in_either_order_across_a_cycle_of_the_ace_field() {
    let acks = [
        "ack=2000 ace=6 acc0=1701,300",
        "ack=22000 ace=6 acc0=13701,8300,1",
        "ack=42000 ace=6 acc1=1,8300",
        "sack=43000..44000 ace=7 acc1=1,9300",
    ];
    assert_eq!(marked("", &acks), [300, 8000, 0, 1000]);
}

/// A.1.
#[test]
fn the_byte_counter_wraps_at_24_bits() {
    let mut config = accurate("reno");
    let recorder = Recorder::default();
    config.algorithm = recorder.algorithm();
    let mut tcp = client(config, "");
    tcp.write(PLENTY);
    tcp.skip();
    let (mut acknowledged, mut total) = (0, 0);
    for packets in 6.. {
        let marked = (tcp.connection.sent() - acknowledged) - 1;
        (acknowledged, total) = (tcp.connection.sent(), total + marked);
        tcp.answers([format!(
            "ack={acknowledged} ace={} acc0=9,{}",
            packets % 8,
            total % (1 << 24)
        )]);
        if total > 1 << 24 {
            break;
        }
    }
    assert_eq!(recorder.acks().iter().map(|ack| ack.marked).sum::<u64>(), total);
}

/// A.2.1 and A.3.
#[test]
fn without_the_option_lost_acks_are_taken_to_have_hidden_a_cycle() {
    assert_eq!(marked("", &["ack=2000 ace=6", "ack=11000 ace=0"]), [1000, 2000]);
    assert_eq!(marked("", &["ack=2000 ace=6", "ack=12000 ace=0"]), [1000, 10_000]);
    assert_eq!(marked("", &["ack=2000 ace=5", "ack=11000 ace=5"]), [0, 8000]);
}

/// A.2.1.
#[test]
fn a_peer_that_always_stretches_its_acks_is_not_taken_to_be_marked() {
    let acks = ["ack=16000 ace=5", "ack=32000 ace=6", "ack=52000 ace=2"];
    assert_eq!(marked("", &acks), [0, 1000, 20_000]);
}

/// 3.2.3.2.5.
#[test]
fn a_later_option_corrects_estimates_and_counts_nothing_twice() {
    let (first, second) = ("ack=2000 ace=5 acc0=2001,0", "ack=12000 ace=6");
    for (bytes, expected) in [(1000, 0), (400, 0), (9000, 8000)] {
        let third = format!("ack=22000 ace=6 acc0=9,{bytes}");
        let fourth = format!("ack=24000 ace=7 acc0=9,{}", bytes + 1000);
        assert_eq!(marked("", &[first, second, &third, &fourth]), [0, 1000, expected, 1000]);
    }
}

#[test]
fn bytes_that_are_reported_marked_before_they_are_acknowledged_are_not_lost() {
    let acks = ["ack=1000 ace=0 acc0=1,3000", "ack=5000 ace=0 acc0=2001,3000"];
    assert_eq!(marked("", &acks), [1000, 2000]);
}

/// 3.2.2.2.
#[test]
fn overtaken_acks_and_copies_of_the_handshakes_do_not_move_the_counters() {
    let acks = [
        "ack=0 ace=2",
        "ack=4000 ace=6 acc0=3001,1000",
        "ack=2000 ace=5 acc0=2001,0",
        "ack=4000 sack=9000..10000 ace=5 acc0=2001,0",
        "ack=6000 ace=6",
    ];
    // The copy counts as a duplicate ACK, so the controller hears of it.
    assert_eq!(marked("", &acks), [0, 1000, 0, 0]);
}

#[test]
fn marks_on_our_acks_do_not_count_against_later_data() {
    let mut tcp = client(accurate("reno"), "");
    tcp.answers(["0..1000 ace=5", "1000..2000 ace=7"]);
    tcp.send_flight(4000);
    tcp.answers(["ack=2000 ace=7"]);
    assert_eq!(tcp.ssthresh(), None);
}

/// 3.2.3.2.4.
#[test]
fn a_zeroed_option_is_ignored_in_favour_of_the_ace_field() {
    assert_eq!(marked("acc0=0,0,0", &["ack=2000 ace=6 acc0=0,0,0"]), [1000]);
}

/// 3.2.3.2.5.
#[test]
fn marked_bytes_under_an_ace_field_that_never_moves_end_ect() {
    let mut tcp = sending();
    for step in 1..=4 {
        assert_eq!(status(&tcp), (true, true));
        tcp.answers([format!("ack={} ace=0 acc0=9,{}", step * 2000, step * 1000)]);
    }
    assert_eq!((status(&tcp), tcp.ssthresh()), ((false, true), Some(5000)));
}

/// A.4.
#[test]
fn data_that_all_arrives_without_ect_ends_ect() {
    let mut tcp = sending();
    tcp.exchange("ack=1000 ace=5 acc0=1,0", "10000..12000 ecn=ect0");
    tcp.exchange("ack=2000 ace=5 acc0=1,0", "12000..14000 ecn=none");
}

/// 3.2.2.3.
#[test]
fn a_path_that_marks_everything_from_the_start_is_ignored_unless_dctcp_expects_that() {
    for (algorithm, syn_ack, outcome) in
        [("reno", 2, (false, false)), ("dctcp", 4, (true, true)), ("dctcp", 2, (false, false))]
    {
        let mut config = accurate(algorithm);
        config.initial_window = 20;
        let mut tcp = Script::established_with(config, &format!("ace={syn_ack}"));
        tcp.send_flight(20_000);
        tcp.answers((1..=16).map(|n| format!("ack={} ace={}", n * 1000, (5 + n) % 8)));
        assert_eq!(status(&tcp), outcome, "{algorithm}");
    }
}

/// 3.2.2.5.1: they can be ACKs of ACKs only if our ACKs are ECN-capable.
#[test]
fn acks_of_marked_acks_are_not_duplicates() {
    for (algorithm, retransmits) in [("odctcp", 0), ("reno", 1)] {
        let mut tcp = Script::established_with(accurate(algorithm), "ace=2 sackok");
        tcp.send_flight(6000);
        tcp.answers(["ack=1000 ace=5", "ace=0", "ace=3", "ace=6"]);
        assert_eq!(tcp.connection.counters().retransmits, retransmits, "{algorithm}");
    }
}
