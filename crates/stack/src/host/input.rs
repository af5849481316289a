//! From received frames to connections.

use super::Host;
use super::demux::{Place, Tuple};
use super::limits::Reply;
use super::table::Owner;
use crate::wire::{self, Contents, Envelope, Merged, Received};
use crate::{BATCH, Device, Direction, Flags, Instant, Segment, State};

impl<D: Device> Host<D> {
    /// Handles a batch of frames from the device, and returns how many there were. Data is
    /// acknowledged at once where TCP wants that; the rest waits for [`transmit`](Self::transmit).
    pub fn receive(&mut self, now: Instant) -> usize {
        self.link.gro.begin_batch(now);
        let mut paused = true;
        while paused {
            self.link.device.receive(&mut self.link.gro);
            paused = self.link.gro.is_paused();
            if !paused {
                self.link.gro.close();
            }
            while let Some(received) = self.link.gro.pop() {
                if let Contents::Other(frame) = &received.0 {
                    self.share_neighbour_answer(frame);
                }
                self.dispatch(now, received);
            }
        }
        let frames = self.link.gro.frames;
        self.link.stats.frames_received += frames as u64;
        self.link.stats.other_vlans += self.link.gro.other_vlans;
        self.full_batches = if frames < BATCH { 0 } else { self.full_batches.saturating_add(1) };
        frames
    }

    /// Handles what came by another way than the device: from a sibling, or from a firewall.
    pub fn handle_received(&mut self, now: Instant, received: Received) {
        self.link.stats.frames_received += u64::from(received.size().0);
        if let (Contents::Other(frame), Some(capture)) = (&received.0, &mut self.link.gro.capture) {
            capture(now, Direction::Received, frame);
        }
        self.dispatch(now, received);
    }

    #[inline]
    fn dispatch(&mut self, now: Instant, received: Received) {
        match received.0 {
            Contents::Tcp(merged) => self.handle_merged(now, merged),
            Contents::Other(mut frame) => self.handle_frame(now, frame.bytes_mut()),
        }
        self.update();
    }

    #[inline]
    pub(super) fn handle_merged(&mut self, now: Instant, merged: Merged) {
        let Merged { envelope, segment, .. } = &merged;
        if envelope.destination_mac != self.config.mac {
            self.link.stats.ignored += u64::from(segment.count);
            return;
        }
        let tuple = Tuple::of_incoming(envelope);
        let place = match self.demux.find(&tuple).filter(|place| self.is_open(&tuple, *place)) {
            Some(place) => self.check_place(now, place, envelope, segment),
            None => match self.owner_elsewhere(tuple, &segment.header) {
                Some(identity) => {
                    return self.demux.forward(identity, Received(Contents::Tcp(merged)));
                }
                None => self.handle_unmatched(now, envelope, segment, None),
            },
        };
        if let Some(place) = place {
            self.deliver(now, place, merged);
        }
    }

    /// The stream that takes a segment whose ends are those of `place`. That is another if it
    /// opens a new connection.
    #[inline]
    fn check_place(
        &mut self,
        now: Instant,
        place: Place,
        envelope: &Envelope,
        segment: &Segment,
    ) -> Option<Place> {
        let tuple = Tuple::of_incoming(envelope);
        if segment.header.flags.contains(Flags::SYN)
            && place.subflow() == 0
            && let Some(least) =
                self.streams[place.stream()].connection.is_superseded_by(&segment.header)
            && self.listeners.find(tuple.local).is_some_and(|listener| {
                listener.has_room() || (self.config.syn_cookies && listener.can_queue())
            })
        {
            self.demux.remove(&tuple, place);
            self.streams.touch(place.stream()).connection.abort();
            return self.handle_unmatched(now, envelope, segment, Some(least));
        }
        if let Owner::Handshake(listener) = self.streams[place.stream()].owner() {
            return self.prefer_cookie(now, listener, place, envelope, &segment.header);
        }
        Some(place)
    }

    /// A subflow may close long before its connection. Its tuple is then forgotten.
    #[inline]
    fn is_open(&mut self, tuple: &Tuple, place: Place) -> bool {
        let stream = &self.streams[place.stream()];
        let state = || stream.connection.subflow_state(place.subflow());
        let closed = stream.joins.is_some() && state().is_none_or(|state| state == State::Closed);
        if closed {
            self.demux.remove(tuple, place);
        }
        !closed
    }

    #[inline]
    fn deliver(&mut self, now: Instant, place: Place, Merged { segment, payload, .. }: Merged) {
        let (stream, stats) = (self.streams.touch(place.stream()), &mut self.link.stats);
        // A window is a promise, not memory, and windows may add up to more than the budget.
        if segment.len > 0 && self.pool.is_exhausted() {
            stream.cap_receive_buffer(&self.pool);
            stats.windows_retracted += u64::from(stream.connection.retract_window());
        }
        let is_new = stream.handle_segment(now, place.subflow(), &segment, payload, &self.pool);
        if segment.len > 0 {
            // Data that comes again may mean that our acknowledgments go astray.
            if !is_new && !stream.owner().is_released() && !stream.connection.may_use_checksums() {
                stats.neighbour_overflows +=
                    u64::from(!self.neighbours.doubt(now, stream.path.next_hop));
            }
            // Duplicate ACKs and ECN echoes answer one segment each, so they cannot wait.
            self.poll_transmit(now, place.stream());
        }
    }

    /// RFC 9293, 3.10.7.1 and 3.10.7.2. A segment that returns a cookie gets a stream to go to.
    #[inline(never)]
    fn handle_unmatched(
        &mut self,
        now: Instant,
        envelope: &Envelope,
        Segment { header, len, count }: &Segment,
        least_sequence: Option<u32>,
    ) -> Option<Place> {
        if !self.is_for_us(envelope) {
            self.link.stats.ignored += u64::from(*count);
            return None;
        }
        let listener = self.listeners.find(envelope.destination).map(|listener| listener.id);
        let control = header.flags & (Flags::SYN | Flags::ACK | Flags::RST | Flags::FIN);
        let token = header.mptcp.join_token().filter(|_| control == Flags::SYN);
        if token.is_some_and(|token| self.accept_join(now, token, envelope, header).is_some()) {
            return None;
        }
        match listener.filter(|_| token.is_none()) {
            Some(listener) if control == Flags::SYN => {
                self.open_passively(now, listener, envelope, header, least_sequence);
            }
            Some(_) if !control.contains(Flags::ACK) => self.link.stats.ignored += 1,
            Some(listener)
                if control - Flags::FIN == Flags::ACK
                    && self.listeners.get(listener).expects_cookies(now) =>
            {
                return self.redeem_cookie(now, listener, envelope, header);
            }
            _ => {
                self.link.stats.unmatched += u64::from(*count);
                if let Some(reset) = header.reset_reply(*len) {
                    let envelope = envelope.reversed();
                    self.reply_within_limit(
                        now,
                        Reply::Reset,
                        envelope.destination.ip(),
                        |frame| wire::emit_tcp(frame, &envelope, &reset, &[]),
                    );
                }
            }
        }
        None
    }

    fn is_for_us(&self, envelope: &Envelope) -> bool {
        self.config.is_local(envelope.destination.ip())
            && self.config.is_peer(envelope.source.ip())
            && !envelope.source_mac.is_multicast()
    }
}
