//! Which data is lost, by the chosen method, and the timers that stand in for missing ACKs.

use std::num::NonZeroU64;

use longhaul_cc::{Instant, LossDetection, Phase, Span};

use super::episode::Flight;
use super::rack::Losses;
use super::sack_checks::PeerSack;
use super::tail_probe::TailProbe;
use super::{ForcedTx, Recovery};
use crate::Counters;
use crate::subflow::Control;

/// DupThresh (RFC 5681, 3.2).
pub(super) const DUP_THRESH: u32 = 3;
/// The least time that a receiver gets to acknowledge what it SACKed, as in Linux.
const MIN_RENEGING_DELAY: Span = Span::from_millis(10);

impl Recovery {
    /// Marks what is lost by now, and starts a recovery if that calls for one. `advanced` says that
    /// SND.UNA just moved. Returns whether anything was newly lost.
    #[inline]
    pub(super) fn detect_losses(
        &mut self,
        control: &mut Control<'_>,
        flight: Flight,
        advanced: bool,
        counters: &mut Counters,
    ) -> bool {
        let undisturbed = self.board.sacked() == 0
            && self.dupacks.count == 0
            && self.board.loss_frontier() <= self.snd_una()
            && self.board.retransmitted() == 0
            && !self.episode.is_repairing();
        if undisturbed {
            (self.rack.deadline, self.rack.segments_sacked) = (Instant::NEVER, 0);
            return false;
        }
        let losses = match self.method() {
            LossDetection::RackTlp => {
                let window = self.reordering_window();
                self.rack.detect(control.now, window, &mut self.board, &mut self.log)
            }
            LossDetection::Sack => Losses { bytes: self.detect_by_sacks(), retransmission: 0 },
            _ => Losses { bytes: self.detect_by_dupacks(advanced), retransmission: 0 },
        };
        self.add_lost(losses.bytes);

        if self.episode.is_repairing() {
            if losses.retransmission >= self.episode.first_tag {
                self.on_loss(control, flight, true, counters);
            }
        } else if losses.bytes > 0 || self.board.loss_frontier() > self.snd_una() {
            // The second case is data sent during the last recovery, and lost before it ended.
            self.on_loss(control, flight, false, counters);
        }
        losses.bytes > 0
    }

    fn reordering_window(&self) -> Span {
        // Segments that were SACKed during the last recovery are known only by their bytes.
        let suspicious = self.episode.is_repairing()
            || u32::from(self.rack.segments_sacked) >= DUP_THRESH
            || self.board.sacked() >= u64::from(DUP_THRESH) * self.mss;
        self.rack.reordering_window(&self.rtt, suspicious)
    }

    /// RFC 6675, 4 and 5.
    fn detect_by_sacks(&mut self) -> u64 {
        let mut boundary = self.board.duplicate_threshold_boundary(DUP_THRESH, self.mss);
        if self.dupacks.count >= DUP_THRESH && !self.episode.is_repairing() {
            boundary = boundary.max(self.head_end().min(self.board.highest_sacked()));
        }
        self.board.mark_lost_below(boundary) + self.detect_lost_retransmissions()
    }

    /// Beyond RFC 6675, as Linux before RACK: in fast recovery a retransmission is lost once new
    /// data that followed it is SACKed, or DupThresh segments of it on a path that reorders. As
    /// there, and against RFC 5681, 4.3, that causes no second reduction.
    fn detect_lost_retransmissions(&mut self) -> u64 {
        if self.episode.phase != Phase::Recovery {
            return 0;
        }
        let tolerated = if self.rack.reordering_seen { DUP_THRESH - 1 } else { 0 };
        let passed = self.board.highest_sacked().saturating_sub(u64::from(tolerated) * self.mss);
        self.rack.detect_overtaken(passed, &mut self.board, &mut self.log)
    }

    /// RFC 5681, 3.2 and RFC 6582, 3.2.
    fn detect_by_dupacks(&mut self, advanced: bool) -> u64 {
        let head_is_lost = match self.episode.phase {
            Phase::Timeout => false,
            _ if self.takes_partial_acks() => advanced,
            // Needless retransmissions after a timeout cause duplicates too (RFC 6582, 4).
            _ => self.dupacks.count >= DUP_THRESH && self.snd_una() >= self.ignore_dupacks_below,
        };
        if !head_is_lost {
            return 0;
        }
        self.forced = Some(ForcedTx::FirstLost);
        self.dupacks.horizon = NonZeroU64::new(self.snd_nxt());
        self.board.mark_lost_below(self.head_end())
    }

