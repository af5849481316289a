//! FINs and TIME-WAIT (RFC 9293, 3.6).

use longhaul_stack::{Failure, State};

use crate::harness::*;

fn in_time_wait(options: &str, fin: &str) -> Script {
    let mut tcp = Script::established_with(plain(), options);
    tcp.shutdown();
    tcp.expect("FIN seq=0");
    tcp.exchange(&format!("FIN ack=1 {fin}"), "seq=1 ack=1");
    assert_eq!(tcp.connection.state(), State::TimeWait);
    tcp
}

#[track_caller]
fn assert_closes_after(tcp: &mut Script, millis: u64) {
    tcp.wait(millis - 1);
    assert_ne!(tcp.connection.state(), State::Closed);
    tcp.wait(1);
    assert_eq!((tcp.connection.state(), tcp.connection.failure()), (State::Closed, None));
}

/// RFC 9293, 3.6, figure 12, and 3.6.1.
#[test]
fn the_side_that_closes_first_goes_on_receiving_and_then_waits() {
    let mut tcp = Script::established(plain());
    tcp.shutdown();
    tcp.expect("FIN seq=0");
    assert_eq!(tcp.connection.state(), State::FinWait1);
    tcp.receive("ack=1");
    tcp.wait(3_600_000);
    assert_eq!(tcp.connection.state(), State::FinWait2);
    tcp.exchange("0..2000 FIN", "seq=1 ack=2001");
    assert_eq!((tcp.connection.state(), tcp.connection.received()), (State::TimeWait, 2000));
    assert_closes_after(&mut tcp, 60_000);
}

/// RFC 9293, 3.6, figure 12.
#[test]
fn the_side_that_closes_last_goes_on_sending_and_ends_with_the_last_ack() {
    let mut tcp = Script::established(plain());
    tcp.exchange("FIN", "ack=1");
    assert_eq!(tcp.connection.state(), State::CloseWait);
    tcp.write(1000);
    tcp.expect("0..1000");
    tcp.shutdown();
    tcp.expect("FIN seq=1000");
    tcp.receive("ack=1000");
    assert_eq!(tcp.connection.state(), State::LastAck);
    tcp.receive("ack=1001");
    assert!(tcp.connection.is_send_finished());
    assert_eq!((tcp.connection.state(), tcp.connection.failure()), (State::Closed, None));
    assert_eq!(tcp.connection.poll_timeout(), None);
}

/// RFC 9293, 3.6, figure 13.
#[test]
fn both_sides_close_at_once() {
    let mut tcp = Script::established(plain());
    tcp.shutdown();
    tcp.expect("FIN");
    tcp.exchange("FIN ack=0", "ack=1");
    assert_eq!(tcp.connection.state(), State::Closing);
    tcp.receive("ack=1");
    assert_eq!(tcp.connection.state(), State::TimeWait);
}

#[test]
fn a_fin_follows_all_that_was_written_and_is_repeated_with_it() {
    let mut tcp = Script::established_with(plain(), "win=1000");
    tcp.write(1500);
    tcp.expect("0..1000");
    tcp.shutdown();
    tcp.write(99);
    tcp.wait(RTT);
    tcp.exchange("ack=1000", "1000..1500 FIN");
    tcp.expect_after(RTO, "1000..1500 FIN");
    tcp.receive("ack=1500");
    tcp.expect_after(2 * RTO, "FIN seq=1500");
}

#[test]
fn a_fin_ahead_of_lost_data_counts_once_the_gap_is_filled() {
    let mut tcp = Script::established(plain());
    tcp.exchange("1000..2000 FIN", "ack=0");
    assert!(!tcp.connection.is_receive_finished());
    tcp.exchange("0..1000", "ack=2001");
    assert!(tcp.connection.is_receive_finished());
}

/// RFC 9293, 3.10.7.4, seventh step.
#[test]
fn data_after_the_fin_is_ignored() {
    let mut tcp = Script::established(plain());
    tcp.exchange("FIN", "ack=1");
    assert_eq!(tcp.receive("1..1001"), None);
    tcp.expect("ack=1");
}

