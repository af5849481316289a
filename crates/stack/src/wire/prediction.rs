//! Header prediction: in a bulk transfer nearly every frame repeats the headers of the one before,
//! and comparing them costs far less than parsing.

use std::ops::Range;

use etherparse::IpNumber;

use super::ip::{IPV4_ADDRESSES_AT, IPV4_CHECKSUM_AT, IPV4_ID_AT, IPV6_ADDRESSES_AT};
use super::tcp::{CHECKSUM_AT, SEQ_AT};
use super::{ETHERNET_LEN, headers_len};
use crate::checksum::Sum;

/// How many bytes can be compared.
const SPAN: usize = 128;
/// Enough for IPv4 with timestamps.
const USUAL_SPAN: usize = 80;
/// The first byte of an IPv4 header without options.
const PLAIN_IPV4: u8 = 0x45;

/// What a frame must look like to be as long as an accepted one, with headers that say the same.
#[derive(Debug)]
pub(super) struct Prediction {
    headers: [u8; SPAN],
    /// Ones for the bytes that must be the same.
    mask: [u8; SPAN],
    payload: Range<usize>,
    ipv6: bool,
    /// The sum of the TCP header and its pseudo-header, but for sequence number and checksum.
    fixed_sum: Sum,
}

impl Prediction {
    /// `None` for a frame that is short, or has IP options.
    #[inline]
    pub(super) fn from_accepted(frame: &[u8], payload: Range<usize>) -> Option<Self> {
        let mut headers = *frame.first_chunk::<SPAN>()?;
        let ipv6 = headers[ETHERNET_LEN] >> 4 == 6;
        if !(ipv6 || headers[ETHERNET_LEN] == PLAIN_IPV4) {
            return None;
        }
        let (tcp_at, mut mask) = (headers_len(ipv6), [0; SPAN]);
        mask[..payload.start].fill(0xff);
        for bytes in [&mut headers, &mut mask] {
            bytes[tcp_at + SEQ_AT..][..4].fill(0);
            bytes[tcp_at + CHECKSUM_AT..][..2].fill(0);
        }
        if !ipv6 {
            mask[IPV4_ID_AT..][..2].fill(0);
            mask[IPV4_CHECKSUM_AT..][..2].fill(0);
        }
        // The addresses of the pseudo-header stand right before the TCP header.
        let addresses_at = if ipv6 { IPV6_ADDRESSES_AT } else { IPV4_ADDRESSES_AT };
        let fixed_sum = Sum::of(&headers[addresses_at..payload.start])
            + Sum::of_u16(IpNumber::TCP.0.into())
            + Sum::of_u16((payload.end - tcp_at) as u16);
        Some(Self { headers, mask, payload, ipv6, fixed_sum })
    }

    #[inline]
    pub(super) fn payload_len(&self) -> usize {
        self.payload.len()
    }

    /// If `frame` is as predicted, at `seq`, copies its payload to the front of `target` and says
    /// whether it is intact. False means only that the frame has to be parsed.
    #[inline(always)]
    pub(super) fn copy_payload(&self, frame: &[u8], seq: u32, target: &mut [u8]) -> bool {
        let (Some(headers), Some(payload), Some(target)) = (
            frame.first_chunk::<SPAN>(),
            frame.get(self.payload.clone()),
            target.get_mut(..self.payload.len()),
        ) else {
            return false;
        };
        let tcp_at = headers_len(self.ipv6);
        // With the rest unchanged, the IPv4 checksum must make up for the identification exactly.
        let ip_sum = |headers| word(headers, IPV4_ID_AT) + word(headers, IPV4_CHECKSUM_AT);
        let header_sum = self.fixed_sum + Sum::of_u32(seq) + word(headers, tcp_at + CHECKSUM_AT);
        headers[tcp_at + SEQ_AT..][..4] == seq.to_be_bytes()
            && self.agrees(headers)
            && (self.ipv6 || ip_sum(headers).fold() == ip_sum(&self.headers).fold())
            && (header_sum + Sum::copying(target, payload)).is_valid()
    }

    /// The loops have no branch, so that they compile to a few vector operations.
    #[inline(always)]
    fn agrees(&self, headers: &[u8; SPAN]) -> bool {
        let differ = |seen, at: usize| seen | (self.headers[at] ^ headers[at]) & self.mask[at];
        (0..USUAL_SPAN).fold(0, differ) == 0
            && (self.payload.start <= USUAL_SPAN || (USUAL_SPAN..SPAN).fold(0, differ) == 0)
    }
}

#[inline(always)]
fn word(headers: &[u8; SPAN], at: usize) -> Sum {
    u16::from_ne_bytes([headers[at], headers[at + 1]]).into()
}
