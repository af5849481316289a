//! Two connections send streams to each other over a bad path.

use std::collections::BTreeMap;
use std::time::Duration;

use longhaul_stack::{
    Burst, Codepoint, Config, Connection, Flags, Instant, Segment, Setup, Span, State,
};
use longhaul_testkit::connection::{any_setup, drain, run_timers, write_limit};
use longhaul_testkit::{Dice, any_config, for_each_seed};

/// The path heals then, so that no run of bad luck can outlast a connection's user timeout.
const HEALS_AT: Instant = Instant::from_nanos(20_000_000_000);

#[derive(Default)]
struct Path {
    delay: Span,
    loss: f64,
    duplication: f64,
    reordering: f64,
    marking: f64,
}

struct End {
    setup: Setup,
    connection: Option<Connection>,
    stream_len: u64,
    /// Which bytes of the peer's stream were placed; those below `checked` all were.
    placed: Vec<bool>,
    checked: usize,
    consumed: u64,
    /// When the application next reads and writes. Until then it ignores the connection.
    wakes_at: Instant,
    longest_pause: u64,
    ring_room: u32,
    /// Segments in flight to this end, by arrival, with the stream offset of their payload.
    inbox: BTreeMap<(Instant, u64), (Segment, u64)>,
}

impl End {
    fn new(dice: &mut Dice, mut config: Config, stream_len: u64, peer_len: u64) -> Self {
        config.time_wait = Duration::from_secs(200);
        Self {
            setup: any_setup(dice, config),
            connection: None,
            stream_len,
            placed: vec![false; peer_len as usize],
            checked: 0,
            consumed: 0,
            wakes_at: Instant::ZERO,
            longest_pause: dice.pick(&[1, 1, 30, 2_000]),
            ring_room: dice.pick(&[1, 7, u32::MAX]),
            inbox: BTreeMap::new(),
        }
    }

    fn next_event(&self, now: Instant) -> Instant {
        let arrival = self.inbox.keys().next().map(|(time, _)| *time);
        let timer = self.connection.as_ref().and_then(Connection::poll_timeout);
        let application = Some(self.wakes_at).filter(|time| *time > now);
        [arrival, timer, application].into_iter().flatten().min().unwrap_or(Instant::NEVER)
    }

    fn next_arrival(&mut self, now: Instant) -> Option<(Segment, u64)> {
        let (mut segment, offset) = self.inbox.first_entry().filter(|e| e.key().0 <= now)?.remove();
        while let Some(next) = self.inbox.first_entry()
            && next.key().0 <= now
            && segment.merge(&next.get().0)
        {
            next.remove();
        }
        Some((segment, offset))
    }

    fn step(&mut self, dice: &mut Dice, now: Instant) -> Vec<Burst> {
        let mut bursts = Vec::new();
        while let Some((segment, offset)) = self.next_arrival(now) {
            self.handle(now, &segment, offset);
            if let Some(connection) = &mut self.connection
                && (segment.len > 0 || dice.chance(0.5))
            {
                bursts.extend(drain(connection, now, self.ring_room));
            }
        }
        if now >= self.wakes_at {
            self.run_application(dice, now);
        }
        if let Some(connection) = &mut self.connection {
            bursts.extend(drain(connection, now, self.ring_room));
            bursts.extend(run_timers(connection, now, self.ring_room));
        }
        bursts
    }

    fn handle(&mut self, now: Instant, segment: &Segment, offset: u64) {
        let Some(connection) = &mut self.connection else {
            assert!(segment.header.flags.contains(Flags::SYN));
            self.connection = Some(Connection::accept(now, self.setup.clone(), &segment.header));
            return;
        };
        let before = connection.received();
        if let Some(placement) = connection.handle_segment(now, 0, segment) {
            assert_eq!(placement.offset, offset + u64::from(placement.skip));
            assert!(placement.offset >= before && placement.skip + placement.len <= segment.len);
            self.placed[placement.offset as usize..][..placement.len as usize].fill(true);
        }
        let received = connection.received() as usize;
        assert!(!self.placed[self.checked..received].contains(&false), "a gap was delivered");
        assert_ne!(self.placed.get(received), Some(&true), "placed bytes were held back");
        self.checked = received;
    }

