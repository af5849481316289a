//! Finds out that a reduction was spurious, by timestamps (RFC 3522) or D-SACKs (RFC 3708).

use std::ops::Range;

use longhaul_cc::{Instant, Prior, Random};

use crate::subflow::timestamps::predates;

/// The evidence about one recovery, kept until the next begins.
#[derive(Clone, Debug)]
pub(super) struct Undo {
    pub(super) prior: Prior,
    /// When the first retransmission left; `None` before that.
    first_retransmission: Option<Instant>,
    /// Only the first acknowledgment that advances can tell by its echo.
    echo_judged: bool,
    /// Covers all that was retransmitted.
    span: Range<u64>,
    /// The [`fingerprint`] of the retransmissions, less that of the D-SACKs within `span`.
    unreported: u64,
}

impl Undo {
    pub(super) fn new(prior: Prior) -> Self {
        Self { prior, first_retransmission: None, echo_judged: false, span: 0..0, unreported: 0 }
    }

    pub(super) fn on_retransmit(&mut self, now: Instant, range: &Range<u64>) {
        if self.first_retransmission.is_none() {
            (self.first_retransmission, self.span) = (Some(now), range.clone());
        }
        self.span = self.span.start.min(range.start)..self.span.end.max(range.end);
        self.unreported = self.unreported.wrapping_add(fingerprint(range));
    }

    pub(super) fn has_retransmitted(&self) -> bool {
        self.first_retransmission.is_some()
    }

    /// Whether the original, not the retransmission, caused this advance of SND.UNA. An echo is
    /// `trusted` unless a lost flight of acknowledgments could explain it (RFC 3522, 3.3).
    pub(super) fn is_spurious_by_timestamp(
        &mut self,
        echoed: Option<Instant>,
        trusted: bool,
    ) -> bool {
        let Some(retransmitted_at) = self.first_retransmission else { return false };
        !std::mem::replace(&mut self.echo_judged, true)
            && trusted
            && echoed.is_some_and(|echoed| predates(echoed, retransmitted_at))
    }

    /// Whether with this block every retransmission has turned out a duplicate.
    pub(super) fn is_spurious_by_dsack(&mut self, block: &Range<u64>) -> bool {
        let reported = block.start.max(self.span.start)..block.end.min(self.span.end);
        if reported.is_empty() {
            return false;
        }
        self.unreported = self.unreported.wrapping_sub(fingerprint(&reported));
        self.unreported == 0
    }
}

/// A number that adds up over adjacent ranges, and otherwise differs between any two sets of them
/// but by accident. So D-SACKs are matched to retransmissions, however either were cut, without a
/// list; and a duplicate that the network made spoils the match, as it should (RFC 3708, 3).
fn fingerprint(range: &Range<u64>) -> u64 {
    let scramble = |offset| Random::new(offset).next_u64();
    scramble(range.end).wrapping_sub(scramble(range.start))
}
