//! The one sweep that gives memory back, and the check for memory pressure.

use super::{Host, limits};
use crate::{Device, Instant, Span};

/// Memory goes back one to two of these after its last use.
const PERIOD: Span = Span::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Reclaim {
    /// `None` while there is nothing to give back, so that an idle host sleeps.
    pub(super) due: Option<Instant>,
    /// The tables have shrunk, and the owner has yet to be told.
    pub(super) has_shrunk: bool,
    under_pressure: bool,
}

impl<D: Device> Host<D> {
    #[inline]
    pub(super) fn reclaim(&mut self, now: Instant) {
        match self.reclaim.due {
            Some(due) if due <= now => self.sweep(now),
            None if self.streams.needs_sweep() || !self.cookie_log.is_empty() => {
                self.reclaim.due = Some(now + PERIOD)
            }
            _ => {}
        }
        let (used, budget) = (self.pool.used(), self.config.memory_budget);
        let was = self.reclaim.under_pressure;
        self.reclaim.under_pressure = used > budget / 4 * if was { 2 } else { 3 };
        if self.reclaim.under_pressure
            && !was
            && limits::count(&mut self.link.stats.memory_pressure)
        {
            let total = self.link.stats.memory_pressure;
            tracing::warn!(
                used,
                budget,
                total,
                "buffers fill most of memory_budget: streams slow down"
            );
        }
    }

    #[cold]
    fn sweep(&mut self, now: Instant) {
        if self.reclaim.under_pressure {
            self.link.stats.out_of_order_drops += self.streams.renege(&self.pool);
        }
        if self.streams.sweep(now) {
            self.unresolved.shrink_to_fit();
            self.demux.shrink();
            self.listeners.shrink();
            self.reclaim.has_shrunk = true;
        }
        self.cookie_log.advance(now);
        let more = self.pool.trim() || self.streams.needs_sweep() || !self.cookie_log.is_empty();
        self.reclaim.due = more.then_some(now + PERIOD);
    }
}
