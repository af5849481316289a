//! Mappings, the shared window and other signals (RFC 8684, 3.3 and 3.4).

use std::collections::HashSet;

use longhaul_stack::{Codepoint, Failure, Flags, Span};

use crate::network::*;

/// Where the last byte of the data sequence number is in our DSS on data.
const SEQUENCE_LOW_BYTE: usize = 19;

fn has_mapping(packet: &Packet) -> bool {
    packet.subtype() == Some(DSS) && packet.segment.len > 0
}

/// Whether this is the first time that the packet's mapping is seen.
fn opens_mapping(seen: &mut HashSet<Vec<u8>>, packet: &Packet) -> bool {
    seen.insert(packet.option()[20..].iter().copied().chain([packet.port as u8]).collect())
}

#[test]
fn a_mapping_on_the_first_segment_of_a_burst_serves_the_rest() {
    let mut seen = HashSet::new();
    let mut network = Network::upload(3, 2_000_000).through(|packet| {
        if has_mapping(packet) && !opens_mapping(&mut seen, packet) {
            packet.strip();
        }
        true
    });
    network.complete();
    assert_eq!(network.info(CLIENT).counters.retransmits, 0);
}

#[test]
fn narrow_sequence_numbers_are_understood() {
    let mut network = Network::upload(3, 2_000_000).through(|packet| {
        if has_mapping(packet) {
            packet.edit_option(|bytes| {
                bytes[3] &= !0x08;
                bytes.drain(12..16);
            });
        }
        true
    });
    network.complete();
}

#[test]
fn a_retransmission_repeats_its_mapping() {
    let mut count = 0;
    let mut network = Network::upload(2, 1_000_000).through(|packet| {
        count += u32::from(packet.segment.len > 0);
        packet.segment.len == 0 || count != 100
    });
    network.complete();
    let data: Vec<_> = network.sent(CLIENT).filter(|packet| packet.segment.len > 0).collect();
    let again = data[100..].iter().find(|packet| packet.offset == data[99].offset).unwrap();
    assert_eq!((again.port, &again.option()[12..]), (data[99].port, &data[99].option()[12..]));
}

#[test]
fn a_contradictory_mapping_resets_its_subflow_and_delivers_nothing() {
    let mut seen = HashSet::new();
    let mut network = Network::upload(2, 2_000_000).through(|packet| {
        if packet.port == 1 && has_mapping(packet) && !opens_mapping(&mut seen, packet) {
            packet.edit_option(|bytes| bytes[SEQUENCE_LOW_BYTE] ^= 1);
        }
        true
    });
    network.complete();
    let reset = network.log.iter().find(|packet| packet.has(Flags::RST)).unwrap();
    assert_eq!((reset.from, reset.port), (SERVER, 1));
}

#[test]
fn a_checksum_that_was_not_negotiated_is_an_error() {
    let mut network = Network::upload(1, 500_000).through(|packet| {
        if has_mapping(packet) {
            packet.edit_option(|bytes| bytes.extend([0, 0]));
        }
        true
    });
    network.run();
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Interference));
}

#[test]
fn all_subflows_together_keep_to_one_window_and_resume_when_it_opens() {
    let mut server = config("reno");
    server.receive_buffer = Some(300_000);
    let mut network = Network::new([config("reno(subflows=4)"), server], [5_000_000, 0], 1);
    network.ends[SERVER].reads = false;
    network.run_for(Span::from_secs(30));
    assert!((298_000..=300_000).contains(&network.connection(CLIENT).sent()));
    assert_eq!(network.info(CLIENT).counters.retransmits, 0);

    network.ends[SERVER].reads = true;
    network.run_for(Span::from_millis(50));
    assert!(network.connection(CLIENT).sent() > 300_000);
    network.complete();
}

#[test]
fn a_data_ack_of_unsent_data_frees_nothing() {
    let mut network = Network::upload(1, 200_000).through(|packet| {
        if packet.from == SERVER
            && packet.subtype() == Some(DSS)
            && packet.sent_at.as_secs_f64() < 0.06
        {
            packet.edit_option(|bytes| bytes[4] = bytes[4].wrapping_add(1));
        }
        true
    });
    network.run_for(Span::from_millis(60));
    assert_eq!(network.connection(CLIENT).acknowledged(), 0);
    network.complete();
}

