//! Reinjection when a subflow stalls or dies, and the connection's own timers (RFC 8684, 3.3.6).

use longhaul_cc::Instant;

use super::Multipath;
use super::sent_mappings::SentMappings;
use super::subflow_context::{Stage, SubflowContext};
use crate::connection::Connection;
use crate::mptcp::ResetReason;
use crate::{Failure, Segment, State};

/// A subflow that times out this often in a row, while another works, is closed as stale: the
/// stream cannot free any bytes beyond those that it holds.
const MAX_STALLS: u32 = 4;

impl Multipath {
    /// Handles the close of subflow `index`, and advances the offset up to which the send buffer is
    /// freed.
    #[inline]
    pub(in crate::connection) fn on_subflow_changed(
        &mut self,
        connection: &mut Connection,
        index: usize,
    ) {
        if connection.subflows[index].state() == State::Closed && !self.contexts[index].is_closed()
        {
            self.on_subflow_closed(connection, index);
        }
        if connection.outgoing.acknowledged == connection.outgoing.sent {
            return;
        }
        // Each subflow repairs its own losses, even of data that has arrived by another.
        let held = self.contexts.iter().filter_map(|context| context.sent.lowest());
        let acknowledged = self.acknowledged.min(connection.outgoing.sent);
        connection.outgoing.acknowledged = held.fold(acknowledged, u64::min);
    }

    #[cold]
    fn on_subflow_closed(&mut self, connection: &mut Connection, index: usize) {
        self.reinject(index);
        let context = &mut self.contexts[index];
        let was_ready = matches!(context.stage, Stage::Ready | Stage::Probing);
        context.stage = if was_ready { Stage::Closed } else { Stage::Refused };
        (context.sent, context.received) = (SentMappings::default(), Default::default());
        context.retry_at = Instant::NEVER;
        connection.congestion.flows[index].active = false;
        match self.contexts.iter().position(|context| context.stage == Stage::Ready) {
            Some(ready) if self.latest == index => self.latest = ready,
            Some(_) => {}
            None => self.on_last_subflow_closed(connection, index),
        }
    }

    pub(super) fn reinject(&mut self, index: usize) {
        self.reinjections.extend(self.contexts[index].sent.reinject());
        self.reinjections.make_contiguous().sort_unstable_by_key(|range| range.start);
    }

    #[inline]
    pub(super) fn drop_needless_reinjections(&mut self) {
        while let Some(range) = self.reinjections.front_mut() {
            range.start = range.start.max(self.acknowledged);
            if range.start < range.end {
                break;
            }
            self.reinjections.pop_front();
        }
    }

    /// Starts the connection's timer if something is unacknowledged that no subflow will
    /// retransmit.
    #[inline]
    pub(super) fn arm_retry(&mut self, connection: &Connection, now: Instant) {
        let unacknowledged =
            self.acknowledged < connection.outgoing.sent + u64::from(self.fin_sent);
        let orphaned = unacknowledged
            && self.reinjections.is_empty()
            && self
                .contexts
                .iter()
                .all(|context| context.stalls > 0 || context.sent.lowest().is_none())
            && self.contexts.iter().any(SubflowContext::is_usable);
        if !orphaned {
            self.retry_at = Instant::NEVER;
        } else if self.retry_at == Instant::NEVER {
            self.retry_at = now + connection.subflows[self.latest].backed_off_rto(self.retries);
        }
    }

    #[inline]
    pub(in crate::connection) fn deadline(&self, connection: &Connection) -> Instant {
        self.subflows_deadline(connection).min(self.retry_at).min(self.give_up_at(connection))
    }

    pub(in crate::connection) fn handle_timeout(
        &mut self,
        connection: &mut Connection,
        now: Instant,
    ) {
        for index in 0..self.contexts.len() {
            let subflow = &mut connection.subflows[index];
            let timeouts = subflow.counters().timeouts;
            let mut control =
                connection.congestion.control(now, index, &connection.config, self.acknowledged);
            subflow.handle_timeout(&mut control, true);
            let is_due = now >= self.contexts[index].retry_at;
            match self.contexts[index].stage {
                Stage::Probing if is_due => self.probe_removed(connection, now, index),
                Stage::Probing => {}
                _ if is_due || subflow.counters().timeouts > timeouts => {
                    self.on_stall(connection, now, index);
                }
                _ => {}
            }
            self.on_subflow_changed(connection, index);
        }
        if now >= self.give_up_at(connection) {
            let was_reset = self.handover_deadline(connection).is_some();
            self.fast_close(connection, if was_reset { Failure::Reset } else { Failure::TimedOut });
        } else if now >= self.retry_at {
            self.retry(connection, now);
        }
    }

