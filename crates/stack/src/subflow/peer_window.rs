//! The peer's receive window, and the persist timer (RFC 9293, 3.8.6).

use longhaul_cc::Instant;

#[derive(Debug)]
pub(super) struct PeerWindow {
    pub(super) scale: u8,
    /// SND.WND.
    pub(super) size: u64,
    /// The first offset beyond the window.
    pub(super) edge: u64,
    /// MAX.SND.WND (RFC 5961, 5.2).
    pub(super) max_size: u64,
    /// SND.WL1 and SND.WL2.
    updated_by: (i64, u64),
    pub(super) probe_at: Instant,
    pub(super) probes: u32,
}

impl PeerWindow {
    pub(super) fn new() -> Self {
        Self {
            scale: 0,
            size: 0,
            edge: 0,
            max_size: 0,
            updated_by: (-1, 0),
            probe_at: Instant::NEVER,
            probes: 0,
        }
    }

    #[inline]
    pub(super) fn scaled(&self, field: u16) -> u64 {
        u64::from(field) << self.scale
    }

    /// Takes the window of a segment whose acknowledgment is current, unless a later segment has
    /// overtaken it (RFC 9293, 3.10.7.4). A higher acknowledgment is always later, even on a
    /// retransmission with its lower sequence number.
    #[inline]
    pub(super) fn update(&mut self, seq: i64, ack: u64, size: u64) {
        if ack > self.updated_by.1 || seq >= self.updated_by.0 {
            self.updated_by = (seq, ack);
            (self.size, self.edge) = (size, ack + size);
            self.max_size = self.max_size.max(size);
        }
    }

    /// Lets any segment from `seq` on update the window, whatever came before.
    pub(super) fn rewind(&mut self, seq: u64) {
        self.updated_by.0 = self.updated_by.0.min(seq as i64);
    }

    #[inline]
    pub(super) fn stop_probing(&mut self) {
        (self.probe_at, self.probes) = (Instant::NEVER, 0);
    }
}
