//! A sender on a loaded host, which sees its timers and its ACKs some milliseconds late.

use std::collections::VecDeque;
use std::sync::Arc;

use longhaul_cc::Random;
use longhaul_stack::{Config, Connection, Instant, Segment, Setup, Span};

use crate::harness::PLENTY;

/// 100 Mb/s and 40 ms.
const NANOS_PER_BYTE: u64 = 80;
const ONE_WAY: Span = Span::from_millis(20);
/// Buffers of one BDP, and of a quarter of one.
const DEEP: Span = Span::from_millis(40);
const SHALLOW: Span = Span::from_millis(10);
const WARM_UP: Instant = Instant::from_nanos(3_000_000_000);
const END: Instant = Instant::from_nanos(13_000_000_000);

/// How late a wake-up comes.
type Load = fn(&mut Random) -> Span;

const LOADS: [(&str, Load); 3] = [
    ("always 3 ms", |_| Span::from_millis(3)),
    ("up to 6 ms", |random| Span::from_micros(random.next_u64() % 6000)),
    ("8 ms, one time in fifty", |random| {
        Span::from_millis(if random.next_u64().is_multiple_of(50) { 8 } else { 0 })
    }),
];

/// The goodput in bits per second, and the fraction of segments that were dropped. The writer keeps
/// up to `quota` bytes queued.
fn run(config: &Config, buffer: Span, load: Load, quota: u64) -> (f64, f64) {
    let setup = |config, seed| Setup::new(Arc::new(config), 1460, seed);
    let mut sender = Connection::connect(Instant::ZERO, setup(config.clone(), 1));
    let syn = sender.poll_transmit(Instant::ZERO, 1).unwrap().header;
    let mut receiver = Connection::accept(Instant::ZERO, setup(Config::default(), 2), &syn);
    sender.set_writer_waiting(true);
    let mut acks = VecDeque::<(Instant, Segment)>::new();
    let answer = |receiver: &mut Connection, now: Instant, acks: &mut VecDeque<_>| {
        while let Some(burst) = receiver.poll_transmit(now, 1) {
            acks.extend(burst.segments().map(|(segment, _)| (now + ONE_WAY, segment)));
        }
    };
    answer(&mut receiver, Instant::ZERO + ONE_WAY, &mut acks);

    let (mut random, mut now, mut link_free_at) = (Random::new(1), Instant::ZERO, Instant::ZERO);
    let (mut delivered, mut sent, mut dropped) = (0, 0, 0);
    while now < END {
        let due = acks.front().map(|(at, _)| *at).into_iter().chain(sender.poll_timeout()).min();
        now = now.max(due.unwrap()) + load(&mut random);
        while let Some((_, ack)) = acks.pop_front_if(|(at, _)| *at <= now) {
            sender.handle_segment(now, 0, &ack);
        }
        sender.handle_timeout(now);
        while let Some(burst) = sender.poll_transmit(now, 64).or_else(|| {
            sender.write(sender.sent() + quota - sender.written());
            sender.poll_transmit(now, 64)
        }) {
            for (segment, _) in burst.segments() {
                sent += u64::from(now > WARM_UP);
                if link_free_at - now > buffer {
                    dropped += u64::from(now > WARM_UP);
                    continue;
                }
                let size = u64::from(segment.len) + 52;
                link_free_at = link_free_at.max(now) + Span::from_nanos(size * NANOS_PER_BYTE);
                // The path keeps order, so the receiver can run ahead of the sender.
                let arrival = link_free_at + ONE_WAY;
                receiver.handle_segment(arrival, 0, &segment);
                let fresh = receiver.received() - receiver.consumed();
                receiver.consume(arrival, fresh);
                delivered += if (WARM_UP..END).contains(&arrival) { fresh } else { 0 };
                answer(&mut receiver, arrival, &mut acks);
            }
        }
    }
    (8.0 * delivered as f64 / (END - WARM_UP).as_secs_f64(), dropped as f64 / sent as f64)
}

/// Checks that no load adds much loss, and gives the least part of the idle goodput that is kept.
fn kept(config: &Config, buffer: Span, least_idle: f64) -> f64 {
    let (idle, idle_loss) = run(config, buffer, |_| Span::ZERO, PLENTY);
    println!("buffer {buffer:?}, idle: {:.1} Mb/s, loss {idle_loss:.4}", idle / 1e6);
    assert!(idle > least_idle);
    let kept = LOADS.map(|(name, load)| {
        let (goodput, loss) = run(config, buffer, load, PLENTY);
        println!("{name}: {:.3} of that, loss {loss:.4}", goodput / idle);
        assert!(loss < idle_loss + 0.005);
        goodput / idle
    });
    kept.into_iter().fold(1.0, f64::min)
}

fn running(algorithm: &str) -> Config {
    let mut config = Config::default();
    config.algorithm = algorithm.parse().unwrap();
    config
}

#[test]
fn bbr_keeps_its_rate() {
    for algorithm in ["bbr", "bbr1"] {
        assert!(kept(&running(algorithm), DEEP, 85e6) > 0.95, "{algorithm}");
    }
}

#[test]
fn lost_time_is_made_up_for_though_the_writers_quota_is_shorter() {
    let late = |_: &mut Random| Span::from_millis(6);
    let [short, plenty] = [24_000, PLENTY].map(|quota| run(&running("bbr"), DEEP, late, quota).0);
    assert!(short > 0.95 * plenty, "{short} against {plenty}");
}

/// Losses hold cwnd near the BDP here, and ACKs that are seen late lengthen the round trip, by up to
/// a fifth. No pacer makes up for that.
#[test]
fn catching_up_does_not_overflow_a_shallow_buffer() {
    assert!(kept(&running("bbr"), SHALLOW, 85e6) > 0.5);
}

#[test]
fn a_capped_connection_keeps_its_rate() {
    let mut config = Config::default();
    config.max_rate = Some(50_000_000);
    assert!(kept(&config, SHALLOW, 48e6) > 0.95);
}
