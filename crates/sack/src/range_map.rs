//! Disjoint byte ranges in order, each with a value.
//!
//! Every entry is on a doubly linked list, for stepping, and in a balanced tree, for searching.
//! Entries never move, so a hint is just an index. An insertion or removal at a known place costs
//! amortised constant time, which `BTreeMap` cannot offer: it keeps no cursor between calls.

mod arena;
mod balance;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut, Range};

use arena::Arena;

/// Names an entry for as long as it exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Id(u32);

/// The sentinel, which stands before the first entry and after the last. Its range is empty and
/// lies at `u64::MAX`, so a forward walk up to any offset stops on it.
pub(crate) const END: Id = Id(0);

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Entries that a seek steps over before it turns to the tree.
const STEPS_BEFORE_SEARCH: usize = 4;

#[derive(Clone, Copy, Default)]
pub(crate) struct Entry<V> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) value: V,
    neighbours: [Id; 2],
    children: [Id; 2],
    parent: Id,
    rank: u8,
}

impl<V> Entry<V> {
    /// The part of this entry inside `range`.
    #[inline]
    pub(crate) fn overlap(&self, range: &Range<u64>) -> Range<u64> {
        self.start.max(range.start)..self.end.min(range.end)
    }
}

/// The map, with `HINTS` remembered positions that stay valid as entries come and go.
#[derive(Clone)]
pub(crate) struct RangeMap<V, const HINTS: usize> {
    entries: Arena<Entry<V>>,
    /// Unused entries, chained through `parent`.
    free: Id,
    len: usize,
    hints: [Id; HINTS],
    visits: u64,
}

impl<V, const HINTS: usize> Index<Id> for RangeMap<V, HINTS> {
    type Output = Entry<V>;

    #[inline]
    fn index(&self, id: Id) -> &Entry<V> {
        &self.entries[id.0 as usize]
    }
}

impl<V, const HINTS: usize> IndexMut<Id> for RangeMap<V, HINTS> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut Entry<V> {
        &mut self.entries[id.0 as usize]
    }
}

impl<V: Copy + Default, const HINTS: usize> RangeMap<V, HINTS> {
    pub(crate) fn new() -> Self {
        let mut map =
            Self { entries: Arena::default(), free: END, len: 0, hints: [END; HINTS], visits: 0 };
        map.clear();
        map
    }

    /// Removes every entry and keeps the memory. Later entries are laid out in order again.
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.entries.push(Entry { start: u64::MAX, end: u64::MAX, ..Entry::default() });
        self.free = END;
        self.len = 0;
        self.hints = [END; HINTS];
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Entries reached so far by a step, a seek or rebalancing.
    #[inline]
    pub(crate) fn visits(&self) -> u64 {
        self.visits
    }

    #[inline]
    pub(crate) fn first(&mut self) -> Id {
        self.next(END)
    }

    #[inline]
    pub(crate) fn last(&mut self) -> Id {
        self.previous(END)
    }

    #[inline]
    pub(crate) fn next(&mut self, id: Id) -> Id {
        self.visits += 1;
        self[id].neighbours[RIGHT]
    }

    #[inline]
    pub(crate) fn previous(&mut self, id: Id) -> Id {
        self.visits += 1;
        self[id].neighbours[LEFT]
    }

    /// The first entry, for callers that cannot count a visit.
    #[inline]
    pub(crate) fn peek_first(&self) -> Option<&Entry<V>> {
        (self.len > 0).then(|| &self[self[END].neighbours[RIGHT]])
    }

    /// The last entry, for callers that cannot count a visit.
    #[inline]
    pub(crate) fn peek_last(&self) -> Option<&Entry<V>> {
        (self.len > 0).then(|| &self[self[END].neighbours[LEFT]])
    }

    /// The first entry that ends after `offset`, for callers that cannot count visits.
    pub(crate) fn peek(&self, offset: u64) -> &Entry<V> {
        &self[self.descend(self[END].children[RIGHT], offset).0]
    }

    #[inline]
    pub(crate) fn set_hint(&mut self, hint: usize, id: Id) {
        self.hints[hint] = id;
    }

    /// The first entry that ends after `offset`, or [`END`].
    ///
    /// Constant time near the hint or either end, logarithmic elsewhere. The hint follows, unless
    /// the answer is the last entry: that is found without one, so work there and work in the
    /// middle can alternate.
    #[inline(always)]
    pub(crate) fn seek(&mut self, hint: usize, offset: u64) -> Id {
        let hinted = self.hints[hint];
        if hinted != END && self.is_first_after(hinted, offset) {
            return hinted;
        }
        let last = self[END].neighbours[LEFT];
        if last == END || self.is_first_after(last, offset) {
            return last;
        }
        if self[last].end <= offset {
            return END;
        }
        self.hints[hint] = self.seek_from_nearest(hinted, offset);
        self.hints[hint]
    }

    #[inline]
    fn is_first_after(&mut self, id: Id, offset: u64) -> bool {
        self.visits += 1;
        if self[id].end <= offset {
            return false;
        }
        if self[id].start <= offset {
            return true;
        }
        let previous = self.previous(id);
        previous == END || self[previous].end <= offset
    }

