//! REMOVE_ADDR (RFC 8684, 3.4.2).

use std::cell::Cell;

use longhaul_stack::{Flags, Span, State};

use crate::network::*;

const ID: u8 = 7;

/// An idle connection, whose second subflow has the address `ID` at both ends.
fn two_addresses(is_dead: &Cell<bool>) -> Network<'_> {
    let mut network = Network::upload(2, 500_000).through(|packet| {
        if packet.subtype() == Some(MP_JOIN) && packet.has(Flags::SYN) {
            packet.edit_option(|bytes| bytes[3] = ID);
        }
        packet.port == 0 || !is_dead.get()
    });
    network.run_open_for(Span::from_secs(1));
    network
}

#[test]
fn a_subflow_to_a_removed_address_gets_no_data_and_is_reset_if_it_does_not_answer() {
    for (from, to) in [(SERVER, CLIENT), (CLIENT, SERVER)] {
        let is_dead = Cell::new(false);
        let mut network = two_addresses(&is_dead);
        is_dead.set(true);
        network.signal(from, 0, &[0x40, 3, ID]);
        network.run_open_for(DELAY);
        network.log.clear();
        network.ends[to].to_write += 100_000;
        network.run_open_for(Span::from_secs(3));
        assert_eq!(network.connection(to).subflow_state(1), Some(State::Closed));
        assert!(network.sent(to).all(|packet| packet.port == 0 || packet.segment.len == 0));
        assert_eq!(network.info(to).joins_failed, 0);
        network.complete();
    }
}

#[test]
fn a_subflow_that_answers_the_probe_stays_in_use() {
    let is_dead = Cell::new(false);
    let mut network = two_addresses(&is_dead);
    let before = network.log.len();
    network.signal(SERVER, 0, &[0x40, ID]);
    network.run_open_for(Span::from_secs(10));
    let on_join = network.log[before..].iter().filter(|packet| packet.port == 1);
    assert_eq!(on_join.map(|packet| packet.from).collect::<Vec<_>>(), [CLIENT, SERVER]);

    network.log.clear();
    network.ends[CLIENT].to_write += 500_000;
    network.complete();
    assert!(network.sent(CLIENT).any(|packet| packet.port == 1 && packet.segment.len > 0));
}

#[test]
fn an_unknown_address_is_ignored() {
    let is_dead = Cell::new(false);
    let mut network = two_addresses(&is_dead);
    network.signal(SERVER, 0, &[0x40, ID + 1]);
    network.log.clear();
    network.run_open_for(Span::from_secs(10));
    assert!(network.log.is_empty());
}
