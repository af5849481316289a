//! Whole Ethernet frames, to and from a [`Header`](crate::Header).
//!
//! These functions know plain frames only. A [`Host`](crate::Host) takes out VLAN tags and IPv6
//! extension headers first.

pub(crate) mod control;
pub(crate) mod extensions;
mod gro;
mod gso;
mod icmp_error;
mod ip;
mod options;
mod prediction;
mod tcp;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod vlan;

use std::fmt;
use std::net::SocketAddr;

pub use crate::buffer::Slices;
pub(crate) use gro::{Contents, Merged};
pub use gro::{Gro, Offloads, Received};
pub use gso::{Gso, GsoPacket};
pub(crate) use icmp_error::IcmpError;
pub(crate) use ip::{Addresses, HOP_LIMIT, headers_len};
pub use tcp::{TcpFrame, parse_tcp};
pub use template::{emit_ip, emit_tcp};
pub use vlan::VLAN_TAG_LEN;

/// The most that Ethernet, IP and TCP headers take in a frame that this stack sends.
pub const MAX_HEADERS_LEN: usize = ETHERNET_LEN + 40 + 60;

/// The length of an Ethernet header.
pub const ETHERNET_LEN: usize = etherparse::Ethernet2Header::LEN;
const MIN_FRAME_LEN: usize = 60;

/// An Ethernet address.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    pub(crate) const BROADCAST: Self = Self([0xff; 6]);

    pub(crate) fn is_multicast(self) -> bool {
        self.0[0] & 1 == 1
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(formatter, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// The L2/L3 addressing of a TCP segment, with its ports. It goes by IPv4 if both addresses are
/// IPv4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoints {
    /// The Ethernet address of the sender, or of the last router.
    pub source_mac: Mac,
    /// The Ethernet address of the next hop.
    pub destination_mac: Mac,
    /// The sender.
    pub source: SocketAddr,
    /// The receiver.
    pub destination: SocketAddr,
    /// These two are for sending only, and keep their defaults when a frame is parsed.
    hop_limit: u8,
    traffic_class: u8,
}

impl Endpoints {
    /// The addressing from `source` to `destination`.
    #[inline]
    pub fn new(
        source_mac: Mac,
        destination_mac: Mac,
        source: SocketAddr,
        destination: SocketAddr,
    ) -> Self {
        let (hop_limit, traffic_class) = (HOP_LIMIT, 0);
        Self { source_mac, destination_mac, source, destination, hop_limit, traffic_class }
    }

    /// Takes the IP header's settings from `config` (RFC 9293, 3.9.1.9 and 3.9.2).
    pub(crate) fn configure(&mut self, config: &crate::Config) {
        (self.hop_limit, self.traffic_class) = (config.hop_limit.max(1), config.traffic_class);
    }

    /// The addressing of a reply.
    pub fn reversed(&self) -> Self {
        Self::new(self.destination_mac, self.source_mac, self.destination, self.source)
    }

    #[inline]
    fn addresses(&self) -> Addresses {
        Addresses {
            source_mac: self.source_mac,
            destination_mac: self.destination_mac,
            source: self.source.ip(),
            destination: self.destination.ip(),
        }
    }
}

/// Why a frame gives no TCP segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// It carries another protocol, a VLAN tag or an IPv6 extension header.
    #[error("the frame carries another protocol")]
    OtherProtocol,
    /// It is an IP fragment.
    #[error("the frame is an IP fragment")]
    Fragment,
    /// It is cut short, or a header is impossible or damaged.
    #[error("the frame is malformed")]
    Malformed,
    /// The TCP checksum is wrong, so none of these fields can be trusted.
    #[error("the TCP checksum is wrong")]
    #[non_exhaustive]
    BadChecksum {
        /// The addresses and ports that it claims.
        endpoints: Endpoints,
        /// The acknowledgment number that it claims.
        ack: u32,
        /// Whether the field covers just the pseudo-header, as a sender leaves it for its network
        /// card to finish.
        unfinished: bool,
    },
}

/// Pads a frame of `len` bytes to Ethernet's minimum, which not every driver does, and returns its
/// new length.
#[inline]
fn pad(frame: &mut [u8], len: usize) -> usize {
    if len < MIN_FRAME_LEN {
        frame[len..MIN_FRAME_LEN].fill(0);
    }
    len.max(MIN_FRAME_LEN)
}

/// Whether a frame looks like an ARP reply or a neighbour advertisement. Nothing is verified.
pub(crate) fn is_neighbour_answer(frame: &[u8]) -> bool {
    const ARP_REPLY: u8 = 2;
    const ICMPV6: u8 = 58;
    const ADVERTISEMENT: u8 = 136;
    match frame.get(ETHERNET_LEN - 2..) {
        Some([0x08, 0x06, arp @ ..]) => arp.get(7) == Some(&ARP_REPLY),
        Some([0x86, 0xdd, ip @ ..]) => {
            (ip.get(6), ip.get(40)) == (Some(&ICMPV6), Some(&ADVERTISEMENT))
        }
        _ => false,
    }
}
