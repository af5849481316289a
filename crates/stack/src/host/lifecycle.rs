//! How streams come to be, change hands, and go.

use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::demux::{Place, Tuple};
use super::joins::Joins;
use super::stream::{Owner, Path, Stream};
use super::{Host, ListenerId, SocketError, StreamId, limits};
use crate::wire::{self, ETHERNET_LEN, Envelope};
use crate::{Config, Connection, Device, Header, Instant, Reader, Setup, State, SubflowSetup};

impl<D: Device> Host<D> {
    /// Opens a connection. An event tells when it is established, or has failed.
    ///
    /// The host picks whatever `local` leaves open, by being `None`, unspecified or port 0.
    pub fn connect(
        &mut self,
        now: Instant,
        local: Option<SocketAddr>,
        remote: SocketAddr,
        config: Arc<Config>,
    ) -> Result<StreamId, SocketError> {
        let remote = SocketAddr::new(remote.ip().to_canonical(), remote.port());
        if remote.port() == 0 || !self.config.is_peer(remote.ip()) {
            return Err(SocketError::InvalidDestination(remote));
        }
        let source = self.choose_source(local.map(|local| local.ip()), remote.ip())?;
        let next_hop =
            self.config.next_hop(remote.ip()).ok_or(SocketError::NoRoute(remote.ip()))?;
        let local = SocketAddr::new(source, local.map_or(0, |local| local.port()));
        let tuple = self.choose_port(Tuple { local, remote })?;

        let mac = self.neighbours.look_up(now, next_hop);
        let envelope = Envelope::new(self.config.mac, mac.unwrap_or_default(), tuple.local, remote);
        let version = self.neighbours.version();
        let path = Path { envelope, next_hop, resolved: mac.is_some(), version };
        let setup = self.setup(now, &tuple, config);
        let id = self.insert(now, path, Owner::Application, setup, None);
        if mac.is_none() {
            self.neighbours.wait_for(now, next_hop, id);
            self.explain_wait(now, id.index(), false);
        }
        Ok(id)
    }

    /// Lets go of a stream. What was written is still delivered, and then the stream is closed;
    /// what was not read is thrown away, and makes that close a reset.
    pub fn release(&mut self, now: Instant, id: StreamId) {
        let stream = self.stream_mut(id);
        if stream.connection.state() == State::SynSent && stream.connection.written() == 0 {
            stream.connection.abort();
        }
        stream.connection.release(now);
        self.take(now, id, Reader::discard);
        let stream = self.stream_mut(id);
        (stream.owner, stream.shut_down) = (Owner::Lingering(limits::second(now)), true);
        self.lingering += 1;
        self.count_shortfall(id.index());
        self.output.push(id.index());
        self.review(id.index());
    }

    /// Resets every connection, released ones too. [`transmit`](Self::transmit) tells the peers.
    pub fn abort_all(&mut self) {
        let indices: Vec<usize> = self.streams.iter().map(|(index, _)| index).collect();
        for index in indices {
            self.streams[index].connection.abort();
            self.output.push(index);
            // Lost data counts now, since a full device may never give the stream its turn.
            self.review(index);
        }
    }

    /// Answers a SYN. The answer goes back the way it came, so a flood of them fills no table but
    /// the backlog.
    pub(super) fn open_passively(
        &mut self,
        now: Instant,
        listener: ListenerId,
        incoming: &Envelope,
        syn: &Header,
        least_sequence: Option<u32>,
    ) {
        let backlog = self.listeners.get(listener);
        if !backlog.has_room() {
            return if self.config.syn_cookies && backlog.can_queue() {
                self.send_cookie(now, listener, incoming, syn)
            } else {
                self.count_backlog_overflow(Tuple::of_incoming(incoming))
            };
        }
        let (config, path) = (self.listeners.admit(listener), self.return_path(incoming));
        let mut setup = self.setup(now, &path.tuple(), config);
        if let Some(least) = least_sequence
            && (setup.initial_sequence.wrapping_sub(least) as i32) < 0
        {
            setup.initial_sequence = least;
        }
        self.insert(now, path, Owner::Handshake(listener), setup, Some(syn));
    }

