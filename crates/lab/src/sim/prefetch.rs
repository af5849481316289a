//! Loading sessions into the cache before their events. The delay lines tell whose packets come
//! next.

use super::Simulator;
use super::packet::{Packet, Side};

const CACHE_LINE: usize = 64;
/// About as many as a core's cache keeps anyway.
const CACHED_SESSIONS: usize = 128;

impl Simulator<'_, '_> {
    /// Works in two stages, because a session must have come before it can tell where its
    /// connection is.
    #[inline]
    pub(super) fn prefetch_arrivals(&self, port: usize, current: Packet) {
        let line = &self.network.ports[port].line;
        if let Some(&packet) = line.peek(3) {
            prefetch(self.packets.get(packet));
        }
        if self.sessions.len() <= CACHED_SESSIONS {
            return;
        }
        let (Some(next), Some(later)) = (line.peek(0), line.peek(1)) else { return };
        if next.session != current.session {
            self.prefetch_connection(next.session as usize, next.to());
        }
        if later.session != next.session {
            self.prefetch_end(later.session as usize, later.to());
        }
    }

    #[inline]
    pub(super) fn prefetch_next_end(&self) {
        let (id, side) = Side::of_slot(self.ends.first().1);
        if self.sessions.len() > CACHED_SESSIONS && self.sessions.contains(id) {
            self.prefetch_end(id, side);
        }
    }

    #[inline]
    fn prefetch_end(&self, id: usize, side: Side) {
        let session = &self.sessions[id];
        prefetch(&session.ends[side as usize]);
        prefetch(&session.flow);
        prefetch(&session.packets_in_flight);
    }

    #[inline]
    fn prefetch_connection(&self, id: usize, side: Side) {
        let session = &self.sessions[id];
        if let Some(connection) = session.connection(side) {
            connection.prefetch();
        }
        prefetch(&self.flows[session.flow]);
    }
}

#[inline]
fn prefetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let straddles = usize::from(align_of::<T>() < CACHE_LINE);
    for line in 0..size_of::<T>() / CACHE_LINE + straddles {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(line * CACHE_LINE));
    }
}
