//! The hosts' side: driving connections, and playing the applications.

use std::sync::Arc;

use longhaul_cc::{Instant, Span};
use longhaul_stack::{Codepoint, Connection, Flags, Setup, State};

use super::packet::{Kind, Packet, Side, TCP_HEADERS};
use super::{Simulator, joins};
use crate::topology::UDP_HEADERS;
use crate::{TraceSource, Traffic};

impl Simulator<'_, '_> {
    /// Passes an end's due packets to the network, and runs its timer.
    #[inline]
    pub(super) fn wake_end(&mut self, now: Instant, id: usize, side: Side) {
        while let Some(packet) = self.sessions[id].ends[side as usize].outbound.pop_due(now) {
            self.forward(now, packet);
        }
        let end = &mut self.sessions[id].ends[side as usize];
        if end.timer <= now {
            if let Some(connection) = &mut end.connection {
                connection.handle_timeout(now);
                self.transmit(now, now, id, side);
                self.trace(now, id, side, None);
            } else {
                self.send_datagrams(now, id);
            }
        }
        let session = &mut self.sessions[id];
        let end = &mut session.ends[side as usize];
        end.armed = end.next_wake();
        self.ends.set(side.slot(id), end.armed);
        if session.is_done() {
            self.free_session(id);
        }
        self.prefetch_next_end();
    }

    #[inline]
    pub(super) fn wake_egress_queue(&mut self, now: Instant, index: usize) {
        loop {
            let (packet, next) = self.egress_queues[index].pop();
            if let Some(packet) = packet {
                self.forward(now, packet);
            }
            if next > now {
                return self.schedule.set(self.slots.egress + index, next);
            }
        }
    }

    fn arm_egress_queue(&mut self, index: usize) {
        if let Some(due) = self.egress_queues[index].next_due() {
            self.schedule.advance(self.slots.egress + index, due);
        }
    }

    /// Takes a packet at the end of its route.
    #[inline]
    pub(super) fn arrive(&mut self, now: Instant, packet: Packet) {
        match self.sessions[packet.session as usize].ends[packet.to() as usize].processor {
            Some(processor) => self.queue_for_processor(now, processor as usize, packet),
            None => self.handle(now, packet),
        }
    }

    /// Gives a packet to its connection, and sends what that has to send.
    pub(super) fn handle(&mut self, now: Instant, packet: Packet) {
        let (id, side) = (packet.session as usize, packet.to());
        self.sessions[id].packets_in_flight -= 1;
        self.packets.free(packet);
        if self.uses_frames {
            self.pass_through_frame(now, packet);
        }
        let segment = &self.packets.get(packet).segment;
        let session = &mut self.sessions[id];
        let end = &mut session.ends[side as usize];
        let Some(connection) = &mut end.connection else {
            return self.handle_without_connection(now, packet);
        };
        let acknowledged = end.processor.map(|_| connection.acknowledged());
        let source = &self.sources[session.workload];
        let setup = || joins::setup(source.mss(), &mut end.random);
        let subflow = session.joins.subflow(now, packet, &segment.header, connection, setup);
        let placement =
            subflow.and_then(|subflow| connection.handle_segment(now, subflow, segment));
        match side {
            Side::Sender if session.unwritten > 0 => {
                if !self.scenario.measurement.time_handshakes && !connection.state().is_opening() {
                    self.flows[session.flow].timed_from.get_or_insert(now);
                }
                write(connection, &mut session.unwritten);
            }
            Side::Sender => {}
            Side::Receiver => {
                let received = connection.received();
                let fresh = received - std::mem::replace(&mut session.delivered, received);
                if fresh > 0 {
                    connection.consume(now, fresh);
                }
                if connection.state() == State::CloseWait {
                    connection.shutdown();
                }
                if self.scenario.full_bytes {
                    self.check_payload(id, placement);
                }
                self.deliver(now, id, fresh);
            }
        }
        let cost = acknowledged.map(|before| self.charge(now, packet, before));
        self.transmit(now, now + cost.unwrap_or_default(), id, side);
        self.trace(now, id, side, cost);
        self.rearm(id, side);
    }

    fn handle_without_connection(&mut self, now: Instant, packet: Packet) {
        let (id, header) = (packet.session as usize, &self.packets.get(packet).segment.header);
        let session = &mut self.sessions[id];
        if session.closed {
            self.free_soon_if_done(now, id);
        } else if session.datagram_clock.is_some() {
            self.deliver(now, id, (u32::from(packet.bytes) - UDP_HEADERS).into());
        } else if header.flags & (Flags::SYN | Flags::ACK | Flags::RST) == Flags::SYN {
            let source = &self.sources[session.workload];
            let mut config = Arc::clone(&source.configs[Side::Receiver as usize]);
            if !header.mptcp.is_empty() {
                Arc::make_mut(&mut config).mptcp = true;
            }
            let setup = Setup::new(config, source.mss(), session.receiver_seed);
            session.ends[Side::Receiver as usize].connection =
                Some(Connection::accept(now, setup, header));
            self.transmit(now, now, id, Side::Receiver);
            self.rearm(id, Side::Receiver);
        }
    }

    #[inline]
    fn deliver(&mut self, now: Instant, id: usize, bytes: u64) {
        let session = &self.sessions[id];
        self.sources[session.workload].meter.delivered += bytes;
        let flow = &mut self.flows[session.flow];
        flow.delivered += bytes;
        if bytes > 0 && Some(flow.delivered) == flow.size {
            self.complete_flow(now, session.flow);
        }
    }

