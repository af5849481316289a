//! Marks bytes of the hole list as lost or retransmitted, and finds what to send again.

use std::ops::Range;

use super::holes::{Holes, State, hint};
use crate::range_map::{END, Id};

impl Holes {
    /// `offset` lies between the frontier and `sent`.
    #[inline]
    pub(super) fn mark_lost_below(&mut self, offset: u64) -> u64 {
        self.frontier = offset;
        if offset <= self.first_original {
            return 0;
        }
        let mut newly_lost = 0;
        let mut id = self.unsacked.seek(hint::FIRST_ORIGINAL, self.first_original);
        while self.first_original < offset {
            let end = self.unsacked[id].end.min(offset);
            newly_lost += end - self.first_original;
            if end == self.unsacked[id].end {
                id = self.unsacked.next(id);
            }
            id = self.find_first_original(id, end);
        }
        self.lost_once += newly_lost;
        newly_lost
    }

    pub(super) fn mark_retransmission_lost(&mut self, range: Range<u64>, tag: u64) -> u64 {
        let before = self.lost_again;
        let mut from = range.start;
        while let Some(id) = self.find_retransmission(from..range.end, tag) {
            let piece = self.unsacked[id].overlap(&range);
            from = piece.end;
            self.lose_again(id, piece, tag);
        }
        self.lost_again - before
    }

    #[inline]
    pub(super) fn is_retransmission_outstanding(&mut self, range: Range<u64>, tag: u64) -> bool {
        self.find_retransmission(range, tag).is_some()
    }

    /// The first entry in flight under `tag` that overlaps `range`.
    #[inline]
    fn find_retransmission(&mut self, range: Range<u64>, tag: u64) -> Option<Id> {
        if range.end <= range.start.max(self.snd_una) {
            return None;
        }
        let mut id = self.unsacked.seek(hint::OLDEST_RETRANSMISSION, range.start);
        while self.unsacked[id].start < range.end {
            if self.unsacked[id].value == State::Retransmitted(tag) {
                return Some(id);
            }
            id = self.unsacked.next(id);
        }
        None
    }

    fn lose_again(&mut self, id: Id, piece: Range<u64>, tag: u64) -> Id {
        self.retransmitted -= piece.end - piece.start;
        self.lost_again += piece.end - piece.start;
        let next = self.lost_again_ranges.seek(hint::ADD, piece.start);
        self.lost_again_ranges.join_before(next, piece.clone(), ());
        self.unsacked.assign(id, piece, State::LostAgain(tag))
    }

    pub(super) fn mark_all_lost(&mut self) -> u64 {
        let before = self.lost();
        self.mark_lost_below(self.snd_nxt);
        let mut id = self.unsacked.first();
        while self.retransmitted > 0 {
            let entry = self.unsacked[id];
            if let State::Retransmitted(tag) = entry.value {
                id = self.lose_again(id, entry.start..entry.end, tag);
            }
            id = self.unsacked.next(id);
        }
        self.lost() - before
    }

    pub(super) fn unmark_lost(&mut self) {
        let mut id = self.unsacked.first();
        while self.lost_again > 0 {
            let entry = self.unsacked[id];
            if let State::LostAgain(_) = entry.value {
                self.discount(&(entry.start..entry.end), entry.value);
                id = self.unsacked.assign(id, entry.start..entry.end, State::Original);
            }
            id = self.unsacked.next(id);
        }
        self.rewind_frontier();
    }

    /// Counts every original as in flight.
    pub(super) fn rewind_frontier(&mut self) {
        self.lost_once = 0;
        self.retransmit_from = self.snd_una;
        self.frontier = self.snd_una;
        let first = self.unsacked.first();
        self.find_first_original(first, self.snd_una);
    }

    #[inline]
    pub(super) fn next_lost(&mut self) -> Option<Range<u64>> {
        let once = (self.lost_once > 0).then(|| self.first_lost_once());
        if self.lost_again == 0 {
            return once;
        }
        let first = self.lost_again_ranges.first();
        let again = self.lost_again_ranges[first];
        once.filter(|once| once.start < again.start).or(Some(again.start..again.end))
    }

    #[inline]
    fn first_lost_once(&mut self) -> Range<u64> {
        let id = self.unsacked.seek(hint::RETRANSMIT, self.retransmit_from);
        let id = self.skip_retransmitted(id);
        self.unsacked.set_hint(hint::RETRANSMIT, id);
        self.retransmit_from = self.unsacked[id].start;
        self.retransmit_from..self.unsacked[id].end.min(self.frontier)
    }

    #[inline]
    pub(super) fn on_retransmit(&mut self, range: Range<u64>, tag: u64) {
        // Bytes lost again lie far behind the retransmit hint, and must not drag it back.
        let is_repeat = range.start < self.retransmit_from;
        let hint = if is_repeat { hint::OLDEST_RETRANSMISSION } else { hint::RETRANSMIT };
        let mut id = self.unsacked.seek(hint, range.start);
        while self.unsacked[id].start < range.end {
            id = self.put_in_flight(id, self.unsacked[id].overlap(&range), tag);
            if self.unsacked[id].end >= range.end {
                break;
            }
            id = self.unsacked.next(id);
        }
    }

    #[inline]
    fn put_in_flight(&mut self, id: Id, piece: Range<u64>, tag: u64) -> Id {
        self.discount(&piece, self.unsacked[id].value);
        self.retransmitted += piece.end - piece.start;
        let id = self.unsacked.assign(id, piece.clone(), State::Retransmitted(tag));
        self.pass_first_original(&piece, id);
        id
    }

    /// RFC 6675 section 4: a byte is lost once `threshold` SACKed runs, or more than
    /// `threshold - 1` segments' worth of SACKed bytes, lie above it.
    pub(super) fn duplicate_threshold_boundary(&mut self, threshold: u32, mss: u64) -> u64 {
        let tolerated = u64::from(threshold.saturating_sub(1)).saturating_mul(mss);
        if self.sacked <= tolerated && self.sacked_runs < threshold.max(1) as usize {
            return self.frontier;
        }
        let (mut runs, mut bytes) = (0, 0);
        let mut run_end = self.highest_sacked;
        let mut id = self.unsacked.seek(hint::HIGHEST_SACKED, run_end);
        while run_end > self.frontier {
            id = self.unsacked.previous(id);
            if id == END {
                break;
            }
            let run_start = self.unsacked[id].end;
            runs += u32::from(run_start < run_end);
            bytes += run_end - run_start;
            if runs >= threshold || bytes > tolerated {
                return run_start.max(self.frontier);
            }
            run_end = self.unsacked[id].start;
        }
        self.frontier
    }
}
