//! Parsed TCP segments: what a [`Connection`](crate::Connection) takes and gives.

use crate::{AccEcnOption, MptcpOptions};

bitflags::bitflags! {
    /// The control bits, with their values on the wire.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u16 {
        /// No more data follows.
        const FIN = 0x01;
        /// Opens a connection.
        const SYN = 0x02;
        /// Resets a connection.
        const RST = 0x04;
        /// The sender has nothing more for now.
        const PSH = 0x08;
        /// The acknowledgment number is valid.
        const ACK = 0x10;
        /// Urgent data follows. It is delivered in line, like any other.
        const URG = 0x20;
        /// Echoes a congestion mark.
        const ECE = 0x40;
        /// The sender has reduced its cwnd.
        const CWR = 0x80;
        /// Asks for Accurate ECN, which then uses this, CWR and ECE as one counter.
        const AE = 0x100;
    }
}

impl Flags {
    const ACE_SHIFT: u32 = 6;

    /// AE, CWR and ECE, holding the low three bits of `ace` (RFC 9768, 3.2.2).
    #[inline]
    pub const fn from_ace(ace: u8) -> Self {
        Self::from_bits_retain((ace as u16 & 7) << Self::ACE_SHIFT)
    }

    /// AE, CWR and ECE as a number: the ACE field.
    #[inline]
    pub const fn ace(self) -> u8 {
        (self.bits() >> Self::ACE_SHIFT) as u8 & 7
    }
}

/// The ECN field of the IP header, with its values on the wire (RFC 3168, 5).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codepoint {
    /// Not ECN-capable.
    #[default]
    NotEct = 0,
    /// ECN-capable, ECT(1).
    Ect1 = 1,
    /// ECN-capable, ECT(0).
    Ect0 = 2,
    /// Congestion experienced.
    Ce = 3,
}

/// The timestamps option (RFC 7323, 3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamps {
    /// The sender's clock.
    pub value: u32,
    /// The peer's value that is echoed.
    pub echo: u32,
}

/// The blocks of a SACK option, as left and right edges in wire order (RFC 2018, 3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SackBlocks {
    edges: [(u32, u32); Self::CAPACITY],
    /// Wide, so that no padding follows: that makes headers slow to copy.
    len: u32,
}

impl SackBlocks {
    /// The most that fit in a header.
    pub const CAPACITY: usize = 4;

    /// Appends a block, unless there is no room.
    #[inline]
    pub fn push(&mut self, left: u32, right: u32) {
        if let Some(slot) = self.edges.get_mut(self.len as usize) {
            *slot = (left, right);
            self.len += 1;
        }
    }

    /// Keeps the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len as u32);
        self.edges[self.len as usize..].fill((0, 0));
    }

    /// The blocks.
    #[inline]
    pub fn as_slice(&self) -> &[(u32, u32)] {
        &self.edges[..self.len as usize]
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

/// A TCP header without ports and checksum, with the ECN field of the IP header around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The sequence number.
    pub seq: u32,
    /// The acknowledgment number.
    pub ack: u32,
    /// The control bits.
    pub flags: Flags,
    /// The window field, unscaled.
    pub window: u16,
    /// The IP header's ECN field.
    pub ecn: Codepoint,
    /// The maximum-segment-size option.
    pub mss: Option<u16>,
    /// The window-scale option.
    pub window_scale: Option<u8>,
    /// The SACK-permitted option.
    pub sack_permitted: bool,
    /// The timestamps option.
    pub timestamps: Option<Timestamps>,
    /// The SACK option.
    pub sack: SackBlocks,
    /// The MPTCP options.
    pub mptcp: MptcpOptions,
    /// The AccECN option.
    pub accecn: Option<AccEcnOption>,
}

impl Header {
    /// The size of a header without options.
    pub const MIN_LEN: u32 = 20;
    /// The most bytes that options may take.
    pub const MAX_OPTIONS_LEN: u32 = 40;

    /// The bytes that the options take on the wire. Each is padded to a multiple of four, except
    /// that SACK-permitted takes the place of the timestamps' padding, and so does SACK where that
    /// makes room for its second block.
    #[inline]
    pub fn options_len(&self) -> u32 {
        let timestamps = match self.timestamps {
            Some(_) => 12,
            None => 4 * u32::from(self.sack_permitted),
        };
        let sack = match self.sack.len {
            0 => 0,
            blocks => 4 * u32::from(!self.packs_sack()) + 8 * blocks,
        };
        4 * u32::from(self.mss.is_some())
            + 4 * u32::from(self.window_scale.is_some())
            + timestamps
            + sack
            + self.mptcp.padded_len()
            + self.accecn.as_ref().map_or(0, AccEcnOption::padded_len)
    }

    /// Timestamps, two SACK blocks and MPTCP's 64-bit data ACK fit only without padding.
    #[inline]
    pub(crate) fn packs_sack(&self) -> bool {
        self.mptcp.padded_len() == 12
            && self.sack.len == 2
            && self.timestamps.is_some()
            && (self.mss, self.window_scale, self.sack_permitted) == (None, None, false)
    }

