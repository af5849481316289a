//! IEEE 802.1Q tags. They are put in last and taken out first, so that all else sees plain frames.

use etherparse::EtherType;

/// The bytes that a tag adds to a frame.
pub const VLAN_TAG_LEN: usize = 4;

/// A tag follows the two Ethernet addresses.
const TAG_AT: usize = 12;
const ID_MASK: u16 = 0x0fff;

/// The VLAN that a frame's tag names, if it has one. Zero is a tag that gives only a priority.
#[inline]
pub(crate) fn id(frame: &[u8]) -> Option<u16> {
    let &[a, b, c, d] = frame.get(TAG_AT..)?.first_chunk()?;
    (EtherType(u16::from_be_bytes([a, b])) == EtherType::VLAN_TAGGED_FRAME)
        .then_some(u16::from_be_bytes([c, d]) & ID_MASK)
}

/// What is left of a frame of VLAN `id` without its tag. `None` for any other frame.
#[inline]
pub(crate) fn strip(frame: &mut [u8], id: u16) -> Option<&mut [u8]> {
    (self::id(frame) == Some(id) && self::id(&frame[VLAN_TAG_LEN..]).is_none()).then(|| {
        frame.copy_within(..TAG_AT, VLAN_TAG_LEN);
        &mut frame[VLAN_TAG_LEN..]
    })
}

/// Lets `emit` write a frame into `buffer`, tags it if there is a `vlan`, and returns its length.
#[inline(always)]
pub(crate) fn emit(
    buffer: &mut [u8],
    vlan: Option<u16>,
    emit: impl FnOnce(&mut [u8]) -> usize,
) -> usize {
    let start = vlan.map_or(0, |_| VLAN_TAG_LEN);
    let len = emit(&mut buffer[start..]);
    if let Some(id) = vlan {
        insert(buffer, id);
    }
    start + len
}

/// Tags a frame that was written [`VLAN_TAG_LEN`] bytes into `buffer`, so that it begins at the start.
#[inline]
fn insert(buffer: &mut [u8], id: u16) {
    buffer.copy_within(VLAN_TAG_LEN..VLAN_TAG_LEN + TAG_AT, 0);
    buffer[TAG_AT..][..2].copy_from_slice(&EtherType::VLAN_TAGGED_FRAME.0.to_be_bytes());
    buffer[TAG_AT + 2..][..2].copy_from_slice(&id.to_be_bytes());
}