#[test]
fn unknown_options_and_forged_announcements_do_no_harm() {
    let add_address = [[0x30, 1, 192, 0, 2, 2].as_slice(), &[0xaa; 8]].concat();
    let wrong_fast_close = [0x70, 0, 1, 2, 3, 4, 5, 6, 7, 8];
    // Without SACK, three duplicate ACKs would bring a retransmission (RFC 8684, 3.4.1).
    let mut client = config("reno(subflows=2)");
    client.sack = false;
    for value in [&add_address[..], &[0x40, 9], &[0xf0, 1, 2], &wrong_fast_close] {
        let mut network = Network::new([client.clone(), config("reno")], [2_000_000, 0], 1);
        network.run_for(Span::from_millis(110));
        let mut forged = *network.sent(SERVER).last().unwrap();
        forged.set_option(value);
        (0..5).for_each(|_| network.send(forged));
        network.complete();
        assert_eq!(network.info(CLIENT).counters.retransmits, 0);
        assert!(network.sent(CLIENT).all(|packet| packet.subtype() != Some(3)));
    }
}

/// DCTCP acknowledges the data before a change of mark by itself, but under the latest data ACK.
#[test]
fn a_change_of_mark_offers_no_more_than_the_window() {
    let mut server = config("dctcp");
    server.receive_buffer = Some(20_000);
    let mut count = 0;
    let mut network = Network::new([config("dctcp"), server], [100_000, 0], 1).through(|packet| {
        count += u32::from(packet.from == CLIENT && packet.segment.len > 0);
        if packet.from == CLIENT && packet.segment.len > 0 && count % 3 == 0 {
            packet.segment.header.ecn = Codepoint::Ce;
        }
        true
    });
    network.ends[SERVER].reads = false;
    network.run_for(Span::from_secs(10));
    assert!((18_000..=20_000).contains(&network.connection(CLIENT).sent()));
}

/// RFC 8684, 3.3.5.
#[test]
fn a_subflow_keeps_to_a_window_that_a_middlebox_has_lowered() {
    let mut server = config("reno");
    server.receive_buffer = Some(60_000);
    let configs = [config("reno(subflows=2)"), server];
    let mut network = Network::new(configs, [2_000_000, 0], 1).through(|packet| {
        if (packet.from, packet.port) == (SERVER, 1) {
            packet.segment.header.window = packet.segment.header.window.min(3_000);
        }
        true
    });
    network.run_for(Span::from_millis(100));
    let flights = (0..300).map(|_| {
        network.run_for(DELAY);
        network.info(CLIENT).subflows[1].in_flight
    });
    let most = flights.max().unwrap();
    assert!((2_000..=3_000).contains(&most), "{most}");
    network.complete();
}

#[test]
fn a_subflow_whose_window_update_is_lost_probes_for_it() {
    let mut server = config("reno");
    server.receive_buffer = Some(300_000);
    let is_lost = std::cell::Cell::new(false);
    let mut network = Network::new([config("reno(subflows=2)"), server], [50_000_000, 0], 1)
        .through(|packet| (packet.from, packet.port) != (SERVER, 1) || !is_lost.take());
    network.ends[SERVER].reads = false;
    network.run_for(Span::from_millis(500));
    let before = network.info(CLIENT).subflows[1].bytes_acknowledged;
    is_lost.set(true);
    network.ends[SERVER].reads = true;
    network.run_for(Span::from_secs(2));
    assert!(network.info(CLIENT).subflows[1].bytes_acknowledged > before + 1_000_000);
}

/// RFC 8684, 3.3.2.
#[test]
fn every_data_ack_has_64_bits_and_leaves_room_for_two_sack_blocks() {
    let mut count = 0;
    let mut network =
        Network::new([config("reno"), config("reno")], [300_000; 2], 1).through(|p| {
            count += u32::from(p.from == CLIENT && p.segment.len > 0);
            p.from == SERVER || p.segment.len == 0 || ![40, 43, 46].contains(&count)
        });
    network.complete();
    let with_dss = || network.log.iter().filter(|packet| packet.subtype() == Some(DSS));
    assert!(with_dss().all(|packet| packet.option()[3] & 0x03 == 0x03));
    assert_eq!(with_dss().map(|packet| packet.segment.header.sack.as_slice().len()).max(), Some(2));
}
