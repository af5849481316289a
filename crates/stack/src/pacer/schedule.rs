//! When the next burst may leave at a given rate, and how a late wake-up is made up for.

use longhaul_cc::{Flow, Instant, Span};

use super::QUANTUM;

/// A quarter of a round trip is made up for, a quarter faster than the rate. So catching up asks no
/// more of the path than one of BBR's probes.
const CATCH_UP_DIVISOR: u32 = 4;
/// The bounds on that time: from a scheduler's time slice to a few of them. On a path shorter than
/// the least, cwnd is the limit.
const MAX_DEBT: (Span, Span) = (Span::from_millis(5), Span::from_millis(25));

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    /// Never before the last burst.
    next_burst: Instant,
    /// Lost time that is made up for at once, in nanoseconds.
    credit: u32,
    /// Lost time that is made up for by shorter gaps, in nanoseconds.
    debt: u32,
    /// Data has been ready since it was last held back, so time past `next_burst` is lost time.
    backlogged: bool,
}

impl Schedule {
    #[inline]
    pub(crate) fn next_burst(&self) -> Instant {
        self.next_burst
    }

    #[inline]
    pub(crate) fn set_backlogged(&mut self, backlogged: bool) {
        self.backlogged = backlogged;
    }

    #[inline]
    pub(crate) fn drop_credit(&mut self) {
        self.credit = 0;
    }

    #[inline]
    pub(crate) fn hold_until(&mut self, time: Instant) {
        self.next_burst = self.next_burst.max(time);
    }

    /// A burst of `flow` leaves, and lasts `duration` at the rate.
    #[inline]
    pub(crate) fn on_send(&mut self, now: Instant, duration: Span, flow: &Flow) {
        let overdue = nanos(now - self.next_burst);
        if self.backlogged {
            self.on_late(overdue, flow);
        } else {
            // A sender that had nothing ready was not short of time.
            self.credit = self.credit.saturating_sub(overdue);
            self.debt = self.debt.saturating_sub(overdue);
        }
        let spent = self.credit.min(nanos(duration));
        let repaid = self.debt.min((nanos(duration) - spent) / (CATCH_UP_DIVISOR + 1));
        (self.credit, self.debt) = (self.credit - spent, self.debt - repaid);
        let gap = duration - Span::from_nanos((spent + repaid).into());
        self.next_burst = self.next_burst.max(now) + gap;
    }

    #[inline]
    fn on_late(&mut self, late: u32, flow: &Flow) {
        let quantum = nanos(QUANTUM);
        self.credit = self.credit.max((self.credit + late.min(quantum)).min(quantum));
        if late > quantum {
            let rtt = flow.smoothed_rtt.unwrap_or_default();
            let most = nanos((rtt / CATCH_UP_DIVISOR.into()).clamp(MAX_DEBT.0, MAX_DEBT.1));
            let lost = (late - quantum).min(most);
            // Late again with a debt unpaid: this host cannot keep shorter gaps. Only a larger burst
            // keeps the rate, and it is no larger than the gap that the path has just had.
            self.credit = self.credit.max(quantum + lost.min(self.debt));
            self.debt = self.debt.max(lost);
        }
    }
}

#[inline]
fn nanos(span: Span) -> u32 {
    span.as_nanos().try_into().unwrap_or(u32::MAX)
}
