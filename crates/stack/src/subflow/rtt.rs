//! Round-trip estimates and the retransmission timeout (RFC 6298).

use longhaul_cc::{Flow, Instant, Phase, Span};

const INITIAL_RTO: Span = Span::from_secs(1);
/// For data after a handshake that timed out and gave no sample (RFC 6298, 5.7).
const FALLBACK_RTO: Span = Span::from_secs(3);
const MAX_RTO: Span = Span::from_secs(60);
/// The minimum RTT is that of this epoch and the one before: the last 137 to 275 s. Linux keeps it
/// for 300 s.
const EPOCH_NANOS: u64 = 1 << 37;
/// A flight below this share of cwnd, or of what the path has held, lets the flow's queue drain.
const DRAINING_FLIGHT: f64 = 0.75;

#[derive(Debug)]
pub(super) struct RttEstimator {
    latest: Span,
    pub(super) srtt: Option<Span>,
    /// The windowed minimum (RFC 8985, 6.2, step 1); [`Span::MAX`] before the first sample.
    pub(super) min: Span,
    epoch: Epoch,
    rttvar: Span,
    min_rto: Span,
    rto: Span,
}

/// The samples that the minimum will next be taken from.
#[derive(Debug)]
struct Epoch {
    number: u16,
    min: Span,
    /// Whether the flow ever held back enough for its own queue to drain.
    drained: bool,
    /// The largest bandwidth-delay product seen since the controller's minimum last rose.
    bdp: f32,
}

impl RttEstimator {
    pub(super) fn new(min_rto: Span) -> Self {
        Self {
            latest: Span::ZERO,
            srtt: None,
            min: Span::MAX,
            epoch: Epoch { number: 0, min: Span::MAX, drained: false, bdp: 0.0 },
            rttvar: Span::ZERO,
            min_rto: min_rto.max(Span::from_micros(1)),
            rto: INITIAL_RTO,
        }
    }

    /// Takes an unambiguous sample, which also ends any back-off (RFC 6298, 2 and 5).
    #[inline]
    pub(super) fn sample(&mut self, now: Instant, rtt: Span, flow: &mut Flow) {
        let srtt = match self.srtt {
            None => {
                self.rttvar = rtt / 2;
                rtt
            }
            Some(old) => {
                let error = (old - rtt).max(rtt - old);
                self.rttvar = (self.rttvar * 3 + error) / 4;
                (old * 7 + rtt) / 8
            }
        };
        (self.latest, self.srtt) = (rtt, Some(srtt));
        self.update_min(now, rtt, flow);
        // The minimum stands in for the RFC's clock granularity. With a sample from every ACK the
        // variation all but vanishes, and on a long path one delayed ACK would cause a timeout.
        self.rto = (srtt + (self.rttvar * 4).max(self.min_rto)).min(MAX_RTO);
        flow.smoothed_rtt = self.srtt;
    }

    #[inline]
    fn update_min(&mut self, now: Instant, rtt: Span, flow: &mut Flow) {
        let number = (now.as_nanos() / EPOCH_NANOS) as u16;
        if number != self.epoch.number {
            self.start_epoch(number, flow);
        }
        (self.min, self.epoch.min) = (self.min.min(rtt), self.epoch.min.min(rtt));
        flow.min_rtt = Some(flow.min_rtt.map_or(rtt, |min| min.min(rtt)));
    }

    /// A round trip's largest `flight` has just been acknowledged.
    pub(super) fn on_round(&mut self, flight: f64, flow: &Flow) {
        let epoch = &mut self.epoch;
        let full = flow.window.max(epoch.bdp.into());
        epoch.drained |= flow.phase != Phase::Open || flight < DRAINING_FLIGHT * full;
        if let Some(min) = flow.min_rtt.filter(|_| self.latest > Span::ZERO) {
            let bdp = flight * min.as_secs_f64() / self.latest.as_secs_f64();
            epoch.bdp = epoch.bdp.max(bdp as f32);
        }
    }

    /// A delay-based controller keeps a standing queue. If that passed for a longer path, it would
    /// add another in each epoch, so its minimum expires only if the queue has had time to drain. A
    /// longer path sees to that: the controller takes it for a queue, and cuts cwnd.
    #[cold]
    fn start_epoch(&mut self, number: u16, flow: &mut Flow) {
        let last = &self.epoch;
        let is_next = number == last.number.wrapping_add(1);
        self.min = if is_next { last.min } else { Span::MAX };
        let mut bdp = last.bdp;
        if (last.drained || !is_next) && flow.min_rtt.is_some_and(|min| min < self.min) {
            (flow.min_rtt, bdp) = (Some(self.min), 0.0);
        }
        self.epoch = Epoch { number, min: Span::MAX, drained: false, bdp };
    }

    #[inline]
    pub(super) fn latest(&self) -> Option<Span> {
        self.srtt.map(|_| self.latest)
    }

    #[inline]
    pub(super) fn rto(&self) -> Span {
        self.rto
    }

    /// The timeout doubled `times` times.
    pub(super) fn backed_off(&self, times: u32) -> Span {
        (self.rto * (1 << times.min(32))).min(MAX_RTO)
    }

    pub(super) fn back_off(&mut self) {
        self.rto = self.backed_off(1);
    }

    pub(super) fn undo_back_off(&mut self) {
        let halved = self.rto / 2;
        self.end_back_off();
        self.rto = self.rto.max(halved);
    }

    pub(super) fn end_back_off(&mut self) {
        let margin = (self.rttvar * 4).max(self.min_rto);
        self.rto = self.srtt.map_or(INITIAL_RTO, |srtt| srtt + margin).min(self.rto);
    }

    pub(super) fn fall_back(&mut self) {
        self.rto = FALLBACK_RTO;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_rfc_6298() {
        let mut flow = Flow::new(1000, 10);
        let mut rtt = RttEstimator::new(Span::from_millis(1));
        assert_eq!(rtt.rto(), Span::from_secs(1));
        rtt.sample(Instant::ZERO, Span::from_millis(80), &mut flow);
        assert_eq!(rtt.rto(), Span::from_millis(80 + 4 * 40));
        rtt.sample(Instant::ZERO, Span::from_millis(160), &mut flow);
        assert_eq!(rtt.rto(), Span::from_millis(90 + 4 * 50));
        assert_eq!(flow.min_rtt, Some(Span::from_millis(80)));
        rtt.back_off();
        assert_eq!(rtt.rto(), Span::from_millis(580));
        assert_eq!(rtt.backed_off(1000), Span::from_secs(60));
    }
}
