//! The virtio-net header, which goes before each packet in both directions (virtio 1.2, 5.1.6).

const NEEDS_CSUM: u8 = 1;
const DATA_VALID: u8 = 2;
const GSO_TCPV4: u8 = 1;
const GSO_TCPV6: u8 = 4;
const GSO_ECN: u8 = 0x80;
const UDP_CHECKSUM_AT: u16 = 6;
const TCP_CHECKSUM_AT: u16 = 16;
const CWR: u8 = 0x80;

/// What is left to do to a packet, or has been done. By default it is one finished frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VnetHeader {
    flags: u8,
    gso_type: u8,
    headers_len: u16,
    gso_size: u16,
    checksum_start: u16,
    checksum_offset: u16,
}

impl VnetHeader {
    pub(crate) const LEN: usize = 10;

    /// For a TCP packet whose checksum field holds just the pseudo-header's sum. `headers` are all
    /// that comes before its payload, which is to be cut into segments of `segment_size`, if any.
    #[inline]
    pub fn tcp(headers: &[u8], tcp_at: usize, ipv6: bool, segment_size: Option<u16>) -> Self {
        // With this bit, a NIC that cannot clear CWR after the first segment is not asked to.
        let ecn = if headers[tcp_at + 13] & CWR != 0 { GSO_ECN } else { 0 };
        Self {
            flags: NEEDS_CSUM,
            gso_type: segment_size.map_or(0, |_| ecn | if ipv6 { GSO_TCPV6 } else { GSO_TCPV4 }),
            headers_len: headers.len() as u16,
            gso_size: segment_size.unwrap_or(0),
            checksum_start: tcp_at as u16,
            checksum_offset: TCP_CHECKSUM_AT,
        }
    }

    /// For one UDP datagram whose checksum field holds just the pseudo-header's sum.
    pub fn udp(udp_at: usize) -> Self {
        let (checksum_start, checksum_offset) = (udp_at as u16, UDP_CHECKSUM_AT);
        Self { flags: NEEDS_CSUM, checksum_start, checksum_offset, ..Self::default() }
    }

    /// Whether a merged packet's CWR flag belongs to its first segment alone. Otherwise it is part
    /// of Accurate ECN's counter, and belongs to all.
    pub fn has_cwr_once(self) -> bool {
        self.gso_type & GSO_ECN != 0
    }

    /// Whether the transport's checksum was found right, or the packet has never left memory and
    /// has none yet.
    #[inline]
    pub fn is_trusted(self) -> bool {
        self.flags & (NEEDS_CSUM | DATA_VALID) != 0
    }

    /// Where the transport's header begins, if its checksum is unfinished.
    #[inline]
    pub fn checksum_start(self) -> Option<usize> {
        (self.flags & NEEDS_CSUM != 0).then_some(self.checksum_start.into())
    }

    /// The payload of each segment but the last, if the packet stands for several.
    #[inline]
    pub fn segment_size(self) -> Option<u16> {
        (self.gso_type != 0 && self.gso_size != 0).then_some(self.gso_size)
    }

    /// How many frames a packet of `len` bytes that begins with `start` stands for.
    #[inline]
    pub(crate) fn segments(self, start: &[u8], len: usize) -> u64 {
        let Some(size) = self.segment_size() else { return 1 };
        // A NIC that merges packets itself does not say where, but merges only plain ones.
        let plain = if self.gso_type & !GSO_ECN == GSO_TCPV6 { 14 + 40 } else { 14 + 20 };
        let transport = self.checksum_start().unwrap_or(plain);
        let header = match self.gso_type & !GSO_ECN {
            GSO_TCPV4 | GSO_TCPV6 => start.get(transport + 12).map_or(0, |byte| byte >> 4) * 4,
            _ => 8,
        };
        len.saturating_sub(transport + usize::from(header)).div_ceil(size.into()).max(1) as u64
    }

    /// For the same packet once `bytes` have been put before its IP header.
    pub(crate) fn shifted(self, bytes: u16) -> Self {
        Self { checksum_start: self.checksum_start.saturating_add(bytes), ..self }
    }

    /// A packet socket has the legacy layout, in the machine's byte order.
    #[inline]
    pub(crate) fn from_bytes([flags, gso_type, words @ ..]: [u8; Self::LEN]) -> Self {
        let word = |index: usize| u16::from_ne_bytes([words[2 * index], words[2 * index + 1]]);
        // On receipt the length of the headers is only a hint at the kernel's buffers.
        let (headers_len, gso_size) = (0, word(1));
        Self {
            flags,
            gso_type,
            headers_len,
            gso_size,
            checksum_start: word(2),
            checksum_offset: word(3),
        }
    }

    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; Self::LEN] {
        let words = [self.headers_len, self.gso_size, self.checksum_start, self.checksum_offset];
        let mut bytes = [self.flags, self.gso_type, 0, 0, 0, 0, 0, 0, 0, 0];
        bytes[2..].copy_from_slice(words.map(u16::to_ne_bytes).as_flattened());
        bytes
    }
}