    pub(super) fn count_backlog_overflow(&mut self, Tuple { local: address, .. }: Tuple) {
        if limits::count(&mut self.link.stats.backlog_overflows) {
            let total = self.link.stats.backlog_overflows;
            tracing::warn!(%address, total, "the backlog is full: accept sooner, or make it longer");
        }
    }

    /// The way back that `incoming` came.
    pub(super) fn return_path(&self, incoming: &Envelope) -> Path {
        let peer = incoming.source.ip();
        Path {
            envelope: incoming.reversed(),
            next_hop: self.config.next_hop(peer).unwrap_or(peer),
            resolved: true,
            version: self.neighbours.version(),
        }
    }

    /// Tells whoever owns a stream what has become of it.
    #[inline]
    pub(super) fn review(&mut self, index: usize) {
        let stream = &mut self.streams[index];
        let state = stream.connection.state();
        match stream.owner {
            Owner::Application => {
                self.review_ration(index);
                let stream = &mut self.streams[index];
                let progress = stream.progress();
                if progress != stream.reported {
                    self.changed.push(index);
                    if mem::replace(&mut stream.reported, progress).state != state {
                        self.count_shortfall(index);
                    }
                }
            }
            Owner::Handshake(listener) if state == State::Closed => {
                stream.owner = Owner::Nobody;
                self.listeners.abandon(listener);
            }
            Owner::Handshake(listener) if !state.is_opening() => {
                stream.owner = Owner::Backlog;
                self.listeners.complete(listener, stream.id);
            }
            Owner::Lingering(_)
                if state == State::Closed || stream.connection.is_send_finished() =>
            {
                if (stream.unacknowledged() > 0 || stream.lost_writes)
                    && limits::count(&mut self.link.stats.streams_undelivered)
                {
                    let (peer, total) =
                        (stream.path.tuple().remote, self.link.stats.streams_undelivered);
                    tracing::warn!(%peer, total, "a closed stream could not deliver its data");
                }
                self.lingering -= 1;
                stream.connection.release_budget();
                stream.owner = Owner::Nobody;
                self.review(index);
            }
            Owner::Nobody if state == State::FinWait2 => self.begin_fin_wait(index),
            Owner::FinWait(place) if state != State::FinWait2 => {
                stream.owner = Owner::Nobody;
                self.fin_wait.remove(&(place, index));
                self.review(index);
            }
            Owner::Nobody if state == State::TimeWait => {
                stream.owner = Owner::TimeWait;
                self.time_wait.push_back(stream.id);
                self.limit_time_wait();
            }
            _ => {}
        }
    }

    #[cold]
    fn count_shortfall(&mut self, index: usize) {
        let stream = &mut self.streams[index];
        if let Some(shortfall) = stream.connection.shortfalls().next()
            && !mem::replace(&mut stream.shortfall_counted, true)
            && limits::count(&mut self.link.stats.shortfalls)
        {
            let (peer, total) = (stream.path.tuple().remote, self.link.stats.shortfalls);
            tracing::warn!(%peer, total, "{shortfall}");
        }
    }

    /// Frees what a closed stream no longer needs: all of it, unless somebody may still read.
    pub(super) fn retire(&mut self, index: usize) {
        self.retire_joins(index);
        let stream = &mut self.streams[index];
        self.demux.remove(&stream.path.tuple(), Place::new(index, 0));
        self.timers.cancel(index);
        stream.send.free_below(u64::MAX, &mut self.link.device, &mut self.spares);
        stream.receive.discard_out_of_order(&mut self.spares);
        if matches!(stream.owner, Owner::Nobody | Owner::TimeWait) {
            stream.receive.take(&mut self.spares, Reader::discard);
            self.streams.remove(index);
            self.schedule_upkeep();
            self.return_spare_frames();
        }
    }

