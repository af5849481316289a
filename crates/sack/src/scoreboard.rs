//! The sender's scoreboard: its interface, and the path taken while there is no hole.

mod acknowledge;
mod holes;
mod loss;

use std::ops::Range;

use holes::Holes;

/// Bytes that an ACK reported for the first time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivered {
    /// The bytes.
    pub range: Range<u64>,
    /// The tag of their latest retransmission, if there was one, even if since marked lost.
    pub retransmission: Option<u64>,
}

/// What one ACK changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AckSummary {
    /// How far SND.UNA advanced.
    pub acknowledged: u64,
    /// Bytes newly delivered, cumulatively or selectively. Each byte counts once, unless
    /// [`Scoreboard::renege`] forgot it.
    pub delivered: u64,
    /// The part of `delivered` that lies above SND.UNA.
    pub newly_sacked: u64,
    /// The D-SACK block (RFC 2883), if the ACK began with one.
    pub duplicate: Option<Range<u64>>,
}

/// The sender's record of every byte sent and not yet cumulatively acknowledged.
///
/// Such a byte is SACKed, or in one of three states: in flight as an *original*; *lost*; or in
/// flight again, *retransmitted*, under a tag that the caller chose. The caller decides what is
/// lost, by RACK, RFC 6675 or any other rule.
///
/// Unless a method says otherwise, it takes amortised constant time when offsets move in order,
/// and time logarithmic in the number of holes when they jump.
#[derive(Clone, Debug)]
pub struct Scoreboard {
    snd_una: u64,
    snd_nxt: u64,
    hole_limit: usize,
    /// Absent while everything outstanding is an original in flight.
    holes: Option<Box<Holes>>,
    /// The memory of the last recovery, kept for the next.
    spare: Option<Box<Holes>>,
}

impl Scoreboard {
    /// The limit on holes until [`Self::set_hole_limit`] is called.
    pub const DEFAULT_HOLE_LIMIT: usize = 65_536;

    /// An empty scoreboard for a stream whose next byte is `start`.
    pub fn new(start: u64) -> Self {
        let hole_limit = Self::DEFAULT_HOLE_LIMIT;
        Self { snd_una: start, snd_nxt: start, hole_limit, holes: None, spare: None }
    }

    /// Bounds the memory that a peer can claim, at 56 bytes a hole.
    ///
    /// At the limit, a SACK block that would open another hole is forgotten: its bytes stay
    /// outstanding until they are reported again. Half the window in segments is enough for any
    /// honest peer.
    #[inline]
    pub fn set_hole_limit(&mut self, limit: usize) {
        self.hole_limit = limit;
    }

    /// Records that new data was sent, up to `end`.
    #[inline]
    pub fn on_send(&mut self, end: u64) {
        if end > self.snd_nxt {
            self.snd_nxt = end;
            if let Some(holes) = &mut self.holes {
                holes.on_send(end);
            }
        }
    }

    /// Applies an ACK, and calls `on_delivered` for each newly delivered piece, lowest first.
    ///
    /// `blocks` are in wire order and need no checking. An ACK of unsent data is ignored, as is a
    /// block that is empty, reversed or reaches unsent data, and any block after the fourth (a TCP
    /// header has room for no more). A stale ACK's blocks still count.
    #[inline]
    pub fn on_ack(
        &mut self,
        cumulative: u64,
        blocks: &[Range<u64>],
        mut on_delivered: impl FnMut(Delivered),
    ) -> AckSummary {
        if cumulative > self.snd_nxt {
            return AckSummary::default();
        }
        if self.holes.is_some() || !blocks.is_empty() {
            return self.on_ack_with_holes(cumulative, blocks, on_delivered);
        }
        let acknowledged = cumulative.saturating_sub(self.snd_una);
        if acknowledged > 0 {
            on_delivered(Delivered { range: self.snd_una..cumulative, retransmission: None });
            self.snd_una = cumulative;
        }
        AckSummary { acknowledged, delivered: acknowledged, ..AckSummary::default() }
    }

