//! The peer's receive window, and the persist timer (RFC 9293, 3.8.6).

use longhaul_cc::Instant;

use super::{Control, Subflow};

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

impl Subflow {
    /// Whether the peer has taken back its window over data that we have sent. An edge that scaling
    /// merely rounded down does not count: the peer takes data beyond it (RFC 7323, 2.4).
    #[inline]
    pub(super) fn is_window_shrunk(&self) -> bool {
        self.sent() >= self.peer_window.edge + self.peer_window.scaled(1)
    }

    /// The payload of a forced retransmission from `offset`: what fits the window, since a peer may
    /// drop the whole of a segment that does not (RFC 9293, 3.8.6). If nothing fits, it is a probe.
    pub(super) fn forced_len(&self, offset: u64) -> u64 {
        match self.peer_window.edge.saturating_sub(offset) {
            0 => self.mss(),
            room => room.min(self.mss()),
        }
    }

    /// A window update has moved the edge on from `old_edge`. If a timer has already resent the
    /// oldest data in vain for want of room, the next has backed off, and is not waited for.
    pub(super) fn on_window_opened(&mut self, control: &mut Control<'_>, old_edge: u64) {
        let recovery = &mut self.recovery;
        let was_closed = old_edge <= recovery.snd_una() && !recovery.is_idle();
        if was_closed && (recovery.is_stalled() || recovery.is_tail_probe_outstanding()) {
            recovery.rtt.end_back_off();
            recovery.resend_all(control);
        }
    }
}
