use longhaul_stack::Instant;
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::backend::Clock;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// The stack's time: the monotonic clock, counted from the engine's start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Monotonic {
    origin: u64,
}

impl Monotonic {
    pub(crate) fn start() -> Self {
        Self { origin: monotonic_nanos() }
    }

    /// What the monotonic clock will read at `instant`.
    pub(crate) fn reading_at(self, instant: Instant) -> Timespec {
        let nanos = self.origin.saturating_add(instant.as_nanos());
        Timespec {
            tv_sec: (nanos / NANOS_PER_SECOND) as _,
            tv_nsec: (nanos % NANOS_PER_SECOND) as _,
        }
    }
}

impl Clock for Monotonic {
    fn now(&self) -> Instant {
        Instant::from_nanos(monotonic_nanos() - self.origin)
    }
}

#[inline]
fn monotonic_nanos() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}
