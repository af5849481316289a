//! Several hosts that share one interface's addresses, each with some of its queues.

use std::net::SocketAddr;

use super::Host;
use super::demux::{Demux, Tuple};
use crate::wire::{self, Received};
use crate::{Device, Flags, Header};

/// What a segment can name its connection by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Identity {
    /// A subflow's local and remote end.
    Ends(SocketAddr, SocketAddr),
    /// The token in an MPTCP join.
    Token(u32),
}

/// A host's view of the others on its interface. Connections never move, so a frame that comes to
/// the wrong host is passed on. Nothing here is called for a frame that comes to the right one.
pub trait Siblings: Send {
    /// This host now has that connection.
    fn announce(&mut self, identity: Identity);

    /// It no longer has.
    fn withdraw(&mut self, identity: Identity);

    /// Whether another host has it.
    fn is_elsewhere(&self, identity: Identity) -> bool;

    /// Passes `received` to the other host that has the connection, for its
    /// [`handle_received`](Host::handle_received).
    fn forward(&mut self, identity: Identity, received: Received);

    /// Passes each of the others what `copy` gives.
    fn broadcast(&mut self, copy: &dyn Fn() -> Received);

    /// Whether this host may choose this 4-tuple for a connection that it opens. That must hold for
    /// just one host, and at best for the one to which the answers come.
    fn may_open(&self, local: SocketAddr, remote: SocketAddr) -> bool;
}

impl From<Tuple> for Identity {
    fn from(tuple: Tuple) -> Self {
        Self::Ends(tuple.local, tuple.remote)
    }
}

impl<D: Device> Host<D> {
    /// Makes this host one of several. Call it before opening anything.
    pub fn set_siblings(&mut self, siblings: Box<dyn Siblings>) {
        self.demux.siblings = Some(siblings);
    }

    /// What names the connection that a segment is for, if another host has it.
    pub(super) fn owner_elsewhere(&self, tuple: Tuple, header: &Header) -> Option<Identity> {
        let token = header.mptcp.join_token().filter(|_| header.flags.contains(Flags::SYN));
        let identity = token.map_or(tuple.into(), Identity::Token);
        self.demux.is_elsewhere(identity).then_some(identity)
    }

    /// Any of the hosts may have asked.
    pub(super) fn share_neighbour_answer(&mut self, frame: &[u8]) {
        if let Some(siblings) =
            self.demux.siblings.as_mut().filter(|_| wire::is_neighbour_answer(frame))
        {
            siblings.broadcast(&|| Received::copy_of(frame, &self.pool));
        }
    }
}

impl Demux {
    pub(super) fn forward(&mut self, identity: Identity, mut received: Received) {
        if let Some(siblings) = &mut self.siblings {
            // It waits in a queue that is bounded by memory, and no more will be merged with it.
            if let Some(chunk) = received.chunk_mut() {
                chunk.shrink_to_fit();
            }
            siblings.forward(identity, received);
        }
    }
}
