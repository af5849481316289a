//! How the engine's task waits for frames and deadlines.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll};
use std::{io, mem};

use longhaul_stack::Instant;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::clock::Monotonic;

pub(crate) struct Sleep {
    /// tokio's own timer ticks at 1 ms, too coarse for pacing.
    timer: AsyncFd<OwnedFd>,
    armed_for: Instant,
    sockets: Vec<OwnedFd>,
    /// An epoll of our own, because tokio allocates for each socket that it starts to watch.
    frames: AsyncFd<OwnedFd>,
    /// Not under load: a watched socket costs the kernel a callback for every packet.
    watching: bool,
}

impl Sleep {
    pub(crate) fn new<'a>(sockets: impl IntoIterator<Item = BorrowedFd<'a>>) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = watch(timerfd_create(TimerfdClockId::Monotonic, flags)?)?;
        let frames = watch(epoll::create(epoll::CreateFlags::CLOEXEC)?)?;
        let sockets = sockets.into_iter().map(|socket| socket.try_clone_to_owned());
        let sockets = sockets.collect::<io::Result<_>>()?;
        Ok(Self { timer, armed_for: Instant::NEVER, sockets, frames, watching: false })
    }

    pub(crate) fn ignore_frames(&mut self) -> io::Result<()> {
        if mem::take(&mut self.watching) {
            self.sockets.iter().try_for_each(|socket| epoll::delete(&self.frames, socket))?;
        }
        Ok(())
    }

    /// Ready if frames may have arrived since it was last ready.
    pub(crate) fn poll_frames(&mut self, context: &mut Context<'_>) -> io::Result<Poll<()>> {
        if !mem::replace(&mut self.watching, true) {
            for socket in &self.sockets {
                epoll::add(&self.frames, socket, EventData::new_u64(0), EventFlags::IN)?;
            }
        }
        Ok(if take_readiness(&self.frames, context)? { Poll::Ready(()) } else { Poll::Pending })
    }

    /// Ready if `deadline` may have come. The timer moves only to an earlier time, because
    /// retransmission deadlines recede with every ACK and an early wake-up is cheaper.
    pub(crate) fn poll_deadline(
        &mut self,
        context: &mut Context<'_>,
        clock: Monotonic,
        now: Instant,
        deadline: Instant,
    ) -> io::Result<Poll<()>> {
        // The timer is never read: setting it resets it, and readiness is edge-triggered.
        if take_readiness(&self.timer, context)? {
            self.armed_for = Instant::NEVER;
            return Ok(Poll::Ready(()));
        }
        if deadline < self.armed_for || (self.armed_for <= now && deadline != Instant::NEVER) {
            let once = Timespec { tv_sec: 0, tv_nsec: 0 };
            let time = Itimerspec { it_interval: once, it_value: clock.reading_at(deadline) };
            timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &time)?;
            self.armed_for = deadline;
        }
        Ok(Poll::Pending)
    }
}

#[allow(deprecated, reason = "unsound only for a type that, unlike `OwnedFd`, may close early")]
pub(super) fn watch(source: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    AsyncFd::with_interest(source, Interest::READABLE)
}

/// Whether an event came. If none did, the task is woken by the next.
fn take_readiness(source: &AsyncFd<OwnedFd>, context: &mut Context<'_>) -> io::Result<bool> {
    match source.poll_read_ready(context)? {
        Poll::Ready(mut event) => {
            event.clear_ready();
            Ok(true)
        }
        Poll::Pending => Ok(false),
    }
}
