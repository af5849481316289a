//! Connecting again from, or to, a port that is in TIME-WAIT.

use std::sync::Arc;
use std::sync::mpsc::channel;

use longhaul_stack::{Config, Flags, SocketError, Span, StreamId};

use crate::network::{MIB, Network, address, exchange, header, only_segment, tcp_frame};
use crate::siblings::Owners;
use crate::transfer::Transfer;

fn leave_one_port(network: &mut Network) {
    network.hosts[0].set_siblings(Box::new(Owners(channel().0)));
}

fn close(network: &mut Network, streams: [StreamId; 2]) {
    for (side, stream) in streams.into_iter().enumerate() {
        network.hosts[side].release(network.now, stream);
        network.run_for(Span::from_millis(100));
    }
}

#[test]
fn the_new_connection_needs_timestamps_and_starts_above_the_old_one() {
    let (mut network, remote) = (Network::new(), address(2, false, 80));
    leave_one_port(&mut network);
    let streams = network.connect_plainly();
    // Far more than the clock adds to initial sequence numbers meanwhile.
    Transfer::new(0, streams, 4 * MIB).run(&mut network, |_| {});
    network.run_for(Span::from_millis(100));
    network.hosts[0].shutdown(streams[0]);
    let fin = only_segment(&exchange(&mut network.hosts[0], network.now, &[])).header.seq;
    network.run_for(Span::from_secs(1));
    close(&mut network, streams);

    let (host, mut config) = (&mut network.hosts[0], Config::default());
    config.timestamps = false;
    assert_eq!(
        host.connect(network.now, None, remote, config.into()),
        Err(SocketError::NoFreePort)
    );
    host.connect(network.now, None, remote, Arc::default()).unwrap();
    assert_eq!(only_segment(&exchange(host, network.now, &[])).header.seq, fin.wrapping_add(2));
}

#[test]
fn one_that_was_reused_no_longer_counts_against_the_limit() {
    let mut network = Network::with(256, 64, 1, |config| config.max_time_wait = 2);
    for round in 0..6 {
        let streams = network.connect_plainly();
        close(&mut network, streams);
        if round == 0 {
            leave_one_port(&mut network);
        }
    }
    let host = &network.hosts[0];
    assert_eq!((host.connections(), host.stats().time_wait_overflows), (2, 0));
}

/// A NAT has given the port to a client with lower sequence numbers and no timestamps.
#[test]
fn a_new_client_gets_in_with_its_second_syn() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.hosts[1].shutdown(streams[1]);
    let fin = only_segment(&exchange(&mut network.hosts[1], network.now, &[]));
    network.run_for(Span::from_secs(2));
    close(&mut network, streams);

    let (host, now) = (&mut network.hosts[1], network.now);
    assert_eq!(host.connections(), 1);
    host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    let frame = |flags, seq| tcp_frame(&fin.endpoints.reversed(), &header(flags, seq, 0), &[]);
    let syn = frame(Flags::SYN, fin.header.ack.wrapping_sub(5_000));
    let challenge = only_segment(&exchange(host, now, &[&syn])).header;
    assert_eq!(challenge.flags, Flags::ACK);
    let answer = exchange(host, now, &[&frame(Flags::RST, challenge.ack), &syn]);
    assert_eq!(only_segment(&answer).header.flags, Flags::SYN | Flags::ACK);
    assert_eq!(host.connections(), 1);
}
