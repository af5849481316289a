//! The timestamps option and protection against wrapped sequence numbers (RFC 7323).

use std::num::NonZero;

use longhaul_cc::{Instant, Span};

use super::sequence::precedes;
use crate::Timestamps;

const TICK: Span = Span::from_millis(1);
/// After this long the peer's clock may have wrapped past the remembered value. RFC 7323, 5.5 has
/// 24 days, for a clock in milliseconds, but Linux's can count microseconds.
const RECENT_LIFETIME: Span = Span::from_micros(i32::MAX as u64);

#[derive(Debug)]
pub(super) struct TimestampClock {
    pub(super) enabled: bool,
    /// This side is willing, whatever the peer said.
    pub(super) offered: bool,
    offset: u32,
    /// TS.Recent, and when it was taken. Zero is no reading: some peers send it in their SYN, and
    /// only then start their clock.
    recent: u32,
    recent_at: Instant,
}

impl TimestampClock {
    pub(super) fn new(enabled: bool, offset: u32) -> Self {
        Self { enabled, offered: enabled, offset, recent: 0, recent_at: Instant::ZERO }
    }

    #[inline]
    fn value_at(&self, time: Instant) -> u32 {
        self.offset.wrapping_add((time.as_nanos() / TICK.as_nanos()) as u32)
    }

    #[inline]
    pub(super) fn option(&self, now: Instant) -> Option<Timestamps> {
        self.enabled.then(|| Timestamps { value: self.value_at(now), echo: self.recent })
    }

    #[inline]
    pub(super) fn remember(&mut self, now: Instant, value: u32) {
        (self.recent, self.recent_at) = (value, now);
    }

    /// By how many of the peer's ticks `value` fails the PAWS test (RFC 7323, 5.3).
    #[inline]
    pub(super) fn lag(&self, now: Instant, value: u32) -> u32 {
        let is_stale = precedes(value, self.recent)
            && self.recent != 0
            && now - self.recent_at < RECENT_LIFETIME;
        if is_stale { self.recent.wrapping_sub(value) } else { 0 }
    }

    /// How `value` compares with the peer's latest.
    pub(super) fn compare(&self, value: u32) -> std::cmp::Ordering {
        let ahead = if self.recent == 0 { 0 } else { value.wrapping_sub(self.recent) as i32 };
        ahead.cmp(&0)
    }

    /// The start of the tick in which we sent `echo`, unless we cannot have sent it. Zero is
    /// what peers and middleboxes send when they have nothing to echo.
    #[inline]
    pub(super) fn echoed_time(&self, now: Instant, echo: u32) -> Option<Instant> {
        let age = self.value_at(now).wrapping_sub(NonZero::new(echo)?.get());
        let age = u64::try_from(age as i32).ok()?;
        let tick = (now.as_nanos() / TICK.as_nanos()).checked_sub(age)?;
        Some(Instant::ZERO + TICK * tick)
    }
}

/// Whether an echo from the tick that starts at `echoed` must stem from before `time`.
#[inline]
pub(super) fn predates(echoed: Instant, time: Instant) -> bool {
    echoed + TICK <= time
}
