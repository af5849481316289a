//! A known stream of bytes, and an application that moves it in one direction.

use std::sync::LazyLock;

use longhaul_stack::{Instant, StreamId};
use longhaul_testkit::Detached;
use proptest::prelude::RngExt;

use crate::network::{Network, TestHost, random};

/// A prime, so that no misplaced segment, page or window looks right.
const PERIOD: usize = 1_000_003;

/// Up to `len` bytes of the stream, from `offset` on.
pub(crate) fn pattern(offset: u64, len: usize) -> &'static [u8] {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut random = random(0);
        (0..PERIOD).map(|_| random.random()).collect::<Vec<u8>>().repeat(2)
    });
    &BYTES[(offset % PERIOD as u64) as usize..][..len.min(PERIOD)]
}

/// The calls that an application makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Copying,
    ZeroCopy,
    /// Through queues outside the hosts, as from another thread.
    Halves,
}

pub(crate) struct Transfer {
    /// The index of the sending host.
    from: usize,
    streams: [StreamId; 2],
    pub(crate) style: Style,
    pub(crate) len: u64,
    pub(crate) written: u64,
    pub(crate) read: u64,
    detached: Detached,
    target: Vec<u8>,
}

impl Transfer {
    pub(crate) fn new(from: usize, streams: [StreamId; 2], len: u64) -> Self {
        let detached = Detached::default();
        let (style, target) = (Style::Copying, vec![0; 1 << 16]);
        Self { from, streams, style, len, written: 0, read: 0, detached, target }
    }

    /// Writes up to `wanted` bytes, and returns how many.
    pub(crate) fn write(&mut self, hosts: &mut [TestHost; 2], wanted: usize) -> usize {
        let (host, stream) = (&mut hosts[self.from], self.streams[self.from]);
        assert_eq!(host.status(stream).error, None);
        let data = pattern(self.written, wanted.min((self.len - self.written) as usize));
        let len = match self.style {
            Style::Copying => host.write(stream, data),
            Style::ZeroCopy => {
                let mut rest = data;
                host.write_with(stream, data.len(), |room| {
                    std::io::Read::read(&mut rest, room).unwrap()
                })
            }
            Style::Halves => self.detached.write(host, stream, data),
        };
        self.written += len as u64;
        len
    }

    /// Reads and checks up to `wanted` bytes, and returns how many.
    pub(crate) fn read(&mut self, now: Instant, hosts: &mut [TestHost; 2], wanted: usize) -> usize {
        let (host, stream) = (&mut hosts[1 - self.from], self.streams[1 - self.from]);
        let target = &mut self.target[..wanted.min(1 << 16)];
        let len = match self.style {
            Style::Copying => host.read(now, stream, target),
            Style::ZeroCopy => {
                let len = host.peek(stream).len().min(target.len());
                target[..len].copy_from_slice(&host.peek(stream)[..len]);
                host.consume(now, stream, len);
                len
            }
            Style::Halves => self.detached.read(now, host, stream, target),
        };
        assert!(target[..len] == *pattern(self.read, len), "wrong bytes at {}", self.read);
        self.read += len as u64;
        len
    }

    pub(crate) fn write_all_that_fits(&mut self, hosts: &mut [TestHost; 2]) {
        while self.write(hosts, 1 << 16) > 0 {}
    }

    pub(crate) fn read_all(&mut self, now: Instant, hosts: &mut [TestHost; 2]) {
        while self.read(now, hosts, usize::MAX) > 0 {}
    }

    /// Runs to the end as fast as the hosts allow, calling `watch` after each step.
    pub(crate) fn run(&mut self, network: &mut Network, mut watch: impl FnMut(&Network)) {
        self.read_all(network.now, &mut network.hosts);
        while self.read < self.len {
            self.write_all_that_fits(&mut network.hosts);
            assert!(network.step(Instant::NEVER), "stalled at {}", self.read);
            self.read_all(network.now, &mut network.hosts);
            watch(network);
        }
    }
}
