//! A queue of slab indices, in which each stands at most once.

use std::collections::VecDeque;

#[derive(Debug, Default)]
pub(super) struct ReadyList {
    queue: VecDeque<u32>,
    queued: Vec<bool>,
}

impl ReadyList {
    #[inline]
    pub(super) fn push(&mut self, index: usize) {
        if index >= self.queued.len() {
            self.queued.resize(index + 1, false);
        }
        if !self.queued[index] {
            self.queued[index] = true;
            self.queue.push_back(index as u32);
        }
    }

    /// Puts the index that was pushed last before all others.
    #[inline]
    pub(super) fn move_to_front(&mut self, index: usize) {
        if let Some(last) = self.queue.pop_back_if(|last| *last as usize == index) {
            self.queue.push_front(last);
        }
    }

    /// The oldest index, whose owner may be gone by now.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<usize> {
        let index = self.queue.pop_front()? as usize;
        self.queued[index] = false;
        Some(index)
    }

    pub(super) fn shrink(&mut self) {
        while self.queued.pop_if(|queued| !*queued).is_some() {}
        self.queued.shrink_to_fit();
        self.queue.shrink_to_fit();
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}
