//! BBR on a fluid path of 100 Mb/s and 40 ms, one round trip at a time.

use super::*;
use crate::RateSample;

const RATE: f64 = 12.5e6;
const PIPE: f64 = 500.0;

struct Path {
    bbr: Bench,
    rate: f64,
}

impl Path {
    fn new() -> Self {
        Self { bbr: Bench::new("bbr"), rate: RATE }
    }

    fn cruising() -> Self {
        let mut path = Self::new();
        path.until_gain(0.5);
        path.until_gain(1.0);
        path
    }

    fn gain(&mut self) -> f64 {
        self.bbr.flow().pacing_rate.unwrap() / (0.99 * RATE)
    }

    fn round(&mut self, loss_rate: f64) {
        let flow = self.bbr.flow();
        let flight = flow.window.min(flow.pacing_rate.unwrap() * 0.04) as u64;
        let lost = (loss_rate * flight as f64) as u64;
        let (delivered, prior_delivered) = (flight - lost, flow.delivered);
        flow.in_flight = flight;
        let rtt = self.bbr.set_rtt((1e3 * delivered as f64 / self.rate).max(40.0));
        let rate = RateSample {
            delivered,
            interval: rtt,
            prior_delivered,
            in_flight_at_send: flight,
            lost,
            application_limited: false,
        };
        for part in 0..100 {
            self.bbr.now += rtt / 100;
            let lost = if part == 0 { lost } else { 0 };
            self.bbr.deliver(Ack {
                delivered: delivered / 100,
                lost,
                rtt: Some(rtt),
                rate: Some(rate),
                ..Ack::default()
            });
        }
    }

    /// Returns the seconds that it took.
    #[track_caller]
    fn until(&mut self, condition: impl Fn(&mut Self) -> bool) -> f64 {
        let start = self.bbr.now;
        while !condition(self) {
            assert!(self.bbr.now - start < Span::from_secs(20), "never got there");
            self.round(0.0);
        }
        (self.bbr.now - start).as_secs_f64()
    }

    #[track_caller]
    fn until_gain(&mut self, gain: f64) -> f64 {
        self.until(|path| (path.gain() - gain).abs() < 1e-3)
    }
}

#[test]
fn startup_paces_ahead_and_drains_three_rounds_after_the_plateau() {
    let mut path = Path::new();
    assert_near(path.bbr.flow().pacing_rate.unwrap(), 2.77 * 10_000.0 / 0.1);
    path.until_gain(2.77);
    let rounds = (1..10).find(|_| {
        path.round(0.0);
        path.gain() < 1.0
    });
    assert!(matches!(rounds, Some(2 | 3)), "{rounds:?}");
    assert_near(path.gain(), 0.5);
}

#[test]
fn it_cruises_just_below_the_link_and_probes_within_three_seconds() {
    let mut path = Path::cruising();
    assert_near(8.0 * path.bbr.flow().pacing_rate.unwrap(), 99e6);
    assert_within(path.bbr.window(), 2.0 * PIPE, 0.02);
    assert!((1.9..3.1).contains(&path.until_gain(1.25)));
    assert!(path.until_gain(0.9) < 0.25);
    assert!(path.until_gain(1.0) < 0.1);
}

#[test]
fn probe_rtt_halves_the_pipe_for_200_ms_every_five_seconds() {
    let mut path = Path::cruising();
    let is_probing = |path: &mut Path| path.bbr.window() < PIPE;
    path.until(is_probing);
    assert_near(path.bbr.window(), PIPE / 2.0);
    assert!((0.2..0.3).contains(&path.until(|path| !is_probing(path))));
    assert_within(path.until(is_probing), 5.0, 0.02);
}

#[test]
fn a_lossy_round_slows_it_by_at_most_three_tenths_until_the_next_probe() {
    let mut path = Path::cruising();
    path.round(0.0);
    path.rate = RATE / 2.0;
    path.round(0.0);
    path.round(0.0);
    path.round(0.5);
    path.round(0.0);
    assert_near(path.gain(), 0.7);
    path.rate = RATE;
    path.until_gain(1.25);
}

#[test]
fn only_more_than_two_percent_of_loss_ends_a_probe_and_bounds_the_flight() {
    for (loss_rate, is_bounded) in [(0.019, false), (0.021, true)] {
        let mut path = Path::cruising();
        path.until_gain(1.25);
        path.round(loss_rate);
        assert_eq!(path.gain() < 1.0, is_bounded);
        path.until_gain(1.0);
        let window = if is_bounded { 0.85 * 0.99 * 1.25 * PIPE } else { 2.0 * PIPE };
        assert_within(path.bbr.window(), window, 0.02);
    }
}

#[test]
fn it_forgets_a_bandwidth_that_is_gone() {
    let mut path = Path::cruising();
    path.rate = RATE / 2.0;
    assert!(path.until(|path| path.gain() < 0.51) < 10.0);
}

#[test]
fn a_timeout_leaves_room_for_one_segment_until_the_recovery_ends() {
    for (in_flight, expected) in [(0, 1.0), (30_000, 31.0)] {
        let mut bbr = Path::cruising().bbr;
        let window = bbr.window();
        bbr.flow().in_flight = in_flight;
        bbr.time_out();
        assert_near(bbr.window(), expected);
        bbr.call(|controller, flow| controller.on_recovery_end(flow));
        assert_near(bbr.window(), window);
    }
}

#[test]
fn pauses_are_not_taken_for_ack_aggregation() {
    for name in ["bbr", "bbr1"] {
        let mut path = path::Path::new(name);
        let cwnds = [(); 100].map(|()| {
            path.backlog = 100;
            path.until(path::Path::is_idle);
            path.bbr.wait(0.4);
            path.bbr.window()
        });
        assert_near(cwnds[99], cwnds[20]);
        assert!(cwnds[99] < 400.0, "{name}: {cwnds:?}");
    }
}

#[test]
fn pacing_starts_from_the_first_rtt_sample_if_the_handshake_gave_none() {
    for (name, gain) in [("bbr", 2.77), ("bbr1", 2.885)] {
        let mut bbr = Bench::new(name);
        bbr.controller = name.parse::<Algorithm>().unwrap().build();
        (bbr.flow().smoothed_rtt, bbr.flow().min_rtt) = (None, None);
        bbr.call(|controller, flow| controller.on_start(flow));
        let rtt = Some(bbr.set_rtt(100.0));
        bbr.deliver(Ack { rtt, ..ack(1.0) });
        assert_near(bbr.flow().pacing_rate.unwrap(), gain * 10_000.0 / 0.1);
    }
}
