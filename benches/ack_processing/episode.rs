//! Records a recovery episode: a sender, a lossy path and a receiver in a closed loop.
//!
//! Senders are deterministic, so the recorded events can be replayed to a fresh one with nothing
//! but the sender on the clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use longhaul_sack::Reassembly;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

pub(crate) const MSS: u64 = 1000;

/// The link's time for one segment (40 Gb/s). The round trip is one window of these, so a sender
/// sees the same ACK rate at every window.
pub(crate) const SEGMENT_NANOS: u64 = 200;

/// The bytes of an episode: a window, and a sixteenth more to send during recovery. At the largest
/// window, TCP's limit of 1 GiB leaves room for little else.
pub(crate) fn stream_length(window: u64) -> u64 {
    (window + window / 16) * MSS
}

/// What the path does to the first window of segments, and to the ACKs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern {
    pub(crate) name: &'static str,
    pub(crate) drops: fn(&Passing) -> bool,
    /// Whether each ACK is held back at random, by up to a sixteenth of the round trip.
    pub(crate) reorders: bool,
}

/// A segment of the first window, in flight.
pub(crate) struct Passing {
    pub(crate) index: u64,
    pub(crate) window: u64,
    /// How often it was sent before.
    pub(crate) attempt: u8,
    /// Uniform in `0..100`.
    pub(crate) percentile: u32,
}

impl Pattern {
    pub(crate) const ALL: [Self; 5] = [
        Self::ordered("one_loss", |it| it.attempt == 0 && it.index == 0),
        Self::ordered("random", Self::one_percent),
        Self::ordered("burst", |it| it.attempt == 0 && it.index < it.window / 10),
        Self::ordered("every_other", |it| it.attempt == 0 && it.index % 2 == 0),
        Self { name: "reordered", drops: Self::one_percent, reorders: true },
    ];

    pub(crate) const fn ordered(name: &'static str, drops: fn(&Passing) -> bool) -> Self {
        Self { name, drops, reorders: false }
    }

    /// The first segment is always lost, so that the whole episode is a recovery.
    fn one_percent(segment: &Passing) -> bool {
        segment.attempt == 0 && (segment.index == 0 || segment.percentile == 0)
    }
}

/// An ACK, in stream offsets. It is kept small, since a replay streams a million through the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ack {
    pub(crate) cumulative: u32,
    pub(crate) timestamp_echo: u32,
    block_count: u8,
    /// Three is all that fit beside timestamps.
    blocks: [(u32, u32); 3],
}

impl Ack {
    #[inline]
    pub(crate) fn blocks(&self) -> &[(u32, u32)] {
        &self.blocks[..usize::from(self.block_count)]
    }
}

/// An ACK arrives, or the sender's timer expires with none in sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    pub(crate) nanos: u64,
    pub(crate) ack: Option<Ack>,
}

/// Consecutive segments that leave together.
pub(crate) struct Transmission {
    pub(crate) nanos: u64,
    pub(crate) range: Range<u64>,
    pub(crate) timestamp: u32,
}

pub(crate) trait Sender {
    /// Sends the first window, one segment at a time at the link's rate.
    fn start(&mut self, window: u64, transmit: impl FnMut(Transmission));

    /// Handles an event, and sends what it allows.
    fn handle(&mut self, event: &Event, transmit: impl FnMut(Transmission));

    fn deadline(&self) -> Option<u64> {
        None
    }

    fn acknowledged(&self) -> u64;

    fn visits(&self) -> u64;
}

pub(crate) struct Episode {
    pub(crate) window: u64,
    pub(crate) events: Vec<Event>,
    pub(crate) acks: u64,
    /// Entries that the recorded sender visited.
    pub(crate) visits: u64,
}

impl Episode {
    /// Runs `sender` until all of the stream is acknowledged.
    pub(crate) fn record(sender: &mut impl Sender, pattern: Pattern, window: u64) -> Self {
        let mut path = Path::new(pattern, window);
        sender.start(window, |transmission| path.carry(transmission));
        let visits_before = sender.visits();
        let mut events = Vec::new();
        while sender.acknowledged() < stream_length(window) {
            let event = path.next_event(sender.deadline()).expect("the sender stalled");
            sender.handle(&event, |transmission| path.carry(transmission));
            events.push(event);
        }
        let acks = events.iter().filter(|event| event.ack.is_some()).count() as u64;
        Self { window, events, acks, visits: sender.visits() - visits_before }
    }

    pub(crate) fn visits_per_ack(&self) -> f64 {
        self.visits as f64 / self.acks as f64
    }
}

/// A first-in first-out link to a receiver that acknowledges every segment.
struct Path {
    pattern: Pattern,
    window: u64,
    random: ChaCha8Rng,
    attempts: Vec<u8>,
    link_free_at: u64,
    receiver: Reassembly,
    recent_timestamp: u32,
    returning: BinaryHeap<Reverse<Event>>,
}

impl Path {
    fn new(pattern: Pattern, window: u64) -> Self {
        let mut receiver = Reassembly::new(0);
        receiver.set_range_limit(usize::MAX);
        Self {
            pattern,
            window,
            random: ChaCha8Rng::seed_from_u64(2007),
            attempts: vec![0; window as usize],
            link_free_at: 0,
            receiver,
            recent_timestamp: 0,
            returning: BinaryHeap::new(),
        }
    }

    fn carry(&mut self, Transmission { nanos, range, timestamp }: Transmission) {
        for start in range.clone().step_by(MSS as usize) {
            self.link_free_at = self.link_free_at.max(nanos) + SEGMENT_NANOS;
            if self.drops(start / MSS) {
                continue;
            }
            let ack = self.receive(start..range.end.min(start + MSS), timestamp);
            let round_trip = self.window * SEGMENT_NANOS;
            let mut nanos = self.link_free_at + round_trip;
            if self.pattern.reorders {
                nanos += self.random.next_u64() % (round_trip / 16);
            }
            self.returning.push(Reverse(Event { nanos, ack: Some(ack) }));
        }
    }

    fn drops(&mut self, index: u64) -> bool {
        let Some(attempts) = self.attempts.get_mut(index as usize) else { return false };
        let attempt = std::mem::replace(attempts, attempts.saturating_add(1));
        let percentile = self.random.next_u32() % 100;
        (self.pattern.drops)(&Passing { index, window: self.window, attempt, percentile })
    }

    fn receive(&mut self, segment: Range<u64>, timestamp: u32) -> Ack {
        if segment.start <= self.receiver.next() {
            self.recent_timestamp = timestamp;
        }
        let duplicate = self.receiver.insert(segment).duplicate;
        let mut ack = Ack {
            cumulative: self.receiver.next() as u32,
            timestamp_echo: self.recent_timestamp,
            ..Ack::default()
        };
        let blocks = duplicate.into_iter().chain(self.receiver.sack_blocks());
        for (slot, block) in ack.blocks.iter_mut().zip(blocks) {
            *slot = (block.start as u32, block.end as u32);
            ack.block_count += 1;
        }
        ack
    }

    /// The next ACK, or the sender's deadline if no ACK comes within a segment's time of it.
    fn next_event(&mut self, deadline: Option<u64>) -> Option<Event> {
        let arrival = self.returning.peek().map_or(u64::MAX, |Reverse(event)| event.nanos);
        match deadline {
            Some(nanos) if nanos + SEGMENT_NANOS < arrival => Some(Event { nanos, ack: None }),
            _ => self.returning.pop().map(|Reverse(event)| event),
        }
    }
}
