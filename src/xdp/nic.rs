//! The AF_XDP device, as an engine wants to see it.

use std::io;
use std::task::{Context, Poll};

use longhaul_stack::wire::{Gro, Gso};
use longhaul_stack::{Instant, Span};
use longhaul_xdp_io::{Device, Mode, Statistics};

use super::clock::Monotonic;
use super::moderation::{Moderation, NextPoll};
use super::sleep::Sleep;
use crate::backend::Nic;

/// A deadline nearer than this is not worth a timer.
const SHORTEST_SLEEP: Span = Span::from_micros(10);
/// No event reports that the driver has finished with frames, so the engine polls for that: after
/// as long as the ring has stood still, within these bounds.
const COMPLETION_CHECK: (Span, Span) = (Span::from_micros(50), Span::from_millis(10));

pub(crate) struct XdpNic {
    /// Made on first use, inside the runtime.
    sleep: Option<Sleep>,
    device: Device,
    clock: Monotonic,
    moderation: Moderation,
    /// When the TX ring was last empty or moving.
    last_progress: Instant,
}

impl XdpNic {
    pub(crate) fn new(device: Device, clock: Monotonic) -> Self {
        let (sleep, moderation, last_progress) = Default::default();
        Self { sleep, device, clock, moderation, last_progress }
    }
}

impl longhaul_stack::Device for XdpNic {
    fn receive(&mut self, gro: &mut Gro) {
        self.moderation.poll(gro.now(), || {
            let mut frames = 0;
            let drained = self.device.receive(|frame| {
                frames += 1;
                gro.push(frame)
            });
            (frames, drained)
        });
    }

    fn room(&self) -> usize {
        self.device.transmit_room()
    }

    fn transmit(&mut self, burst: &mut Gso<'_>) {
        self.device.transmit(burst.segments(), |frame| burst.write_segment(frame));
    }

    fn transmit_frame(&mut self, frame: &[u8]) {
        self.device.transmit(1, |target| {
            target[..frame.len()].copy_from_slice(frame);
            frame.len()
        });
    }
}

impl Nic for XdpNic {
    fn mode(&self) -> Mode {
        self.device.mode()
    }

    fn statistics(&self) -> Statistics {
        self.device.statistics()
    }

    fn flush(&mut self, now: Instant) -> io::Result<()> {
        let room = self.device.transmit_room();
        self.device.flush()?;
        if !self.device.is_transmitting() || self.device.transmit_room() > room {
            self.last_progress = now;
        }
        Ok(())
    }

    fn is_transmitting(&self) -> bool {
        self.device.is_transmitting()
    }

    fn poll_wait(
        &mut self,
        context: &mut Context<'_>,
        now: Instant,
        mut deadline: Instant,
    ) -> Poll<io::Result<()>> {
        let sleep = match &mut self.sleep {
            Some(sleep) => sleep,
            unmade => unmade.insert(Sleep::new(&self.device)?),
        };
        let next_poll = self.moderation.next_poll(now);
        match next_poll {
            NextPoll::Now => return Poll::Ready(Ok(())),
            NextPoll::At(end) => {
                sleep.ignore_frames()?;
                deadline = deadline.min(end);
            }
            NextPoll::OnArrival => {}
        }
        if self.device.is_transmitting() {
            let stalled = now - self.last_progress;
            deadline = deadline.min(now + stalled.clamp(COMPLETION_CHECK.0, COMPLETION_CHECK.1));
        }
        let go_on = deadline - now < SHORTEST_SLEEP
            || sleep.poll_deadline(context, self.clock, now, deadline)?.is_ready()
            || (next_poll == NextPoll::OnArrival && sleep.poll_frames(context)?.is_ready());
        if go_on { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}
