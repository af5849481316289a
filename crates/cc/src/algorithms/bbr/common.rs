//! What BBRv1 and BBRv3 share. Volumes are bytes, and rates bytes per second.

use std::ops::Range;

use crate::{Ack, Context, Flow, Instant, Phase, Sent, Span};

/// MinPipeCwnd, in segments: enough for a receiver that ACKs every other one.
pub(super) const MIN_CWND: f64 = 4.0;
pub(super) const MIN_RTT_WINDOW: Span = Span::from_secs(10);
const PROBE_RTT_DURATION: Span = Span::from_millis(200);
const PACING_MARGIN: f64 = 0.01;

/// One ACK's rate sample; all zero if it had none.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) rate: f64,
    pub(super) delivered: f64,
    pub(super) prior_delivered: Option<u64>,
    pub(super) tx_in_flight: f64,
    pub(super) lost: f64,
    pub(super) is_app_limited: bool,
}

impl Sample {
    pub(super) fn new(flow: &Flow, ack: &Ack, probe_rtt: &ProbeRtt) -> Self {
        let Some(sample) = ack.rate else {
            return Self::default();
        };
        let is_plausible = sample.interval >= flow.min_rtt.unwrap_or_default();
        Self {
            rate: if is_plausible { sample.bytes_per_second() } else { 0.0 },
            delivered: sample.delivered as f64,
            prior_delivered: Some(sample.prior_delivered),
            tx_in_flight: sample.in_flight_at_send as f64,
            lost: sample.lost as f64,
            is_app_limited: sample.application_limited || probe_rtt.slowed(sample.prior_delivered),
        }
    }

    /// An application-limited sample may raise the bandwidth estimate, but not lower it.
    pub(super) fn counts_beside(&self, max_bw: f64) -> bool {
        self.rate > 0.0 && (!self.is_app_limited || self.rate >= max_bw)
    }
}

/// Packet-timed round trips. Unlike the stack's rounds, one can be restarted.
#[derive(Default)]
pub(super) struct RoundCounter {
    next_round_delivered: u64,
    pub(super) count: u64,
    /// The latest ACK began a round.
    pub(super) started: bool,
}

impl RoundCounter {
    pub(super) fn on_ack(&mut self, flow: &Flow, sample: &Sample) {
        self.started = sample.prior_delivered >= Some(self.next_round_delivered);
        if self.started {
            self.count += 1;
            self.restart(flow);
        }
    }

    pub(super) fn restart(&mut self, flow: &Flow) {
        self.next_round_delivered = flow.delivered;
    }
}

/// The maximum over the last `N` ticks of some clock. Only a new sample expires old ones.
pub(super) struct MaxFilter<const N: usize> {
    /// Latest first.
    by_tick: [f64; N],
    tick: u64,
    max: f64,
}

impl<const N: usize> Default for MaxFilter<N> {
    fn default() -> Self {
        Self { by_tick: [0.0; N], tick: 0, max: 0.0 }
    }
}

impl<const N: usize> MaxFilter<N> {
    pub(super) fn get(&self) -> f64 {
        self.max
    }

    pub(super) fn update(&mut self, tick: u64, value: f64) {
        self.update_within(N, tick, value);
    }

    /// As `update`, but remembers only `length` ticks.
    pub(super) fn update_within(&mut self, length: usize, tick: u64, value: f64) {
        if tick != self.tick {
            let elapsed = (tick - self.tick).min(N as u64) as usize;
            self.by_tick.rotate_right(elapsed);
            self.by_tick[..elapsed].fill(0.0);
            self.by_tick[length..].fill(0.0);
            (self.tick, self.max) = (tick, self.by_tick.into_iter().fold(0.0, f64::max));
        }
        self.by_tick[0] = self.by_tick[0].max(value);
        self.max = self.max.max(value);
    }
}

/// A stretch of time in which ACKs have run ahead of the bandwidth estimate.
#[derive(Default)]
pub(super) struct AckEpoch {
    start: Instant,
    pub(super) delivered: f64,
}

impl AckEpoch {
    pub(super) fn restart(&mut self, now: Instant) {
        *self = Self { start: now, delivered: 0.0 };
    }

    /// A sample of extra_acked: how far ahead they are.
    pub(super) fn on_ack(&mut self, flow: &Context<'_>, ack: &Ack, bw: f64) -> f64 {
        let mut expected = bw * (flow.now() - self.start).as_secs_f64();
        if self.delivered <= expected {
            self.restart(flow.now());
            expected = 0.0;
        }
        self.delivered += ack.delivered as f64;
        (self.delivered - expected).min(flow.window)
    }
}

/// The full-pipe estimator: three rounds in which the bandwidth grows by less than a quarter.
#[derive(Default)]
pub(super) struct FullBw {
    pub(super) baseline: f64,
    flat_rounds: u32,
}

impl FullBw {
    pub(super) fn from(baseline: f64) -> Self {
        Self { baseline, flat_rounds: 0 }
    }

