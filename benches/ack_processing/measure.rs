//! Replays episodes against the clock.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::episode::{Episode, Event, Sender, stream_length};
use crate::ladder::{PacketList, Rung};
use crate::scoreboard::ScoreboardSender;

/// Rounds in which the windows take turns, so that a noisy moment favours none.
const ROUNDS: usize = 7;

/// Small episodes are repeated until each round, and each histogram, has about this many ACKs.
const ACKS_PER_ROUND: u64 = 250_000;

/// The fewest replays in which each ACK is timed on its own.
const REPLAYS: u64 = 5;

/// A slow rung that would visit more entries than this in an episode is sampled.
const VISIT_BUDGET: u64 = 100_000_000;

/// The fewest ACKs sampled from an episode.
const MIN_SAMPLES: u64 = 100;

/// The cost of an ACK.
pub(crate) struct Cost {
    pub(crate) mean_nanos: f64,
    /// Each ACK on its own, which adds the time to read the clock.
    pub(crate) nanos: Histogram<u64>,
    /// The dearest ACK, in nanoseconds, where each counts at its least over several replays. The
    /// machine's pauses fall on different ACKs each time, and the sender's on the same ones.
    pub(crate) worst_nanos: Option<u64>,
    pub(crate) visits: f64,
    /// Whether only some of the episode's ACKs were timed.
    pub(crate) sampled: bool,
}

fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three significant figures are supported")
}

fn timed<T>(histogram: &mut Histogram<u64>, work: impl FnOnce() -> T) -> (T, u64) {
    let began = Instant::now();
    let result = work();
    let nanos = began.elapsed().as_nanos() as u64;
    histogram.record(nanos).expect("the histogram grows as needed");
    (result, nanos)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[inline]
fn handle(sender: &mut impl Sender, event: &Event) {
    sender.handle(event, |transmission| {
        black_box(transmission);
    });
}

/// Times `each` over the whole episode, and checks that the replay went as the recording did.
fn replay_with<S: Sender>(
    mut sender: S,
    episode: &Episode,
    mut each: impl FnMut(&mut S, &Event),
) -> Duration {
    sender.start(episode.window, |_| {});
    let (visits_before, began) = (sender.visits(), Instant::now());
    episode.events.iter().for_each(|event| each(&mut sender, event));
    let elapsed = began.elapsed();
    assert_eq!(sender.acknowledged(), stream_length(episode.window));
    assert_eq!(sender.visits() - visits_before, episode.visits);
    elapsed
}

/// The time that a fresh sender takes over the whole episode.
pub(crate) fn replay(sender: impl Sender, episode: &Episode) -> Duration {
    replay_with(sender, episode, handle)
}

/// The cost in each episode of the senders that `sender` makes, given a window.
pub(crate) fn senders<S: Sender>(sender: impl Fn(u64) -> S, episodes: &[Episode]) -> Vec<Cost> {
    let repeats = |episode: &Episode| ACKS_PER_ROUND.div_ceil(episode.acks);
    let mut means = vec![Vec::new(); episodes.len()];
    for _ in 0..ROUNDS {
        for (episode, means) in episodes.iter().zip(&mut means) {
            let replays = (0..repeats(episode)).map(|_| replay(sender(episode.window), episode));
            let total = replays.sum::<Duration>().as_nanos() as f64;
            means.push(total / (repeats(episode) * episode.acks) as f64);
        }
    }
    let cost = |(episode, means): (&Episode, Vec<f64>)| {
        let (mut nanos, mut least) = (histogram(), vec![u64::MAX; episode.events.len()]);
        for _ in 0..repeats(episode).max(REPLAYS) {
            let mut least = least.iter_mut();
            replay_with(sender(episode.window), episode, |sender, event| {
                let ((), elapsed) = timed(&mut nanos, || handle(sender, event));
                let least = least.next().expect("one for each event");
                *least = elapsed.min(*least);
            });
        }
        let (worst_nanos, visits) = (least.into_iter().max(), episode.visits_per_ack());
        Cost { mean_nanos: median(means), nanos, worst_nanos, visits, sampled: false }
    };
    episodes.iter().zip(means).map(cost).collect()
}

/// The time that a slow rung takes over the whole episode.
pub(crate) fn replay_rung(rung: Rung, episode: &Episode) -> Duration {
    let mut list = PacketList::new(rung, episode.window);
    let began = Instant::now();
    for ack in episode.events.iter().filter_map(|event| event.ack.as_ref()) {
        black_box(list.answer(ack));
    }
    began.elapsed()
}

/// The cost of a slow rung: over whole episodes if it can afford them, else over a sample.
pub(crate) fn rung(rung: Rung, episode: &Episode) -> Cost {
    let longest_stride = episode.acks / MIN_SAMPLES;
    let pilot = sample(rung, episode, longest_stride);
    let visits = (pilot.visits * episode.acks as f64) as u64;
    let stride = visits.div_ceil(VISIT_BUDGET).max(1);
    if stride >= longest_stride {
        return pilot;
    }
    let mut cost = sample(rung, episode, stride);
    if !cost.sampled {
        let rounds = (VISIT_BUDGET / visits.max(1)).clamp(1, ROUNDS as u64);
        let times = (0..rounds).map(|_| replay_rung(rung, episode).as_nanos() as f64);
        cost.mean_nanos = median(times.collect()) / episode.acks as f64;
    }
    cost
}

/// Times one ACK, at random, in each `stride`, and holds its answer equal to the scoreboard's.
fn sample(rung: Rung, episode: &Episode, stride: u64) -> Cost {
    let mut list = PacketList::new(rung, episode.window);
    let mut reference = ScoreboardSender::new();
    reference.start(episode.window, |_| {});
    let mut random = ChaCha8Rng::seed_from_u64(stride);
    let (mut nanos, mut delivered) = (histogram(), Vec::new());
    for stratum in episode.events.chunks(stride as usize) {
        let chosen = (random.next_u64() % stride) as usize;
        for (index, ack) in stratum.iter().filter_map(|event| event.ack.as_ref()).enumerate() {
            delivered.clear();
            let expected = reference.answer(ack, |range| delivered.push(range));
            if index == chosen {
                let (answer, _) = timed(&mut nanos, || list.answer(ack));
                assert_eq!(answer, expected, "{rung:?} on {ack:?}");
            } else {
                list.skip(ack, &delivered, expected.sent);
            }
        }
    }
    let visits = list.visits as f64 / nanos.len() as f64;
    Cost { mean_nanos: nanos.mean(), nanos, worst_nanos: None, visits, sampled: stride > 1 }
}
