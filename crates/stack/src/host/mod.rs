//! The level above connections: it parses frames, keeps bytes, and resolves neighbours.

mod config;
mod cookies;
mod demux;
mod error;
mod firewall;
mod input;
mod joins;
mod lifecycle;
mod limits;
mod link;
mod listener;
mod neighbours;
mod output;
mod path_events;
mod rationing;
mod ready;
mod report;
mod resolution;
mod siblings;
mod socket;
mod stream;
mod timers;
mod unusual;
mod upkeep;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::net::IpAddr;

pub use config::{Cidr, CidrError, HostConfig, Resolution};
use cookies::UsedCookies;
use demux::{Demux, Secret};
pub use error::SocketError;
pub use firewall::SynSender;
pub use joins::PortSource;
use limits::ReplyLimits;
use link::Link;
pub use listener::ListenerId;
use listener::Listeners;
use neighbours::Neighbours;
use rationing::Rationing;
use ready::ReadyList;
pub use report::{Capture, Direction, Event, HostStats, Observer, Status};
pub use siblings::{Identity, Siblings};
use slab::Slab;
pub use stream::StreamId;
use stream::{Owner, Stream};
use timers::Timers;
use upkeep::Upkeep;

use crate::buffer::Payload;
use crate::{Budget, Device, Instant, Spares};

/// A TCP/IP host on one [`Device`].
///
/// Its owner runs a loop: [`receive`](Self::receive), calls on streams,
/// [`transmit`](Self::transmit), [`poll_event`](Self::poll_event) until there is none, and then
/// sleep until [`poll_timeout`](Self::poll_timeout) or the next frame. Each step touches only the
/// connections that have something to do.
///
/// Methods panic if given the id of a stream that was released, or of a listener that was closed.
pub struct Host<D: Device> {
    config: HostConfig,
    secret: Secret,
    budget: Budget,
    link: Link<D>,
    /// Between calls it holds chunks, but no frames.
    spares: Spares<D::Frame>,
    /// The payloads of the segments being merged.
    merged: Vec<Payload<D::Frame>>,
    streams: Slab<Box<Stream<D::Frame>>>,
    streams_opened: u32,
    lingering: usize,
    /// The places and indices of released streams that wait for the peer's FIN, oldest first.
    fin_wait: BTreeSet<(u32, usize)>,
    /// Released streams in TIME-WAIT, oldest first. Some may be gone.
    time_wait: VecDeque<StreamId>,
    demux: Demux,
    keys_drawn: u64,
    port_source: Option<PortSource>,
    syn_sender: Option<SynSender>,
    listeners: Listeners,
    used_cookies: UsedCookies,
    neighbours: Neighbours,
    reply_limits: ReplyLimits,
    timers: Timers,
    upkeep: Upkeep,
    /// Streams that may have something to send.
    output: ReadyList,
    rationing: Rationing,
    /// Streams with an event.
    changed: ReadyList,
    /// Destinations for the owner to resolve.
    unresolved: VecDeque<IpAddr>,
}

impl<D: Device> Host<D> {
    /// A host with no listeners or streams. Fails if the settings contradict each other.
    pub fn new(config: HostConfig, device: D) -> Result<Self, SocketError> {
        config.validate()?;
        let secret = Secret(config.secret);
        Ok(Self {
            secret,
            budget: Budget::new(config.memory_budget),
            link: Link { device, vlan: config.vlan, capture: None, stats: HostStats::default() },
            config,
            spares: Spares::default(),
            merged: Vec::new(),
            streams: Slab::new(),
            streams_opened: 0,
            lingering: 0,
            fin_wait: BTreeSet::new(),
            time_wait: VecDeque::new(),
            demux: Demux::new(secret),
            keys_drawn: 0,
            port_source: None,
            syn_sender: None,
            listeners: Listeners::default(),
            used_cookies: UsedCookies::default(),
            neighbours: Neighbours::default(),
            reply_limits: ReplyLimits::default(),
            timers: Timers::default(),
            upkeep: Upkeep::default(),
            output: ReadyList::default(),
            rationing: Rationing::default(),
            changed: ReadyList::default(),
            unresolved: VecDeque::new(),
        })
    }

    /// The settings.
    pub fn config(&self) -> &HostConfig {
        &self.config
    }

    /// The device.
    pub fn device(&self) -> &D {
        &self.link.device
    }

    /// The device, to move frames in and out of.
    pub fn device_mut(&mut self) -> &mut D {
        &mut self.link.device
    }

    /// Running totals.
    pub fn stats(&self) -> HostStats {
        self.link.stats
    }

    /// The memory that all buffers share.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// How many connections there are, those in backlogs and in TIME-WAIT included.
    pub fn connections(&self) -> usize {
        self.streams.len()
    }

    /// How many released streams still wait for their data or their end to be acknowledged. Those
    /// that give up are counted in [`HostStats::streams_undelivered`].
    pub fn lingering(&self) -> usize {
        self.lingering
    }

    /// How many bytes of released streams are not yet acknowledged. It looks at every stream.
    pub fn undelivered(&self) -> u64 {
        let lingering =
            self.streams.iter().filter(|(_, stream)| matches!(stream.owner, Owner::Lingering(_)));
        lingering.map(|(_, stream)| stream.unacknowledged()).sum()
    }

    /// Shows every frame to `capture` from now on.
    pub fn set_capture(&mut self, capture: Option<Capture>) {
        self.link.capture = capture;
    }

    /// Whether [`transmit`](Self::transmit) has work to do. Just after it, that means that the
    /// device had no more room.
    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// When to call [`transmit`](Self::transmit) at the latest.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let cookies = self.used_cookies.poll_timeout();
        let rations = self.owes_rations().then_some(Instant::ZERO);
        [self.timers.earliest(), self.neighbours.poll_timeout(), self.upkeep.due, rations, cookies]
            .into_iter()
            .flatten()
            .min()
    }

    /// The next thing that needs attention.
    pub fn poll_event(&mut self) -> Option<Event> {
        if let Some(listener) = self.listeners.poll_event() {
            return Some(Event::Listener(listener));
        }
        while let Some(index) = self.changed.pop() {
            match self.streams.get(index) {
                Some(stream) if stream.owner == Owner::Application => {
                    return Some(Event::Stream(stream.id));
                }
                _ => {}
            }
        }
        self.unresolved.pop_front().map(Event::Resolve)
    }

    fn is_alive(&self, id: StreamId) -> bool {
        self.streams.get(id.index()).is_some_and(|stream| stream.id == id)
    }

    #[inline]
    fn return_spare_frames(&mut self) {
        self.spares.level_frames(0, &mut self.link.device);
    }
}

impl<D: Device> fmt::Debug for Host<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Host")
            .field("config", &self.config)
            .field("connections", &self.connections())
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
