//! Timestamps and PAWS (RFC 7323).

use longhaul_stack::{Failure, State};

use crate::harness::*;

fn stamped() -> Script {
    Script::established_with(plain(), "sackok ts=0")
}

/// RFC 7323, 4.3, first example.
#[test]
fn a_delayed_acknowledgment_echoes_the_earliest_segment() {
    let mut tcp = stamped();
    tcp.receive("0..1000 ts=1");
    tcp.wait(5);
    tcp.exchange("1000..2000 ts=2", "ack=2000 ts=105 echo=1");
}

/// RFC 7323, 4.3, second example.
#[test]
fn the_echo_is_of_the_last_segment_that_advanced_the_window() {
    let mut tcp = stamped();
    tcp.receive("0..1000 ts=1");
    tcp.expect_after(40, "ack=1000 echo=1");
    tcp.exchange("2000..3000 ts=3", "ack=1000 echo=1");
    tcp.exchange("1000..2000 ts=2", "ack=3000 echo=2");
    tcp.exchange("4000..5000 ts=5", "ack=3000 echo=2");
    tcp.exchange("3000..4000 ts=4", "ack=5000 echo=4");
}

/// RFC 7323, 5.3. The peer's clock wraps at 16.
#[test]
fn a_segment_from_an_earlier_time_is_dropped_and_answered() {
    let mut tcp = stamped();
    tcp.receive("ts=20");
    tcp.exchange("0..1000 ts=10", "ack=0 echo=20");
    assert_eq!(tcp.connection.received(), 0);
    tcp.receive("0..1000 ts=20");
    assert_eq!(tcp.connection.received(), 1000);
}

/// RFC 7323, 5.3, R2 and R3.
#[test]
fn a_segment_outside_the_window_cannot_push_the_clock_ahead() {
    let mut tcp = stamped();
    tcp.exchange("seq=-5000 ts=1000000", "echo=0");
    tcp.exchange("ack=5000 ts=1000000", "echo=0");
    tcp.exchange("FIN ack=0 ts=1", "ack=1 echo=1");
}

/// RFC 7323, 5.3, R2 and R3.
#[test]
fn a_segment_that_counts_only_for_its_ack_cannot_push_the_clock_ahead() {
    let mut tcp = stamped();
    tcp.receive("0..1000 ts=1");
    tcp.expect_after(40, "ack=1000");
    tcp.write(100);
    tcp.expect("0..100");
    tcp.exchange("0..1 ack=100 ts=1000000", "echo=1");
    assert_eq!(tcp.connection.acknowledged(), 100);
    tcp.exchange("FIN seq=1000 ts=2", "ack=1001 echo=2");
}

/// RFC 7323, 5.2.
#[test]
fn a_reset_is_exempt() {
    let mut tcp = stamped();
    tcp.receive("RST seq=0 ts=-100");
    assert_eq!(tcp.connection.failure(), Some(Failure::Reset));
}

/// RFC 7323, 5.5.
/// A clock in microseconds turns half its circle in 2,147 s.
#[test]
fn the_peers_clock_is_forgotten_once_it_can_have_wrapped() {
    let mut tcp = stamped();
    tcp.wait(2_147_000);
    tcp.exchange("FIN seq=0 ts=-100", "ack=0 echo=0");
    tcp.wait(1_000);
    tcp.exchange("FIN seq=0 ts=-100", "ack=1 echo=-100");
}

/// A departure from RFC 7323, 3.2.
#[test]
fn a_final_ack_without_a_timestamp_is_accepted() {
    let mut tcp = Script::accept(setup(plain()), "SYN ts=5");
    tcp.expect("SYN echo=5");
    tcp.receive("ack=0");
    assert_eq!(tcp.connection.state(), State::Established);
}

/// RFC 7323, 3.2.
#[test]
fn timestamps_that_were_not_negotiated_are_ignored() {
    let mut tcp = Script::established(plain());
    tcp.receive("0..1000 ts=50");
    tcp.exchange("1000..2000 ts=1", "ack=2000 -ts");
}
