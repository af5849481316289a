//! From a subflow's offsets to the stream's: mappings, checksums and DATA_FIN (RFC 8684, 3.3).

use std::ops::Range;

use super::Multipath;
use super::input::Arrival;
use super::received_mappings::{ReceivedMapping, Refusal};
use crate::checksum::Sum;
use crate::connection::Connection;
use crate::mptcp::{self, Mapping, MptcpOption, ResetReason};
use crate::{Flags, Placement, Segment, State};

/// Incomplete mappings of a subflow, and out-of-order ranges of the stream, that are allowed
/// beyond one for each KiB of window.
const SPARE_ENTRIES: u64 = 256;

fn entry_limit(connection: &Connection) -> usize {
    (SPARE_ENTRIES + connection.incoming.window() / 1024) as usize
}

/// Why a segment's payload is not taken.
enum ReceiveError {
    /// The sender will repeat it.
    Dropped,
    /// The subflow cannot be trusted any more.
    Broken(ResetReason),
    /// This mapping's data was altered on the way.
    Corrupt(ReceivedMapping),
    /// The peer has fallen back to plain TCP.
    Plain,
}

impl Multipath {
    #[inline]
    pub(super) fn receive(
        &mut self,
        connection: &mut Connection,
        arrival: Arrival<'_>,
        mapping: Option<Mapping>,
    ) -> Option<Placement> {
        let index = arrival.index;
        if connection.subflows[index].state() == State::Closed {
            return None;
        }
        let outcome = match self.fallback {
            None => self.receive_mapped(connection, arrival, mapping),
            Some(_) => Err(ReceiveError::Plain),
        };
        let subflow = &mut connection.subflows[index];
        match outcome {
            Ok(placement) => {
                connection.incoming.received = self.reassembly.next();
                return placement;
            }
            Err(ReceiveError::Dropped) => subflow.request_ack(),
            Err(ReceiveError::Broken(reason)) => self.reset_subflow(subflow, index, reason),
            Err(ReceiveError::Corrupt(mapping)) => {
                self.reset_subflow(subflow, index, ResetReason::Middlebox);
                let sequence = self.remote.origin.wrapping_add(mapping.stream_start);
                MptcpOption::Fail { sequence }
                    .encode(self.contexts[index].signal.get_or_insert_default());
            }
            Err(ReceiveError::Plain) => {
                self.begin_fallback();
                let placement = take_on_subflow(connection, arrival, arrival.segment.len);
                connection.incoming.received = connection.subflows[index].received();
                return placement;
            }
        }
        None
    }

    #[inline]
    fn receive_mapped(
        &mut self,
        connection: &mut Connection,
        arrival: Arrival<'_>,
        carried: Option<Mapping>,
    ) -> Result<Option<Placement>, ReceiveError> {
        let Arrival { index, seq, segment, .. } = arrival;
        let new = connection.subflows[index].acceptable_part(seq, segment.len);
        let carried = match carried {
            Some(mapping) => self.take_mapping(connection, arrival, mapping, &new)?,
            None => None,
        };
        if new.is_empty() {
            if segment.header.flags.contains(Flags::FIN) && segment.header.mptcp.is_empty() {
                self.check_bare_fin(seq)?;
            }
            take_on_subflow(connection, arrival, segment.len);
            return Ok(None);
        }

        let mapping = carried
            .filter(|mapping| mapping.subflow_range().contains(&new.start))
            .or_else(|| self.contexts[index].received.overlapping(new.start..new.start + 1));
        let (mapping, payload) = match mapping {
            Some(mapping) => (mapping, arrival.payload),
            None if connection.subflows[index].has_received(new.clone()) => {
                take_on_subflow(connection, arrival, segment.len);
                return Ok(None);
            }
            None => (self.map_unmapped(connection, index, new.clone())?, None),
        };
        // The rest is left for the sender to repeat, under the next mapping or a wider window.
        let edge = connection.incoming.received + connection.incoming.window();
        let room = edge.saturating_sub(mapping.stream_offset(new.start));
        let taken = new.start..new.end.min(mapping.subflow_range().end).min(new.start + room);
        if taken.is_empty() {
            return Err(ReceiveError::Dropped);
        }
        let placement = match payload {
            Some(payload) => self.stage(connection, arrival, &mapping, taken, payload)?,
            None => self.place(connection, arrival, &mapping, taken)?,
        };
        self.contexts[index].received.prune(connection.subflows[index].received());
        Ok(placement)
    }

