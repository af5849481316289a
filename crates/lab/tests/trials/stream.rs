//! The bytes that applications send, and each way of writing and reading them.

use std::sync::LazyLock;

use longhaul_cc::Random;
use longhaul_stack::{Instant, StreamId};
use longhaul_testkit::Detached;

use crate::machine::TestHost;
use crate::plan::Style;

pub(crate) const LONGEST_STREAM: u64 = 1 << 20;

/// Every stream is a different part of this.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = Random::new(0);
    (0..LONGEST_STREAM / 4).flat_map(|_| random.next_u64().to_le_bytes()).collect()
});

/// What `side` of `flow` sends, if it sends the most.
pub(crate) fn content(flow: usize, side: usize) -> &'static [u8] {
    &NOISE[(2 * flow + side) * 10_007..][..LONGEST_STREAM as usize]
}

/// An application's handle on a connection.
pub(crate) struct Stream {
    pub(crate) id: StreamId,
    detached: Detached,
}

impl Stream {
    pub(crate) fn new(id: StreamId) -> Self {
        Self { id, detached: Detached::default() }
    }

    /// Writes some of `data`; nothing only if there is no room.
    pub(crate) fn write(&mut self, host: &mut TestHost, style: Style, data: &[u8]) -> usize {
        match style {
            Style::Copying => host.write(self.id, data),
            Style::ZeroCopy => {
                let mut rest = data;
                host.write_with(self.id, data.len(), |room| {
                    std::io::Read::read(&mut rest, room).unwrap()
                })
            }
            Style::Detached => self.detached.write(host, self.id, data),
        }
    }

    /// Reads up to `most` bytes, which must be the first of `expected`; nothing only if there are
    /// none.
    pub(crate) fn read(
        &mut self,
        now: Instant,
        host: &mut TestHost,
        style: Style,
        most: usize,
        expected: &[u8],
    ) -> usize {
        let check = |bytes: &[u8]| {
            assert!(expected.starts_with(bytes), "wrong bytes, or bytes that were never written");
            bytes.len()
        };
        let mut target = vec![0; most.min(host.status(self.id).readable as usize + self.held())];
        match style {
            Style::Copying => {
                let len = host.read(now, self.id, &mut target);
                check(&target[..len])
            }
            Style::ZeroCopy => {
                let bytes = host.peek(self.id);
                let len = check(&bytes[..most.min(bytes.len())]);
                host.consume(now, self.id, len);
                len
            }
            Style::Detached => {
                let len = self.detached.read(now, host, self.id, &mut target);
                check(&target[..len])
            }
        }
    }

    /// Bytes that have left the host and are not read yet.
    pub(crate) fn held(&self) -> usize {
        self.detached.held()
    }

    pub(crate) fn release(self, now: Instant, host: &mut TestHost) {
        host.release(now, self.id);
    }
}
