//! A connection names what really runs, and why that is not what was configured.

use longhaul_stack::{Config, Fallback, Flags, Shortfall, Span};

use crate::network::*;

#[track_caller]
fn assert_runs(network: &mut Network, side: usize, algorithm: &str, shortfalls: &[Shortfall]) {
    let info = network.info(side);
    assert_eq!((&*info.algorithm, &*info.shortfalls), (algorithm, shortfalls));
}

#[test]
fn an_algorithm_that_has_what_it_needs_never_reports_a_shortfall() {
    let name = "dctcp(subflows=3)";
    let mut network = Network::new([config(name), config(name)], [1_000_000; 2], 1);
    for step in 1..100 {
        let now = network.now;
        network.run_for(longhaul_stack::Instant::ZERO + DELAY * step - now);
        [CLIENT, SERVER].into_iter().for_each(|side| assert_runs(&mut network, side, name, &[]));
    }
    network.complete();
    [CLIENT, SERVER].into_iter().for_each(|side| assert_runs(&mut network, side, name, &[]));
}

#[test]
fn options_that_the_algorithm_does_not_need_are_no_shortfall() {
    let mut client = config("cubic");
    client.ecn = true;
    let mut network = Network::new([client, Config::default()], [1000, 0], 1);
    network.complete();
    assert_runs(&mut network, CLIENT, "cubic", &[]);
}

#[test]
fn a_connection_that_never_opened_has_no_shortfall() {
    let configs = [config("dctcp(subflows=2)"), config("reno")];
    let mut network = Network::new(configs, [1000, 0], 1).through(|_| false);
    for span in [10, 500] {
        network.run_for(Span::from_secs(span));
        assert_runs(&mut network, CLIENT, "dctcp(subflows=2)", &[]);
    }
}

#[test]
fn a_server_whose_client_asks_for_no_ecn_says_so() {
    let mut network = Network::new([Config::default(), config("odctcp")], [0, 1000], 1);
    network.complete();
    assert_runs(&mut network, SERVER, "odctcp without ECN", &[Shortfall::EcnDeclined]);
    assert!(Shortfall::EcnDeclined.to_string().contains("tcp_ecn=1"));
}

#[test]
fn a_lost_syn_is_not_blamed_on_the_peer() {
    let mut network = Network::new([config("dctcp"), config("dctcp")], [1000, 0], 1)
        .through(|packet| !packet.has(Flags::SYN | Flags::CWR));
    network.complete();
    assert_runs(&mut network, CLIENT, "dctcp without ECN", &[Shortfall::EcnUnanswered]);
}

#[test]
fn a_plain_peer_leaves_an_algorithm_without_subflows_or_ecn() {
    let plain = Shortfall::PlainTcp(Fallback::PeerDeclined);
    for (name, runs, shortfalls) in [
        ("dmctcp(channels=5)", "on plain TCP", &[plain][..]),
        ("dctcp(subflows=2)", "without ECN on plain TCP", &[Shortfall::EcnDeclined, plain]),
    ] {
        let mut network = Network::new([config(name), Config::default()], [1000, 0], 1);
        network.complete();
        assert_runs(&mut network, CLIENT, &format!("{name} {runs}"), shortfalls);
    }
}

#[test]
fn joins_that_are_refused_or_dropped_are_reported_while_the_connection_runs() {
    for (passes, seconds) in [(true, 1), (false, 5)] {
        let mut network = Network::upload(5, 100_000).through(|packet| {
            if packet.port > 2 {
                packet.strip();
            }
            passes || packet.port <= 2
        });
        network.ends[CLIENT].shuts_down = false;
        network.run_for(Span::from_secs(seconds));
        let runs = "reno(subflows=5) on 3 of 5 subflows";
        assert_runs(&mut network, CLIENT, runs, &[Shortfall::JoinsFailed(2)]);
    }
    assert!(Shortfall::JoinsFailed(2).to_string().contains("ip mptcp limits"));
}

#[test]
fn a_server_that_forbids_joins_is_reported() {
    let mut network = Network::upload(4, 500_000).through(|packet| {
        if packet.has(Flags::SYN | Flags::ACK) {
            packet.edit_option(|bytes| bytes[3] |= 0x20);
        }
        true
    });
    network.complete();
    let runs = "reno(subflows=4) on 1 of 4 subflows";
    assert_runs(&mut network, CLIENT, runs, &[Shortfall::JoinsForbidden]);
}

#[test]
fn a_server_that_sends_has_only_the_subflows_that_its_client_opens() {
    let mut network = Network::new([config("cubic"), config("lia")], [10, 1_000_000], 1);
    network.complete();
    assert_runs(&mut network, SERVER, "lia on 1 of 2 subflows", &[Shortfall::JoinsNotOpened]);
}
