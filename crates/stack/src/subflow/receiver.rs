//! What has arrived on a subflow, and when to acknowledge it.

use std::ops::Range;

use longhaul_cc::{Instant, Span};
use longhaul_sack::Reassembly;

use super::sequence::SequenceSpace;
use crate::{Header, SackBlocks};

/// Out-of-order ranges allowed beyond one for each KiB of window, which covers the loss of every
/// other 536-byte segment.
const SPARE_RANGES: u64 = 256;
/// How many of the peer's writes are acknowledged at once, from the last sign that it helps.
const QUICK_ACKS: u8 = 2;

/// The least window that is worth a window update: twice the one that the peer knows of.
#[inline]
pub(crate) fn window_update_threshold(advertised_edge: u64, received: u64) -> u64 {
    (2 * advertised_edge.saturating_sub(received)).max(1)
}

#[derive(Debug)]
pub(super) struct Receiver {
    pub(super) space: SequenceSpace,
    pub(super) scale: u8,
    reassembly: Reassembly,
    /// The highest right edge ever advertised. Scaling may round a later one down, but data up to
    /// here is still welcome (RFC 7323, 2.4).
    pub(super) edge: u64,
    /// The highest edge that was taken back.
    retracted_edge: u64,
    /// The right edge as last advertised.
    advertised: u64,
    /// The largest window advertised, which bounds how far the peer's SND.UNA can lag.
    pub(super) max_window: u32,
    /// Where the peer's FIN is, once seen.
    fin: Option<u64>,
    /// Last.ACK.sent.
    pub(super) last_ack_sent: u64,
    unacknowledged_segments: u32,
    pub(super) ack_now: bool,
    pub(super) ack_at: Instant,
    quick_acks: u8,
    /// The low bits of SND.NXT at the end of the peer's last write.
    sent_at_last_write: u16,
    /// Keeping the edge has taken it beyond the buffer, so ACKs wait until the window can fall.
    stretches_acks: bool,
    /// To report as a D-SACK (RFC 2883, 4), unless it is empty.
    duplicate: Range<u64>,
    /// Segments dropped at the limit on ranges.
    pub(super) overflows: u32,
}

impl Receiver {
    pub(super) fn new(scale: u8) -> Self {
        Self {
            space: SequenceSpace::default(),
            scale,
            reassembly: Reassembly::new(0),
            edge: 0,
            retracted_edge: 0,
            advertised: 0,
            max_window: 0,
            fin: None,
            last_ack_sent: 0,
            unacknowledged_segments: 0,
            ack_now: false,
            ack_at: Instant::NEVER,
            quick_acks: QUICK_ACKS,
            sent_at_last_write: 0,
            stretches_acks: false,
            duplicate: 0..0,
            overflows: 0,
        }
    }

    /// The end of the data in order.
    #[inline]
    pub(super) fn received(&self) -> u64 {
        self.reassembly.next()
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.fin == Some(self.received())
    }

    /// RCV.NXT.
    #[inline]
    pub(super) fn rcv_nxt(&self) -> u64 {
        self.received() + u64::from(self.is_finished())
    }

    /// The acceptability test of RFC 9293, 3.10.7.4, for `len` units of sequence space. A segment
    /// right at the edge passes too: its acknowledgment counts even if its data does not fit.
    #[inline]
    pub(super) fn accepts(&self, seq: i64, len: u32) -> bool {
        let next = self.rcv_nxt() as i64;
        seq + i64::from(len.max(1)) > next && seq <= next.max(self.edge as i64)
    }

    /// Whether `seq` is beyond the window, but can be the peer's SND.NXT: after data that a
    /// retraction turned away, or after the byte with which it probed (RFC 9293, 3.10.7.4).
    pub(super) fn may_be_snd_nxt(&self, seq: i64) -> bool {
        let edge = self.edge.max(self.rcv_nxt());
        (edge + 1..=self.retracted_edge.max(self.edge) + 1).contains(&(seq as u64))
    }

    /// Whether a reset at `seq` is where a real one would be: at RCV.NXT (RFC 5961, 3.2); on the
    /// peer's FIN, as macOS sends it; after data beyond a gap; or at the last ACK that we sent.
    pub(super) fn expects_reset_at(&self, seq: i64) -> bool {
        let highest =
            self.fin.map_or(self.reassembly.highest().max(self.received()), |fin| fin + 1);
        [self.rcv_nxt(), self.received(), highest, self.last_ack_sent].contains(&(seq as u64))
    }

