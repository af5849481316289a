//! Losses that say nothing of congestion: of packets too big for the path, or on a link that was down.

use longhaul_cc::{Instant, Phase, Response};

use super::{ForcedTx, Recovery};
use crate::subflow::Control;

impl Recovery {
    /// The Open state with nothing SACKed or forced, so the next data is new and subject to cwnd.
    pub(in crate::subflow) fn is_open(&self) -> bool {
        self.episode.phase == Phase::Open && self.forced.is_none() && self.board.sacked() == 0
    }

    /// Whether the retransmission timer has expired, and nothing was acknowledged since.
    pub(in crate::subflow) fn is_stalled(&self) -> bool {
        self.episode.phase == Phase::Timeout
            && self.episode.advances == 0
            && !self.episode.non_congestion
    }

    /// Sends all that is in flight again, with no reduction (RFC 1191, 6.4; RFC 8201, 5.4).
    pub(in crate::subflow) fn resend_all(&mut self, control: &mut Control<'_>) {
        self.dupacks.clear();
        self.ignore_dupacks_below = self.snd_nxt() + 1;
        self.board.mark_all_lost();
        // If only its acknowledgment was lost, old data would measure the outage as a round trip.
        self.log.invalidate_originals();
        self.repair_without_reduction(control, Phase::Timeout);
        self.restart_rto(control.now);
    }

    /// A router had no route for the oldest data, so its timeout was no reason to back off
    /// (RFC 6069, 4.2).
    pub(in crate::subflow) fn on_unreachable(&mut self, now: Instant) {
        if self.is_stalled() {
            self.rtt.undo_back_off();
            self.rto_at = self.rto_at.min(now + self.rtt.rto());
        }
    }

    /// If all that is lost is a probe for a larger MTU, repairs it with no reduction and returns
    /// true (RFC 4821, 7.6.2).
    pub(super) fn repair_lost_mtu_probe(&mut self, control: &mut Control<'_>) -> bool {
        let probe = self.pmtud.as_mut().and_then(|pmtud| pmtud.probe.as_mut());
        let Some(probe) = probe.filter(|_| !self.episode.is_repairing()) else { return false };
        let alone = self.board.next_lost().is_some_and(|lost| {
            lost.start == probe.range.start
                && lost.end <= probe.range.end
                && lost.end - lost.start == self.board.lost()
        });
        if alone {
            probe.lost_alone = true;
            self.board.mark_lost_below(probe.range.end);
            self.repair_without_reduction(control, Phase::Recovery);
        }
        alone
    }

    /// A reduction that is already under way goes on.
    fn repair_without_reduction(&mut self, control: &mut Control<'_>, phase: Phase) {
        let non_congestion = self.episode.phase == Phase::Open || self.episode.non_congestion;
        if non_congestion {
            self.episode.response = Response::Ignore;
        }
        (self.undo, self.forced) = (None, Some(ForcedTx::FirstLost));
        self.begin(control, phase);
        self.episode.non_congestion = non_congestion;
    }
}
