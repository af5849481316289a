//! Opening, ending and freeing flows and their sessions.

use std::sync::Arc;

use longhaul_cc::{Instant, Random, Span};
use longhaul_stack::{Connection, Setup, State};

use super::Simulator;
use super::frames::Reassembly;
use super::joins::Joins;
use super::packet::Side;
use super::session::Session;
use crate::Traffic;
use crate::link::Transmitter;

/// More than a long flow can ever send.
const ENDLESS: u64 = 1 << 62;
const SIDES: [Side; 2] = [Side::Sender, Side::Receiver];

impl Simulator<'_, '_> {
    pub(super) fn start_flow(&mut self, now: Instant, index: usize) {
        let flow = &self.flows[index];
        let source = &mut self.sources[flow.workload];
        if let Traffic::OnOff(on_off) = source.workload.traffic
            && flow.delivered > 0
        {
            return self.resume_flow(now, index, on_off.bytes);
        }
        source.active += 1;
        source.meter.started += 1;
        let connections = match source.workload.traffic {
            Traffic::Udp(_) => 1,
            _ => u64::from(source.workload.connections).min(flow.size.unwrap_or(u64::MAX)),
        };
        let (size, mut seeds) = (flow.size, Random::new(flow.seed));
        for position in 0..connections {
            let share = size.map_or(ENDLESS, |size| (size + position) / connections);
            self.open_session(now, index, share, &mut seeds);
        }
    }

    fn resume_flow(&mut self, now: Instant, index: usize, bytes: u64) {
        if let Some(&id) = self.flows[index].sessions.first()
            && let Some(sender) = &mut self.sessions[id].ends[Side::Sender as usize].connection
        {
            sender.write(bytes);
            self.transmit(now, now, id, Side::Sender);
            self.rearm(id, Side::Sender);
        }
    }

    fn open_session(&mut self, now: Instant, index: usize, bytes: u64, seeds: &mut Random) {
        let flow = &mut self.flows[index];
        let source = &self.sources[flow.workload];
        let first_steps = self.network.first_steps[flow.workload];
        let mut session = Session {
            ends: SIDES
                .map(|side| source.end(flow, side, first_steps[side as usize], seeds.next_u64())),
            flow: index,
            workload: flow.workload,
            serial: self.sessions_opened,
            unwritten: bytes,
            delivered: 0,
            packets_in_flight: 0,
            closed: false,
            receiver_seed: seeds.next_u64(),
            joins: Joins::default(),
            datagram_clock: None,
            reassembly: Reassembly::default(),
        };
        let sender = &mut session.ends[Side::Sender as usize];
        sender.timer = now;
        if let Traffic::Udp(udp) = source.workload.traffic {
            session.datagram_clock = Some(Transmitter::new(udp.rate_bps));
        } else {
            let config = Arc::clone(&source.configs[Side::Sender as usize]);
            let setup = Setup::new(config, source.mss(), seeds.next_u64());
            let connection = sender.connection.insert(Connection::connect(now, setup));
            if let Traffic::OnOff(_) = source.workload.traffic {
                // With nothing left unwritten, the application never shuts down.
                connection.write(std::mem::take(&mut session.unwritten));
            }
            if let Some(deadline) = source.workload.deadline {
                connection.set_deadline(now + deadline.into(), bytes);
            }
        }
        self.sessions_opened += 1;
        let id = self.sessions.insert(session);
        flow.sessions.push(id);
        self.rearm(id, Side::Sender);
    }

    /// The last byte has been delivered. The sessions go on until they have closed.
    #[cold]
    pub(super) fn complete_flow(&mut self, now: Instant, index: usize) {
        let (flow, workload) = (&self.flows[index], self.flows[index].workload);
        let source = &mut self.sources[workload];
        if let Traffic::OnOff(on_off) = source.workload.traffic {
            self.flows[index].size = Some(flow.delivered + on_off.bytes);
            source.plan_resumption(now + on_off.pause.into(), index);
            return self.schedule.advance(self.slots.sources + workload, source.next_wake());
        }
        let rtt = self.sample_senders(index).map(|sample| sample.rtt);
        let flow = &self.flows[index];
        let meter = &mut self.sources[flow.workload].meter;
        meter.completed += 1;
        if flow.start >= self.warmup {
            meter.record_completion(flow.delivered, flow.transfer_time(now), rtt);
        }
        self.end_flow(now, index);
    }

    /// Ends a flow and drops its connections, as if the hosts had been switched off.
    pub(super) fn cut_off(&mut self, now: Instant, index: usize) {
        for id in self.flows[index].sessions.clone() {
            self.close_session(now, id);
        }
        if !self.flows[index].sessions.is_empty() {
            self.end_flow(now, index);
        }
    }

    fn end_flow(&mut self, now: Instant, index: usize) {
        let flow = &mut self.flows[index];
        if flow.ended.is_some() {
            return;
        }
        flow.ended = Some(now);
        let source = &mut self.sources[flow.workload];
        if let Some(deadline) = source.workload.deadline {
            let due = flow.start + deadline.into();
            let missed = if flow.is_complete() { now > due } else { due <= self.end };
            source.meter.deadlines_missed += u64::from(missed);
        }
        if now < self.end {
            source.flow_ended(now, self.warmup);
            self.schedule.advance(self.slots.sources + flow.workload, source.next_wake());
        }
    }

    /// Closes a session once both its ends have finished, or the whole flow if one has broken.
    #[cold]
    pub(super) fn close_if_finished(&mut self, now: Instant, id: usize) {
        let session = &self.sessions[id];
        let connections = SIDES.map(|side| session.connection(side));
        let failure = connections.iter().flatten().find_map(|connection| connection.failure());
        let finished = |connection: &Option<&Connection>| {
            connection.is_none_or(|open| matches!(open.state(), State::TimeWait | State::Closed))
        };
        let flow = &mut self.flows[session.flow];
        if failure.is_some() && flow.ended.is_none() {
            flow.failure = failure;
            self.sources[flow.workload].meter.failed += 1;
            self.cut_off(now, session.flow);
        } else if failure.is_some() || connections.iter().all(finished) {
            self.close_session(now, id);
        }
    }

    fn close_session(&mut self, now: Instant, id: usize) {
        let session = &mut self.sessions[id];
        if let Some(sender) = session.connection(Side::Sender) {
            let (flow, info) = (&mut self.flows[session.flow], sender.info());
            flow.repairs.add(&info.counters);
            flow.final_rtt = info.rtt.map(Span::from);
            let meter = &mut self.sources[session.workload].meter;
            meter.repairs.add(&info.counters);
            if session.delivered > 0 {
                let receiver = session.connection(Side::Receiver);
                meter.record_connection(&info, receiver.map_or(0, |it| it.counters().ce_received));
            }
        }
        session.closed = true;
        for end in &mut session.ends {
            end.connection = None;
            end.timer = Instant::NEVER;
        }
        self.free_soon_if_done(now, id);
    }

    /// Freeing waits for the session's own event, so that no caller is left with a stale index.
    pub(super) fn free_soon_if_done(&mut self, now: Instant, id: usize) {
        if self.sessions[id].is_done() {
            self.ends.advance(Side::Sender.slot(id), now);
        }
    }

    #[cold]
    pub(super) fn free_session(&mut self, id: usize) {
        let index = self.sessions.remove(id).flow;
        for side in SIDES {
            self.ends.set(side.slot(id), Instant::NEVER);
        }
        let sessions = &mut self.flows[index].sessions;
        sessions.retain(|&other| other != id);
        if sessions.is_empty() && index >= self.listed_flows {
            self.vacant_flows.push(index);
        }
    }
}
