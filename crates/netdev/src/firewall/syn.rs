//! A SYN as a raw socket gives it.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use etherparse::{Ethernet2Header, IpNumber, IpSlice, Ipv6Header, TcpHeaderSlice, TcpSlice};
use nix::cmsg_space;
use nix::sys::socket::{ControlMessageOwned as Field, MsgFlags, SockaddrStorage, recvmsg};
use rustix::net::{RecvFlags, recv};

/// A SYN that the host's firewall has accepted.
#[derive(Debug)]
pub struct Syn<'a> {
    /// Its sender.
    pub source: SocketAddr,
    /// Its receiver, after any NAT.
    pub destination: SocketAddr,
    /// Its sequence number.
    pub seq: u32,
    /// The index of the interface that it came by.
    pub(super) interface: u32,
    /// The whole IP packet.
    pub packet: &'a [u8],
}

impl<'a> Syn<'a> {
    /// Gives `None` for a packet that is malformed, or too long for `buffer`.
    pub(super) fn receive(
        socket: BorrowedFd<'_>,
        buffer: &'a mut [u8],
    ) -> io::Result<Option<Self>> {
        let mut control = cmsg_space!(libc::in6_pktinfo, libc::c_int, libc::c_int);
        // IPv6 gives its header's fields apart from the payload (RFC 3542, 3), so leave room for it.
        let mut payload = [IoSliceMut::new(&mut buffer[Ipv6Header::LEN..])];
        let (socket, flags) = (socket.as_raw_fd(), MsgFlags::MSG_TRUNC);
        let message = recvmsg::<SockaddrStorage>(socket, &mut payload, Some(&mut control), flags)?;
        let (mut ipv6, mut interface) = (Ipv6Header::default(), 0);
        for field in message.cmsgs()? {
            match field {
                Field::Ipv4PacketInfo(info) => interface = info.ipi_ifindex as u32,
                Field::Ipv6PacketInfo(info) => {
                    (interface, ipv6.destination) = (info.ipi6_ifindex, info.ipi6_addr.s6_addr);
                }
                Field::Ipv6TClass(class) => ipv6.traffic_class = class as u8,
                Field::Ipv6HopLimit(limit) => ipv6.hop_limit = limit as u8,
                _ => {}
            }
        }
        let (len, sender) =
            (message.bytes, message.address.and_then(|from| from.as_sockaddr_in6().copied()));
        let Some(packet) = buffer.get_mut(..Ipv6Header::LEN + len) else { return Ok(None) };
        let Some(sender) = sender else {
            return Ok(Self::parse(&packet[Ipv6Header::LEN..], interface));
        };
        (ipv6.source, ipv6.next_header) = (sender.ip().octets(), IpNumber::TCP);
        ipv6.payload_length = len as u16;
        packet[..Ipv6Header::LEN].copy_from_slice(&ipv6.to_bytes());
        Ok(Self::parse(packet, interface))
    }

    /// A copy of the packet with its TCP checksum computed afresh.
    pub fn finished(&self) -> Option<Vec<u8>> {
        let ip = IpSlice::from_slice(self.packet).ok()?;
        let tcp = TcpSlice::from_slice(ip.payload().payload).ok()?;
        let checksum = match &ip {
            IpSlice::Ipv4(ip) => {
                tcp.calc_checksum_ipv4(ip.header().source(), ip.header().destination())
            }
            IpSlice::Ipv6(ip) => {
                tcp.calc_checksum_ipv6(ip.header().source(), ip.header().destination())
            }
        };
        let (mut packet, tcp_at) = (self.packet.to_vec(), self.packet.len() - tcp.slice().len());
        packet[tcp_at + 16..][..2].copy_from_slice(&checksum.ok()?.to_be_bytes());
        Some(packet)
    }

    /// Whether the kernel's copy of the `packet` that `socket` has just sent shows other ends. One
    /// that waits for a neighbour has no copy yet, but the SYN's retransmission will.
    pub(super) fn left_changed(socket: BorrowedFd<'_>, packet: &[u8]) -> bool {
        let (ours, mut frame, mut changed) = (Syn::parse(packet, 0), [0; 256], false);
        while let Ok((len, _)) = recv(socket, &mut frame, RecvFlags::ERRQUEUE) {
            let left = frame.get(Ethernet2Header::LEN..len).and_then(|copy| Syn::parse(copy, 0));
            changed |= ours.as_ref().zip(left).is_some_and(|(ours, left)| {
                ours.seq == left.seq
                    && (ours.source, ours.destination) != (left.source, left.destination)
            });
        }
        changed
    }

    fn parse(packet: &'a [u8], interface: u32) -> Option<Self> {
        let ip = IpSlice::from_slice(packet).ok()?;
        let tcp = TcpHeaderSlice::from_slice(ip.payload().payload).ok()?;
        let source = SocketAddr::new(ip.source_addr(), tcp.source_port());
        let destination = SocketAddr::new(ip.destination_addr(), tcp.destination_port());
        let seq = tcp.sequence_number();
        (tcp.syn() && !tcp.ack()).then_some(Self { source, destination, seq, interface, packet })
    }
}
