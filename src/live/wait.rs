//! When an engine takes frames from its sockets, and how it waits between.

use std::io;
use std::os::fd::BorrowedFd;
use std::task::{Context, Poll};

use longhaul_stack::{Instant, Span};

use super::clock::Monotonic;
use super::moderation::{Moderation, NextPoll};
use super::sleep::Sleep;

/// A deadline nearer than this is not worth a timer.
const SHORTEST_SLEEP: Span = Span::from_micros(10);
/// No event reports that the driver or the qdisc has room again, so the engine polls for that: after
/// as long as its frames have stood still, within these bounds.
const COMPLETION_CHECK: (Span, Span) = (Span::from_micros(50), Span::from_millis(10));

pub(super) struct Waiter {
    /// Made on first use, inside the runtime.
    sleep: Option<Sleep>,
    clock: Monotonic,
    pub moderation: Moderation,
    /// When frames that wait to leave last moved.
    stalled_since: Option<Instant>,
}

impl Waiter {
    pub(super) fn new(clock: Monotonic, coalescing: Span) -> Self {
        Self { sleep: None, clock, moderation: Moderation::new(coalescing), stalled_since: None }
    }

    /// Notes whether some frames are `waiting` to leave after a flush, and whether any `moved`.
    pub(super) fn flushed(&mut self, now: Instant, waiting: bool, moved: bool) {
        self.stalled_since = waiting.then(|| self.stalled_since.filter(|_| !moved).unwrap_or(now));
    }

    pub(super) fn poll<'a>(
        &mut self,
        context: &mut Context<'_>,
        sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
        now: Instant,
        mut deadline: Instant,
    ) -> Poll<io::Result<()>> {
        let sleep = match &mut self.sleep {
            Some(sleep) => sleep,
            unmade => unmade.insert(Sleep::new(sockets)?),
        };
        let next_poll = self.moderation.next_poll(now);
        match next_poll {
            NextPoll::Now => return Poll::Ready(Ok(())),
            NextPoll::At(end) => {
                sleep.ignore_frames()?;
                deadline = deadline.min(end);
            }
            NextPoll::OnArrival => {}
        }
        if let Some(since) = self.stalled_since {
            let stalled = now - since;
            deadline = deadline.min(now + stalled.clamp(COMPLETION_CHECK.0, COMPLETION_CHECK.1));
        }
        let go_on = deadline - now < SHORTEST_SLEEP
            || sleep.poll_deadline(context, self.clock, now, deadline)?.is_ready()
            || (next_poll == NextPoll::OnArrival && sleep.poll_frames(context)?.is_ready());
        if go_on { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}
