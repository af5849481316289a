//! Who owns each stream as its state changes, and the limits on orphans and TIME-WAIT.

use std::mem;

use super::{Owner, Stream, Table};
use crate::host::limits::{count, second};
use crate::host::listener::Listeners;
use crate::host::{HostConfig, HostStats};
use crate::{Instant, State};

/// How many seconds a released stream has to deliver its data, however many others there are.
const LINGERING_GRACE: u32 = 120;

/// What is updated when a stream changes, beside its application.
pub(in crate::host) struct Watchers<'a> {
    pub(in crate::host) listeners: &'a mut Listeners,
    pub(in crate::host) stats: &'a mut HostStats,
    pub(in crate::host) config: &'a HostConfig,
}

impl Table {
    /// Queues the streams that were touched for the device, and tells their owners.
    #[inline]
    pub(in crate::host) fn update(&mut self, watchers: &mut Watchers<'_>) {
        while let Some(index) = self.touched.pop() {
            if self.streams.contains(index) {
                self.polled(index, false, watchers);
            }
        }
    }

    /// Follows a poll for output, which is `done` unless the stream may have more to send.
    #[inline]
    pub(in crate::host) fn polled(
        &mut self,
        index: usize,
        done: bool,
        watchers: &mut Watchers<'_>,
    ) {
        if !done {
            self.schedule(index);
        }
        let stream = &mut self.streams[index];
        if stream.owner != Owner::Application {
            return self.change_owner(index, watchers);
        }
        self.quota.renew(stream);
        let progress = stream.progress();
        if progress != stream.reported {
            self.changed.push(index);
            if mem::replace(&mut stream.reported, progress).state != progress.state {
                count_shortfall(stream, watchers.stats);
            }
        }
    }

    /// Gives a stream from a backlog to the application.
    pub(in crate::host) fn accept(&mut self, index: usize) {
        self.touch(index).owner = Owner::Application;
    }

    /// Takes a stream from the application.
    pub(in crate::host) fn release(&mut self, now: Instant, index: usize, stats: &mut HostStats) {
        self.lingering += 1;
        let stream = self.touch(index);
        (stream.owner, stream.shut_down) = (Owner::Lingering(second(now)), true);
        count_shortfall(stream, stats);
    }

    /// How many released streams still wait for their data or their end to be acknowledged.
    pub(in crate::host) fn lingering(&self) -> usize {
        self.lingering
    }

    /// A peer may read as slowly as it likes, but not from any number of released streams, which
    /// nobody else can end (RFC 6429).
    #[inline]
    pub(in crate::host) fn limit_lingering(
        &mut self,
        now: Instant,
        index: usize,
        watchers: &mut Watchers<'_>,
    ) {
        if let Owner::Lingering(since) = self[index].owner
            && self.lingering > watchers.config.max_lingering
            && second(now).saturating_sub(since) >= LINGERING_GRACE
        {
            self.touch(index).connection.abort();
            if count(&mut watchers.stats.streams_evicted) {
                let (peer, total) =
                    (self[index].path.tuple().remote, watchers.stats.streams_evicted);
                tracing::warn!(%peer, total, "max_lingering is reached: resetting an unread stream");
            }
            self.change_owner(index, watchers);
        }
    }

    fn change_owner(&mut self, index: usize, watchers: &mut Watchers<'_>) {
        let stream = &mut self.streams[index];
        let state = stream.connection.state();
        match stream.owner {
            Owner::Handshake(listener) if state == State::Closed => {
                stream.owner = Owner::Nobody;
                watchers.listeners.abandon(listener);
            }
            Owner::Handshake(listener) if !state.is_opening() => {
                stream.owner = Owner::Backlog;
                watchers.listeners.complete(listener, stream.id);
            }
            Owner::Lingering(_)
                if state == State::Closed || stream.connection.is_send_finished() =>
            {
                if (stream.unacknowledged() > 0 || stream.lost_writes)
                    && count(&mut watchers.stats.streams_undelivered)
                {
                    let (peer, total) =
                        (stream.path.tuple().remote, watchers.stats.streams_undelivered);
                    tracing::warn!(%peer, total, "a closed stream could not deliver its data");
                }
                self.lingering -= 1;
                stream.owner = Owner::Nobody;
                self.change_owner(index, watchers);
            }
            Owner::Nobody if state == State::FinWait2 => self.begin_fin_wait(index, watchers),
            Owner::FinWait(place) if state != State::FinWait2 => {
                stream.owner = Owner::Nobody;
                self.fin_wait.remove(&(place, index));
                self.change_owner(index, watchers);
            }
            Owner::Nobody if state == State::TimeWait => {
                stream.owner = Owner::TimeWait;
                self.time_wait.push_back(stream.id);
                self.in_time_wait += 1;
                self.limit_time_wait(watchers);
            }
            _ => {}
        }
    }

    /// A released stream has only the peer's FIN to wait for. Any segment prolongs that wait, so
    /// the timer alone bounds nothing.
    fn begin_fin_wait(&mut self, index: usize, Watchers { stats, config, .. }: &mut Watchers<'_>) {
        let place = self.fin_wait.last().map_or(0, |(last, _)| last.wrapping_add(1));
        self.streams[index].owner = Owner::FinWait(place);
        self.fin_wait.insert((place, index));
        if self.fin_wait.len() > config.max_fin_wait
            && let Some((_, oldest)) = self.fin_wait.pop_first()
        {
            self.touch(oldest).connection.abort();
            if count(&mut stats.fin_wait_overflows) {
                let total = stats.fin_wait_overflows;
                tracing::warn!(total, "max_fin_wait is reached: resetting the oldest");
            }
        }
    }

    fn limit_time_wait(&mut self, Watchers { stats, config, .. }: &mut Watchers<'_>) {
        while let Some(&oldest) = self.time_wait.front() {
            if self.get(oldest).is_some() {
                if self.in_time_wait <= config.max_time_wait {
                    break;
                }
                if count(&mut stats.time_wait_overflows) {
                    let total = stats.time_wait_overflows;
                    tracing::info!(total, "max_time_wait is reached: the oldest is forgotten");
                }
                self.in_time_wait -= 1;
                let stream = self.touch(oldest.index());
                stream.owner = Owner::Nobody;
                stream.connection.abort();
            }
            self.time_wait.pop_front();
        }
        // Reuse ends them out of order.
        if self.time_wait.len() > 2 * self.in_time_wait {
            self.prune_time_wait();
        }
    }

    pub(super) fn prune_time_wait(&mut self) {
        let mut time_wait = mem::take(&mut self.time_wait);
        time_wait.retain(|id| self.get(*id).is_some());
        self.time_wait = time_wait;
    }
}

#[cold]
fn count_shortfall(stream: &mut Stream, stats: &mut HostStats) {
    if let Some(shortfall) = stream.connection.shortfalls().next()
        && !mem::replace(&mut stream.shortfall_counted, true)
        && count(&mut stats.shortfalls)
    {
        let (peer, total) = (stream.path.tuple().remote, stats.shortfalls);
        tracing::warn!(%peer, total, "{shortfall}");
    }
}
