//! Hosts that take time over each acknowledgment.

use std::collections::VecDeque;

use longhaul_cc::{Instant, Span};
use longhaul_stack::Header;

use super::Simulator;
use super::packet::Packet;
use crate::metrics::Recorder;
use crate::{EntryCount, HostOutcome, Processing};

pub(super) struct Processor {
    /// Its index among the scenario's hosts.
    pub host: usize,
    settings: Processing,
    waiting: VecDeque<Packet>,
    idle_at: Instant,
    measured_busy: Span,
    dropped: u64,
    entries: u64,
    costs: Recorder,
}

impl Processor {
    pub(super) fn new(host: usize, settings: Processing) -> Self {
        Self {
            host,
            settings,
            waiting: VecDeque::new(),
            idle_at: Instant::ZERO,
            measured_busy: Span::ZERO,
            dropped: 0,
            entries: 0,
            costs: Recorder::default(),
        }
    }

    pub(super) fn outcome(&self, name: &str, measured: Span) -> HostOutcome {
        HostOutcome {
            name: name.into(),
            utilization: self.measured_busy.as_secs_f64() / measured.as_secs_f64(),
            dropped: self.dropped,
            entries_visited: self.entries,
            ack_cost: self.costs.times(),
        }
    }
}

impl Simulator<'_, '_> {
    pub(super) fn queue_for_processor(&mut self, now: Instant, index: usize, packet: Packet) {
        let processor = &mut self.processors[index];
        if processor.idle_at <= now && processor.waiting.is_empty() {
            self.handle(now, packet);
        } else if processor.waiting.len() < processor.settings.queue_packets as usize {
            processor.waiting.push_back(packet);
            self.schedule.advance(self.slots.processors + index, processor.idle_at.max(now));
        } else {
            processor.dropped += 1;
            self.discard(now, packet);
        }
    }

    pub(super) fn wake_processor(&mut self, now: Instant, index: usize) {
        if let Some(packet) = self.processors[index].waiting.pop_front() {
            self.handle(now, packet);
        }
        let processor = &self.processors[index];
        let next =
            if processor.waiting.is_empty() { Instant::NEVER } else { processor.idle_at.max(now) };
        self.schedule.set(self.slots.processors + index, next);
    }

    /// Keeps the host busy for a packet that its connection has just handled, and before which
    /// `acknowledged` bytes were acknowledged. Tells for how long.
    pub(super) fn charge(&mut self, now: Instant, packet: Packet, acknowledged: u64) -> Span {
        let end = &mut self.sessions[packet.session as usize].ends[packet.to() as usize];
        let (Some(index), Some(connection), false) =
            (end.processor, &end.connection, packet.has_payload())
        else {
            return Span::ZERO;
        };
        let processor = &mut self.processors[index as usize];
        let entries = match processor.settings.entries {
            EntryCount::Stack => {
                let total = connection.entries_visited();
                total.saturating_sub(std::mem::replace(&mut end.entries_charged, total))
            }
            EntryCount::PacketWalk => {
                let header = &self.packets.get(packet).segment.header;
                let bytes = connection.acknowledged() - acknowledged + bytes_walked(header);
                bytes.div_ceil(connection.segment_size().max(1).into())
            }
        };
        let Processing { per_ack, per_entry, .. } = processor.settings;
        let cost = Span::from(per_ack) + Span::from(per_entry) * entries;
        processor.entries += entries;
        processor.idle_at = now + cost;
        processor.measured_busy += processor.idle_at.min(self.end) - now.max(self.warmup);
        if now >= self.warmup {
            processor.costs.record(cost);
        }
        cost
    }
}

/// The distances from the start of the window to the end of each SACK block.
fn bytes_walked(header: &Header) -> u64 {
    let distance = |&(_, right): &(u32, u32)| right.wrapping_sub(header.ack).cast_signed().max(0);
    header.sack.as_slice().iter().map(|block| u64::from(distance(block).cast_unsigned())).sum()
}
