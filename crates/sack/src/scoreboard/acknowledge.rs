//! Applies an ACK to the hole list.

use std::ops::Range;

use super::holes::{Holes, State, hint};
use super::{AckSummary, Delivered};
use crate::MAX_BLOCKS;
use crate::range_map::{END, Id};

impl Holes {
    #[inline]
    pub(super) fn on_ack(
        &mut self,
        cumulative: u64,
        blocks: &[Range<u64>],
        hole_limit: usize,
        mut on_delivered: impl FnMut(Delivered),
    ) -> AckSummary {
        let duplicate = self.duplicate_block(cumulative, blocks);
        let acknowledged = cumulative.saturating_sub(self.snd_una);
        let mut delivered = 0;
        if acknowledged > 0 {
            delivered = self.advance(cumulative, &mut on_delivered);
        }
        let sacked_before = self.sacked;
        self.apply_blocks(blocks, hole_limit, &mut on_delivered);
        let newly_sacked = self.sacked - sacked_before;
        AckSummary { acknowledged, delivered: delivered + newly_sacked, newly_sacked, duplicate }
    }

    #[inline]
    fn is_plausible(&self, block: &Range<u64>) -> bool {
        block.start < block.end && block.end <= self.snd_nxt
    }

    /// RFC 2883 section 5: the first block is compared with the same segment's cumulative ACK, not
    /// with SND.UNA, or a reordered ACK would look like a D-SACK.
    #[inline]
    fn duplicate_block(&self, cumulative: u64, blocks: &[Range<u64>]) -> Option<Range<u64>> {
        let first = blocks.first()?;
        let is_in_second = |second| covers(second, first) && self.is_plausible(second);
        let is_duplicate = first.end <= cumulative || blocks.get(1).is_some_and(is_in_second);
        (is_duplicate && self.is_plausible(first)).then(|| first.clone())
    }

    /// Moves SND.UNA. Returns the bytes that had not been SACKed.
    #[inline]
    fn advance(&mut self, cumulative: u64, on_delivered: &mut impl FnMut(Delivered)) -> u64 {
        let mut delivered = 0;
        let mut position = self.snd_una;
        let mut id = self.unsacked.first();
        loop {
            let run_end = self.unsacked[id].start.min(self.snd_nxt);
            self.sacked_runs -= usize::from(position < run_end && run_end <= cumulative);
            if run_end >= cumulative {
                break;
            }
            position = self.unsacked[id].end.min(cumulative);
            delivered += position - run_end;
            id = self.deliver(id, run_end..position, on_delivered);
        }
        self.sacked -= cumulative - self.snd_una - delivered;
        self.snd_una = cumulative;
        self.frontier = self.frontier.max(cumulative);
        self.highest_sacked = self.highest_sacked.max(cumulative);
        delivered
    }

    #[inline]
    fn apply_blocks(
        &mut self,
        blocks: &[Range<u64>],
        hole_limit: usize,
        on_delivered: &mut impl FnMut(Delivered),
    ) {
        let Some((first, rest)) = blocks.split_first() else { return };
        // Between losses, only the first block changes.
        if rest.iter().zip(&self.known_blocks[1..]).any(|(block, known)| block != known) {
            self.apply_sorted(blocks, hole_limit, on_delivered);
        } else if self.may_be_new(first) && self.apply_block(first, hole_limit, on_delivered) {
            self.known_blocks[0] = first.start..first.end;
        }
    }

    #[inline]
    fn may_be_new(&self, block: &Range<u64>) -> bool {
        self.is_plausible(block)
            && block.end > self.snd_una
            && !self.known_blocks.iter().any(|known| covers(known, block))
    }

    /// Applies the blocks that may be new, from low to high.
    #[inline(never)]
    fn apply_sorted(
        &mut self,
        blocks: &[Range<u64>],
        hole_limit: usize,
        on_delivered: &mut impl FnMut(Delivered),
    ) {
        let mut known: [Range<u64>; MAX_BLOCKS] = Default::default();
        let mut unseen = [0; MAX_BLOCKS];
        let mut count = 0;
        for (index, block) in blocks.iter().enumerate().take(MAX_BLOCKS) {
            if self.is_plausible(block) {
                known[index] = block.start..block.end;
            }
            unseen[count] = index;
            count += usize::from(self.may_be_new(block));
        }
        if count > 1 {
            unseen[..count].sort_unstable_by_key(|index| blocks[*index].start);
        }
        for &index in &unseen[..count] {
            if !self.apply_block(&blocks[index], hole_limit, on_delivered) {
                known[index] = 0..0;
            }
        }
        self.known_blocks = known;
    }

    /// Returns whether the block was recorded in full.
    #[inline(always)]
    fn apply_block(
        &mut self,
        block: &Range<u64>,
        hole_limit: usize,
        on_delivered: &mut impl FnMut(Delivered),
    ) -> bool {
        let mut id = self.unsacked.seek(hint::SACK, block.start);
        while self.unsacked[id].start < block.end {
            let piece = self.unsacked[id].overlap(block);
            let runs = self.sacked_runs + 1 - self.sacked_runs_touching(id, &piece);
            if runs > self.sacked_runs && runs > hole_limit {
                return false;
            }
            self.sacked_runs = runs;
            self.sacked += piece.end - piece.start;
            self.highest_sacked = self.highest_sacked.max(piece.end);
            id = self.deliver(id, piece, on_delivered);
        }
        true
    }

    /// How many SACKed runs border on `piece` of entry `id`.
    #[inline]
    fn sacked_runs_touching(&mut self, id: Id, piece: &Range<u64>) -> usize {
        let below = piece.start == self.unsacked[id].start && {
            let previous = self.unsacked.previous(id);
            piece.start > if previous == END { self.snd_una } else { self.unsacked[previous].end }
        };
        let above = piece.end == self.unsacked[id].end && {
            let next = self.unsacked.next(id);
            piece.end < self.unsacked[next].start.min(self.snd_nxt)
        };
        usize::from(below) + usize::from(above)
    }

    /// Takes `piece` of entry `id` off the list. Returns the entry after it.
    #[inline(always)]
    fn deliver(
        &mut self,
        id: Id,
        piece: Range<u64>,
        on_delivered: &mut impl FnMut(Delivered),
    ) -> Id {
        let state = self.unsacked[id].value;
        self.discount(&piece, state);
        let next = self.unsacked.cut(id, &piece);
        self.pass_first_original(&piece, next);
        on_delivered(Delivered { range: piece, retransmission: state.tag() });
        next
    }

    /// Turns every SACKed run back into original bytes.
    pub(super) fn forget_sacks(&mut self) {
        let mut position = self.snd_una;
        let mut id = self.unsacked.first();
        while position < self.snd_nxt {
            let run_end = self.unsacked[id].start.min(self.snd_nxt);
            if position < run_end {
                id = self.unsacked.join_before(id, position..run_end, State::Original);
            }
            position = self.unsacked[id].end;
            id = self.unsacked.next(id);
        }
        self.known_blocks = Default::default();
        (self.sacked, self.sacked_runs) = (0, 0);
        self.highest_sacked = self.snd_una;
        self.rewind_frontier();
    }
}

#[inline]
fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
