//! A cap on the rate of all of a host's connections, or of several hosts'.

use std::sync::Arc;

use longhaul_stack::{Config, Instant, SharedCap, Span, StreamId};

use crate::network::{MIB, Network, address, host, host_config};

const CAP: u64 = 40_000_000;
/// What the cap leaves for payload, in bytes per second.
const GOODPUT: f64 = CAP as f64 / 8.0 * 1448.0 / 1500.0;

/// The first host has `cap`.
fn network(cap: &SharedCap, delay_micros: u64) -> Network {
    let mut network = Network::with(1024, 256, 1, |config| {
        config.max_rate = (config.mac.0[5] == 1).then(|| cap.clone());
    });
    network.delay = Span::from_micros(delay_micros);
    network
}

fn config(algorithm: &str, max_rate: Option<u64>) -> [Config; 2] {
    let mut config = Config::default();
    (config.algorithm, config.max_rate) = (algorithm.parse().unwrap(), max_rate);
    [config.clone(), config]
}

/// A bulk transfer: its network, the host that sends, and the stream of each host.
type Bulk = (usize, usize, [StreamId; 2]);

/// Runs the networks on one clock. Gives each transfer's part of [`GOODPUT`] in the last second.
fn shares(networks: &mut [Network], transfers: &[Bulk], seconds: u64) -> Vec<f64> {
    let zeros = vec![0; MIB as usize];
    let mut now = networks.iter().map(|network| network.now).max().unwrap();
    let (end, mut read) = (now + Span::from_secs(seconds), vec![0; transfers.len()]);
    while now < end {
        now += Span::from_micros(250);
        networks.iter_mut().for_each(|network| network.run_for(now - network.now));
        for (&(network, from, streams), read) in transfers.iter().zip(&mut read) {
            let hosts = &mut networks[network].hosts;
            hosts[from].write(streams[from], &zeros);
            let readable = hosts[1 - from].status(streams[1 - from]).readable;
            hosts[1 - from].consume(now, streams[1 - from], readable as usize);
            *read += if end - now < Span::from_secs(1) { readable } else { 0 };
        }
    }
    read.into_iter().map(|bytes| bytes as f64 / GOODPUT).collect()
}

#[track_caller]
fn assert_shares(found: &[f64], expected: &[f64]) {
    let is_near = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 0.05;
    let total: f64 = found.iter().sum();
    assert!(found.iter().zip(expected).all(is_near) && (0.98..1.01).contains(&total), "{found:?}");
}

#[test]
fn connections_share_evenly_whatever_their_host_and_round_trip() {
    let cap = SharedCap::new(CAP).unwrap();
    let mut networks = [network(&cap, 100), network(&cap, 20_000)];
    let transfers = [(0, "cubic"), (0, "reno"), (0, "cubic(subflows=3)"), (1, "cubic")]
        .map(|(at, algorithm)| (at, 0, networks[at].connect(false, config(algorithm, None))));
    assert_shares(&shares(&mut networks, &transfers, 2), &[0.25; 4]);
}

#[test]
fn what_one_connection_leaves_goes_to_the_others() {
    let mut networks = [network(&SharedCap::new(CAP).unwrap(), 1000)];
    let transfers = [Some(CAP / 10), None, None]
        .map(|own_cap| (0, 0, networks[0].connect(false, config("cubic", own_cap))));
    networks[0].connect_plainly();
    assert_shares(&shares(&mut networks, &transfers, 2), &[0.1, 0.45, 0.45]);
}

#[test]
fn a_connections_cap_covers_all_its_subflows() {
    let mut networks = [Network::new()];
    let configs = config("cubic(subflows=4)", Some(CAP)).map(Arc::new);
    let streams = networks[0].connect(false, configs);
    let [share] = shares(&mut networks, &[(0, 0, streams)], 2)[..] else { panic!() };
    assert_eq!(networks[0].hosts[0].info(streams[0]).subflows.len(), 4);
    // MPTCP's option takes 24 bytes of each packet.
    assert!((share * 1448.0 / 1424.0 - 1.0).abs() < 0.005, "{share}");
}

#[test]
fn acknowledgments_are_not_held_up() {
    let mut networks = [network(&SharedCap::new(CAP / 400).unwrap(), 1000)];
    let [client, _] = config("cubic", None);
    let [_, server] = config("cubic", Some(CAP));
    let streams = networks[0].connect(false, [client, server]);
    let found = shares(&mut networks, &[(0, 1, streams), (0, 0, streams)], 2);
    assert!(found[0] > 0.99 && (0.001..0.004).contains(&found[1]), "{found:?}");
}

#[test]
fn a_host_wakes_for_its_bursts_and_sleeps_when_idle() {
    let mut network = network(&SharedCap::new(240_000).unwrap(), 1000);
    let [client, server] = network.connect_plainly();
    let (start, mut steps, mut read) = (network.now, 0, 0);
    assert_eq!(network.hosts[0].write(client, &[0; 30 * 1448]), 30 * 1448);
    while read < 30 * 1448 {
        assert!(
            network.step(Instant::NEVER) && steps < 200,
            "{:#?}",
            network.hosts[0].info(client)
        );
        steps += 1;
        // Unread data would delay the ACKs, and draw tail probes.
        let readable = network.hosts[1].status(server).readable;
        network.hosts[1].consume(network.now, server, readable as usize);
        read += readable;
    }
    // Fifteen bursts of two packets, a tenth of a second apart.
    assert!(((network.now - start).as_secs_f64() - 1.4).abs() < 0.01);
    (0..20).for_each(|_| _ = network.step(Instant::NEVER));
    assert_eq!(network.hosts[0].poll_timeout(), None);
}

#[test]
fn caps_that_cannot_be_meant_are_refused() {
    let mut host = host(host_config(1));
    let mut refusal = |change: fn(&mut Config)| {
        let mut config = Config::default();
        change(&mut config);
        let (config, peer) = (Arc::new(config), address(2, false, 80));
        let error = host.connect(Instant::ZERO, None, peer, config.clone()).unwrap_err();
        assert_eq!(host.listen(address(1, false, 80), config, 1).unwrap_err(), error);
        error.to_string()
    };
    let too_low = "a rate cap of 0 bits per second is too low: give at least 1000, or no cap";
    assert_eq!(refusal(|config| config.max_rate = Some(0)), too_low);
    assert_eq!(SharedCap::new(0).unwrap_err().to_string(), too_low);
    assert_eq!(
        refusal(|config| config.max_segment_size = Some(63)),
        "a maximum segment size of 63 bytes is too small: give at least 64"
    );
}
