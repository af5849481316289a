//! Skipping the subflows that cannot have anything to do.
//!
//! A segment changes one subflow, but the scheduler and the timers must consider all. So a subflow
//! that had nothing to send caches why it is blocked, which holds until it next changes.

use longhaul_cc::{Flow, Instant, MAX_SUBFLOWS};

use super::Multipath;
use crate::connection::Connection;
use crate::subflow::{Blocked, BlockedOn};

/// The send backlog: what the stream has for its subflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Backlog {
    Empty,
    /// More than any segment holds, and only new data.
    Bulk,
    /// Anything else, the close included.
    Other,
}

impl Multipath {
    #[inline]
    fn backlog(&self, connection: &Connection) -> Backlog {
        if !self.reinjections.is_empty() || self.peer_fin.is_some() {
            return Backlog::Other;
        }
        match connection.outgoing.written - connection.outgoing.sent {
            0 => Backlog::Empty,
            unsent if unsent >= u64::from(u16::MAX) => Backlog::Bulk,
            _ => Backlog::Other,
        }
    }

    /// A bit for each subflow that might send something if it were polled.
    #[inline]
    pub(super) fn unblocked(&self, connection: &Connection, now: Instant) -> u32 {
        const { assert!(MAX_SUBFLOWS <= u32::BITS as usize) };
        self.check_blocked(connection);
        let (backlog, receive_window) = (self.backlog(connection), connection.incoming.window());
        let holds = |blocked: &Blocked, flow: &Flow| {
            now < blocked.deadline
                && receive_window < blocked.window_update_threshold
                && match blocked.reason {
                    BlockedOn::Data => backlog == Backlog::Empty,
                    BlockedOn::Congestion { cwnd } => {
                        backlog == Backlog::Bulk && cwnd == flow.window
                    }
                }
        };
        let subflows = self.blocked.iter().zip(&connection.congestion.flows).rev();
        subflows.fold(0, |unblocked, (blocked, flow)| {
            unblocked << 1
                | u32::from(!blocked.as_ref().is_some_and(|blocked| holds(blocked, flow)))
        })
    }

    /// Subflow `index` was just polled and had nothing to send.
    #[inline]
    pub(super) fn mark_blocked(&mut self, connection: &Connection, index: usize) {
        let flow = &connection.congestion.flows[index];
        self.blocked[index] = self.blocked_state(connection, index, flow.window);
    }

    /// Must follow any change to subflows other than by their own segments.
    pub(in crate::connection) fn wake_all(&mut self) {
        self.blocked.clear();
        self.blocked.resize(self.contexts.len(), None);
    }

    /// The earliest timer of any subflow.
    #[inline]
    pub(super) fn subflows_deadline(&self, connection: &Connection) -> Instant {
        self.check_blocked(connection);
        let deadline = |(index, blocked): (usize, &Option<Blocked>)| match blocked {
            Some(blocked) => blocked.deadline,
            None => (connection.subflows[index].deadline(&connection.config, true))
                .min(self.contexts[index].retry_at),
        };
        self.blocked.iter().enumerate().map(deadline).fold(Instant::NEVER, Instant::min)
    }

    /// In debug builds, checks that every cached state still holds.
    #[inline]
    fn check_blocked(&self, connection: &Connection) {
        if !cfg!(debug_assertions) {
            return;
        }
        for (index, blocked) in self.blocked.iter().enumerate() {
            let cwnd = match blocked {
                None => continue,
                Some(Blocked { reason: BlockedOn::Congestion { cwnd }, .. }) => *cwnd,
                Some(_) => 0.0,
            };
            let actual = self.blocked_state(connection, index, cwnd);
            assert_eq!(actual, *blocked, "subflow {index} changed but was not woken");
        }
    }

    #[inline]
    fn blocked_state(&self, connection: &Connection, index: usize, cwnd: f64) -> Option<Blocked> {
        let context = &self.contexts[index];
        if context.signal.is_some() || context.retry_at != Instant::NEVER {
            return None;
        }
        connection.subflows[index].blocked_state(&connection.config, cwnd)
    }
}