    /// The reset that answers this header, with `len` bytes of payload, where there is no
    /// connection (RFC 9293, 3.10.7.1). A reset gets no answer.
    pub fn reset_reply(&self, len: u32) -> Option<Header> {
        if self.flags.contains(Flags::RST) {
            return None;
        }
        if self.flags.contains(Flags::ACK) {
            return Some(Header { seq: self.ack, flags: Flags::RST, ..Header::default() });
        }
        let ack = self.seq.wrapping_add(len).wrapping_add(self.control_len());
        Some(Header { ack, flags: Flags::RST | Flags::ACK, ..Header::default() })
    }

    /// The sequence space that SYN and FIN take.
    pub(crate) fn control_len(&self) -> u32 {
        (self.flags & (Flags::SYN | Flags::FIN)).bits().count_ones()
    }
}

/// One received segment, or several consecutive ones merged. The payload stays with the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The header; of merged segments, the first one's, with the last one's PSH and FIN.
    pub header: Header,
    /// Bytes of payload.
    pub len: u32,
    /// How many segments were merged into this one.
    pub count: u32,
}

impl Segment {
    /// The most payload in a burst, and in merged segments.
    pub const MAX_LEN: u32 = 65_535;

    /// A single segment with `len` bytes of payload.
    #[inline]
    pub fn new(header: Header, len: u32) -> Self {
        Self { header, len, count: 1 }
    }

    /// Appends `next` if handling both at once loses nothing: it must be the data that follows,
    /// under a header that is otherwise the same. So duplicate ACKs, SACKs, a change of CE mark
    /// or of ECN feedback, and each MPTCP mapping are all seen on their own.
    #[inline]
    pub fn merge(&mut self, next: &Segment) -> bool {
        let (first, second) = (&self.header, &next.header);
        let mergeable = self.has_room_for(next.len)
            && second.seq == first.seq.wrapping_add(self.len)
            && (Flags::PSH | Flags::FIN).contains(first.flags ^ second.flags)
            && (first.ack, first.window, first.ecn) == (second.ack, second.window, second.ecn)
            && first.timestamps == second.timestamps
            && second.sack.is_empty()
            && first.mptcp == second.mptcp
            && first.accecn == second.accecn;
        if mergeable {
            self.header.flags |= next.header.flags;
            self.len += next.len;
            self.count += next.count;
        }
        mergeable
    }

    /// Whether `len` more bytes under the same header could be merged into this.
    #[inline]
    pub(crate) fn has_room_for(&self, len: u32) -> bool {
        self.len > 0
            && len > 0
            && self.len + len <= Self::MAX_LEN
            && !self.header.flags.intersects(Flags::SYN | Flags::FIN | Flags::RST | Flags::URG)
            && self.header.sack.is_empty()
    }
}

/// Where in the received stream a segment's payload belongs.
///
/// The range may overlap out-of-order data that was placed before, but never begins below what
/// [`Connection::received`](crate::Connection::received) was before the segment came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// Bytes to discard from the front of the payload.
    pub skip: u32,
    /// Bytes to keep after those.
    pub len: u32,
    /// The stream offset of the first byte kept.
    pub offset: u64,
}

/// One decision to send: a bare header, or a range of the stream to segment (GSO).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Burst {
    /// The subflow that sends it; 0 for plain TCP.
    pub subflow: usize,
    /// The template for the segments' headers; see [`segments`](Self::segments).
    pub header: Header,
    /// The stream offset of the first byte of payload.
    pub offset: u64,
    /// Bytes of payload in all.
    pub len: u32,
    /// The payload of every segment but the last. Never zero.
    pub segment_size: u32,
    /// Whether the payload was sent before.
    pub retransmission: bool,
    /// Whether CWR is a bit of Accurate ECN's counter, and so belongs on every segment.
    pub accurate_ecn: bool,
}

impl Burst {
    #[inline]
    pub(crate) fn bare(header: Header) -> Self {
        let (retransmission, accurate_ecn) = (false, false);
        Self {
            subflow: 0,
            header,
            offset: 0,
            len: 0,
            segment_size: 1,
            retransmission,
            accurate_ecn,
        }
    }

    /// How many segments this is: at least one.
    #[inline]
    pub fn count(&self) -> u32 {
        Self::count_of(self.len, self.segment_size)
    }

    #[inline]
    pub(crate) fn count_of(len: u32, segment_size: u32) -> u32 {
        if len <= segment_size { 1 } else { len.div_ceil(segment_size) }
    }

    /// The flags of segment `index` out of `count`: PSH and FIN go on the last, and CWR on the
    /// first, unless it is part of the ACE field (RFC 9768, 3.3.4).
    #[inline]
    pub fn flags_of(&self, index: u32, count: u32) -> Flags {
        let mut flags = self.header.flags;
        if index > 0 && !self.accurate_ecn {
            flags -= Flags::CWR;
        }
        if index + 1 < count {
            flags -= Flags::PSH | Flags::FIN;
        }
        flags
    }

    /// Each segment, with the stream offset of its payload. Their headers differ only in sequence
    /// number and [flags](Self::flags_of).
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = (Segment, u64)> {
        let count = self.count();
        (0..count).map(move |index| {
            let start = index * self.segment_size;
            let header = Header {
                seq: self.header.seq.wrapping_add(start),
                flags: self.flags_of(index, count),
                ..self.header
            };
            let len = self.segment_size.min(self.len - start);
            (Segment::new(header, len), self.offset + u64::from(start))
        })
    }
}
