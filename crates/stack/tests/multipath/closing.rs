//! DATA_FIN and fast close (RFC 8684, 3.3.3 and 3.5).

use longhaul_stack::{Failure, Flags, Span, State};

use crate::network::*;

#[test]
fn a_data_fin_alone_maps_one_byte_at_subflow_sequence_zero() {
    let mut network = Network::upload(1, 78);
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(1));
    network.ends[CLIENT].shuts_down = true;
    network.complete();
    let fin = network.sent(CLIENT).find(|packet| packet.has_data_fin()).unwrap();
    assert_eq!((fin.segment.len, &fin.option()[20..]), (0, &[0, 0, 0, 0, 0, 1][..]));
}

#[test]
fn two_empty_streams_close() {
    Network::upload(2, 0).complete();
}

#[test]
fn a_lost_data_fin_is_sent_again() {
    let mut lost = 0;
    let mut network = Network::upload(2, 500_000).through(|packet| {
        lost += u32::from(packet.from == CLIENT && packet.has_data_fin());
        packet.from == SERVER || !packet.has_data_fin() || lost > 3
    });
    network.complete();
    assert_eq!(network.sent(CLIENT).filter(|packet| packet.has_data_fin()).count(), 4);
}

#[test]
fn subflows_stay_open_while_one_stream_does() {
    let mut network = Network::upload(3, 500_000);
    network.ends[SERVER].shuts_down = false;
    network.run();
    let states = [CLIENT, SERVER].map(|side| network.connection(side).state());
    assert_eq!(states, [State::FinWait2, State::CloseWait]);
    assert!(!network.log.iter().any(|packet| packet.has(Flags::FIN)));

    (network.ends[SERVER].to_write, network.ends[SERVER].shuts_down) = (500_000, true);
    network.complete();
    assert!(!network.log.iter().any(|packet| packet.has(Flags::RST)));
}

#[test]
fn a_released_connection_does_not_wait_for_ever_for_the_peers_data_fin() {
    let mut network = Network::upload(2, 100_000);
    network.ends[SERVER].shuts_down = false;
    network.run_for(Span::from_secs(1));
    let now = network.now;
    network.connection(CLIENT).release(now);
    network.run_for(Span::from_secs(61));
    assert_eq!(network.connection(CLIENT).state(), State::Closed);
}

#[test]
fn one_fast_close_ends_every_subflow() {
    let mut network = Network::upload(3, 500_000).through(|p| !p.has(Flags::RST) || p.port == 1);
    network.ends[CLIENT].shuts_down = false;
    network.run_for(Span::from_secs(1));
    network.connection(CLIENT).abort();
    network.run_for(Span::from_secs(1));
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::Aborted));
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Reset));
    assert!(network.info(SERVER).subflows.iter().all(|subflow| subflow.state == State::Closed));
}

/// The client's fast close of an idle connection, `distance` beyond the next sequence number.
fn misplaced_fast_close(distance: u32) -> Network<'static> {
    let mut network = Network::upload(1, 5_000);
    network.run_open_for(Span::from_secs(1));
    let key = &network.sent(SERVER).next().unwrap().option()[4..];
    let mut reset = network.reset(CLIENT, 0);
    reset.set_option(&[&[0x70, 0], key].concat());
    reset.segment.header.seq = reset.segment.header.seq.wrapping_add(distance);
    network.send(reset);
    network.log.pop();
    network.run_open_for(Span::from_secs(1));
    network
}

/// RFC 8684, 3; RFC 5961, 3.2.
#[test]
fn a_fast_close_must_pass_the_sequence_check() {
    for distance in [1, 1 << 30, u32::MAX] {
        misplaced_fast_close(distance).complete();
    }
    assert_eq!(misplaced_fast_close(0).connection(SERVER).failure(), Some(Failure::Reset));
}

#[test]
fn a_fast_close_that_was_challenged_counts_once_the_peers_host_answers() {
    let mut network = misplaced_fast_close(1_000);
    network.send(network.reset(CLIENT, 0));
    network.run_open_for(DELAY);
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Reset));
}
