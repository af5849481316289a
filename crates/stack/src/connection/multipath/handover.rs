//! Break before make: a reset ends one subflow, and even the last may be replaced (RFC 8684, 3.5).

use longhaul_cc::Instant;

use super::Multipath;
use super::subflow_context::Stage;
use crate::connection::Connection;
use crate::mptcp::MptcpOption;
use crate::{Failure, Header, State};

#[derive(Debug, Default)]
pub(super) struct Handover {
    /// Since when no subflow has been able to carry data.
    since: Option<Instant>,
    /// A client has yet to open the join that takes over.
    join_due: bool,
    /// How much both streams had delivered at the client's last such join.
    progress: Option<u64>,
    /// A reset with MP_FASTCLOSE was in the window, but not exact. The one that answers our
    /// challenge will have no option.
    peer_is_closing: bool,
}

impl Multipath {
    /// A reset has come on subflow `index`, which was open and has now judged it. Its options count
    /// only if it passed (RFC 8684, 3; RFC 5961, 3.2).
    #[cold]
    pub(super) fn on_reset(
        &mut self,
        connection: &mut Connection,
        now: Instant,
        index: usize,
        header: &Header,
    ) {
        let subflow = &connection.subflows[index];
        let accepted = subflow.state() == State::Closed;
        let fast_close = MptcpOption::FastClose { key: self.local.value };
        self.handover.peer_is_closing |= (accepted || subflow.is_in_window(header))
            && header.mptcp.iter().any(|option| option == fast_close);
        if accepted && self.handover.peer_is_closing && self.contexts[0].stage != Stage::Opening {
            self.fail(connection, Failure::Reset);
        } else if accepted && self.is_last_subflow(index) && self.may_replace(connection, header) {
            self.can_fall_back = false;
            self.handover.since = Some(now);
            (self.handover.join_due, self.handover.progress) = (self.client, Some(self.progress()));
        }
    }

    fn is_last_subflow(&self, index: usize) -> bool {
        let mut ready =
            (0..self.contexts.len()).filter(|i| self.contexts[*i].stage == Stage::Ready);
        ready.next() == Some(index) && ready.next().is_none()
    }

    fn progress(&self) -> u64 {
        self.acknowledged + self.reassembly.next()
    }

    /// Whether a join can be expected to follow `reset`. Linux neither makes nor takes one once it
    /// has no subflow and either stream has ended.
    fn may_replace(&self, connection: &Connection, reset: &Header) -> bool {
        if self.state(connection) != State::Established || self.is_falling_back() {
            return false;
        } else if !self.client {
            return self.confirmed || !reset.mptcp.is_empty();
        }
        // We have only the one path (RFC 8684, 3.6).
        let is_permanent = |option| matches!(option, MptcpOption::Reset { transient: false, .. });
        self.joins_allowed
            && self.confirmed
            && !reset.mptcp.iter().any(is_permanent)
            && self.handover.progress != Some(self.progress())
    }

    /// During a handover, whether a client should open its join now.
    #[inline]
    pub(super) fn wants_replacement(&self) -> Option<bool> {
        self.handover.since.map(|_| self.handover.join_due)
    }

    pub(super) fn on_join_opened(&mut self) {
        if std::mem::take(&mut self.handover.join_due) {
            // It stands in for the first subflow. Others follow, but for those that were refused.
            self.joins_opened = self.joins_failed();
        } else {
            self.joins_opened += 1;
        }
    }

    /// Subflow `index` may carry data from now on.
    pub(super) fn on_ready(&mut self, index: usize) {
        let context = &mut self.contexts[index];
        (context.stage, context.retry_at, context.stalls) = (Stage::Ready, Instant::NEVER, 0);
        if self.handover.since.take().is_some() {
            (self.latest, self.handover.join_due) = (index, false);
            (self.retry_at, self.retries) = (Instant::NEVER, 0);
        }
    }

    /// With no subflow ready, whether one may yet be. A client knows when its join has failed.
    pub(super) fn awaits_join(&self) -> bool {
        let is_joining = || self.contexts.iter().any(|context| !context.is_closed());
        self.handover.since.is_some() && (!self.client || self.handover.join_due || is_joining())
    }

    /// When the wait for a join ends.
    #[inline]
    pub(super) fn handover_deadline(&self, connection: &Connection) -> Option<Instant> {
        let config = &connection.config;
        Some(self.handover.since? + config.time_wait.min(config.user_timeout).into())
    }
}
