//! The stream that the application writes.

use crate::subflow::Source;

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    pub(super) written: u64,
    pub(super) sent: u64,
    pub(super) acknowledged: u64,
    pub(super) closed: bool,
    pub(super) has_waiting_writer: bool,
}

/// Plain TCP: the subflow's offsets are the stream's.
impl Source for Outgoing {
    #[inline]
    fn unsent(&self) -> u64 {
        self.written - self.sent
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.closed
    }

    #[inline]
    fn has_waiting_writer(&self) -> bool {
        self.has_waiting_writer
    }
}
