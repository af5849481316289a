//! MP_CAPABLE and MP_JOIN (RFC 8684, 3.1 and 3.2).

use std::collections::VecDeque;

use longhaul_cc::{Instant, MAX_SUBFLOWS};
use longhaul_sack::Reassembly;

use super::fallback::FallbackSigns;
use super::handover::Handover;
use super::subflow_context::{Join, Stage, SubflowContext};
use super::{Mode, Multipath, RESERVED_ON_ACKS, RESERVED_ON_DATA};
use crate::congestion::put;
use crate::connection::Connection;
use crate::mptcp::{Capable, Key, MptcpOption, ResetReason};
use crate::subflow::Subflow;
use crate::{Fallback, Flags, Header, Setup, State, SubflowSetup};

/// After this many timeouts, something on the path may be dropping SYNs with the option.
const SYN_TIMEOUTS_BEFORE_FALLBACK: u32 = 2;

fn capable_option(header: &Header) -> Option<Capable> {
    header.mptcp.iter().find_map(|option| match option {
        MptcpOption::Capable(capable) => Some(capable),
        _ => None,
    })
}

impl Multipath {
    /// The mode of a connection that wants MPTCP: as a client, or in answer to `syn`.
    pub(in crate::connection) fn offer(
        subflow: &mut Subflow,
        setup: &Setup,
        syn: Option<&Header>,
        key: impl FnOnce() -> u64,
    ) -> Mode {
        let peer = match syn.map(capable_option) {
            None => Capable::default(),
            Some(Some(capable)) if capable.sender_key.is_none() => capable,
            Some(_) => return Mode::FellBack(Fallback::PeerDeclined, None),
        };
        subflow.reserve_options(RESERVED_ON_DATA, RESERVED_ON_ACKS);
        Mode::Multipath(Box::new(Self {
            client: syn.is_none(),
            local: Key::new(key()),
            remote: Key::default(),
            checksums: setup.config.mptcp_checksums || peer.checksums,
            confirmed: false,
            can_fall_back: true,
            signs: FallbackSigns::default(),
            fallback: None,
            failure: None,
            contexts: Box::new([SubflowContext::new(None)]),
            blocked: vec![None],
            joins_opened: 0,
            joins_allowed: false,
            handover: Handover::default(),
            has_stale_subflow: false,
            next_subflow: 0,
            acknowledged: 0,
            peer_edge: 0,
            reinjections: VecDeque::new(),
            fin_sent: false,
            fin_due: false,
            retry_at: Instant::NEVER,
            retries: 0,
            retrying_since: Instant::NEVER,
            reassembly: Reassembly::new(0),
            peer_fin: None,
            advertised: 0,
            latest: 0,
            verified: None,
        }))
    }

    /// Whether the controller wants a subflow that has not been tried yet. One that is refused is
    /// not tried again (RFC 8684, 3.9.3).
    #[inline]
    pub(in crate::connection) fn wants_subflow(&self, connection: &Connection) -> bool {
        let is_short = || self.joins_opened + 1 < connection.congestion.wanted_subflows();
        self.joins_allowed
            && self.confirmed
            && self.wants_replacement().unwrap_or_else(is_short)
            && !self.is_falling_back()
            && !self.is_finished(connection)
            && self.failure.is_none()
    }

    /// Opens a subflow: ours, or in answer to `syn`. Returns its number.
    pub(in crate::connection) fn join(
        &mut self,
        connection: &mut Connection,
        now: Instant,
        setup: &SubflowSetup,
        syn: Option<&Header>,
    ) -> Option<usize> {
        let local_nonce = setup.nonce;
        let mut context =
            SubflowContext::new(Some(Join { ours: true, local_nonce, remote_nonce: 0 }));
        if let Some(syn) = syn {
            let (backup, address_id, remote_nonce) =
                syn.mptcp.iter().find_map(|option| match option {
                    MptcpOption::JoinSyn { backup, address_id, token, nonce } => {
                        (token == self.local.token).then_some((backup, address_id, nonce))
                    }
                    _ => None,
                })?;
            (context.backup, context.address_id) = (backup, address_id);
            context.join = Some(Join { ours: false, local_nonce, remote_nonce });
        }
        let state = self.state(connection);
        if state.is_opening()
            || matches!(state, State::TimeWait | State::Closed)
            || self.is_falling_back()
        {
            return None;
        }
        let index = self.free_slot(connection)?;
        if syn.is_none() {
            self.on_join_opened();
        }

        connection.congestion.add_flow(index, &connection.config, setup.mss);
        let control = connection.congestion.control(now, index, &connection.config, 0);
        let mut subflow = Subflow::open(&control, setup, connection.incoming.window_scale(), syn);
        subflow.reserve_options(RESERVED_ON_DATA, RESERVED_ON_ACKS);
        if let Some(old) = connection.subflows.get(index) {
            subflow.inherit_counters(old);
        }
        put(&mut self.contexts, index, context);
        put(&mut connection.subflows, index, subflow);
        Some(index)
    }

    /// A new slot while there are any, and then that of a join which has closed.
    fn free_slot(&self, connection: &Connection) -> Option<usize> {
        if self.contexts.len() < MAX_SUBFLOWS {
            return Some(self.contexts.len());
        }
        let is_over = |index: &usize| {
            matches!(connection.subflows[*index].state(), State::Closed | State::TimeWait)
                && *index != self.latest
        };
        (1..self.contexts.len()).find(is_over)
    }

