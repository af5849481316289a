//! Reading TCP frames.

use std::net::SocketAddr;
use std::ops::Range;

use etherparse::{IpNumber, TcpHeaderSlice};

use super::ip::Packet;
use super::{Endpoints, Rejection, options};
use crate::checksum::Sum;
use crate::{Flags, Header, Segment};

/// Where fields stand in a TCP header (RFC 9293, 3.1).
pub(super) const SEQ_AT: usize = 4;
pub(super) const ACK_AT: usize = 8;
pub(super) const DATA_OFFSET_AT: usize = 12;
pub(super) const FLAGS_AT: usize = 13;
pub(super) const WINDOW_AT: usize = 14;
pub(super) const CHECKSUM_AT: usize = 16;

/// A frame that holds an intact TCP segment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TcpFrame {
    /// Its addresses and ports.
    pub endpoints: Endpoints,
    /// Its TCP header.
    pub header: Header,
    /// Where its payload lies in the frame.
    pub payload: Range<usize>,
    /// How many segments the kernel or the NIC has merged into it.
    pub(super) count: u32,
}

impl TcpFrame {
    /// The segment, as a connection takes it.
    #[inline]
    pub fn segment(&self) -> Segment {
        Segment { header: self.header, len: self.payload.len() as u32, count: self.count }
    }
}

/// Reads an Ethernet frame and verifies its checksums.
pub fn parse_tcp(frame: &[u8]) -> Result<TcpFrame, Rejection> {
    parse(frame, false)
}

/// Likewise, but skips the TCP checksum if the frame is `trusted`.
#[inline]
pub(super) fn parse(frame: &[u8], trusted: bool) -> Result<TcpFrame, Rejection> {
    let Packet { addresses, protocol, ecn, payload, .. } = Packet::parse(frame)?;
    if protocol != IpNumber::TCP {
        return Err(Rejection::OtherProtocol);
    }
    let bytes = &frame[payload.clone()];
    let tcp = TcpHeaderSlice::from_slice(bytes).or(Err(Rejection::Malformed))?;
    let endpoints = Endpoints::new(
        addresses.source_mac,
        addresses.destination_mac,
        SocketAddr::new(addresses.source, tcp.source_port()),
        SocketAddr::new(addresses.destination, tcp.destination_port()),
    );
    let ack = tcp.acknowledgment_number();
    let pseudo_header = addresses.pseudo_header(protocol, bytes.len());
    if !trusted && !(pseudo_header + Sum::of(bytes)).is_valid() {
        let unfinished = pseudo_header.fold() == Sum::of_u16(tcp.checksum()).fold();
        return Err(Rejection::BadChecksum { endpoints, ack, unfinished });
    }
    let mut header = Header {
        seq: tcp.sequence_number(),
        ack,
        flags: Flags::from_bits_truncate(u16::from_be_bytes([
            bytes[DATA_OFFSET_AT],
            bytes[FLAGS_AT],
        ])),
        window: tcp.window_size(),
        ecn,
        ..Header::default()
    };
    options::parse(tcp.options(), &mut header);
    Ok(TcpFrame {
        endpoints,
        header,
        payload: payload.start + tcp.slice().len()..payload.end,
        count: 1,
    })
}
