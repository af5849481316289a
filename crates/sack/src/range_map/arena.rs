//! An array that grows a page at a time, so that no ACK pays for copying the rest.

use std::ops::{Index, IndexMut};

/// Entries in the plain array that comes before the pages: few enough to copy in microseconds.
const FIRST: usize = 4 * PAGE;

/// Entries in a page: few enough to fill in microseconds.
const PAGE: usize = 256;

#[derive(Clone, Default)]
pub(super) struct Arena<T> {
    /// Grows by doubling, so that a few entries take little memory and no look-up of a page.
    first: Vec<T>,
    pages: Vec<Box<[T; PAGE]>>,
    len: usize,
}

impl<T: Copy> Arena<T> {
    /// Returns the new entry's index.
    #[inline]
    pub(super) fn push(&mut self, entry: T) -> usize {
        let index = self.len;
        self.len += 1;
        if index < FIRST {
            self.first.push(entry);
        } else if let Some(page) = self.pages.get_mut((index - FIRST) / PAGE) {
            page[index % PAGE] = entry;
        } else {
            self.add_page(entry);
        }
        index
    }

    #[cold]
    fn add_page(&mut self, entry: T) {
        self.pages.push(Box::new([entry; PAGE]));
    }

    /// Keeps the memory.
    pub(super) fn clear(&mut self) {
        self.first.clear();
        self.len = 0;
    }
}

impl<T> Index<usize> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        match self.first.get(index) {
            Some(entry) => entry,
            None => &self.pages[(index - FIRST) / PAGE][index % PAGE],
        }
    }
}

impl<T> IndexMut<usize> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        match self.first.get_mut(index) {
            Some(entry) => entry,
            None => &mut self.pages[(index - FIRST) / PAGE][index % PAGE],
        }
    }
}
