//! ARP (RFC 826), neighbour discovery (RFC 4861) and ICMP (RFC 792, 4443).

use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use etherparse::icmpv6::NeighborAdvertisementHeader;
use etherparse::{
    ArpEthIpv4Packet, ArpHardwareId, ArpOperation, ArpPacket, EtherType, Ethernet2Header,
    IcmpEchoHeader, Icmpv4Header, Icmpv4Slice, Icmpv4Type, Icmpv6Header, Icmpv6Slice, Icmpv6Type,
    IpNumber,
};

use super::ip::Packet;
use super::{Addresses, ETHERNET_LEN, IcmpError, Mac, Rejection, icmp_error, pad};
use crate::checksum::Sum;

const ICMP_HEADER_LEN: usize = 8;
/// A packet with this hop limit has crossed no router (RFC 4861, 3.1).
const ON_LINK_HOP_LIMIT: u8 = 255;
const SOURCE_MAC_OPTION: u8 = 1;
const TARGET_MAC_OPTION: u8 = 2;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const SOLICITED_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0);

/// An IP address and the Ethernet address that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neighbour {
    pub(crate) ip: IpAddr,
    pub(crate) mac: Mac,
}

/// A message other than TCP that a host must handle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Message {
    /// `sender` asks who has `target`.
    Solicitation {
        sender: Neighbour,
        target: IpAddr,
    },
    /// A neighbour gives its Ethernet address, and whether that `overrides` what is known of it.
    Advertisement {
        neighbour: Neighbour,
        overrides: bool,
    },
    /// A ping, whose data lies at `data` in the frame.
    EchoRequest {
        addresses: Addresses,
        echo: IcmpEchoHeader,
        data: Range<usize>,
    },
    Error(IcmpError),
}

pub(crate) fn parse(frame: &[u8]) -> Result<Message, Rejection> {
    let (ethernet, rest) = Ethernet2Header::from_slice(frame).or(Err(Rejection::Malformed))?;
    if ethernet.ether_type == EtherType::ARP {
        return parse_arp(rest);
    }
    let packet = Packet::parse(frame)?;
    let bytes = &frame[packet.payload.clone()];
    if packet.protocol != icmp(&packet.addresses) {
        return Err(Rejection::OtherProtocol);
    }
    if !icmp_sum(&packet.addresses, bytes).is_valid() {
        return Err(Rejection::Malformed);
    }
    if packet.addresses.is_ipv6() {
        return parse_icmpv6(&packet, bytes);
    }
    match Icmpv4Slice::from_slice(bytes).or(Err(Rejection::Malformed))?.icmp_type() {
        Icmpv4Type::EchoRequest(echo) => Ok(echo_request(&packet, echo)),
        _ => icmp_error::parse(packet.addresses, bytes).map(Message::Error),
    }
}

fn parse_arp(bytes: &[u8]) -> Result<Message, Rejection> {
    let mut arp = ArpPacket::from_slice(bytes).or(Err(Rejection::Malformed))?;
    // Some devices give this type on Ethernet, and Linux takes it.
    if arp.hw_addr_type == ArpHardwareId::IEEE802 {
        arp.hw_addr_type = ArpHardwareId::ETHERNET;
    }
    let arp = arp.try_eth_ipv4().or(Err(Rejection::OtherProtocol))?;
    let sender = Neighbour { ip: arp.sender_ipv4.into(), mac: Mac(arp.sender_mac) };
    match arp.operation {
        ArpOperation::REQUEST => {
            Ok(Message::Solicitation { sender, target: arp.target_ipv4.into() })
        }
        ArpOperation::REPLY => Ok(Message::Advertisement { neighbour: sender, overrides: true }),
        _ => Err(Rejection::OtherProtocol),
    }
}

