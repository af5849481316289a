//! The path of one ACK: scoreboard, samples, undo, loss detection, controller, timers.

use std::ops::Range;

use longhaul_cc::{Ack, Instant, LossDetection, Phase, Response};
use longhaul_sack::AckSummary;

use super::Recovery;
use super::delivery::TxState;
use super::detection::DUP_THRESH;
use super::prr::Progress;
use super::send_log::{Hint, Order};
use crate::Counters;
use crate::subflow::Control;
use crate::subflow::timestamps::predates;

/// Holes allowed beyond one for each segment outstanding.
const SPARE_HOLES: u64 = 256;

/// An acceptable acknowledgment, in offsets.
#[derive(Debug)]
pub(in crate::subflow) struct Acknowledgment<'a> {
    pub(in crate::subflow) cumulative: u64,
    pub(in crate::subflow) blocks: &'a [Range<u64>],
    /// It is a duplicate in the sense of RFC 5681, 2.
    pub(in crate::subflow) duplicate: bool,
    /// When the timestamp that it echoes was sent.
    pub(in crate::subflow) echoed: Option<Instant>,
    pub(in crate::subflow) peer_timestamp: Option<u32>,
}

/// The latest-sent data that one acknowledgment delivered.
#[derive(Debug, Default)]
struct Newest {
    /// The highest end of data that was sent once; zero if there was none.
    original_end: u64,
    /// The highest tag of retransmitted data, its end, and whether it filled the first hole.
    retransmission: Option<(u64, u64, bool)>,
}

impl Recovery {
    /// `marks` reads the ACK's ECN feedback, given the bytes that it delivered.
    #[inline]
    pub(in crate::subflow) fn on_ack(
        &mut self,
        control: &mut Control<'_>,
        ack: &Acknowledgment<'_>,
        marks: impl FnOnce(u64) -> Option<u64>,
        counters: &mut Counters,
    ) {
        let (now, flight) = (control.now, self.flight(control));
        let (summary, newest) = self.update_scoreboard(ack);
        let advanced = summary.acknowledged > 0;
        if ack.duplicate || !ack.blocks.is_empty() {
            self.judge_peer_sack(ack, &summary);
        }

        let mut event = Ack::default();
        event.acknowledged = summary.acknowledged;
        event.delivered = self.count_delivered(ack, &summary);
        let marked = marks(event.delivered);
        let ece = marked.is_some();
        if event.delivered > 0 {
            self.delivery.add(now, event.delivered);
            self.take_samples(control, ack, &newest, &mut event);
        }
        if advanced {
            self.log.acknowledge(self.snd_una());
            self.episode.advances += 1;
            self.restart_rto(now);
        }

        self.try_undo(control, ack, &summary, ece, counters);
        let phase_before = self.episode.phase;
        if advanced && phase_before != Phase::Open && self.is_episode_over() {
            self.end_episode(control);
        }
        if self.probe.repaired_loss(ack, &summary) {
            self.on_loss(control, flight, false, counters);
            self.undo = None;
        }
        let newly_lost = self.detect_losses(control, flight, advanced, counters);
        if ece {
            self.on_ece(control, flight, counters);
        }
        if self.is_idle() && self.episode.phase != Phase::Open {
            // The episode that just began has no data to wait for.
            self.end_episode(control);
        }

        self.publish(control);
        if event.delivered > 0 {
            event.marked = marked.unwrap_or(0);
            event.lost = std::mem::take(&mut self.unreported_lost);
            event.peer_timestamp = ack.peer_timestamp;
            event.window_limited = flight.window_limited;
            event.may_grow = flight.window_limited
                && (advanced || self.grows_on_sacks())
                && self.allows_growth(control, phase_before, ece);
            control.notify(|controller, flow| controller.on_ack(flow, &event));

            let in_flight = self.in_flight();
            if let Some(prr) = &mut self.episode.prr {
                let safe = advanced && !newly_lost;
                let progress = Progress { delivered: event.delivered, in_flight, safe };
                prr.on_ack(progress, control.cwnd(), self.mss);
            }
        }
        self.schedule_probe(now, advanced);
    }

    #[inline]
    fn update_scoreboard(&mut self, ack: &Acknowledgment<'_>) -> (AckSummary, Newest) {
        if !ack.blocks.is_empty() {
            self.board.set_hole_limit((SPARE_HOLES + self.outstanding() / self.mss) as usize);
        }
        let (snd_una, highest) = (self.snd_una(), self.board.highest_sacked());
        let counts_segments =
            !ack.blocks.is_empty() && !self.rack.reordering_seen && !self.episode.is_repairing();
        let mut newest = Newest::default();
        let summary = self.board.on_ack(ack.cumulative, ack.blocks, |piece| {
            let Range { start, end } = piece.range;
            match piece.retransmission {
                Some(tag) => {
                    let found = Some((tag, end, start == snd_una));
                    newest.retransmission = newest.retransmission.max(found);
                }
                None => {
                    newest.original_end = newest.original_end.max(end);
                    // RFC 8985, 6.2, step 3.
                    self.rack.reordering_seen |= end < highest;
                }
            }
            if counts_segments && start > ack.cumulative {
                let wanted = DUP_THRESH - u32::from(self.rack.segments_sacked);
                let found = self.log.segments(start..end, self.mss, wanted.into());
                self.rack.segments_sacked += found as u8;
            }
        });
        (summary, newest)
    }

