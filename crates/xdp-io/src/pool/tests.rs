use std::collections::BTreeSet;

use super::*;

fn pool(count: u32, reserve: usize) -> Pool {
    Pool::new(Region::on_heap(64, 48, count), reserve)
}

fn drain(pool: &mut Pool) -> Vec<Frame> {
    std::iter::from_fn(|| pool.allocate()).collect()
}

#[test]
fn frames_do_not_overlap() {
    let mut frames = drain(&mut pool(8, 0));
    for (mark, frame) in (0..).zip(&mut frames) {
        frame.bytes_mut().fill(mark);
    }
    for (mark, frame) in (0..).zip(&frames) {
        assert_eq!(frame.bytes(), [mark; 48]);
    }
}

#[test]
fn the_last_frame_released_is_the_next_allocated() {
    let mut pool = pool(8, 0);
    let (first, second) = (pool.allocate().unwrap(), pool.allocate().unwrap());
    let index = first.index();
    pool.release(second);
    pool.release(first);
    assert_eq!(pool.allocate().unwrap().index(), index);
}

#[test]
fn the_reserve_is_not_spare_but_can_be_allocated() {
    let mut pool = pool(4, 3);
    assert_eq!(pool.spare(), 1);
    let _held = pool.allocate();
    assert_eq!(pool.spare(), 0);
    assert_eq!(drain(&mut pool).len(), 3);
}

#[test]
fn a_shared_frame_is_free_only_once_completed_and_released() {
    for complete_first in [true, false] {
        let mut pool = pool(1, 0);
        let mut frame = pool.allocate().unwrap();
        pool.share(&mut frame);
        if complete_first {
            pool.complete(0);
            assert_eq!(pool.free(), 0);
            pool.release(frame);
        } else {
            pool.release(frame);
            assert_eq!(pool.free(), 0);
            pool.complete(0);
        }
        pool.allocate().unwrap().bytes_mut()[0] = 1;
    }
}

#[test]
#[should_panic(expected = "read-only")]
fn a_shared_frame_cannot_be_written() {
    let mut pool = pool(1, 0);
    let mut frame = pool.allocate().unwrap();
    pool.share(&mut frame);
    frame.bytes_mut();
}

#[test]
fn a_frame_dropped_on_another_thread_returns_once_the_kernel_is_done() {
    let mut pool = pool(2, 0);
    let mut frames = drain(&mut pool);
    pool.share(&mut frames[1]);
    std::thread::spawn(move || drop(frames)).join().unwrap();
    pool.collect_strays();
    assert_eq!(pool.free(), 1);
    pool.complete(1);
    assert_eq!(pool.free(), 2);
}

#[test]
fn a_frame_released_to_the_wrong_pool_goes_home() {
    let (mut home, mut other) = (pool(1, 0), pool(1, 0));
    other.release(home.allocate().unwrap());
    home.collect_strays();
    assert_eq!((home.free(), other.free()), (1, 1));
}

#[test]
fn only_an_offered_frame_can_be_received() {
    let mut pool = pool(3, 0);
    let (offered, sent) = (pool.offer().unwrap(), pool.allocate().unwrap());
    let sending = sent.index();
    pool.park(sent);
    assert!([sending, 2, 3].into_iter().all(|index| pool.take_received(index).is_none()));
    assert!(pool.take_received(offered).is_some() && pool.take_received(offered).is_none());
    pool.complete(sending);
    assert_eq!(pool.free(), 2);
}

#[test]
fn every_way_round_keeps_every_frame() {
    let mut pool = pool(64, 0);
    for round in 0..if cfg!(miri) { 8 } else { 1000 } {
        for mut frame in drain(&mut pool) {
            let index = frame.index();
            match (round + index) % 4 {
                0 => pool.park(frame),
                1 => pool.share(&mut frame),
                2 => drop(frame),
                _ => pool.release(frame),
            }
            pool.collect_strays();
            pool.complete(index);
        }
    }
    let frames = drain(&mut pool);
    let distinct: BTreeSet<_> = frames.iter().map(|frame| frame.bytes().as_ptr()).collect();
    assert_eq!((frames.len(), distinct.len()), (64, 64));
}