fn parse_icmpv6(packet: &Packet, bytes: &[u8]) -> Result<Message, Rejection> {
    let icmp = Icmpv6Slice::from_slice(bytes).or(Err(Rejection::Malformed))?;
    let neighbour =
        |ip, mac: Option<Mac>| Neighbour { ip, mac: mac.unwrap_or(packet.addresses.source_mac) };
    match icmp.icmp_type() {
        Icmpv6Type::EchoRequest(echo) => Ok(echo_request(packet, echo)),
        Icmpv6Type::NeighborSolicitation => {
            let (target, mac) = parse_discovery(packet, icmp.payload(), SOURCE_MAC_OPTION)?;
            let sender = neighbour(packet.addresses.source, mac);
            Ok(Message::Solicitation { sender, target })
        }
        Icmpv6Type::NeighborAdvertisement(flags) => {
            let (target, mac) = parse_discovery(packet, icmp.payload(), TARGET_MAC_OPTION)?;
            // RFC 4861, 7.2.5.
            let overrides = flags.r#override && mac.is_some();
            Ok(Message::Advertisement { neighbour: neighbour(target, mac), overrides })
        }
        _ => icmp_error::parse(packet.addresses, bytes).map(Message::Error),
    }
}

/// The target address, and the Ethernet address in the option `kind` (RFC 4861, 7.1).
fn parse_discovery(
    packet: &Packet,
    body: &[u8],
    kind: u8,
) -> Result<(IpAddr, Option<Mac>), Rejection> {
    let (&target, mut options) = body.split_first_chunk::<16>().ok_or(Rejection::Malformed)?;
    let (target, mut named) = (IpAddr::from(target), None);
    if packet.hop_limit != ON_LINK_HOP_LIMIT || target.is_multicast() {
        return Err(Rejection::Malformed);
    }
    while !options.is_empty() {
        let units = options.get(1).filter(|&&units| units > 0).ok_or(Rejection::Malformed)?;
        let (option, rest) =
            options.split_at_checked(8 * usize::from(*units)).ok_or(Rejection::Malformed)?;
        if let (true, Ok(mac)) = (option[0] == kind, option[2..].try_into()) {
            named = Some(Mac(mac));
        }
        options = rest;
    }
    Ok((target, named))
}

fn echo_request(packet: &Packet, echo: IcmpEchoHeader) -> Message {
    let data = packet.payload.start + ICMP_HEADER_LEN..packet.payload.end;
    Message::EchoRequest { addresses: packet.addresses, echo, data }
}

/// Writes a frame in which `local` asks who has `target`, and returns its length.
pub(crate) fn emit_solicitation(frame: &mut [u8], local: Neighbour, target: IpAddr) -> usize {
    let IpAddr::V6(target) = target else {
        let unknown = Neighbour { ip: target, mac: Mac::default() };
        return emit_arp(frame, ArpOperation::REQUEST, local, unknown, Mac::BROADCAST);
    };
    // RFC 4291, 2.7.1.
    let group = multicast(SOLICITED_NODES | Ipv6Addr::from_bits(target.to_bits() & 0xff_ffff));
    let kind = Icmpv6Type::NeighborSolicitation;
    emit_discovery(frame, local, group, kind, target, SOURCE_MAC_OPTION)
}