    #[inline(never)]
    fn on_ack_with_holes(
        &mut self,
        cumulative: u64,
        blocks: &[Range<u64>],
        on_delivered: impl FnMut(Delivered),
    ) -> AckSummary {
        let hole_limit = self.hole_limit;
        let summary = self.open().on_ack(cumulative, blocks, hole_limit, on_delivered);
        self.snd_una += summary.acknowledged;
        self.close_if_whole();
        summary
    }

    /// Marks as lost the originals in flight below `offset`. Returns the bytes newly lost.
    #[inline]
    pub fn mark_lost_below(&mut self, offset: u64) -> u64 {
        let offset = offset.min(self.snd_nxt);
        if offset <= self.loss_frontier() { 0 } else { self.open().mark_lost_below(offset) }
    }

    /// The offset below which no original is in flight any more; at least SND.UNA.
    #[inline]
    pub fn loss_frontier(&self) -> u64 {
        self.holes.as_ref().map_or(self.snd_una, |holes| holes.frontier)
    }

    /// The lowest byte still in flight as an original.
    #[inline]
    pub fn first_original(&self) -> Option<u64> {
        let first = self.holes.as_ref().map_or(self.snd_una, |holes| holes.first_original);
        (first < self.snd_nxt).then_some(first)
    }

    /// Marks as lost the bytes of `range` in flight under `tag`. Returns how many there were.
    #[inline]
    pub fn mark_retransmission_lost(&mut self, range: Range<u64>, tag: u64) -> u64 {
        self.holes.as_mut().map_or(0, |holes| holes.mark_retransmission_lost(range, tag))
    }

    /// Whether any byte of `range` is in flight under `tag`.
    #[inline]
    pub fn is_retransmission_outstanding(&mut self, range: Range<u64>, tag: u64) -> bool {
        self.holes.as_mut().is_some_and(|holes| holes.is_retransmission_outstanding(range, tag))
    }

    /// Whether the byte at `offset` is in flight as a retransmission. Takes time logarithmic in the
    /// number of holes.
    pub fn is_retransmitted(&self, offset: u64) -> bool {
        let run = self.holes.as_ref().map(|holes| holes.unsacked.peek(offset));
        run.is_some_and(|run| {
            run.start <= offset && matches!(run.value, holes::State::Retransmitted(_))
        })
    }

    /// Marks everything in flight as lost, after a timeout. Returns the bytes newly lost.
    ///
    /// Takes time linear in the number of holes.
    pub fn mark_all_lost(&mut self) -> u64 {
        if self.in_flight() == 0 && self.holes.is_none() { 0 } else { self.open().mark_all_lost() }
    }

    /// Counts lost bytes as in flight again, to undo a spurious recovery, and rewinds the loss
    /// frontier. Bytes whose retransmission was marked lost are originals again: the caller has
    /// finished with their tag, and only the frontier could find them lost once more.
    ///
    /// Takes time linear in the number of holes.
    pub fn unmark_lost(&mut self) {
        if let Some(holes) = &mut self.holes {
            holes.unmark_lost();
            self.close_if_whole();
        }
    }

    /// Forgets every SACK and marks everything outstanding as lost (RFC 2018 section 5.1). Bytes
    /// that were SACKed count as never retransmitted.
    ///
    /// Takes time linear in the number of holes.
    pub fn renege(&mut self) {
        if let Some(holes) = &mut self.holes {
            holes.forget_sacks();
        }
        self.mark_all_lost();
    }

    /// Whether the byte at SND.UNA is SACKed: the sign of a receiver that reneged.
    #[inline]
    pub fn head_is_sacked(&self) -> bool {
        self.holes.as_ref().is_some_and(|holes| holes.head_is_sacked())
    }

    /// The lowest run of lost bytes. A run ends where bytes lost once meet bytes lost again.
    #[inline]
    pub fn next_lost(&mut self) -> Option<Range<u64>> {
        self.holes.as_mut().filter(|holes| holes.lost() > 0)?.next_lost()
    }

