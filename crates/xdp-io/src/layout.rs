//! How a UMEM is cut up, and how its frames are shared out.

use crate::Error;
use crate::quirks::Quirks;

/// The kernel keeps this much of each chunk for XDP programs.
pub(crate) const HEADROOM: usize = 256;
pub(crate) const ETHERNET_HEADER: usize = 14;
pub(crate) const STANDARD_MTU: usize = 1500;
const VLAN_TAG: usize = 4;
const CHECK_SEQUENCE: usize = 4;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

const SMALL_CHUNK: usize = 2048;
const LARGE_CHUNK: usize = 4096;
/// Intel's 1 and 2.5 Gb/s NICs and its 82599 are told a buffer's size in these, rounded down. They
/// spill a longer packet into a second buffer, which a zero-copy driver takes for another packet.
pub(crate) const NIC_BUFFER_UNIT: usize = 1024;
/// Within what every kernel chains in copy mode, and what 16 bits index.
const MOST_BUFFERS_PER_PACKET: usize = 16;
/// The longest IP packet that chains carry.
pub(crate) const LARGEST_MTU: usize =
    MOST_BUFFERS_PER_PACKET * (LARGE_CHUNK - HEADROOM) - ETHERNET_HEADER - VLAN_TAG;
/// The RX rings hold this many packets in all by default, or this many each if that is more.
const DEFAULT_RECEIVE_RINGS: usize = 4096;
const DEFAULT_RECEIVE_RING: usize = 512;
const FEWEST_FRAMES_PER_QUEUE: usize = 64;
const LARGEST_RECEIVE_RING: usize = 4096;
/// Enough for 300 µs at 10 Gb/s. A deeper ring only adds delay and cools the cache.
const LARGEST_TRANSMIT_RING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    pub chunk: usize,
    /// How many chunks the UMEM has.
    pub buffers: usize,
    /// The longest frame: one buffer's bytes, or a chain's.
    pub frame_capacity: usize,
    pub multi_buffer: bool,
    /// The size of each queue's RX ring.
    pub receive_ring: usize,
    /// How many buffers each queue is given to receive into.
    pub receive_buffers: usize,
    /// The size of the TX and completion rings.
    pub transmit_ring: usize,
    pub huge_pages: bool,
}

/// One way to bind a socket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Binding {
    pub zero_copy: bool,
    pub multi_buffer: bool,
}

/// How many UMEM buffers the longest packet of this MTU takes.
pub(crate) fn buffers_per_packet(mtu: usize) -> usize {
    longest_frame(mtu).div_ceil(LARGE_CHUNK - HEADROOM)
}

fn longest_frame(mtu: usize) -> usize {
    ETHERNET_HEADER + VLAN_TAG + mtu.min(LARGEST_MTU)
}

pub(crate) const LARGEST_SURE_MTU: usize = sure_mtu(LARGE_CHUNK);

/// The longest IP packet that any NIC puts whole into one such chunk.
const fn sure_mtu(chunk: usize) -> usize {
    let filled = (chunk - HEADROOM) / NIC_BUFFER_UNIT * NIC_BUFFER_UNIT;
    filled - ETHERNET_HEADER - 2 * VLAN_TAG - CHECK_SEQUENCE
}

fn chunk_for(mtu: usize, zero_copy: bool) -> usize {
    let fits = if zero_copy {
        mtu <= sure_mtu(SMALL_CHUNK)
    } else {
        longest_frame(mtu) <= SMALL_CHUNK - HEADROOM
    };
    if fits { SMALL_CHUNK } else { LARGE_CHUNK }
}

impl Layout {
    /// Fits the rings, and a buffer for each of their entries, into `bytes`.
    pub(crate) fn plan(
        bytes: Option<usize>,
        mtu: usize,
        queues: u32,
        Binding { zero_copy, multi_buffer }: Binding,
        quirks: Quirks,
    ) -> Result<Self, Error> {
        let chunk = if multi_buffer { LARGE_CHUNK } else { chunk_for(mtu, zero_copy) };
        let links = if multi_buffer { buffers_per_packet(mtu) } else { 1 };
        let least_buffers = if zero_copy && !multi_buffer { quirks.least_buffers } else { 0 };
        let (count, set_aside) = (queues as usize, least_buffers * queues as usize);
        let needed = (FEWEST_FRAMES_PER_QUEUE * links * count + set_aside) * chunk;
        let (share, transmit_ring) = match bytes {
            None => {
                ((DEFAULT_RECEIVE_RINGS / count).max(DEFAULT_RECEIVE_RING), LARGEST_TRANSMIT_RING)
            }
            Some(bytes) if bytes < needed => {
                return Err(Error::UmemTooSmall { bytes, needed, queues });
            }
            Some(bytes) => {
                let buffers = bytes / chunk - set_aside;
                let transmit_ring = ring_size(buffers / 8, LARGEST_TRANSMIT_RING);
                ((buffers - transmit_ring) / count, transmit_ring)
            }
        };
        let share = ring_size(share, LARGEST_RECEIVE_RING);
        Ok(Self {
            chunk,
            buffers: share * count + set_aside + transmit_ring,
            frame_capacity: if multi_buffer { longest_frame(mtu) } else { chunk - HEADROOM },
            multi_buffer,
            // The driver's own buffers are safe if the rest cover both a full RX ring, and what we
            // have taken from it and not yet replaced.
            receive_ring: if least_buffers > 0 { share / 2 } else { share },
            receive_buffers: share + least_buffers,
            transmit_ring,
            huge_pages: false,
        })
    }