/// Writes a frame in which `local` answers `asker`, and returns its length.
pub(crate) fn emit_advertisement(frame: &mut [u8], local: Neighbour, asker: Neighbour) -> usize {
    let IpAddr::V6(target) = local.ip else {
        return emit_arp(frame, ArpOperation::REPLY, local, asker, asker.mac);
    };
    // One who probes for a duplicate has no address to answer to (RFC 4861, 7.2.4).
    let solicited = !asker.ip.is_unspecified();
    let destination = if solicited { asker } else { multicast(ALL_NODES) };
    let flags = NeighborAdvertisementHeader { router: false, solicited, r#override: true };
    let kind = Icmpv6Type::NeighborAdvertisement(flags);
    emit_discovery(frame, local, destination, kind, target, TARGET_MAC_OPTION)
}

/// Writes a gratuitous ARP or unsolicited advertisement for `local` (RFC 5227, 2.3; RFC 4861,
/// 7.2.6), and returns its length.
pub(crate) fn emit_announcement(frame: &mut [u8], local: Neighbour) -> usize {
    if local.ip.is_ipv4() {
        return emit_solicitation(frame, local, local.ip);
    }
    emit_advertisement(frame, local, Neighbour { ip: Ipv6Addr::UNSPECIFIED.into(), mac: local.mac })
}

/// Writes the answer to a ping that came with `request`, and returns its length, which is no more
/// than the request's once padded.
pub(crate) fn emit_echo_reply(
    frame: &mut [u8],
    request: &Addresses,
    echo: IcmpEchoHeader,
    data: &[u8],
) -> usize {
    let local = Neighbour { ip: request.destination, mac: request.destination_mac };
    let addresses = between(local, Neighbour { ip: request.source, mac: request.source_mac });
    let packet = Packet::new(addresses, icmp(&addresses), ICMP_HEADER_LEN + data.len());
    if addresses.is_ipv6() {
        let header = Icmpv6Header::new(Icmpv6Type::EchoReply(echo)).to_bytes();
        emit_icmp(frame, &packet, &[&header, data])
    } else {
        let header = Icmpv4Header::new(Icmpv4Type::EchoReply(echo)).to_bytes();
        emit_icmp(frame, &packet, &[&header, data])
    }
}

fn emit_arp(
    frame: &mut [u8],
    operation: ArpOperation,
    sender: Neighbour,
    target: Neighbour,
    destination: Mac,
) -> usize {
    let octets = |neighbour: Neighbour| match neighbour.ip {
        IpAddr::V4(ip) => ip.octets(),
        IpAddr::V6(_) => [0; 4],
    };
    let arp = ArpEthIpv4Packet {
        operation,
        sender_mac: sender.mac.0,
        sender_ipv4: octets(sender),
        target_mac: target.mac.0,
        target_ipv4: octets(target),
    };
    let (source, destination) = (sender.mac.0, destination.0);
    let ethernet = Ethernet2Header { source, destination, ether_type: EtherType::ARP };
    concatenate(frame, &[&ethernet.to_bytes(), &arp.to_bytes()]);
    pad(frame, ETHERNET_LEN + ArpEthIpv4Packet::LEN)
}

fn emit_discovery(
    frame: &mut [u8],
    local: Neighbour,
    destination: Neighbour,
    kind: Icmpv6Type,
    target: Ipv6Addr,
    option: u8,
) -> usize {
    let header = Icmpv6Header::new(kind).to_bytes();
    let parts: [&[u8]; _] = [&header, &target.octets(), &[option, 1], &local.mac.0];
    let len = parts.iter().map(|part| part.len()).sum();
    let packet = Packet::new(between(local, destination), IpNumber::IPV6_ICMP, len);
    emit_icmp(frame, &Packet { hop_limit: ON_LINK_HOP_LIMIT, ..packet }, &parts)
}

fn emit_icmp(frame: &mut [u8], packet: &Packet, parts: &[&[u8]]) -> usize {
    packet.emit(frame);
    let message = &mut frame[packet.payload.clone()];
    concatenate(message, parts);
    let checksum = icmp_sum(&packet.addresses, message).field();
    message[2..4].copy_from_slice(&checksum);
    pad(frame, packet.payload.end)
}

fn concatenate(target: &mut [u8], parts: &[&[u8]]) {
    let mut position = 0;
    for part in parts {
        target[position..][..part.len()].copy_from_slice(part);
        position += part.len();
    }
}

fn icmp(addresses: &Addresses) -> IpNumber {
    if addresses.is_ipv6() { IpNumber::IPV6_ICMP } else { IpNumber::ICMP }
}

/// Only ICMPv6 has a pseudo-header (RFC 4443, 2.3).
fn icmp_sum(addresses: &Addresses, message: &[u8]) -> Sum {
    let mut sum = Sum::of(message);
    if addresses.is_ipv6() {
        sum += addresses.pseudo_header(IpNumber::IPV6_ICMP, message.len());
    }
    sum
}

/// A group with its Ethernet address (RFC 2464, 7).
fn multicast(group: Ipv6Addr) -> Neighbour {
    let [.., a, b, c, d] = group.octets();
    Neighbour { ip: group.into(), mac: Mac([0x33, 0x33, a, b, c, d]) }
}

fn between(source: Neighbour, destination: Neighbour) -> Addresses {
    Addresses {
        source_mac: source.mac,
        destination_mac: destination.mac,
        source: source.ip,
        destination: destination.ip,
    }
}
