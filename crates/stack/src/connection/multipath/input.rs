//! A segment arrives on one subflow: its signals and its data ACK.

use longhaul_cc::Instant;

use super::Multipath;
use super::subflow_context::Stage;
use crate::connection::Connection;
use crate::mptcp::{Capable, DataSequence, Dss, Mapping, MptcpOption};
use crate::{Failure, Flags, Header, Placement, Segment};

/// A segment that its subflow has admitted.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    pub(super) now: Instant,
    pub(super) index: usize,
    /// Its offset in the subflow.
    pub(super) seq: i64,
    pub(super) segment: &'a Segment,
    /// Its bytes, where checksums are verified.
    pub(super) payload: Option<&'a [u8]>,
}

impl Multipath {
    #[inline]
    pub(in crate::connection) fn handle_segment(
        &mut self,
        connection: &mut Connection,
        now: Instant,
        index: usize,
        segment: &Segment,
        payload: Option<&[u8]>,
    ) -> Option<Placement> {
        let header = &segment.header;
        let subflow = connection.subflows.get_mut(index)?;
        self.blocked[index] = None;
        let opening = subflow.state().is_opening();
        if opening && !self.check_handshake(subflow, index, header) {
            self.on_subflow_changed(connection, index);
            return None;
        } else if self.fallback.is_some() {
            // The segment size is still open to change.
            subflow.reserve_options(0, 0);
        }

        subflow.share_receive_window(connection.incoming.window());
        let acknowledged = subflow.acknowledged();
        let mut control =
            connection.congestion.control(now, index, &connection.config, self.acknowledged);
        let admitted = subflow.admit(&mut control, segment);
        let advanced = subflow.acknowledged() > acknowledged;
        if opening && !subflow.state().is_opening() && subflow.failure().is_none() {
            self.on_established(connection, now, index);
            self.wake_all();
        } else if header.flags.contains(Flags::RST) && !self.contexts[index].is_closed() {
            self.on_reset(connection, now, index, header);
        }

        let placement = admitted.and_then(|seq| {
            let payload = payload.filter(|_| self.checksums);
            let arrival = Arrival { now, index, seq, segment, payload };
            let mapping = self.take_options(connection, arrival, advanced);
            self.receive(connection, arrival, mapping)
        });
        self.on_subflow_changed(connection, index);
        if self.has_stale_subflow && admitted.is_some() && (advanced || segment.len == 0) {
            self.close_stale_subflows(connection, index);
        }
        placement
    }

    /// Acts on all options but the mapping, which it returns.
    #[inline]
    fn take_options(
        &mut self,
        connection: &mut Connection,
        arrival @ Arrival { now, index, segment, .. }: Arrival<'_>,
        advanced: bool,
    ) -> Option<Mapping> {
        if self.fallback.is_some() {
            return None;
        }
        if matches!(self.contexts[index].stage, Stage::Confirming | Stage::Probing) {
            self.on_ready(index);
        }
        let (header, context) = (&segment.header, &mut self.contexts[index]);
        if advanced {
            (context.stalls, context.stripped) = (0, header.mptcp.is_empty());
            context.sent.acknowledge(connection.subflows[index].acknowledged());
            // Data was acknowledged, and no DSS has ever come (RFC 8684, 3.7).
            if context.stripped && !self.confirmed && self.can_fall_back_now() {
                self.begin_fallback();
            }
        }
        self.latest = index;
        if header.mptcp.is_empty() && segment.len == 0 {
            self.on_plain_ack(connection, index);
        } else if header.window == 0 {
            // As in plain TCP, a peer may keep its window closed for ever.
            self.retrying_since = now;
        }

        let mut mapping = None;
        for option in header.mptcp.iter() {
            match option {
                MptcpOption::Dss(dss) => {
                    mapping = self.take_dss(connection, index, header, dss);
                    self.note_dss(connection, arrival);
                }
                MptcpOption::Capable(capable) => {
                    mapping = self.first_mapping(capable);
                    self.take_window(connection, index, header, 0);
                    // A client repeats its keys only while no DSS of ours has reached it.
                    if segment.len == 0 && !self.confirmed && self.can_fall_back_now() {
                        self.on_plain_ack(connection, index);
                    }
                }
                other => self.take_signal(connection, arrival, other),
            }
        }
        mapping
    }

    #[inline]
    fn take_dss(
        &mut self,
        connection: &Connection,
        index: usize,
        header: &Header,
        dss: Dss,
    ) -> Option<Mapping> {
        self.confirmed = true;
        // One that was overtaken may date from before the peer fell back.
        let context = &mut self.contexts[index];
        context.stripped = context.stripped && !connection.subflows[index].is_latest_ack(header);
        context.plain_acks = 0;
        let sent = connection.outgoing.sent + u64::from(self.fin_sent);
        let ack = dss.ack.and_then(|ack| ack.offset(self.local.origin, self.acknowledged));
        if let Some(ack) = ack.filter(|ack| *ack <= sent) {
            if ack > self.acknowledged {
                (self.acknowledged, self.retry_at, self.retries) = (ack, Instant::NEVER, 0);
            }
            self.take_window(connection, index, header, ack);
        }
        dss.mapping
    }

    /// The window counts from the data ACK beside it, and only its highest edge matters
    /// (RFC 8684, 3.3.4 and 3.3.5). The subflow keeps to its own window as well.
    #[inline]
    fn take_window(&mut self, connection: &Connection, index: usize, header: &Header, ack: u64) {
        self.peer_edge =
            self.peer_edge.max(ack + connection.subflows[index].offered_window(header));
    }

    /// The mapping that MP_CAPABLE implies for the client's first data.
    fn first_mapping(&self, capable: Capable) -> Option<Mapping> {
        Some(Mapping {
            sequence: DataSequence::Wide(self.remote.origin),
            subflow_sequence: 1,
            len: capable.len.filter(|len| *len > 0 && !self.client)?,
            fin: false,
            checksum: capable.checksum,
        })
    }

    #[cold]
    fn take_signal(
        &mut self,
        connection: &mut Connection,
        Arrival { now, index, .. }: Arrival<'_>,
        option: MptcpOption,
    ) {
        match option {
            MptcpOption::JoinAck { .. } => connection.subflows[index].request_ack(),
            MptcpOption::AddAddress { id, address, port, hmac: Some(hmac) } => {
                self.on_add_address(index, (id, address, port), hmac);
            }
            MptcpOption::RemoveAddress(ids) => self.on_remove_address(connection, now, index, ids),
            MptcpOption::Priority { backup } => self.contexts[index].backup = backup,
            MptcpOption::Fail { .. } => self.on_mp_fail(connection, index),
            MptcpOption::FastClose { key } if key == self.local.value => {
                self.fail(connection, Failure::Reset);
            }
            _ => {}
        }
    }
}
