//! What a [`Host`](crate::Host) needs from a network interface.

mod memory;

use std::net::SocketAddr;

pub use memory::MemoryDevice;

use crate::wire::{Gro, Gso};

/// The most frames that a host takes at a time, so that a flood cannot hold up timers and
/// applications.
pub const BATCH: usize = 256;

/// A ring in each direction, served a burst at a time. Its frames never leave it.
///
/// The host asks for room before it sends, so a full ring delays packets and never drops them.
pub trait Device {
    /// Pushes the frames that have arrived into `gro`, for as long as that asks for more.
    fn receive(&mut self, gro: &mut Gro);

    /// How many frames may be transmitted now.
    fn room(&self) -> usize;

    /// Sends all the segments of a burst.
    fn transmit(&mut self, burst: &mut Gso<'_>);

    /// Sends a frame that belongs to no connection.
    fn transmit_frame(&mut self, frame: &[u8]);

    /// Whether segments to `local` are ours to answer. A device may pass some of another stack's.
    fn is_ours(&self, _local: SocketAddr) -> bool {
        true
    }
}

impl<D: Device + ?Sized> Device for Box<D> {
    fn receive(&mut self, gro: &mut Gro) {
        (**self).receive(gro);
    }

    fn room(&self) -> usize {
        (**self).room()
    }

    fn transmit(&mut self, burst: &mut Gso<'_>) {
        (**self).transmit(burst);
    }

    fn transmit_frame(&mut self, frame: &[u8]) {
        (**self).transmit_frame(frame);
    }

    fn is_ours(&self, local: SocketAddr) -> bool {
        (**self).is_ours(local)
    }
}
