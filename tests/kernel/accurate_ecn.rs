//! Accurate ECN against the kernel's, through a router that marks, and through ones that break it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use longhaul::cc::{Ack, Algorithm, Congestion, Context, Controller, Response};
use longhaul::{Config, Engine, Info, Shortfall, TcpListener, TcpStream};
use longhaul_testbed::Network;
use tokio::io::AsyncWriteExt;
use tokio::net as kernel;

use crate::dctcp::field;
use crate::paths::filter;
use crate::pattern::{transfer, verify, write};
use crate::{MIB, dial, kernel_connect, scenario, shared_address};

/// IPv4 and TCP with timestamps.
const HEADERS: u64 = 52;
const ACE_CYCLE: u64 = 8;

/// Keeps its small window, so that nothing is lost, and adds up the marked bytes.
#[derive(Clone, Default)]
struct Tally(Arc<AtomicU64>);

impl Controller for Tally {
    fn on_ack(&mut self, _flow: &mut Context<'_>, ack: &Ack) {
        self.0.fetch_add(ack.marked, Ordering::Relaxed);
    }

    fn on_congestion(&mut self, _flow: &mut Context<'_>, _event: &Congestion) -> Response {
        Response::Ignore
    }
}

#[derive(Clone, Copy, Debug)]
enum Role {
    Client,
    Server,
}

fn accurate(algorithm: Algorithm) -> Config {
    let mut config = Config::default();
    (config.accurate_ecn, config.algorithm) = (true, algorithm);
    config
}

fn dctcp() -> Config {
    accurate("dctcp".parse().unwrap())
}

/// A router that marks three in twenty of the large packets each way, and then applies `rules`.
fn path(rules: &[&str]) -> Network {
    let network = Network::routed(0);
    network.right.shell("sysctl net.ipv4.tcp_ecn=3 net.ipv4.tcp_congestion_control=reno");
    let marking = ["left", "right"].map(|side| {
        format!(
            "oifname {side} ip length > 200 ip ecn != not-ect numgen inc mod 20 > 16 \
             ip ecn set ce counter"
        )
    });
    filter(&network, "forward", &[&marking.each_ref().map(String::as_str), rules].concat());
    network
}

/// The packets that the router has marked on their way to one side, and their payload.
fn marks(network: &Network, side: &str) -> (u64, u64) {
    let router = network.router.as_ref().unwrap();
    let rule = router.shell(&format!("nft list table inet test | grep '{side}.*counter'"));
    let packets = field(&rule, "packets ");
    (packets, field(&rule, "bytes ") - packets * HEADERS)
}

async fn open(
    engine: &Engine,
    network: &Network,
    role: Role,
    config: Config,
) -> (TcpStream, kernel::TcpStream) {
    if let Role::Client = role {
        return dial(engine, network, network.right.v4(), config).await;
    }
    let listener = TcpListener::bind_with(engine, (network.left.v4(), 0), config).await.unwrap();
    let theirs = kernel_connect(&network.right, listener.local_addr().unwrap()).await.unwrap();
    (listener.accept().await.unwrap().0, theirs)
}

