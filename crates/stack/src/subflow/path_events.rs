//! ICMP errors (RFC 5927) and link events.

use longhaul_cc::Instant;

use super::{Control, Subflow};
use crate::info::PathReport;
use crate::{Failure, PathError, State};

impl Subflow {
    /// Takes an ICMP error that quotes `seq`. Returns false if no such segment is in flight, so
    /// that the message is stale or forged (RFC 5927, 4.1).
    pub(crate) fn handle_icmp(
        &mut self,
        control: &mut Control<'_>,
        seq: u32,
        report: PathReport,
    ) -> bool {
        if !self.is_in_flight(seq) {
            return false;
        }
        match report {
            PathReport::TooBig(mtu) => self.on_too_big(control, mtu),
            // Any error ends a connect, so that the next address can be tried (RFC 5461, 4.1). Once
            // the handshake is over, every error counts as soft (RFC 5927, 5.2).
            PathReport::Error(error)
                if self.state == State::SynSent || (error.is_hard() && self.state.is_opening()) =>
            {
                self.fail(Failure::Unreachable(error));
            }
            PathReport::Error(error) => {
                self.note_path_error(error);
                if matches!(error, PathError::NetworkUnreachable | PathError::HostUnreachable)
                    && seq == self.space.number(self.recovery.snd_una())
                {
                    self.recovery.on_unreachable(control.now);
                }
            }
        }
        true
    }

    /// Remembers `error` as the likely cause of a timeout (RFC 9293, 3.9.2.2).
    pub(crate) fn note_path_error(&mut self, error: PathError) {
        self.liveness.error = Some(error);
    }

    /// What to report when the peer has been silent for too long.
    pub(super) fn timeout_failure(&self) -> Failure {
        self.liveness.error.map_or(Failure::TimedOut, Failure::Unreachable)
    }

    /// The link is back, so whatever waits for a timer that has backed off goes now.
    pub(crate) fn resume(&mut self, control: &mut Control<'_>) {
        self.liveness.error = None;
        self.recovery.rtt.end_back_off();
        if self.state.is_opening() {
            self.handshake.send = true;
        } else if self.recovery.is_stalled() {
            self.rule_out_black_hole(control);
            self.recovery.resend_all(control);
        } else if self.state != State::TimeWait {
            self.pending.probe |= self.peer_window.probes > 0 || self.liveness.keepalives > 0;
            // The peer may be waiting for an acknowledgment that was lost with the link.
            let silence = control.now - self.liveness.last_heard;
            self.receiver.ack_now |= silence < control.config.user_timeout.into();
        }
    }

    /// Whether a SYN or a probe is due again because the last had no answer. A SYN-ACK does not
    /// count: its peer may never have existed.
    pub(crate) fn is_retrying(&self, now: Instant) -> bool {
        match self.state {
            State::SynSent => self.handshake.send && self.handshake.timeouts > 0,
            _ => {
                self.pending.probe
                    && (self.liveness.keepalives > 1 || self.liveness.waiting_since < now)
            }
        }
    }

    /// Whether the SYN-ACK is due again because the last had no answer.
    pub(crate) fn is_repeating_syn_ack(&self) -> bool {
        self.state == State::SynReceived && self.handshake.send && self.handshake.timeouts > 0
    }

    fn is_in_flight(&self, seq: u32) -> bool {
        let snd_una = self.recovery.snd_una();
        let offset = self.space.offset(seq, snd_una);
        // A SYN lies just below the window, and so does a probe.
        let probing = self.peer_window.probes > 0 || self.liveness.keepalives > 0;
        let first = snd_una as i64 - i64::from(probing || self.state.is_opening());
        self.state != State::Closed && (first..self.recovery.snd_nxt() as i64).contains(&offset)
    }
}
