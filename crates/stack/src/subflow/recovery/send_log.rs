//! When each outstanding byte was sent: one entry for each burst and each retransmitted range.

use std::ops::Range;

use longhaul_cc::Instant;
use longhaul_sack::Queue;

use super::delivery::TxState;

/// Retransmissions that an ACK drops singly before it searches for the end of those that arrived.
const STEPS_BEFORE_SEARCH: u32 = 16;

/// A place in the order of transmission. Times cannot serve, because a batch shares one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    /// How much new data had been sent.
    pub(super) snd_nxt: u64,
    /// The retransmission's tag; zero for new data.
    pub(super) tag: u64,
    /// The end offset within that retransmission.
    pub(super) end: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Original {
    pub(super) end: u64,
    pub(super) tx: TxState,
}

#[derive(Clone, Debug)]
pub(super) struct Retransmission {
    pub(super) range: Range<u64>,
    /// How much new data had been sent.
    pub(super) snd_nxt: u64,
    /// The time that its timestamp showed.
    pub(super) stamped_at: Instant,
    pub(super) tx: TxState,
}

/// Each user of the log moves through it at its own pace, and so has its own hint.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hint {
    Delivery,
    Loss,
}

#[derive(Debug, Default)]
struct Retransmissions {
    /// Each with the number of its sweep, within which ranges ascend and so can be searched.
    entries: Queue<(Retransmission, u64)>,
    sweep: u64,
    last_end: u64,
}

#[derive(Debug, Default)]
pub(super) struct SendLog {
    originals: Queue<Original>,
    hints: [u32; 2],
    retransmissions: Option<Box<Retransmissions>>,
    /// How many retransmissions have left the log. Tags count from 1.
    retired: u64,
    pub(super) visits: u64,
}

impl SendLog {
    #[inline]
    pub(super) fn push_original(&mut self, end: u64, tx: TxState) {
        self.originals.push(Original { end, tx });
    }

    /// Returns the new entry's tag.
    #[inline]
    pub(super) fn push_retransmission(&mut self, entry: Retransmission) -> u64 {
        let tag = self.next_tag();
        let log = self.retransmissions.get_or_insert_default();
        log.sweep += u64::from(entry.range.start < log.last_end);
        log.last_end = entry.range.end;
        log.entries.push((entry, log.sweep));
        tag
    }

    pub(super) fn next_tag(&self) -> u64 {
        self.retired + self.retransmissions.as_ref().map_or(0, |log| log.entries.len() as u64) + 1
    }

    /// The burst that first carried the byte at `offset`.
    #[inline]
    pub(super) fn original(&mut self, offset: u64, hint: Hint) -> Option<&Original> {
        let hint = &mut self.hints[hint as usize];
        let is_below = |burst: &Original| burst.end <= offset;
        let (index, burst) = self.originals.search(*hint as usize, &mut self.visits, is_below);
        *hint = index as u32;
        burst
    }

    /// How many bursts are not yet cumulatively acknowledged.
    #[inline]
    pub(super) fn bursts(&self) -> usize {
        self.originals.len()
    }

    /// How many segments first carried `range`, counting no further than `enough`.
    pub(super) fn segments(&mut self, mut range: Range<u64>, mss: u64, enough: u64) -> u64 {
        let mut count = 0;
        while count < enough
            && !range.is_empty()
            && let Some(burst) = self.original(range.start, Hint::Delivery)
        {
            // Only a burst's last segment can be short.
            let len = burst.end.min(range.end) - range.start;
            count += if burst.end <= range.end { len.div_ceil(mss) } else { len / mss };
            range.start += len;
        }
        count.min(enough)
    }

    /// How far the bursts reach that left by `sent_by` and end by `limit`. The burst last looked up
    /// with [`Hint::Loss`] always counts. A long outage thus costs one search, not a step a burst.
    #[inline]
    pub(super) fn end_of_overdue(&mut self, sent_by: Instant, limit: u64) -> u64 {
        let first = self.hints[Hint::Loss as usize] as usize;
        let (beyond, _) = self.originals.search(first + 1, &mut self.visits, |burst| {
            burst.tx.time <= sent_by && burst.end <= limit
        });
        let last = beyond.saturating_sub(1).max(first);
        self.hints[Hint::Loss as usize] = last as u32;
        self.originals.get(last).expect("a burst was looked up").end
    }

    pub(super) fn retransmission(&mut self, tag: u64) -> Option<&Retransmission> {
        self.visits += 1;
        let index = tag.checked_sub(self.retired + 1)? as usize;
        Some(&self.retransmissions.as_ref()?.entries.get(index)?.0)
    }

    /// The earliest retransmission still logged, and its tag.
    #[inline]
    pub(super) fn oldest_retransmission(&mut self) -> Option<(&mut Retransmission, u64)> {
        let (entry, _) = self.retransmissions.as_mut()?.entries.front_mut()?;
        self.visits += 1;
        Some((entry, self.retired + 1))
    }

    /// Drops the earliest retransmission, as one of `steps`. Once in a while it also drops the sweep
    /// that follows, as far as `arrived` says that all has from an offset.
    #[inline]
    pub(super) fn retire_retransmission(&mut self, steps: &mut u32, arrived: impl Fn(u64) -> u64) {
        let Some(log) = self.retransmissions.as_mut().map(|log| &mut log.entries) else { return };
        let mut count = 1;
        *steps += 1;
        if steps.is_multiple_of(STEPS_BEFORE_SEARCH)
            && let Some((next, sweep)) = log.get(1)
        {
            let end = arrived(next.range.start);
            let is_past = |it: &(Retransmission, u64)| it.1 == *sweep && it.0.range.end <= end;
            count = log.search(1, &mut self.visits, is_past).0.max(1);
        }
        log.discard(count);
        self.retired += count as u64;
    }

    /// Drops the entries that lie wholly below `snd_una`.
    #[inline]
    pub(super) fn acknowledge(&mut self, snd_una: u64) {
        let (count, _) = self.originals.search(0, &mut self.visits, |burst| burst.end <= snd_una);
        self.originals.discard(count);
        self.hints = self.hints.map(|hint| hint.saturating_sub(count as u32));
        let mut steps = 0;
        while self.oldest_retransmission().is_some_and(|(entry, _)| entry.range.end <= snd_una) {
            self.retire_retransmission(&mut steps, |_| snd_una);
        }
    }

    /// The first transmissions so far will give no samples. One entry stays for them all: an undo
    /// may bring them back, and they must not pass for a later burst.
    pub(super) fn invalidate_originals(&mut self) {
        self.originals.discard(self.originals.len().saturating_sub(1));
        if let Some(burst) = self.originals.front_mut() {
            burst.tx.measurable = false;
        }
        self.hints = [0; 2];
    }

    /// Gives back the memory of a window that is gone.
    pub(super) fn shrink(&mut self) {
        self.originals.shrink();
        self.retransmissions.take_if(|log| log.entries.is_empty());
    }
}
