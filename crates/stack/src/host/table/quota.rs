//! How much a stream may write.
//!
//! As in Linux there are two numbers. The send buffer bounds what is unacknowledged: it is fixed by
//! the settings, or is the stream's share of the memory budget. The limit on unsent bytes keeps the
//! queue just long enough to bridge the writer's next wake-up, since more would only cool the cache.
//!
//! A thousand streams would still queue far more than the cache holds. So once streams wait for the
//! device, they are served round-robin: each gets a quantum of one burst, shortly before the ring
//! has room for it. A fixed send buffer may be filled at any time, so its quantum is one to send.

use super::Stream;
use crate::host::ready::ReadyList;
use crate::{Pool, Segment, State, Status};

/// The limit on unsent bytes is what is in flight, within these numbers of bursts.
const UNSENT_BURSTS: (u64, u64) = (2, 8);
/// On a long path it is this fraction of what is in flight, so that a writer may be that much of a
/// round trip late. No cache holds such a window anyway.
const UNSENT_DIVISOR: u64 = 8;
/// Fewer streams than this cannot queue much, and need not wait for a quantum.
const CONTENDED_STREAMS: usize = 8;
/// How many streams should have a burst ready. The ring keeps the device busy while the next write.
const READY: usize = 3;

impl Status {
    /// How many more bytes may follow the first `written`. It is at least one once all of those are
    /// acknowledged and it has its quantum, so a writer waits only for its own stream's events.
    #[inline]
    pub fn room(&self, written: u64, pool: &Pool) -> u64 {
        let send_buffer = pool.share(written - self.acknowledged);
        self.write_limit.min(self.acknowledged.saturating_add(send_buffer)).saturating_sub(written)
    }
}

#[derive(Debug, Default)]
pub(super) struct Quota {
    /// Streams that have sent all that they may, and wait for a quantum.
    waiting: ReadyList,
    contended: bool,
}

impl Quota {
    /// Moves a stream's write limit on, as far as it may go now. It never moves back.
    #[inline]
    pub(super) fn renew(&mut self, stream: &mut Stream) {
        let (connection, burst) = (&stream.connection, burst(stream));
        let (acknowledged, sent) = (connection.acknowledged(), connection.sent());
        let (base, allowance) = match connection.config().send_buffer {
            Some(bytes) => (acknowledged, bytes.max(1)),
            None if !self.contended => {
                let in_flight = (sent - acknowledged) / burst;
                let bursts = in_flight.clamp(UNSENT_BURSTS.0, UNSENT_BURSTS.1);
                let bursts = bursts.max(in_flight / UNSENT_DIVISOR);
                (sent, bursts * burst)
            }
            None if sent >= stream.write_limit.max(1) => {
                return self.waiting.push(stream.id.index());
            }
            // It keeps up with its writer, whose next message should not have to wait for a
            // quantum.
            None if stream.unsent() == 0 => (sent, burst),
            None => return,
        };
        // Small increments would cost the writer a wake-up each.
        let step = if base == connection.written() { 0 } else { (allowance / 4).min(burst) };
        let limit = base.saturating_add(allowance);
        if limit >= stream.write_limit.saturating_add(step) {
            stream.write_limit = limit;
        }
    }

    /// Follows a round of transmission that left `queued` streams waiting for the device, and says
    /// how many quanta to grant. There is one even if the device stays full.
    pub(super) fn grants(&mut self, queued: usize) -> usize {
        self.contended = queued + self.waiting.len() >= CONTENDED_STREAMS;
        READY.saturating_sub(queued).max(1)
    }

    pub(super) fn pop_waiting(&mut self) -> Option<usize> {
        self.waiting.pop()
    }

    /// Returns whether the quantum is one to send, and not to write.
    pub(super) fn grant_quantum(stream: &mut Stream) -> bool {
        stream.connection.prefetch();
        let is_fixed = stream.connection.config().send_buffer.is_some();
        if is_fixed {
            stream.turn_used = 0;
        } else {
            stream.write_limit = stream.write_limit.max(stream.connection.sent() + burst(stream));
        }
        is_fixed
    }

    /// How many segments are left of a stream's turn, if its write limit does not make it take turns.
    #[inline]
    pub(super) fn turn(&self, stream: &Stream) -> Option<usize> {
        let connection = &stream.connection;
        (self.contended
            && connection.config().send_buffer.is_some()
            && connection.state() != State::Closed)
            .then(|| Segment::MAX_LEN / connection.segment_size().max(1))
            .map(|segments| segments.saturating_sub(stream.turn_used.into()) as usize)
    }

    pub(super) fn wait(&mut self, index: usize) {
        self.waiting.push(index);
    }

    pub(super) fn has_waiting_writers(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn shrink(&mut self) {
        self.waiting.shrink();
    }
}

/// The most whole segments that leave together, in bytes.
#[inline]
fn burst(stream: &Stream) -> u64 {
    (Segment::MAX_LEN - Segment::MAX_LEN % stream.connection.segment_size().max(1)).into()
}
