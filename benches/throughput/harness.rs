//! What both stacks share: the link, the application and the clock.

use std::hint::black_box;
use std::time::Duration;

use longhaul_stack::MemoryDevice;
use rustix::time::{ClockId, clock_gettime};

pub(crate) const MTU: u16 = 1500;
pub(crate) const RING: usize = 256;
/// The most that the application writes or reads in one call.
const CALL_LEN: usize = 64 << 10;
const WARM_UP: Duration = Duration::from_millis(50);
const VERIFIED_BYTES: u64 = 256 << 20;

/// One end of the link. It copies each frame once, and pushes back when its ring is full.
pub(crate) fn device() -> MemoryDevice {
    MemoryDevice::new(4096, RING, MTU)
}

/// The calls that an application makes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Calls {
    Copying,
    /// It borrows the stack's buffers, and touches their bytes only to verify them.
    ZeroCopy,
}

/// A sending stack and a receiving one.
pub(crate) trait Pair {
    /// Writes, carries frames to the receiver, reads, and carries frames back.
    fn round(&mut self, now: Duration, application: &mut Application);

    /// How many subflows of a stream have carried data.
    fn subflows(&self) -> usize {
        1
    }

    /// How many bytes it takes to reach its steady state.
    fn warm_up_bytes(&self) -> u64 {
        0
    }

    /// What else there is to say of a run.
    fn note(&self) -> Option<String> {
        None
    }
}

/// The two ends of an application that sends the same block over and over on each stream.
pub(crate) struct Application {
    block: Vec<u8>,
    target: Vec<u8>,
    /// Bytes written and read, for each stream.
    positions: Vec<(usize, usize)>,
    received: u64,
    verifying: bool,
}

impl Application {
    fn new(verifying: bool) -> Self {
        let block =
            (0..CALL_LEN as u32).map(|at| (at.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect();
        Self { block, target: vec![0; CALL_LEN], positions: Vec::new(), received: 0, verifying }
    }

    fn open(&mut self, stream: usize) {
        self.positions.resize(self.positions.len().max(stream + 1), (0, 0));
    }

    /// Writes through the zero-copy API, and returns its length.
    pub(crate) fn fill(&mut self, stream: usize, buffer: &mut [u8]) -> usize {
        self.open(stream);
        let written = &mut self.positions[stream].0;
        if self.verifying {
            (*written..).zip(&mut *buffer).for_each(|(at, byte)| *byte = self.block[at % CALL_LEN]);
        }
        *written += buffer.len();
        black_box(buffer).len()
    }

    /// Takes bytes that have arrived, and returns how many.
    pub(crate) fn inspect(&mut self, stream: usize, data: &[u8]) -> usize {
        self.received += black_box(data).len() as u64;
        for data in data.chunks(CALL_LEN).filter(|_| self.verifying) {
            let position = &mut self.positions[stream].1;
            let (wrapped, next) = self.block.split_at(*position % CALL_LEN);
            let (first, second) = data.split_at(data.len().min(next.len()));
            assert!(
                next.starts_with(first) && wrapped.starts_with(second),
                "stream {stream} is corrupt"
            );
            *position += data.len();
        }
        data.len()
    }

    pub(crate) fn received(&self) -> u64 {
        self.received
    }

    /// Calls `write` until it takes less than it is given.
    pub(crate) fn write(&mut self, stream: usize, mut write: impl FnMut(&[u8]) -> usize) {
        self.open(stream);
        let written = &mut self.positions[stream].0;
        loop {
            let data = &self.block[*written % CALL_LEN..];
            let len = write(black_box(data));
            *written += len;
            if len < data.len() {
                return;
            }
        }
    }

    /// Calls `read` until it gives less than there is room for.
    pub(crate) fn read(&mut self, stream: usize, mut read: impl FnMut(&mut [u8]) -> usize) {
        loop {
            let len = read(&mut self.target);
            let target = std::mem::take(&mut self.target);
            self.inspect(stream, &target[..len]);
            self.target = target;
            if len < CALL_LEN {
                return;
            }
        }
    }
}

/// The thread's processor time. The loop never sleeps, so this is real time less what other
/// programs took, and waiting for a timer counts in full.
fn clock() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("processor time is not negative")
}

/// Bits that the application reads per second.
pub(crate) fn goodput(pair: &mut dyn Pair, duration: Duration) -> f64 {
    let (origin, mut application) = (clock(), Application::new(false));
    let warm_up_bytes = pair.warm_up_bytes();
    let mut run_until = |end| loop {
        let now = clock() - origin;
        if now >= end && application.received >= warm_up_bytes {
            return (now, application.received);
        }
        pair.round(now, &mut application);
    };
    let (start, before) = run_until(WARM_UP);
    let (end, after) = run_until(start + duration);
    (after - before) as f64 * 8.0 / (end - start).as_secs_f64()
}

/// Checks, outside any measurement, that the pair delivers the bytes that it is given.
pub(crate) fn verify(pair: &mut dyn Pair) {
    let (origin, mut application) = (clock(), Application::new(true));
    while application.received < VERIFIED_BYTES + pair.warm_up_bytes() {
        assert!(clock() - origin < Duration::from_secs(30), "the transfer has stalled");
        pair.round(clock() - origin, &mut application);
    }
}
