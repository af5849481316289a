//! The tail-loss probe: one segment that turns a would-be timeout into SACKs (RFC 8985, 7).

use longhaul_cc::{Instant, Span};
use longhaul_sack::AckSummary;

use super::Acknowledgment;

/// TLP.max_ack_delay: how long the peer may sit on a lone segment.
const WORST_ACK_DELAY: Span = Span::from_millis(200);
/// On a short path, two round trips pass whenever the peer is not scheduled for a moment.
const MIN_TIMEOUT: Span = Span::from_millis(2);
const TIMEOUT_WITHOUT_RTT: Span = Span::from_secs(1);

#[derive(Debug)]
pub(super) struct TailProbe {
    pub(super) deadline: Instant,
    /// TLP.end_seq and TLP.is_retrans.
    pub(super) outstanding: Option<(u64, bool)>,
}

impl TailProbe {
    pub(super) const IDLE: Self = Self { deadline: Instant::NEVER, outstanding: None };

    /// RFC 8985, 7.2.
    #[inline]
    pub(super) fn timeout(smoothed_rtt: Option<Span>, lone_segment: bool) -> Span {
        match smoothed_rtt {
            None => TIMEOUT_WITHOUT_RTT,
            Some(rtt) if lone_segment => rtt * 2 + WORST_ACK_DELAY,
            Some(rtt) => (rtt * 2).max(MIN_TIMEOUT),
        }
    }

    /// Whether this acknowledgment shows that the probe repaired a real loss (RFC 8985, 7.4.2).
    #[inline]
    pub(super) fn repaired_loss(&mut self, ack: &Acknowledgment<'_>, summary: &AckSummary) -> bool {
        let Some((end, retransmitted)) = self.outstanding.filter(|(end, _)| ack.cumulative >= *end)
        else {
            return false;
        };
        let both_copies_arrived = summary.duplicate.as_ref().is_some_and(|block| block.end == end)
            || (ack.duplicate && summary.newly_sacked == 0);
        let needless = !retransmitted || both_copies_arrived;
        if needless || ack.cumulative > end {
            self.outstanding = None;
            return !needless;
        }
        false
    }
}
