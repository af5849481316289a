//! One direction of the wire.
//!
//! Frames wait on the heap, not in the UMEM, which is locked in memory and would bound the
//! bandwidth-delay product.

use longhaul_cc::{Instant, Span};
use longhaul_lab::link::{DelayLine, Fate, LinkModel};
use longhaul_netdev::Error;
use longhaul_stack::BATCH;
use longhaul_xdp_io::Device;

use super::frame;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) forwarded: u64,
    pub(super) marked: u64,
    /// By the modelled queue, or for being longer than the MTU.
    pub(super) dropped: u64,
    /// At random, as asked.
    pub(super) lost: u64,
    /// Forwarded later than the tolerance allows.
    pub(super) late: u64,
    pub(super) worst_lateness: Span,
    /// Lost in a ring, which no model asked for.
    pub(super) overruns: u64,
    pub(super) unfinished_checksums: u64,
}

pub(super) struct Direction {
    /// The interfaces that frames come in on and leave by.
    pub(super) names: [String; 2],
    pub(super) tolerance: Span,
    pub(super) counts: Counts,
    /// The counts as they were at the last warning.
    pub(super) warned: Counts,
    model: LinkModel,
    line: DelayLine<Vec<u8>>,
    spare_buffers: Vec<Vec<u8>>,
}

impl Direction {
    pub(super) fn new(names: [&String; 2], model: LinkModel, tolerance: Span) -> Self {
        Self {
            names: names.map(String::clone),
            tolerance,
            counts: Counts::default(),
            warned: Counts::default(),
            model,
            line: DelayLine::default(),
            spare_buffers: Vec::new(),
        }
    }

    pub(super) fn next_due(&self) -> Instant {
        self.line.next_due().unwrap_or(Instant::NEVER)
    }

    pub(super) fn receive(&mut self, input: &mut Device, now: Instant) {
        // Taking more frames at once would hold up those that are due.
        let mut left = BATCH;
        input.receive(|frame| {
            self.offer(frame, now);
            left -= 1;
            left > 0
        });
    }

    fn offer(&mut self, bytes: &[u8], now: Instant) {
        let packet = frame::inspect(bytes);
        self.counts.unfinished_checksums += u64::from(packet.is_unfinished_syn(bytes));
        match self.model.offer(now, packet.length, packet.is_ecn_capable(bytes)) {
            Fate::Lost => self.counts.lost += 1,
            Fate::Dropped => self.counts.dropped += 1,
            Fate::Delivered { at, marked, .. } => {
                let mut buffer = self.spare_buffers.pop().unwrap_or_default();
                bytes.clone_into(&mut buffer);
                if marked {
                    packet.mark(&mut buffer);
                    self.counts.marked += 1;
                }
                self.line.push(at, buffer);
            }
        }
    }

    pub(super) fn transmit(&mut self, output: &mut Device, now: Instant) -> Result<(), Error> {
        for _ in 0..output.transmit_room().min(BATCH) {
            let due = self.next_due();
            let Some(buffer) = self.line.pop_due(now) else { break };
            if buffer.len() <= output.frame_capacity() {
                output.transmit(1, |frame| {
                    frame[..buffer.len()].copy_from_slice(&buffer);
                    buffer.len()
                });
                self.counts.forwarded += 1;
                self.counts.late += u64::from(now - due > self.tolerance);
                self.counts.worst_lateness = self.counts.worst_lateness.max(now - due);
            } else {
                self.counts.dropped += 1;
            }
            self.spare_buffers.push(buffer);
        }
        output.flush()
    }
}
