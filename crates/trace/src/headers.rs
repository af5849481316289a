//! Where a frame's headers end, so that a capture can leave out its payload.

use etherparse::{IpNumber, LaxNetSlice, LaxSlicedPacket, TransportSlice};

/// All that an ICMP error has to quote of a TCP header: ports and sequence number (RFC 792).
const LEAST_QUOTE: usize = 8;

/// How many bytes at the start of `frame` are headers. What does not parse counts as payload.
pub(crate) fn length(frame: &[u8]) -> usize {
    let payload = LaxSlicedPacket::from_ethernet(frame).ok().and_then(|packet| payload(&packet));
    payload
        .and_then(|payload| payload.as_ptr().addr().checked_sub(frame.as_ptr().addr()))
        .filter(|&offset| offset <= frame.len())
        .unwrap_or(0)
}

fn payload<'a>(packet: &LaxSlicedPacket<'a>) -> Option<&'a [u8]> {
    Some(match (&packet.transport, &packet.net) {
        (Some(TransportSlice::Tcp(tcp)), _) => tcp.payload(),
        (Some(TransportSlice::Udp(udp)), _) => udp.payload(),
        (Some(TransportSlice::Icmpv4(icmp)), _) => match icmp.type_u8() {
            // The errors of RFC 1122, 3.2.2.
            3..=5 | 11 | 12 => quoted_payload(icmp.payload()),
            _ => icmp.payload(),
        },
        (Some(TransportSlice::Icmpv6(icmp)), _) => match icmp.type_u8() {
            // Errors (RFC 4443, 2.1).
            ..128 => quoted_payload(icmp.payload()),
            // Neighbour discovery, but for redirects, which quote a packet (RFC 4861, 4).
            133..=136 => &icmp.payload()[icmp.payload().len()..],
            _ => icmp.payload(),
        },
        (None, Some(LaxNetSlice::Arp(arp))) => &arp.slice()[arp.slice().len()..],
        (None, Some(net)) => net.ip_payload_ref()?.payload,
        (None, None) => packet.ether_payload()?.payload,
    })
}

fn quoted_payload(quote: &[u8]) -> &[u8] {
    let Ok(packet) = LaxSlicedPacket::from_ip(quote) else { return quote };
    match (&packet.transport, packet.ip_payload()) {
        (Some(TransportSlice::Tcp(tcp)), _) => tcp.payload(),
        (_, Some(ip)) if ip.ip_number == IpNumber::TCP && !ip.fragmented => {
            &ip.payload[ip.payload.len().min(LEAST_QUOTE)..]
        }
        (_, Some(ip)) => ip.payload,
        (_, None) => quote,
    }
}
