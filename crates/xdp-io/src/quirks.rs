//! Faults of particular drivers that must be worked around.

/// What a driver needs in zero-copy mode, beyond what AF_XDP's rules ask.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Quirks {
    /// The buffers that it must always have to receive into, even while the RX ring is full.
    ///
    /// Only with these can the RX ring overflow, so the driver must drop the packet then, as igb
    /// does. Under need-wakeup ixgbe both frees its buffer and tries it again.
    pub least_buffers: usize,
}

impl Quirks {
    pub(crate) fn of_driver(name: Option<&str>) -> Self {
        match name {
            // Once it has run out of buffers, it can take old descriptors for new packets, and
            // so receive into frames that are ours again (seen in Linux 7.3). This is its longest
            // ring, which `ethtool -G` may choose at any time.
            Some("igb") => Self { least_buffers: 4096 },
            _ => Self::default(),
        }
    }
}
