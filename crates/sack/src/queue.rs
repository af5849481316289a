//! A queue that grows a page at a time, for logs with an entry for each segment of a window.

use std::collections::VecDeque;
use std::mem;

/// Entries in a page. The ring and the list of pages still grow by doubling, and at a million
/// entries this keeps both small.
const PAGE: usize = 1024;

/// A `VecDeque` that never copies more than a page of entries.
///
/// A short queue is a plain ring. Entries beyond a page wait in further pages, each of which
/// becomes the ring in its turn. Memory is kept until [`Self::shrink`].
#[derive(Debug)]
pub struct Queue<T> {
    /// The oldest entries. Empty only if the whole queue is.
    ring: VecDeque<T>,
    overflow: Option<Box<Overflow<T>>>,
}

#[derive(Debug)]
struct Overflow<T> {
    /// Full pages, then at most one that is partly full, then empty ones.
    pages: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { ring: VecDeque::new(), overflow: None }
    }
}

impl<T> Queue<T> {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.ring.len() + self.overflow.as_ref().map_or(0, |overflow| overflow.len)
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    /// The entry that has `index` older ones.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        match index.checked_sub(self.ring.len()) {
            None => self.ring.get(index),
            Some(index) => self.overflow.as_ref()?.pages.get(index / PAGE)?.get(index % PAGE),
        }
    }

    /// The oldest entry.
    #[inline]
    pub fn front_mut(&mut self) -> Option<&mut T> {
        self.ring.front_mut()
    }

    /// Adds the newest entry.
    #[inline(always)]
    pub fn push(&mut self, entry: T) {
        if self.ring.len() < PAGE && self.len() == self.ring.len() {
            return self.ring.push_back(entry);
        }
        let empty = || Box::new(Overflow { pages: Vec::new(), len: 0 });
        let overflow = self.overflow.get_or_insert_with(empty);
        let page = overflow.len / PAGE;
        if page == overflow.pages.len() {
            overflow.pages.push(Vec::with_capacity(PAGE));
        }
        overflow.len += 1;
        overflow.pages[page].push(entry);
    }

    /// Removes the oldest `count` entries, or all if there are fewer, without visiting them.
    #[inline(always)]
    pub fn discard(&mut self, count: usize) {
        match count {
            0 => {}
            1 if self.ring.len() > 1 => drop(self.ring.pop_front()),
            _ => self.discard_many(count),
        }
    }

    fn discard_many(&mut self, count: usize) {
        let Some(count) = count.checked_sub(self.ring.len()) else {
            return drop(self.ring.drain(..count));
        };
        self.ring.clear();
        let Some(overflow) = self.overflow.as_mut().filter(|it| it.len > 0) else { return };
        // The last page to lose entries, or else the next, changes places with the ring.
        let count = count.min(overflow.len);
        let page = count.min(overflow.len - 1) / PAGE;
        overflow.pages[..page].iter_mut().for_each(Vec::clear);
        // Neither conversion copies: the ring is empty, and a page is contiguous.
        let spare = mem::take(&mut self.ring).into();
        self.ring = mem::replace(&mut overflow.pages[page], spare).into();
        self.ring.drain(..count - page * PAGE);
        overflow.len -= count + self.ring.len();
        overflow.pages.rotate_left(page + 1);
    }

    /// Frees the memory, unless there are entries.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }

    /// The first entry that fails `passes`, and its index. Gallops out from `hint`, so the cost is
    /// logarithmic in the distance. Adds the entries that it tests to `visits`.
    #[inline(always)]
    pub fn search(
        &self,
        hint: usize,
        visits: &mut u64,
        passes: impl Fn(&T) -> bool,
    ) -> (usize, Option<&T>) {
        let (len, mut found) = (self.len(), None);
        let mut is_below = |index: usize| {
            *visits += 1;
            let failed = self.get(index).filter(|entry| !passes(entry));
            found = failed.or(found);
            failed.is_none()
        };
        // The answer lies in `low..=high`.
        let (mut low, mut high) = (0, len);
        let mut step = 1;
        if hint < len && is_below(hint) {
            low = hint + 1;
            while low + step <= len {
                if !is_below(low + step - 1) {
                    high = low + step - 1;
                    break;
                }
                (low, step) = (low + step, step * 2);
            }
        } else {
            high = hint.min(len);
            while step <= high {
                if is_below(high - step) {
                    low = high - step + 1;
                    break;
                }
                (high, step) = (high - step, step * 2);
            }
        }
        while low < high {
            let middle = low + (high - low) / 2;
            (low, high) = if is_below(middle) { (middle + 1, high) } else { (low, middle) };
        }
        (low, found)
    }
}
