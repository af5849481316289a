//! Holds `Queue` equal to a `VecDeque`.

use std::collections::VecDeque;

use longhaul_sack::Queue;
use proptest::prelude::*;

use crate::seeded;

/// A few, about a whole number of pages, or any.
fn count() -> impl Strategy<Value = usize> {
    let near_pages = (1..4_usize, 0..3_usize).prop_map(|(pages, more)| pages * 1024 - 1 + more);
    prop_oneof![0..3_usize, near_pages, 0..5000_usize]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn agrees_with_a_deque(steps in prop::collection::vec((0..5, count()), 0..24)) {
        let (mut queue, mut model, mut values) = (Queue::default(), VecDeque::new(), 0_u32..);
        for (action, count) in steps {
            match action {
                0 => queue.shrink(),
                1 | 2 => {
                    queue.discard(count);
                    model.drain(..count.min(model.len()));
                }
                _ => values.by_ref().take(count).for_each(|value| {
                    queue.push(value);
                    model.push_back(value);
                }),
            }
            prop_assert_eq!((queue.len(), queue.is_empty()), (model.len(), model.is_empty()));
            prop_assert_eq!(queue.front_mut(), model.front_mut());
            prop_assert!((0..model.len() + 2).all(|index| queue.get(index) == model.get(index)));
        }
    }
}

#[test]
fn search_agrees_with_division_from_any_hint() {
    let mut queue = Queue::default();
    (1..=40).for_each(|burst| queue.push(burst * 10));
    for offset in 0..420 {
        let index = (offset / 10).min(40);
        for hint in 0..45 {
            assert_eq!(queue.search(hint, &mut 0, |end| *end <= offset), (index, queue.get(index)));
        }
    }
}
