//! Timers, and taking turns at the transmit ring.

use super::Host;
use crate::{Device, Flags, Instant, Span, State};

/// The most segments that a stream sends before the next has its turn.
const TURN: usize = 64;
/// How often the timers of a stream are looked at while the device has no room for it.
const BLOCKED_INTERVAL: Span = Span::from_millis(10);

impl<D: Device> Host<D> {
    /// Handles the timers that are due, and lets streams send in turn until they are done or the
    /// device is full.
    pub fn transmit(&mut self, now: Instant) {
        if self.neighbours.poll_timeout().is_some_and(|due| due <= now) {
            self.advance_queries(now);
        }
        while let Some(index) = self.timers.pop_due(now) {
            self.handle_timeout(now, index);
        }
        while self.link.room() > 0
            && let Some(index) = self.output.pop()
        {
            if self.streams.contains(index) {
                self.serve(now, index);
            }
        }
        self.deal_rations();
        if self.used_cookies.poll_timeout().is_some_and(|due| due <= now) {
            self.used_cookies.advance(now);
        }
        if self.upkeep.due.is_some_and(|due| due <= now) {
            self.shrink(now);
        }
    }

    fn handle_timeout(&mut self, now: Instant, index: usize) {
        let silent = self.streams[index].handle_timeout(now);
        self.explain_wait(now, index, silent);
        self.limit_lingering(now, index);
        self.output.push(index);
        if self.link.room() == 0 {
            self.arm(index, now + BLOCKED_INTERVAL);
            self.review(index);
        }
    }

    /// Gives a stream one turn.
    pub(super) fn serve(&mut self, now: Instant, index: usize) {
        let done = self.send_turn(now, index);
        if done && self.streams[index].path.resolved {
            self.arm(index, now);
        } else {
            self.arm(index, now + BLOCKED_INTERVAL);
        }
        self.review(index);
        if !done {
            self.output.push(index);
        } else if self.streams[index].connection.state() == State::Closed {
            self.retire(index);
        }
    }

    /// Returns whether the stream has sent all that it can.
    fn send_turn(&mut self, now: Instant, index: usize) -> bool {
        self.open_joins(now, index);
        let mut stream = &mut **self.streams.get_mut(index).expect("the caller has checked");
        stream.path.refresh(&self.neighbours);
        if !stream.path.resolved {
            return true;
        }
        let mut sent = 0;
        while sent < TURN && self.link.room() > 0 {
            let room = self.link.room().min(TURN) as u32;
            let Some(mut burst) = stream.connection.poll_transmit(now, room) else { return true };
            let join = stream.joins.as_mut().and_then(|joins| joins.path(burst.subflow));
            let path = join.unwrap_or(&mut stream.path);
            path.refresh(&self.neighbours);
            if burst.header.flags & (Flags::SYN | Flags::ACK) == Flags::SYN
                && self.syn_sender.is_some()
            {
                let envelope = path.envelope;
                self.send_syn(now, index, &envelope, &burst);
                stream = &mut self.streams[index];
                continue;
            }
            stream.connection.seal(&mut burst, |range| stream.send.sum(range));
            let copied = self.link.send_burst(now, &path.envelope, &burst, &mut stream.send);
            if !burst.retransmission {
                stream.sent_by_copy += u64::from(copied);
            }
            sent += burst.count() as usize;
        }
        false
    }

    #[inline]
    fn arm(&mut self, index: usize, not_before: Instant) {
        let deadline = self.streams[index].deadline();
        if deadline != Instant::NEVER {
            self.timers.arm(index, deadline.max(not_before));
        }
    }
}
