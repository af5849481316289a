//! One socket of a fanout group.

use std::cell::Cell;
use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};

use longhaul_netdev::{Error, Share, Statistics, Tap};
use rustix::io::Errno;

use crate::receive::Receiver;
use crate::transmit::Sender;
use crate::{Fanout, Packet, VnetHeader, socket};

/// Sends and receives packets of up to 64 KiB. It never waits: its descriptor is readable when
/// packets have come.
pub struct Device {
    fanout: Fanout,
    index: usize,
    receiver: Receiver,
    sender: Sender,
    /// The kernel's count starts afresh whenever it is read.
    overflows: Cell<u64>,
}

impl Device {
    /// The kernel would cut a longer packet in software, whatever the NIC can do.
    pub const LONGEST_PACKET: usize = 65_535;
    /// The kernel doubles it. Some milliseconds of a fast link, for when the engine is not running.
    pub const RECEIVE_BUFFER: u32 = 16 << 20;
    /// The send buffer follows the rate, up to this.
    pub const LARGEST_SEND_BUFFER: u32 = 4 << 20;

    /// Serves one of the group's sockets.
    pub fn open(fanout: &Fanout, share: Share) -> Self {
        let (receiver, sender) = (Receiver::new(), Sender::new());
        Self {
            fanout: fanout.clone(),
            index: share.index(),
            receiver,
            sender,
            overflows: Cell::new(0),
        }
    }

    /// The group that it belongs to.
    pub fn fanout(&self) -> &Fanout {
        &self.fanout
    }

    /// Gives `take` the packets that have come, for as long as it returns true. Returns whether
    /// those were all.
    #[inline]
    pub fn receive(&mut self, take: impl FnMut(Packet<'_>) -> bool) -> bool {
        self.receiver.receive(self.fanout.socket(self.index), take)
    }

    /// Whether the kernel is taking packets. More may be [transmitted](Self::transmit) in any case,
    /// but would pile up here.
    #[inline]
    pub fn has_room(&self) -> bool {
        !self.sender.is_blocked()
    }

    /// Sends a packet by the next [`flush`](Self::flush). Its headers must all be in the `first` piece.
    #[inline]
    pub fn transmit<'a>(
        &mut self,
        header: VnetHeader,
        first: &[u8],
        rest: impl Iterator<Item = &'a [u8]>,
    ) {
        self.sender.send(self.fanout.socket(self.index), header, first, rest);
    }

    /// Offers the kernel what waits. Call it again soon while [`is_transmitting`](Self::is_transmitting).
    pub fn flush(&mut self) -> Result<(), Error> {
        self.sender.flush(self.fanout.socket(self.index));
        match self.sender.failure {
            None => Ok(()),
            Some(Errno::NXIO | Errno::NODEV) => {
                Err(Error::InterfaceGone { interface: self.fanout.interface().name.clone() })
            }
            Some(errno) => Err(Error::during("send on a packet socket")(errno)),
        }
    }

    /// Whether the kernel has yet to take some packets.
    #[inline]
    pub fn is_transmitting(&self) -> bool {
        !self.sender.is_empty()
    }

    /// How many segments the kernel has taken. That costs less than all the statistics.
    #[inline]
    pub fn transmitted(&self) -> u64 {
        self.sender.statistics.transmitted
    }

    /// The counts so far.
    pub fn statistics(&self) -> Statistics {
        self.overflows.update(|count| count + socket::take_drops(self.as_fd()));
        let mut statistics = self.sender.statistics;
        statistics.received = self.receiver.segments;
        statistics.receive_drops = self.overflows.get() + self.receiver.unreadable;
        statistics
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fanout.socket(self.index)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Device").field("index", &self.index).finish_non_exhaustive()
    }
}
