//! Packets in flight, in order of arrival.

use std::collections::VecDeque;

use longhaul_cc::Instant;

/// Packets in the order in which they are due; of equals, the first pushed comes first.
#[derive(Clone, Debug)]
pub struct DelayLine<P>(VecDeque<(Instant, P)>);

impl<P> Default for DelayLine<P> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<P> DelayLine<P> {
    /// Holds `packet` until `due`. That takes constant time unless it overtakes others.
    #[inline]
    pub fn push(&mut self, due: Instant, packet: P) {
        self.insert(due, packet);
    }

    /// As [`push`](Self::push), and tells whether the packet is now the next.
    #[inline]
    pub(crate) fn insert(&mut self, due: Instant, packet: P) -> bool {
        if self.0.back().is_some_and(|last| last.0 > due) {
            return self.overtake(due, packet);
        }
        self.0.push_back((due, packet));
        self.0.len() == 1
    }

    #[cold]
    fn overtake(&mut self, due: Instant, packet: P) -> bool {
        let index = self.0.partition_point(|held| held.0 <= due);
        self.0.insert(index, (due, packet));
        index == 0
    }

    /// Whether a packet due at `due` would overtake no more than `most` others.
    #[inline]
    pub(crate) fn overtakes_at_most(&self, due: Instant, most: usize) -> bool {
        self.0.len().checked_sub(most + 1).is_none_or(|index| self.0[index].0 <= due)
    }

    /// The packet that has `ahead` others before it.
    #[inline]
    pub(crate) fn peek(&self, ahead: usize) -> Option<&P> {
        self.0.get(ahead).map(|held| &held.1)
    }

    /// When the next packet is due.
    #[inline]
    pub fn next_due(&self) -> Option<Instant> {
        self.0.front().map(|first| first.0)
    }

    /// The next packet, if it is due by `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Instant) -> Option<P> {
        self.0.pop_front_if(|first| first.0 <= now).map(|first| first.1)
    }

    /// The next packet, and when the one after it is due.
    #[inline]
    pub(crate) fn pop(&mut self) -> (Option<P>, Instant) {
        (self.0.pop_front().map(|first| first.1), self.next_due().unwrap_or(Instant::NEVER))
    }

    /// How many packets it holds.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
