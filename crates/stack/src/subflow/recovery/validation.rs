//! Congestion window validation (RFC 7661): how much of cwnd the sender really uses.
//!
//! A pipeACK sample is a round trip's largest flight, taken once that is acknowledged. So all the
//! work is done once a round, on the send path.

use longhaul_cc::{Flow, Instant, Span};

use super::Recovery;
use crate::Counters;
use crate::subflow::Control;

/// The pipeACK sampling period is this, or three RTTs if that is longer (RFC 7661, 4.2).
const MIN_SAMPLING_PERIOD: Span = Span::from_secs(1);
/// The non-validated period (RFC 7661, 4.4).
const NVP: Span = Span::from_secs(300);
/// This many halvings leave nothing of any cwnd.
const MAX_DECAYS: u64 = 40;

#[derive(Debug)]
pub(super) struct Validation {
    /// cwnd was full when data up to here had been sent.
    pub(super) full_until: u64,
    /// The largest flight of this round, and the offset whose acknowledgment ends the round.
    peak: u32,
    round_end: u64,
    /// The largest samples of this half of the sampling period, and of the half before.
    pipe_ack: [u32; 2],
    half_ends_at: Instant,
    /// [`Instant::NEVER`] in the validated phase.
    non_validated_since: Instant,
}

impl Validation {
    pub(super) const NEW: Self = Self {
        full_until: 0,
        peak: 0,
        round_end: 0,
        pipe_ack: [0; 2],
        half_ends_at: Instant::ZERO,
        non_validated_since: Instant::NEVER,
    };

    /// Whether the flow is cwnd-limited, without which cwnd must not grow (RFC 7661, 4.4). Slow
    /// start doubles what was used, so there half of cwnd is enough.
    #[inline]
    pub(super) fn is_cwnd_limited(&self, snd_una: u64, flow: &Flow) -> bool {
        snd_una < self.full_until
            || (flow.in_slow_start() && flow.window < 2.0 * f64::from(self.peak))
    }

    /// The greater of pipeACK and this round's largest flight.
    pub(super) fn recent_flight(&self) -> u64 {
        self.peak.max(self.pipe_ack[0]).max(self.pipe_ack[1]).into()
    }

    /// Congestion ends the non-validated phase (RFC 7661, 4.4).
    pub(super) fn on_congestion(&mut self) {
        self.non_validated_since = Instant::NEVER;
    }

    fn take_sample(&mut self) {
        self.pipe_ack[0] = self.pipe_ack[0].max(std::mem::take(&mut self.peak));
    }

    /// Forgets samples before they are older than the sampling period.
    fn expire_samples(&mut self, now: Instant, srtt: Span) {
        let half = (srtt * 3).max(MIN_SAMPLING_PERIOD) / 2;
        if now >= self.half_ends_at + half {
            (self.pipe_ack, self.half_ends_at) = ([0; 2], now + half);
        } else if now >= self.half_ends_at {
            (self.pipe_ack, self.half_ends_at) = ([0, self.pipe_ack[0]], self.half_ends_at + half);
        }
    }

    /// Ends a round whose data had left by `sent_at`. Returns how many NVPs have newly passed.
    fn end_round(&mut self, sent_at: Instant, now: Instant, flow: &Flow) -> u64 {
        let srtt = flow.smoothed_rtt.unwrap_or_default();
        // RFC 7661, 4.3.
        let is_validated = |it: &Self| 2.0 * it.recent_flight() as f64 >= flow.window;
        self.expire_samples(sent_at, srtt);
        self.take_sample();
        if is_validated(self) {
            self.non_validated_since = Instant::NEVER;
        }
        self.expire_samples(now, srtt);
        if !is_validated(self) {
            self.non_validated_since = self.non_validated_since.min(sent_at);
        }
        let periods = (now - self.non_validated_since).as_nanos() / NVP.as_nanos();
        self.non_validated_since += NVP * periods;
        periods
    }
}

impl Recovery {
    /// A burst has left, and `last_sent_at` is still that of the one before.
    #[inline]
    pub(super) fn note_flight(&mut self, control: &mut Control<'_>) {
        if self.snd_una() >= self.validation.round_end && self.validation.peak > 0 {
            self.end_round(control);
        }
        let in_flight = self.in_flight() as u32;
        if in_flight > self.validation.peak {
            (self.validation.peak, self.validation.round_end) = (in_flight, self.snd_nxt());
        }
    }

    #[inline(never)]
    fn end_round(&mut self, control: &mut Control<'_>) {
        if self.validation.peak > 0 {
            self.rtt.on_round(self.validation.peak.into(), control.flow());
        }
        // No sample expires during a recovery or a tail-loss probe, so that a loss which shows late
        // is still judged against the flight that had it. RFC 7661, 4.4.1 forgets them afterwards,
        // to keep history out of the next reduction; here the reduced cwnd bounds that.
        if self.episode.is_repairing() || self.probe.outstanding.is_some() {
            return self.validation.take_sample();
        }
        let sent_at = self.last_sent_at.min(control.now);
        let periods = self.validation.end_round(sent_at, control.now, control.flow());
        for _ in 0..periods.min(MAX_DECAYS) {
            control.notify(|controller, flow| controller.on_unused(flow));
        }
    }

    /// Call before sending: brings cwnd up to date after a silence longer than the RTO.
    #[inline]
    pub(in crate::subflow) fn restart_if_idle(
        &mut self,
        control: &mut Control<'_>,
        counters: &mut Counters,
    ) {
        if self.is_idle() && control.now - self.last_sent_at > self.rtt.rto() {
            self.restart(control, counters);
        }
    }

    #[cold]
    fn restart(&mut self, control: &mut Control<'_>, counters: &mut Counters) {
        // Had both copies of a probe arrived, the second ACK would be here by now (RFC 8985,
        // 7.4.2). The reduction must come first, or it would start from the restart window.
        if self.probe.outstanding.take().is_some() {
            self.on_loss(control, self.flight(control), false, counters);
            (self.undo, self.forced) = (None, None);
            self.end_episode(control);
        }
        self.end_round(control);
        let idle = control.now - std::mem::replace(&mut self.last_sent_at, Instant::NEVER);
        // RFC 5681, 4.1.
        if control.config.restart_after_idle {
            control.notify(|controller, flow| controller.on_idle(flow, idle));
        }
    }
}