    /// Checks a mapping and remembers it, unless the segment's `new` bytes are all that it covers.
    #[inline]
    fn take_mapping(
        &mut self,
        connection: &mut Connection,
        Arrival { index, seq, segment, payload, .. }: Arrival<'_>,
        wire: Mapping,
        new: &Range<u64>,
    ) -> Result<Option<ReceivedMapping>, ReceiveError> {
        const INVALID: ReceiveError = ReceiveError::Broken(ResetReason::ProtocolError);
        let stream_start = wire.sequence.offset(self.remote.origin, self.reassembly.next());
        let near = seq.max(0) as u64;
        let distance = wire.subflow_sequence.wrapping_sub(1).wrapping_sub(near as u32) as i32;
        let subflow_start = near.checked_add_signed(distance.into());
        if wire.len == 0 {
            let same = stream_start == subflow_start || wire.subflow_sequence == 0;
            // A FIN takes the place of a DATA_FIN that the peer sent before it fell back. An end
            // that has been reported cannot be taken back meanwhile, so it needs that FIN at once.
            let has_fin = segment.header.flags.contains(Flags::FIN)
                && self.peer_fin == u64::try_from(seq + i64::from(segment.len)).ok();
            if !same || !self.can_fall_back {
                return Err(INVALID);
            } else if self.is_receive_finished() && !has_fin {
                return Err(ReceiveError::Dropped);
            }
            return self.on_peer_fallback().map(|()| None);
        }
        let Some(stream_start) = stream_start.filter(|_| wire.checksum.is_some() == self.checksums)
        else {
            return Err(INVALID);
        };
        let len = wire.len - u16::from(wire.fin);
        if len == 0 {
            let sum = || self.header_sum(stream_start, wire.subflow_sequence, 1, wire.checksum);
            // A middlebox that alters data may have made the stream longer than its sender knows.
            let is_shifted = self.has_altered_data() && stream_start as i64 != seq;
            if is_shifted || (payload.is_some() && !sum().is_valid()) {
                return Err(ReceiveError::Dropped);
            }
            self.take_fin(connection, index, stream_start);
            return Ok(None);
        }

        let subflow_start = subflow_start.ok_or(INVALID)?;
        let (fin, checksum) = (wire.fin, wire.checksum);
        let mapping = ReceivedMapping { subflow_start, stream_start, len, fin, checksum };
        if self.peer_fin.is_some_and(|fin| mapping.stream_end() > fin) {
            return Err(INVALID);
        }
        self.can_fall_back &= stream_start == subflow_start;
        if self.signs.peer_is_plain {
            // Some of its data may have been placed without it.
            return if self.can_fall_back { Ok(None) } else { Err(INVALID) };
        }
        let (subflow, range) = (&connection.subflows[index], mapping.subflow_range());
        let pending = &mut self.contexts[index].received;
        let self_contained = range == *new && payload.is_none() && pending.is_empty();
        let wanted = !subflow.acceptable_part(subflow_start as i64, len.into()).is_empty();
        if !self_contained && wanted && !subflow.has_received(range) {
            let limit = entry_limit(connection);
            pending.insert(mapping, subflow.received(), limit).map_err(
                |refusal| match refusal {
                    Refusal::Contradiction => INVALID,
                    Refusal::Full => ReceiveError::Dropped,
                },
            )?;
        }
        if fin && payload.is_none() {
            self.take_fin(connection, index, mapping.stream_end());
        }
        Ok(Some(mapping))
    }

    /// Follows at once, unless data that the subflow has acknowledged still waits for its checksum.
    #[cold]
    fn on_peer_fallback(&mut self) -> Result<(), ReceiveError> {
        self.signs.peer_is_plain = true;
        if self.is_one_stream() { Err(ReceiveError::Plain) } else { Ok(()) }
    }

