//! Delivery-rate samples (Cheng et al., "Delivery Rate Estimation"), rounds, and whether the flow
//! is cwnd-limited.

use longhaul_cc::{Flow, Instant, RateSample, Span};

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

/// A cwnd that is not in use says nothing about the path, and must not grow (RFC 7661, 4.4).
#[derive(Debug, Default)]
pub(super) struct WindowUse {
    /// cwnd was full when data up to here had been sent.
    pub(super) full_until: u64,
    /// The largest flight of the last round trip, and the offset whose acknowledgment ends that.
    peak: (u64, u64),
}

impl WindowUse {
    #[inline]
    pub(super) fn on_send(&mut self, in_flight: u64, snd_una: u64, snd_nxt: u64) {
        if in_flight >= self.peak.0 || snd_una >= self.peak.1 {
            self.peak = (in_flight, snd_nxt);
        }
    }

    /// Slow start doubles what was used, so there half a window is enough.
    #[inline]
    pub(super) fn is_limited(&self, snd_una: u64, flow: &Flow) -> bool {
        snd_una < self.full_until
            || (flow.in_slow_start() && flow.window < 2.0 * self.peak.0 as f64)
    }
}
