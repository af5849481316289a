//! A window of 128 MiB with random loss, which no cache holds. The path's time is simulated, so that
//! only the processor limits the goodput. Its whole delay is on the way back, so that the link
//! holds no data, and each loss takes a round trip to repair.

use std::collections::VecDeque;
use std::time::Duration;

use longhaul::cc::{Ack, Algorithm, Congestion, Context, Controller, Random, Response};
use longhaul_stack::{Config, Instant, Span};

use crate::copying_pair::{PAYLOAD, SEGMENTS};
use crate::harness::{Application, Pair};
use crate::longhaul_pair::{LonghaulPair, SET_UP_TIME};

const WINDOW: usize = 128 << 20;
const RTT: Span = Span::from_millis(100);
const ROUND: Span = Span::from_micros(100);
/// One frame in this many is lost, on average.
const LOSS_PERIOD: u64 = 10_000;

/// Keeps the window full, evenly, whatever is lost.
struct FixedWindow;

impl Controller for FixedWindow {
    fn on_start(&mut self, flow: &mut Context<'_>) {
        flow.window = WINDOW as f64;
        flow.pacing_rate = Some(WINDOW as f64 / RTT.as_secs_f64());
    }

    fn on_ack(&mut self, flow: &mut Context<'_>, _: &Ack) {
        self.on_start(flow);
    }

    fn on_congestion(&mut self, _: &mut Context<'_>, _: &Congestion) -> Response {
        Response::Ignore
    }
}

pub(crate) struct LongPathPair {
    pair: LonghaulPair,
    now: Instant,
    /// ACKs in flight, each with when it arrives and its length.
    acks: VecDeque<(Instant, [u8; 128], usize)>,
    random: Random,
    received: u64,
}

impl LongPathPair {
    pub(crate) fn new() -> Self {
        let mut config = Config::default();
        config.algorithm = Algorithm::new("fixed", || FixedWindow);
        // The handshake had no delay, so the buffer would be sized for a short path.
        config.receive_buffer = Some(4 * WINDOW as u64);
        let (pair, now) = (LonghaulPair::with(config, 1, 0), Instant::ZERO + SET_UP_TIME);
        Self { pair, now, acks: VecDeque::new(), random: Random::new(1), received: 0 }
    }
}

impl Pair for LongPathPair {
    fn round(&mut self, _: Duration, application: &mut Application) {
        self.now += ROUND;
        let (pair, now) = (&mut self.pair, self.now);
        pair.until_loss
            .get_or_insert_with(|| (self.random.next_u64() % (2 * LOSS_PERIOD)) as usize);
        pair.move_data(now, application);
        pair.receiver.transmit(now);
        pair.receiver.device_mut().take_sent(|frame| {
            let mut copy = [0; 128];
            copy[..frame.len()].copy_from_slice(frame);
            self.acks.push_back((now + RTT, copy, frame.len()));
        });
        while let Some((_, frame, len)) = self.acks.pop_front_if(|(due, ..)| *due <= now) {
            assert!(pair.sender.device_mut().inject(&frame[..len]));
        }
        while pair.sender.receive(now) > 0 {}
        self.received = application.received();
    }

    fn warm_up_bytes(&self) -> u64 {
        5 * WINDOW as u64
    }

    fn note(&self) -> Option<String> {
        let (sender, receiver, id) = (&self.pair.sender, &self.pair.receiver, self.pair.latest?);
        let (sent, received) = (sender.info(id), receiver.info(id));
        assert!(sent.in_flight > WINDOW as u64 * 9 / 10, "the window is not full: {sent:?}");
        let packed = sent.bytes_sent_by_copy + received.bytes_received_by_copy;
        let [held, waiting] = [sender, receiver].map(|host| host.pool().used() >> 20);
        Some(format!(
            "{:.2} copies per byte, the link's included; {:.3}% sent again; {held} and {waiting} MiB held",
            5.0 + packed as f64 / self.received as f64,
            100.0 * sent.counters.retransmits as f64 / sent.counters.data_segments_sent as f64
        ))
    }
}

/// The three copies alone, through as much memory: the sender holds two windows while the oldest
/// loss is repaired, and the receiver one.
pub(crate) struct LongPathCopies {
    sent: Vec<u8>,
    received: Vec<u8>,
    written: usize,
}

const ROUND_BYTES: usize = SEGMENTS * PAYLOAD;
const HELD: usize = WINDOW.next_multiple_of(ROUND_BYTES);

impl LongPathCopies {
    pub(crate) fn new() -> Self {
        Self { sent: vec![0; 2 * HELD], received: vec![0; HELD], written: 0 }
    }
}

impl Pair for LongPathCopies {
    fn round(&mut self, _: Duration, application: &mut Application) {
        let sent = &mut self.sent[self.written % (2 * HELD)..][..ROUND_BYTES];
        let received = &mut self.received[self.written % HELD..][..ROUND_BYTES];
        let (mut room, mut oldest) = (&mut *sent, &*received);
        application.write(0, |data| std::io::Write::write(&mut room, data).unwrap());
        if self.written >= HELD {
            application.read(0, |target| std::io::Read::read(&mut oldest, target).unwrap());
        }
        for (target, payload) in received.chunks_mut(PAYLOAD).zip(sent.chunks(PAYLOAD)) {
            target.copy_from_slice(payload);
        }
        self.written += ROUND_BYTES;
    }

    fn warm_up_bytes(&self) -> u64 {
        2 * WINDOW as u64
    }
}