    /// A FIN at `seq` without options ends the stream if the peer has fallen back; otherwise only a
    /// DATA_FIN does.
    #[cold]
    fn check_bare_fin(&self, seq: i64) -> Result<(), ReceiveError> {
        let is_the_end = self.peer_fin.is_none_or(|fin| fin as i64 == seq);
        let is_plain = is_the_end && self.may_have_fallen_back() && self.is_one_stream();
        if is_plain { Err(ReceiveError::Plain) } else { Ok(()) }
    }

    /// Data without a mapping is taken only from a peer that has fallen back (RFC 8684, 3.7).
    #[cold]
    fn map_unmapped(
        &mut self,
        connection: &Connection,
        index: usize,
        mut new: Range<u64>,
    ) -> Result<ReceivedMapping, ReceiveError> {
        if new.start > connection.subflows[index].received() && !self.signs.peer_is_plain {
            // Its mapping may be on a segment that is missing.
            return Err(ReceiveError::Dropped);
        } else if !self.may_have_fallen_back() || self.is_receive_finished() {
            return Err(ReceiveError::Broken(ResetReason::Middlebox));
        }
        self.on_peer_fallback()?;
        while let Some(later) = self.contexts[index].received.overlapping(new.clone()) {
            new.end = later.subflow_start;
        }
        let (start, len) = (new.start, (new.end - new.start) as u16);
        Ok(ReceivedMapping {
            subflow_start: start,
            stream_start: start,
            len,
            fin: false,
            checksum: None,
        })
    }

    /// Puts the subflow's bytes `taken` straight into the stream, in order on the subflow or not.
    #[inline]
    fn place(
        &mut self,
        connection: &mut Connection,
        arrival: Arrival<'_>,
        mapping: &ReceivedMapping,
        taken: Range<u64>,
    ) -> Result<Option<Placement>, ReceiveError> {
        let stream = mapping.stream_offset(taken.start)..mapping.stream_offset(taken.end);
        let skip = (taken.start as i64 - arrival.seq) as u32;
        // The stream goes first: what the subflow acknowledges is not sent again.
        let placement = self.insert(stream, skip, entry_limit(connection))?;
        take_on_subflow(connection, arrival, (taken.end as i64 - arrival.seq) as u32);
        let (pending, subflow) =
            (&mut self.contexts[arrival.index].received, &connection.subflows[arrival.index]);
        self.can_fall_back = self.can_fall_back && subflow.has_received(taken);
        if !pending.is_empty() && subflow.has_received(mapping.subflow_range()) {
            pending.complete(mapping);
        }
        Ok(placement)
    }

    /// Holds the bytes back until their mapping is whole and has passed its checksum. The
    /// placement is then of [`Multipath::take_verified`], not of the segment's payload.
    fn stage(
        &mut self,
        connection: &mut Connection,
        arrival: Arrival<'_>,
        mapping: &ReceivedMapping,
        taken: Range<u64>,
        payload: &[u8],
    ) -> Result<Option<Placement>, ReceiveError> {
        let position = |offset: u64| (offset as i64 - arrival.seq) as usize;
        let bytes = &payload[position(taken.start)..position(taken.end)];
        // The next mapping in order always finds room, or its subflow would never move again.
        let is_next = mapping.subflow_start <= connection.subflows[arrival.index].received();
        let cost = self.contexts[arrival.index].received.cost_of_staging(mapping);
        if !is_next && cost > 0 && self.staged_len() + cost > connection.incoming.cap {
            return Err(ReceiveError::Dropped);
        }
        let pending = &mut self.contexts[arrival.index].received;
        pending.stage(mapping, taken.start, bytes);
        take_on_subflow(connection, arrival, position(taken.end) as u32);
        let whole = connection.subflows[arrival.index].has_received(mapping.subflow_range());
        let Some(staged) = whole.then(|| pending.complete(mapping)).flatten() else {
            return Ok(None);
        };

        let subflow_sequence = (mapping.subflow_start as u32).wrapping_add(1);
        let len = mapping.len + u16::from(mapping.fin);
        let header = self.header_sum(mapping.stream_start, subflow_sequence, len, mapping.checksum);
        let sum = header + Sum::of(&staged);
        let edge = connection.incoming.received + connection.incoming.window();
        let is_altered = !sum.is_valid();
        // The only subflow can go on as plain TCP, which delivers whatever arrives (RFC 8684, 3.7).
        if (is_altered && (!self.can_fall_back || self.peer_fin.is_some()))
            || staged.len() != usize::from(mapping.len)
            || mapping.stream_start > edge
        {
            return Err(ReceiveError::Corrupt(*mapping));
        }
        self.verified = Some(staged);
        let taken_before = self.reassembly.next() + self.reassembly.held();
        // If this is refused, the missing data ACK has it sent again.
        let stream = mapping.stream_start..mapping.stream_end();
        let inserted = self.insert(stream, 0, entry_limit(connection));
        self.can_fall_back &= inserted.is_ok();
        let placement = inserted?;
        if is_altered {
            // Where it overlaps another mapping, its bytes were never staged.
            if self.reassembly.next() + self.reassembly.held()
                != taken_before + u64::from(mapping.len)
            {
                return Err(ReceiveError::Corrupt(*mapping));
            }
            self.report_altered_data(mapping.stream_start);
        } else if mapping.fin {
            self.take_fin(connection, arrival.index, mapping.stream_end());
        }
        Ok(placement)
    }

