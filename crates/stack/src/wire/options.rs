//! TCP options. etherparse's iterator stops at the first kind that it does not know, whereas TCP
//! must skip it (RFC 9293, 3.1), so they are read here.

use etherparse::tcp_option::{
    KIND_END as END, KIND_MAXIMUM_SEGMENT_SIZE as MSS, KIND_NOOP as NOP,
    KIND_SELECTIVE_ACK as SACK, KIND_SELECTIVE_ACK_PERMITTED as SACK_PERMITTED,
    KIND_TIMESTAMP as TIMESTAMPS, KIND_WINDOW_SCALE as WINDOW_SCALE,
};

use crate::{AccEcnOption, Header, MptcpOptions, Timestamps};

/// Reads `options` into `header`. An option of a known kind but the wrong size is ignored. One
/// of an impossible length ends the list, as in Linux and FreeBSD.
#[inline]
pub(super) fn parse(mut options: &[u8], header: &mut Header) {
    loop {
        options = match *options {
            [] | [END, ..] => return,
            [NOP, ref rest @ ..] => rest,
            [kind, len @ 2..=u8::MAX, ref rest @ ..] => {
                let Some((value, rest)) = rest.split_at_checked(usize::from(len) - 2) else {
                    return;
                };
                parse_one(kind, value, header);
                rest
            }
            _ => return,
        };
    }
}

#[inline]
fn parse_one(kind: u8, value: &[u8], header: &mut Header) {
    match (kind, value, value.as_chunks()) {
        (MSS, &[high, low], _) => header.mss = Some(u16::from_be_bytes([high, low])),
        (WINDOW_SCALE, &[shift], _) => header.window_scale = Some(shift),
        (SACK_PERMITTED, [], _) => header.sack_permitted = true,
        (TIMESTAMPS, _, (&[pair], [])) => {
            let (value, echo) = split(pair);
            header.timestamps = Some(Timestamps { value, echo });
        }
        (SACK, _, (blocks, [])) => {
            for (left, right) in blocks.iter().copied().map(split) {
                header.sack.push(left, right);
            }
        }
        (MptcpOptions::KIND, ..) => header.mptcp.push(value),
        _ if AccEcnOption::KINDS.contains(&kind) => {
            header.accecn = Some(AccEcnOption::parse(kind, value));
        }
        _ => {}
    }
}

#[inline]
fn split(pair: [u8; 8]) -> (u32, u32) {
    let pair = u64::from_be_bytes(pair);
    ((pair >> 32) as u32, pair as u32)
}

/// Writes the options of `header` as [`Header::options_len`] counts them, and returns their length.
/// MPTCP options, SACK blocks and an AccECN option that do not fit are left out.
#[inline]
pub(super) fn emit(header: &Header, target: &mut [u8]) -> usize {
    let mut words = Words { target, len: 0 };
    if let Some(timestamps) = header.timestamps.filter(|_| header.packs_sack()) {
        let ([a, b, c, d], [e, f, g, h]) =
            (timestamps.value.to_be_bytes(), timestamps.echo.to_be_bytes());
        words.push_padded(&[TIMESTAMPS, 10, a, b, c, d, e, f, g, h, SACK, 2 + 2 * 8]);
        for (left, right) in header.sack.as_slice() {
            words.push(left.to_be_bytes());
            words.push(right.to_be_bytes());
        }
        words.push_padded(header.mptcp.as_bytes());
        return words.len;
    }
    if let Some(mss) = header.mss {
        let [high, low] = mss.to_be_bytes();
        words.push([MSS, 4, high, low]);
    }
    let [first, second] = if header.sack_permitted { [SACK_PERMITTED, 2] } else { [NOP, NOP] };
    if let Some(timestamps) = header.timestamps {
        words.push([first, second, TIMESTAMPS, 10]);
        words.push(timestamps.value.to_be_bytes());
        words.push(timestamps.echo.to_be_bytes());
    } else if header.sack_permitted {
        words.push([NOP, NOP, first, second]);
    }
    if let Some(shift) = header.window_scale {
        words.push([NOP, WINDOW_SCALE, 3, shift]);
    }
    let fits = words.len as u32 + header.mptcp.padded_len() <= Header::MAX_OPTIONS_LEN;
    if fits {
        words.push_padded(header.mptcp.as_bytes());
    }
    let room = (Header::MAX_OPTIONS_LEN as usize - words.len).saturating_sub(4) / 8;
    let blocks = header.sack.as_slice().iter().take(room);
    if blocks.len() > 0 {
        words.push([NOP, NOP, SACK, 2 + 8 * blocks.len() as u8]);
    }
    for (left, right) in blocks {
        words.push(left.to_be_bytes());
        words.push(right.to_be_bytes());
    }
    if let Some(option) = &header.accecn
        && words.len as u32 + option.padded_len() <= Header::MAX_OPTIONS_LEN
    {
        let (mut bytes, len) = ([option.kind(); 11], 2 + option.value().len());
        bytes[1] = len as u8;
        bytes[2..len].copy_from_slice(option.value());
        words.push_padded(&bytes[..len]);
    }
    words.len
}

struct Words<'a> {
    target: &'a mut [u8],
    len: usize,
}

impl Words<'_> {
    #[inline]
    fn push(&mut self, word: [u8; 4]) {
        self.target[self.len..][..4].copy_from_slice(&word);
        self.len += 4;
    }

    #[inline]
    fn push_padded(&mut self, bytes: &[u8]) {
        for word in bytes.chunks(4) {
            self.push(std::array::from_fn(|index| word.get(index).copied().unwrap_or(NOP)));
        }
    }
}
