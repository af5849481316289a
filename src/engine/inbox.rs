//! What sockets and other engines leave for an engine, behind one briefly held lock.

use std::sync::Arc;
use std::task::Waker;
use std::{fmt, io, mem};

use longhaul_stack::{Instant, Spares};
use tokio::sync::oneshot;

use super::core::Core;
use super::group::Forwarded;
use super::nic::Frame;
use super::sync::{Mutex, MutexGuard, lock};
use crate::stream::Mailbox;

pub(crate) type Command = Box<dyn FnOnce(&mut Core, Instant) + Send>;

/// Why an engine no longer runs: it was shut down, panicked or lost its interface.
#[derive(Clone, thiserror::Error)]
#[error("the Longhaul engine has stopped: {0}")]
pub struct Stopped(Arc<str>);

impl Stopped {
    pub(crate) fn because(reason: impl ToString) -> Self {
        Self(reason.to_string().into())
    }
}

impl From<Stopped> for io::Error {
    fn from(stopped: Stopped) -> Self {
        Self::new(io::ErrorKind::ConnectionAborted, stopped)
    }
}

#[derive(Default)]
pub(crate) struct Inbox(Mutex<Contents>);

#[derive(Default)]
pub(crate) struct Contents {
    pub commands: Vec<Command>,
    /// Streams that have news for the engine.
    pub ready: Vec<Arc<Mailbox>>,
    /// Frames that came to another engine.
    pub forwarded: Forwarded,
    /// SYNs that the firewall has accepted.
    pub admitted: Forwarded,
    /// Buffers that writers take and readers give back. The engine keeps it stocked.
    pub depot: Spares<Frame>,
    /// Whether the next turn is likely to bring frames.
    pub has_more_frames: bool,
    /// Writers that found the depot empty.
    pub starved: Vec<Waker>,
    /// Present only while the engine sleeps.
    pub sleeper: Option<Waker>,
    pub stopped: Option<Stopped>,
}

impl Contents {
    fn has_work(&self) -> bool {
        !(self.commands.is_empty()
            && self.ready.is_empty()
            && self.starved.is_empty()
            && !self.has_frames())
    }

    pub(crate) fn has_frames(&self) -> bool {
        !(self.forwarded.is_empty() && self.admitted.is_empty())
    }
}

impl Inbox {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Contents> {
        lock(&self.0)
    }

    /// Changes the contents, and wakes the engine if that gave it work.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = self.lock();
        let outcome = change(&mut contents);
        let sleeper = if contents.has_work() { contents.sleeper.take() } else { None };
        drop(contents);
        if let Some(engine) = sleeper {
            engine.wake();
        }
        outcome
    }

    /// Notes that the engine sleeps, unless it has work.
    pub(crate) fn sleep(&self, engine: &Waker) -> bool {
        let mut contents = self.lock();
        contents.sleeper = (!contents.has_work()).then(|| engine.clone());
        contents.sleeper.is_some()
    }

    /// Has the engine run `command` before it looks at anything written later.
    pub(crate) fn post(
        &self,
        command: impl FnOnce(&mut Core, Instant) + Send + 'static,
    ) -> io::Result<()> {
        let mut command: Option<Command> = Some(Box::new(command));
        // A refused command is dropped outside the lock, because it may own a socket.
        self.update(|contents| match &contents.stopped {
            Some(stopped) => Err(stopped.clone().into()),
            None => {
                contents.commands.extend(command.take());
                Ok(())
            }
        })
    }

    /// Has the engine answer a question.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Core, Instant) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (reply, answer) = oneshot::channel();
        self.post(move |core, now| drop(reply.send(question(core, now))))?;
        answer.await.unwrap_or_else(|_| Err(self.why_stopped()))
    }

    /// The error for a request that the engine left unanswered.
    pub(crate) fn why_stopped(&self) -> io::Error {
        let stopped = self.lock().stopped.clone();
        stopped.unwrap_or_else(|| Stopped::because("it was shut down")).into()
    }

    /// Refuses all work from now on, and lets go of whoever waits.
    pub(crate) fn close(&self, reason: Stopped) {
        let closed = Contents { stopped: Some(reason), ..Contents::default() };
        let left = mem::replace(&mut *self.lock(), closed);
        left.starved.into_iter().chain(left.sleeper).for_each(Waker::wake);
    }
}

/// The message, since `?` in `main` prints this.
impl fmt::Debug for Stopped {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
