//! Spreading bursts over the round trip.

use longhaul_stack::{Connection, Instant, Span};

use crate::harness::*;

fn at_rate(bytes_per_second: f64) -> (Script, Recorder) {
    let mut recorder = Recorder::default();
    recorder.pacing_rate = Some(bytes_per_second);
    let config = config(|c| (c.algorithm, c.initial_window) = (recorder.algorithm(), 1000));
    (Script::established_with(config, "sackok wscale=7"), recorder)
}

/// The segments of each burst that may leave at `now`.
fn bursts(connection: &mut Connection, now: Instant, ring_room: u32) -> Vec<u32> {
    std::iter::from_fn(|| connection.poll_transmit(now, ring_room))
        .map(|burst| burst.count())
        .collect()
}

#[test]
fn the_initial_window_leaves_at_once_and_slow_start_at_twice_the_window_a_round_trip() {
    let mut tcp = Script::established(config(|c| c.pacing = true));
    tcp.fill_window();
    tcp.exchange("ack=10000", "10000..12000");
    for start in (12_000..30_000).step_by(2000) {
        tcp.expect_after(5, &format!("{start}..{}", start + 2000));
    }
    tcp.wait(50);
}

#[test]
fn a_controllers_rate_applies_even_with_pacing_off() {
    let (mut tcp, _) = at_rate(100_000.0);
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    tcp.expect_after(20, "2000..4000");
    tcp.expect_after(20, "4000..6000");
}

#[test]
fn a_burst_lasts_a_millisecond_at_the_rate() {
    let (mut tcp, _) = at_rate(10e6);
    tcp.write(PLENTY);
    tcp.expect("0..10000");
    tcp.expect_after(1, "10000..20000");
}

#[test]
fn time_with_nothing_to_send_earns_no_burst() {
    let (mut tcp, _) = at_rate(10e6);
    tcp.send_flight(1000);
    tcp.write(PLENTY);
    tcp.expect("1000..11000");
}

#[test]
fn acknowledgments_and_the_fast_retransmit_are_not_held_back() {
    let (mut tcp, _) = at_rate(100_000.0);
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    tcp.expect_after(20, "2000..4000");
    tcp.exchange("FIN", "ack=1");
    tcp.exchange("sack=1000..4000", "0..1000");
}

#[test]
fn a_sender_held_by_its_controllers_rate_is_not_limited_by_the_application() {
    let (mut tcp, recorder) = at_rate(100_000.0);
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    tcp.receive("ack=2000");
    assert!(recorder.last_ack().window_limited);
}

#[test]
fn a_burst_keeps_to_the_ring_the_setting_and_64_kib() {
    for (max_burst, ring_room, expected) in
        [(1000, 1000, vec![65, 35]), (40, 1000, vec![40, 40, 20]), (64, 30, vec![30, 30, 30, 10])]
    {
        let config = config(|c| (c.initial_window, c.max_burst) = (100, max_burst));
        let mut tcp = Script::established_with(config, "wscale=7");
        tcp.connection.write(PLENTY);
        assert_eq!(bursts(&mut tcp.connection, tcp.now, ring_room), expected);
    }
}

/// Wakes the connection `millis` after its timer was due, and gives the segments that leave then.
fn wake_late(tcp: &mut Script, millis: u64) -> usize {
    tcp.now = tcp.connection.poll_timeout().unwrap() + Span::from_millis(millis);
    tcp.act(|_| {});
    tcp.skip().len()
}

#[test]
fn one_late_wake_up_is_made_up_for_by_shorter_gaps() {
    let (mut tcp, _) = at_rate(10e6);
    let start = tcp.now;
    tcp.write(PLENTY);
    tcp.expect("0..10000");
    assert_eq!(wake_late(&mut tcp, 5), 20);
    // The other 4 ms take 20 gaps of 0.8 ms.
    for _ in 0..20 {
        assert_eq!(tcp.connection.poll_timeout(), Some(tcp.now + Span::from_micros(800)));
        assert_eq!(wake_late(&mut tcp, 0), 10);
    }
    assert_eq!((tcp.now - start, tcp.connection.sent()), (Span::from_millis(22), 230_000));
    assert_eq!(tcp.connection.poll_timeout(), Some(tcp.now + Span::from_millis(1)));
}

#[test]
fn wake_ups_that_are_all_late_keep_the_rate_with_bursts_as_long_as_their_gaps() {
    let (mut tcp, _) = at_rate(10e6);
    tcp.write(PLENTY);
    tcp.expect("0..10000");
    assert_eq!(wake_late(&mut tcp, 3), 20);
    for _ in 0..10 {
        let before = tcp.now;
        let segments = wake_late(&mut tcp, 3) as u64;
        assert!(Span::from_micros(100) * segments <= tcp.now - before + Span::from_millis(1));
        assert!(Span::from_micros(100) * segments >= tcp.now - before - Span::from_millis(1));
    }
}

#[test]
fn no_more_than_a_quarter_of_a_round_trip_is_made_up_for() {
    let (mut tcp, _) = at_rate(2e6);
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    assert_eq!(wake_late(&mut tcp, 80), 4);
    // Two segments for each of 25 ms, less what the first gap has made up, and the usual two bursts.
    assert_eq!(wake_late(&mut tcp, 80), 48 + 4);
}

/// A full window of 1,000 segments and no pacer, so a full burst is 20 segments in slow start.
fn deferring(tso_deferral: bool) -> Script {
    let config = config(|c| (c.initial_window, c.tso_deferral) = (1000, tso_deferral));
    let mut tcp = Script::established_with(config, "sackok wscale=7");
    tcp.fill_window();
    tcp
}

#[test]
fn tso_deferral_waits_for_a_full_burst_or_a_millisecond() {
    let mut tcp = deferring(true);
    // Nothing was sent in the last millisecond.
    tcp.exchange("ack=2000", "1000000..1004000");
    assert_eq!(
        tcp.answers((2..=6).map(|n| format!("ack={}", n * 2000))),
        ". . . . ".to_owned() + &"N".repeat(20)
    );
    tcp.receive("ack=14000");
    tcp.expect_after(1, "1024000..1028000");

    let mut tcp = deferring(false);
    assert_eq!(tcp.answers(["ack=2000", "ack=4000"]), "NNNN NNNN");
}

#[test]
fn tso_deferral_holds_back_no_third_of_a_window_and_no_end_of_a_write() {
    let mut tcp = Script::established(config(|c| (c.tso_deferral, c.nodelay) = (true, true)));
    for start in [0, 1000, 2000] {
        tcp.write(1000);
        tcp.expect(&format!("{start}..{}", start + 1000));
    }
    tcp.write(PLENTY);
    tcp.expect("3000..10000");
    tcp.exchange("ack=2000", "10000..14000");
}
