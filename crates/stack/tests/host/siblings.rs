//! Frames that come to one host for a connection of another.

use std::net::SocketAddr;
use std::sync::mpsc::{Sender, channel};

use longhaul_stack::wire::Received;
use longhaul_stack::{Identity, Siblings, StreamId};

use crate::network::{Network, TestHost, exchange, host, host_config};
use crate::transfer::pattern;

/// Siblings that have the connections on port 80, and leave a host one port to connect from.
pub(crate) struct Owners(pub(crate) Sender<Received>);

impl Siblings for Owners {
    fn announce(&mut self, _: Identity) {}

    fn withdraw(&mut self, _: Identity) {}

    fn is_elsewhere(&self, identity: Identity) -> bool {
        matches!(identity, Identity::Ends(local, _) if local.port() == 80)
    }

    fn forward(&mut self, _: Identity, received: Received) {
        self.0.send(received).unwrap();
    }

    fn broadcast(&mut self, _: &dyn Fn() -> Received) {}

    fn may_open(&self, local: SocketAddr, _: SocketAddr) -> bool {
        local.port() == 50_000
    }
}

/// A sibling of host 1, and what it forwards of a segment of 1,000 bytes.
fn forward(network: &mut Network, sender: StreamId) -> (TestHost, Received) {
    let (mut sibling, (owners, forwarded)) = (host(host_config(2)), channel());
    sibling.set_siblings(Box::new(Owners(owners)));
    network.hosts[0].write(sender, pattern(0, 1000));
    let frames = exchange(&mut network.hosts[0], network.now, &[]);
    exchange(&mut sibling, network.now, &[&frames[0]]);
    (sibling, forwarded.try_recv().unwrap())
}

#[test]
fn forwarded_data_counts_against_the_budget_of_its_owner() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let (sibling, received) = forward(&mut network, streams[0]);
    let owner = &mut network.hosts[1];
    owner.handle_received(network.now, received);
    assert_eq!(owner.peek(streams[1]), pattern(0, 1000));
    assert_eq!((sibling.pool().used(), owner.pool().used()), (0, 4096));
}

#[test]
fn a_lone_segment_is_forwarded_in_the_smallest_chunk() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let (_, received) = forward(&mut network, streams[0]);
    assert_eq!(received.size(), (1, size_of::<Received>() + 4096));
}