    /// Checks the MPTCP options of a handshake segment before its subflow sees it. Returns false to
    /// drop it.
    #[cold]
    pub(super) fn check_handshake(
        &mut self,
        subflow: &mut Subflow,
        index: usize,
        header: &Header,
    ) -> bool {
        let syn_sent = subflow.state() == State::SynSent;
        let is_syn = header.flags & (Flags::SYN | Flags::RST) == Flags::SYN;
        let has_ack = header.flags.contains(Flags::ACK);
        let completes = subflow.is_answered_by(header) && is_syn == syn_sent;
        let is_plain_repeat =
            || subflow.offset_of(header) == -1 && capable_option(header).is_none();
        let join = self.contexts[index].join;
        match join {
            None if completes => return self.complete_first(subflow, header),
            // A simultaneous open, or the peer's SYN again without the option.
            None if is_syn && !has_ack && (syn_sent || is_plain_repeat()) => {
                self.fallback = Some(Fallback::PeerDeclined);
            }
            Some(join)
                if completes
                    && (self.is_falling_back() || !self.authenticate(index, join, header)) =>
            {
                self.reset_subflow(subflow, index, ResetReason::ProtocolError);
                return false;
            }
            Some(_) if is_syn && has_ack != syn_sent => return false,
            _ => {}
        }
        true
    }

    /// The SYN-ACK or the third segment of the first subflow, which brings the peer's key.
    fn complete_first(&mut self, subflow: &mut Subflow, header: &Header) -> bool {
        let expected_echo = (!self.client).then_some(self.local.value);
        match capable_option(header) {
            Some(capable @ Capable { sender_key: Some(key), .. })
                if capable.receiver_key == expected_echo =>
            {
                self.remote = Key::new(key);
                self.checksums |= capable.checksums;
                self.joins_allowed = self.client && !capable.no_joins;
                self.peer_edge = header.window.into();
            }
            // Later data has overtaken the segments with the key, which will come again.
            None if !self.client && !header.mptcp.is_empty() && subflow.offset_of(header) > 0 => {
                return false;
            }
            _ => {
                self.fallback = Some(Fallback::PeerDeclined);
                // A client that still speaks MPTCP learns of this from an ACK without options.
                if !self.client && !header.mptcp.is_empty() {
                    subflow.request_ack();
                }
            }
        }
        true
    }

    /// Checks the peer's HMAC in the segment that would complete a join.
    fn authenticate(&mut self, index: usize, join: Join, header: &Header) -> bool {
        let (local, remote, context) = (&self.local, &self.remote, &mut self.contexts[index]);
        header.mptcp.iter().any(|option| match option {
            MptcpOption::JoinSynAck { backup, address_id, hmac, nonce } if join.ours => {
                (context.backup, context.address_id) = (backup, address_id);
                context.join = Some(Join { remote_nonce: nonce, ..join });
                hmac == remote.truncated_join_hmac(local, nonce, join.local_nonce)
            }
            MptcpOption::JoinAck { hmac } if !join.ours => {
                let expected = remote.join_hmac(local, join.remote_nonce, join.local_nonce);
                // No early exit, so that the time taken does not tell how much was right.
                hmac.iter().zip(expected).fold(0, |differ, (got, want)| differ | (got ^ want)) == 0
            }
            _ => false,
        })
    }

    /// The subflow's own handshake has completed.
    pub(super) fn on_established(
        &mut self,
        connection: &mut Connection,
        now: Instant,
        index: usize,
    ) {
        let context = &mut self.contexts[index];
        self.can_fall_back &= context.join.is_none();
        connection.congestion.flows[index].active = false;
        if context.join.is_some_and(|join| join.ours) {
            context.stage = Stage::Confirming;
            context.retry_at = now + connection.subflows[index].backed_off_rto(0);
        } else {
            self.on_ready(index);
        }
    }

    /// The option for a SYN or SYN-ACK; none after a fallback. Every subflow of ours uses the
    /// connection's first address, whose id is 0.
    pub(super) fn syn_option(&mut self, subflow: &Subflow, index: usize) -> Option<MptcpOption> {
        let capable = Capable { checksums: self.checksums, ..Capable::default() };
        Some(match self.contexts[index].join {
            None if !self.client => {
                MptcpOption::Capable(Capable { sender_key: Some(self.local.value), ..capable })
            }
            None if subflow.handshake_timeouts() >= SYN_TIMEOUTS_BEFORE_FALLBACK => {
                self.fallback = Some(Fallback::Unanswered);
                return None;
            }
            None => MptcpOption::Capable(capable),
            Some(Join { ours: true, local_nonce: nonce, .. }) => MptcpOption::JoinSyn {
                backup: false,
                address_id: 0,
                token: self.remote.token,
                nonce,
            },
            Some(Join { local_nonce: nonce, remote_nonce, .. }) => {
                let hmac = self.local.truncated_join_hmac(&self.remote, nonce, remote_nonce);
                MptcpOption::JoinSynAck { backup: false, address_id: 0, hmac, nonce }
            }
        })
    }

    /// Both keys, which a client repeats until it knows that they have arrived.
    #[inline]
    pub(super) fn unconfirmed_keys(&self) -> Option<Capable> {
        (self.client && !self.confirmed).then(|| Capable {
            checksums: self.checksums,
            sender_key: Some(self.local.value),
            receiver_key: Some(self.remote.value),
            ..Capable::default()
        })
    }

    /// The third segment of our join, while it is not acknowledged.
    #[inline]
    pub(super) fn unconfirmed_join(&self, index: usize) -> Option<MptcpOption> {
        let context = &self.contexts[index];
        let join = context.join.filter(|_| context.stage == Stage::Confirming)?;
        let hmac = self.local.join_hmac(&self.remote, join.local_nonce, join.remote_nonce);
        Some(MptcpOption::JoinAck { hmac })
    }
}
