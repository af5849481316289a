//! Writing TCP frames: headers are built once for a burst and patched for each segment.

use etherparse::IpNumber;

use super::ip::{IPV4_CHECKSUM_AT, IPV4_LENGTH_AT, IPV6_LENGTH_AT, Packet};
use super::tcp::{ACK_AT, CHECKSUM_AT, DATA_OFFSET_AT, FLAGS_AT, SEQ_AT, WINDOW_AT};
use super::{ETHERNET_LEN, Endpoints, MAX_HEADERS_LEN, headers_len, options, pad};
use crate::checksum::Sum;
use crate::{Flags, Header};

/// Writes a whole Ethernet frame, padded to the minimum size, and returns its length.
///
/// # Panics
///
/// If the payload does not fit an IP packet, or the result does not fit `frame`.
/// [`MAX_HEADERS_LEN`] bytes beyond the payload are always enough.
pub fn emit_tcp(frame: &mut [u8], endpoints: &Endpoints, header: &Header, payload: &[u8]) -> usize {
    let mut template = Template::new(endpoints, header);
    assert!(template.len() - ETHERNET_LEN + payload.len() <= usize::from(u16::MAX));
    let sum = Sum::copying(&mut frame[template.len()..][..payload.len()], payload);
    template.stamp(frame, header.seq, header.flags, payload.len(), sum)
}

/// Writes a frame with no payload, and returns the IP packet in it.
pub fn emit_ip<'a>(
    frame: &'a mut [u8; MAX_HEADERS_LEN],
    endpoints: &Endpoints,
    header: &Header,
) -> &'a [u8] {
    let mut template = Template::new(endpoints, header);
    template.stamp(frame, header.seq, header.flags, 0, Sum::default());
    &frame[ETHERNET_LEN..template.len()]
}

/// The headers of a burst, but for sequence number and TCP checksum.
pub(crate) struct Template {
    bytes: [u8; MAX_HEADERS_LEN],
    len: usize,
    ipv6: bool,
    /// The payload length and flags that `bytes` are filled in for. Only the first and the last
    /// segment of a burst differ from the others.
    shape: Option<(usize, Flags)>,
    /// The sum of the IPv4 header without its checksum, as if there were no payload.
    ip_sum: Sum,
    /// The sum of the TCP header and its pseudo-header: without payload and flags, and with.
    tcp_sum: Sum,
    shaped_sum: Sum,
    /// The sum of the pseudo-header, without payload.
    pseudo_header: Sum,
}

impl Template {
    pub(crate) fn new(endpoints: &Endpoints, header: &Header) -> Self {
        let addresses = endpoints.addresses();
        let ipv6 = addresses.is_ipv6();
        let mut bytes = [0; MAX_HEADERS_LEN];
        let tcp = &mut bytes[headers_len(ipv6)..];
        let fixed_len = Header::MIN_LEN as usize;
        let tcp_len = fixed_len + options::emit(header, &mut tcp[fixed_len..]);
        put(tcp, 0, endpoints.source.port().to_be_bytes());
        put(tcp, 2, endpoints.destination.port().to_be_bytes());
        put(tcp, ACK_AT, header.ack.to_be_bytes());
        put(tcp, DATA_OFFSET_AT, [(tcp_len as u8 / 4) << 4]);
        put(tcp, WINDOW_AT, header.window.to_be_bytes());
        let pseudo_header = addresses.pseudo_header(IpNumber::TCP, tcp_len);
        let tcp_sum = pseudo_header + Sum::of(&tcp[..tcp_len]);
        let (ecn, hop_limit, dscp) =
            (header.ecn, endpoints.hop_limit, endpoints.traffic_class >> 2);
        Packet { ecn, hop_limit, dscp, ..Packet::new(addresses, IpNumber::TCP, tcp_len) }
            .emit(&mut bytes);
        let ip_sum = (!Sum::of(&bytes[IPV4_CHECKSUM_AT..][..2]).fold()).into();
        let len = headers_len(ipv6) + tcp_len;
        Self { bytes, len, ipv6, shape: None, ip_sum, tcp_sum, shaped_sum: tcp_sum, pseudo_header }
    }

