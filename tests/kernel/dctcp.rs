//! Our DCTCP against Linux's, through a router that marks.

use std::time::Duration;

use longhaul::{Config, Engine, TcpStream};
use longhaul_testbed::Network;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net as kernel;

use crate::{MIB, dial, in_guest, kernel_connect, kernel_listener, pattern, shared_address};

/// Slow enough that an emulated processor keeps up.
const RATE_MBPS: f64 = 10.0;
const RUN: Duration = Duration::from_secs(20);

/// 20 ms there and back, and each way a queue that marks above 12 ms, which is ten packets.
fn marking_path() -> Network {
    let network = Network::routed(0);
    for side in ["left", "right"] {
        network.router.as_ref().unwrap().shell(&format!(
            "ethtool -K {side} tso off gso off
             tc qdisc add dev {side} root handle 1: tbf rate {RATE_MBPS}mbit burst 4k limit 1m
             tc qdisc add dev {side} parent 1: codel limit 200 target 1s ce_threshold 12ms"
        ));
    }
    // On the right, because our frames pass by the left host's queues.
    network.right.shell("ethtool -K eth0 tso off; tc qdisc add dev eth0 root netem delay 20ms");
    for end in [&network.left, &network.right] {
        end.shell(&format!("ip route change default via {} congctl dctcp", end.gateway_v4()));
    }
    network
}

async fn our_connection(engine: &Engine, network: &Network) -> (TcpStream, kernel::TcpStream) {
    let mut config = Config::default();
    (config.algorithm, config.send_buffer) = ("dctcp".parse().unwrap(), Some(MIB / 4));
    dial(engine, network, network.right.v4(), config).await
}

async fn linux_connection(network: &Network) -> (kernel::TcpStream, kernel::TcpStream) {
    let (listener, address) = kernel_listener(&network.right, network.right.v4());
    (kernel_connect(&network.left, address).await.unwrap(), listener.accept().await.unwrap().0)
}

/// What Linux says of its end. It falls back on Reno unless ECN is negotiated.
fn linux_report(stream: &kernel::TcpStream, network: &Network) -> String {
    let local = stream.local_addr().unwrap();
    let end = if local.ip() == network.left.v4() { &network.left } else { &network.right };
    let report = end.shell(&format!("ss -Htin src {local} dst {}", stream.peer_addr().unwrap()));
    assert!(report.contains("dctcp:(ce_state"), "{report}");
    report
}

/// Sends for the length of a run, and gives the megabits a second that arrive intact within it.
async fn goodput(from: &mut (impl AsyncWrite + Unpin), to: &mut (impl AsyncRead + Unpin)) -> f64 {
    let (mut buffer, mut received) = (vec![0; 1 << 16], 0);
    let receive = async {
        loop {
            let length = to.read(&mut buffer).await.unwrap();
            assert!(length > 0 && buffer[..length] == *pattern::at(received, length));
            received += length as u64;
        }
    };
    let endless = async { tokio::join!(pattern::write(from, u64::MAX), receive) };
    let _ = tokio::time::timeout(RUN, endless).await;
    received as f64 * 8e-6 / RUN.as_secs_f64()
}

/// The packets that the router has marked on their way to one side. It must have dropped none.
fn marks(network: &Network, side: &str) -> u64 {
    let router = network.router.as_ref().unwrap();
    let queue = router.shell(&format!("tc -s qdisc show dev {side} parent 1:"));
    assert!(queue.contains("dropped 0,"), "{queue}");
    field(&queue, "ce_mark ")
}

pub(crate) fn field(report: &str, name: &str) -> u64 {
    let (_, rest) = report.split_once(name).unwrap_or_else(|| panic!("no {name} in {report}"));
    rest.split(|letter: char| !letter.is_ascii_digit()).next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "`scripts/guest` runs it"]
fn linuxs_echoes_hold_our_sender_back_without_loss() {
    in_guest(marking_path, async |network| {
        let engine = shared_address().spawn_thread(None).unwrap();
        let (mut ours, mut theirs) = our_connection(&engine, network).await;
        let rate = goodput(&mut ours, &mut theirs).await;
        linux_report(&theirs, network);
        let (counters, marks) = (ours.info().await.unwrap().counters, marks(network, "right"));
        println!("{rate:.2} Mb/s, {marks} of {} marked", counters.data_segments_sent);
        assert!(counters.ecn_events > 20 && marks < counters.data_segments_sent / 2);
        ours.abort();
    });
}

#[test]
#[ignore = "`scripts/guest` runs it"]
fn linuxs_sender_learns_of_as_many_marks_as_we_received() {
    in_guest(marking_path, async |network| {
        let engine = shared_address().spawn_thread(None).unwrap();
        let (mut ours, mut theirs) = our_connection(&engine, network).await;
        let rate = goodput(&mut theirs, &mut ours).await;
        theirs.shutdown().await.unwrap();
        tokio::io::copy(&mut ours, &mut tokio::io::sink()).await.unwrap();
        // For the last ACK to arrive.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (report, marks) = (linux_report(&theirs, network), marks(network, "left"));
        let echoed = field(&report, "delivered_ce:");
        println!(
            "{rate:.2} Mb/s, {marks} of {} marked, {echoed} echoed",
            field(&report, "delivered:")
        );
        assert!(marks > 100 && echoed.abs_diff(marks) <= marks / 100);
        assert_eq!(ours.info().await.unwrap().counters.ce_received, marks);
    });
}

/// The part of the link that our sender gets beside Linux's.
async fn our_share(network: &Network) -> f64 {
    let engine = shared_address().spawn_thread(None).unwrap();
    let (mut ours, mut our_peer) = our_connection(&engine, network).await;
    let (mut linux, mut its_peer) = linux_connection(network).await;
    let (our_rate, its_rate) =
        tokio::join!(goodput(&mut ours, &mut our_peer), goodput(&mut linux, &mut its_peer));
    linux_report(&linux, network);
    println!("{our_rate:.2} Mb/s to Linux's {its_rate:.2}, {} marked", marks(network, "right"));
    ours.abort();
    our_rate / (our_rate + its_rate)
}

#[test]
#[ignore = "`scripts/guest` runs it"]
fn ours_shares_about_evenly_with_linuxs_sending_single_packets() {
    in_guest(marking_path, async |network| {
        network.left.shell(
            "ethtool -K eth0 tso off gso off; tc qdisc replace dev eth0 root fq quantum 1514",
        );
        assert!((0.33..0.67).contains(&our_share(network).await));
    });
}

/// Linux then sends in bursts, which at so small a window draw more of the marks.
#[test]
#[ignore = "`scripts/guest` runs it"]
fn ours_does_not_starve_linuxs_with_its_default_settings() {
    in_guest(marking_path, async |network| {
        assert!((0.15..0.85).contains(&our_share(network).await));
    });
}
