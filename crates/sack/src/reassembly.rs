//! The receiver's record of the ranges that arrived out of order.

use std::ops::Range;

use crate::MAX_BLOCKS;
use crate::range_map::{END, Id, RangeMap};

/// The one hint: where the last range went.
const LAST_INSERTION: usize = 0;

/// What [`Reassembly::insert`] did with a range.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inserted {
    /// Bytes that had not arrived before.
    pub new_bytes: u64,
    /// The first part that had arrived before, to report as a D-SACK (RFC 2883).
    pub duplicate: Option<Range<u64>>,
    /// The range would have passed the limit, and nothing was recorded.
    pub refused: bool,
}

/// Which bytes of a stream have arrived. It holds offsets only; the caller keeps the bytes.
///
/// An insertion takes amortised constant time near the last one or at either end, and time
/// logarithmic in the number of ranges elsewhere.
#[derive(Clone, Debug)]
pub struct Reassembly {
    next: u64,
    held: u64,
    range_limit: usize,
    /// Allocated for the first range that arrives out of order.
    ranges: Option<Box<Ranges>>,
}

impl Reassembly {
    /// The limit on ranges until [`Self::set_range_limit`] is called.
    pub const DEFAULT_RANGE_LIMIT: usize = 65_536;

    /// An empty record for a stream whose first byte is `start`.
    pub fn new(start: u64) -> Self {
        Self { next: start, held: 0, range_limit: Self::DEFAULT_RANGE_LIMIT, ranges: None }
    }

    /// Bounds the memory that a peer can claim, at 48 bytes a range.
    ///
    /// At the limit, a range is refused unless it starts at or before [`Self::next`] or touches
    /// one that is held. Nothing held is dropped to make room.
    #[inline]
    pub fn set_range_limit(&mut self, limit: usize) {
        self.range_limit = limit;
    }

    /// Records that `range` arrived.
    #[inline]
    pub fn insert(&mut self, range: Range<u64>) -> Inserted {
        if range.is_empty() {
            return Inserted::default();
        }
        if range.start == self.next && self.held == 0 {
            self.next = range.end;
            return Inserted { new_bytes: range.end - range.start, ..Inserted::default() };
        }
        if range.start <= self.next { self.advance(range) } else { self.hold(range) }
    }

    fn advance(&mut self, range: Range<u64>) -> Inserted {
        let duplicate = (range.start < self.next).then(|| range.start..range.end.min(self.next));
        let mut absorbed = Absorbed { end: range.end.max(self.next), bytes: 0, duplicate };
        if let Some(ranges) = &mut self.ranges {
            let first = ranges.map.first();
            ranges.absorb(first, &range, &mut absorbed);
        }
        let new_bytes = absorbed.end - self.next - absorbed.bytes;
        self.next = absorbed.end;
        self.held -= absorbed.bytes;
        Inserted { new_bytes, duplicate: absorbed.duplicate, refused: false }
    }

    fn hold(&mut self, range: Range<u64>) -> Inserted {
        let ranges = self.ranges.get_or_insert_with(|| Box::new(Ranges { map: RangeMap::new() }));
        // One byte early, to find a range that ends where this one starts.
        let id = ranges.map.seek(LAST_INSERTION, range.start - 1);
        let inserted = if id != END && ranges.map[id].start <= range.end {
            ranges.extend(id, &range)
        } else if ranges.map.len() < self.range_limit {
            let id = ranges.map.insert_before(id, range.clone(), Recency::default());
            ranges.make_newest(id);
            Inserted { new_bytes: range.end - range.start, ..Inserted::default() }
        } else {
            Inserted { refused: true, ..Inserted::default() }
        };
        self.held += inserted.new_bytes;
        inserted
    }

    /// Forgets all that arrived out of order (RFC 2018 section 8).
    pub fn renege(&mut self) {
        (self.ranges, self.held) = (None, 0);
    }

