//! Two connections whose segments wait until the fuzzer says what becomes of them.

use std::collections::VecDeque;

use longhaul_stack::{
    Burst, Connection, Flags, Instant, Segment, Setup, Span, State, SubflowSetup,
};
use longhaul_testkit::connection::{drain, run_timers};

/// Further segments are lost.
const MOST_WAITING: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// Stands for the client's port: the client's number for the subflow.
    pub port: usize,
    pub segment: Segment,
}

/// Side 0 is the client, and side 1 the server.
pub struct Pair {
    pub now: Instant,
    pub ends: [Option<Connection>; 2],
    /// What is in flight to each side.
    pub waiting: [VecDeque<Packet>; 2],
    server: Setup,
    /// The port of each of the server's subflows.
    ports: Vec<usize>,
}

impl Pair {
    pub fn new([client, server]: [Setup; 2]) -> Self {
        let now = Instant::ZERO;
        let ends = [Some(Connection::connect(now, client)), None];
        let mut pair = Self { now, ends, waiting: Default::default(), server, ports: vec![0] };
        pair.transmit(0);
        pair
    }

    /// Delivers all that waits for `side`, and lets it answer.
    pub fn flush(&mut self, side: usize) {
        while let Some(packet) = self.waiting[side].pop_front() {
            self.deliver(side, packet);
            self.transmit(side);
        }
    }

    pub fn deliver(&mut self, side: usize, Packet { port, segment }: Packet) {
        let subflow = [Some(port), self.ports.iter().position(|known| *known == port)][side];
        let Some(connection) = &mut self.ends[side] else {
            if segment.header.flags & (Flags::SYN | Flags::ACK | Flags::RST) == Flags::SYN {
                let setup = self.server.clone();
                self.ends[side] = Some(Connection::accept(self.now, setup, &segment.header));
            }
            return;
        };
        let Some(subflow) = subflow else {
            match connection.accept_subflow(self.now, &SubflowSetup::new(1460, 1), &segment.header)
            {
                Some(subflow) if subflow < self.ports.len() => self.ports[subflow] = port,
                Some(_) => self.ports.push(port),
                None => {}
            }
            return;
        };
        let (received, was_finished) = (connection.received(), connection.is_receive_finished());
        if let Some(placement) = connection.handle_segment(self.now, subflow, &segment) {
            assert!(placement.offset >= received && placement.len > 0 && !was_finished);
            assert!(placement.skip + placement.len <= segment.len);
        }
        assert!(connection.received() >= received);
        assert!(connection.acknowledged() <= connection.sent());
    }

    pub fn transmit(&mut self, side: usize) {
        self.send(side, drain);
    }

    /// Moves the clock on, to the next timer at most, and runs the timers.
    pub fn wait(&mut self, span: Span) {
        let timers = self.ends.iter().flatten().filter_map(Connection::poll_timeout);
        self.now = timers.fold(self.now + span, Ord::min).max(self.now);
        (0..2).for_each(|side| self.send(side, run_timers));
    }

    pub fn is_over(&self) -> bool {
        self.ends.iter().flatten().all(|end| end.state() == State::Closed)
    }

    fn send(&mut self, side: usize, poll: fn(&mut Connection, Instant, u32) -> Vec<Burst>) {
        let Some(connection) = &mut self.ends[side] else { return };
        while connection.open_subflow(self.now, &SubflowSetup::new(1460, 0)).is_some() {}
        for burst in poll(connection, self.now, 16) {
            let port = if side == 0 { burst.subflow } else { self.ports[burst.subflow] };
            let waiting = &mut self.waiting[1 - side];
            let segments = burst.segments().take(MOST_WAITING.saturating_sub(waiting.len()));
            waiting.extend(segments.map(|(segment, _)| Packet { port, segment }));
        }
    }
}
