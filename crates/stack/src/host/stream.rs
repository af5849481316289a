//! A connection with its bytes, its addresses and its owner.

use std::net::IpAddr;

use super::demux::Tuple;
use super::joins::Joins;
use super::neighbours::Neighbours;
use super::rationing::UNRATIONED;
use super::{ListenerId, Observer, SocketError, Status};
use crate::buffer::{Grid, ReceiveBuffer, SendBuffer};
use crate::wire::{self, Envelope};
use crate::{Connection, Failure, Frame, Instant, Placement, Segment, Span, Spares, State};

/// How many bursts a writer in the host's own loop may queue in an automatic buffer. It can write
/// again before the next transmission, so more would only cool the cache.
const BURSTS_IN_LOOP: u64 = 2;
/// With more than this outstanding, frames leave the cache anyway, and unsent data is better spent
/// on making up for a late timer.
const MAX_OUTSTANDING_IN_CACHE: u64 = 4 << 20;

/// After this much silence from the peer, a connection gives back what memory it can.
const SHRINK_AFTER: Span = Span::from_secs(5);

/// Names a stream of a [`Host`](super::Host) until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub(super) index: u32,
    pub(super) generation: u32,
}

impl StreamId {
    /// A small number that no other live stream of the host has, to index a table with.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    /// In a listener's backlog, during the handshake.
    Handshake(ListenerId),
    /// In a listener's backlog, ready to be accepted.
    Backlog,
    Application,
    /// Released in this second, with something left to deliver.
    Lingering(u32),
    /// Released, with nothing left to deliver.
    Nobody,
    /// Released, and in this place among those that wait for the peer's FIN.
    FinWait(u32),
    /// Released, and counted among those in TIME-WAIT.
    TimeWait,
}

impl Owner {
    #[inline]
    pub(super) fn is_released(self) -> bool {
        matches!(self, Self::Lingering(_) | Self::Nobody | Self::FinWait(_) | Self::TimeWait)
    }
}

/// How a subflow's frames are addressed.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub(super) envelope: Envelope,
    pub(super) next_hop: IpAddr,
    /// Whether the envelope has the next hop's Ethernet address.
    pub(super) resolved: bool,
    /// The version of the neighbour table that the envelope is up to date with.
    pub(super) version: u32,
}

impl Path {
    pub(super) fn tuple(&self) -> Tuple {
        Tuple::of_outgoing(&self.envelope)
    }

    #[inline]
    pub(super) fn refresh(&mut self, neighbours: &Neighbours) {
        if self.version != neighbours.version() {
            self.version = neighbours.version();
            if let Some(mac) = neighbours.get(self.next_hop) {
                (self.envelope.destination_mac, self.resolved) = (mac, true);
            }
        }
    }
}

/// All that an event reports a change of. Offsets are cut to 32 bits: none moves further at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Progress {
    pub(super) state: State,
    received: u32,
    acknowledged: u32,
    write_limits: [u32; 2],
}

/// What few streams have.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) observer: Option<Box<dyn Observer>>,
    pub(super) guard: Option<Box<dyn Send>>,
    /// A better explanation than the connection's own.
    error: Option<SocketError>,
    pub(super) bad_checksums: u64,
}

pub(super) struct Stream<F> {
    pub(super) id: StreamId,
    pub(super) connection: Connection,
    /// That of its first subflow.
    pub(super) path: Path,
    pub(super) joins: Option<Box<Joins>>,
    pub(super) owner: Owner,
    pub(super) send: SendBuffer<F>,
    pub(super) receive: ReceiveBuffer<F>,
    /// The offset up to which it may write while streams take turns.
    pub(super) ration: u64,
    shrink_at: Instant,
    /// What the application was last told of.
    pub(super) reported: Progress,
    pub(super) shut_down: bool,
    /// Bytes were written that reached the host too late for the connection to take them.
    pub(super) lost_writes: bool,
    pub(super) shortfall_counted: bool,
    pub(super) initial_sequence: u32,
    /// How many segments with a bad checksum came since the last intact segment.
    pub(super) bad_checksums_in_a_row: u8,
    pub(super) sent_by_copy: u64,
    pub(super) extras: Option<Box<Extras>>,
}

impl<F: Frame> Stream<F> {
    pub(super) fn new(
        id: StreamId,
        connection: Connection,
        path: Path,
        owner: Owner,
        initial_sequence: u32,
    ) -> Self {
        Self {
            id,
            reported: Progress { state: connection.state(), ..Progress::default() },
            connection,
            path,
            joins: None,
            owner,
            send: SendBuffer::default(),
            receive: ReceiveBuffer::default(),
            ration: UNRATIONED,
            shrink_at: Instant::NEVER,
            shut_down: false,
            lost_writes: false,
            shortfall_counted: false,
            initial_sequence,
            bad_checksums_in_a_row: 0,
            sent_by_copy: 0,
            extras: None,
        }
    }

