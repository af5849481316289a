//! The four rings of each queue. They carry descriptors, and know nothing of who owns a buffer.

mod queue;
mod sockets;
mod umem;
mod wakeup;

use std::os::fd::BorrowedFd;
use std::slice;

pub(crate) use sockets::Sockets;

use crate::layout::Layout;
use crate::{Error, Statistics};

/// Descriptors moved per ring update.
pub(crate) const RING_BATCH: usize = 256;

/// An entry of an RX ring.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Received {
    pub address: usize,
    pub length: usize,
    /// The packet goes on in the next entry (`XDP_PKT_CONTD`).
    pub continues: bool,
}

/// Outside tests there is one kind, so telling them apart costs nothing.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Rings {
    Sockets(Sockets),
    #[cfg(any(test, feature = "memory"))]
    Memory(crate::memory::Rings),
}

macro_rules! either {
    ($self:ident, $rings:ident => $call:expr) => {
        match $self {
            Self::Sockets($rings) => $call,
            #[cfg(any(test, feature = "memory"))]
            Self::Memory($rings) => $call,
        }
    };
}

impl Rings {
    pub(crate) fn queues(&self) -> usize {
        either!(self, rings => rings.queues())
    }

    pub(crate) fn socket(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Sockets(sockets) => Some(sockets.socket(queue)),
            #[cfg(any(test, feature = "memory"))]
            Self::Memory(_) => None,
        }
    }

    /// The bytes of a buffer.
    ///
    /// # Safety
    /// The kernel must not have the buffer, and `layout` must be the rings' own.
    #[inline]
    pub(crate) unsafe fn buffer(&mut self, index: usize, layout: &Layout) -> &mut [u8] {
        assert!(index < layout.buffers);
        let first = either!(self, rings => rings.first_buffer());
        // SAFETY: the UMEM has that many initialised chunks, and lives as long as the rings. It is
        // reached only through them, and they are borrowed meanwhile.
        unsafe {
            slice::from_raw_parts_mut(first.add(index * layout.chunk), layout.buffer_capacity())
        }
    }

    /// Takes up to `most` entries, no more than a [`RING_BATCH`], and says how many.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        queue: usize,
        most: usize,
        take: impl FnMut(Received),
    ) -> usize {
        either!(self, rings => rings.receive(queue, most, take))
    }

    /// Offers up to `most` buffers to receive into, whose indices `next` gives. Says how many.
    ///
    /// # Safety
    /// Nothing may use those buffers until they are received.
    #[inline]
    pub(crate) unsafe fn fill(
        &mut self,
        queue: usize,
        most: usize,
        next: impl FnMut() -> usize,
    ) -> usize {
        // SAFETY: the caller's promise is the same.
        unsafe { either!(self, rings => rings.fill(queue, most, next)) }
    }

    /// Has the driver look at every fill ring now, without relying on a wake-up.
    pub(crate) fn run_driver(&mut self) {
        either!(self, rings => rings.run_driver())
    }

    /// Queues a buffer for the next [`submit`](Self::submit). The TX ring must have room for it.
    ///
    /// # Safety
    /// The kernel must not have the buffer, and nothing may use it from now until it is reaped.
    #[inline]
    pub(crate) unsafe fn stage(&mut self, index: usize, length: usize, continues: bool) {
        // SAFETY: the caller's promise is the same.
        unsafe { either!(self, rings => rings.stage(index, length, continues)) }
    }

    /// Shows the kernel all that is staged at once, so never part of a chain. If it has yet to
    /// free the entries of buffers that it has completed, that is left for the next call.
    pub(crate) fn submit(&mut self) {
        either!(self, rings => rings.submit())
    }

    /// Has the kernel send what was submitted, as far as the driver takes it.
    pub(crate) fn kick(&mut self, statistics: &mut Statistics) -> Result<(), Error> {
        either!(self, rings => rings.kick(statistics))
    }

    /// Takes the addresses of the buffers that have been sent, in any order. Says how many.
    #[inline]
    pub(crate) fn reap(&mut self, complete: impl FnMut(usize)) -> usize {
        either!(self, rings => rings.reap(complete))
    }

    pub(crate) fn receive_drops(&self) -> u64 {
        either!(self, rings => rings.receive_drops())
    }
}
