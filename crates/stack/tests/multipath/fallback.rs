//! Falling back to plain TCP (RFC 8684, 3.7).

use longhaul_stack::{Config, Failure, Fallback, Flags, MptcpStatus, Span};

use crate::network::*;

fn statuses(network: &mut Network) -> [MptcpStatus; 2] {
    [CLIENT, SERVER].map(|side| network.info(side).mptcp)
}

fn strip_after_the_syn_ack(packet: &mut Packet) -> bool {
    if packet.from == SERVER && !packet.has(Flags::SYN) {
        packet.strip();
    }
    true
}

const DECLINED: MptcpStatus = MptcpStatus::FellBack(Fallback::PeerDeclined);
const INTERFERENCE: MptcpStatus = MptcpStatus::FellBack(Fallback::Interference);

#[test]
fn a_plain_server_gets_plain_tcp_with_full_segments() {
    let mut network = Network::new([config("dmctcp"), Config::default()], [500_000, 500], 1);
    network.complete();
    assert_eq!(statuses(&mut network), [DECLINED, MptcpStatus::Off]);
    assert_eq!(network.log.iter().filter(|packet| packet.subtype().is_some()).count(), 1);
    assert_eq!(network.info(CLIENT).mss, 1448);
}

#[test]
fn a_plain_client_gets_plain_tcp() {
    let mut network = Network::new([Config::default(), config("cubic")], [500, 500_000], 1);
    network.complete();
    assert_eq!(statuses(&mut network), [MptcpStatus::Off, DECLINED]);
}

#[test]
fn an_option_removed_from_the_syn_ack_makes_both_ends_fall_back() {
    let mut network = Network::upload(3, 500_000).through(|packet| {
        if packet.from == SERVER {
            packet.strip();
        }
        true
    });
    network.complete();
    assert_eq!(statuses(&mut network), [DECLINED, DECLINED]);
    assert_eq!(network.info(SERVER).mss, 1448);
}

#[test]
fn syns_that_are_dropped_for_their_option_are_sent_without() {
    let mut network = Network::upload(3, 500_000).through(|packet| packet.subtype().is_none());
    network.complete();
    assert_eq!(statuses(&mut network), [MptcpStatus::FellBack(Fallback::Unanswered), DECLINED]);
}

#[test]
fn options_that_stop_after_the_first_data_leave_the_stream_intact() {
    let mut seen_data = false;
    let mut network = Network::upload(3, 500).through(|packet| {
        if seen_data {
            packet.strip();
        }
        seen_data |= packet.segment.len > 0;
        true
    });
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(1));
    (network.ends[CLIENT].to_write, network.ends[CLIENT].shuts_down) = (500_000, true);
    network.complete();
    assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
}

#[test]
fn an_infinite_mapping_tells_a_peer_that_still_gets_our_options() {
    for len in [500, 500_000] {
        let mut network = Network::upload(3, len).through(strip_after_the_syn_ack);
        network.ends[CLIENT].shuts_down = false;
        network.ends[SERVER].shuts_down = false;
        network.run_for(Span::from_secs(5));
        network.ends.iter_mut().for_each(|end| end.shuts_down = true);
        network.complete();
        assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
    }
}

#[test]
fn data_that_overtakes_the_keys_causes_no_fallback() {
    let mut count = 0;
    let mut network = Network::upload(2, 100).through(|packet| {
        count += u32::from(packet.subtype() == Some(MP_CAPABLE));
        packet.subtype() != Some(MP_CAPABLE) || count != 3
    });
    network.ends[CLIENT].shuts_down = false;
    network.run_for(DELAY * 2);
    (network.ends[CLIENT].to_write, network.ends[CLIENT].shuts_down) = (100_000, true);
    network.complete();
    assert_eq!(statuses(&mut network), [MptcpStatus::Active; 2]);
}

#[test]
fn a_joined_subflow_that_loses_its_options_is_reset_alone() {
    let mut network = Network::upload(2, 3_000_000).through(|packet| {
        if packet.port == 1 && packet.segment.len > 0 {
            packet.strip();
        }
        true
    });
    network.complete();
    let reset = network.log.iter().find(|packet| packet.has(Flags::RST)).unwrap();
    assert_eq!((reset.from, reset.port, reset.option()), (SERVER, 1, &[30, 4, 0x80, 6][..]));
    assert_eq!(statuses(&mut network), [MptcpStatus::Active; 2]);
}

#[test]
fn options_that_stop_on_every_subflow_of_an_established_connection_end_it() {
    let mut network = Network::upload(2, 3_000_000).through(|packet| {
        if packet.offset > 1_000_000 {
            packet.strip();
        }
        true
    });
    network.run();
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Interference));
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::Reset));
}

