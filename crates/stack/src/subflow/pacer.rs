//! When a subflow's data may leave: its own pacing, the connection's, and TSO deferral.

use std::ops::Range;

use longhaul_cc::{Instant, Phase};

use super::{Control, Source, Subflow};
use crate::pacer::{self, Packets, QUANTUM, Schedule};

/// A burst of this fraction of the window is never deferred, as with Linux's `tcp_tso_win_divisor`.
const DEFERRAL_DIVISOR: u64 = 3;

/// A subflow's part in pacing.
#[derive(Debug)]
pub(super) struct Pacer {
    schedule: Schedule,
    /// When the data that is held back may leave.
    deadline: Instant,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { schedule: Schedule::default(), deadline: Instant::NEVER }
    }
}

impl Pacer {
    /// Nothing is ready, so the time that passes earns no credit.
    #[inline]
    pub(super) fn on_idle(&mut self, control: &Control<'_>) {
        self.deadline = Instant::NEVER;
        self.schedule.set_backlogged(false);
        // Old credit would let a later flight leave unpaced. One of several subflows keeps it: it has
        // waited for the others, and the connection's pacer still spaces its bursts.
        if control.congestion.flows.len() == 1 {
            self.schedule.drop_credit();
        }
    }

    /// The writer is about to refill the queue, so lost time is still to be made up for.
    #[inline]
    pub(super) fn on_writer_wait(&mut self) {
        self.deadline = Instant::NEVER;
    }

    #[inline]
    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }
}

impl Subflow {
    /// As much of `range` as may leave now. If nothing may, the pacer's deadline is set. `room` is
    /// what cwnd allows.
    #[inline(always)]
    pub(super) fn paced_range(
        &mut self,
        control: &mut Control<'_>,
        source: &impl Source,
        mut range: Range<u64>,
        room: u64,
    ) -> Option<Range<u64>> {
        self.pacer.schedule.hold_until(self.recovery.paused_until);
        let mut due = self.pacer.schedule.next_burst();
        if control.now < due && control.flow().pacing_rate.is_some() {
            // A controller's own rate may keep cwnd from ever filling.
            self.recovery.note_window_full();
        }
        if control.congestion.pacer.is_some() {
            due = due.max(self.admit_to_connection(control, source, &mut range, room));
        }
        if control.now < due {
            self.pacer.deadline = due;
            self.pacer.schedule.set_backlogged(true);
            return None;
        }
        self.pacer.deadline = Instant::NEVER;
        Some(range)
    }

    /// Cuts `range` to what the connection's pacer allows, and returns when it may leave.
    #[inline(never)]
    fn admit_to_connection(
        &mut self,
        control: &mut Control<'_>,
        source: &impl Source,
        range: &mut Range<u64>,
        room: u64,
    ) -> Instant {
        let (now, packets) = (control.now, self.packets());
        let data_end = self.sent() + source.unsent();
        let payload = range.end.min(data_end).saturating_sub(range.start);
        let Some(pacer) = control.congestion.pacer.as_mut().filter(|_| payload > 0) else {
            return now;
        };
        let new = source.unsent().min(self.usable_window(source));
        let ready = new.saturating_add(self.recovery.lost()).min(room).max(payload);
        let limit = pacer.request(now, control.config, ready, packets);
        if payload > limit {
            range.end = range.start + limit;
        }
        // Booked data is as good as in a qdisc, where it would count as in flight.
        if pacer.has_booked(room - room % packets.mss, packets) {
            self.recovery.note_window_full();
        }
        pacer.admit(now)
    }

    /// `payload` bytes leave, paced at `rate`.
    #[inline(always)]
    pub(super) fn pace(&mut self, control: &mut Control<'_>, payload: u64, rate: Option<f64>) {
        let Control { now, config, index, .. } = *control;
        if let Some(rate) = rate {
            self.pacer.schedule.on_send(now, pacer::duration(payload, rate), control.flow());
        }
        if let Some(pacer) = &mut control.congestion.pacer {
            pacer.on_send(now, config, (&control.congestion.flows, index), payload, self.packets());
        }
    }

    /// Whether new data should wait until the windows allow a full burst of at most `largest` bytes.
    /// If so, the pacer's deadline is set.
    ///
    /// The conditions are those of Linux's `tcp_tso_should_defer`. Linux has no timer, and so defers
    /// only if it expects an ACK within a millisecond; here a timer ends the wait by then.
    #[inline(never)]
    pub(super) fn defers(
        &mut self,
        control: &Control<'_>,
        source: &impl Source,
        room: u64,
        largest: u64,
    ) -> bool {
        let (flow, mss, usable) = (control.flow(), self.mss(), self.usable_window(source));
        let full = pacer::burst_limit(pacer::rate(flow, true), mss).min(largest);
        let window = control.cwnd().min(self.peer_window.size);
        let enough = (full - full % mss).min(window / DEFERRAL_DIVISOR).min(source.unsent());
        let until = self.recovery.last_sent_at() + QUANTUM;
        let defers = (mss..enough).contains(&room.min(usable))
            && control.now < until
            && matches!(flow.phase, Phase::Open | Phase::EcnReduction)
            && !self.recovery.is_idle()
            && until != Instant::NEVER;
        if defers {
            if room <= usable {
                self.recovery.note_window_full();
            }
            self.pacer.on_idle(control);
            self.pacer.deadline = until;
        }
        defers
    }

    pub(crate) fn packets(&self) -> Packets {
        let headers = u64::from(self.headers_len()) + u64::from(self.data_options_len());
        Packets { mss: self.mss(), headers }
    }
}