    fn run_application(&mut self, dice: &mut Dice, now: Instant) {
        let Some(connection) = &mut self.connection else { return };
        let readable = connection.received() - self.consumed;
        let writable = write_limit(connection).min(self.stream_len) - connection.written();
        let mut share = |all: u64| if dice.chance(0.7) { all } else { dice.below(all + 1) };
        let (read, written) = (share(readable), share(writable));
        connection.consume(now, read);
        self.consumed += read;
        connection.write(written);
        if connection.written() == self.stream_len {
            connection.shutdown();
        }
        if readable + writable > 0 {
            self.wakes_at = now + Span::from_micros(1 + dice.below(self.longest_pause * 1000));
        }
    }
}

/// Runs until nothing is left to happen, and checks that both streams arrived whole.
fn transfer(dice: &mut Dice, path: &Path) -> [Connection; 2] {
    let lens = [(); 2].map(|()| {
        let most = dice.pick(&[1, 5_000, 100_000, 500_000]);
        dice.below(most)
    });
    let mut ends = [0, 1].map(|side| {
        let config = any_config(dice);
        End::new(dice, config, lens[side], lens[1 - side])
    });
    let mut now = Instant::ZERO;
    for end in &mut ends[..if dice.chance(0.1) { 2 } else { 1 }] {
        end.connection = Some(Connection::connect(now, end.setup.clone()));
    }
    let mut serial = 0;
    while now != Instant::NEVER {
        for side in [0, 1] {
            for burst in ends[side].step(dice, now) {
                for (segment, offset) in burst.segments() {
                    for (arrival, copy) in path.carry(dice, now, segment) {
                        serial += 1;
                        ends[1 - side].inbox.insert((arrival, serial), (copy, offset));
                    }
                }
            }
        }
        let connections = ends.each_ref().map(|end| &end.connection);
        assert!(now.as_secs_f64() < 10_000.0 && serial < 1_000_000, "stuck: {connections:#?}");
        now = ends[0].next_event(now).min(ends[1].next_event(now));
    }
    ends.map(|end| {
        let connection = end.connection.unwrap();
        let outcome = (connection.state(), connection.failure());
        assert_eq!(outcome, (State::Closed, None), "{connection:#?}");
        assert!(connection.is_receive_finished() && connection.is_send_finished());
        assert_eq!((end.checked, connection.acknowledged()), (end.placed.len(), end.stream_len));
        assert_eq!(connection.info().in_flight, 0);
        connection
    })
}

impl Path {
    fn carry(
        &self,
        dice: &mut Dice,
        now: Instant,
        mut segment: Segment,
    ) -> Vec<(Instant, Segment)> {
        if now >= HEALS_AT {
            return vec![(now + self.delay, segment)];
        }
        if segment.header.ecn != Codepoint::NotEct && dice.chance(self.marking) {
            segment.header.ecn = Codepoint::Ce;
        }
        let copies = u32::from(!dice.chance(self.loss)) + u32::from(dice.chance(self.duplication));
        let mut arrival = || {
            let longest = self.delay.as_nanos() * dice.pick(&[1, 1, 4, 50]);
            let detour = if dice.chance(self.reordering) { dice.below(longest) } else { 0 };
            now + self.delay + Span::from_nanos(detour)
        };
        (0..copies).map(|_| (arrival(), segment)).collect()
    }
}

#[test]
fn streams_arrive_whole_through_loss_duplication_and_reordering() {
    for_each_seed(2_000, |dice| {
        let delay = Span::from_micros(dice.pick(&[10, 1_000, 50_000, 400_000]));
        let [loss, duplication, reordering, marking] =
            [(); 4].map(|()| dice.pick(&[0.0, 0.01, 0.05, 0.3]));
        transfer(dice, &Path { delay, loss, duplication, reordering, marking });
    });
}

#[test]
fn a_perfect_path_causes_no_reduction() {
    for_each_seed(500, |dice| {
        let delay = Span::from_micros(dice.pick(&[10, 1_000, 50_000]));
        for connection in transfer(dice, &Path { delay, ..Path::default() }) {
            assert_eq!(connection.counters().congestion_events, 0, "{connection:#?}");
        }
    });
}
