//! Connecting again from a port that is in TIME-WAIT.

use std::sync::Arc;
use std::sync::mpsc::channel;

use longhaul_stack::{Config, SocketError, Span, StreamId};

use crate::network::{MIB, Network, address, exchange, only_segment};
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
