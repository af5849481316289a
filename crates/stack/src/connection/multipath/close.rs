//! DATA_FIN, the subflows' own FINs, and resets (RFC 8684, 3.3.3, 3.5 and 3.6).

use longhaul_cc::Instant;

use super::Multipath;
use super::subflow_context::Stage;
use crate::connection::Connection;
use crate::mptcp::{MptcpOption, ResetReason};
use crate::subflow::Subflow;
use crate::{Failure, State};

impl Multipath {
    #[inline]
    pub(in crate::connection) fn is_receive_finished(&self) -> bool {
        self.peer_fin == Some(self.reassembly.next())
    }

    #[inline]
    pub(in crate::connection) fn is_send_finished(&self, connection: &Connection) -> bool {
        self.acknowledged > connection.outgoing.written
    }

    #[inline]
    pub(super) fn is_finished(&self, connection: &Connection) -> bool {
        self.is_receive_finished() && self.is_send_finished(connection)
    }

    /// The states of RFC 8684, appendix D. TIME-WAIT lasts while any subflow is still closing.
    #[inline]
    pub(in crate::connection) fn state(&self, connection: &Connection) -> State {
        let first = &self.contexts[0];
        if self.failure.is_some() {
            return State::Closed;
        } else if first.stage == Stage::Opening && first.join.is_none() {
            return connection.subflows[0].state();
        }
        match (self.fin_sent, self.is_send_finished(connection), self.is_receive_finished()) {
            (false, _, false) => State::Established,
            (false, _, true) => State::CloseWait,
            (true, false, false) => State::FinWait1,
            (true, false, true) => State::Closing,
            (true, true, false) => State::FinWait2,
            _ if self.contexts.iter().all(|context| context.is_closed()) => State::Closed,
            _ => State::TimeWait,
        }
    }

    /// Subflows close when the stream has in both directions. One that the peer closes earlier
    /// follows suit, unless it is the last that could carry data.
    #[inline]
    pub(super) fn should_close(&self, connection: &Connection, index: usize) -> bool {
        self.is_finished(connection)
            || (connection.subflows[index].is_receive_finished() && self.peer_can_send(connection))
    }

    fn peer_can_send(&self, connection: &Connection) -> bool {
        (self.contexts.iter().zip(&connection.subflows)).any(|(context, subflow)| {
            context.stage == Stage::Ready && !subflow.is_receive_finished()
        })
    }

    /// Whether we wait for a DATA_FIN that nobody wants, or that has no subflow left to come by.
    #[inline]
    pub(super) fn is_abandoned(&self, connection: &Connection) -> bool {
        let unwanted = connection.released && self.is_send_finished(connection);
        let cut_off = connection.subflows[self.latest].is_receive_finished()
            && !self.peer_can_send(connection);
        (unwanted || cut_off) && !self.is_receive_finished()
    }

    /// Resets one subflow. The connection goes on if it has another.
    pub(super) fn reset_subflow(
        &mut self,
        subflow: &mut Subflow,
        index: usize,
        reason: ResetReason,
    ) {
        subflow.refuse();
        self.contexts[index].signal = Some(MptcpOption::from(reason).into());
    }

    pub(super) fn on_last_subflow_closed(&mut self, connection: &mut Connection, index: usize) {
        if self.awaits_join() {
            return;
        }
        // If this end is about to reset it, the peer need not wait for a join.
        if self.contexts[index].stage == Stage::Closed && !self.is_finished(connection) {
            MptcpOption::FastClose { key: self.remote.value }
                .encode(self.contexts[index].signal.get_or_insert_default());
        }
        let failure = match connection.subflows[index].failure() {
            _ if self.handover_deadline(connection).is_some() => Failure::Reset,
            Some(Failure::Aborted) => Failure::Interference,
            other => other.unwrap_or(Failure::Reset),
        };
        self.fail(connection, failure);
    }

    /// Resets every subflow, and tells the peer that the connection is gone with them.
    pub(in crate::connection) fn fast_close(
        &mut self,
        connection: &mut Connection,
        failure: Failure,
    ) {
        let option = MptcpOption::FastClose { key: self.remote.value };
        for context in self.contexts.iter_mut().filter(|context| context.stage == Stage::Ready) {
            context.signal = Some(option.into());
        }
        self.fail(connection, failure);
    }

    /// Ends the connection, which is no failure if both streams were complete.
    pub(super) fn fail(&mut self, connection: &mut Connection, failure: Failure) {
        if !self.is_finished(connection) {
            self.failure.get_or_insert(failure);
        }
        connection.subflows.iter_mut().for_each(Subflow::abort);
        for context in self.contexts.iter_mut().filter(|context| !context.is_closed()) {
            (context.stage, context.retry_at) = (Stage::Closed, Instant::NEVER);
        }
        self.retry_at = Instant::NEVER;
        self.wake_all();
    }
}