    fn limit_time_wait(&mut self) {
        while let Some(&oldest) = self.time_wait.front() {
            if self.is_alive(oldest) {
                if self.time_wait.len() <= self.config.max_time_wait {
                    break;
                }
                if limits::count(&mut self.link.stats.time_wait_overflows) {
                    let total = self.link.stats.time_wait_overflows;
                    tracing::info!(total, "max_time_wait is reached: the oldest is forgotten");
                }
                self.streams[oldest.index()].connection.abort();
                self.output.push(oldest.index());
            }
            self.time_wait.pop_front();
        }
    }

    fn choose_source(&self, given: Option<IpAddr>, remote: IpAddr) -> Result<IpAddr, SocketError> {
        match given.map(|ip| ip.to_canonical()).filter(|ip| !ip.is_unspecified()) {
            Some(ip) if !self.config.is_local(ip) => Err(SocketError::NotLocal(ip)),
            Some(ip) if ip.is_ipv6() != remote.is_ipv6() => {
                Err(SocketError::NoLocalAddress(remote))
            }
            Some(ip) => Ok(ip),
            None => self.config.source_for(remote).ok_or(SocketError::NoLocalAddress(remote)),
        }
    }

    pub(super) fn choose_port(&self, tuple: Tuple) -> Result<Tuple, SocketError> {
        if tuple.local.port() != 0 {
            let taken = self.demux.contains(&tuple);
            return if taken { Err(SocketError::AddressInUse(tuple.local)) } else { Ok(tuple) };
        }
        self.secret
            .ports(&tuple, self.streams_opened)
            .map(|port| Tuple { local: SocketAddr::new(tuple.local.ip(), port), ..tuple })
            .find(|tuple| self.demux.may_open(tuple) && self.listeners.find(tuple.local).is_none())
            .ok_or(SocketError::NoFreePort)
    }

    pub(super) fn setup(&self, now: Instant, tuple: &Tuple, config: Arc<Config>) -> Setup {
        let first = self.subflow_setup(now, tuple);
        let mut setup = Setup::new(config, first.mss, self.secret.seed(now, tuple));
        setup.budget = self.budget.clone();
        setup.initial_sequence = first.initial_sequence;
        setup.timestamp_offset = first.timestamp_offset;
        (setup.ipv6, setup.detect_black_holes) = (first.ipv6, first.detect_black_holes);
        setup
    }

    /// All but the nonce.
    pub(super) fn subflow_setup(&self, now: Instant, tuple: &Tuple) -> SubflowSetup {
        let ipv6 = tuple.remote.is_ipv6();
        // Extents index a frame with 16 bits.
        let longest = usize::from(u16::MAX) - self.link.tag_len();
        let frame_len = (usize::from(self.config.mtu) + ETHERNET_LEN).min(longest);
        SubflowSetup {
            mss: (frame_len - wire::headers_len(ipv6) - Header::MIN_LEN as usize) as u16,
            initial_sequence: self.secret.initial_sequence(now, tuple),
            timestamp_offset: self.secret.timestamp_offset(tuple),
            nonce: 0,
            ipv6,
            detect_black_holes: true,
        }
    }

    /// Opens a connection: actively, or in answer to `syn`.
    pub(super) fn insert(
        &mut self,
        now: Instant,
        mut path: Path,
        owner: Owner,
        setup: Setup,
        syn: Option<&Header>,
    ) -> StreamId {
        path.envelope.configure(&setup.config);
        self.streams_opened = self.streams_opened.wrapping_add(1);
        let index = self.streams.vacant_key();
        let id = StreamId { index: index as u32, generation: self.streams_opened };
        let initial_sequence = setup.initial_sequence;
        let tuple = path.tuple();
        let connection = Connection::open(now, setup, syn, || self.fresh_key(now, &tuple));
        self.demux.insert(tuple, Place::new(index, 0));
        let mut stream = Box::new(Stream::new(id, connection, path, owner, initial_sequence));
        if let Some(token) = stream.connection.token() {
            self.demux.insert_token(token, index);
            stream.joins = Some(Box::new(Joins::new(token)));
        }
        self.streams.insert(stream);
        self.output.push(index);
        id
    }
}
