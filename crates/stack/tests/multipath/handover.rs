//! The last subflow is reset, and a join may take its place (RFC 8684, 3.5 and 3.6).

use longhaul_stack::{Failure, Flags, Span, State};

use crate::network::*;

fn joins(network: &Network) -> usize {
    network.sent(CLIENT).filter(|p| p.has(Flags::SYN) && p.subtype() == Some(MP_JOIN)).count()
}

/// Both ends have sent some data, and are idle.
fn idle(algorithm: &str) -> Network<'static> {
    let mut network = Network::new([config(algorithm), config("reno")], [50_000; 2], 1);
    network.run_open_for(Span::from_secs(1));
    network
}

fn reset_both_ends(network: &mut Network, port: usize) {
    for reset in [CLIENT, SERVER].map(|side| network.reset(side, port)) {
        network.send(reset);
    }
}

#[test]
fn the_server_waits_for_a_join_and_the_client_makes_one() {
    let mut network = idle("reno");
    reset_both_ends(&mut network, 0);
    let heals_at = network.now + Span::from_secs(1);
    let mut network = network.through(move |packet| packet.sent_at >= heals_at);
    // This much is in flight when the resets arrive.
    network.ends.iter_mut().for_each(|end| end.to_write += 500_000);
    network.run_open_for(Span::from_millis(500));
    for side in [CLIENT, SERVER] {
        let connection = network.connection(side);
        let states = (connection.state(), connection.subflow_state(0));
        assert_eq!(states, (State::Established, Some(State::Closed)));
    }
    network.complete();
}

#[test]
fn the_algorithm_gets_all_its_subflows_back() {
    let mut network = idle("lia(subflows=3)");
    (0..3).for_each(|port| reset_both_ends(&mut network, port));
    network.run_open_for(Span::from_secs(1));
    let subflows = network.info(CLIENT).subflows;
    assert_eq!(subflows.iter().filter(|subflow| subflow.state == State::Established).count(), 3);
    network.ends[CLIENT].to_write += 500_000;
    network.complete();
}

#[test]
fn the_wait_ends_after_time_wait_or_a_shorter_user_timeout() {
    for (user_timeout, wait) in [(300, 60), (2, 2)] {
        let mut server = config("reno");
        server.user_timeout = std::time::Duration::from_secs(user_timeout);
        let mut network = Network::new([config("reno"), server], [50_000; 2], 1);
        network.run_open_for(Span::from_secs(1));
        let fails_at = network.now + DELAY + Span::from_secs(wait);
        network.send(network.reset(CLIENT, 0));
        network.run_open_for(Span::from_secs(100));
        assert_eq!(network.connection(SERVER).failure(), Some(Failure::Reset));
        assert_eq!(network.now, fails_at);
    }
}

#[test]
fn a_client_learns_within_a_round_trip_that_the_server_is_gone() {
    let mut network = idle("reno");
    network.ends[SERVER].connection = None;
    network.ends[CLIENT].to_write += 100;
    network.run_open_for(DELAY * 4);
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::Reset));
    assert_eq!(joins(&network), 1);
}

#[test]
fn only_a_transient_reason_lets_the_client_join_again() {
    for (transient, failure) in [(0, Some(Failure::Reset)), (1, None)] {
        let mut network = idle("reno");
        let mut reset = network.reset(SERVER, 0);
        reset.set_option(&[0x80 | transient, 2]);
        network.send(reset);
        network.run_open_for(Span::from_secs(1));
        assert_eq!(network.connection(CLIENT).failure(), failure);
        assert_eq!(joins(&network), usize::from(transient));
    }
}

#[test]
fn a_path_that_resets_all_data_is_not_tried_for_ever() {
    let mut network = idle("reno").through(|packet| {
        if packet.segment.len > 0 {
            let header = packet.segment.header.reset_reply(packet.segment.len).unwrap();
            (packet.from, packet.segment.header, packet.segment.len) = (SERVER, header, 0);
        }
        true
    });
    network.ends[CLIENT].to_write += 100;
    network.run_open_for(Span::from_secs(1));
    assert_eq!((network.connection(CLIENT).failure(), joins(&network)), (Some(Failure::Reset), 1));
}

#[test]
fn an_end_that_gives_up_its_last_subflow_tells_the_peer_not_to_wait() {
    let mut network = idle("reno").through(|packet| packet.from == CLIENT);
    network.ends[CLIENT].to_write += 100;
    network.run_open_for(Span::from_secs(301));
    assert_eq!(network.connection(CLIENT).failure(), Some(Failure::TimedOut));
    assert_eq!(network.connection(SERVER).failure(), Some(Failure::Reset));
}
