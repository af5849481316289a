//! BBRv3's model of the path, beyond what version 1 has too.

use super::super::common::{MIN_RTT_WINDOW, Sample};
use crate::{Flow, Instant, Span};

/// The deepest cut that one round of loss can make.
pub(super) const BETA: f64 = 0.7;
const LOSS_THRESHOLD: f64 = 0.02;
const PROBE_RTT_INTERVAL: Span = Span::from_secs(5);

/// IsInflightTooHigh (section 5.5.10.2).
pub(super) fn is_too_high(flow: &Flow, tx_in_flight: f64, lost: f64) -> bool {
    lost > if flow.selective_acks { LOSS_THRESHOLD * tx_in_flight } else { 0.0 }
}

/// The minimum RTT over two windows: one for the model, and one that schedules ProbeRTT (section
/// 5.3.4.3).
#[derive(Default)]
pub(super) struct MinRtt {
    model: Option<(Span, Instant)>,
    recent: Option<(Span, Instant)>,
}

impl MinRtt {
    pub(super) fn get(&self) -> Option<Span> {
        self.model.map(|(rtt, _)| rtt)
    }

    /// Returns whether it is time for ProbeRTT.
    pub(super) fn update(&mut self, now: Instant, rtt: Option<Span>) -> bool {
        let is_due = self.recent.is_some_and(|(_, at)| now > at + PROBE_RTT_INTERVAL);
        if let Some(rtt) = rtt
            && (is_due || self.recent.is_none_or(|(least, _)| rtt < least))
        {
            self.recent = Some((rtt, now));
        }
        if let Some((recent, _)) = self.recent
            && self.model.is_none_or(|(least, at)| recent < least || now > at + MIN_RTT_WINDOW)
        {
            self.model = self.recent;
        }
        is_due
    }

    pub(super) fn postpone_probe(&mut self, now: Instant) {
        self.recent = self.recent.map(|(rtt, _)| (rtt, now));
    }
}

/// The limits that loss has set. Each is infinite until then.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) inflight_longterm: f64,
    pub(super) inflight_shortterm: f64,
    pub(super) bw_shortterm: f64,
}

impl Default for Bounds {
    fn default() -> Self {
        let none = f64::INFINITY;
        Self { inflight_longterm: none, inflight_shortterm: none, bw_shortterm: none }
    }
}

impl Bounds {
    pub(super) fn reset_short_term(&mut self) {
        *self = Self { inflight_longterm: self.inflight_longterm, ..Self::default() };
    }

    /// After a round with loss, follows what that round delivered (section 5.5.10.3).
    pub(super) fn lower_short_term(&mut self, round: &LossRound, max_bw: f64, cwnd: f64) {
        let or = |bound: f64, unset: f64| if bound.is_finite() { bound } else { unset };
        self.bw_shortterm = round.bw_latest.max(BETA * or(self.bw_shortterm, max_bw));
        self.inflight_shortterm =
            round.inflight_latest.max(BETA * or(self.inflight_shortterm, cwnd));
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.inflight_longterm = self.inflight_longterm.max(other.inflight_longterm);
        self.inflight_shortterm = self.inflight_shortterm.max(other.inflight_shortterm);
        self.bw_shortterm = self.bw_shortterm.max(other.bw_shortterm);
    }
}

/// The congestion signals of a round that, if it has a loss, starts at the first one.
#[derive(Default)]
pub(super) struct LossRound {
    pub(super) bw_latest: f64,
    pub(super) inflight_latest: f64,
    pub(super) is_congested: bool,
    /// How often loss was detected, which stands for the ranges lost, as in Linux.
    pub(super) loss_events: u32,
}

impl LossRound {
    pub(super) fn on_ack(&mut self, sample: &Sample) {
        self.bw_latest = self.bw_latest.max(sample.rate);
        self.inflight_latest = self.inflight_latest.max(sample.delivered);
    }
}
