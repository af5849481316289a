//! Frames to and from the rings, whatever is behind those.

mod chains;
mod config;
mod open;
#[cfg(test)]
mod tests;

use std::fmt;
use std::os::fd::BorrowedFd;

use chains::Chains;
pub use config::{DeviceConfig, Mode, Share, Statistics};

use crate::frame::Region;
use crate::layout::{ETHERNET_HEADER, Layout};
use crate::pool::Pool;
use crate::rings::{BATCH, Received, Rings};
use crate::{Error, Frame};

/// Ethernet's shortest frame. Not every zero-copy driver pads.
const SHORTEST_FRAME: usize = 60;

/// AF_XDP sockets on every RX queue of an interface, or on a [`Share`] of them, with one pool of [`Frame`]s.
///
/// Nothing blocks. Call [`receive`](Self::receive), queue frames while there is
/// [room](Self::transmit_room), then [`flush`](Self::flush). With nothing to do, sleep on
/// [`sockets`](Self::sockets), but only briefly while [`is_transmitting`](Self::is_transmitting).
pub struct Device {
    rings: Rings,
    layout: Layout,
    /// The user's frames: the UMEM's own, unless there are chains.
    pool: Pool,
    chains: Option<Box<Chains>>,
    mode: Mode,
    mtu: usize,
    /// How many buffers each queue's fill ring is short of.
    wanted: Vec<usize>,
    /// Descriptors transmitted and not yet completed, the staged included.
    outstanding: usize,
    next_queue: usize,
    /// The driver has received into a buffer that was not its to write.
    broken: bool,
    statistics: Statistics,
}

impl Device {
    pub(crate) fn new(rings: Rings, umem: Region, layout: Layout, mode: Mode, mtu: usize) -> Self {
        let queues = rings.queues();
        let (frames, chains) = match layout.packets {
            None => (umem, None),
            Some(packets) => (
                Region::on_heap(packets.stride, packets.capacity as u16, packets.frames as u32),
                Some(Box::new(Chains::new(Pool::new(umem, 0), layout, queues))),
            ),
        };
        let mut device = Self {
            rings,
            layout,
            pool: Pool::new(frames, layout.reserve),
            chains,
            mode,
            mtu: mtu.min(layout.frame_capacity() - ETHERNET_HEADER),
            wanted: vec![layout.receive_buffers; queues],
            outstanding: 0,
            next_queue: 0,
            broken: false,
            statistics: Statistics::default(),
        };
        device.refill();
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

    /// The length of every frame's buffer.
    pub fn frame_capacity(&self) -> usize {
        self.layout.frame_capacity()
    }

    /// The longest IP packet that fits both the interface and a frame. It is below the
    /// interface's MTU if that needs [several buffers](Mode::multi_buffer) and they were refused.
    pub fn mtu(&self) -> usize {
        self.mtu
    }

    /// One descriptor per queue, readable while that queue has packets. With no frame free they
    /// may stay so until one is released.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        (0..self.rings.queues()).filter_map(|queue| self.rings.socket(queue))
    }

    /// Takes a frame, from the reserve if none is [spare](Self::spare_frames).
    #[inline]
    pub fn allocate(&mut self) -> Option<Frame> {
        self.pool.allocate()
    }

    /// How many frames are free, the reserve included.
    #[inline]
    pub fn free_frames(&self) -> usize {
        self.pool.free()
    }

    /// How many frames are free beyond the reserve, which keeps the rings supplied. At zero,
    /// take no more frames to hold for long, whether allocated or received.
    #[inline]
    pub fn spare_frames(&self) -> usize {
        self.pool.spare()
    }

    /// Returns a frame to the pool, as soon as the kernel has finished sending it.
    #[inline]
    pub fn release(&mut self, frame: Frame) {
        self.pool.release(frame);
    }

    /// Passes up to `limit` packets and their lengths to `deliver`, and says how many: fewer only
    /// if the rings are empty, or no frame is free to take a packet's place.
    /// Queues take turns at going first, so none starves the others.
    pub fn receive(&mut self, limit: usize, mut deliver: impl FnMut(Frame, usize)) -> usize {
        let (mut total, queues) = (0, self.wanted.len());
        self.next_queue = (self.next_queue + 1) % queues;
        for queue in (self.next_queue..queues).chain(0..self.next_queue) {
            while total < limit && self.may_take_from(queue) {
                // No descriptor ends more than one packet.
                let most = BATCH.min(limit - total).min(self.takeable(queue));
                let (layout, pool, chains) = (&self.layout, &mut self.pool, &mut self.chains);
                let mut count = |frame, length| {
                    total += 1;
                    deliver(frame, length);
                };
                let taken = self.rings.receive(queue, most, |received| {
                    let buffer =
                        buffers(pool, chains).take_received(layout.index(received.address));
                    match (buffer, &mut *chains) {
                        (None, _) => self.broken = true,
                        (Some(frame), None) => {
                            take_whole(frame, received, layout, pool, &mut count)
                        }
                        (Some(buffer), Some(chains)) => {
                            chains.gather(queue, buffer, received, pool, &mut count);
                        }
                    }
                });
                self.wanted[queue] += taken;
                if taken < most {
                    break;
                }
            }
        }
        self.statistics.received += total as u64;
        self.refill();
        total
    }

    /// How many more buffers a queue can do without. Any beyond one RX ring's worth are those
    /// that its driver must never lack.
    #[inline]
    fn takeable(&self, queue: usize) -> usize {
        self.layout.receive_ring.saturating_sub(self.wanted[queue])
    }

