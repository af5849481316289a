//! A server that gets real bytes under hand-made mappings, which is what checksums need.

use std::ops::Range;
use std::sync::Arc;

use longhaul_cc::Instant;

use crate::checksum::Sum;
use crate::mptcp::{Capable, DataSequence, Dss, Key, Mapping, MptcpOption, pseudo_header};
use crate::{Config, Connection, Failure, Fallback, Flags, Header, MptcpStatus, Segment, Setup};

const CLIENT_KEY: u64 = 0x0102_0304_0506_0708;
const NOW: Instant = Instant::ZERO;

fn bytes(range: Range<u64>) -> Vec<u8> {
    range.map(|offset| (offset % 251) as u8 + 1).collect()
}

fn has_mp_fail(header: &Header, offset: u64) -> bool {
    let sequence = Key::new(CLIENT_KEY).origin.wrapping_add(offset);
    header.mptcp.iter().any(|option| option == MptcpOption::Fail { sequence })
}

struct Server {
    connection: Connection,
    /// What the client's MP_CAPABLE says.
    keys: Capable,
    /// The client's acknowledgment number.
    ack: u32,
    stream: Vec<u8>,
}

impl Server {
    fn established(checksums: bool) -> Self {
        Self::with_budget(checksums, u64::MAX)
    }

    fn with_budget(checksums: bool, budget: u64) -> Self {
        let config = Config { mptcp: true, receive_buffer: Some(60_000), ..Config::default() };
        let setup = Setup { budget, ..Setup::new(Arc::new(config), 1460, 1) };
        let offer = Capable { checksums, ..Capable::default() };
        let keys =
            Capable { sender_key: Some(CLIENT_KEY), receiver_key: Some(setup.secret), ..offer };
        let mptcp = MptcpOption::Capable(offer).into();
        let syn = Header { flags: Flags::SYN, window: u16::MAX, mptcp, ..Header::default() };
        let ack = setup.initial_sequence.wrapping_add(1);
        let connection = Connection::accept(NOW, setup, &syn);
        let mut server = Self { connection, keys, ack, stream: vec![0; 60_000] };
        server.transmit();
        server.receive(0..0, Some(MptcpOption::Capable(keys)));
        server
    }

    fn transmit(&mut self) -> Vec<Header> {
        std::iter::from_fn(|| Some(self.connection.poll_transmit(NOW, 64)?.header)).collect()
    }

    /// Maps `range` of the subflow to the same range of the stream.
    fn mapping(&self, range: Range<u64>, fin: bool) -> Mapping {
        let sequence = Key::new(CLIENT_KEY).origin.wrapping_add(range.start);
        let subflow_sequence = if range.is_empty() { 0 } else { range.start as u32 + 1 };
        let len = (range.end - range.start) as u16 + u16::from(fin);
        let sum = pseudo_header(sequence, subflow_sequence, len) + Sum::of(&bytes(range));
        let checksum = self.keys.checksums.then(|| sum.field());
        Mapping { sequence: DataSequence::Wide(sequence), subflow_sequence, len, fin, checksum }
    }

    /// The mapping of `range`, with the checksum of other data.
    fn altered(&self, range: Range<u64>) -> Mapping {
        Mapping { checksum: Some([0x12, 0x34]), ..self.mapping(range, false) }
    }

    fn infinite(&self, offset: u64) -> Mapping {
        Mapping { len: 0, checksum: Some([0; 2]), ..self.mapping(offset..offset + 1, false) }
    }

    fn receive_mapped(&mut self, range: Range<u64>, mapping: Mapping) -> Vec<Header> {
        self.receive(range, Some(MptcpOption::Dss(Dss { ack: None, mapping: Some(mapping) })))
    }

    /// Checks that all that is delivered is right, and returns the answers.
    fn receive(&mut self, range: Range<u64>, option: Option<MptcpOption>) -> Vec<Header> {
        let header = Header {
            seq: range.start as u32 + 1,
            ack: self.ack,
            flags: Flags::ACK,
            window: u16::MAX,
            mptcp: option.map(Into::into).unwrap_or_default(),
            ..Header::default()
        };
        let payload = bytes(range);
        let segment = Segment::new(header, payload.len() as u32);
        let placement = match self.connection.multipath() {
            Some(_) => self.connection.handle_checked_segment(NOW, 0, &segment, &payload),
            None => self.connection.handle_segment(NOW, 0, &segment),
        };
        if let Some(placement) = placement {
            let verified = self.connection.take_verified();
            let source = &verified.as_deref().unwrap_or(&payload)[placement.skip as usize..];
            let len = placement.len as usize;
            self.stream[placement.offset as usize..][..len].copy_from_slice(&source[..len]);
        }
        let received = self.connection.received();
        assert!(self.stream[..received as usize] == bytes(0..received), "wrong bytes");
        self.transmit()
    }

