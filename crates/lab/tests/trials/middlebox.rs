//! Changes to frames on the way.

use longhaul_stack::wire::{self, TcpFrame};
use longhaul_stack::{Codepoint, Flags, Header, Instant, MptcpOptions};
use longhaul_testkit::Dice;
use longhaul_testkit::forge::{self, ETHERNET_LEN};

use crate::plan::MiddleboxPlan;

/// The part of an Ethernet header before its type, or its tag.
const ADDRESSES_LEN: usize = 12;

impl MiddleboxPlan {
    /// The header that a segment from `host` goes on with.
    pub(crate) fn rewrite(
        &self,
        now: Instant,
        host: usize,
        mut header: Header,
        dice: &mut Dice,
    ) -> Header {
        header.mss = header.mss.map(|mss| mss.min(self.clamps_mss.unwrap_or(mss)));
        header.sack_permitted &= !self.strips_sack;
        // Taken from one SYN alone, these two would leave the ends in disagreement for good.
        header.window_scale.take_if(|_| self.strips_scaling);
        header.timestamps.take_if(|_| self.strips_timestamps_from.is_some_and(|from| now >= from));
        if header.flags.contains(Flags::SYN) {
            let timestamps = header.timestamps.as_mut().filter(|_| self.zeroes_syn_timestamps);
            timestamps.into_iter().for_each(|timestamps| timestamps.value = 0);
        } else if self.shrinks_windows > 0.0 && dice.chance(self.shrinks_windows) {
            header.window = header.window.checked_shr(dice.pick(&[1, 4, 8, 16])).unwrap_or(0);
        }
        if let Some(timestamps) = header.timestamps.as_mut().filter(|_| self.zeroes_echoes) {
            timestamps.echo = 0;
        }
        if self.bleaches_ecn {
            header.ecn = Codepoint::NotEct;
            header.flags -= Flags::AE | Flags::ECE | Flags::CWR;
        }
        if let Some((from, shares)) = &self.strips_mptcp
            && now >= *from
            && dice.chance(shares[host])
        {
            header.mptcp = MptcpOptions::default();
        }
        header
    }
}

/// `frame`, which is `parsed`, under another header.
pub(crate) fn with_header(frame: &[u8], parsed: &TcpFrame, header: &Header) -> Vec<u8> {
    forge::tcp(&parsed.endpoints, header, &frame[parsed.payload.clone()])
}

/// Sets Congestion Experienced.
pub(crate) fn mark(frame: &mut [u8]) {
    if is_ipv6(frame) {
        frame[ETHERNET_LEN + 1] |= 0x30;
    } else {
        frame[ETHERNET_LEN + 1] |= 0x03;
        forge::repair(frame);
    }
}

/// Flips one bit. The Ethernet header is spared, since only the link's own check covers it.
pub(crate) fn corrupt(frame: &mut [u8], dice: &mut Dice) {
    let most = dice.pick(&[wire::MAX_HEADERS_LEN, frame.len()]).min(frame.len());
    frame[ETHERNET_LEN + dice.below((most - ETHERNET_LEN) as u64) as usize] ^= 1 << dice.below(8);
}

pub(crate) fn is_ipv6(frame: &[u8]) -> bool {
    frame[ADDRESSES_LEN] == 0x86
}

fn tag(vlan: u16) -> [u8; 4] {
    (0x8100 << 16 | u32::from(vlan)).to_be_bytes()
}

/// `frame` without its tag, which must be that of `vlan`.
pub(crate) fn untagged(frame: &[u8], vlan: Option<u16>) -> Vec<u8> {
    let Some(vlan) = vlan else { return frame.to_vec() };
    let (addresses, rest) = frame.split_at(ADDRESSES_LEN);
    [addresses, rest.strip_prefix(&tag(vlan)).expect("the frame has no tag")].concat()
}

pub(crate) fn add_tag(frame: &mut Vec<u8>, vlan: u16) {
    frame.splice(ADDRESSES_LEN..ADDRESSES_LEN, tag(vlan));
}
