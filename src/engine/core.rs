//! One turn of the engine: frames in, sockets served, frames out. It never waits.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Waker;
use std::{io, mem};

use longhaul_stack::{Config, Event, Host, Instant, ListenerId, Span, Spares, StreamId};
use longhaul_xdp_io::Device;
use tokio::sync::mpsc;

use super::Statistics;
use super::addressing::{Addressing, Hold};
use super::group::{Forwarded, Member};
use super::inbox::{Command, Inbox, Stopped};
use super::nic::{Frame, Nic};
use super::sweep::Sweep;
use crate::stream::{Attachment, Mailbox, Origin};

/// How much writers may write between two turns: little enough to stay in cache until sent.
const DEPOT_BYTES: usize = 256 * 1024;
/// No event reports that the driver has finished with frames, so the engine looks again.
const COMPLETION_CHECK: Span = Span::from_micros(50);
const LONGEST_COMPLETION_CHECK: Span = Span::from_millis(10);
/// Connections per listener that are opening or wait to be accepted, as in Linux.
const BACKLOG: usize = 4096;
/// The lists for fewer connections than this are not worth shrinking.
const SMALL_PEAK: usize = 64;

struct Listener {
    arrivals: mpsc::Sender<Attachment>,
    nodelay: bool,
    /// The port stays ours until the last connection accepted from it is gone.
    claim: Hold,
}

pub(crate) struct Core {
    pub host: Host<Nic>,
    pub member: Member,
    inbox: Arc<Inbox>,
    addressing: Addressing,
    /// By the index of the stream's id.
    streams: Vec<Option<Arc<Mailbox>>>,
    /// The most connections there have been since the lists last shrank.
    peak: usize,
    sweep: Sweep,
    /// Shared by the connections that were opened with no settings.
    default_config: Arc<Config>,
    listeners: HashMap<ListenerId, Listener>,
    closing: bool,
    /// Streams that had lost data before closing began.
    lost_earlier: u64,
    link_up: bool,
    /// What ends the engine at its next turn.
    failure: Option<Stopped>,
    /// Frames taken over from other engines.
    frames_forwarded: u64,
    /// When the TX ring was last empty or moving.
    last_transmit_progress: Instant,
    // These are empty between turns, and kept for their capacity.
    commands: Vec<Command>,
    ready: Vec<Arc<Mailbox>>,
    starved: Vec<Waker>,
    forwarded: Forwarded,
    admitted: Forwarded,
    spares: Spares<Frame>,
}

impl Core {
    pub(crate) fn new(host: Host<Nic>, addressing: Addressing, member: Member) -> Self {
        Self {
            host,
            inbox: member.inbox().clone(),
            member,
            frames_forwarded: 0,
            forwarded: Forwarded::default(),
            admitted: Forwarded::default(),
            addressing,
            streams: Vec::new(),
            peak: 0,
            sweep: Sweep::default(),
            default_config: Arc::default(),
            listeners: HashMap::new(),
            closing: false,
            lost_earlier: 0,
            link_up: true,
            failure: None,
            last_transmit_progress: Instant::ZERO,
            commands: Vec::new(),
            ready: Vec::new(),
            starved: Vec::new(),
            spares: Spares::default(),
        }
    }

    pub(crate) fn device(&self) -> &Device {
        &self.host.device().device
    }

    pub(crate) fn statistics(&self) -> Statistics {
        Statistics {
            device: self.device().statistics(),
            stack: self.host.stats(),
            connections: self.host.connections(),
            frames_forwarded: self.frames_forwarded,
            forwarding_drops: self.forwarded.dropped + self.inbox.lock().forwarded.dropped,
            link_up: self.link_up,
        }
    }

    /// Whether other engines or the firewall have passed frames on.
    pub(crate) fn has_forwarded(&self) -> bool {
        self.inbox.lock().has_frames()
    }

    /// Handles a batch of frames, and returns how many. A turn must follow.
    pub(crate) fn receive(&mut self, now: Instant) -> usize {
        let mut inbox = self.inbox.lock();
        if inbox.has_frames() {
            mem::swap(&mut inbox.forwarded, &mut self.forwarded);
            mem::swap(&mut inbox.admitted, &mut self.admitted);
        }
        drop(inbox);
        self.frames_forwarded += self.host.device_mut().adopt(&mut self.forwarded);
        self.host.device_mut().adopt(&mut self.admitted);
        let fetched = self.host.device_mut().fetch(&self.member);
        if fetched { self.host.receive(now) } else { 0 }
    }