#[test]
fn a_syn_ack_of_some_other_syn_causes_no_fallback() {
    let mut network = Network::upload(2, 500_000);
    network.run_for(DELAY);
    let mut stale = network.sent(SERVER).next().unwrap().segment;
    stale.header.ack = stale.header.ack.wrapping_sub(100_000);
    let now = network.now;
    network.connection(CLIENT).handle_segment(now, 0, &stale);
    network.complete();
    assert_eq!(statuses(&mut network), [MptcpStatus::Active; 2]);
}

/// To a peer that has fallen back, a reinjection would look like more of the stream.
#[test]
fn a_late_data_ack_does_not_hide_that_the_peer_has_fallen_back() {
    let mut client = config("reno");
    client.timestamps = false;
    let mut network = Network::new([client, config("reno")], [500, 0], 1);
    network.middlebox = Box::new(|packet| {
        match (packet.from, packet.subtype()) {
            (CLIENT, Some(DSS)) => packet.strip(),
            (SERVER, Some(DSS)) => return vec![Span::ZERO, Span::from_millis(150)],
            _ => {}
        }
        vec![Span::ZERO]
    });
    network.ends.iter_mut().for_each(|end| end.shuts_down = false);
    network.run_for(Span::from_millis(100));
    network.ends[CLIENT].to_write = 1000;
    network.run_for(Span::from_secs(5));
    network.ends.iter_mut().for_each(|end| end.shuts_down = true);
    network.complete();
}

#[test]
fn an_outage_that_hides_the_first_data_ack_causes_no_fallback() {
    let mut network = Network::upload(1, 0).through(|packet| {
        packet.from == CLIENT || packet.has(Flags::SYN) || packet.sent_at.as_secs_f64() > 20.0
    });
    network.complete();
    assert_eq!(network.info(CLIENT).mptcp, MptcpStatus::Active);
}

#[test]
fn a_window_that_reopens_without_options_is_not_waited_for_for_ever() {
    let mut server = config("reno");
    server.receive_buffer = Some(3_000);
    let mut network = Network::new([config("reno"), server], [100_000, 0], 1).through(|packet| {
        if packet.from == SERVER && packet.sent_at.as_secs_f64() > 1.0 {
            packet.strip();
        }
        true
    });
    (network.ends[SERVER].reads, network.ends[SERVER].shuts_down) = (false, false);
    network.run_for(Span::from_secs(3));
    network.ends[SERVER].reads = true;
    network.run_for(Span::from_secs(60));
    assert_eq!(network.connection(SERVER).received(), 100_000);
    assert_eq!(network.info(CLIENT).mptcp, MptcpStatus::FellBack(Fallback::Interference));
}

#[test]
fn an_infinite_mapping_is_followed_after_a_data_fin() {
    for lens in [[500, 0], [500, 50_000], [0, 50_000]] {
        let mut network = Network::new([config("reno"), config("reno")], lens, 1)
            .through(strip_after_the_syn_ack);
        network.complete();
        assert!(network.sent(CLIENT).any(Packet::has_data_fin));
        assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
    }
}

#[test]
fn a_server_whose_data_fin_is_answered_only_by_keys_falls_back() {
    let mut network = Network::upload(1, 0).through(strip_after_the_syn_ack);
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(10));
    assert!(network.connection(CLIENT).is_receive_finished());
    (network.ends[CLIENT].to_write, network.ends[CLIENT].shuts_down) = (50_000, true);
    network.complete();
    assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
}

#[test]
fn data_that_is_sent_again_after_a_fallback_has_the_infinite_mapping() {
    let mut data_segments = 0;
    // Each segment has its own mapping, which is lost with it.
    let mut client = config("reno");
    client.max_burst = 1;
    let mut network = Network::new([client, config("reno")], [8_000, 0], 1).through(|packet| {
        strip_after_the_syn_ack(packet);
        data_segments += u32::from(packet.segment.len > 0);
        packet.segment.len == 0 || data_segments != 3
    });
    network.ends.iter_mut().for_each(|end| end.shuts_down = false);
    network.run_for(Span::from_secs(5));
    assert_eq!(network.connection(SERVER).received(), 8_000);
    network.ends.iter_mut().for_each(|end| end.shuts_down = true);
    network.complete();
    assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
}

/// Linux sends no infinite mapping when its first data is acknowledged without a DSS.
#[test]
fn a_client_that_falls_back_without_a_word_is_followed() {
    for lens in [[5_000, 0], [5_000, 50_000], [500_000, 500]] {
        let mut client = config("reno");
        client.max_burst = 1;
        let mut network = Network::new([client, config("reno")], lens, 1).through(|packet| {
            if packet.subtype() == Some(DSS) && packet.option()[3] & 0x01 == 0 {
                packet.strip();
            }
            strip_after_the_syn_ack(packet)
        });
        network.complete();
        assert_eq!(statuses(&mut network), [INTERFERENCE, INTERFERENCE]);
    }
}