    /// The link is back, so the timers that have backed off are due.
    pub(in crate::connection) fn resume(&mut self, now: Instant) {
        if self.retries > 0 && self.retry_at != Instant::NEVER {
            (self.retry_at, self.retries) = (now, 0);
        }
    }

    pub(in crate::connection) fn is_repeating_fin(&self) -> bool {
        self.fin_due && self.retries > 0
    }

    /// Data or a join's third segment has timed out on subflow `index`.
    fn on_stall(&mut self, connection: &mut Connection, now: Instant, index: usize) {
        let context = &mut self.contexts[index];
        context.stalls += 1;
        let (stage, stalls) = (context.stage, context.stalls);
        let subflow = &mut connection.subflows[index];
        if stage == Stage::Confirming && stalls > MAX_STALLS {
            self.reset_subflow(subflow, index, ResetReason::PoorPerformance);
        } else if stage == Stage::Confirming {
            subflow.request_ack();
            self.contexts[index].retry_at = now + subflow.backed_off_rto(stalls);
        } else if self.contexts.iter().any(SubflowContext::is_usable) {
            self.reinject(index);
            if stalls > MAX_STALLS {
                // An idle subflow may be dead too, or given up by the peer, so it must answer first.
                self.has_stale_subflow = true;
                let others = self.contexts.iter().zip(&mut connection.subflows);
                others
                    .filter(|(context, _)| context.is_usable())
                    .for_each(|(_, it)| it.request_probe());
            }
        }
    }

    /// An acknowledgment has come on subflow `index`, so its path works in both directions.
    #[cold]
    pub(super) fn close_stale_subflows(&mut self, connection: &mut Connection, index: usize) {
        if !self.contexts[index].is_usable() {
            return;
        }
        self.has_stale_subflow = false;
        for other in 0..self.contexts.len() {
            if self.contexts[other].stage == Stage::Ready
                && self.contexts[other].stalls > MAX_STALLS
            {
                self.reset_subflow(
                    &mut connection.subflows[other],
                    other,
                    ResetReason::PoorPerformance,
                );
                self.on_subflow_changed(connection, other);
            }
        }
        self.wake_all();
    }

    /// The stream's oldest data, or its DATA_FIN, has had no data ACK for a timeout.
    fn retry(&mut self, connection: &mut Connection, now: Instant) {
        if self.retries == 0 {
            self.retrying_since = now;
        }
        (self.retry_at, self.retries) = (Instant::NEVER, self.retries + 1);
        let stripped =
            |index: &usize| self.contexts[*index].stripped && !self.contexts[*index].is_closed();
        let suspect = (0..self.contexts.len()).find(stripped);
        if let Some(index) = suspect {
            self.on_options_lost(connection, index);
            self.on_subflow_changed(connection, index);
        } else if self.acknowledged < connection.outgoing.sent {
            let end = connection.outgoing.sent.min(self.acknowledged + u64::from(Segment::MAX_LEN));
            self.reinjections.push_back(self.acknowledged..end);
        } else {
            // The subflow that carried the last one may be dead.
            let count = self.contexts.len();
            let mut others = (1..=count).map(|step| (self.latest + step) % count);
            let ready = others.find(|index| self.contexts[*index].stage == Stage::Ready);
            (self.latest, self.fin_due) = (ready.unwrap_or(self.latest), true);
            // A peer that has fallen back ignores a DATA_FIN, and silence may as well be an outage.
            if !self.confirmed {
                connection.subflows[self.latest].request_probe();
            }
        }
    }

    /// Subflows time out by themselves. This is for waits that none of them knows of.
    #[inline]
    fn give_up_at(&self, connection: &Connection) -> Instant {
        let config = &connection.config;
        if self.failure.is_some() || self.is_finished(connection) {
            Instant::NEVER
        } else if let Some(deadline) = self.handover_deadline(connection) {
            deadline
        } else if self.retries > 0 {
            self.retrying_since + config.user_timeout.into()
        } else if self.is_abandoned(connection) {
            let last_heard = connection.subflows.iter().map(|subflow| subflow.last_heard()).max();
            last_heard.unwrap_or(Instant::NEVER) + config.time_wait.into()
        } else {
            Instant::NEVER
        }
    }
}