    fn pending_mappings(&self) -> usize {
        self.connection.multipath().unwrap().contexts[0].received.len()
    }
}

#[test]
fn nothing_is_delivered_until_its_whole_mapping_has_passed() {
    let mut server = Server::established(true);
    let mapping = server.mapping(0..1501, false);
    for (range, received) in [(1000..1501, 0), (0..499, 0), (499..1000, 1501)] {
        server.receive_mapped(range, mapping);
        assert_eq!(server.connection.received(), received);
    }
}

/// RFC 8684, 3.7.
#[test]
fn a_wrong_checksum_out_of_step_with_the_stream_delivers_nothing_and_resets_with_mp_fail() {
    let mut server = Server::established(true);
    let mapping = Mapping { subflow_sequence: 1, ..server.mapping(500..1000, false) };
    let answers = server.receive_mapped(0..500, mapping);
    assert!(answers[0].flags.contains(Flags::RST) && has_mp_fail(&answers[0], 500));
    assert_eq!(server.connection.received(), 0);
    assert_eq!(server.connection.failure(), Some(Failure::Interference));
}

#[test]
fn a_wrong_checksum_on_the_only_subflow_brings_mp_fail_and_then_plain_tcp() {
    let mut server = Server::established(true);
    server.receive_mapped(0..500, server.mapping(0..500, false));
    let answers = server.receive_mapped(500..1000, server.altered(500..1000));
    assert!(answers[0].flags == Flags::ACK && has_mp_fail(&answers[0], 500));
    let ack = Some(DataSequence::Wide(Key::new(CLIENT_KEY).origin.wrapping_add(1000)));
    assert!(answers[0].mptcp.iter().any(|it| it == MptcpOption::Dss(Dss { ack, mapping: None })));
    server.receive_mapped(1000..1500, server.infinite(1000));
    server.receive(1500..2000, None);
    assert_eq!(server.connection.received(), 2000);
    assert_eq!(server.connection.info().mptcp, MptcpStatus::FellBack(Fallback::DataAltered));
}

#[test]
fn altered_data_is_reported_at_once_and_mp_fail_is_repeated_until_it_is_answered() {
    let mut server = Server::established(true);
    server.receive_mapped(0..500, server.altered(0..500));
    assert_eq!(server.connection.info().mptcp, MptcpStatus::FellBack(Fallback::DataAltered));
    let data_fin = server.mapping(500..500, true);
    assert!(has_mp_fail(&server.receive_mapped(500..500, data_fin)[0], 0));
    server.receive(500..500, Some(MptcpOption::Fail { sequence: 0 }));
    assert!(!has_mp_fail(&server.receive_mapped(500..500, data_fin)[0], 0));
}

#[test]
fn an_infinite_mapping_waits_for_the_gaps_in_earlier_mappings() {
    let mut server = Server::established(true);
    server.receive_mapped(0..500, server.altered(0..500));
    server.receive_mapped(1500..2000, server.altered(1000..2000));
    server.receive_mapped(2000..2500, server.infinite(2000));
    assert!(server.connection.multipath().is_some());
    for (range, received) in [(500..1500, 1000), (1000..1500, 2500), (2500..3000, 3000)] {
        server.receive(range, None);
        assert_eq!(server.connection.received(), received);
    }
    assert_eq!(server.connection.info().mptcp, MptcpStatus::FellBack(Fallback::DataAltered));
}

#[test]
fn a_failed_mapping_that_overlaps_another_delivers_nothing() {
    let mut server = Server::established(true);
    server.receive_mapped(500..1000, server.mapping(500..1000, false));
    server.receive_mapped(0..500, server.mapping(0..1000, false));
    assert_eq!(server.connection.received(), 0);
    assert_eq!(server.connection.failure(), Some(Failure::Interference));
}