    /// Where the payload begins.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(never)]
    fn reshape(&mut self, len: usize, flags: Flags) {
        let (headers, tcp_at) = (&mut self.bytes, headers_len(self.ipv6));
        let (end, len_sum) = (self.len + len, Sum::of_u16(len as u16));
        if self.ipv6 {
            put(headers, IPV6_LENGTH_AT, ((end - tcp_at) as u16).to_be_bytes());
        } else {
            put(headers, IPV4_LENGTH_AT, ((end - ETHERNET_LEN) as u16).to_be_bytes());
            put(headers, IPV4_CHECKSUM_AT, (self.ip_sum + len_sum).field());
        }
        // AE shares a byte with the data offset.
        let [ae, others] = flags.bits().to_be_bytes();
        headers[tcp_at + DATA_OFFSET_AT] = headers[tcp_at + DATA_OFFSET_AT] & 0xf0 | ae;
        headers[tcp_at + FLAGS_AT] = others;
        self.shaped_sum = self.tcp_sum + len_sum + Sum::of_u16(flags.bits());
        self.shape = Some((len, flags));
    }

    #[inline]
    pub(crate) fn is_ipv6(&self) -> bool {
        self.ipv6
    }

    /// Writes the headers of a packet with `len` bytes of payload, and returns their length. The
    /// TCP checksum is left for the device to finish: the field has the pseudo-header's sum.
    #[inline]
    pub(crate) fn stamp_unfinished(
        &mut self,
        headers: &mut [u8],
        seq: u32,
        flags: Flags,
        len: usize,
    ) -> usize {
        self.reshape(len, flags);
        let (headers, tcp_at) = (&mut headers[..self.len], headers_len(self.ipv6));
        headers.copy_from_slice(&self.bytes[..self.len]);
        let sum = self.pseudo_header + Sum::of_u16(len as u16);
        put(headers, tcp_at + SEQ_AT, seq.to_be_bytes());
        put(headers, tcp_at + CHECKSUM_AT, sum.field().map(|byte| !byte));
        self.len
    }

    /// Puts the headers before the `len` bytes of payload in `frame`, whose sum is `sum`, and
    /// returns the frame's length.
    #[inline(always)]
    pub(crate) fn stamp(
        &mut self,
        frame: &mut [u8],
        seq: u32,
        flags: Flags,
        len: usize,
        sum: Sum,
    ) -> usize {
        if self.shape != Some((len, flags)) {
            self.reshape(len, flags);
        }
        let headers = &mut frame[..self.len];
        copy_headers(headers, &self.bytes[..self.len]);
        let tcp = &mut headers[headers_len(self.ipv6)..][..Header::MIN_LEN as usize];
        put(tcp, SEQ_AT, seq.to_be_bytes());
        put(tcp, CHECKSUM_AT, (sum + self.shaped_sum + Sum::of_u32(seq)).field());
        pad(frame, self.len + len)
    }
}

/// Two moves of a fixed size, which may overlap, cost less than a call to `memcpy`.
#[inline(always)]
fn copy_headers(target: &mut [u8], source: &[u8]) {
    const HALF: usize = 48;
    match source.len().checked_sub(HALF) {
        Some(rest @ ..=HALF) => {
            target[..HALF].copy_from_slice(&source[..HALF]);
            target[rest..][..HALF].copy_from_slice(&source[rest..][..HALF]);
        }
        _ => target.copy_from_slice(source),
    }
}

#[inline]
fn put<const N: usize>(target: &mut [u8], position: usize, bytes: [u8; N]) {
    target[position..position + N].copy_from_slice(&bytes);
}
