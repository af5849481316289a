//! The peer's mappings on one subflow, for as long as some of their data is missing.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ReceivedMapping {
    pub(super) subflow_start: u64,
    pub(super) stream_start: u64,
    /// Bytes of data, without any DATA_FIN.
    pub(super) len: u16,
    pub(super) fin: bool,
    pub(super) checksum: Option<[u8; 2]>,
}

impl ReceivedMapping {
    #[inline]
    pub(super) fn subflow_range(&self) -> Range<u64> {
        self.subflow_start..self.subflow_start + u64::from(self.len)
    }

    /// Where the byte at this subflow offset belongs in the stream.
    #[inline]
    pub(super) fn stream_offset(&self, offset: u64) -> u64 {
        self.stream_start + (offset - self.subflow_start)
    }

    #[inline]
    pub(super) fn stream_end(&self) -> u64 {
        self.stream_start + u64::from(self.len)
    }

    /// Whether both map the same bytes to the same place. A retransmission may add a DATA_FIN,
    /// and so have another checksum.
    fn is_repeat_of(&self, other: &Self) -> bool {
        (self.subflow_start, self.stream_start, self.len)
            == (other.subflow_start, other.stream_start, other.len)
    }

    /// Whether both would put a byte in the same place.
    fn agrees_with(&self, other: &Self) -> bool {
        let shift = |mapping: &Self| mapping.stream_start.wrapping_sub(mapping.subflow_start);
        shift(self) == shift(other) && self.checksum.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// It puts bytes elsewhere than an earlier mapping did.
    Contradiction,
    /// There is no room for it now.
    Full,
}

/// Mappings never overlap here, so the bytes held back for checksums are bounded by the window.
#[derive(Debug, Default)]
pub(super) struct ReceivedMappings {
    /// By subflow offset, each with its data so far if that must pass a checksum.
    pending: BTreeMap<u64, (ReceivedMapping, Vec<u8>)>,
    /// The memory that their data takes.
    staged_len: u64,
    /// One without a checksum, beyond all those. Most are complete before the next comes.
    last: Option<ReceivedMapping>,
}

impl ReceivedMappings {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.last.is_none() && self.pending.is_empty()
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.pending.len() + usize::from(self.last.is_some())
    }

    /// The pending mapping that overlaps `range` and starts last.
    #[inline]
    pub(super) fn overlapping(&self, range: Range<u64>) -> Option<ReceivedMapping> {
        let mapping = match &self.last {
            Some(last) if last.subflow_start < range.end => last,
            _ => &self.pending.range(..range.end).next_back()?.1.0,
        };
        (mapping.subflow_range().end > range.start).then_some(*mapping)
    }

    /// Remembers `mapping`. One that overlaps others and agrees with them takes their place.
    /// That of the next data in order always finds room, or a full table would never empty.
    #[inline]
    pub(super) fn insert(
        &mut self,
        mapping: ReceivedMapping,
        next_in_order: u64,
        limit: usize,
    ) -> Result<(), Refusal> {
        if self.last.is_some_and(|last| mapping.is_repeat_of(&last)) {
            return Ok(());
        }
        if let Some(last) = self.last.take() {
            self.pending.insert(last.subflow_start, (last, Vec::new()));
        }
        let highest = self.pending.last_key_value().map(|(_, (old, _))| old.subflow_range().end);
        if mapping.checksum.is_none()
            && self.pending.len() < limit
            && highest.is_none_or(|end| end <= mapping.subflow_start)
        {
            self.last = Some(mapping);
            return Ok(());
        }
        self.insert_among_others(mapping, next_in_order, limit)
    }

    fn insert_among_others(
        &mut self,
        mapping: ReceivedMapping,
        next_in_order: u64,
        limit: usize,
    ) -> Result<(), Refusal> {
        let mut range = mapping.subflow_range();
        if self.staged(&mapping).is_some() {
            return Ok(());
        } else if self.pending.len() >= limit && !range.contains(&next_in_order) {
            return Err(Refusal::Full);
        }
        while let Some(old) = self.overlapping(range.clone()) {
            if !old.agrees_with(&mapping) {
                return Err(Refusal::Contradiction);
            }
            // What the old one covered beyond the new is kept, as far as there is room.
            let old_range = old.subflow_range();
            self.pending.remove(&old.subflow_start);
            for rest in [range.end..old_range.end, old_range.start..range.start] {
                if !rest.is_empty() && self.pending.len() < limit {
                    let part = ReceivedMapping {
                        subflow_start: rest.start,
                        stream_start: old.stream_offset(rest.start),
                        len: (rest.end - rest.start) as u16,
                        ..old
                    };
                    self.pending.insert(rest.start, (part, Vec::new()));
                }
            }
            range.end = old_range.start.max(range.start);
            if range.is_empty() {
                break;
            }
        }
        self.pending.insert(mapping.subflow_start, (mapping, Vec::new()));
        Ok(())
    }

    /// The data so far of this very mapping, if it is pending.
    fn staged(&mut self, mapping: &ReceivedMapping) -> Option<&mut Vec<u8>> {
        let (pending, staged) = self.pending.get_mut(&mapping.subflow_start)?;
        mapping.is_repeat_of(pending).then_some(staged)
    }

    pub(super) fn staged_len(&self) -> u64 {
        self.staged_len
    }

    /// The memory that it would take to [stage](Self::stage) bytes of `mapping`.
    pub(super) fn cost_of_staging(&mut self, mapping: &ReceivedMapping) -> u64 {
        self.staged(mapping).map_or(0, |staged| u64::from(mapping.len) - staged.len() as u64)
    }

    /// Keeps the `bytes` at subflow `offset` until their mapping is whole.
    pub(super) fn stage(&mut self, mapping: &ReceivedMapping, offset: u64, bytes: &[u8]) {
        self.staged_len += self.cost_of_staging(mapping);
        if let Some(staged) = self.staged(mapping) {
            staged.resize(mapping.len.into(), 0);
            staged[(offset - mapping.subflow_start) as usize..][..bytes.len()]
                .copy_from_slice(bytes);
        }
    }

    /// Forgets a mapping whose data has all arrived, and returns what was staged of that.
    #[inline]
    pub(super) fn complete(&mut self, mapping: &ReceivedMapping) -> Option<Vec<u8>> {
        if self.last.take_if(|last| mapping.is_repeat_of(last)).is_some() {
            return Some(Vec::new());
        }
        self.staged_len -= self.staged(mapping)?.len() as u64;
        self.pending.remove(&mapping.subflow_start).map(|(_, staged)| staged)
    }

    /// Frees the data of those that start at or beyond `offset`.
    pub(super) fn unstage_from(&mut self, offset: u64) {
        for (_, (_, staged)) in self.pending.range_mut(offset..) {
            self.staged_len -= std::mem::take(staged).len() as u64;
        }
    }

    /// Forgets those that lie wholly below `offset`.
    #[inline]
    pub(super) fn prune(&mut self, offset: u64) {
        self.last.take_if(|last| last.subflow_range().end <= offset);
        while let Some(first) = self.pending.first_entry()
            && first.get().0.subflow_range().end <= offset
        {
            self.staged_len -= first.remove().1.len() as u64;
        }
    }
}
