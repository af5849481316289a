//! Bounds on memory and work, at sizes that the models cannot reach.

use std::slice;

use allocation_counter::measure;
use longhaul_sack::{Queue, Reassembly, Scoreboard};

#[test]
fn an_idle_connection_pays_for_no_list() {
    assert!(size_of::<Scoreboard>() + size_of::<Reassembly>() <= 80);
}

#[test]
fn one_byte_blocks_stop_at_the_hole_limit() {
    let mut board = Scoreboard::new(0);
    board.on_send(1 << 30);
    for offset in (1..400_000).step_by(2) {
        board.on_ack(0, slice::from_ref(&(offset..offset + 1)), |_| {});
    }
    assert_eq!(board.holes(), Scoreboard::DEFAULT_HOLE_LIMIT);
    assert_eq!(board.sacked(), Scoreboard::DEFAULT_HOLE_LIMIT as u64);

    let filling = board.on_ack(0, slice::from_ref(&(1..400_000)), |_| {});
    assert_eq!(filling.newly_sacked, 399_999 - Scoreboard::DEFAULT_HOLE_LIMIT as u64);
    assert_eq!(board.holes(), 1);
}

#[test]
fn one_byte_segments_stop_at_the_range_limit() {
    let mut reassembly = Reassembly::new(0);
    let offsets = (1..400_000).step_by(2);
    let accepted = offsets.filter(|&offset| !reassembly.insert(offset..offset + 1).refused).count();
    assert_eq!(accepted, Reassembly::DEFAULT_RANGE_LIMIT);
    assert_eq!(reassembly.insert(0..400_000).new_bytes, 400_000 - accepted as u64);
    assert!(reassembly.is_empty());
}

#[test]
fn offsets_at_the_end_of_the_number_line_are_harmless() {
    let mut board = Scoreboard::new(0);
    board.on_send(10);
    let blocks = [u64::MAX - 1..u64::MAX, 5..u64::MAX, 0..u64::MAX];
    assert_eq!(board.on_ack(0, &blocks, |_| {}), Default::default());
    assert_eq!(board.on_ack(u64::MAX, &[], |_| {}), Default::default());

    let mut reassembly = Reassembly::new(0);
    assert_eq!(reassembly.insert(u64::MAX - 1..u64::MAX).new_bytes, 1);
    assert_eq!(reassembly.insert(0..u64::MAX).new_bytes, u64::MAX - 1);
}

/// Visits per hole while, after each retransmission, the very first one is lost again.
fn visits_with_the_head_lost_repeatedly(holes: u64) -> u64 {
    let mut board = Scoreboard::new(0);
    board.on_send(2 * holes);
    for hole in 0..holes {
        board.on_ack(0, slice::from_ref(&(2 * hole + 1..2 * hole + 2)), |_| {});
    }
    board.mark_lost_below(2 * holes);
    while let Some(lost) = board.next_lost() {
        board.on_retransmit(lost, 0);
        assert_eq!(board.mark_retransmission_lost(0..1, 0), 1);
        assert_eq!(board.next_lost(), Some(0..1));
        board.on_retransmit(0..1, 0);
    }
    board.visits() / holes
}

#[test]
fn a_lost_retransmission_does_not_restart_the_walk() {
    let visits = [1000, 50_000].map(visits_with_the_head_lost_repeatedly);
    assert!(visits[1] <= visits[0] + 1, "{visits:?}");
}

/// Visits per segment while every other segment arrives, and then the rest.
fn visits_to_reassemble(segments: u64) -> u64 {
    let mut reassembly = Reassembly::new(0);
    // The first comes last, so that the rest fill holes in the middle.
    for segment in (1..segments).step_by(2).chain((2..segments).step_by(2)).chain([0]) {
        reassembly.insert(segment..segment + 1);
    }
    assert_eq!(reassembly.next(), segments);
    reassembly.visits() / segments
}

#[test]
fn reassembly_visits_do_not_grow_with_the_window() {
    let visits = [1000, 100_000].map(visits_to_reassemble);
    assert!(visits[1] <= visits[0] + 1, "{visits:?}");
}

/// Runs `work` twice. The first run may replace only small arrays, and the second allocates nothing.
fn assert_grows_in_place_and_once(mut work: impl FnMut()) {
    let first = measure(&mut work);
    assert!(first.bytes_current > 1 << 20, "{first:?}");
    assert!(first.bytes_total - (first.bytes_current as u64) < 128 << 10, "{first:?}");
    assert_eq!(measure(work).count_total, 0);
}

#[test]
fn held_ranges_grow_in_place_and_once() {
    let mut reassembly = Reassembly::new(0);
    assert_grows_in_place_and_once(|| {
        let window = reassembly.next()..reassembly.next() + 100_000;
        for offset in window.clone().skip(1).step_by(2) {
            reassembly.insert(offset..offset + 1);
        }
        assert_eq!(reassembly.insert(window).new_bytes, 50_000);
    });
}

#[test]
fn holes_grow_in_place_and_once() {
    let mut board = Scoreboard::new(0);
    assert_grows_in_place_and_once(|| {
        board.on_send(board.sent() + 100_000);
        for offset in (board.cumulative() + 1..board.sent()).step_by(2) {
            board.on_ack(0, slice::from_ref(&(offset..offset + 1)), |_| {});
        }
        assert_eq!(board.on_ack(board.sent(), &[], |_| {}).delivered, 50_000);
    });
}

#[test]
fn a_queue_grows_in_place_and_once() {
    let mut queue = Queue::default();
    assert_grows_in_place_and_once(|| {
        for entry in 0..1_000_000_u64 {
            queue.push(entry);
            queue.discard(usize::from(queue.len() > 200_000));
        }
        queue.discard(usize::MAX);
    });
}
