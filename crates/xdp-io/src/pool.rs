//! Who has each frame: the pool, a user or the kernel.

use std::mem;
use std::sync::Arc;

use crate::frame::{Frame, Region};

enum Slot {
    /// The kernel does not have the frame.
    Ours,
    /// The kernel has it to receive into, and its handle waits here.
    Offered(Frame),
    /// The kernel is sending it, and its handle waits here.
    Parked(Frame),
    /// The kernel is sending it while a user keeps the handle.
    Shared,
}

pub(crate) struct Pool {
    region: Arc<Region>,
    /// A stack, so that the next frame out is the one most likely to be in cache.
    free: Vec<Frame>,
    slots: Vec<Slot>,
    reserve: usize,
}

impl Pool {
    pub(crate) fn new(region: Region, reserve: usize) -> Self {
        let region = Arc::new(region);
        // SAFETY: the region is new, and this makes one handle for each index.
        let handle = |index| unsafe { Frame::new(&region, index) };
        let free: Vec<_> = (0..region.count()).rev().map(handle).collect();
        let slots = free.iter().map(|_| Slot::Ours).collect();
        Self { region, free, slots, reserve }
    }

    #[inline]
    pub(crate) fn free(&self) -> usize {
        self.free.len()
    }

    #[cfg(any(test, feature = "memory"))]
    pub(crate) fn taken(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// How many frames are free beyond the reserve.
    #[inline]
    pub(crate) fn spare(&self) -> usize {
        self.free.len().saturating_sub(self.reserve)
    }

    #[inline]
    pub(crate) fn allocate(&mut self) -> Option<Frame> {
        self.free.pop()
    }

    #[inline]
    pub(crate) fn release(&mut self, mut frame: Frame) {
        if !self.owns(&frame) {
            return; // Dropping it sends it back to its own pool.
        }
        if frame.read_only {
            let slot = &mut self.slots[frame.index()];
            if matches!(slot, Slot::Shared) {
                *slot = Slot::Parked(frame);
                return;
            }
            frame.read_only = false;
        }
        self.free.push(frame);
    }

    #[inline]
    pub(crate) fn owns(&self, frame: &Frame) -> bool {
        frame.belongs_to(&self.region)
    }

    /// Takes a free frame for the kernel to receive into, and gives its index.
    #[inline]
    pub(crate) fn offer(&mut self) -> Option<usize> {
        let frame = self.allocate()?;
        let index = frame.index();
        self.slots[index] = Slot::Offered(frame);
        Some(index)
    }

    /// The kernel has received into a frame. Gives its handle, if it was offered for that.
    #[inline]
    pub(crate) fn take_received(&mut self, index: usize) -> Option<Frame> {
        let slot = self.slots.get_mut(index)?;
        match mem::replace(slot, Slot::Ours) {
            Slot::Offered(frame) => Some(frame),
            other => {
                *slot = other;
                None
            }
        }
    }

    /// Keeps the handle of a frame that the kernel is about to send.
    #[inline]
    pub(crate) fn park(&mut self, frame: Frame) {
        let index = frame.index();
        self.slots[index] = Slot::Parked(frame);
    }

    /// Notes that the kernel is about to read a frame whose user keeps it.
    #[inline]
    pub(crate) fn share(&mut self, frame: &mut Frame) {
        frame.read_only = true;
        self.slots[frame.index()] = Slot::Shared;
    }

    /// The kernel has finished sending a frame.
    #[inline]
    pub(crate) fn complete(&mut self, index: usize) {
        if let Slot::Parked(frame) = mem::replace(&mut self.slots[index], Slot::Ours) {
            self.release(frame);
        }
    }

    /// Takes back the frames that were dropped instead of released.
    #[inline]
    pub(crate) fn collect_strays(&mut self) {
        for index in self.region.take_strays() {
            // SAFETY: the only handle to a stray has been dropped. A user had it, so at most
            // the kernel reads it, in which case `release` parks it.
            let mut frame = unsafe { Frame::new(&self.region, index) };
            frame.read_only = true;
            self.release(frame);
        }
    }
}

#[cfg(test)]
mod tests;
