//! Packets to and from the rings, whatever is behind those.
//!
//! A buffer is only ever lent, for one call. So each has one home, a queue's fill ring or the TX
//! ring's free list, and no handle or count has to follow it.

mod chain;
mod open;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::{fmt, mem};

use chain::Chain;

use crate::layout::{ETHERNET_HEADER, Layout};
use crate::rings::{RING_BATCH, Received, Rings};
use crate::{Error, Mode, Statistics};
pub use open::DeviceConfig;

/// Ethernet's shortest frame. Not every zero-copy driver pads.
const SHORTEST_FRAME: usize = 60;

/// AF_XDP sockets on every RX queue of an interface, or on a [`Share`](longhaul_netdev::Share) of them.
///
/// Nothing blocks. Call [`receive`](Self::receive), [`transmit`](Self::transmit) while there is
/// [room](Self::transmit_room), then [`flush`](Self::flush). With nothing to do, sleep on
/// [`sockets`](Self::sockets), but only briefly while [`is_transmitting`](Self::is_transmitting).
pub struct Device {
    rings: Rings,
    layout: Layout,
    mode: Mode,
    mtu: usize,
    queues: Vec<Queue>,
    /// By buffer: whether the kernel has it to receive into.
    offered: Vec<bool>,
    /// Descriptors taken from one queue's RX ring, and not yet delivered.
    batch: VecDeque<Received>,
    batch_queue: usize,
    /// How many queues in a row have been left empty.
    emptied: usize,
    /// The buffers for sending that the kernel does not have. The last is the likeliest in cache.
    free: Vec<u32>,
    /// Where a packet for several buffers is written.
    whole: Vec<u8>,
    /// The driver has received into a buffer that was not its to write.
    broken: bool,
    statistics: Statistics,
}

struct Queue {
    /// The buffers that its fill ring is short of.
    spent: Vec<u32>,
    chain: Chain,
}

impl Device {
    pub(crate) fn new(rings: Rings, layout: Layout, mode: Mode, mtu: usize) -> Self {
        let mut indices = 0..layout.buffers as u32;
        let mut queue = |_| Queue {
            spent: indices.by_ref().take(layout.receive_buffers).collect(),
            chain: Chain::default(),
        };
        let mut device = Self {
            queues: (0..rings.queues()).map(&mut queue).collect(),
            rings,
            layout,
            mode,
            mtu: mtu.min(layout.frame_capacity - ETHERNET_HEADER),
            offered: vec![false; layout.buffers],
            batch: VecDeque::with_capacity(RING_BATCH),
            batch_queue: 0,
            emptied: 0,
            free: indices.take(layout.transmit_ring).collect(),
            whole: vec![0; if mode.multi_buffer { layout.frame_capacity } else { 0 }],
            broken: false,
            statistics: Statistics::default(),
        };
        (0..device.queues.len()).for_each(|queue| device.refill(queue));
        if mode.zero_copy {
            // The driver found the fill rings empty when they were bound. In Linux 6.16 no wake-up
            // makes igb look again, and with no buffers it gets no interrupt either.
            device.rings.run_driver();
        }
        device
    }

    /// What the driver granted.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The longest frame that it carries.
    pub fn frame_capacity(&self) -> usize {
        self.layout.frame_capacity
    }

    /// The longest IP packet that fits both the interface and a frame. It is below the
    /// interface's MTU if that needs [several buffers](Mode::multi_buffer) and they were refused.
    pub fn mtu(&self) -> usize {
        self.mtu
    }

