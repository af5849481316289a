//! How far to believe a peer's SACK blocks. Middleboxes strip them, or rewrite sequence numbers
//! and overlook them.

use std::ops::Range;

use longhaul_sack::AckSummary;

use super::{Acknowledgment, Recovery};
use crate::Counters;

/// What a peer that agreed to SACK has shown of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PeerSack {
    /// No usable block has come since the start, or since the last timeout.
    Unproven,
    Works,
    /// A duplicate ACK came without one, so duplicates are counted until one does.
    Missing,
}

impl Recovery {
    /// A block of an ACK for `cumulative`, or an empty one if no receiver can have meant it.
    /// `max_window` is the largest that the peer has offered.
    #[inline]
    pub(in crate::subflow) fn checked_block(
        &self,
        block: Range<i64>,
        cumulative: u64,
        max_window: u64,
    ) -> Range<u64> {
        let snd_una = self.snd_una().max(cumulative);
        // A D-SACK is for data that was within the window a round trip ago.
        let oldest = snd_una.saturating_sub(2 * max_window);
        // A receiver that held the byte at SND.UNA would have acknowledged it.
        let is_possible = block.start >= oldest as i64 && !block.contains(&(snd_una as i64));
        if is_possible { block.start as u64..block.end.max(0) as u64 } else { 0..0 }
    }

    /// Notes what an ACK with blocks, or a duplicate one, shows of the peer's SACK.
    #[inline]
    pub(super) fn judge_peer_sack(&mut self, ack: &Acknowledgment<'_>, summary: &AckSummary) {
        if summary.newly_sacked > 0 || summary.duplicate.is_some() {
            if self.peer_sack == PeerSack::Missing {
                self.dupacks.clear();
            }
            self.peer_sack = PeerSack::Works;
        } else if ack.duplicate
            && self.peer_sack == PeerSack::Unproven
            && self.board.sacked() == 0
            && !self.is_idle()
            && !self.episode.is_repairing()
        {
            self.peer_sack = PeerSack::Missing;
        }
    }

    /// A D-SACK widens the reordering window (RFC 8985, 6.2, step 4). As in Linux, it does not if a
    /// tail-loss probe or the network made the duplicate: a wider window would only delay repairs.
    pub(super) fn on_dsack(&mut self, block: &Range<u64>, counters: &mut Counters) {
        counters.duplicate_sacks += 1;
        let is_for_probe = self.probe.outstanding == Some((block.end, true));
        if !is_for_probe && counters.duplicate_sacks <= counters.retransmits {
            self.rack.on_dsack(&self.board);
        }
    }
}