/// Sends a mebibyte each way. Gives our end's state afterwards, and the kernel's count of marks
/// that it heard of.
async fn exchange(network: &Network, role: Role, config: Config) -> (Info, u64) {
    let engine = shared_address().spawn().unwrap();
    let (mut ours, mut theirs) = open(&engine, network, role, config).await;
    // We go first, because Linux counts no marks once it has sent its FIN.
    transfer(&mut ours, &mut theirs, MIB).await;
    let send = async {
        write(&mut theirs, MIB).await?;
        loop {
            let report = network.right.shell("ss -Htin state close-wait");
            if report.split_whitespace().nth(1) == Some("0") {
                return theirs.shutdown().await.map(|()| report);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let (report, received) = tokio::try_join!(send, verify(&mut ours)).unwrap();
    assert_eq!(received, MIB);
    let heard = if report.contains("delivered_ce:") { field(&report, "delivered_ce:") } else { 0 };
    (ours.info().await.unwrap(), heard)
}

/// Runs `test` with us as the client and as the server, side by side on a path each.
fn in_both_roles(rules: &[&str], test: impl AsyncFn(&Network, Role) + Sync) {
    std::thread::scope(|scope| {
        for role in [Role::Client, Role::Server] {
            let test = &test;
            scope
                .spawn(move || scenario(|| path(rules), async |network| test(network, role).await));
        }
    });
}

/// Each end must hear of the router's marks; ours, of their bytes to within `percent`.
async fn assert_marks_are_counted(network: &Network, role: Role, percent: u64) {
    let tally = Tally::default();
    let marked = Arc::clone(&tally.0);
    let mut config = accurate(Algorithm::new("tally", move || tally.clone()));
    config.initial_window = 6;
    let (info, heard) = exchange(network, role, config).await;
    assert!(info.ecn && info.accurate_ecn, "{role:?}: {info:?}");

    let ((_, bytes), counted) = (marks(network, "right"), marked.load(Ordering::Relaxed));
    assert!(bytes > MIB / 10, "{role:?}: {bytes}");
    assert!(counted.abs_diff(bytes) <= bytes * percent / 100, "{role:?}: {counted} of {bytes}");
    let (packets, _) = marks(network, "left");
    assert_eq!(info.counters.ce_received, packets, "{role:?}");
    // Even with the option, Linux may take a long ACK to have hidden whole cycles of the counter.
    assert!(packets > 50 && (packets..=2 * packets).contains(&heard), "{role:?}: {heard}");
    assert_eq!(heard % ACE_CYCLE, packets % ACE_CYCLE, "{role:?}: {heard} of {packets}");
}

#[test]
fn we_learn_exactly_what_was_marked_and_the_kernel_misses_no_mark() {
    in_both_roles(&[], async |network, role| assert_marks_are_counted(network, role, 0).await);
}

#[test]
fn with_the_option_stripped_the_ace_field_still_counts_the_marks() {
    in_both_roles(&["reset tcp option 172", "reset tcp option 174"], async |network, role| {
        assert_marks_are_counted(network, role, 5).await;
    });
}

#[test]
fn dctcp_works_with_a_peer_that_runs_reno() {
    in_both_roles(&[], async |network, role| {
        let (info, _) = exchange(network, role, dctcp()).await;
        assert!(info.accurate_ecn && info.algorithm == "dctcp", "{role:?}: {info:?}");
        assert!(info.counters.ecn_events > 10, "{role:?}: {info:?}");
    });
}

/// DCTCP's AccECN SYN is ECN-capable, which such a kernel forgives only because of AE.
#[test]
fn a_kernel_without_it_agrees_to_classic_ecn() {
    in_both_roles(&[], async |network, role| {
        network.right.shell("sysctl net.ipv4.tcp_ecn=1");
        let (info, heard) = exchange(network, role, dctcp()).await;
        assert!(info.ecn && !info.accurate_ecn, "{role:?}: {info:?}");
        assert!(info.counters.ecn_events > 10 && heard > 0, "{role:?}: {info:?}");
    });
}

#[test]
fn a_firewall_that_drops_its_syns_leaves_plain_tcp() {
    in_both_roles(&["tcp flags & syn == syn @th,103,1 1 drop"], async |network, role| {
        let (info, _) = exchange(network, role, dctcp()).await;
        assert_eq!(info.algorithm, "dctcp without ECN", "{role:?}");
        assert_eq!([marks(network, "left"), marks(network, "right")], [(0, 0); 2]);
    });
}

#[test]
fn a_firewall_that_drops_the_option_leaves_the_ace_field() {
    let rule = "oifname right tcp option 172 exists drop";
    in_both_roles(&[rule], async |network, role| {
        let (info, heard) = exchange(network, role, dctcp()).await;
        assert!(info.ecn && info.accurate_ecn, "{role:?}: {info:?}");
        assert!(info.counters.ecn_events > 10 && heard > 0, "{role:?}: {info:?}");
    });
}

/// DCTCP learns of it from its ECN-capable handshake, and Reno from the option.
#[test]
fn a_router_that_bleaches_the_ip_field_ends_ect() {
    for (algorithm, shortfalls) in [("dctcp", &[Shortfall::EcnMangled][..]), ("reno", &[])] {
        in_both_roles(&["ip ecn set not-ect"], async |network, role| {
            let (info, _) = exchange(network, role, accurate(algorithm.parse().unwrap())).await;
            assert!(!info.ecn && info.shortfalls == shortfalls, "{role:?}: {info:?}");
            // The marks would go unheard, so we must soon stop sending packets that can be marked.
            let (packets, _) = marks(network, "right");
            assert!(packets < 30, "{role:?}: {packets}");
        });
    }
}
