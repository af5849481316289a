//! A client and a server that send streams to each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use longhaul_stack::{
    Config, Connection, Flags, Header, Info, Instant, MptcpOptions, Segment, Setup, Span, State,
    SubflowSetup,
};
use longhaul_testkit::connection::write_limit;

pub(crate) const CLIENT: usize = 0;
pub(crate) const SERVER: usize = 1;
pub(crate) const DELAY: Span = Span::from_millis(10);

pub(crate) const MP_CAPABLE: u8 = 0;
pub(crate) const MP_JOIN: u8 = 1;
pub(crate) const DSS: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Packet {
    pub(crate) from: usize,
    /// Stands for the client's port: the client's number for the subflow.
    pub(crate) port: usize,
    pub(crate) segment: Segment,
    /// Stands for the payload: where in the stream it really belongs.
    pub(crate) offset: u64,
    pub(crate) sent_at: Instant,
}

impl Packet {
    pub(crate) fn has(&self, flags: Flags) -> bool {
        self.segment.header.flags.contains(flags)
    }

    pub(crate) fn option(&self) -> &[u8] {
        self.segment.header.mptcp.as_bytes()
    }

    pub(crate) fn subtype(&self) -> Option<u8> {
        self.option().get(2).map(|byte| byte >> 4)
    }

    pub(crate) fn has_data_fin(&self) -> bool {
        self.subtype() == Some(DSS) && self.option()[3] & 0x10 != 0
    }

    pub(crate) fn strip(&mut self) {
        self.segment.header.mptcp = MptcpOptions::default();
    }

    /// Replaces the options by one that has `value` after its kind and length.
    pub(crate) fn set_option(&mut self, value: &[u8]) {
        self.strip();
        self.segment.header.mptcp.push(value);
    }

    /// Changes the option, whose bytes include its kind and length.
    pub(crate) fn edit_option(&mut self, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.option().to_vec();
        edit(&mut bytes);
        self.set_option(&bytes[2..]);
    }
}

pub(crate) struct End {
    config: Arc<Config>,
    pub(crate) connection: Option<Connection>,
    pub(crate) to_write: u64,
    pub(crate) shuts_down: bool,
    pub(crate) reads: bool,
    /// Whether a segment may be placed where its bytes do not belong, as when a test forges a
    /// mapping that nothing contradicts.
    pub(crate) trusts_mappings: bool,
    placed: BTreeMap<u64, u64>,
    consumed: u64,
}

/// Gives the extra delay of each copy of a packet; none drops it.
type Middlebox<'a> = Box<dyn FnMut(&mut Packet) -> Vec<Span> + 'a>;

pub(crate) struct Network<'a> {
    pub(crate) now: Instant,
    pub(crate) ends: [End; 2],
    /// Every packet, as it was sent.
    pub(crate) log: Vec<Packet>,
    pub(crate) middlebox: Middlebox<'a>,
    in_flight: BTreeMap<(Instant, usize, usize), Packet>,
    /// The server's subflow for each client port.
    accepted: HashMap<usize, usize>,
    seed: u64,
}

pub(crate) fn config(algorithm: &str) -> Config {
    let mut config = Config::default();
    config.algorithm = algorithm.parse().unwrap();
    config.mptcp = true;
    config
}

impl<'a> Network<'a> {
    pub(crate) fn new(configs: [Config; 2], lens: [u64; 2], seed: u64) -> Self {
        let mut ends = [0, 1].map(|side| End {
            config: Arc::new(configs[side].clone()),
            connection: None,
            to_write: lens[side],
            shuts_down: true,
            reads: true,
            trusts_mappings: false,
            placed: BTreeMap::new(),
            consumed: 0,
        });
        let setup = Setup::new(ends[CLIENT].config.clone(), 1460, seed);
        ends[CLIENT].connection = Some(Connection::connect(Instant::ZERO, setup));
        Self {
            now: Instant::ZERO,
            ends,
            log: Vec::new(),
            middlebox: Box::new(|_| vec![Span::ZERO]),
            in_flight: BTreeMap::new(),
            accepted: HashMap::new(),
            seed,
        }
    }

