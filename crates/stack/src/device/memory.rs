//! A device in memory, for tests, benchmarks and simulations.

use std::collections::VecDeque;

use super::Device;
use crate::wire::{ETHERNET_LEN, Gro, Gso, MAX_HEADERS_LEN, VLAN_TAG_LEN};

/// How many frames are written before they are sent: few enough to stay in the L1 cache.
const STAGED: usize = 4;

/// A device with bounded rings, which copies each frame once as it is sent, as a NIC would.
#[derive(Debug)]
pub struct MemoryDevice {
    staging: [(Box<[u8]>, usize); STAGED],
    /// Each ring is two of these: frames with their lengths, and buffers for more.
    received: VecDeque<(Box<[u8]>, usize)>,
    receive_buffers: Vec<Box<[u8]>>,
    sent: VecDeque<(Box<[u8]>, usize)>,
    send_buffers: Vec<Box<[u8]>>,
}

impl MemoryDevice {
    /// A device whose rings hold so many frames.
    pub fn new(receive_ring: usize, transmit_ring: usize, mtu: u16) -> Self {
        let frame_len = (usize::from(mtu) + ETHERNET_LEN + VLAN_TAG_LEN)
            .clamp(MAX_HEADERS_LEN, u16::MAX.into());
        let buffer = |_| vec![0; frame_len].into();
        Self {
            staging: std::array::from_fn(|index| (buffer(index), 0)),
            received: VecDeque::with_capacity(receive_ring),
            receive_buffers: (0..receive_ring).map(buffer).collect(),
            sent: VecDeque::with_capacity(transmit_ring),
            send_buffers: (0..transmit_ring).map(buffer).collect(),
        }
    }

    /// How many more frames can arrive.
    pub fn receive_room(&self) -> usize {
        self.receive_buffers.len()
    }

    /// Whether frames have arrived, and whether any wait to leave.
    pub fn pending(&self) -> (bool, bool) {
        (!self.received.is_empty(), !self.sent.is_empty())
    }

    /// Lets a copy of `frame` arrive, unless it is too long or the ring is full.
    pub fn inject(&mut self, frame: &[u8]) -> bool {
        let Some(mut bytes) = self.receive_buffers.pop_if(|bytes| frame.len() <= bytes.len())
        else {
            return false;
        };
        bytes[..frame.len()].copy_from_slice(frame);
        self.received.push_back((bytes, frame.len()));
        true
    }

    /// The next frame that has arrived, with its length. [`refill`](Self::refill) takes it back.
    #[inline]
    pub fn take_received(&mut self) -> Option<(Box<[u8]>, usize)> {
        self.received.pop_front()
    }

    /// Gives a buffer back to the receive ring.
    #[inline]
    pub fn refill(&mut self, buffer: Box<[u8]>) {
        self.receive_buffers.push(buffer);
    }

    /// Shows `take` the frames that have arrived, until it returns false.
    #[inline]
    pub fn receive_with(&mut self, mut take: impl FnMut(&mut [u8]) -> bool) {
        while let Some((mut bytes, len)) = self.take_received() {
            let more = take(&mut bytes[..len]);
            self.refill(bytes);
            if !more {
                break;
            }
        }
    }

    /// Sends `count` frames, each of which `write` fills in and gives the length of.
    ///
    /// # Panics
    /// If the ring has no [room](Device::room) for them.
    #[inline]
    pub fn transmit_with(&mut self, mut count: usize, mut write: impl FnMut(&mut [u8]) -> usize) {
        while count > 0 {
            let staging = &mut self.staging[..count.min(STAGED)];
            // All are written first: reading a header that was just written stalls the processor.
            staging.iter_mut().for_each(|(frame, len)| *len = write(frame));
            for &(ref frame, len) in &*staging {
                let mut slot = self.send_buffers.pop().expect("the transmit ring is full");
                slot[..len].copy_from_slice(&frame[..len]);
                self.sent.push_back((slot, len));
            }
            count -= staging.len();
        }
    }

    /// Empties the transmit ring, showing each frame to `sink`.
    pub fn take_sent(&mut self, mut sink: impl FnMut(&[u8])) {
        while let Some((bytes, len)) = self.sent.pop_front() {
            sink(&bytes[..len]);
            self.send_buffers.push(bytes);
        }
    }

    /// Moves frames from the transmit ring to `peer` while it has room, and returns how many.
    ///
    /// # Panics
    /// If the two have different MTUs.
    pub fn deliver_to(&mut self, peer: &mut Self) -> usize {
        assert_eq!(self.staging[0].0.len(), peer.staging[0].0.len(), "a link has one MTU");
        let count = self.sent.len().min(peer.receive_room());
        peer.received.extend(self.sent.drain(..count));
        self.send_buffers.extend(peer.receive_buffers.drain(peer.receive_room() - count..));
        count
    }
}

impl Device for MemoryDevice {
    fn receive(&mut self, gro: &mut Gro) {
        self.receive_with(|frame| gro.push(frame));
    }

    #[inline]
    fn room(&self) -> usize {
        self.send_buffers.len()
    }

    fn transmit(&mut self, burst: &mut Gso<'_>) {
        self.transmit_with(burst.segments(), |frame| burst.write_segment(frame));
    }

    fn transmit_frame(&mut self, frame: &[u8]) {
        self.transmit_with(1, |target| {
            target[..frame.len()].copy_from_slice(frame);
            frame.len()
        });
    }
}