    /// Lets `handle` give the connection a segment, under the observer's eyes.
    #[inline]
    pub(super) fn observe<T>(
        &mut self,
        now: Instant,
        handle: impl FnOnce(&mut Connection) -> T,
    ) -> T {
        (self.bad_checksums_in_a_row, self.shrink_at) = (0, now + SHRINK_AFTER);
        let Some(Extras { observer: Some(observer), .. }) = self.extras.as_deref_mut() else {
            return handle(&mut self.connection);
        };
        let (acknowledged, start) = (self.connection.acknowledged(), observer.stopwatch());
        let placement = handle(&mut self.connection);
        let processing = start.and_then(|start| Some(observer.stopwatch()? - start));
        if self.connection.acknowledged() > acknowledged
            && let Some(rtt) = self.connection.latest_rtt()
        {
            observer.on_rtt(rtt);
        }
        self.sample(now, processing);
        placement
    }

    /// Takes a segment of a connection whose data must pass MPTCP's checksums first.
    #[cold]
    pub(super) fn handle_checked(
        &mut self,
        now: Instant,
        subflow: usize,
        segment: &Segment,
        payload: &[u8],
        spares: &mut Spares<F>,
    ) {
        let placement = self.observe(now, |connection| {
            connection.handle_checked_segment(now, subflow, segment, payload)
        });
        let verified = self.connection.take_verified();
        if let Some(Placement { skip, len, offset }) =
            placement.filter(|_| !self.owner.is_released())
        {
            let bytes = &verified.as_deref().unwrap_or(payload)[skip as usize..][..len as usize];
            self.receive.store_bytes(offset, bytes, self.connection.received(), spares);
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> Instant {
        self.connection.poll_timeout().map_or(self.shrink_at, |due| due.min(self.shrink_at))
    }

    /// Returns whether something that it sent has had no answer in time.
    pub(super) fn handle_timeout(&mut self, now: Instant) -> bool {
        if now >= self.shrink_at {
            self.shrink_at = Instant::NEVER;
            self.connection.shrink();
        }
        let before = self.connection.counters().timeouts;
        self.connection.handle_timeout(now);
        let expired = self.connection.counters().timeouts > before;
        self.sample(now, None);
        expired || self.connection.is_asking_again(now)
    }

    pub(super) fn fail(&mut self, error: SocketError) {
        if self.connection.state() != State::Closed {
            self.extras.get_or_insert_default().error = Some(error);
            self.connection.abort();
        }
    }

    #[inline]
    pub(super) fn is_writable(&self) -> bool {
        !self.shut_down && self.connection.state() != State::Closed
    }

    #[inline]
    pub(super) fn write_limit(&mut self) -> u64 {
        if self.is_writable() { self.connection.write_limit().min(self.ration) } else { 0 }
    }

    /// What `limit` comes to for a writer in the host's own loop.
    #[inline]
    pub(super) fn narrow_for_loop(&self, limit: u64) -> u64 {
        let outstanding = self.connection.sent() - self.connection.acknowledged();
        if self.connection.config().send_buffer.is_some() || outstanding > MAX_OUTSTANDING_IN_CACHE
        {
            return limit;
        }
        limit.min(self.bursts_ahead(BURSTS_IN_LOOP))
    }

    /// The offset that `count` more of the largest bursts would reach.
    #[inline]
    pub(super) fn bursts_ahead(&self, count: u64) -> u64 {
        let payload = self.connection.segment_layout().1.max(1);
        self.connection.sent() + count * u64::from(Segment::MAX_LEN - Segment::MAX_LEN % payload)
    }

    #[inline]
    pub(super) fn grid(&self) -> Grid {
        let (tcp_len, payload) = self.connection.segment_layout();
        let headroom = wire::headers_len(self.path.next_hop.is_ipv6()) as u32 + tcp_len;
        Grid { origin: self.connection.sent(), payload: payload.max(1), headroom }
    }

    #[inline]
    pub(super) fn progress(&mut self) -> Progress {
        let state = self.connection.state();
        let limit = if state.is_opening() { 0 } else { self.write_limit() };
        Progress {
            state,
            received: self.connection.received() as u32,
            acknowledged: self.connection.acknowledged() as u32,
            write_limits: [limit as u32, self.narrow_for_loop(limit) as u32],
        }
    }

    pub(super) fn unacknowledged(&self) -> u64 {
        self.connection.written() - self.connection.acknowledged()
    }

    pub(super) fn status(&self) -> Status {
        let error = self.connection.failure().map(|failure| match failure {
            Failure::TimedOut if self.bad_checksums_in_a_row > 1 => self.blame_checksums(),
            failure => failure.into(),
        });
        Status {
            state: self.connection.state(),
            readable: self.receive.reader().len(),
            written: self.connection.written(),
            acknowledged: self.connection.acknowledged(),
            receive_finished: self.connection.is_receive_finished(),
            send_finished: self.connection.is_send_finished(),
            error: self.extras.as_ref().and_then(|extras| extras.error).or(error),
        }
    }

    pub(super) fn blame_checksums(&self) -> SocketError {
        SocketError::BadChecksums { peer: self.path.envelope.destination.ip() }
    }

    fn sample(&mut self, now: Instant, processing: Option<Span>) {
        if let Some(Extras { observer: Some(observer), .. }) = self.extras.as_deref_mut() {
            let mut sample = self.connection.trace_sample(now);
            sample.processing = processing;
            observer.on_sample(&sample);
        }
    }
}
