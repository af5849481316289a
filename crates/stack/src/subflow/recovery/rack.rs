//! Loss detection by send time (RFC 8985, 6).
//!
//! New data leaves in order of offset, so the lost originals are all those below a frontier.
//! Retransmissions leave in the order of their log. Neither needs a walk over the window.

use longhaul_cc::{Instant, Span};
use longhaul_sack::Scoreboard;

use super::send_log::{Hint, Order, SendLog};
use crate::subflow::rtt::RttEstimator;

/// Recoveries without a D-SACK after which the reordering window shrinks again.
const PERSIST_RECOVERIES: u8 = 16;

#[derive(Debug)]
pub(super) struct Rack {
    /// The latest-sent data that was delivered, and its round trip.
    latest: Order,
    rtt: Span,
    pub(super) reordering_seen: bool,
    /// RACK.segs_sacked outside a recovery, counted up to DupThresh.
    pub(super) segments_sacked: u8,
    window_multiplier: u32,
    persist: u8,
    /// The end of the round trip in which a D-SACK last widened the window.
    dsack_round: u64,
    /// When the next unacknowledged data is overdue.
    pub(super) deadline: Instant,
}

/// What one round of detection declared lost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Losses {
    pub(super) bytes: u64,
    /// The tag of the latest retransmission among them; zero if there is none.
    pub(super) retransmission: u64,
}

impl Rack {
    pub(super) fn new() -> Self {
        Self {
            latest: Order::default(),
            rtt: Span::ZERO,
            reordering_seen: false,
            segments_sacked: 0,
            window_multiplier: 1,
            persist: 0,
            dsack_round: 0,
            deadline: Instant::NEVER,
        }
    }

    /// Step 2.
    #[inline]
    pub(super) fn on_delivered(&mut self, order: Order, rtt: Span) {
        self.rtt = rtt;
        self.latest = self.latest.max(order);
    }

    /// Step 4: a D-SACK widens the window, once in a round trip.
    pub(super) fn on_dsack(&mut self, board: &Scoreboard) {
        if board.cumulative() >= self.dsack_round {
            self.dsack_round = board.sent();
            self.window_multiplier = self.window_multiplier.saturating_add(1);
            self.persist = PERSIST_RECOVERIES;
        }
    }

    pub(super) fn on_recovery_end(&mut self) {
        self.persist = self.persist.saturating_sub(1);
        if self.persist == 0 {
            self.window_multiplier = 1;
        }
    }

    /// Step 4. `suspicious` means in recovery, or with the duplicate threshold SACKed.
    #[inline]
    pub(super) fn reordering_window(&self, rtt: &RttEstimator, suspicious: bool) -> Span {
        match rtt.srtt {
            Some(srtt) if self.reordering_seen || !suspicious => {
                (rtt.min * self.window_multiplier.into() / 4).min(srtt)
            }
            _ => Span::ZERO,
        }
    }

    /// Step 5: what was sent before the latest delivery, and is overdue, is lost.
    pub(super) fn detect(
        &mut self,
        now: Instant,
        window: Span,
        board: &mut Scoreboard,
        log: &mut SendLog,
    ) -> Losses {
        self.mark_overdue(now, self.rtt + window, self.latest, board, log)
    }

    /// RFC 8985, 6.3: at a timeout, all that is overdue is lost.
    pub(super) fn detect_at_timeout(
        &mut self,
        now: Instant,
        window: Span,
        board: &mut Scoreboard,
        log: &mut SendLog,
    ) -> Losses {
        let everything = Order { snd_nxt: board.sent(), tag: u64::MAX, end: 0 };
        let losses = self.mark_overdue(now, self.rtt + window, everything, board, log);
        self.deadline = Instant::NEVER;
        losses
    }

    /// Without a clock: retransmissions that left before SND.NXT reached `offset` are lost.
    pub(super) fn detect_overtaken(
        &mut self,
        offset: u64,
        board: &mut Scoreboard,
        log: &mut SendLog,
    ) -> u64 {
        let before = Order { snd_nxt: offset, ..Order::default() };
        self.mark_retransmissions(Instant::NEVER, Span::ZERO, before, board, log).bytes
    }

    fn mark_overdue(
        &mut self,
        now: Instant,
        timeout: Span,
        before: Order,
        board: &mut Scoreboard,
        log: &mut SendLog,
    ) -> Losses {
        let mut originals = 0;
        self.deadline = Instant::NEVER;
        while let Some(offset) = board.first_original().filter(|offset| *offset < before.snd_nxt)
            && let Some(burst) = log.original(offset, Hint::Loss)
        {
            let due = burst.tx.time + timeout;
            if due > now {
                self.deadline = due;
                break;
            }
            let end = log.end_of_overdue(now - timeout, before.snd_nxt);
            originals += board.mark_lost_below(end.min(before.snd_nxt));
        }
        let again = self.mark_retransmissions(now, timeout, before, board, log);
        Losses { bytes: originals + again.bytes, ..again }
    }

    fn mark_retransmissions(
        &mut self,
        now: Instant,
        timeout: Span,
        before: Order,
        board: &mut Scoreboard,
        log: &mut SendLog,
    ) -> Losses {
        let (mut losses, mut steps) = (Losses::default(), 0);
        while let Some((entry, tag)) = log.oldest_retransmission()
            && (Order { snd_nxt: entry.snd_nxt, tag, end: entry.range.start }) < before
        {
            let end = if tag == before.tag { before.end } else { entry.range.end };
            let suspect = entry.range.start..end;
            let due = entry.tx.time + timeout;
            if due <= now {
                let bytes = board.mark_retransmission_lost(suspect, tag);
                if bytes > 0 {
                    losses = Losses { bytes: losses.bytes + bytes, retransmission: tag };
                }
            } else if board.is_retransmission_outstanding(suspect, tag) {
                self.deadline = self.deadline.min(due);
                break;
            }
            entry.range.start = end;
            if entry.range.is_empty() {
                // Behind one that was long outstanding, a great many may have arrived.
                log.retire_retransmission(&mut steps, |offset| board.first_unsacked(offset));
            }
        }
        losses
    }
}
