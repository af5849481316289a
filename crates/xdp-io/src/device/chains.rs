//! Packets that are longer than a UMEM buffer, and so travel as chains of descriptors.
//!
//! A buffer is at most a page, and the kernel picks any for a chain. Users want a packet in one
//! piece, so their frames are on the heap, and the UMEM only feeds the rings.

use std::mem;

use crate::Frame;
use crate::layout::Layout;
use crate::pool::Pool;
use crate::rings::{Received, Rings};

pub(super) struct Chains {
    /// Enough to fill every ring at once, so neither direction ever waits for one.
    pub buffers: Pool,
    /// Packets that were too long, or found no frame.
    pub dropped: u64,
    layout: Layout,
    longest: usize,
    /// By queue. The kernel may publish a chain in parts, and a batch may end inside one.
    arriving: Vec<Arriving>,
}

#[derive(Default)]
enum Arriving {
    #[default]
    Nothing,
    Part(Frame, usize),
    /// The rest of the chain must not pass for a packet.
    Lost,
}

impl Chains {
    pub(super) fn new(buffers: Pool, layout: Layout, queues: usize) -> Self {
        let arriving = (0..queues).map(|_| Arriving::Nothing).collect();
        let longest = layout.frame_capacity().div_ceil(layout.buffer_capacity());
        Self { buffers, dropped: 0, layout, longest, arriving }
    }

    /// The most descriptors that sending one packet takes.
    #[inline]
    pub(super) fn longest(&self) -> usize {
        self.longest
    }

    /// Stages a copy of `packet`, for which the TX ring has room. Says in how many descriptors.
    #[inline(never)]
    pub(super) fn split(&mut self, packet: &[u8], rings: &mut Rings) -> usize {
        let count = packet.len().div_ceil(self.layout.buffer_capacity());
        // In equal parts, so that no NIC is given a descriptor of a few bytes.
        for (number, part) in (1..).zip(packet.chunks(packet.len().div_ceil(count))) {
            let mut buffer = self.buffers.allocate().expect("each TX descriptor has a buffer");
            buffer.bytes_mut()[..part.len()].copy_from_slice(part);
            // SAFETY: the buffer is the UMEM's, is not read-only, and is parked next.
            unsafe { rings.stage(&mut buffer, part.len(), number < count) };
            self.buffers.park(buffer);
        }
        count
    }

    /// Adds a descriptor's bytes to its queue's packet, and delivers that if they were its last.
    pub(super) fn gather(
        &mut self,
        queue: usize,
        buffer: Frame,
        received: Received,
        frames: &mut Pool,
        deliver: &mut impl FnMut(Frame, usize),
    ) {
        let offset = self.layout.offset(received.address);
        let part = offset.and_then(|offset| buffer.bytes().get(offset..offset + received.length));
        let arriving = mem::take(&mut self.arriving[queue]).extended(part, frames);
        self.buffers.release(buffer);
        match arriving {
            unfinished if received.continues => self.arriving[queue] = unfinished,
            Arriving::Part(frame, length) => deliver(frame, length),
            _ => self.dropped += 1,
        }
    }
}

impl Arriving {
    fn extended(self, part: Option<&[u8]>, frames: &mut Pool) -> Self {
        let begun = match self {
            Self::Nothing => frames.allocate().map(|frame| (frame, 0)),
            Self::Part(frame, length) => Some((frame, length)),
            Self::Lost => None,
        };
        let Some((mut frame, length)) = begun else { return Self::Lost };
        let room = &mut frame.bytes_mut()[length..];
        match part.filter(|part| part.len() <= room.len()) {
            Some(part) => {
                room[..part.len()].copy_from_slice(part);
                Self::Part(frame, length + part.len())
            }
            None => {
                frames.release(frame);
                Self::Lost
            }
        }
    }
}
