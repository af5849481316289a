//! Packets that the kernel or the NIC has already verified or merged.

use super::{Contents, Gro, Merged, Received};
use crate::buffer::Chunk;
use crate::checksum::Sum;
use crate::wire::extensions::{self, Outcome};
use crate::wire::ip::{IPV4_CHECKSUM_AT, IPV4_LENGTH_AT, IPV6_LENGTH_AT};
use crate::wire::{ETHERNET_LEN, TcpFrame, headers_len, tcp};
use crate::{Burst, Direction, Segment};

/// All the headers of a packet must lie within this many bytes.
const FRONT: usize = 512;

/// What has been done to a packet before it comes to us.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offloads {
    /// Its TCP checksum needs no verifying, and may be unfinished.
    pub trusted: bool,
    /// The payload of each segment but the last, if several were merged.
    pub segment_size: Option<u16>,
}

impl Gro {
    /// Takes the packet of `len` bytes at the front of `buffer`, whose VLAN tag is gone. Returns
    /// whether to go on with the next.
    ///
    /// A buffer of 64 KiB that is well filled is kept, and another is left in its place.
    #[inline]
    pub fn push_packet(&mut self, buffer: &mut Box<[u8]>, len: usize, offloads: Offloads) -> bool {
        let packet = &buffer[..len];
        if let Some(capture) = &mut self.capture {
            capture(self.now, Direction::Received, packet);
        }
        let parsed = tcp::parse(packet, offloads.trusted).ok();
        let Some(mut parsed) =
            parsed.or_else(|| offloads.trusted.then(|| parse_unusual(packet))?)
        else {
            self.frames += 1;
            self.push_other(packet);
            return self.wants_more();
        };
        let size = offloads.segment_size.map_or(Segment::MAX_LEN, u32::from).max(1);
        parsed.count = Burst::count_of(parsed.payload.len() as u32, size);
        self.frames += parsed.count as usize;
        if buffer.len() == Chunk::LARGEST && parsed.payload.len() >= Chunk::LARGEST / 2 {
            self.close();
            let payload = Some(self.pool.exchange(buffer, parsed.payload.clone()));
            let merged = Merged { endpoints: parsed.endpoints, segment: parsed.segment(), payload };
            self.complete.push_back(Received(Contents::Tcp(merged)));
        } else if parsed.payload.len() <= Segment::MAX_LEN as usize {
            self.merge_or_begin(&parsed, packet);
        } else {
            self.split(&parsed, packet, size);
        }
        self.wants_more()
    }

    /// Takes a reset that another stack on this host has sent from one of our ports.
    #[cold]
    pub fn push_host_reset(&mut self, frame: &[u8]) -> bool {
        self.frames += 1;
        self.host_resets.extend(tcp::parse(frame, true).map(|reset| reset.endpoints));
        self.wants_more()
    }

    /// Cuts a packet of BIG TCP at segment boundaries.
    #[cold]
    fn split(&mut self, whole: &TcpFrame, packet: &[u8], size: u32) {
        let (len, segment_size) = (whole.payload.len() as u32, Segment::MAX_LEN / size * size);
        for (segment, offset) in
            (Burst { len, segment_size, ..Burst::bare(whole.header) }).segments()
        {
            let start = whole.payload.start + offset as usize;
            let (payload, count) =
                (start..start + segment.len as usize, Burst::count_of(segment.len, size));
            self.merge_or_begin(
                &TcpFrame { header: segment.header, payload, count, ..*whole },
                packet,
            );
        }
    }
}

/// Reads a trusted packet that has IPv6 extension headers, or is too long for its IP header, whose
/// length is then 0. Its front is read as if that were all.
#[cold]
fn parse_unusual(packet: &[u8]) -> Option<TcpFrame> {
    let ipv6 = packet.get(ETHERNET_LEN)? >> 4 == 6;
    let (length_at, uncounted) =
        if ipv6 { (IPV6_LENGTH_AT, headers_len(true)) } else { (IPV4_LENGTH_AT, ETHERNET_LEN) };
    let end = match u16::from_be_bytes(*packet.get(length_at..)?.first_chunk()?) {
        0 => packet.len(),
        length => uncounted + usize::from(length),
    };
    let (mut front, front_len) = ([0; FRONT], end.min(FRONT));
    front[..front_len].copy_from_slice(&packet.get(..end)?[..front_len]);
    front[length_at..][..2]
        .copy_from_slice(&(front_len.checked_sub(uncounted)? as u16).to_be_bytes());
    if !ipv6 {
        front[IPV4_CHECKSUM_AT..][..2].fill(0);
        let header = &front[ETHERNET_LEN..][..4 * usize::from(front[ETHERNET_LEN] & 0x0f)];
        let checksum = Sum::of(header).field();
        front[IPV4_CHECKSUM_AT..][..2].copy_from_slice(&checksum);
    }
    let len = match extensions::strip(&mut front[..front_len]).ok()? {
        Outcome::Removed(len) => len,
        // A length that is not 0 was refused for a reason, such as the header's checksum.
        Outcome::Absent if packet[length_at..][..2] == [0, 0] => front_len,
        _ => return None,
    };
    let parsed = tcp::parse(&front[..len], true).ok()?;
    Some(TcpFrame { payload: front_len - parsed.payload.len()..end, ..parsed })
}
