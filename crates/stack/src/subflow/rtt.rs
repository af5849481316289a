//! Round-trip estimates and the retransmission timeout (RFC 6298).

use longhaul_cc::{Flow, Span};

const INITIAL_RTO: Span = Span::from_secs(1);
/// For data after a handshake that timed out and gave no sample (RFC 6298, 5.7).
const FALLBACK_RTO: Span = Span::from_secs(3);
const MAX_RTO: Span = Span::from_secs(60);

#[derive(Debug)]
pub(super) struct RttEstimator {
    latest: Span,
    pub(super) srtt: Option<Span>,
    /// [`Span::MAX`] before the first sample.
    pub(super) min: Span,
    rttvar: Span,
    min_rto: Span,
    rto: Span,
}

impl RttEstimator {
    pub(super) fn new(min_rto: Span) -> Self {
        Self {
            latest: Span::ZERO,
            srtt: None,
            min: Span::MAX,
            rttvar: Span::ZERO,
            min_rto: min_rto.max(Span::from_micros(1)),
            rto: INITIAL_RTO,
        }
    }

    /// Takes an unambiguous sample, which also ends any back-off (RFC 6298, 2 and 5).
    #[inline]
    pub(super) fn sample(&mut self, rtt: Span, flow: &mut Flow) {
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
        self.min = self.min.min(rtt);
        // The minimum stands in for the RFC's clock granularity. With a sample from every ACK the
        // variation all but vanishes, and on a long path one delayed ACK would cause a timeout.
        self.rto = (srtt + (self.rttvar * 4).max(self.min_rto)).min(MAX_RTO);
        (flow.smoothed_rtt, flow.min_rtt) = (self.srtt, Some(self.min));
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
        rtt.sample(Span::from_millis(80), &mut flow);
        assert_eq!(rtt.rto(), Span::from_millis(80 + 4 * 40));
        rtt.sample(Span::from_millis(160), &mut flow);
        assert_eq!(rtt.rto(), Span::from_millis(90 + 4 * 50));
        assert_eq!(flow.min_rtt, Some(Span::from_millis(80)));
        rtt.back_off();
        assert_eq!(rtt.rto(), Span::from_millis(580));
        assert_eq!(rtt.backed_off(1000), Span::from_secs(60));
    }
}
