//! Delivery-rate samples (Cheng et al., "Delivery Rate Estimation"), and rounds.

use longhaul_cc::{Instant, RateSample, Span};

/// The state of the flow when a burst left.
#[derive(Clone, Copy, Debug)]
pub(super) struct TxState {
    pub(super) time: Instant,
    delivered: u64,
    delivered_at: Instant,
    first_sent_at: Instant,
    lost: u64,
    in_flight: u32,
    application_limited: bool,
    /// Whether its acknowledgment may give samples.
    pub(super) measurable: bool,
}

#[derive(Debug, Default)]
pub(super) struct Delivery {
    pub(super) delivered: u64,
    pub(super) lost: u64,
    delivered_at: Instant,
    first_sent_at: Instant,
    /// Samples are application-limited until `delivered` passes this; zero when they are not.
    limited_until: u64,
    round_ends_at: u64,
    /// The latest sample's bytes and interval.
    latest: (u64, Span),
}

impl Delivery {
    #[inline]
    pub(super) fn tx_state(&mut self, now: Instant, was_idle: bool, in_flight: u64) -> TxState {
        if was_idle {
            (self.first_sent_at, self.delivered_at) = (now, now);
        }
        TxState {
            time: now,
            delivered: self.delivered,
            delivered_at: self.delivered_at,
            first_sent_at: self.first_sent_at,
            lost: self.lost,
            in_flight: in_flight as u32,
            application_limited: self.is_application_limited(),
            measurable: true,
        }
    }

    #[inline]
    pub(super) fn is_application_limited(&self) -> bool {
        self.limited_until != 0
    }

    #[inline]
    pub(super) fn note_application_limited(&mut self, in_flight: u64) {
        self.limited_until = (self.delivered + in_flight).max(1);
    }

    #[inline]
    pub(super) fn add(&mut self, now: Instant, bytes: u64) {
        self.delivered += bytes;
        self.delivered_at = now;
        if self.delivered > self.limited_until {
            self.limited_until = 0;
        }
    }

    /// Whether the delivery of this burst begins a new round.
    #[inline]
    pub(super) fn starts_round(&mut self, tx: &TxState) -> bool {
        let starts = tx.delivered >= self.round_ends_at;
        if starts {
            self.round_ends_at = self.delivered;
        }
        starts
    }

    /// An interval shorter than the path allows would overestimate, and gives no sample.
    #[inline]
    pub(super) fn sample(&mut self, tx: &TxState, min_rtt: Span) -> Option<RateSample> {
        self.first_sent_at = tx.time;
        let sending = tx.time - tx.first_sent_at;
        let interval = sending.max(self.delivered_at - tx.delivered_at);
        if interval < min_rtt || interval == Span::ZERO {
            return None;
        }
        let mut sample = RateSample::default();
        sample.delivered = self.delivered - tx.delivered;
        sample.interval = interval;
        sample.prior_delivered = tx.delivered;
        sample.in_flight_at_send = tx.in_flight.into();
        sample.lost = self.lost - tx.lost;
        sample.application_limited = tx.application_limited;
        self.latest = (sample.delivered, interval);
        Some(sample)
    }

    /// Bytes per second.
    pub(super) fn latest_rate(&self) -> Option<f64> {
        let (bytes, interval) = self.latest;
        (interval > Span::ZERO).then(|| bytes as f64 / interval.as_secs_f64())
    }
}
