//! BBRv1 against Linux's constants.

use super::path::{BDP, Path, RATE, RTT};
use super::*;
use crate::{Phase, RateSample};

/// Twice the BDP and three send quanta of 12 segments.
const CWND: f64 = 2.0 * BDP + 36.0;

/// Just after a probe and its drain, when Startup is forgotten.
fn cruising() -> Path {
    let mut path = Path::new("bbr1");
    path.run(2.0);
    path.until_gain(0.75);
    path.until_gain(1.0);
    path
}

#[test]
fn startup_paces_at_the_high_gain_and_drains_at_its_inverse() {
    let mut path = Path::new("bbr1");
    path.until(|path| path.bbr.flows[0].delivered > 0);
    assert_near(path.bbr.flow().pacing_rate.unwrap(), 2.885 * 10_000.0 / RTT);
    path.until_gain(2.885);
    path.until_gain(1.0 / 2.885);
    // Drain keeps Startup's cwnd gain. Send quanta and extra_acked add a little.
    assert!((2.885..3.0).contains(&(path.bbr.window() / BDP)), "{}", path.bbr.window());
    path.until(|path| path.gain() > 0.7);
    assert_within(path.bbr.flow().in_flight as f64 / MSS, BDP + 12.0, 0.01);
}

#[test]
fn it_cruises_for_six_rounds_and_then_probes_and_drains() {
    let mut path = cruising();
    assert_within(path.bbr.window(), CWND, 0.01);
    assert_within(path.until_gain(1.25), 6.0 * RTT, 0.01);
    assert!(path.until_gain(0.75) > RTT);
    // The flight with one more send quantum reached 1.25 BDP, three quanta and two segments.
    assert_within(path.bbr.flow().in_flight as f64 / MSS + 15.0, 1.25 * BDP + 47.0, 0.01);
    assert!(path.until_gain(1.0) <= 1.01 * RTT);
}

#[test]
fn it_remembers_a_bandwidth_for_ten_rounds() {
    let mut path = cruising();
    path.run(RTT);
    (path.rate, path.is_policed) = (0.9 * RATE, true);
    let seconds = path.until(|path| path.bbr.window() < 0.95 * CWND - 20.0);
    assert!((10.0..13.0).contains(&(seconds / RTT)), "{seconds}");
}

#[test]
fn probe_rtt_holds_four_segments_for_200_ms_every_ten_seconds() {
    let mut path = cruising();
    let is_probing = |path: &Path| path.bbr.window() < BDP;
    path.until(is_probing);
    assert_near(path.bbr.window(), 4.0);
    path.until(|path| path.bbr.flows[0].in_flight <= 4000);
    assert!((0.2..0.2 + 1.1 * RTT).contains(&path.until(|path| !is_probing(path))));
    assert_within(path.bbr.window(), CWND, 0.01);
    assert_within(path.until(is_probing), 10.0, 0.01);
}

#[test]
fn a_recovery_conserves_packets_for_a_round_and_then_restores_cwnd() {
    let mut path = cruising();
    let bbr = &mut path.bbr;
    assert_eq!(bbr.signal(Signal::Loss), Response::Immediate);
    for (in_flight, lost, cwnd) in [(400, 10, 402.0), (400, 0, 402.0), (300, 100, 302.0)] {
        (bbr.flow().phase, bbr.flow().in_flight) = (Phase::Recovery, in_flight * 1000);
        bbr.deliver(Ack { lost: lost * 1000, ..ack(2.0) });
        assert_near(bbr.window(), cwnd);
    }
    let rate = RateSample { prior_delivered: bbr.flow().delivered, ..RateSample::default() };
    assert_near(bbr.deliver(Ack { rate: Some(rate), ..ack(2.0) }), 2.0);
    path.bbr.flow().phase = Phase::Open;
    path.bbr.deliver(ack(2.0));
    assert_within(path.bbr.window(), CWND, 0.01);
}

#[test]
fn after_a_timeout_it_slow_starts_from_the_flight() {
    let mut bbr = cruising().bbr;
    // The bench counts lost bytes when an ACK reports them, and the stack at once.
    (bbr.flow().in_flight, bbr.flow().lost) = (30_000, 470_000);
    bbr.time_out();
    assert_near(bbr.window(), 31.0);
    (bbr.flow().phase, bbr.flow().lost) = (Phase::Timeout, 0);
    assert_near(bbr.deliver(Ack { lost: 470_000, ..ack(2.0) }), 2.0);
}

#[test]
fn it_ignores_ecn() {
    let mut bbr = cruising().bbr;
    assert_eq!(bbr.signal(Signal::Ecn), Response::Ignore);
    assert_within(bbr.window(), CWND, 0.01);
}

#[test]
fn cwnd_allows_for_acks_that_come_in_bunches() {
    let mut bbr = cruising().bbr;
    let rate = Some(RateSample::default());
    bbr.wait(0.016);
    bbr.deliver(Ack { rate, ..ack(200.0) });
    assert_within(bbr.window(), CWND + 200.0, 0.01);
}

#[test]
fn it_keeps_to_a_policers_rate_for_48_rounds() {
    let mut path = cruising();
    (path.rate, path.is_policed) = (RATE / 5.0, true);
    // A round to the first loss, and two intervals of four. The bandwidth filter would take longer.
    let rounds = path.until(|path| path.gain() < 0.25) / RTT;
    assert!((8.0..10.0).contains(&rounds), "{rounds}");
    let policed = path.gain();
    assert_within(policed, 0.2, 0.02);
    path.run(2.0 * RTT);
    let lost = path.bbr.flow().lost;
    assert_within(path.until(|path| path.gain() != policed) / RTT, 46.0, 0.04);
    assert_eq!(path.bbr.flow().lost, lost);
    assert!(path.until_gain(0.25) < 8.0 * RTT);
}

#[test]
fn loss_below_a_sixth_is_no_policer() {
    for (loss_rate, is_policed) in [(0.13, false), (0.2, true)] {
        let mut path = cruising();
        path.loss_rate = loss_rate;
        path.run(12.0 * RTT);
        let (gain, end) = (path.gain(), path.bbr.now + Span::from_secs(1));
        let steady = path.until(|path| path.gain() != gain || path.bbr.now >= end);
        assert_eq!(steady >= 1.0, is_policed, "{loss_rate}");
    }
}
