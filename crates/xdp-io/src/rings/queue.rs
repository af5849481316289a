//! One AF_XDP socket.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{io, mem};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use xsk_rs::config::{BindFlags, Interface, LibxdpFlags, SocketConfig};
use xsk_rs::{CompQueue, FillQueue, RxQueue, Socket, TxQueue};

use super::umem::{Umem, queue_size};
use super::wakeup::{TransmitRing, Untold};
use crate::sys::{self, os_error};

pub(super) struct Queue {
    pub transmit: TxQueue,
    pub completion: CompQueue,
    pub receive: RxQueue,
    pub fill: FillQueue,
    transmit_ring: usize,
    untold: Untold,
}

impl Queue {
    pub(super) fn bind(umem: &Umem, interface: &str, id: u32, zero_copy: bool) -> io::Result<Self> {
        let mut flags = if zero_copy { BindFlags::XDP_ZEROCOPY } else { BindFlags::XDP_COPY };
        flags.set(BindFlags::XDP_USE_SG, umem.layout.multi_buffer);
        let config = SocketConfig::builder()
            .rx_queue_size(queue_size(umem.layout.receive_ring))
            .tx_queue_size(queue_size(umem.layout.transmit_ring))
            .libxdp_flags(LibxdpFlags::XSK_LIBXDP_FLAGS_INHIBIT_PROG_LOAD)
            .bind_flags(flags | BindFlags::XDP_USE_NEED_WAKEUP)
            .build();
        let interface = Interface::new(CString::new(interface)?);
        // SAFETY: libxdp loads no program of its own, so none is detached twice.
        let socket = unsafe { Socket::new(config, &umem.registration, &interface, id) };
        let (transmit, receive, rings) = socket.map_err(|error| os_error(&error))?;
        let (fill, completion) = rings.expect("each queue is bound once");
        let (transmit_ring, untold) = (umem.layout.transmit_ring, Untold::default());
        let queue = Self { transmit, completion, receive, fill, transmit_ring, untold };
        // A child process that inherited the socket would keep the queue busy.
        fcntl_setfd(&queue, FdFlags::CLOEXEC)?;
        Ok(queue)
    }

    /// Wakes the driver if it waits for buffers and there are new ones.
    #[inline]
    pub(super) fn announce_buffers(&mut self, added: usize) {
        let mut untold = mem::take(&mut self.untold);
        untold.tell(added, self.fill.needs_wakeup(), || self.wake_receiver());
        self.untold = untold;
    }

    /// Runs the driver inside a system call, where the kernel can.
    pub(super) fn run_driver(&self) {
        if sys::set_busy_poll(self.as_fd(), 1).is_ok() {
            self.wake_receiver();
            let _ = sys::set_busy_poll(self.as_fd(), 0);
        }
    }

    /// Says whether the driver heard. Whatever is wrong with the device shows when sending.
    fn wake_receiver(&self) -> bool {
        match recv(self, &mut [0_u8; 0], RecvFlags::DONTWAIT) {
            // Linux 5.10 has only this way.
            Err(Errno::OPNOTSUPP) => {
                poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Timespec::default())).is_ok()
            }
            outcome => outcome.is_ok(),
        }
    }
}

impl TransmitRing for Queue {
    fn unsent(&mut self) -> usize {
        self.transmit_ring - self.transmit.nb_free_exact() as usize
    }

    fn needs_wakeup(&self) -> bool {
        self.transmit.needs_wakeup()
    }

    fn send(&mut self) -> Result<(), Errno> {
        send(&*self, &[], SendFlags::DONTWAIT).map(drop)
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the rings keep the socket open for as long as `self` is borrowed.
        unsafe { BorrowedFd::borrow_raw(self.receive.fd().as_raw_fd()) }
    }
}