    /// One descriptor per queue, readable while that queue has packets.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        (0..self.rings.queues()).filter_map(|queue| self.rings.socket(queue))
    }

    /// Lends `take` one packet after another, for as long as it returns true. Returns whether it
    /// has had them all. Queues take turns, so none starves the others.
    #[inline]
    pub fn receive(&mut self, mut take: impl FnMut(&mut [u8]) -> bool) -> bool {
        loop {
            while let Some(received) = self.batch.pop_front() {
                if !self.deliver(received, &mut take) {
                    return false;
                }
            }
            self.refill(self.batch_queue);
            if self.emptied == self.queues.len() {
                self.emptied = 0;
                return true;
            }
            self.fetch();
        }
    }

    /// Takes a batch from the next queue.
    fn fetch(&mut self) {
        self.batch_queue = (self.batch_queue + 1) % self.queues.len();
        // Any buffers beyond one RX ring's worth are those that the driver must never lack.
        let lacking = self.queues[self.batch_queue].spent.len();
        let most = self.layout.receive_ring.saturating_sub(lacking).min(RING_BATCH);
        let taken = self.rings.receive(self.batch_queue, most, |received| {
            match self.offered.get_mut(self.layout.index(received.address)).map(mem::take) {
                Some(true) => self.batch.push_back(received),
                _ => self.broken = true,
            }
        });
        self.emptied = if taken < most.max(1) { self.emptied + 1 } else { 0 };
    }

    #[inline]
    fn deliver(&mut self, received: Received, take: &mut impl FnMut(&mut [u8]) -> bool) -> bool {
        let (index, queue) =
            (self.layout.index(received.address), &mut self.queues[self.batch_queue]);
        queue.spent.push(index as u32);
        // SAFETY: `fetch` took the buffer back from the kernel, and only `refill` offers it again.
        let buffer = unsafe { self.rings.buffer(index, &self.layout) };
        // A few zero-copy drivers put a timestamp first.
        let offset = self.layout.offset(received.address);
        let part = offset.and_then(|offset| buffer.get_mut(offset..offset + received.length));
        if received.continues {
            queue.chain.extend(part, self.layout.frame_capacity);
            return true;
        }
        let Some(packet) = queue.chain.finish(part, self.layout.frame_capacity) else {
            self.statistics.receive_drops += 1;
            return true;
        };
        self.statistics.received += 1;
        take(packet)
    }

    /// Gives the kernel a queue's buffers to receive into.
    fn refill(&mut self, queue: usize) {
        let spent = &mut self.queues[queue].spent;
        let most = spent.len();
        let offer = || {
            let index = spent.pop().expect("counted above") as usize;
            self.offered[index] = true;
            index
        };
        // SAFETY: a buffer that is offered is not lent until the kernel has returned it.
        unsafe { self.rings.fill(queue, most, offer) };
    }

    /// How many more packets may be transmitted before the next [`flush`](Self::flush).
    #[inline]
    pub fn transmit_room(&self) -> usize {
        // A chain must enter the ring whole, so count each packet as the longest.
        if self.mode.multi_buffer {
            self.free.len() / self.layout.longest_chain()
        } else {
            self.free.len()
        }
    }

    /// Queues `count` packets. `write` is lent [a frame](Self::frame_capacity) of stale bytes for
    /// each, and returns the packet's length.
    ///
    /// # Panics
    /// If there is no [room](Self::transmit_room), or a length is beyond the frame.
    #[inline]
    pub fn transmit(&mut self, count: usize, mut write: impl FnMut(&mut [u8]) -> usize) {
        assert!(count <= self.transmit_room(), "the TX ring is full");
        let mut write_padded = |frame: &mut [u8]| {
            let length = write(frame);
            frame[length..length.max(SHORTEST_FRAME)].fill(0);
            length.max(SHORTEST_FRAME)
        };
        for _ in 0..count {
            if self.mode.multi_buffer {
                let length = write_padded(&mut self.whole);
                self.stage_chain(length);
            } else {
                stage(&mut self.rings, &mut self.free, &self.layout, false, &mut write_padded);
            }
        }
        self.statistics.transmitted += count as u64;
    }

    #[inline(never)]
    fn stage_chain(&mut self, length: usize) {
        let count = length.div_ceil(self.layout.buffer_capacity());
        // In equal parts, so that no NIC is given a descriptor of a few bytes.
        for (number, part) in (1..).zip(self.whole[..length].chunks(length.div_ceil(count))) {
            stage(&mut self.rings, &mut self.free, &self.layout, number < count, |buffer| {
                buffer[..part.len()].copy_from_slice(part);
                part.len()
            });
        }
    }

    /// Whether some packets are unsent or uncompleted. No event tells when that changes, so
    /// [`flush`](Self::flush) again soon.
    #[inline]
    pub fn is_transmitting(&self) -> bool {
        self.free.len() < self.layout.transmit_ring
    }

    /// Sends what is queued, as far as the driver takes it, and recycles finished buffers.
    /// A link that is down only holds packets back; the error is for a device that is gone, or
    /// whose driver has overwritten buffers.
    pub fn flush(&mut self) -> Result<(), Error> {
        if self.broken {
            return Err(Error::DriverFault);
        }
        if self.is_transmitting() {
            self.rings.submit();
            self.rings.kick(&mut self.statistics)?;
            self.rings.reap(|address| self.free.push(self.layout.index(address) as u32));
        }
        (0..self.queues.len()).for_each(|queue| self.refill(queue));
        Ok(())
    }

    /// The counts so far. It asks the kernel for some, so keep it off the packet path.
    pub fn statistics(&self) -> Statistics {
        let mut statistics = self.statistics;
        statistics.receive_drops += self.rings.receive_drops();
        statistics
    }

    /// How many buffers are neither free nor in a fill ring.
    #[cfg(test)]
    fn in_use(&self) -> usize {
        let spent: usize = self.queues.iter().map(|queue| queue.spent.len()).sum();
        spent + self.batch.len() + self.layout.transmit_ring - self.free.len()
    }
}

/// Has `write` fill a free buffer, and queues that.
#[inline(always)]
fn stage(
    rings: &mut Rings,
    free: &mut Vec<u32>,
    layout: &Layout,
    continues: bool,
    write: impl FnOnce(&mut [u8]) -> usize,
) {
    let index = *free.last().expect("the room was checked") as usize;
    // SAFETY: the kernel does not have a buffer that is on the free list.
    let length = write(unsafe { rings.buffer(index, layout) });
    free.pop();
    // SAFETY: it is off that list, and so is not lent again, until it is reaped.
    unsafe { rings.stage(index, length, continues) };
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device({}, MTU {})", self.mode, self.mtu)
    }
}