    pub(super) fn is_reached(&self) -> bool {
        self.flat_rounds >= 3
    }

    /// Takes the bandwidth after a round that was not application-limited.
    pub(super) fn on_round(&mut self, bw: f64) {
        if self.is_reached() {
            return;
        }
        if bw >= 1.25 * self.baseline {
            *self = Self::from(bw);
        } else {
            self.flat_rounds += 1;
        }
    }
}

/// Times ProbeRTT: 200 ms and one round, from when the flight has come down.
#[derive(Default)]
pub(super) struct ProbeRtt {
    /// When it may end, and the round in which the flight came down.
    done: Option<(Instant, u64)>,
    /// The values of `Flow::delivered` at which data left under its cwnd.
    slowed: Range<u64>,
}

impl ProbeRtt {
    pub(super) fn begin(&mut self, flow: &Flow) {
        *self = Self { done: None, slowed: flow.delivered..flow.delivered };
    }

    /// Returns whether ProbeRTT is over.
    pub(super) fn on_ack(
        &mut self,
        flow: &Context<'_>,
        round: &mut RoundCounter,
        cwnd: f64,
    ) -> bool {
        self.slowed.end = flow.delivered + flow.in_flight + 1;
        if self.done.is_none() && flow.in_flight as f64 <= cwnd {
            self.done = Some((flow.now() + PROBE_RTT_DURATION, round.count));
            round.restart(flow);
        }
        self.done.is_some_and(|(_, first)| round.count > first) && self.has_elapsed(flow.now())
    }

    pub(super) fn has_elapsed(&self, now: Instant) -> bool {
        self.done.is_some_and(|(at, _)| now > at)
    }

    /// Whether data sent when this much was delivered counts as application-limited.
    pub(super) fn slowed(&self, prior_delivered: u64) -> bool {
        self.slowed.contains(&prior_delivered)
    }

    /// Whether this burst ends a pause that the application or ProbeRTT made.
    pub(super) fn is_idle_restart(&self, flow: &Flow, sent: &Sent) -> bool {
        flow.in_flight == 0 && (sent.application_limited || self.slowed(flow.delivered))
    }
}

/// The last cwnd that neither a recovery nor ProbeRTT had lowered.
#[derive(Default)]
pub(super) struct PriorCwnd(f64);

impl PriorCwnd {
    pub(super) fn save(&mut self, flow: &Flow, is_lowered: bool) {
        self.0 = flow.window.max(if is_lowered { self.0 } else { 0.0 });
    }

    pub(super) fn restore(&self, flow: &mut Flow) {
        flow.window = flow.window.max(self.0);
    }
}

/// Sets the pacing rate.
#[derive(Default)]
pub(super) struct Pacing {
    has_seen_rtt: bool,
}

impl Pacing {
    /// Paces the initial window at `gain`, until and including the first RTT sample.
    pub(super) fn initialize(&mut self, flow: &mut Flow, gain: f64) {
        if !self.has_seen_rtt {
            let rtt = flow.smoothed_rtt.filter(|rtt| *rtt > Span::ZERO);
            self.has_seen_rtt = rtt.is_some();
            let rtt = rtt.unwrap_or(Span::from_millis(1));
            flow.pacing_rate = Some(gain * flow.initial_window / rtt.as_secs_f64());
        }
    }

    /// Paces just below `rate`. Until the pipe has been full, the rate only rises.
    pub(super) fn set(flow: &mut Flow, rate: f64, full_bw_reached: bool) {
        let rate = rate * (1.0 - PACING_MARGIN);
        let floor = if full_bw_reached { 0.0 } else { flow.pacing_rate.unwrap_or(0.0) };
        if rate > floor {
            flow.pacing_rate = Some(rate);
        }
    }
}

/// A millisecond at the pacing rate, from `min_segments` up to 64 KiB.
pub(super) fn send_quantum(flow: &Flow, min_segments: f64) -> f64 {
    (flow.pacing_rate.unwrap_or(0.0) * 1e-3).min(65_536.0).max(min_segments * flow.mss)
}

/// cwnd slow-starts towards `target`. Once the pipe has been full, it also drops to it.
pub(super) fn approach(flow: &mut Flow, ack: &Ack, target: f64, may_drop: bool) {
    let grown = flow.window + ack.delivered as f64;
    let cwnd = if may_drop {
        grown.min(target)
    } else if flow.window < target || (flow.delivered as f64) < flow.initial_window {
        grown
    } else {
        flow.window
    };
    flow.set_window(cwnd.max(MIN_CWND * flow.mss));
}

/// After a timeout cwnd has room for one segment beyond what is still taken to be in flight.
pub(super) fn reduce_at_timeout(flow: &mut Flow) {
    flow.window = flow.window.min(flow.in_flight as f64 + flow.mss);
}

pub(super) fn is_loss_recovery(phase: Phase) -> bool {
    matches!(phase, Phase::Recovery | Phase::Timeout)
}
