//! Frames as a router or a middlebox would make them. None of them has a VLAN tag.

use std::net::IpAddr;

use etherparse::checksum::Sum16BitWords;
use etherparse::{Icmpv4Type, Icmpv6Type, PacketBuilder};
use longhaul_stack::Header;
use longhaul_stack::wire::{self, Endpoints, Mac};

/// The length of an Ethernet header.
pub const ETHERNET_LEN: usize = 14;

/// A frame with that TCP segment.
pub fn tcp(endpoints: &Endpoints, header: &Header, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![0; wire::MAX_HEADERS_LEN + payload.len()];
    let len = wire::emit_tcp(&mut frame, endpoints, header, payload);
    frame.truncate(len);
    frame
}

/// What an ICMP error says, in either IP version.
#[derive(Clone, Copy, Debug)]
pub enum Complaint {
    /// The next link has only this MTU.
    TooBig(u16),
    /// The destination is out of reach for now.
    HostUnreachable,
    /// Any type, code and the four bytes after the checksum.
    Raw(u8, u8, [u8; 4]),
}

/// The ICMP error with which `router` answers `frame`, quoting up to `quoted` bytes of its TCP
/// segment.
pub fn icmp_error(frame: &[u8], router: IpAddr, complaint: Complaint, quoted: usize) -> Vec<u8> {
    let (kind, code, rest) = match (complaint, router.is_ipv6()) {
        (Complaint::TooBig(mtu), false) => (3, 4, u32::from(mtu).to_be_bytes()),
        (Complaint::TooBig(mtu), true) => (2, 0, u32::from(mtu).to_be_bytes()),
        (Complaint::HostUnreachable, false) => (3, 1, [0; 4]),
        (Complaint::HostUnreachable, true) => (1, 3, [0; 4]),
        (Complaint::Raw(kind, code, rest), _) => (kind, code, rest),
    };
    let [to, from] = [&frame[6..12], &frame[..6]].map(|mac| Mac(mac.try_into().unwrap()));
    let (ethernet, packet) = (PacketBuilder::ethernet2(from.0, to.0), &frame[ETHERNET_LEN..]);
    let quote = |ip_len: usize| &packet[..packet.len().min(ip_len + quoted)];
    let mut error = Vec::new();
    match router {
        IpAddr::V4(router) => ethernet
            .ipv4(router.octets(), packet[12..16].try_into().unwrap(), 64)
            .icmpv4(Icmpv4Type::Unknown { type_u8: kind, code_u8: code, bytes5to8: rest })
            .write(&mut error, quote(20)),
        IpAddr::V6(router) => ethernet
            .ipv6(router.octets(), packet[8..24].try_into().unwrap(), 64)
            .icmpv6(Icmpv6Type::Unknown { type_u8: kind, code_u8: code, bytes5to8: rest })
            .write(&mut error, quote(40)),
    }
    .expect("a vector takes any packet");
    error
}

/// Makes the checksums right again where it can, so that damage reaches the code behind them.
pub fn repair(frame: &mut [u8]) -> Option<()> {
    let ipv6 = *frame.get(12)? == 0x86;
    let (start, addresses, protocol) = if ipv6 { (54, 22..54, 20) } else { (34, 26..34, 23) };
    let protocol = *frame.get(protocol).filter(|_| frame.len() >= start)?;
    let field = |at: usize| usize::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
    let end = if ipv6 { start + field(18) } else { 14 + field(16) };
    let mut sum = Sum16BitWords::new();
    if protocol != 1 {
        let len = (end.checked_sub(start)? as u16).to_be_bytes();
        sum = sum.add_slice(&frame[addresses]).add_2bytes([0, protocol]).add_2bytes(len);
    }
    let fill = |bytes: &mut [u8], at: usize, sum: Sum16BitWords| {
        bytes.get_mut(at..at + 2)?.fill(0);
        let checksum = sum.add_slice(bytes).ones_complement();
        bytes[at..at + 2].copy_from_slice(&checksum.to_ne_bytes());
        Some(())
    };
    if !ipv6 {
        fill(&mut frame[14..34], 10, Sum16BitWords::new());
    }
    fill(frame.get_mut(start..end)?, if protocol == 6 { 16 } else { 2 }, sum)
}
