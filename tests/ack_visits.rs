//! No ACK walks the window: a connection's visits to its scoreboard and send log, and the bytes
//! that it reallocates, are counted over the benchmark's recovery episodes.

#[path = "../benches/ack_processing/connection.rs"]
mod connection;
#[path = "../benches/ack_processing/episode.rs"]
mod episode;

use longhaul_cc::LossDetection;
use longhaul_stack::Config;

use connection::ConnectionSender;
use episode::{Episode, Pattern, Sender};

/// Each is eight times the last.
const WINDOWS: [u64; 3] = [4000, 32_000, 256_000];

const DETECTIONS: [LossDetection; 2] = [LossDetection::RackTlp, LossDetection::Sack];

/// Episodes differ a little in shape. One search for each ACK would add six visits or more.
const SLACK: f64 = 1.0;

const LOST_AGAIN: Pattern = Pattern::ordered("lost_again", |it| match it.attempt {
    0 => it.index.is_multiple_of(4),
    1 => it.index.is_multiple_of(16) && it.index < it.window / 2,
    _ => false,
});

fn sender(detection: LossDetection, window: u64) -> ConnectionSender {
    let mut config = Config::default();
    config.loss_detection = detection;
    ConnectionSender::new(config, window)
}

fn record(detection: LossDetection, pattern: Pattern, window: u64) -> Episode {
    let mut sender = sender(detection, window);
    let episode = Episode::record(&mut sender, pattern, window);
    let counters = sender.connection.counters();
    assert!(counters.retransmits > 0 && counters.timeouts == 0, "{}: {counters:?}", pattern.name);
    assert!(episode.visits > episode.acks && episode.acks >= episode.window);
    episode
}

fn visits_per_ack(detection: LossDetection, pattern: Pattern) -> [f64; 3] {
    WINDOWS.map(|window| record(detection, pattern, window).visits_per_ack())
}

fn assert_constant(detection: LossDetection, pattern: Pattern) {
    let visits @ [small, medium, large] = visits_per_ack(detection, pattern);
    assert!(medium.max(large) <= small + SLACK, "{}, {detection:?}: {visits:.1?}", pattern.name);
}

fn ordered_patterns() -> impl Iterator<Item = Pattern> {
    Pattern::ALL.into_iter().filter(|pattern| !pattern.reorders)
}

#[test]
fn ordered_acks_visit_as_much_at_any_window() {
    for detection in DETECTIONS {
        ordered_patterns().for_each(|pattern| assert_constant(detection, pattern));
    }
}

#[test]
fn lost_retransmissions_visit_as_much_at_any_window() {
    assert_constant(LossDetection::RackTlp, LOST_AGAIN);
}

/// A logarithm rises by the same amount from each window to the next. A square root would rise
/// 2.8 times as much the second time, and a walk 8 times.
#[test]
fn reordered_acks_visit_logarithmically_more() {
    for detection in DETECTIONS {
        for pattern in Pattern::ALL.into_iter().filter(|pattern| pattern.reorders) {
            let visits @ [small, medium, large] = visits_per_ack(detection, pattern);
            let allowed_rise = 1.25 * (medium - small).max(0.0) + SLACK;
            assert!(large - medium <= allowed_rise, "{detection:?}: {visits:.1?}");
            assert!(large <= 2.0 * (WINDOWS[2] as f64).log2(), "{detection:?}: {visits:.1?}");
        }
    }
}

fn most_visits_of_an_ack(detection: LossDetection, pattern: Pattern, window: u64) -> u64 {
    let mut sender = sender(detection, window);
    sender.start(window, |_| {});
    let mut most = 0;
    for event in Episode::record(&mut self::sender(detection, window), pattern, window).events {
        let before = sender.visits();
        sender.handle(&event, |_| {});
        // A timeout passes over the holes.
        if sender.connection.counters().timeouts == 0 || event.ack.is_some() {
            most = most.max(sender.visits() - before);
        }
    }
    most
}

/// A mean would hide one walk in each episode, such as marking a long burst of losses one by one.
#[test]
fn no_ordered_ack_costs_more_than_a_few_searches() {
    // One ACK then covers every retransmission.
    let head_last = Pattern::ordered("head_last", |it| match it.attempt {
        0 => it.index.is_multiple_of(2),
        attempt => attempt == 1 && it.index == 0,
    });
    let window = WINDOWS[1];
    for detection in DETECTIONS {
        for pattern in ordered_patterns().chain([head_last]) {
            let visits = most_visits_of_an_ack(detection, pattern, window);
            let most = 10 * u64::from(window.ilog2());
            assert!(visits <= most, "{detection:?}, {}: {visits}", pattern.name);
        }
    }
}

/// While RACK waits out the reordering window for a lost retransmission, thousands arrive.
#[test]
fn rack_does_not_walk_the_retransmissions_that_arrived() {
    let pattern = Pattern { reorders: true, ..LOST_AGAIN };
    let visits = most_visits_of_an_ack(LossDetection::RackTlp, pattern, 200_000);
    assert!(visits < 5000, "{visits}");
}

/// An array that doubles would make one ACK, or one send, copy megabytes.
#[test]
fn only_small_arrays_are_reallocated() {
    let (detection, window) = (LossDetection::RackTlp, WINDOWS[2]);
    for pattern in Pattern::ALL.into_iter().chain([LOST_AGAIN]) {
        let events = record(detection, pattern, window).events;
        let mut sender = sender(detection, window);
        let heap = allocation_counter::measure(|| {
            sender.start(window, |_| {});
            events.iter().for_each(|event| sender.handle(event, |_| {}));
        });
        let freed = heap.bytes_total as i64 - heap.bytes_current;
        assert!(heap.bytes_current > 10 << 20 && freed < 512 << 10, "{}: {heap:?}", pattern.name);
    }
}
