//! Multipath TCP (RFC 8684): one stream over several subflows, with mappings between.
//!
//! The data sequence space is the stream's offsets, and a DATA_FIN takes one. While this state is
//! at work it is out of its [`Connection`], so that a fallback just does not put it back.

mod addresses;
mod blocked;
mod close;
mod fallback;
mod handover;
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
use crate::mptcp::Key;
use crate::subflow::Blocked;
use crate::{Failure, Fallback};
use fallback::{FallbackSigns, InfiniteMapping};
use handover::Handover;
use subflow_context::SubflowContext;

/// A DSS with a 64-bit mapping and data ACK. It has this length with or without a checksum.
const RESERVED_ON_DATA: u8 = 28;
/// A 64-bit data ACK takes 12 bytes, but then timestamps and SACK blocks go without their padding.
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
    signs: FallbackSigns,
    /// Set to end multipath operation.
    fallback: Option<Fallback>,
    failure: Option<Failure>,
    /// One for each subflow.
    contexts: Box<[SubflowContext]>,
    /// Also one for each, but apart, so that passing over them touches little memory.
    blocked: Vec<Option<Blocked>>,
    joins_opened: usize,
    joins_allowed: bool,
    handover: Handover,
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
    verified: Option<Vec<u8>>,
}

/// Whether a connection is, or was, multipath.
pub(super) enum Mode {
    Plain,
    Multipath(Box<Multipath>),
    FellBack(Fallback, Option<Box<InfiniteMapping>>),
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

    /// As [`take_multipath`](Self::take_multipath), unless a fallback is due, which it carries out.
    #[inline]
    pub(super) fn take_multipath_or_fall_back(&mut self) -> Option<Box<Multipath>> {
        let mut multipath = self.take_multipath()?;
        if !multipath.is_fallback_due(self) {
            return Some(multipath);
        }
        multipath.begin_fallback();
        self.put_back(multipath);
        None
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
        self.verified.take()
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
