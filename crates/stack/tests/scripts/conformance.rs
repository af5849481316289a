//! Requirements of RFC 9293 that no other script shows. `docs/conformance.md` has them all.

use std::time::Duration;

use longhaul_stack::{Failure, Keepalive};

use crate::harness::*;

#[test]
fn a_window_with_its_highest_bit_set_is_large() {
    let tcp = Script::established_with(plain(), "win=40000");
    assert_eq!(tcp.connection.info().peer_window, 40_000);
}

#[test]
fn only_the_last_segment_of_what_was_written_is_pushed() {
    let mut tcp = Script::established(plain());
    tcp.write(2500);
    tcp.expect("0..2000 -PSH; 2000..2500 PSH");
}

#[test]
fn only_a_syn_has_the_segment_size_and_on_other_segments_it_is_ignored() {
    let mut tcp = Script::established(plain());
    assert_eq!(tcp.receive("0..900 mss=500 wscale=3 sackok").map(|placed| placed.len), Some(900));
    tcp.write(1000);
    tcp.expect("0..1000 ack=900 -mss");
    tcp.exchange("FIN ack=1000", "ack=901 -mss");
}

#[test]
fn urgent_data_is_delivered_in_line() {
    let mut tcp = Script::established(plain());
    assert_eq!(tcp.receive("0..1000 URG").map(|placed| placed.len), Some(1000));
    tcp.exchange("1000..2000", "ack=2000");
}

#[test]
fn a_reset_after_a_simultaneous_open_refuses_the_connect() {
    let mut tcp = Script::connect(setup(plain()));
    tcp.expect("SYN");
    tcp.exchange("SYN", "SYN ack=0");
    tcp.receive("RST seq=0");
    assert_eq!(tcp.connection.failure(), Some(Failure::Refused));
}

#[test]
fn keepalives_can_be_turned_on_with_any_interval_and_off_again() {
    let mut tcp = Script::established(plain());
    let mut keepalive = Keepalive::default();
    keepalive.idle = Duration::from_secs(5);
    tcp.act(|connection| connection.set_keepalive(Some(keepalive)));
    tcp.expect_after(5000, "seq=-1");
    tcp.receive("ack=0");
    tcp.act(|connection| connection.set_keepalive(None));
    assert_eq!(tcp.connection.poll_timeout(), None);
}
