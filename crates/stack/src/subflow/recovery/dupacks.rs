//! Duplicate ACKs, which without SACK are the only sign of data beyond a hole (RFC 5681, 3.2).

use std::num::NonZeroU64;
use std::ops::Range;

/// Taking each duplicate as one segment that has left the network is the same as inflating cwnd by
/// it, and leaves the controller's cwnd alone.
#[derive(Debug, Default)]
pub(super) struct DupAcks {
    /// How many have come since SND.UNA last advanced.
    pub(super) count: u32,
    /// The data that they are taken to stand for.
    pub(super) bytes: u64,
    /// SND.NXT when the hole was declared lost. Later data follows the retransmission, so no honest
    /// duplicate stands for it.
    pub(super) horizon: Option<NonZeroU64>,
}

impl DupAcks {
    /// Returns the bytes newly taken as delivered. A peer cannot claim more than lies beyond the
    /// hole, however many it sends (RFC 5681, 3.2).
    pub(super) fn on_duplicate(&mut self, outstanding: Range<u64>, mss: u64) -> u64 {
        self.count = self.count.saturating_add(1);
        let end = self.horizon.map_or(outstanding.end, NonZeroU64::get);
        let delivered = mss.min(end.saturating_sub(outstanding.start + mss + self.bytes));
        self.bytes += delivered;
        delivered
    }

    /// Returns the part of `acknowledged` that duplicates have not already stood for. Its first
    /// segment was the hole.
    #[inline]
    pub(super) fn on_advance(&mut self, acknowledged: u64, outstanding: u64, mss: u64) -> u64 {
        let counted = self.bytes.min(acknowledged.saturating_sub(mss));
        self.count = 0;
        self.bytes = (self.bytes - counted).min(outstanding.saturating_sub(mss));
        acknowledged - counted
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }
}
