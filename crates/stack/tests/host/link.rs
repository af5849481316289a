//! The link going down and up.

use std::io::ErrorKind;
use std::sync::Arc;

use longhaul_stack::{Config, Instant, Resolution, Span, State};

use crate::network::{
    Fate, KIB, MIB, Network, address, exchange, host, host_config, mac, only_segment,
};
use crate::transfer::Transfer;

const SECOND: Span = Span::from_secs(1);

fn set_link(network: &mut Network, up: bool) {
    network.faults.loss = if up { 0.0 } else { 1.0 };
    network.hosts.iter_mut().for_each(|host| host.set_link_up(network.now, up));
}

#[test]
fn a_transfer_resumes_as_soon_as_the_link_returns() {
    for (ipv6, algorithm) in [(false, "cubic"), (true, "bbr"), (false, "lia")] {
        let mut config = Config::default();
        config.algorithm = algorithm.parse().unwrap();
        let mut network = Network::new();
        let streams = network.connect(ipv6, [config.clone(), config]);
        let mut transfer = Transfer::new(0, streams, MIB);
        transfer.run(&mut network, |_| {});
        transfer.len += 100 * KIB;
        transfer.write_all_that_fits(&mut network.hosts);
        set_link(&mut network, false);
        network.run_for(SECOND * 120);
        set_link(&mut network, true);
        assert_eq!(network.hosts[0].info(streams[0]).path_mtu, 1500);
        let back = network.now;
        transfer.run(&mut network, |_| {});
        let (delay, info) = (network.now - back, network.hosts[0].info(streams[0]));
        assert!(delay < Span::from_millis(150), "{algorithm}: {delay:?}, {info:?}");
        assert_eq!(network.hosts[0].stats().link_outages, 1);
        network.finish(streams);
    }
}

#[test]
fn an_outage_that_nobody_reports_is_not_taken_for_a_round_trip() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let mut transfer = Transfer::new(0, streams, 10 * KIB);
    network.middlebox = Box::new(|side, _| if side == 1 { Fate::Drop } else { Fate::Pass });
    transfer.write_all_that_fits(&mut network.hosts);
    network.run_for(SECOND * 20);
    network.middlebox = Box::new(|_, _| Fate::Pass);
    network.run_for(SECOND * 20);
    let info = network.hosts[0].info(streams[0]);
    assert_eq!((info.bytes_acknowledged, info.rtt), (10 * KIB, info.min_rtt));
}

#[test]
fn a_window_that_opened_during_the_outage_is_noticed_at_once() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    let mut transfer = Transfer::new(0, streams, 200 * KIB);
    for _ in 0..100 {
        transfer.write_all_that_fits(&mut network.hosts);
        network.run_for(SECOND);
    }
    set_link(&mut network, false);
    transfer.read_all(network.now, &mut network.hosts);
    network.run_for(SECOND);
    network.faults.loss = 0.0;
    network.hosts[0].set_link_up(network.now, true);
    let back = network.now;
    assert!(transfer.read < transfer.len);
    transfer.run(&mut network, |_| {});
    assert!(network.now - back < Span::from_millis(100));
}

#[test]
fn a_connect_waits_for_the_link() {
    for known in [false, true] {
        let (mut network, remote) = (Network::new(), address(2, false, 80));
        if known {
            network.hosts[0].set_neighbour(network.now, remote.ip(), mac(2));
        }
        network.hosts[1].listen(remote, Arc::default(), 1).unwrap();
        set_link(&mut network, false);
        let stream = network.hosts[0].connect(network.now, None, remote, Arc::default()).unwrap();
        network.run_for(SECOND * 40);
        set_link(&mut network, true);
        network.run_for(network.delay * 5);
        assert_eq!(network.hosts[0].status(stream).state, State::Established);
    }
}

#[test]
fn an_outage_that_outlasts_the_user_timeout_is_named() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    set_link(&mut network, false);
    network.hosts[0].write(streams[0], b"hello");
    let stranger = address(3, false, 80);
    let opening = network.hosts[0].connect(network.now, None, stranger, Arc::default()).unwrap();
    network.run_for(SECOND * 301);
    set_link(&mut network, true);
    for stream in [streams[0], opening] {
        assert_eq!(network.hosts[0].status(stream).error.unwrap().kind(), ErrorKind::NetworkDown);
    }
    assert_eq!(network.hosts[1].status(streams[1]).error, None);
}

#[test]
fn own_addresses_are_announced_when_the_link_returns() {
    let announcements = |resolution| {
        let mut config = host_config(2);
        config.resolution = resolution;
        let mut host = host(config);
        [true, false, true, true].into_iter().for_each(|up| host.set_link_up(Instant::ZERO, up));
        [0, 1, 2, 3].map(|second| exchange(&mut host, Instant::ZERO + SECOND * second, &[]))
    };
    assert_eq!(announcements(Resolution::External).map(|frames| frames.len()), [0; 4]);
    let sent = announcements(Resolution::Own);
    assert_eq!(sent.each_ref().map(Vec::len), [2, 2, 2, 0]);

    for ipv6 in [false, true] {
        let (mut peer, remote) = (host(host_config(1)), address(2, ipv6, 80));
        peer.set_neighbour(Instant::ZERO, remote.ip(), mac(7));
        assert!(exchange(&mut peer, Instant::ZERO, &[&sent[0][0], &sent[0][1]]).is_empty());
        peer.connect(Instant::ZERO, None, remote, Arc::default()).unwrap();
        let syn = only_segment(&exchange(&mut peer, Instant::ZERO, &[]));
        assert_eq!(syn.endpoints.destination_mac, mac(2));
    }
}