    /// Sends all that the connection will and the access link has room for, leaving at `ready`.
    pub(super) fn transmit(&mut self, now: Instant, ready: Instant, id: usize, side: Side) {
        let session = &mut self.sessions[id];
        let flow = &mut self.flows[session.flow];
        let end = &mut session.ends[side as usize];
        let mut access = if side == Side::Sender { flow.access.as_mut() } else { None };
        let (room, queue_limit) = match &access {
            Some(access) => (access.room, access.queue_limit),
            None => (u32::from(u16::MAX), Span::ZERO),
        };
        while let Some(connection) = end.connection.as_mut().filter(|open| open.wants_subflow()) {
            let mss = self.sources[session.workload].mss();
            if connection.open_subflow(now, &joins::setup(mss, &mut end.random)).is_none() {
                break;
            }
        }
        let line = side.slot(session.workload);
        let egress_queue = &mut self.egress_queues[line];
        let mut leads = false;
        let finished = loop {
            let Some(connection) = &mut end.connection else { return };
            if end.access_free_at > now + queue_limit {
                end.timer = end.access_free_at - queue_limit / 2;
                break false;
            }
            let Some(burst) = &connection.poll_transmit(now, room) else {
                let timeout = connection.poll_timeout().unwrap_or(Instant::NEVER);
                end.timer = timeout.max(now + Span::from_nanos(1));
                break matches!(connection.state(), State::TimeWait | State::Closed);
            };
            let delay = end.draw_delay();
            let headers = TCP_HEADERS + burst.header.options_len();
            for (segment, offset) in burst.segments() {
                let (place, contents) = self.packets.take();
                (contents.segment, contents.offset) = (segment, offset);
                let packet = Packet {
                    contents: place,
                    session: id as u32,
                    step: end.first_step,
                    bytes: (headers + segment.len) as u16,
                    subflow: session.joins.port(side, burst.subflow),
                    kind: Kind::new(side.other(), segment.len > 0, burst.header.ecn),
                };
                if let Some(capture) = &mut self.hooks.capture
                    && side == Side::Sender
                {
                    capture(now, self.frames.build(session.serial, packet, contents));
                }
                let link = access.as_mut().map(|access| &mut access.link);
                leads |= end.emit(ready, delay, link, egress_queue, packet);
                session.packets_in_flight += 1;
                flow.packets_sent += u64::from(segment.len > 0);
            }
        };
        if leads {
            self.arm_egress_queue(line);
        }
        if finished {
            self.close_if_finished(now, id);
        }
    }

    fn send_datagrams(&mut self, now: Instant, id: usize) {
        let session = &mut self.sessions[id];
        let source = &self.sources[session.workload];
        let (Traffic::Udp(udp), Some(clock)) =
            (&source.workload.traffic, &mut session.datagram_clock)
        else {
            return;
        };
        let flow = &mut self.flows[session.flow];
        let end = &mut session.ends[Side::Sender as usize];
        let bytes = udp.packet_bytes.unwrap_or(source.mtu);
        let packet = Packet {
            contents: 0,
            session: id as u32,
            step: end.first_step,
            bytes: bytes as u16,
            subflow: 0,
            kind: Kind::new(Side::Receiver, bytes > UDP_HEADERS, Codepoint::NotEct),
        };
        let delay = end.draw_delay();
        let line = Side::Sender.slot(session.workload);
        for _ in 0..udp.burst {
            let link = flow.access.as_mut().map(|access| &mut access.link);
            let packet = Packet { contents: self.packets.take().0, ..packet };
            end.emit(now, delay, link, &mut self.egress_queues[line], packet);
            end.timer = clock.send(now, bytes);
        }
        session.packets_in_flight += u64::from(udp.burst);
        flow.packets_sent += u64::from(udp.burst);
        self.arm_egress_queue(line);
    }

    /// Brings an end's wake-up forward if need be. One that has become too early is left to fire.
    #[inline]
    pub(super) fn rearm(&mut self, id: usize, side: Side) {
        let end = &mut self.sessions[id].ends[side as usize];
        let at = end.next_wake();
        if at < end.armed {
            end.armed = at;
            self.ends.advance(side.slot(id), at);
        }
    }

    #[inline]
    fn trace(&mut self, now: Instant, id: usize, side: Side, processing: Option<Span>) {
        let (Some(trace), Side::Sender) = (&mut self.hooks.trace, side) else { return };
        let session = &self.sessions[id];
        let Some(connection) = session.connection(side) else { return };
        let mut sample = connection.trace_sample(now);
        sample.processing = processing;
        let flow = (session.flow < self.listed_flows).then_some(session.flow);
        trace(
            TraceSource { connection: session.serial, workload: session.workload, flow },
            &sample,
        );
    }
}

/// Writes everything at once, unless the send buffer is fixed, and then shuts down.
fn write(connection: &mut Connection, unwritten: &mut u64) {
    if connection.state().is_opening() {
        return;
    }
    let len = match connection.config().send_buffer {
        Some(bytes) => {
            let held = connection.written() - connection.acknowledged();
            bytes.max(1).saturating_sub(held).min(*unwritten)
        }
        None => *unwritten,
    };
    connection.write(len);
    *unwritten -= len;
    if *unwritten == 0 {
        connection.shutdown();
    }
}