    /// The bytes that are locked in memory.
    pub(crate) fn umem_bytes(&self) -> usize {
        self.buffers * self.chunk
    }

    /// A mapping of huge pages can only be given back whole.
    pub(crate) fn use_huge_pages(&mut self) {
        (self.buffers, self.huge_pages) =
            (self.buffers.next_multiple_of(HUGE_PAGE / self.chunk), true);
    }

    /// The usable bytes of a UMEM buffer.
    pub(crate) fn buffer_capacity(&self) -> usize {
        self.chunk - HEADROOM
    }

    /// The most descriptors that one packet takes.
    pub(crate) fn longest_chain(&self) -> usize {
        self.frame_capacity.div_ceil(self.buffer_capacity())
    }

    /// The frame that a ring's address points into.
    #[inline]
    pub(crate) fn index(&self, address: usize) -> usize {
        address >> self.chunk.trailing_zeros()
    }

    /// How far past its frame's first usable byte a received packet starts.
    #[inline]
    pub(crate) fn offset(&self, address: usize) -> Option<usize> {
        (address & (self.chunk - 1)).checked_sub(HEADROOM)
    }
}

fn ring_size(at_most: usize, largest: usize) -> usize {
    (1 << at_most.ilog2()).min(largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COPY: Binding = Binding { zero_copy: false, multi_buffer: false };

    #[test]
    fn every_ring_entry_has_a_buffer_within_the_memory_given() {
        for queues in [1, 3, 4, 64] {
            for bytes in [None, Some(queues as usize * 64 * 2048), Some(100_000_000)] {
                let layout = Layout::plan(bytes, 1500, queues, COPY, Quirks::default()).unwrap();
                let filling = layout.receive_ring * queues as usize;
                assert_eq!(filling + layout.transmit_ring, layout.buffers);
                assert!(layout.umem_bytes() <= bytes.unwrap_or(usize::MAX), "{layout:?}");
                assert!(layout.receive_ring >= 16 && layout.transmit_ring >= 8, "{layout:?}");
            }
        }
    }

    #[test]
    fn an_ordinary_driver_cannot_overflow_the_rx_ring() {
        for (mtu, multi_buffer) in [(1500, false), (9000, true)] {
            let binding = Binding { zero_copy: true, multi_buffer };
            let layout =
                Layout::plan(None, mtu, 4, binding, Quirks::of_driver(Some("ixgbe"))).unwrap();
            assert_eq!(layout.receive_buffers, layout.receive_ring);
        }
    }

    #[test]
    fn a_larger_mtu_gets_page_sized_chunks() {
        let capacity =
            |mtu| Layout::plan(None, mtu, 1, COPY, Quirks::default()).unwrap().frame_capacity;
        assert_eq!([1500, 1774, 1775, 9000].map(capacity), [1792, 1792, 3840, 3840]);
    }

    #[test]
    fn chains_keep_within_the_memory_given_and_fit_the_smallest_rings() {
        for (mtu, queues) in [(3823, 1), (9000, 1), (9000, 5), (65_535, 1)] {
            let chains = Binding { multi_buffer: true, ..COPY };
            let plan = |bytes| Layout::plan(Some(bytes), mtu, queues, chains, Quirks::default());
            let Err(Error::UmemTooSmall { needed, .. }) = plan(1) else {
                panic!("one byte is too little");
            };
            let layout = plan(needed).unwrap();
            assert!(layout.umem_bytes() <= needed && layout.frame_capacity <= u16::MAX.into());
            assert!(layout.transmit_ring >= 4 * buffers_per_packet(mtu), "{layout:?}");
        }
    }

    #[test]
    fn a_tiny_umem_is_refused_with_the_size_that_works() {
        let error = Layout::plan(Some(4096), 1500, 2, COPY, Quirks::default()).unwrap_err();
        assert!(error.to_string().contains("at least 262144 bytes"), "{error}");
    }
}
