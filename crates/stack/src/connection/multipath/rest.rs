//! Skipping the subflows that cannot have anything to do.
//!
//! A segment changes one subflow, but the scheduler and the timers must consider all. So a subflow
//! that gave nothing at its last turn leaves a note of why, which holds until it is next touched.

use longhaul_cc::{Flow, Instant, MAX_SUBFLOWS};

use super::Multipath;
use crate::connection::Connection;
use crate::subflow::{Rest, Wait};

/// What the stream has for its subflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Supply {
    Nothing,
    /// More than any segment holds, and only new data.
    Plenty,
    /// Anything else, the close included.
    Other,
}

impl Multipath {
    #[inline]
    fn supply(&self, connection: &Connection) -> Supply {
        if !self.reinjections.is_empty() || self.peer_fin.is_some() {
            return Supply::Other;
        }
        match connection.outgoing.written - connection.outgoing.sent {
            0 => Supply::Nothing,
            unsent if unsent >= u64::from(u16::MAX) => Supply::Plenty,
            _ => Supply::Other,
        }
    }

    /// A bit for each subflow that might give something if it had its turn.
    #[inline]
    pub(super) fn awake(&self, connection: &Connection, now: Instant) -> u32 {
        const { assert!(MAX_SUBFLOWS <= u32::BITS as usize) };
        self.check_rests(connection);
        let (supply, receive_window) = (self.supply(connection), connection.incoming.window());
        let holds = |rest: &Rest, flow: &Flow| {
            now < rest.deadline
                && receive_window < rest.window_to_announce
                && match rest.wait {
                    Wait::Data => supply == Supply::Nothing,
                    Wait::Congestion { window } => {
                        supply == Supply::Plenty && window == flow.window
                    }
                }
        };
        let subflows = self.rests.iter().zip(&connection.congestion.flows).rev();
        subflows.fold(0, |awake, (rest, flow)| {
            awake << 1 | u32::from(!rest.as_ref().is_some_and(|rest| holds(rest, flow)))
        })
    }

    /// Subflow `index` has just given nothing.
    #[inline]
    pub(super) fn let_rest(&mut self, connection: &Connection, index: usize) {
        let flow = &connection.congestion.flows[index];
        self.rests[index] = self.rest(connection, index, flow.window);
    }

    /// Must follow any change to subflows other than by their own segments.
    pub(in crate::connection) fn wake_all(&mut self) {
        self.rests.clear();
        self.rests.resize(self.lanes.len(), None);
    }

    /// The earliest timer of any subflow.
    #[inline]
    pub(super) fn lanes_deadline(&self, connection: &Connection) -> Instant {
        self.check_rests(connection);
        let deadline = |(index, rest): (usize, &Option<Rest>)| match rest {
            Some(rest) => rest.deadline,
            None => (connection.subflows[index].deadline(&connection.config, true))
                .min(self.lanes[index].retry_at),
        };
        self.rests.iter().enumerate().map(deadline).fold(Instant::NEVER, Instant::min)
    }

    /// In debug builds, checks that every note still holds.
    #[inline]
    fn check_rests(&self, connection: &Connection) {
        if !cfg!(debug_assertions) {
            return;
        }
        for (index, rest) in self.rests.iter().enumerate() {
            let window = match rest {
                None => continue,
                Some(Rest { wait: Wait::Congestion { window }, .. }) => *window,
                Some(_) => 0.0,
            };
            let actual = self.rest(connection, index, window);
            assert_eq!(actual, *rest, "subflow {index} changed but was not woken");
        }
    }

    #[inline]
    fn rest(&self, connection: &Connection, index: usize, window: f64) -> Option<Rest> {
        let lane = &self.lanes[index];
        if lane.signal.is_some() || lane.retry_at != Instant::NEVER {
            return None;
        }
        connection.subflows[index].rest(&connection.config, window)
    }
}
