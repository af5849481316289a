//! The hole list, and the running totals kept beside it.

use std::ops::Range;

use crate::MAX_BLOCKS;
use crate::range_map::{END, Id, RangeMap};

/// Each activity moves through the list at its own pace, so each has its own hint.
pub(super) mod hint {
    pub(crate) const SACK: usize = 0;
    pub(crate) const FIRST_ORIGINAL: usize = 1;
    pub(crate) const RETRANSMIT: usize = 2;
    pub(crate) const OLDEST_RETRANSMISSION: usize = 3;
    pub(crate) const HIGHEST_SACKED: usize = 4;
    pub(crate) const COUNT: usize = 5;

    /// The hints of the set of bytes lost again.
    pub(crate) const ADD: usize = 0;
    pub(crate) const REMOVE: usize = 1;
}

/// The history of a run of un-SACKed bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// Never retransmitted: lost below the frontier, in flight above it.
    #[default]
    Original,
    /// In flight under this tag.
    Retransmitted(u64),
    /// Retransmitted under this tag, then marked lost.
    LostAgain(u64),
}

impl State {
    #[inline]
    pub(super) fn tag(self) -> Option<u64> {
        match self {
            Self::Original => None,
            Self::Retransmitted(tag) | Self::LostAgain(tag) => Some(tag),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Holes {
    /// Every outstanding byte that is not SACKed. The gaps are the SACKed runs.
    pub(super) unsacked: RangeMap<State, { hint::COUNT }>,
    /// The bytes in [`State::LostAgain`]. Without this set, each would rewind the retransmit hint,
    /// which would then have to walk forward again over every retransmission in flight.
    pub(super) lost_again_ranges: RangeMap<(), 2>,
    /// Recent blocks that are recorded in full. The next ACK repeats most of them.
    pub(super) known_blocks: [Range<u64>; MAX_BLOCKS],

    pub(super) snd_una: u64,
    pub(super) snd_nxt: u64,
    pub(super) highest_sacked: u64,
    pub(super) frontier: u64,
    /// The lowest [`State::Original`] byte at or above the frontier, or `sent`.
    pub(super) first_original: u64,
    /// No byte below this is in [`State::Original`].
    pub(super) retransmit_from: u64,

    pub(super) sacked: u64,
    pub(super) sacked_runs: usize,
    pub(super) lost_once: u64,
    pub(super) lost_again: u64,
    pub(super) retransmitted: u64,
}

impl Holes {
    /// A list in which all of `outstanding` is in flight, in the memory of `spare` if there is one.
    #[cold]
    pub(super) fn open(spare: Option<Box<Self>>, outstanding: Range<u64>) -> Box<Self> {
        let mut holes = match spare {
            Some(mut spare) => {
                *spare = Self::empty(spare.unsacked, spare.lost_again_ranges, outstanding.start);
                spare
            }
            None => Box::new(Self::empty(RangeMap::new(), RangeMap::new(), outstanding.start)),
        };
        if !outstanding.is_empty() {
            holes.on_send(outstanding.end);
        }
        holes
    }

    fn empty(
        mut unsacked: RangeMap<State, { hint::COUNT }>,
        lost_again_ranges: RangeMap<(), 2>,
        start: u64,
    ) -> Self {
        unsacked.clear();
        Self {
            unsacked,
            lost_again_ranges,
            known_blocks: Default::default(),
            snd_una: start,
            snd_nxt: start,
            highest_sacked: start,
            frontier: start,
            first_original: start,
            retransmit_from: start,
            sacked: 0,
            sacked_runs: 0,
            lost_once: 0,
            lost_again: 0,
            retransmitted: 0,
        }
    }

    #[inline]
    pub(super) fn on_send(&mut self, end: u64) {
        let last = self.unsacked.last();
        let entry = &mut self.unsacked[last];
        if entry.end == self.snd_nxt && entry.value == State::Original {
            entry.end = end;
        } else {
            self.unsacked.insert_before(END, self.snd_nxt..end, State::Original);
        }
        self.snd_nxt = end;
    }

    #[inline]
    pub(super) fn lost(&self) -> u64 {
        self.lost_once + self.lost_again
    }

    /// Whether everything outstanding is an original in flight.
    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        self.sacked == 0 && self.retransmitted == 0 && self.lost() == 0
    }

    #[inline]
    pub(super) fn head_is_sacked(&self) -> bool {
        self.sacked > 0 && self.unsacked.peek_first().is_none_or(|it| it.start > self.snd_una)
    }

    #[inline]
    pub(super) fn visits(&self) -> u64 {
        self.unsacked.visits() + self.lost_again_ranges.visits()
    }

    /// Takes `piece`, which is about to leave `state`, out of the totals.
    #[inline]
    pub(super) fn discount(&mut self, piece: &Range<u64>, state: State) {
        match state {
            State::Original => {
                self.lost_once -= piece.end.min(self.frontier).saturating_sub(piece.start);
            }
            State::Retransmitted(_) => self.retransmitted -= piece.end - piece.start,
            State::LostAgain(_) => {
                self.lost_again -= piece.end - piece.start;
                let id = self.lost_again_ranges.seek(hint::REMOVE, piece.start);
                self.lost_again_ranges.cut(id, piece);
            }
        }
    }

    /// Moves `first_original` on if it was in `piece`, which is no longer in flight as an
    /// original. `next` is an entry from which to look, with no original between `piece` and it.
    #[inline]
    pub(super) fn pass_first_original(&mut self, piece: &Range<u64>, next: Id) {
        if piece.contains(&self.first_original) {
            self.find_first_original(next, piece.end);
        }
    }

    /// Sets `first_original` to the lowest original byte in or after entry `id`, from `offset` on.
    #[inline]
    pub(super) fn find_first_original(&mut self, id: Id, offset: u64) -> Id {
        let id = self.skip_retransmitted(id);
        self.first_original = self.unsacked[id].start.max(offset).min(self.snd_nxt);
        self.unsacked.set_hint(hint::FIRST_ORIGINAL, id);
        id
    }

    /// The first entry in [`State::Original`] from `id` on, or the sentinel, which has that state.
    #[inline]
    pub(super) fn skip_retransmitted(&mut self, mut id: Id) -> Id {
        while self.unsacked[id].value != State::Original {
            id = self.unsacked.next(id);
        }
        id
    }
}
