//! The user timeout, keepalives, and the rate limit on challenge ACKs.

use longhaul_cc::{Instant, Span};

use crate::{Keepalive, PathError};

/// Challenge ACKs are limited for each connection alone: a shared limit would let an attacker
/// count another connection's (RFC 5961, 7; CVE-2016-5696).
const CHALLENGES_PER_PERIOD: u8 = 10;
const CHALLENGE_PERIOD: Span = Span::from_secs(1);

#[derive(Debug)]
pub(super) struct Liveness {
    pub(super) last_heard: Instant,
    /// Since when data or a window probe has gone unanswered.
    pub(super) waiting_since: Instant,
    pub(super) keepalives: u32,
    last_keepalive: Instant,
    challenges: u8,
    challenge_period_end: Instant,
    pub(super) challenges_withheld: u32,
    /// A SYN has met TIME-WAIT and was challenged, so its sender's reset is to be expected.
    pub(super) syn_challenged: bool,
    /// The latest soft error of the present wait.
    pub(super) error: Option<PathError>,
}

impl Liveness {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            last_heard: now,
            waiting_since: Instant::NEVER,
            keepalives: 0,
            last_keepalive: now,
            challenges: 0,
            challenge_period_end: now,
            challenges_withheld: 0,
            syn_challenged: false,
            error: None,
        }
    }

    #[inline]
    pub(super) fn heard(&mut self, now: Instant) {
        (self.last_heard, self.keepalives) = (now, 0);
    }

    #[inline]
    pub(super) fn expect_answer(&mut self, now: Instant) {
        self.waiting_since = self.waiting_since.min(now);
    }

    /// What we sent has got through. Anything else in flight has waited `since`.
    #[inline]
    pub(super) fn answered(&mut self, since: Instant) {
        (self.waiting_since, self.error) = (since, None);
    }

    pub(super) fn on_keepalive(&mut self, now: Instant) {
        (self.last_keepalive, self.keepalives) = (now, self.keepalives + 1);
    }

    /// Each probe gets its whole interval, however late the first one was.
    pub(super) fn next_keepalive(&self, keepalive: &Keepalive) -> Instant {
        match self.keepalives {
            0 => self.last_heard + keepalive.idle.into(),
            _ => self.last_keepalive + keepalive.interval.into(),
        }
    }

    pub(super) fn may_challenge(&mut self, now: Instant) -> bool {
        if now >= self.challenge_period_end {
            (self.challenges, self.challenge_period_end) = (0, now + CHALLENGE_PERIOD);
        }
        self.challenges = self.challenges.saturating_add(1);
        let allowed = self.challenges <= CHALLENGES_PER_PERIOD;
        self.challenges_withheld = self.challenges_withheld.saturating_add((!allowed).into());
        allowed
    }
}