    /// DeliveredData (RFC 9937, 6.2).
    #[inline]
    fn count_delivered(&mut self, ack: &Acknowledgment<'_>, summary: &AckSummary) -> u64 {
        if self.relies_on_sack() {
            // With SACK a duplicate is any ACK that brings new blocks (RFC 6675, 2).
            let earlier = if summary.acknowledged > 0 { 0 } else { self.dupacks.count };
            self.dupacks.count = earlier.saturating_add(u32::from(summary.newly_sacked > 0));
            summary.delivered
        } else if summary.acknowledged > 0 {
            let delivered =
                self.dupacks.on_advance(summary.acknowledged, self.outstanding(), self.mss);
            if self.episode.phase != Phase::Recovery {
                self.dupacks.clear();
            }
            delivered
        } else if ack.duplicate && self.episode.phase != Phase::Timeout {
            self.dupacks.on_duplicate(self.snd_una()..self.snd_nxt(), self.mss)
        } else {
            0
        }
    }

    /// The RTT, RACK and rate samples, all from the latest-sent data that was delivered.
    #[inline]
    fn take_samples(
        &mut self,
        control: &mut Control<'_>,
        ack: &Acknowledgment<'_>,
        newest: &Newest,
        event: &mut Ack,
    ) {
        let resent =
            newest.retransmission.map(|it| self.credible_retransmission(control.now, ack, it));
        let uses_sack = self.relies_on_sack();
        let original = newest.original_end.checked_sub(1).and_then(|last| {
            let tx = &self.log.original(last, Hint::Delivery)?.tx;
            let order = Order { snd_nxt: newest.original_end, ..Order::default() };
            tx.measurable.then_some((order, tx, true))
        });
        let latest = match &resent {
            None => original,
            Some(Some((order, tx, unambiguous))) => {
                original.filter(|original| original.0 > *order).or(Some((*order, tx, *unambiguous)))
            }
            // Without SACK the original may have waited behind the hole for any time.
            Some(None) => original.filter(|_| uses_sack),
        };
        let Some((order, tx, unambiguous)) = latest else { return };
        let rtt = control.now - tx.time;
        if unambiguous {
            self.rtt.sample(control.now, rtt, control.flow_mut());
            self.sampled_since_probe = true;
            event.rtt = Some(rtt);
        }
        self.rack.on_delivered(order, rtt);
        event.round_start = self.delivery.starts_round(tx);
        event.rate = self.delivery.sample(tx, self.rtt.min);
    }

    /// The retransmission's record, unless the acknowledgment is more likely for an earlier copy
    /// (RFC 8985, 6.2, step 2); and whether an echo settles the matter (RFC 6298, 3).
    fn credible_retransmission(
        &mut self,
        now: Instant,
        ack: &Acknowledgment<'_>,
        (tag, end, filled_first_hole): (u64, u64, bool),
    ) -> Option<(Order, TxState, bool)> {
        let entry = self.log.retransmission(tag)?;
        let sent_at = entry.tx.time;
        // The echo belongs to the segment that advanced SND.UNA, and to no other.
        let echoed = ack.echoed.filter(|_| filled_first_hole);
        let too_soon = self.rtt.srtt.is_some() && now - sent_at < self.rtt.min;
        if too_soon || echoed.is_some_and(|echoed| predates(echoed, entry.stamped_at)) {
            return None;
        }
        // An earlier retransmission may have carried the same held timestamp.
        let unambiguous = echoed.is_some() && entry.stamped_at == sent_at;
        Some((Order { snd_nxt: entry.snd_nxt, tag, end }, entry.tx, unambiguous))
    }

    #[inline]
    fn try_undo(
        &mut self,
        control: &mut Control<'_>,
        ack: &Acknowledgment<'_>,
        summary: &AckSummary,
        ece: bool,
        counters: &mut Counters,
    ) {
        if let Some(block) = &summary.duplicate {
            self.on_dsack(block, counters);
        }
        let all_acknowledged = self.is_idle();
        let Some(undo) = &mut self.undo else { return };
        let trusted =
            summary.duplicate.is_none() && (counters.duplicate_sacks > 0 || !all_acknowledged);
        let spurious = (summary.acknowledged > 0 && undo.is_spurious_by_timestamp(ack.echoed, trusted))
            || summary.duplicate.as_ref().is_some_and(|block| undo.is_spurious_by_dsack(block))
            // Within a batch of ACKs, all that seemed lost can turn up before any is sent again.
            || (!undo.has_retransmitted() && self.board.lost() == 0);
        if spurious && !ece {
            self.undo_episode(control, counters);
        }
    }

    /// Classic Reno leaves recovery at any new acknowledgment; all else waits for a full one.
    fn is_episode_over(&self) -> bool {
        Some(self.snd_una()) >= self.episode.recovery_point
            || (self.detection == LossDetection::Reno && self.episode.phase == Phase::Recovery)
    }

    /// Duplicate ACKs that may signal a loss leave cwnd alone (RFC 3042, 2). On a path that
    /// reorders, or in a recovery that allows growth, SACKs are deliveries like any other.
    #[inline]
    fn grows_on_sacks(&self) -> bool {
        self.relies_on_sack() && (self.rack.reordering_seen || self.episode.is_repairing())
    }

    #[inline]
    fn allows_growth(&self, control: &Control<'_>, phase_before: Phase, ece: bool) -> bool {
        let ignored = self.episode.response == Response::Ignore;
        let despite_ecn = ignored || control.policy().grow_during_reduction;
        let allows = |phase| match phase {
            Phase::Recovery => ignored,
            Phase::EcnReduction => despite_ecn,
            // Data sent since the timeout is lost. No new recovery may start yet (RFC 6675, 5.1),
            // but a cwnd that went on growing could outrun each next reduction.
            Phase::Timeout if Some(self.board.loss_frontier()) > self.episode.recovery_point => {
                false
            }
            // Only new data carries CWR, so an earlier echo lasts until all is repaired.
            Phase::Timeout => true,
            _ => !ece || despite_ecn,
        };
        allows(phase_before) && allows(self.episode.phase)
    }
}
