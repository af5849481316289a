//! BBRv1's long-term bandwidth sampling, which detects a token-bucket policer: two lossy intervals
//! in a row that deliver at the same rate.

use crate::{Context, Instant, Span};

const MIN_INTERVAL_ROUNDS: u32 = 4;
const MAX_INTERVAL_ROUNDS: u32 = 16;
/// Bytes lost for each one delivered, from which an interval is lossy.
const LOSS_RATIO: f64 = 50.0 / 256.0;
/// Two rates are the same if they differ by at most this share, or by at most 4 kb/s.
const RATE_TOLERANCE: f64 = 1.0 / 8.0;
const RATE_SLACK: f64 = 500.0;
const POLICED_ROUNDS: u32 = 48;

#[derive(Default)]
pub(super) enum Policer {
    /// Before a loss the bucket may still hold tokens, which would inflate the rate.
    #[default]
    AwaitingLoss,
    Sampling(Interval),
    Detected {
        rate: f64,
        rounds: u32,
    },
}

pub(super) struct Interval {
    start: Instant,
    prior_delivered: u64,
    prior_lost: u64,
    rounds: u32,
    previous_rate: Option<f64>,
}

/// What an ACK or a timeout showed.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub(super) has_loss: bool,
    pub(super) round_start: bool,
    pub(super) is_app_limited: bool,
}

impl Policer {
    fn sampling(flow: &Context<'_>, previous_rate: Option<f64>) -> Self {
        Self::Sampling(Interval {
            start: flow.now(),
            prior_delivered: flow.delivered,
            prior_lost: flow.lost,
            rounds: 0,
            previous_rate,
        })
    }

    /// The policed rate, while it is in use.
    pub(super) fn rate(&self) -> Option<f64> {
        match *self {
            Self::Detected { rate, .. } => Some(rate),
            _ => None,
        }
    }

    /// Counts a round of ProbeBW at the policed rate. Returns whether it is time to probe again.
    pub(super) fn expire(&mut self) -> bool {
        let Self::Detected { rounds, .. } = self else { return false };
        *rounds += 1;
        let has_expired = *rounds >= POLICED_ROUNDS;
        if has_expired {
            *self = Self::AwaitingLoss;
        }
        has_expired
    }

    pub(super) fn observe(&mut self, flow: &Context<'_>, seen: Observation) {
        if seen.has_loss && matches!(self, Self::AwaitingLoss) {
            *self = Self::sampling(flow, None);
        }
        let Self::Sampling(interval) = self else { return };
        interval.rounds += u32::from(seen.round_start);
        if seen.is_app_limited || interval.rounds > MAX_INTERVAL_ROUNDS {
            *self = Self::AwaitingLoss;
        } else if seen.has_loss
            // An interval ends at a loss too, when the bucket is as empty as at its start.
            && let Some(rate) = interval.lossy_rate(flow)
        {
            let is_same = |it: &f64| (rate - it).abs() <= (RATE_TOLERANCE * it).max(RATE_SLACK);
            *self = match interval.previous_rate.filter(is_same) {
                Some(previous) => Self::Detected { rate: rate.midpoint(previous), rounds: 0 },
                None => Self::sampling(flow, Some(rate)),
            };
        }
    }
}

impl Interval {
    /// Its delivery rate, if it is long and lossy enough.
    fn lossy_rate(&self, flow: &Context<'_>) -> Option<f64> {
        let delivered = (flow.delivered - self.prior_delivered) as f64;
        let lost = (flow.lost - self.prior_lost) as f64;
        let length = flow.now() - self.start;
        let is_long = self.rounds >= MIN_INTERVAL_ROUNDS && length >= Span::from_millis(1);
        (is_long && delivered > 0.0 && lost >= LOSS_RATIO * delivered)
            .then(|| delivered / length.as_secs_f64())
    }
}