    /// A client with that many subflows sends `len` bytes.
    pub(crate) fn upload(subflows: usize, len: u64) -> Self {
        Self::new([config(&format!("reno(subflows={subflows})")), config("reno")], [len, 0], 1)
    }

    /// The middlebox may alter each packet, and says whether it passes.
    pub(crate) fn through(mut self, mut passes: impl FnMut(&mut Packet) -> bool + 'a) -> Self {
        self.middlebox = Box::new(move |packet| vec![Span::ZERO; passes(packet).into()]);
        self
    }

    pub(crate) fn connection(&mut self, side: usize) -> &mut Connection {
        self.ends[side].connection.as_mut().unwrap()
    }

    pub(crate) fn info(&mut self, side: usize) -> Info {
        self.connection(side).info()
    }

    pub(crate) fn sent(&self, side: usize) -> impl Iterator<Item = &Packet> {
        self.log.iter().filter(move |packet| packet.from == side)
    }

    /// Runs until nothing is left to happen, or for `span` if that is sooner.
    pub(crate) fn run_for(&mut self, span: Span) {
        let end = self.now + span;
        loop {
            [CLIENT, SERVER].into_iter().for_each(|side| self.poll_host(side));
            let timers = self.ends.iter().filter_map(|end| end.connection.as_ref()?.poll_timeout());
            let next = timers.chain(self.in_flight.keys().next().map(|key| key.0)).min();
            let Some(next) = next.filter(|next| *next <= end) else { return };
            assert!(next > self.now && self.log.len() < 500_000, "livelock: {:#?}", self.both());
            self.now = next;
            while let Some(entry) = self.in_flight.first_entry().filter(|e| e.key().0 <= next) {
                let packet = entry.remove();
                self.deliver(packet);
            }
        }
    }

    pub(crate) fn run(&mut self) {
        self.run_for(Span::from_secs(5_000));
    }

    /// Runs to the end, and checks that both streams arrived whole and both sides closed cleanly.
    pub(crate) fn complete(&mut self) {
        self.run();
        for side in [CLIENT, SERVER] {
            let len = self.ends[1 - side].to_write;
            let connection = self.ends[side].connection.as_ref().unwrap();
            let outcome = (connection.state(), connection.failure(), connection.received());
            assert_eq!(outcome, (State::Closed, None, len), "side {side}: {:#?}", self.both());
            assert!(connection.is_receive_finished() && connection.is_send_finished());
            assert_eq!(connection.acknowledged(), self.ends[side].to_write);
        }
    }

    fn both(&self) -> [&Option<Connection>; 2] {
        self.ends.each_ref().map(|end| &end.connection)
    }

    fn next_seed(&mut self) -> u64 {
        self.seed = self.seed.wrapping_mul(31).wrapping_add(7);
        self.seed
    }

    /// Plays the application, runs the timers and sends.
    fn poll_host(&mut self, side: usize) {
        let (now, setup) = (self.now, SubflowSetup::new(1460, self.next_seed()));
        let end = &mut self.ends[side];
        let Some(connection) = &mut end.connection else { return };
        connection.handle_timeout(now);
        if end.reads {
            connection.consume(now, connection.received() - end.consumed);
            end.consumed = connection.received();
        }
        if connection.wants_subflow() {
            connection.open_subflow(now, &setup).unwrap();
            return self.poll_host(side);
        }
        loop {
            let end = &mut self.ends[side];
            let connection = end.connection.as_mut().unwrap();
            let writable = write_limit(connection).min(end.to_write) - connection.written();
            connection.write(writable);
            if end.shuts_down && connection.written() == end.to_write {
                connection.shutdown();
            }
            let Some(burst) = connection.poll_transmit(now, 64) else { return };
            assert!(burst.len == 0 || burst.offset >= connection.acknowledged(), "freed too soon");
            let ports = self.accepted.iter().filter(|(_, subflow)| **subflow == burst.subflow);
            let port = if side == CLIENT { burst.subflow } else { *ports.max().unwrap().0 };
            for (segment, offset) in burst.segments() {
                assert!(segment.header.options_len() <= Header::MAX_OPTIONS_LEN);
                assert!(segment.header.options_len() + segment.len <= 1460);
                self.send(Packet { from: side, port, segment, offset, sent_at: now });
            }
        }
    }