    pub(crate) fn turn(&mut self, now: Instant) -> Result<(), Stopped> {
        self.serve_inbox(now);
        self.failure.take().map_or(Ok(()), Err)?;
        self.addressing.handle_timeout(now, &mut self.host);
        self.host.transmit(now);
        // Sockets first: their tasks can then work while the kernel sends.
        self.dispatch_events(now);
        self.flush(now)?;
        self.restock();
        if self.peak > SMALL_PEAK && self.host.connections() < self.peak / 8 {
            self.shrink();
        }
        if self.sweep.due().is_some_and(|due| due <= now) && self.sweep.run(now, &self.streams) {
            self.host.shrink_spares();
        }
        Ok(())
    }

    /// When the next turn is due if no frame arrives and no socket asks.
    pub(crate) fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        let device = self.device();
        if self.host.has_output() && device.transmit_room() > 0 && device.free_frames() > 0 {
            return Some(now);
        }
        let completions = (device.is_transmitting() || self.host.has_output()).then(|| {
            let stalled = now - self.last_transmit_progress;
            now + stalled.clamp(COMPLETION_CHECK, LONGEST_COMPLETION_CHECK)
        });
        [completions, self.host.poll_timeout(), self.addressing.poll_timeout(), self.sweep.due()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether all that the stack has to send has left.
    pub(crate) fn is_quiet(&self) -> bool {
        !self.host.has_output() && !self.device().is_transmitting()
    }

    /// Sends, and serves no socket.
    pub(crate) fn transmit(&mut self, now: Instant) -> Result<(), Stopped> {
        self.host.transmit(now);
        self.flush(now)
    }

    fn flush(&mut self, now: Instant) -> Result<(), Stopped> {
        let device = &mut self.host.device_mut().device;
        let room = device.transmit_room();
        device.flush().map_err(Stopped::because)?;
        if !device.is_transmitting() || device.transmit_room() > room {
            self.last_transmit_progress = now;
        }
        Ok(())
    }

    fn serve_inbox(&mut self, now: Instant) {
        let mut inbox = self.inbox.lock();
        inbox.sleeper = None;
        let mut commands = mem::replace(&mut inbox.commands, mem::take(&mut self.commands));
        let mut ready = mem::replace(&mut inbox.ready, mem::take(&mut self.ready));
        drop(inbox);
        commands.drain(..).for_each(|command| command(self, now));
        for mailbox in ready.drain(..) {
            if self.is_attached(&mailbox) {
                mailbox.serve(now, &mut self.host);
                self.sweep.watch(now, mailbox.id.index());
            }
        }
        (self.commands, self.ready) = (commands, ready);
    }

    fn dispatch_events(&mut self, now: Instant) {
        while let Some(event) = self.host.poll_event() {
            match event {
                Event::Stream(id) => {
                    if let Some(Some(mailbox)) = self.streams.get(id.index()) {
                        mailbox.serve(now, &mut self.host);
                    }
                }
                Event::Listener(id) => self.accept(now, id),
                Event::Resolve(destination) => self.addressing.resolve(now, destination),
                _ => {}
            }
        }
    }

    fn restock(&mut self) {
        let mut inbox = self.inbox.lock();
        inbox.depot.append(&mut self.spares);
        self.host.restock(&mut inbox.depot, DEPOT_BYTES);
        inbox.has_more_frames = inbox.depot.frames() > 0;
        mem::swap(&mut inbox.starved, &mut self.starved);
        drop(inbox);
        self.starved.drain(..).for_each(Waker::wake);
    }

    pub(crate) fn set_link(&mut self, now: Instant, up: bool) {
        if mem::replace(&mut self.link_up, up) != up {
            self.last_transmit_progress = now;
            self.host.set_link_up(now, up);
        }
    }

    pub(crate) fn fail(&mut self, reason: Stopped) {
        self.failure = Some(reason);
    }

    pub(crate) fn connect(
        &mut self,
        now: Instant,
        remote: SocketAddr,
        config: Option<Config>,
    ) -> io::Result<Attachment> {
        self.refuse_if_closing()?;
        self.addressing.reclaim_ports(&mut self.host);
        let (local, claim) = self.addressing.reserve_towards(remote)?;
        let config = config.map_or_else(|| self.default_config.clone(), Arc::new);
        let origin = Origin { dialled: true, nodelay: config.nodelay };
        let id = self.host.connect(now, local, remote, config)?;
        Ok(self.attach(now, id, claim, origin))
    }

    /// The first engine of a group reserves the port, and the others are given that.
    pub(crate) fn listen(
        &mut self,
        local: SocketAddr,
        config: Config,
        arrivals: mpsc::Sender<Attachment>,
        reserved: Option<Hold>,
    ) -> io::Result<(ListenerId, SocketAddr, Hold)> {
        self.refuse_if_closing()?;
        let (local, claim) = match reserved {
            Some(claim) => (local, claim),
            None => self.addressing.reserve(local)?,
        };
        let nodelay = config.nodelay;
        let id = self.host.listen(local, Arc::new(config), BACKLOG)?;
        self.listeners.insert(id, Listener { arrivals, nodelay, claim: claim.clone() });
        Ok((id, self.host.listener_address(id), claim))
    }

    /// Passes on a listener's connections, as far as its channel has room.
    pub(crate) fn accept(&mut self, now: Instant, id: ListenerId) {
        let Some(listener) = self.listeners.get(&id) else { return };
        let (arrivals, claim) = (listener.arrivals.clone(), listener.claim.clone());
        let origin = Origin { dialled: false, nodelay: listener.nodelay };
        while let Ok(slot) = arrivals.try_reserve()
            && let Some(stream) = self.host.accept(id)
        {
            slot.send(self.attach(now, stream, claim.clone(), origin));
        }
    }

    pub(crate) fn close_listener(&mut self, now: Instant, id: ListenerId) {
        if self.listeners.remove(&id).is_some() {
            self.host.close_listener(now, id);
        }
    }

    fn attach(&mut self, now: Instant, id: StreamId, claim: Hold, origin: Origin) -> Attachment {
        if let Some(claim) = claim {
            self.host.hold_until_gone(id, Box::new(claim));
        }
        let mailbox = Arc::new(Mailbox::new(id, origin, &self.host));
        mailbox.serve(now, &mut self.host);
        self.peak = self.peak.max(self.host.connections());
        if self.streams.len() <= id.index() {
            self.streams.resize(id.index() + 1, None);
        }
        self.streams[id.index()] = Some(mailbox.clone());
        Attachment::new(mailbox, self.inbox.clone())
    }

    /// Gives back what the lists took for a peak.
    #[cold]
    fn shrink(&mut self) {
        self.peak = self.host.connections();
        while self.streams.pop_if(|last| last.is_none()).is_some() {}
        self.streams.shrink_to_fit();
        self.sweep.shrink(self.streams.len());
        let mut inbox = self.inbox.lock();
        [&mut inbox.commands, &mut self.commands].into_iter().for_each(Vec::shrink_to_fit);
        [&mut inbox.ready, &mut self.ready].into_iter().for_each(Vec::shrink_to_fit);
        [&mut inbox.starved, &mut self.starved].into_iter().for_each(Vec::shrink_to_fit);
    }

    /// Whether the mailbox's id is still valid.
    pub(crate) fn is_attached(&self, mailbox: &Arc<Mailbox>) -> bool {
        matches!(self.streams.get(mailbox.id.index()), Some(Some(own)) if Arc::ptr_eq(own, mailbox))
    }

    /// Lets go of a stream. The stack still delivers what was written.
    pub(crate) fn release(&mut self, now: Instant, mailbox: &Arc<Mailbox>) {
        if self.is_attached(mailbox) {
            self.streams[mailbox.id.index()] = None;
            mailbox.close(now, &mut self.host);
            if mailbox.dialled {
                self.addressing.note_closed(mailbox.id);
            }
        }
        mailbox.discard(&mut self.spares);
    }

    /// Resets every connection, and closes every socket.
    pub(crate) fn abort(&mut self, now: Instant) {
        self.begin_closing(now);
        self.host.abort_all();
    }

    /// Closes every socket. The stack still delivers what was written.
    pub(crate) fn begin_closing(&mut self, now: Instant) {
        if mem::replace(&mut self.closing, true) {
            return;
        }
        self.lost_earlier = self.host.stats().streams_undelivered;
        for (id, _listener) in self.listeners.drain() {
            self.host.close_listener(now, id);
        }
        let reason = Stopped::because("it was shut down");
        for mailbox in self.streams.drain(..).flatten() {
            // In this order, so that no write is accepted and then left behind.
            mailbox.stop(&reason);
            mailbox.close(now, &mut self.host);
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing
    }

    /// How many streams have lost written data since closing began.
    pub(crate) fn streams_undelivered(&self) -> u64 {
        self.host.stats().streams_undelivered - self.lost_earlier
    }

    fn refuse_if_closing(&self) -> Result<(), Stopped> {
        if self.closing { Err(Stopped::because("it is shutting down")) } else { Ok(()) }
    }

    /// Gives every socket the error, now and for good.
    pub(crate) fn stop(&mut self, reason: Stopped) {
        self.streams.drain(..).flatten().for_each(|mailbox| mailbox.stop(&reason));
        self.inbox.close(reason);
        self.member.leave();
    }
}