    #[inline]
    fn may_take_from(&mut self, queue: usize) -> bool {
        if self.takeable(queue) == 0 {
            self.refill();
        }
        self.takeable(queue) > 0
    }

    /// How many more frames may be transmitted before the next [`flush`](Self::flush).
    #[inline]
    pub fn transmit_room(&self) -> usize {
        let descriptors = self.layout.transmit_ring - self.outstanding;
        // A chain must enter the ring whole, so count each packet as the longest.
        self.chains.as_ref().map_or(descriptors, |chains| descriptors / chains.longest())
    }

    /// Queues the first `length` bytes of a frame, which returns to the pool once sent.
    ///
    /// # Panics
    /// If there is no [room](Self::transmit_room), or the frame is shorter than `length`, is
    /// another device's, or has been transmitted in place.
    #[inline]
    pub fn transmit(&mut self, mut frame: Frame, length: usize) {
        if self.stage(&mut frame, length) {
            self.pool.park(frame);
        } else {
            self.pool.release(frame);
        }
    }

    /// Like [`transmit`](Self::transmit), but the caller keeps the frame, which is read-only
    /// until it is released. Below 60 bytes, the bytes that pad the packet are overwritten.
    #[inline]
    pub fn transmit_in_place(&mut self, frame: &mut Frame, length: usize) {
        if self.stage(frame, length) {
            self.pool.share(frame);
        } else {
            frame.read_only = true;
        }
    }

    /// Returns whether the kernel will read the frame itself, and not a copy.
    #[inline]
    fn stage(&mut self, frame: &mut Frame, length: usize) -> bool {
        assert!(self.transmit_room() > 0, "the TX ring is full");
        assert!(self.pool.owns(frame), "the frame is another device's");
        let bytes = frame.bytes_mut();
        assert!(length <= bytes.len(), "the packet is longer than its frame");
        if length < SHORTEST_FRAME {
            bytes[length..SHORTEST_FRAME].fill(0);
        }
        let length = length.max(SHORTEST_FRAME);
        self.statistics.transmitted += 1;
        if let Some(chains) = &mut self.chains {
            self.outstanding += chains.split(&bytes[..length], &mut self.rings);
            return false;
        }
        // SAFETY: without chains our frames are the UMEM's. `bytes_mut` has checked that this one
        // is not read-only, and the caller parks or shares it.
        unsafe { self.rings.stage(frame, length, false) };
        self.outstanding += 1;
        true
    }

    /// Whether some frames are unsent or uncompleted. No event tells when that changes, so
    /// [`flush`](Self::flush) again soon.
    #[inline]
    pub fn is_transmitting(&self) -> bool {
        self.outstanding > 0
    }

    /// Sends what is queued, as far as the driver takes it, and recycles finished frames.
    /// A link that is down only holds frames back; the error is for a device that is gone, or
    /// whose driver has overwritten frames.
    pub fn flush(&mut self) -> Result<(), Error> {
        if self.broken {
            return Err(Error::DriverFault);
        }
        if self.is_transmitting() {
            self.rings.submit();
            self.rings.kick(&mut self.statistics)?;
            let (layout, buffers) = (&self.layout, buffers(&mut self.pool, &mut self.chains));
            self.outstanding -= self.rings.reap(|address| buffers.complete(layout.index(address)));
        }
        self.refill();
        Ok(())
    }

    /// Gives the kernel buffers to receive into, as far as there are any.
    fn refill(&mut self) {
        self.pool.collect_strays();
        let buffers = buffers(&mut self.pool, &mut self.chains);
        for (queue, wanted) in self.wanted.iter_mut().enumerate() {
            let most = buffers.free().min(*wanted);
            let offer = || buffers.offer().expect("counted above");
            // SAFETY: these buffers are the UMEM's, and stay offered until the kernel returns them.
            *wanted -= unsafe { self.rings.fill(queue, most, offer) };
        }
    }

    /// The counts so far. It asks the kernel for some, so keep it off the packet path.
    pub fn statistics(&self) -> Statistics {
        let ungathered = self.chains.as_ref().map_or(0, |chains| chains.dropped);
        Statistics {
            receive_drops: self.rings.receive_drops() + ungathered,
            free_frames: self.pool.free(),
            ..self.statistics
        }
    }

    /// How many frames and buffers are neither free nor in a fill ring.
    #[cfg(any(test, feature = "memory"))]
    pub(crate) fn in_use(&self) -> usize {
        let filling: usize =
            self.wanted.iter().map(|short| self.layout.receive_buffers - short).sum();
        let buffers = self.chains.as_ref().map_or(0, |chains| chains.buffers.taken());
        self.pool.taken() + buffers - filling
    }
}

/// The pool that holds the UMEM.
#[inline]
fn buffers<'a>(frames: &'a mut Pool, chains: &'a mut Option<Box<Chains>>) -> &'a mut Pool {
    chains.as_mut().map_or(frames, |chains| &mut chains.buffers)
}

/// Delivers a packet in the buffer that it came in.
#[inline]
fn take_whole(
    mut frame: Frame,
    Received { address, length, .. }: Received,
    layout: &Layout,
    pool: &mut Pool,
    deliver: &mut impl FnMut(Frame, usize),
) {
    match layout.offset(address) {
        Some(0) => deliver(frame, length),
        // A few zero-copy drivers put a timestamp first.
        Some(offset) => {
            frame.bytes_mut().copy_within(offset..offset + length, 0);
            deliver(frame, length);
        }
        None => pool.release(frame),
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device({}, MTU {})", self.mode, self.mtu)
    }
}