    pub(crate) fn send(&mut self, mut packet: Packet) {
        self.log.push(packet);
        for (copy, detour) in (self.middlebox)(&mut packet).into_iter().enumerate() {
            self.in_flight.insert((self.now + DELAY + detour, self.log.len(), copy), packet);
        }
    }

    /// An ACK such as `side` could send next on `port`, if its last segment was no retransmission.
    pub(crate) fn next_ack(&self, side: usize, port: usize) -> Packet {
        let mut packet = *self.sent(side).filter(|packet| packet.port == port).last().unwrap();
        let Segment { header, len, .. } = &mut packet.segment;
        (header.seq, header.flags) = (header.seq.wrapping_add(std::mem::take(len)), Flags::ACK);
        Packet { sent_at: self.now, ..packet }
    }

    /// Sends an ACK in the name of `side`, whose option has `value` after its kind and length.
    pub(crate) fn signal(&mut self, side: usize, port: usize, value: &[u8]) {
        let mut packet = self.next_ack(side, port);
        packet.set_option(value);
        self.send(packet);
    }

    /// A reset without options in the name of `side`, as a middlebox would send it.
    pub(crate) fn reset(&self, side: usize, port: usize) -> Packet {
        let mut packet = self.next_ack(side, port);
        packet.segment.header.flags = Flags::RST;
        packet.strip();
        packet
    }

    /// Runs for `span` with both streams left open.
    pub(crate) fn run_open_for(&mut self, span: Span) {
        self.ends.iter_mut().for_each(|end| end.shuts_down = false);
        self.run_for(span);
        self.ends.iter_mut().for_each(|end| end.shuts_down = true);
    }

    fn deliver(&mut self, packet: Packet) {
        let (now, side) = (self.now, 1 - packet.from);
        let subflow = if side == CLIENT {
            Some(packet.port)
        } else {
            self.accepted.get(&packet.port).copied()
        };
        let Some(subflow) = subflow else { return self.accept(packet) };
        let end = &mut self.ends[side];
        let Some(connection) = &mut end.connection else { return self.refuse(packet) };
        if connection.subflow_state(subflow).is_none_or(|state| state == State::Closed) {
            return self.refuse(packet);
        }
        let before = connection.received();
        if let Some(placement) = connection.handle_segment(now, subflow, &packet.segment) {
            let true_offset = packet.offset + u64::from(placement.skip);
            assert!(end.trusts_mappings || placement.offset == true_offset, "wrong bytes");
            assert!(placement.offset >= before);
            assert!(placement.skip + placement.len <= packet.segment.len);
            let placed_end = end.placed.entry(placement.offset).or_default();
            *placed_end = (*placed_end).max(placement.offset + u64::from(placement.len));
        }
        let mut whole = before;
        while let Some(first) = end.placed.first_entry().filter(|first| *first.key() <= whole) {
            whole = whole.max(first.remove());
        }
        assert_eq!(connection.received(), whole, "delivered other than what was placed");
        self.poll_host(side);
    }

    fn accept(&mut self, packet: Packet) {
        let (now, header, seed) = (self.now, packet.segment.header, self.next_seed());
        let setup = Setup::new(self.ends[SERVER].config.clone(), 1460, seed);
        let subflow = match (&mut self.ends[SERVER].connection, header.mptcp.join_token()) {
            _ if !packet.has(Flags::SYN) => None,
            (vacant @ None, None) => {
                *vacant = Some(Connection::accept(now, setup, &header));
                Some(0)
            }
            (Some(connection), token) if token.is_some() && token == connection.token() => {
                connection.accept_subflow(now, &SubflowSetup::new(1460, seed), &header)
            }
            _ => None,
        };
        match subflow {
            Some(subflow) => {
                self.accepted.retain(|_, old| *old != subflow);
                self.accepted.insert(packet.port, subflow);
            }
            None => self.refuse(packet),
        }
    }

    fn refuse(&mut self, packet: Packet) {
        if let Some(reset) = packet.segment.header.reset_reply(packet.segment.len) {
            self.send(Packet { from: 1 - packet.from, segment: Segment::new(reset, 0), ..packet });
        }
    }
}
