//! The stream that the application reads, and receive-window autotuning.

use longhaul_cc::{Instant, Span};

use crate::Pool;

/// The largest window that scaling can express (RFC 7323, 2.3).
const MAX_WINDOW: u64 = 0xffff << 14;
const INITIAL_BUFFER: u64 = 64 << 10;
/// Buffer per byte read in a round trip. A sender in slow start doubles, and so does the data
/// held while a loss is repaired.
const HEADROOM: u64 = 4;

#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) received: u64,
    pub(super) consumed: u64,
    /// The window's right edge, which moves back only when memory has run out.
    edge: u64,
    /// The highest edge that was retracted.
    promised: u64,
    wanted: u64,
    max_buffer: u64,
    /// What memory allows the buffer now.
    pub(super) cap: u64,
    /// When the current round trip of measurement began, and `consumed` then.
    round: (Instant, u64),
}

impl Incoming {
    pub(super) fn new(now: Instant, budget: u64, fixed_buffer: Option<u64>) -> Self {
        let automatic = budget.max(INITIAL_BUFFER);
        let max_buffer = fixed_buffer.unwrap_or(automatic).clamp(1, MAX_WINDOW);
        let wanted = if fixed_buffer.is_some() { max_buffer } else { INITIAL_BUFFER };
        let cap = budget.max(Pool::FLOOR);
        let edge = wanted.min(cap);
        Self {
            received: 0,
            consumed: 0,
            edge,
            promised: 0,
            wanted,
            max_buffer,
            cap,
            round: (now, 0),
        }
    }

    /// The least scale that can express every window this stream may offer.
    pub(super) fn window_scale(&self) -> u8 {
        (u64::BITS - self.max_buffer.leading_zeros()).saturating_sub(16) as u8
    }

    #[inline]
    pub(super) fn window(&self) -> u64 {
        self.edge.saturating_sub(self.received)
    }

    /// Retracts the window beyond the cap, and returns whether there was any.
    pub(super) fn retract(&mut self) -> bool {
        let edge = self.consumed.saturating_add(self.cap).max(self.received);
        let retracts = edge < self.edge;
        (self.edge, self.promised) = (self.edge.min(edge), self.promised.max(self.edge));
        retracts
    }

    /// Undoes every retraction.
    #[inline]
    pub(super) fn restore(&mut self) {
        self.edge = self.edge.max(self.promised);
    }

    /// The application read `len` bytes. The buffer grows with what it reads in one `rtt` (Fisk
    /// and Feng's dynamic right-sizing), so a slow reader never gets a large one.
    #[inline]
    pub(super) fn consume(&mut self, now: Instant, len: u64, rtt: Span, mss: u64) {
        if now - self.round.0 > rtt {
            self.round = (now, self.consumed);
        }
        self.consumed = self.received.min(self.consumed.saturating_add(len));
        let needed = (self.consumed - self.round.1).saturating_mul(HEADROOM);
        self.wanted = self.wanted.max(needed).min(self.max_buffer);

        let buffer = self.wanted.min(self.cap);
        // Silly-window avoidance (RFC 9293, 3.8.6.2.2).
        if self.consumed + buffer >= self.edge + mss.min(buffer / 2) {
            self.edge = self.consumed + buffer;
        }
    }
}
