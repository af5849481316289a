//! Spreads bursts over the round trip.

use longhaul_cc::{Flow, Instant, Span};

/// A burst lasts about this long at the pacing rate, and a late timer is made up for by as much.
const QUANTUM: Span = Span::from_millis(1);
/// A single segment would wait for the receiver's delayed ACK.
const MIN_BURST: u64 = 2;
/// Slow start must be able to double cwnd within a round trip.
const SLOW_START_GAIN: f64 = 2.0;
/// Enough above 1 that cwnd, not the pacer, limits the flow.
const AVOIDANCE_GAIN: f64 = 1.2;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    next_burst: Instant,
    /// Data waits for `next_burst`.
    waiting: bool,
    /// The pacer has been the only limit since it last held data back.
    behind: bool,
}

/// The rate in bytes per second, if the flow is paced.
#[inline]
pub(super) fn rate(flow: &Flow, pacing: bool) -> Option<f64> {
    if flow.pacing_rate.is_some() || !pacing {
        return flow.pacing_rate.filter(|rate| *rate > 0.0);
    }
    let rtt = flow.smoothed_rtt.filter(|rtt| *rtt > Span::ZERO)?;
    let gain = if flow.window < flow.threshold / 2.0 { SLOW_START_GAIN } else { AVOIDANCE_GAIN };
    Some(gain * 1e9 * flow.window.max(flow.in_flight as i64 as f64) / rtt.as_nanos() as i64 as f64)
}

/// The bytes that one burst may have at `rate`.
#[inline]
pub(super) fn burst_limit(rate: Option<f64>, mss: u64) -> u64 {
    rate.map_or(u64::MAX, |rate| ((rate * QUANTUM.as_secs_f64()) as u64).max(MIN_BURST * mss))
}

impl Pacer {
    /// Whether a burst that is ready may leave; if not, the pacer's deadline is set.
    #[inline]
    pub(super) fn admits(&mut self, now: Instant) -> bool {
        self.waiting = now < self.next_burst;
        self.behind |= self.waiting;
        !self.waiting
    }

    /// Nothing is ready, so the time that passes earns no credit.
    #[inline]
    pub(super) fn on_idle(&mut self) {
        (self.waiting, self.behind) = (false, false);
    }

    #[inline]
    pub(super) fn on_send(&mut self, now: Instant, bytes: u64, rate: Option<f64>) {
        if let Some(rate) = rate {
            let earliest = if self.behind { now - QUANTUM } else { now };
            let duration = Span::from_secs_f64(bytes as i64 as f64 / rate);
            self.next_burst = self.next_burst.max(earliest) + duration;
        }
    }

    #[inline]
    pub(super) fn hold_until(&mut self, time: Instant) {
        self.next_burst = self.next_burst.max(time);
    }

    #[inline]
    pub(super) fn deadline(&self) -> Instant {
        if self.waiting { self.next_burst } else { Instant::NEVER }
    }
}
