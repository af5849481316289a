//! When to poll for frames. Like a NIC's interrupt moderation, a coalescing interval under load
//! saves wake-ups, and makes for longer batches and so fewer ACKs.

use std::mem;

use longhaul_stack::{Instant, Span};

/// This many frames at one poll count as load.
const BUSY_FRAMES: usize = 8;

#[derive(Debug, PartialEq)]
pub(crate) enum NextPoll {
    Now,
    At(Instant),
    OnArrival,
}

pub(crate) struct Moderation {
    interval: Span,
    coalescing_until: Instant,
    /// Frames taken since the rings were last empty.
    taken: usize,
    /// Whether the last poll left the rings empty.
    drained: bool,
}

impl Moderation {
    pub(crate) fn new(interval: Span) -> Self {
        Self { interval, coalescing_until: Instant::ZERO, taken: 0, drained: false }
    }

    /// Lets `receive` take frames, and say how many and whether those were all. Sockets may wake
    /// the engine during an interval, but do not end it: a reader and the engine would keep each
    /// other awake, a few frames at a time.
    #[inline]
    pub(crate) fn poll(&mut self, now: Instant, receive: impl FnOnce() -> (usize, bool)) {
        let (frames, drained) = if now >= self.coalescing_until { receive() } else { (0, false) };
        (self.taken, self.drained) = (self.taken.saturating_add(frames), drained);
    }

    pub(crate) fn next_poll(&mut self, now: Instant) -> NextPoll {
        if self.drained && mem::take(&mut self.taken) >= BUSY_FRAMES {
            self.coalescing_until = now + self.interval;
        }
        match (now >= self.coalescing_until, self.drained) {
            (false, _) => NextPoll::At(self.coalescing_until),
            (true, false) => NextPoll::Now,
            (true, true) => NextPoll::OnArrival,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Span = Span::from_micros(100);
    const START: Instant = Instant::from_nanos(1);

    fn after(moderation: &mut Moderation, arrived: (usize, bool), now: Instant) -> NextPoll {
        moderation.poll(now, || arrived);
        moderation.next_poll(now)
    }

    #[test]
    fn single_frames_are_never_delayed() {
        let mut moderation = Moderation::new(INTERVAL);
        for _ in 0..100 {
            assert_eq!(after(&mut moderation, (1, true), START), NextPoll::OnArrival);
        }
    }

    #[test]
    fn a_backlog_is_drained_before_an_interval_and_quiet_ends_the_intervals() {
        let (mut moderation, end) = (Moderation::new(INTERVAL), START + INTERVAL);
        assert_eq!(after(&mut moderation, (256, false), START), NextPoll::Now);
        assert_eq!(after(&mut moderation, (0, true), START), NextPoll::At(end));
        moderation.poll(START + INTERVAL / 2, || unreachable!("it is too soon"));
        assert_eq!(moderation.next_poll(START + INTERVAL / 2), NextPoll::At(end));
        assert_eq!(moderation.next_poll(end), NextPoll::Now);
        assert_eq!(after(&mut moderation, (0, true), end), NextPoll::OnArrival);
    }
}