#[test]
fn a_released_stream_is_delivered_whole_to_a_slow_reader() {
    let mut tcp = Script::established_with(plain(), "win=2000");
    tcp.write(10_000_000);
    tcp.skip();
    tcp.release();
    for offset in (2000..9_998_000).step_by(2000) {
        tcp.receive(&format!("ack={offset} win=0"));
        tcp.wait(RTT);
        tcp.exchange("win=2000", &format!("{offset}..{}", offset + 2000));
    }
    tcp.exchange("ack=9998000", "9998000..9999000; 9999000..10000000 FIN");
}

/// RFC 9293, 3.6.1.
#[test]
fn data_that_nobody_will_read_is_reset_once_ours_is_delivered() {
    let mut tcp = Script::established(plain());
    tcp.write(500);
    tcp.expect("0..500");
    tcp.release();
    tcp.expect("FIN seq=500");
    tcp.receive("0..1000 ack=0");
    tcp.exchange("ack=501", "RST seq=501");
    assert_eq!(tcp.connection.failure(), Some(Failure::Aborted));
}

/// RFC 2525, 2.17.
#[test]
fn data_that_crosses_our_fin_is_reset() {
    for crossing in ["0..1000", "0..1000 FIN", "0..1000 FIN ack=1"] {
        let mut tcp = Script::established(plain());
        tcp.release();
        tcp.expect("FIN");
        tcp.exchange(crossing, "RST seq=1");
    }
}

/// RFC 2525, 2.17.
#[test]
fn a_release_with_unread_data_sends_a_reset_and_no_fin() {
    let mut tcp = Script::established(plain());
    tcp.receive("0..1000");
    tcp.write(1000);
    tcp.expect("0..1000");
    tcp.release();
    tcp.exchange("ack=1000", "RST seq=1000");
}

#[test]
fn a_released_connection_does_not_wait_for_ever_for_a_fin() {
    let mut tcp = Script::established(plain());
    tcp.release();
    tcp.expect("FIN");
    tcp.receive("ack=1");
    assert_closes_after(&mut tcp, 60_000);
}

/// RFC 9293, 3.10.7.4, eighth step.
#[test]
fn a_repeated_fin_is_acknowledged_and_restarts_time_wait() {
    let mut tcp = in_time_wait("", "");
    tcp.wait(50_000);
    tcp.exchange("FIN seq=0", "ack=1");
    assert_closes_after(&mut tcp, 60_000);
}

/// RFC 1337, 3.
#[test]
fn nothing_else_shortens_or_lengthens_time_wait() {
    let mut tcp = in_time_wait("", "");
    tcp.wait(50_000);
    tcp.receive("RST seq=1");
    tcp.receive("seq=1");
    assert_closes_after(&mut tcp, 10_000);
}

/// RFC 6191, 2.
#[test]
fn a_syn_that_is_provably_new_may_end_time_wait() {
    let with_timestamps = in_time_wait("ts=1", "ts=50");
    let without = in_time_wait("", "");
    for (tcp, syn, is_new) in [
        (&with_timestamps, "SYN seq=-500 ts=51", true),
        (&with_timestamps, "SYN seq=500 ts=49", false),
        (&with_timestamps, "SYN seq=1 ts=50", true),
        (&with_timestamps, "SYN seq=0 ts=50", false),
        (&with_timestamps, "SYN seq=1", true),
        (&with_timestamps, "SYN seq=0", false),
        (&without, "SYN seq=-500 ts=1", true),
        (&without, "SYN seq=1", true),
        (&without, "SYN seq=0", false),
        (&without, "SYN seq=1 ack=1", false),
        (&Script::established(plain()), "SYN seq=1", false),
    ] {
        let least_sequence = tcp.connection.is_superseded_by(&segment(syn).header);
        assert_eq!(least_sequence, is_new.then(|| segment("ack=1").header.ack), "{syn}");
    }
}