/// A peer that has not fallen back would repeat data for lack of a data ACK, and that would pass
/// for more of the stream.
#[test]
fn mappings_that_stop_after_our_options_got_through_cause_no_fallback() {
    for (timestamps, from) in [(true, 30_000), (false, 100_000)] {
        let mut client = config("reno");
        client.timestamps = timestamps;
        let mut network = Network::new([client, config("reno")], [500_000, 0], 1).through(|p| {
            if p.offset > from {
                p.strip();
            }
            true
        });
        network.run_open_for(Span::from_secs(5));
        assert_eq!(network.connection(SERVER).failure(), Some(Failure::Interference));
    }
}

#[test]
fn data_that_a_peer_repeats_after_our_fallback_does_not_pass_for_new() {
    let mut client = config("reno");
    client.max_burst = 1;
    let mut network =
        Network::new([client, config("reno")], [5_000, 0], 1).through(strip_after_the_syn_ack);
    network.run_open_for(Span::from_secs(1));
    network.ends[CLIENT].to_write = 6_000;
    network.run_open_for(Span::from_secs(1));
    assert_eq!(network.info(SERVER).mptcp, INTERFERENCE);

    let mut repeat = *network.sent(CLIENT).find(|packet| packet.subtype() == Some(DSS)).unwrap();
    let options = repeat.segment.header.mptcp;
    repeat.segment.header = network.next_ack(CLIENT, 0).segment.header;
    repeat.segment.header.mptcp = options;
    repeat.edit_option(|bytes| bytes[20..24].copy_from_slice(&6_001_u32.to_be_bytes()));

    // A blind guess must get past the check of its ACK first (RFC 5961, 5.2).
    let mut blind = repeat;
    blind.segment.header.ack = blind.segment.header.ack.wrapping_add(1 << 30);
    network.send(blind);
    network.run_open_for(Span::from_secs(1));
    assert_eq!(network.connection(SERVER).failure(), None);

    network.send(repeat);
    network.run_open_for(Span::from_secs(1));
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Interference));
}

#[test]
fn a_server_that_missed_the_keys_answers_a_data_fin_so_that_the_client_falls_back() {
    let mut network = Network::upload(1, 0)
        .through(|packet| packet.subtype() != Some(MP_CAPABLE) || packet.has(Flags::SYN));
    network.ends[SERVER].shuts_down = false;
    network.run_for(DELAY * 3);
    assert_eq!(network.sent(SERVER).filter(|packet| packet.option().is_empty()).count(), 1);
}

const MP_FAIL: [u8; 10] = [0x60, 0, 1, 2, 3, 4, 5, 6, 7, 8];

fn has_mp_fail(packet: &Packet) -> bool {
    packet.option().windows(3).any(|bytes| bytes == [30, 12, 0x60])
}

#[test]
fn mp_fail_on_the_only_subflow_is_echoed_and_both_ends_fall_back() {
    let mut network = Network::upload(1, 2_000_000);
    network.run_open_for(Span::from_millis(100));
    network.signal(SERVER, 0, &MP_FAIL);
    network.run_open_for(Span::from_secs(1));
    network.complete();
    assert!(network.sent(CLIENT).any(has_mp_fail));
    assert_eq!(statuses(&mut network), [MptcpStatus::FellBack(Fallback::DataAltered); 2]);
}

/// Only data can carry the infinite mapping, and until then the peer expects data ACKs.
#[test]
fn mp_fail_with_nothing_to_send_is_echoed_once_and_data_acks_go_on() {
    let mut network = Network::upload(1, 5_000);
    network.run_open_for(Span::from_secs(1));
    network.signal(SERVER, 0, &MP_FAIL);
    network.run_open_for(Span::from_secs(1));
    assert_eq!(network.sent(CLIENT).filter(|packet| has_mp_fail(packet)).count(), 1);
    assert_eq!(statuses(&mut network), [MptcpStatus::FellBack(Fallback::DataAltered); 2]);
    network.complete();
    assert!([CLIENT, SERVER].iter().all(|side| network.sent(*side).any(Packet::has_data_fin)));
}

#[test]
fn mp_fail_on_one_of_two_subflows_resets_that_one() {
    let mut network = Network::upload(2, 2_000_000);
    network.run_open_for(Span::from_millis(150));
    network.signal(SERVER, 1, &MP_FAIL);
    network.complete();
    let reset = network.log.iter().find(|packet| packet.has(Flags::RST)).unwrap();
    assert_eq!((reset.from, reset.port), (CLIENT, 1));
}
