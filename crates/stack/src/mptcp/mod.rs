//! Multipath TCP's wire formats and cryptography (RFC 8684). Its state machine is part of the
//! connection.

mod checksum;
mod keys;
mod option;
#[cfg(test)]
mod tests;

pub(crate) use checksum::pseudo_header;
pub(crate) use keys::Key;
pub(crate) use option::{
    AddressIds, Capable, DataSequence, Dss, Mapping, MptcpOption, ResetReason,
};
use option::{DSS, HAS_MAPPING};

/// The MPTCP options of one header, as they stand on the wire but for padding.
///
/// Every header has room for them, so they are kept as bytes, which is smaller than parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MptcpOptions {
    bytes: [u8; 32],
    len: u32,
}

impl MptcpOptions {
    /// The TCP option kind.
    pub const KIND: u8 = 30;

    /// Appends the option that has `value` after its kind and length, unless there is no room.
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        if let Some([kind, len, rest @ ..]) =
            self.bytes[self.len as usize..].get_mut(..value.len() + 2)
        {
            (*kind, *len) = (Self::KIND, value.len() as u8 + 2);
            rest.copy_from_slice(value);
            self.len += u32::from(*len);
        }
    }

    /// All of them, with their kinds and lengths.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len as usize]
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that they take in a header.
    #[inline]
    pub(crate) fn padded_len(&self) -> u32 {
        self.len.next_multiple_of(4)
    }

    /// What follows each option's kind and length.
    #[inline]
    fn values(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.as_bytes();
        std::iter::from_fn(move || {
            let (option, later) = rest.split_at_checked(usize::from(*rest.get(1)?))?;
            rest = later;
            option.get(2..)
        })
    }

    /// The options that are well formed and that we act on.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = MptcpOption> {
        self.values().filter_map(MptcpOption::decode)
    }

    /// The token of the connection that this SYN asks to join, if it does.
    pub fn join_token(&self) -> Option<u32> {
        self.iter().find_map(|option| match option {
            MptcpOption::JoinSyn { token, .. } => Some(token),
            _ => None,
        })
    }

    /// Whether a bare ACK was sent for these options' sake, and so is no duplicate ACK. Any but a
    /// data ACK shows that, understood or not (RFC 8684, 3 and 3.4.1).
    #[inline]
    pub(crate) fn is_signal(&self) -> bool {
        let is_data_ack = |value: &[u8]| matches!(value, [first, flags, ..] if first >> 4 == DSS && flags & HAS_MAPPING == 0);
        !self.is_empty() && !self.values().all(is_data_ack)
    }
}

impl From<MptcpOption> for MptcpOptions {
    #[inline]
    fn from(option: MptcpOption) -> Self {
        let mut options = Self::default();
        option.encode(&mut options);
        options
    }
}
