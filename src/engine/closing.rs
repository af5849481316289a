//! Shutting down: deliver what was written, or say that it was not.

use std::fmt;
use std::io::{self, Write};

use longhaul_stack::{Instant, Span};

use super::core::Core;
use crate::backend::Clock;
use crate::handover::Stopped;

/// Once all data is delivered, how long peers get to finish closing: time to send a FIN again
/// twice. A peer that has gone must not hold up the exit for longer.
pub(super) const CLOSE_GRACE: Span = Span::from_secs(1);
/// How often an engine that is done checks whether the others are.
const GROUP_CHECK: Span = Span::from_millis(1);

/// How an engine ended.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Delivered,
    Undelivered(Undelivered),
    Failed(Stopped),
}

impl From<Outcome> for io::Result<()> {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Delivered => Ok(()),
            Outcome::Undelivered(loss) => Err(io::Error::new(loss.kind, loss)),
            Outcome::Failed(reason) => Err(reason.into()),
        }
    }
}

/// An engine shut down before its peers had acknowledged all that was written.
#[derive(Clone, thiserror::Error)]
#[error(
    "data written to {streams} stream(s) was never acknowledged, because the peer failed or the \
     linger time ran out; await `TcpStream::finish` to wait for a stream and learn its fate"
)]
pub struct Undelivered {
    streams: u64,
    kind: io::ErrorKind,
}

impl Undelivered {
    /// How many streams lost data.
    pub fn streams(&self) -> u64 {
        self.streams
    }

    /// For losses that no call has returned.
    pub(super) fn unreported(streams: u64) -> Option<Self> {
        (streams > 0).then_some(Self { streams, kind: io::ErrorKind::BrokenPipe })
    }

    /// For a drop, which has nobody to return an error to. Lost data is never passed over.
    pub(super) fn log(&self) {
        if tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!("{self}");
        } else {
            print_loss(self);
        }
    }
}

pub(crate) struct Closing {
    deadline: Instant,
    /// The linger time ran out, and what was left has been reset.
    gave_up: bool,
    /// Known, while other engines still need this one's queues.
    outcome: Option<Outcome>,
}

impl Closing {
    pub(crate) fn until(deadline: Instant) -> Self {
        Self { deadline, gave_up: false, outcome: None }
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(crate) fn poll(&mut self, core: &mut Core, now: Instant) -> Option<Outcome> {
        if self.outcome.is_none() {
            self.outcome = self.deliver(core, now);
        }
        if self.outcome.is_some() && !core.member.finish() {
            self.deadline = now + GROUP_CHECK;
            return None;
        }
        self.outcome.take()
    }

    fn deliver(&mut self, core: &mut Core, now: Instant) -> Option<Outcome> {
        if core.stack.undelivered() == 0 {
            self.deadline = self.deadline.min(now + CLOSE_GRACE);
        } else if now >= self.deadline {
            // A reset tells the peers that their streams are cut short.
            core.stack.abort_all();
            (self.gave_up, self.deadline) = (true, now + CLOSE_GRACE);
        }
        if !(core.stack.lingering() == 0 && core.is_quiet()) && now < self.deadline {
            return None;
        }
        let kind = if self.gave_up { io::ErrorKind::TimedOut } else { io::ErrorKind::BrokenPipe };
        Some(match core.lost_while_closing() {
            0 => Outcome::Delivered,
            streams => Outcome::Undelivered(Undelivered { streams, kind }),
        })
    }
}

/// Resets the connections of an engine that has failed, as far as it still can.
pub(crate) fn reset_peers(core: &mut Core, clock: &dyn Clock) -> Result<(), Stopped> {
    let deadline = clock.now() + CLOSE_GRACE;
    core.stack.abort_all();
    while !core.is_quiet() && clock.now() < deadline {
        core.stack.transmit(clock.now());
        core.flush(clock.now())?;
    }
    Ok(())
}

pub(super) fn print_loss(loss: &dyn fmt::Display) {
    let _ = writeln!(io::stderr(), "longhaul: {loss}");
}

/// The message, since `?` in `main` prints this.
impl fmt::Debug for Undelivered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