    /// Records that the outstanding, un-SACKed bytes of `range`, whatever their state, are in
    /// flight under `tag`.
    #[inline]
    pub fn on_retransmit(&mut self, range: Range<u64>, tag: u64) {
        let range = range.start.max(self.snd_una)..range.end.min(self.snd_nxt);
        if !range.is_empty() {
            self.open().on_retransmit(range, tag);
        }
    }

    /// The offset below which RFC 6675's `IsLost` holds, or [`Self::loss_frontier`] if that is
    /// higher. Takes time linear in `threshold`.
    #[inline]
    pub fn duplicate_threshold_boundary(&mut self, threshold: u32, mss: u64) -> u64 {
        match &mut self.holes {
            Some(holes) => holes.duplicate_threshold_boundary(threshold, mss),
            None => self.snd_una,
        }
    }

    /// The lowest byte from `offset` on that is not acknowledged either way, or [`Self::sent`] if
    /// there is none. Takes time logarithmic in the number of holes.
    pub fn first_unsacked(&self, offset: u64) -> u64 {
        let run = self.holes.as_ref().map(|holes| holes.unsacked.peek(offset).start);
        run.unwrap_or(self.snd_una).max(offset).min(self.snd_nxt)
    }

    /// The highest run of un-SACKed bytes. It reaches back no further than the edge of a
    /// retransmission.
    #[inline]
    pub fn last_unsacked(&self) -> Option<Range<u64>> {
        match &self.holes {
            Some(holes) => holes.unsacked.peek_last().map(|last| last.start..last.end),
            None => (self.snd_una < self.snd_nxt).then_some(self.snd_una..self.snd_nxt),
        }
    }

    /// SND.UNA: the first byte not cumulatively acknowledged.
    #[inline]
    pub fn cumulative(&self) -> u64 {
        self.snd_una
    }

    /// SND.NXT: the first byte not yet sent.
    #[inline]
    pub fn sent(&self) -> u64 {
        self.snd_nxt
    }

    /// The end of the highest SACKed range, or SND.UNA if there is none.
    #[inline]
    pub fn highest_sacked(&self) -> u64 {
        self.holes.as_ref().map_or(self.snd_una, |holes| holes.highest_sacked)
    }

    /// Bytes in flight, as originals or retransmitted.
    #[inline]
    pub fn in_flight(&self) -> u64 {
        self.snd_nxt - self.snd_una - self.sacked() - self.lost()
    }

    /// Bytes marked lost and waiting to be retransmitted.
    #[inline]
    pub fn lost(&self) -> u64 {
        self.holes.as_ref().map_or(0, |holes| holes.lost())
    }

    /// Bytes SACKed above SND.UNA.
    #[inline]
    pub fn sacked(&self) -> u64 {
        self.holes.as_ref().map_or(0, |holes| holes.sacked)
    }

    /// Bytes in flight as retransmissions.
    #[inline]
    pub fn retransmitted(&self) -> u64 {
        self.holes.as_ref().map_or(0, |holes| holes.retransmitted)
    }

    /// The number of un-SACKed runs below the highest SACK.
    #[inline]
    pub fn holes(&self) -> usize {
        self.holes.as_ref().map_or(0, |holes| holes.sacked_runs)
            - usize::from(self.head_is_sacked())
    }

    /// A running count of entries visited, searches and rebalancing included.
    #[inline]
    pub fn visits(&self) -> u64 {
        self.holes.as_ref().or(self.spare.as_ref()).map_or(0, |holes| holes.visits())
    }

    /// Frees the memory that was kept from the last recovery. [`visits`](Self::visits) then starts
    /// again from zero.
    pub fn shrink(&mut self) {
        self.spare = None;
    }

    #[inline]
    fn open(&mut self) -> &mut Holes {
        self.holes.get_or_insert_with(|| Holes::open(self.spare.take(), self.snd_una..self.snd_nxt))
    }

    #[inline]
    fn close_if_whole(&mut self) {
        if self.holes.as_ref().is_some_and(|holes| holes.is_whole()) {
            self.spare = self.holes.take();
        }
    }
}
