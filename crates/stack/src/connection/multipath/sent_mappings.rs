//! Which bytes of the stream a subflow has carried and not yet had acknowledged.

use std::collections::VecDeque;
use std::ops::Range;

/// Short mappings whose retransmissions may be in flight at once, however small the window.
const MIN_SHORT_RETRANSMITS: u64 = 4;

/// One burst. A retransmission repeats its mapping unchanged (RFC 8684, 3.3.1).
#[derive(Clone, Copy, Debug)]
pub(super) struct SentMapping {
    pub(super) subflow_start: u64,
    pub(super) stream_start: u64,
    pub(super) len: u16,
    /// The least stream offset of this mapping and all later ones.
    lowest: u64,
}

impl SentMapping {
    #[inline]
    pub(super) fn subflow_end(&self) -> u64 {
        self.subflow_start + u64::from(self.len)
    }

    pub(super) fn stream_range(&self) -> Range<u64> {
        self.stream_start..self.stream_start + u64::from(self.len)
    }
}

#[derive(Debug, Default)]
pub(super) struct SentMappings {
    mappings: VecDeque<SentMapping>,
    /// Mappings below this subflow offset were already handed to other subflows.
    reinjected: u64,
    /// The ends of the short mappings that were sent again and are not acknowledged. They cannot be
    /// joined into full segments, so a window counted in bytes would let hundreds go at once.
    short_retransmits: Vec<u64>,
    max_short_retransmits: u64,
}

impl SentMappings {
    #[inline]
    pub(super) fn push(&mut self, subflow_start: u64, stream_start: u64, len: u16) -> SentMapping {
        // Only a reinjection is lower than what went before.
        let higher = self.mappings.iter_mut().rev().take_while(|old| old.lowest > stream_start);
        higher.for_each(|old| old.lowest = stream_start);
        let mapping = SentMapping { subflow_start, stream_start, len, lowest: stream_start };
        self.mappings.push_back(mapping);
        mapping
    }

    /// The mapping of the byte at this subflow offset.
    pub(super) fn find(&self, offset: u64) -> Option<SentMapping> {
        let index = self.mappings.partition_point(|mapping| mapping.subflow_end() <= offset);
        self.mappings.get(index).copied()
    }

    /// A mapping stays until all of it is acknowledged, because its checksum covers all of it.
    #[inline]
    pub(super) fn acknowledge(&mut self, offset: u64) {
        while self.mappings.pop_front_if(|mapping| mapping.subflow_end() <= offset).is_some() {}
        if !self.short_retransmits.is_empty() {
            self.short_retransmits.retain(|end| *end > offset);
        }
    }

    /// `mapping`, which is less than a segment, is sent again under a window of `segments`.
    #[cold]
    pub(super) fn note_short_retransmit(&mut self, mapping: &SentMapping, segments: u64) {
        self.max_short_retransmits = segments;
        if !self.short_retransmits.contains(&mapping.subflow_end()) {
            self.short_retransmits.push(mapping.subflow_end());
        }
    }

    pub(super) fn may_retransmit(&self) -> bool {
        (self.short_retransmits.len() as u64)
            < self.max_short_retransmits.max(MIN_SHORT_RETRANSMITS)
    }

    /// At the limit, stops counting the retransmissions that were SACKed or lost. Otherwise each
    /// that is lost again would hold up all the rest until a timeout.
    #[inline]
    pub(super) fn recount_retransmits(&mut self, is_in_flight: impl Fn(u64) -> bool) {
        if !self.may_retransmit() {
            self.short_retransmits.retain(|end| is_in_flight(end - 1));
        }
    }

    pub(super) fn shrink(&mut self) {
        self.mappings.shrink_to_fit();
        self.short_retransmits.shrink_to_fit();
    }

    /// The least stream offset that the subflow may yet send again.
    #[inline]
    pub(super) fn lowest(&self) -> Option<u64> {
        self.mappings.front().map(|mapping| mapping.lowest)
    }

    /// The stream ranges that have not been reinjected; from now on they have.
    pub(super) fn reinject(&mut self) -> impl Iterator<Item = Range<u64>> {
        let first = self.mappings.partition_point(|old| old.subflow_end() <= self.reinjected);
        self.reinjected = self.mappings.back().map_or(self.reinjected, SentMapping::subflow_end);
        self.mappings.range(first..).map(SentMapping::stream_range)
    }
}
