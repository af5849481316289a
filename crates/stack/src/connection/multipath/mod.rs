//! Multipath TCP (RFC 8684): one stream over several subflows, with mappings between.
//!
//! The data sequence space is the stream's offsets, and a DATA_FIN takes one. While this state is
//! at work it is out of its [`Connection`], so that a fallback just does not put it back.

mod blocked;
mod close;
mod handshake;
mod input;
mod output;
mod receive;
mod received_mappings;
mod repair;
mod report;
mod sent_mappings;
mod subflow_context;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use longhaul_cc::Instant;
use longhaul_sack::Reassembly;

use super::Connection;
use crate::congestion::keep_first;
use crate::mptcp::{Key, MptcpOption, MptcpOptions};
use crate::subflow::Blocked;
use crate::{Burst, Failure, Fallback, Flags};
use subflow_context::SubflowContext;

/// A DSS with a 64-bit mapping and a 32-bit data ACK, or the MP_CAPABLE of the first data. Both
/// have this length with or without a checksum.
const RESERVED_ON_DATA: u8 = 24;
/// A 32-bit data ACK, which leaves room for two SACK blocks beside timestamps.
const RESERVED_ON_ACKS: u8 = 8;

pub(super) struct Multipath {
    client: bool,
    local: Key,
    /// Known once the first subflow is established.
    remote: Key,
    checksums: bool,
    /// A DSS has come, so the peer has both keys and options do get through (RFC 8684, 3.1).
    confirmed: bool,
    /// One subflow has carried both streams at their own offsets, so plain TCP could take over.
    can_fall_back: bool,
    /// Set to end multipath operation.
    fallback: Option<Fallback>,
    failure: Option<Failure>,
    /// One for each subflow.
    contexts: Box<[SubflowContext]>,
    /// Also one for each, but apart, so that passing over them touches little memory.
    blocked: Vec<Option<Blocked>>,
    joins_opened: usize,
    joins_allowed: bool,
    /// A subflow has timed out so often that it is closed as soon as another gets an ACK.
    has_stale_subflow: bool,
    /// The round-robin scheduler's cursor.
    next_subflow: usize,

    /// The highest data ACK.
    acknowledged: u64,
    /// The right edge of the peer's window.
    peer_edge: u64,
    /// Data to send again on another subflow.
    reinjections: VecDeque<Range<u64>>,
    fin_sent: bool,
    fin_due: bool,
    /// For a DATA_FIN, or data that the peer's subflow acknowledged but its stream did not.
    retry_at: Instant,
    retries: u32,
    /// The time of the first of those retries, or of the peer's last zero window.
    retrying_since: Instant,

    reassembly: Reassembly,
    /// Where the peer's DATA_FIN is, once seen.
    peer_fin: Option<u64>,
    /// The right edge of the window as last advertised on any subflow.
    advertised: u64,
    /// The subflow that last received a segment.
    latest: usize,
    /// The last mapping that passed its checksum, until the host takes it.
    verified: Vec<u8>,
}

/// Whether a connection is, or was, multipath.
pub(super) enum Mode {
    Plain,
    Multipath(Box<Multipath>),
    FellBack(Fallback, Option<Box<InfiniteMapping>>),
}

/// The infinite mapping, which tells the peer of a fallback on the data at `offset`. Earlier data
/// that is sent again has it too, since the peer would reset data without a mapping.
pub(super) struct InfiniteMapping {
    offset: u64,
    options: MptcpOptions,
}

impl InfiniteMapping {
    pub(super) fn attach(&self, burst: &mut Burst) {
        if burst.offset <= self.offset && (burst.len > 0 || burst.header.flags.contains(Flags::FIN))
        {
            burst.header.mptcp = self.options;
        }
    }
}

impl Connection {
    #[inline]
    pub(super) fn multipath(&self) -> Option<&Multipath> {
        match &self.mode {
            Mode::Multipath(multipath) => Some(multipath),
            _ => None,
        }
    }

    pub(super) fn multipath_mut(&mut self) -> Option<&mut Multipath> {
        match &mut self.mode {
            Mode::Multipath(multipath) => Some(multipath),
            _ => None,
        }
    }

    /// Runs `action`, which may change any subflow, if the connection is multipath.
    pub(super) fn with_multipath<R>(
        &mut self,
        action: impl FnOnce(&mut Multipath, &mut Connection) -> R,
    ) -> Option<R> {
        let mut multipath = self.take_multipath()?;
        let result = action(&mut multipath, self);
        multipath.wake_all();
        self.put_back(multipath);
        Some(result)
    }

    #[inline]
    pub(super) fn take_multipath(&mut self) -> Option<Box<Multipath>> {
        self.multipath()?;
        match std::mem::replace(&mut self.mode, Mode::Plain) {
            Mode::Multipath(multipath) => Some(multipath),
            _ => None,
        }
    }

    /// Undoes [`take_multipath`](Self::take_multipath), or carries out a fallback.
    #[inline]
    pub(super) fn put_back(&mut self, multipath: Box<Multipath>) {
        self.mode = match multipath.fallback {
            None => Mode::Multipath(multipath),
            Some(reason) => multipath.fall_back(self, reason),
        };
    }
}

impl Multipath {
    /// RFC 8684, 3.7.
    #[cold]
    fn fall_back(&self, connection: &mut Connection, reason: Fallback) -> Mode {
        // Any other is a join that has not completed, and now never will.
        keep_first(&mut connection.subflows);
        keep_first(&mut connection.congestion.flows);
        let subflow = &mut connection.subflows[0];
        // The infinite mapping must still fit if the path's MTU changes.
        let on_data = if reason == Fallback::Interference { RESERVED_ON_DATA } else { 0 };
        subflow.reserve_options(on_data, 0);
        connection.outgoing.acknowledged = subflow.acknowledged();
        connection.congestion.flows[0].active = true;
        let infinite_mapping = (reason == Fallback::Interference).then(|| {
            let offset = subflow.sent();
            let options = MptcpOption::Dss(self.infinite_mapping(offset)).into();
            Box::new(InfiniteMapping { offset, options })
        });
        Mode::FellBack(reason, infinite_mapping)
    }

    pub(super) fn shrink(&mut self) {
        self.contexts.iter_mut().for_each(|context| context.sent.shrink());
        self.reinjections.shrink_to_fit();
        self.reassembly.shrink();
    }

    pub(super) fn token(&self) -> u32 {
        self.local.token
    }

    #[inline]
    pub(super) fn uses_checksums(&self) -> bool {
        self.checksums
    }

    pub(super) fn take_verified(&mut self) -> Option<Vec<u8>> {
        self.checksums.then(|| std::mem::take(&mut self.verified))
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<Failure> {
        self.failure
    }

    /// The subflow whose MSS and RTT stand for the connection's: the last to receive a segment.
    #[inline]
    pub(super) fn primary(&self) -> usize {
        self.latest
    }

    pub(super) fn peer_window(&self) -> u64 {
        self.peer_edge.saturating_sub(self.acknowledged)
    }
}
