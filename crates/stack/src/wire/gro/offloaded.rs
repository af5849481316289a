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
const HOP_BY_HOP: u8 = 0;
const JUMBO_PAYLOAD: u8 = 0xc2;
const PAD_N: u8 = 1;

/// What has been done to a packet before it comes to us.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offloads {
    /// Its TCP checksum needs no verifying, and may be unfinished.
    pub trusted: bool,
    /// The payload of each segment but the last, if several were merged.
    pub segment_size: Option<u16>,
    /// Its CWR flag was on the first of those alone.
    pub cwr_once: bool,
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
            self.split(&parsed, packet, size, offloads.cwr_once);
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
    fn split(&mut self, whole: &TcpFrame, packet: &[u8], size: u32, cwr_once: bool) {
        let (len, segment_size) = (whole.payload.len() as u32, Segment::MAX_LEN / size * size);
        for (segment, offset) in
            (Burst { len, segment_size, accurate_ecn: !cwr_once, ..Burst::bare(whole.header) })
                .segments()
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
    if ipv6 {
        // Linux may put the length in a Jumbo Payload option (RFC 2675, 2), which becomes padding.
        let options = headers_len(true) + 2;
        if front[IPV6_LENGTH_AT + 2] == HOP_BY_HOP && front[options] == JUMBO_PAYLOAD {
            front[options] = PAD_N;
        }
    } else {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Endpoints, Gso, MAX_HEADERS_LEN, Mac, emit_tcp};
    use crate::{Flags, Header, Pool, Queue};

    fn endpoints(ipv6: bool) -> Endpoints {
        let ends = if ipv6 { ["[fd00::1]:1", "[fd00::2]:2"] } else { ["10.0.0.1:1", "10.0.0.2:2"] };
        Endpoints::new(Mac([2; 6]), Mac([4; 6]), ends[0].parse().unwrap(), ends[1].parse().unwrap())
    }

    fn payload(len: usize) -> Vec<u8> {
        (0..len).map(|index| (index % 251) as u8).collect()
    }

    fn header(flags: Flags) -> Header {
        Header { seq: u32::MAX - 9, flags: Flags::ACK | flags, ..Header::default() }
    }

    /// The flags of each piece that is handed on, and all their segments and payload.
    fn receive(packets: &[(Vec<u8>, Offloads)]) -> (Vec<Flags>, u32, Vec<u8>) {
        let mut gro = Gro::new(Pool::new(1 << 20), None);
        for (packet, offloads) in packets {
            gro.push_packet(&mut packet[..].into(), packet.len(), *offloads);
            gro.close();
        }
        let (mut flags, mut count, mut bytes) = (Vec::new(), 0, Vec::new());
        while let Some(Received(Contents::Tcp(merged))) = gro.pop() {
            assert_eq!(merged.segment.header.seq, (u32::MAX - 9).wrapping_add(bytes.len() as u32));
            flags.push(merged.segment.header.flags - Flags::ACK);
            count += merged.segment.count;
            bytes.extend_from_slice(&merged.payload.unwrap());
        }
        (flags, count, bytes)
    }

    #[test]
    fn a_burst_crosses_in_as_few_packets_as_its_flags_allow_at_any_mtu() {
        let (pool, mut queue, bytes) = (Pool::new(1 << 20), Queue::default(), payload(65_500));
        queue.extend(&bytes, &pool);
        let (cwr, fin) = (Flags::CWR, Flags::FIN);
        for (ipv6, segment_size, accurate_ecn, flags) in [
            (false, 1448, false, vec![cwr, fin]),
            (true, 8928, false, vec![cwr, fin]),
            (false, 30_000, true, vec![cwr, cwr, cwr | fin]),
        ] {
            let bare = Burst::bare(header(cwr | fin));
            let burst = Burst { len: 65_500, segment_size, accurate_ecn, ..bare };
            let mut packets = Vec::new();
            Gso::new(&endpoints(ipv6), &burst, &queue, None, None).offload(65_535, |packet| {
                let whole: Vec<_> = [packet.headers].into_iter().chain(packet.payload).collect();
                let (segment_size, whole) = (packet.segment_size, whole.concat());
                assert!(whole.len() <= 65_535);
                packets.push((whole, Offloads { trusted: true, segment_size, cwr_once: true }));
            });
            assert_eq!(receive(&packets), (flags, burst.count(), bytes.clone()));
        }
    }

    #[test]
    fn a_packet_of_big_tcp_is_taken_with_or_without_a_jumbo_option() {
        let bytes = payload(100_000);
        for (ipv6, jumbo, cwr_once) in
            [(false, false, true), (true, false, false), (true, true, true)]
        {
            let mut packet = vec![0; MAX_HEADERS_LEN];
            emit_tcp(&mut packet, &endpoints(ipv6), &header(Flags::CWR), &[]);
            packet.splice(headers_len(ipv6) + 20.., bytes.iter().copied());
            packet[if ipv6 { IPV6_LENGTH_AT } else { IPV4_LENGTH_AT }..][..2].fill(0);
            if jumbo {
                packet[IPV6_LENGTH_AT + 2] = HOP_BY_HOP;
                packet.splice(54..54, [6, 0, JUMBO_PAYLOAD, 4, 0, 1, 0x86, 0xbc]);
            }
            let offloads = Offloads { trusted: true, segment_size: Some(1000), cwr_once };
            let flags = vec![Flags::CWR, if cwr_once { Flags::empty() } else { Flags::CWR }];
            assert_eq!(receive(&[(packet, offloads)]), (flags, 100, bytes.clone()));
        }
    }
}