    /// Forgets the stream's out-of-order data. A subflow may have acknowledged it, but the sender
    /// keeps it until the data ACK, and sends it again for want of one (RFC 8684, 3.3.6).
    pub(in crate::connection) fn renege(&mut self, connection: &Connection) {
        self.reassembly.renege();
        // A mapping that is partly acknowledged on its subflow could never be completed again.
        for (context, subflow) in self.contexts.iter_mut().zip(&connection.subflows) {
            context.received.unstage_from(subflow.received());
        }
    }

    /// The memory of the bytes that wait for their checksums.
    pub(in crate::connection) fn staged_len(&self) -> u64 {
        self.contexts.iter().map(|context| context.received.staged_len()).sum()
    }

    /// A mapping's pseudo-header and checksum, to which its data must add up.
    fn header_sum(
        &self,
        offset: u64,
        subflow_sequence: u32,
        len: u16,
        checksum: Option<[u8; 2]>,
    ) -> Sum {
        mptcp::pseudo_header(self.remote.origin.wrapping_add(offset), subflow_sequence, len)
            + Sum::of(&checksum.unwrap_or_default())
    }

    /// Records `range` of the stream, whose bytes start `skip` into their buffer.
    #[inline]
    fn insert(
        &mut self,
        range: Range<u64>,
        skip: u32,
        limit: usize,
    ) -> Result<Option<Placement>, ReceiveError> {
        let (offset, end) = (range.start.max(self.reassembly.next()), range.end);
        if self.peer_fin.is_some_and(|fin| end > fin) {
            return Err(ReceiveError::Broken(ResetReason::ProtocolError));
        }
        self.reassembly.set_range_limit(limit);
        let inserted = self.reassembly.insert(range.clone());
        if inserted.refused {
            return Err(ReceiveError::Dropped);
        }
        Ok((inserted.new_bytes > 0).then(|| Placement {
            skip: skip + (offset - range.start) as u32,
            len: (end - offset) as u32,
            offset,
        }))
    }

    /// Takes a DATA_FIN at `offset`, unless that contradicts the data or lies beyond the window.
    fn take_fin(&mut self, connection: &mut Connection, index: usize, offset: u64) {
        connection.subflows[index].request_ack();
        let highest = self.reassembly.highest().max(self.reassembly.next());
        let edge = connection.incoming.received + connection.incoming.window();
        if self.peer_fin.is_none() && (highest..=edge).contains(&offset) {
            self.peer_fin = Some(offset);
        }
    }
}

/// Gives the subflow the first `len` bytes of the segment.
#[inline]
fn take_on_subflow(
    connection: &mut Connection,
    arrival: Arrival<'_>,
    len: u32,
) -> Option<Placement> {
    let Arrival { now, index, seq, segment, .. } = arrival;
    let mut control = connection.congestion.control(now, index, &connection.config, 0);
    let subflow = &mut connection.subflows[index];
    if len == segment.len {
        return subflow.take_payload(&mut control, seq, segment);
    }
    let mut front = Segment { len, ..*segment };
    front.header.flags -= Flags::FIN;
    subflow.request_ack();
    subflow.take_payload(&mut control, seq, &front)
}