    /// Whether an ACK short of the recovery point shows a hole. In a recovery that a tail-loss
    /// probe's verdict began, nothing need be missing.
    #[inline]
    fn takes_partial_acks(&self) -> bool {
        self.episode.phase == Phase::Recovery
            && (self.dupacks.horizon.is_some() || !self.uses_sack())
    }

    #[inline]
    pub(in crate::subflow) fn deadline(&self) -> Instant {
        self.rto_at.min(self.rack.deadline).min(self.probe.deadline)
    }

    /// Restarts the retransmission timer (RFC 6298, 5.2 and 5.3).
    #[inline]
    pub(super) fn restart_rto(&mut self, now: Instant) {
        if self.board.head_is_sacked() {
            // The receiver has reneged, unless it is acknowledging its queue in pieces.
            self.rto_at = now + (self.rtt.srtt.unwrap_or_default() / 2).max(MIN_RENEGING_DELAY);
        } else if !self.is_impatient() {
            self.rto_at = if self.is_idle() { Instant::NEVER } else { now + self.rtt.rto() };
        }
    }

    /// NewReno repairs one loss in a round trip. Only its first partial ACK restarts the timer, so
    /// that a timeout takes over when the losses are many (RFC 6582, 3.2).
    #[inline]
    fn is_impatient(&self) -> bool {
        self.takes_partial_acks()
            && self.method() == LossDetection::NewReno
            && self.episode.advances > 1
            && Some(self.snd_una()) < self.episode.recovery_point
    }

    /// RFC 8985, 7.2. Without `restart`, a timer that may go on running is left alone.
    #[inline]
    pub(super) fn schedule_probe(&mut self, now: Instant, restart: bool) {
        let allowed = self.detection == LossDetection::RackTlp
            && !self.is_idle()
            && !self.episode.is_repairing()
            && self.board.sacked() == 0
            && self.probe.outstanding.is_none()
            && self.sampled_since_probe;
        if !allowed {
            self.probe.deadline = Instant::NEVER;
        } else if restart {
            let lone_segment = self.outstanding() <= self.mss && self.log.bursts() == 1;
            let timeout = TailProbe::timeout(self.rtt.srtt, lone_segment);
            self.probe.deadline = self.rto_at.min(now + timeout);
        }
    }

    pub(in crate::subflow) fn on_timer(
        &mut self,
        control: &mut Control<'_>,
        counters: &mut Counters,
    ) {
        let (now, flight) = (control.now, self.flight(control));
        if now >= self.rack.deadline {
            self.detect_losses(control, flight, false, counters);
            self.allow_lost_to_leave(control);
        }
        if now >= self.probe.deadline {
            self.probe.deadline = Instant::NEVER;
            self.forced = Some(ForcedTx::TailProbe);
            self.restart_rto(now);
        }
        if now >= self.rto_at {
            self.on_timeout(control, flight, counters);
        }
        self.publish(control);
    }

    /// Losses that a timer finds come with no acknowledgment to clock their repair.
    fn allow_lost_to_leave(&mut self, control: &Control<'_>) {
        let in_flight = self.in_flight();
        if let Some(prr) = &mut self.episode.prr {
            prr.limit = (in_flight + self.mss).min(control.cwnd()).min(prr.limit);
        }
    }

    /// RFC 6298, 5.4 to 5.6.
    fn on_timeout(&mut self, control: &mut Control<'_>, flight: Flight, counters: &mut Counters) {
        counters.timeouts += 1;
        self.dupacks.clear();
        self.ignore_dupacks_below = self.snd_nxt() + 1;
        if self.peer_sack == PeerSack::Works {
            // The route may have changed to one that strips the blocks.
            self.peer_sack = PeerSack::Unproven;
        }
        let lost_before = self.board.lost();
        if self.board.head_is_sacked() {
            // The receiver has discarded what it SACKed (RFC 2018, 8).
            self.board.renege();
        } else if self.method() == LossDetection::RackTlp {
            let window = self.reordering_window();
            self.rack.detect_at_timeout(control.now, window, &mut self.board, &mut self.log);
            self.board.mark_lost_below(self.head_end());
        } else {
            self.board.mark_all_lost();
        }
        self.add_lost(self.board.lost().saturating_sub(lost_before));
        self.reduce_at_timeout(control, flight, counters);
        self.forced = Some(ForcedTx::Head);
        self.rtt.back_off();
        self.restart_rto(control.now);
    }
}
