//! What a device is asked for, and what it reports.

use std::fmt;

/// How to open a device.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceConfig {
    /// The most memory to lock for the rings' buffers. By default they take 8.5 MiB, or 1 MiB per
    /// queue if that is more, and twice that where a buffer takes 4 KiB: above MTU 1774, or above
    /// 998 in zero-copy mode. In that mode igb takes 16 MiB more per queue.
    pub umem_bytes: Option<usize>,
    /// Fail rather than fall back on copy mode.
    pub require_zero_copy: bool,
    /// Take the UMEM from the reserved huge pages, which spares the TLB.
    pub huge_pages: bool,
    /// The queues to serve. Default: all.
    pub share: Share,
}

/// One device's part of an interface's queues. Together, the devices must serve all parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    index: usize,
    pub(crate) count: usize,
}

impl Share {
    /// Every `count`th queue, from `index` on.
    ///
    /// # Panics
    /// Unless `index` is less than `count`.
    pub fn new(index: usize, count: usize) -> Self {
        assert!(index < count, "there is no share {index} of {count}");
        Self { index, count }
    }

    /// Whether `queue` is in it.
    pub fn includes(self, queue: u32) -> bool {
        queue as usize % self.count == self.index
    }
}

impl Default for Share {
    fn default() -> Self {
        Self::new(0, 1)
    }
}

/// What the driver granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mode {
    /// The XDP program runs in the driver, not in the kernel's generic receive path.
    pub native: bool,
    /// The NIC reads and writes frames directly.
    pub zero_copy: bool,
    /// The MTU is too large for one UMEM buffer, so a packet travels in several. Each is copied
    /// once more on its way in or out.
    pub multi_buffer: bool,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = if self.native { "native" } else { "generic" };
        let data = if self.zero_copy { "zero-copy" } else { "copy" };
        let buffers = if self.multi_buffer { ", multi-buffer" } else { "" };
        write!(formatter, "{program} XDP, {data} mode{buffers}")
    }
}

/// A device's counts since it was opened, over all queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Frames received.
    pub received: u64,
    /// Frames handed over for sending.
    pub transmitted: u64,
    /// Frames lost because they were too long, or we did not take them in time.
    pub receive_drops: u64,
    /// Frames that the driver refused to send.
    pub transmit_drops: u64,
    /// System calls made in order to send.
    pub kicks: u64,
}