#[test]
fn a_data_fin_does_not_cut_short_a_stream_that_a_middlebox_has_made_longer() {
    let mut server = Server::established(true);
    server.receive_mapped(0..510, server.altered(0..500));
    server.receive_mapped(510..510, server.mapping(500..500, true));
    assert!(!server.connection.is_receive_finished());
    server.receive_mapped(0..510, server.altered(0..500));
    assert_eq!(server.connection.received(), 510);
}

#[test]
fn a_data_fin_with_a_wrong_checksum_does_not_cut_the_stream_short() {
    let mut server = Server::established(true);
    let checksum = server.mapping(500..500, true).checksum;
    server.receive_mapped(0..0, Mapping { checksum, ..server.mapping(0..0, true) });
    assert!(!server.connection.is_receive_finished());
    server.receive_mapped(0..500, server.mapping(0..500, false));
    server.receive_mapped(500..500, server.mapping(500..500, true));
    assert!(server.connection.is_receive_finished());
}

/// Linux does this when it retransmits its last data after the application has closed.
#[test]
fn a_retransmission_may_add_a_data_fin_to_its_mapping() {
    for checksums in [false, true] {
        let mut server = Server::established(checksums);
        server.receive_mapped(0..500, server.mapping(0..1000, false));
        server.receive_mapped(500..1000, server.mapping(0..1000, true));
        assert_eq!((server.connection.received(), server.connection.failure()), (1000, None));
        assert!(server.connection.is_receive_finished());
    }
}

#[test]
fn a_fallback_does_not_pass_over_bytes_that_wait_for_their_checksum() {
    let mut server = Server::established(true);
    server.connection.write(100);
    server.transmit();
    let checksum = server.mapping(0..1000, false).checksum;
    let first = Capable { len: Some(1000), checksum, ..server.keys };
    server.receive(0..500, Some(MptcpOption::Capable(first)));
    server.ack = server.ack.wrapping_add(100);
    server.receive(500..1000, None);
    server.receive(1000..1500, None);
    assert_eq!(server.connection.received(), 1500);
    assert!(matches!(server.connection.info().mptcp, MptcpStatus::FellBack(_)));
}

#[test]
fn a_shorter_mapping_of_data_that_has_arrived_leaves_the_longer_one_alone() {
    for checksums in [false, true] {
        let mut server = Server::established(checksums);
        server.receive_mapped(500..1000, server.mapping(500..1500, false));
        server.receive_mapped(500..1000, server.mapping(500..1000, false));
        server.receive_mapped(0..500, server.mapping(0..500, false));
        server.receive(1000..1500, None);
        assert_eq!(server.connection.received(), 1500);
    }
}

#[test]
fn mappings_that_split_others_keep_to_the_limit() {
    let inside = |step: u64| 2 * step + 2..2 * step + 3;
    let ever_shorter = |step: u64| 0..50_000 - step;
    for range in [inside, ever_shorter] {
        let mut server = Server::established(false);
        server.receive_mapped(0..0, server.mapping(0..50_001, false));
        let first = server.mapping(0..1, false);
        for Range { start, end } in (0..2000).map(range) {
            let mapping = server.mapping(start..start + 1, false);
            server.receive_mapped(0..0, Mapping { len: (end - start) as u16, ..mapping });
        }
        assert!(server.pending_mappings() < 400, "{}", server.pending_mappings());
        server.receive_mapped(0..1, first);
        assert_eq!(server.connection.received(), 1);
    }
}

#[test]
fn bytes_that_wait_for_their_checksum_are_counted() {
    let mut server = Server::established(true);
    let mapping = server.mapping(0..20_000, false);
    server.receive_mapped(0..1, mapping);
    assert_eq!(server.connection.staged_len(), 20_000);
    server.receive_mapped(1..20_000, mapping);
    assert_eq!((server.connection.received(), server.connection.staged_len()), (20_000, 0));
}

#[test]
fn an_empty_budget_holds_back_the_next_mapping_and_none_beyond_it() {
    let mut server = Server::with_budget(true, 0);
    let [next, later] = [0..1_000, 1_000..41_000].map(|range| server.mapping(range, false));
    server.receive_mapped(1_000..1_001, later);
    assert_eq!(server.connection.staged_len(), 0);
    server.receive_mapped(0..1_000, next);
    assert_eq!(server.connection.received(), 1_000);
}