    #[inline(never)]
    fn seek_from_nearest(&mut self, hinted: Id, offset: u64) -> Id {
        let [last, first] = self[END].neighbours;
        let distance = |id: Id| self[id].start.abs_diff(offset);
        let nearer = |one, other| if distance(other) < distance(one) { other } else { one };
        let mut id = nearer(nearer(first, last), if hinted == END { first } else { hinted });
        self.visits += 1;
        for _ in 0..STEPS_BEFORE_SEARCH {
            if self[id].end <= offset {
                id = self.next(id);
                if self[id].end > offset {
                    return id;
                }
            } else {
                let previous = self.previous(id);
                if previous == END || self[previous].end <= offset {
                    return id;
                }
                id = previous;
            }
        }
        self.search_from(id, offset)
    }

    /// Climbs until `offset` is under `id`, then descends: near offsets stay in warm memory.
    fn search_from(&mut self, mut id: Id, offset: u64) -> Id {
        let began_before = self[id].end <= offset;
        while self[id].parent != END && (self[id].end <= offset) == began_before {
            id = self[id].parent;
            self.visits += 1;
        }
        let (found, visits) = self.descend(id, offset);
        self.visits += visits;
        found
    }

    fn descend(&self, mut id: Id, offset: u64) -> (Id, u64) {
        let (mut found, mut visits) = (END, 0);
        while id != END {
            visits += 1;
            let Entry { end, children: [left, right], .. } = self[id];
            (found, id) = select_unpredictable(end <= offset, (found, right), (id, left));
        }
        (found, visits)
    }

    /// Adds an entry, which must fit between `next` and the entry before it.
    pub(crate) fn insert_before(&mut self, next: Id, range: Range<u64>, value: V) -> Id {
        let previous = self.previous(next);
        let id = self.allocate(Entry {
            start: range.start,
            end: range.end,
            value,
            neighbours: [previous, next],
            ..Entry::default()
        });
        self[previous].neighbours[RIGHT] = id;
        self[next].neighbours[LEFT] = id;
        self.len += 1;
        self.attach(id);
        id
    }

    #[inline]
    fn allocate(&mut self, entry: Entry<V>) -> Id {
        let id = self.free;
        if id == END {
            return Id(self.entries.push(entry).try_into().expect("fewer than 2^32 ranges"));
        }
        self.free = self[id].parent;
        self[id] = entry;
        id
    }

    /// Removes an entry and returns the one after it, which also inherits its hints.
    pub(crate) fn remove(&mut self, id: Id) -> Id {
        if self.len == 1 {
            self.clear();
            return END;
        }
        self.detach(id);
        let [previous, next] = self[id].neighbours;
        self.visits += 1;
        self[previous].neighbours[RIGHT] = next;
        self[next].neighbours[LEFT] = previous;
        self.hints = self.hints.map(|hint| if hint == id { next } else { hint });
        self[id].parent = self.free;
        self.free = id;
        self.len -= 1;
        next
    }

    /// Removes `piece` from the entry that holds it. Returns the first entry after `piece`.
    #[inline(always)]
    pub(crate) fn cut(&mut self, id: Id, piece: &Range<u64>) -> Id {
        let Entry { start, end, value, .. } = self[id];
        match (start < piece.start, piece.end < end) {
            (false, false) => self.remove(id),
            (true, false) => {
                self[id].end = piece.start;
                self.next(id)
            }
            (keeps_front, true) => {
                self[id].start = piece.end;
                if keeps_front {
                    self.insert_before(id, start..piece.start, value);
                }
                id
            }
        }
    }
}

impl<V: Copy + Default + PartialEq, const HINTS: usize> RangeMap<V, HINTS> {
    /// As [`Self::insert_before`], but joins neighbours that touch `range` and have its value.
    pub(crate) fn join_before(&mut self, next: Id, range: Range<u64>, value: V) -> Id {
        let previous = self.previous(next);
        let joins_previous = self[previous].end == range.start && self[previous].value == value;
        let joins_next = next != END && self[next].start == range.end && self[next].value == value;
        match (joins_previous, joins_next) {
            (false, false) => return self.insert_before(next, range, value),
            (false, true) => {
                self[next].start = range.start;
                return next;
            }
            (true, false) => self[previous].end = range.end,
            (true, true) => {
                self[previous].end = self[next].end;
                self.remove(next);
            }
        }
        previous
    }

    /// Gives `piece` of an entry a new value. Returns the entry that then holds `piece`.
    #[inline]
    pub(crate) fn assign(&mut self, id: Id, piece: Range<u64>, value: V) -> Id {
        let Entry { start, end, neighbours: [previous, next], .. } = self[id];
        if piece == (start..end) {
            self.visits += 2;
            if self[previous].end != start && self[next].start != end {
                self[id].value = value;
                return id;
            }
        }
        let next = self.cut(id, &piece);
        self.join_before(next, piece, value)
    }
}

impl<V: fmt::Debug, const HINTS: usize> fmt::Debug for RangeMap<V, HINTS> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after = |id: &Id| Some(self[*id].neighbours[RIGHT]).filter(|next| *next != END);
        let entries = std::iter::successors(after(&END), after).map(|id| &self[id]);
        formatter.debug_map().entries(entries.map(|it| (it.start..it.end, &it.value))).finish()
    }
}
