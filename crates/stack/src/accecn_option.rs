//! The AccECN option: how many bytes have arrived with each ECN codepoint (RFC 9768, 3.2.3).

use crate::Codepoint;

const FIELD_LEN: usize = 3;

/// The low 24 bits of up to three byte counters.
///
/// Every header has room for one, so it is kept as bytes, which is smaller than parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccEcnOption {
    bytes: [u8; 3 * FIELD_LEN],
    ect1_first: bool,
    /// Wide, so that no padding follows: that makes headers slow to copy.
    fields: u16,
}

impl AccEcnOption {
    /// The option kinds of order 0, which begins with ECT(0), and of order 1.
    pub const KINDS: [u8; 2] = [172, 174];

    /// The first three of `counters`, which are those of `first`, CE and the other ECT codepoint.
    pub fn new(first: Codepoint, counters: &[u32]) -> Self {
        let mut option = Self::empty(first == Codepoint::Ect1);
        for (field, counter) in option.bytes.chunks_mut(FIELD_LEN).zip(counters) {
            field.copy_from_slice(&counter.to_be_bytes()[1..]);
            option.fields += 1;
        }
        option
    }

    fn empty(ect1_first: bool) -> Self {
        Self { bytes: [0; 3 * FIELD_LEN], ect1_first, fields: 0 }
    }

    /// Whatever follows the whole fields is padding.
    pub(crate) fn parse(kind: u8, value: &[u8]) -> Self {
        let mut option = Self::empty(kind == Self::KINDS[1]);
        let fields = (value.len() / FIELD_LEN).min(3);
        option.bytes[..fields * FIELD_LEN].copy_from_slice(&value[..fields * FIELD_LEN]);
        Self { fields: fields as u16, ..option }
    }

    /// The counters that it holds, in wire order, each with its codepoint.
    pub fn counters(&self) -> impl Iterator<Item = (Codepoint, u32)> {
        let mut order = [Codepoint::Ect0, Codepoint::Ce, Codepoint::Ect1];
        if self.ect1_first {
            order.reverse();
        }
        let fields = self.value().as_chunks().0.iter();
        order.into_iter().zip(fields.map(|&[a, b, c]| u32::from_be_bytes([0, a, b, c])))
    }

    pub(crate) fn kind(&self) -> u8 {
        Self::KINDS[usize::from(self.ect1_first)]
    }

    /// What follows its kind and length.
    pub(crate) fn value(&self) -> &[u8] {
        &self.bytes[..usize::from(self.fields) * FIELD_LEN]
    }

    /// The bytes that it takes in a header.
    #[inline]
    pub(crate) fn padded_len(&self) -> u32 {
        Self::padded_len_of(self.fields.into())
    }

    #[inline]
    pub(crate) fn padded_len_of(fields: usize) -> u32 {
        (2 + fields * FIELD_LEN).next_multiple_of(4) as u32
    }
}