    #[inline]
    pub(super) fn holds(&self, range: Range<u64>) -> bool {
        range.end <= self.received()
            || (!self.reassembly.is_empty() && self.reassembly.contains(range))
    }

    /// Notes the part of a segment that lies below the data in order.
    pub(super) fn note_duplicate(&mut self, seq: i64, len: u32) {
        let end = (seq + i64::from(len)).min(self.received() as i64);
        if seq.max(0) < end {
            self.duplicate = seq.max(0) as u64..end as u64;
        }
    }

    /// The part of an acceptable segment's payload that is new and within the window.
    #[inline]
    pub(super) fn trim(&self, seq: i64, len: u32) -> Range<u64> {
        let start = seq.max(self.received() as i64) as u64;
        let end = (seq + i64::from(len)).max(0) as u64;
        start..end.min(self.edge).min(self.fin.unwrap_or(u64::MAX))
    }

    /// Takes the payload of an acceptable segment, and returns the range to store. Anything but
    /// the plain next data is acknowledged at once (RFC 5681, 4.2).
    #[inline]
    pub(super) fn insert(&mut self, seq: i64, len: u32) -> Option<Range<u64>> {
        let range = self.trim(seq, len);
        let expected = range.start == self.received()
            && range.end == range.start + u64::from(len)
            && self.reassembly.is_empty();
        if expected {
            self.reassembly.insert(range.clone());
            return Some(range);
        }
        self.ack_now = true;
        self.note_duplicate(seq, len);
        if range.is_empty() {
            return None;
        }
        let ranges = SPARE_RANGES + (self.edge - self.received()) / 1024;
        self.reassembly.set_range_limit(ranges as usize);
        let inserted = self.reassembly.insert(range.clone());
        self.overflows = self.overflows.saturating_add(inserted.refused.into());
        if self.duplicate.is_empty() {
            self.duplicate = inserted.duplicate.unwrap_or_default();
        }
        (inserted.new_bytes > 0).then_some(range)
    }

    pub(super) fn renege(&mut self) {
        self.reassembly.renege();
    }

    pub(super) fn shrink(&mut self) {
        self.reassembly.shrink();
    }

    /// Takes a FIN at `offset`, unless that contradicts the data or lies beyond the window.
    pub(super) fn note_fin(&mut self, offset: i64) {
        self.ack_now = true;
        let highest = self.reassembly.highest().max(self.received());
        if self.fin.is_none() && (highest as i64..=self.edge as i64).contains(&offset) {
            self.fin = Some(offset as u64);
        }
    }

    /// Acknowledges at least every second segment, and none later than `delay` (RFC 9293, 3.8.6.3).
    #[inline]
    pub(super) fn schedule_ack(&mut self, now: Instant, segments: u32, delay: Span) {
        self.unacknowledged_segments = self.unacknowledged_segments.saturating_add(segments);
        let is_due =
            self.unacknowledged_segments >= 2 && (!self.stretches_acks || self.has_whole_unit());
        self.ack_now |= is_due || delay == Span::ZERO;
        self.ack_at = self.ack_at.min(now + delay);
    }

    /// The peer may be holding its next write back for our ACK, by Nagle's algorithm. Delaying the
    /// ACK pays only while each write draws a reply that can carry it.
    pub(super) fn on_end_of_write(&mut self, snd_nxt: u64) {
        if std::mem::replace(&mut self.sent_at_last_write, snd_nxt as u16) == snd_nxt as u16 {
            self.quick_acks = QUICK_ACKS;
        }
        self.ack_now |= self.quick_acks > 0;
        self.quick_acks = self.quick_acks.saturating_sub(1);
    }

    /// Data comes after a timeout's worth of silence, so the peer's cwnd may be one segment.
    pub(super) fn on_end_of_pause(&mut self) {
        (self.ack_now, self.quick_acks) = (true, QUICK_ACKS);
    }

    /// Whether data has arrived since the last acknowledgment; from now on, none has.
    pub(super) fn take_pending(&mut self) -> bool {
        std::mem::take(&mut self.unacknowledged_segments) > 0
    }

