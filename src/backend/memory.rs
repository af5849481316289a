//! Two back ends joined by a link in memory, on tokio's clock. For tests and benchmarks.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use longhaul_stack::wire::{Gro, Gso};
use longhaul_stack::{Device, Instant, MemoryDevice, Span};
use tokio::time::{self, Sleep};

use super::{Backend, Clock, Nic, OwnAddresses};

/// tokio's timer is no finer than this, so the wait for a nearer deadline spins.
const TICK: Span = Span::from_millis(1);

/// The two ends of a link between `devices`.
pub fn link(devices: [MemoryDevice; 2]) -> [Backend; 2] {
    let ends = Arc::new(Mutex::new(devices.map(|device| End { device, sleeper: None })));
    let origin = time::Instant::now();
    [0, 1].map(|side| Backend {
        nic: Box::new(MemoryNic { ends: ends.clone(), side, origin, timer: None }),
        addressing: Box::new(OwnAddresses(())),
        clock: Arc::new(origin),
        helpers: Vec::new(),
    })
}

impl Clock for time::Instant {
    fn now(&self) -> Instant {
        Instant::ZERO + self.elapsed().into()
    }
}

struct End {
    device: MemoryDevice,
    sleeper: Option<Waker>,
}

struct MemoryNic {
    ends: Arc<Mutex<[End; 2]>>,
    side: usize,
    origin: time::Instant,
    timer: Option<Pin<Box<Sleep>>>,
}

impl MemoryNic {
    fn ends(&self) -> MutexGuard<'_, [End; 2]> {
        self.ends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Device for MemoryNic {
    fn receive(&mut self, gro: &mut Gro) {
        self.ends()[self.side].device.receive(gro);
    }

    fn room(&self) -> usize {
        self.ends()[self.side].device.room()
    }

    fn transmit(&mut self, burst: &mut Gso<'_>) {
        self.ends()[self.side].device.transmit(burst);
    }

    fn transmit_frame(&mut self, frame: &[u8]) {
        self.ends()[self.side].device.transmit_frame(frame);
    }
}

impl Nic for MemoryNic {
    fn flush(&mut self, _: Instant) -> io::Result<()> {
        let mut ends = self.ends();
        let [ours, theirs] = ends.get_disjoint_mut([self.side, 1 - self.side]).expect("two sides");
        let arrived = ours.device.deliver_to(&mut theirs.device) > 0;
        theirs.sleeper.take_if(|_| arrived).into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn is_transmitting(&self) -> bool {
        self.ends()[self.side].device.pending().1
    }

    fn poll_wait(
        &mut self,
        context: &mut Context<'_>,
        now: Instant,
        deadline: Instant,
    ) -> Poll<io::Result<()>> {
        {
            let end = &mut self.ends()[self.side];
            if deadline - now < TICK || end.device.pending() != (false, false) {
                return Poll::Ready(Ok(()));
            }
            end.sleeper = Some(context.waker().clone());
        }
        let due = self.origin + Duration::from(deadline - Instant::ZERO);
        let timer = self.timer.get_or_insert_with(|| Box::pin(time::sleep_until(due)));
        // It moves only to an earlier time, because most deadlines recede with every ACK.
        if timer.is_elapsed() || due < timer.deadline() {
            timer.as_mut().reset(due);
        }
        timer.as_mut().poll(context).map(Ok)
    }
}
