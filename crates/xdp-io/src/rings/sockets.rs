//! The kernel's rings. [`Rings`](super::Rings) documents the methods.

use std::os::fd::{AsFd, BorrowedFd};

use longhaul_netdev::Tap;
use longhaul_netdev::sys::set_send_buffer;
use rustix::io::Errno;
use xsk_rs::FrameDesc;

use super::queue::Queue;
use super::umem::Umem;
use super::wakeup::Sender;
use super::{RING_BATCH, Received};
use crate::layout::Layout;
use crate::{Error, Program, Statistics, sys};

/// Descriptors per system call in copy mode: half of the ring that a veth peer drains.
const TRANSMIT_BUDGET: usize = 128;
const XDP_PKT_CONTD: u32 = 1;

pub(crate) struct Sockets {
    /// The first one also does all the sending, which keeps frames in order.
    queues: Vec<Queue>,
    sender: Sender,
    umem: Umem,
    program: Program,
    staged: Vec<FrameDesc>,
    scratch: Box<[FrameDesc; RING_BATCH]>,
}

impl Sockets {
    pub(crate) fn bind(
        program: &Program,
        layout: Layout,
        ids: &[u32],
        zero_copy: bool,
    ) -> Result<Self, Error> {
        let interface = &program.interface().name;
        let umem = Umem::create(layout)?;
        let bind = |queue| {
            Queue::bind(&umem, interface, queue, zero_copy).map_err(|cause| {
                match cause.raw_os_error() {
                    Some(libc::EBUSY) => Error::QueueInUse { interface: interface.clone(), queue },
                    _ => Error::System { action: "bind an AF_XDP socket", cause },
                }
            })
        };
        let queues = ids.iter().copied().map(bind).collect::<Result<Vec<_>, _>>()?;

        // Without these two, sending only takes more system calls.
        let (first, budget) = (queues[0].as_fd(), TRANSMIT_BUDGET.min(layout.transmit_ring));
        let _ = set_send_buffer(first, (layout.transmit_ring * layout.chunk) as u32);
        let sender = match sys::set_transmit_budget(first, budget as u32) {
            _ if zero_copy => Sender::ZERO_COPY,
            Ok(()) => Sender::Copy,
            Err(_) => Sender::CopyWithFixedBudget,
        };

        let staged = Vec::with_capacity(layout.transmit_ring);
        let scratch = Box::new([FrameDesc::default(); RING_BATCH]);
        Ok(Self { queues, sender, umem, program: program.clone(), staged, scratch })
    }

    pub(crate) fn is_zero_copy(&self) -> Result<bool, Error> {
        sys::is_zero_copy(self.socket(0)).map_err(Error::during("read the XDP mode"))
    }

    pub(super) fn queues(&self) -> usize {
        self.queues.len()
    }

    #[inline]
    pub(super) fn first_buffer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.umem.first)
    }

    pub(super) fn socket(&self, queue: usize) -> BorrowedFd<'_> {
        self.queues[queue].as_fd()
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        queue: usize,
        most: usize,
        mut take: impl FnMut(Received),
    ) -> usize {
        // SAFETY: the ring belongs to this UMEM, and the descriptors are only read.
        let count = unsafe { self.queues[queue].receive.consume(&mut self.scratch[..most]) };
        for descriptor in &self.scratch[..count] {
            let (address, length) = (descriptor.addr(), descriptor.lengths().data());
            take(Received { address, length, continues: descriptor.has_more_frames() });
        }
        count
    }

    #[inline]
    pub(super) unsafe fn fill(
        &mut self,
        queue: usize,
        most: usize,
        mut next: impl FnMut() -> usize,
    ) -> usize {
        let (queue, mut filled) = (&mut self.queues[queue], 0);
        while filled < most {
            // The kernel may publish a packet before it frees that packet's fill entry.
            let room = queue.fill.nb_free((most - filled) as u32) as usize;
            let batch = &mut self.scratch[..room.min(most - filled).min(RING_BATCH)];
            if batch.is_empty() {
                break;
            }
            batch.fill_with(|| self.umem.describe_empty(next()));
            // SAFETY: these buffers are this UMEM's, and the caller leaves them to the kernel.
            filled += unsafe { queue.fill.produce(batch) };
        }
        queue.announce_buffers(filled);
        filled
    }

    pub(super) fn run_driver(&mut self) {
        self.queues.iter().for_each(Queue::run_driver);
    }

    #[inline]
    pub(super) unsafe fn stage(&mut self, index: usize, length: usize, continues: bool) {
        // SAFETY: the caller vouches for the buffer.
        let mut descriptor = unsafe { self.umem.describe_packet(index, length) };
        if continues {
            descriptor.set_options(XDP_PKT_CONTD);
        }
        self.staged.push(descriptor);
    }

    pub(super) fn submit(&mut self) {
        // SAFETY: whoever staged a buffer has left it to the kernel until it completes.
        let submitted = unsafe { self.queues[0].transmit.produce(&self.staged) };
        self.staged.drain(..submitted);
    }

    pub(super) fn kick(&mut self, statistics: &mut Statistics) -> Result<(), Error> {
        self.sender.kick(&mut self.queues[0], statistics).map_err(|cause| match cause {
            Errno::NXIO => {
                Error::InterfaceGone { interface: self.program.interface().name.clone() }
            }
            cause => Error::during("send frames")(cause),
        })
    }

    #[inline]
    pub(super) fn reap(&mut self, mut complete: impl FnMut(usize)) -> usize {
        let mut total = 0;
        loop {
            // SAFETY: the ring belongs to our UMEM, and the descriptors are only read.
            let count = unsafe { self.queues[0].completion.consume(&mut self.scratch[..]) };
            self.scratch[..count].iter().for_each(|descriptor| complete(descriptor.addr()));
            total += count;
            if count < RING_BATCH {
                self.sender.note_completions(total);
                return total;
            }
        }
    }

    pub(super) fn receive_drops(&self) -> u64 {
        let kernel =
            self.queues.iter().filter_map(|queue| queue.receive.fd().xdp_statistics().ok());
        kernel.map(|counts| counts.rx_dropped() + counts.rx_ring_full()).sum()
    }
}