    #[inline]
    pub(super) fn field(&self, window: u64) -> u16 {
        u16::try_from(window >> self.scale).unwrap_or(u16::MAX)
    }

    /// `window`, rounded down to what the field can hold.
    #[inline]
    pub(super) fn expressible(&self, window: u64) -> u64 {
        u64::from(self.field(window)) << self.scale
    }

    /// Whether `window` is so much more than the peer knows of that it is worth a window update.
    #[inline]
    pub(super) fn wants_window_update(&self, window: u64) -> bool {
        let least = self.window_update_threshold();
        (window >= least && self.expressible(window) >= least && !self.is_finished())
            || (self.stretches_acks && self.may_end_stretch(window))
    }

    #[inline]
    pub(super) fn window_update_threshold(&self) -> u64 {
        window_update_threshold(self.advertised, self.received())
    }

    /// Whether an ACK is overdue, and the reader has caught up.
    fn may_end_stretch(&self, window: u64) -> bool {
        self.unacknowledged_segments >= 2
            && self.expressible(window) >= self.advertised.saturating_sub(self.received()).max(1)
    }

    /// Whether a unit of the scaled window has arrived since the last acknowledgment.
    fn has_whole_unit(&self) -> bool {
        self.received() >= self.last_ack_sent + (1 << self.scale)
    }

    /// Takes back all beyond `window`, and returns whether there was any.
    pub(super) fn retract(&mut self, window: u64) -> bool {
        let old = self.edge;
        self.retracted_edge = self.retracted_edge.max(old);
        self.edge = old.min(self.received() + window);
        self.advertised = self.advertised.min(self.edge);
        self.edge < old
    }

    #[inline]
    pub(super) fn has_sack_blocks(&self) -> bool {
        !self.duplicate.is_empty() || !self.reassembly.is_empty()
    }

    /// Up to `room` blocks: any duplicate first, then the latest (RFC 2883, 4; RFC 2018, 4).
    pub(super) fn sack_blocks(&mut self, room: usize) -> SackBlocks {
        let mut blocks = SackBlocks::default();
        let duplicate = Some(std::mem::take(&mut self.duplicate)).filter(|range| !range.is_empty());
        for range in duplicate.into_iter().chain(self.reassembly.sack_blocks()).take(room) {
            blocks.push(self.space.number(range.start), self.space.number(range.end));
        }
        blocks
    }

    /// The window field of a SYN, which is never scaled (RFC 7323, 2.2).
    pub(super) fn advertise_in_syn(&mut self, window: u64) -> u16 {
        let field = u16::try_from(window).unwrap_or(u16::MAX);
        (self.edge, self.advertised, self.max_window) = (field.into(), field.into(), field.into());
        field
    }

    /// Fills in the acknowledgment and the window, which clears any pending ACK.
    #[inline]
    pub(super) fn stamp(&mut self, header: &mut Header, window: u64, keeps_edge: bool) {
        let mut offer = self.expressible(window);
        self.stretches_acks = false;
        if keeps_edge && self.received() + offer < self.advertised {
            offer = self.keep_edge(window);
        }
        self.last_ack_sent = self.rcv_nxt();
        header.ack = self.space.number(self.last_ack_sent);
        header.window = self.field(offer);
        self.advertised = self.received() + offer;
        self.edge = self.edge.max(self.advertised);
        self.max_window = self.max_window.max(offer as u32);
        (self.unacknowledged_segments, self.ack_now, self.ack_at) = (0, false, Instant::NEVER);
    }

    /// What to offer when rounding `window` down would move the edge back (RFC 9293, 3.8.6).
    ///
    /// Rounding up moves it on instead, and if the ACK covers less than a unit, the window does not
    /// fall at all (RFC 7323, appendix F). So that an unread stream still closes its window, such
    /// an ACK may overdraw the buffer by two units at most.
    fn keep_edge(&mut self, window: u64) -> u64 {
        let unit = 1 << self.scale;
        let up = self.expressible(self.advertised - self.received() + unit - 1);
        let may_round_up = self.has_whole_unit() || (window > 0 && up <= window + 2 * unit);
        let down = self.expressible(window.max(self.edge - self.received()));
        let offer = if may_round_up { up } else { down };
        self.stretches_acks = offer > window + unit || (offer > window && window <= unit);
        offer
    }
}
