//! One deadline for each connection.
//!
//! A connection's deadline moves later with nearly every acknowledgment. Such moves are ignored:
//! the timer fires early, finds nothing to do and is set again. What is left is rare enough for a
//! heap, which unlike a wheel keeps the nanoseconds that pacing needs.

use crate::Instant;

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// Deadlines and their owners, as a binary heap.
    heap: Vec<(Instant, u32)>,
    /// Each owner's place in the heap.
    places: Vec<Option<u32>>,
}

impl Timers {
    pub(super) fn earliest(&self) -> Option<Instant> {
        self.heap.first().map(|&(deadline, _)| deadline)
    }

    /// Makes sure that `owner` is woken no later than `deadline`.
    #[inline]
    pub(super) fn arm(&mut self, owner: usize, deadline: Instant) {
        if owner >= self.places.len() {
            self.places.resize(owner + 1, None);
        }
        let entry = (deadline, owner as u32);
        match self.places[owner] {
            Some(place) if self.heap[place as usize].0 <= deadline => {}
            Some(place) => self.settle(place as usize, entry),
            None => {
                self.heap.push(entry);
                self.settle(self.heap.len() - 1, entry);
            }
        }
    }

    pub(super) fn cancel(&mut self, owner: usize) {
        if let Some(place) = self.places.get_mut(owner).and_then(Option::take)
            && let Some(last) = self.heap.pop()
            && (place as usize) < self.heap.len()
        {
            self.settle(place as usize, last);
        }
    }

    #[inline]
    pub(super) fn pop_due(&mut self, now: Instant) -> Option<usize> {
        let &(_, owner) = self.heap.first().filter(|(deadline, _)| *deadline <= now)?;
        self.cancel(owner as usize);
        Some(owner as usize)
    }

    pub(super) fn shrink(&mut self) {
        while self.places.pop_if(|place| place.is_none()).is_some() {}
        self.places.shrink_to_fit();
        self.heap.shrink_to_fit();
    }

    /// Puts `entry` into the hole at `place`, or as far above or below as it belongs.
    fn settle(&mut self, mut place: usize, entry: (Instant, u32)) {
        while place > 0 && entry < self.heap[(place - 1) / 2] {
            self.put(place, self.heap[(place - 1) / 2]);
            place = (place - 1) / 2;
        }
        while let Some(child) = self.earlier_child(place).filter(|&child| self.heap[child] < entry)
        {
            self.put(place, self.heap[child]);
            place = child;
        }
        self.put(place, entry);
    }

    fn earlier_child(&self, place: usize) -> Option<usize> {
        (2 * place + 1..self.heap.len().min(2 * place + 3)).min_by_key(|&child| self.heap[child])
    }

    fn put(&mut self, place: usize, entry: (Instant, u32)) {
        self.heap[place] = entry;
        self.places[entry.1 as usize] = Some(place as u32);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn behaves_like_a_map(steps in prop::collection::vec((0..5, 0..40_usize, 0..100_u64), 200)) {
            let (mut timers, mut model) = (Timers::default(), BTreeMap::new());
            for (kind, owner, time) in steps {
                let time = Instant::from_nanos(time);
                match kind {
                    0 => {
                        timers.cancel(owner);
                        model.remove(&owner);
                    }
                    1 => {
                        let first = model.iter().map(|(&owner, &at)| (at, owner)).min();
                        let due = first.filter(|&(at, _)| at <= time).map(|(_, owner)| owner);
                        prop_assert_eq!(timers.pop_due(time), due);
                        model.retain(|&owner, _| Some(owner) != due);
                    }
                    _ => {
                        timers.arm(owner, time);
                        let at = model.entry(owner).or_insert(time);
                        *at = time.min(*at);
                    }
                }
                prop_assert_eq!(timers.earliest(), model.values().copied().min());
            }
        }
    }
}