    /// Frees the memory for ranges, unless some are held.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.ranges = None;
        }
    }

    /// The first byte that has not arrived.
    #[inline]
    pub fn next(&self) -> u64 {
        self.next
    }

    /// Whether nothing is held out of order.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.held == 0
    }

    /// The end of the highest range held, or [`Self::next`] if there is none.
    #[inline]
    pub fn highest(&self) -> u64 {
        let last = self.ranges.as_ref().and_then(|ranges| ranges.map.peek_last());
        last.map_or(self.next, |last| last.end)
    }

    /// Bytes held out of order.
    #[inline]
    pub fn held(&self) -> u64 {
        self.held
    }

    /// Whether every byte of `range` has arrived. Takes logarithmic time.
    #[inline]
    pub fn contains(&self, range: Range<u64>) -> bool {
        range.is_empty()
            || range.end <= self.next
            || self.ranges.as_ref().is_some_and(|ranges| {
                let last = ranges.map.peek_last().filter(|last| last.start <= range.start);
                let entry = last.unwrap_or_else(|| ranges.map.peek(range.start));
                entry.start <= range.start && range.end <= entry.end
            })
    }

    /// Up to four of the ranges held, the most recently touched first (RFC 2018 section 4).
    #[inline]
    pub fn sack_blocks(&self) -> impl Iterator<Item = Range<u64>> {
        let mut id = END;
        std::iter::from_fn(move || {
            let map = &self.ranges.as_ref()?.map;
            id = Some(map[id].value.older).filter(|older| *older != END)?;
            Some(map[id].start..map[id].end)
        })
        .take(MAX_BLOCKS)
    }

    /// A running count of entries visited by [`Self::insert`], searches and rebalancing included.
    #[inline]
    pub fn visits(&self) -> u64 {
        self.ranges.as_ref().map_or(0, |ranges| ranges.map.visits())
    }
}

/// A range's place on a ring, through the sentinel, in order of last arrival.
#[derive(Clone, Copy, Debug, Default)]
struct Recency {
    newer: Id,
    older: Id,
}

/// The held ranges that an arrival swallowed.
struct Absorbed {
    end: u64,
    bytes: u64,
    duplicate: Option<Range<u64>>,
}

impl Absorbed {
    fn add(&mut self, held: Range<u64>, arrival: &Range<u64>) {
        self.end = self.end.max(held.end);
        self.bytes += held.end - held.start;
        let overlap = held.start.max(arrival.start)..held.end.min(arrival.end);
        if self.duplicate.is_none() && !overlap.is_empty() {
            self.duplicate = Some(overlap);
        }
    }
}

#[derive(Clone, Debug)]
struct Ranges {
    map: RangeMap<Recency, 1>,
}

impl Ranges {
    /// Grows entry `id`, the first that `arrival` touches, over it and any others that it touches.
    fn extend(&mut self, id: Id, arrival: &Range<u64>) -> Inserted {
        let mut absorbed = Absorbed { end: arrival.end, bytes: 0, duplicate: None };
        absorbed.add(self.map[id].start..self.map[id].end, arrival);
        let next = self.map.next(id);
        self.absorb(next, arrival, &mut absorbed);
        let start = self.map[id].start.min(arrival.start);
        (self.map[id].start, self.map[id].end) = (start, absorbed.end);
        self.unlink(id);
        self.make_newest(id);
        let new_bytes = absorbed.end - start - absorbed.bytes;
        Inserted { new_bytes, duplicate: absorbed.duplicate, refused: false }
    }

    /// Removes the entries from `id` on that `arrival` touches.
    fn absorb(&mut self, mut id: Id, arrival: &Range<u64>, absorbed: &mut Absorbed) {
        while id != END && self.map[id].start <= arrival.end {
            absorbed.add(self.map[id].start..self.map[id].end, arrival);
            self.unlink(id);
            id = self.map.remove(id);
        }
    }

    fn unlink(&mut self, id: Id) {
        let Recency { newer, older } = self.map[id].value;
        self.map[newer].value.older = older;
        self.map[older].value.newer = newer;
    }

    fn make_newest(&mut self, id: Id) {
        let older = self.map[END].value.older;
        self.map[id].value = Recency { newer: END, older };
        self.map[older].value.newer = id;
        self.map[END].value.older = id;
    }
}
