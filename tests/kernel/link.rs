//! Links that go down and come back.

use std::io;
use std::time::{Duration, Instant};

use longhaul::{Cidr, Config, Engine};
use longhaul_testbed::{INTERFACE, Namespace, Network, on_nics, require_root};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::frames::await_every_buffer;
use crate::pattern::{self, transfer};
use crate::{MIB, PATIENCE, answer, connected, dial, own_address, runtime, scenario};

/// Each direction of a soak's connections is offered this much every 100 ms.
const PIECE: usize = 50_000;

async fn await_link(engine: &Engine, up: bool) {
    while engine.statistics().await.unwrap().link_up != up {
        sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn an_idle_engine_sees_its_link_and_its_carrier_go_and_return() {
    scenario(Network::pair, async |network| {
        let (engine, mut ours, mut theirs) = connected(network).await;
        for end in [&network.left, &network.right] {
            end.shell(&format!("ip link set {INTERFACE} down"));
            await_link(&engine, false).await;
            end.shell(&format!("ip link set {INTERFACE} up"));
            await_link(&engine, true).await;
        }
        assert_eq!(engine.statistics().await.unwrap().stack.link_outages, 2);
        transfer(&mut ours, &mut theirs, MIB).await;
    });
}

/// As just after another engine has ended, on a driver that resets the link for that.
#[test]
fn starting_waits_for_a_carrier_that_is_on_its_way() {
    scenario(Network::pair, async |network| {
        network.right.shell(&format!("ip link set {INTERFACE} down"));
        let far = network.right.clone();
        let negotiation = std::thread::spawn(move || {
            far.shell(&format!("sleep 0.5; ip link set {INTERFACE} up"))
        });
        let (_engine, mut ours, mut theirs) = connected(network).await;
        transfer(&mut ours, &mut theirs, MIB).await;
        negotiation.join().unwrap();
    });
}

#[test]
fn a_transfer_survives_the_link_going_down_and_up() {
    scenario(Network::pair, async |network| {
        let (_engine, mut ours, mut theirs) = connected(network).await;
        network.left.shell(&format!("ip link set {INTERFACE} down"));
        let restore = async {
            sleep(Duration::from_millis(100)).await;
            network.left.shell(&format!("ip link set {INTERFACE} up"));
        };
        tokio::join!(transfer(&mut ours, &mut theirs, 4 * MIB), restore);
    });
}

/// Writes at a low rate until `end`, and checks all that comes. Gives the bytes sent and received.
async fn trickle(stream: impl AsyncRead + AsyncWrite, end: Instant) -> [u64; 2] {
    let (mut read, mut write) = tokio::io::split(stream);
    let send = async {
        let mut sent = 0;
        while Instant::now() < end {
            write.write_all(pattern::at(sent, PIECE)).await?;
            sent += PIECE as u64;
            sleep(Duration::from_millis(100)).await;
        }
        write.shutdown().await?;
        io::Result::Ok(sent)
    };
    tokio::try_join!(send, pattern::verify(&mut read)).unwrap().into()
}

/// Takes the interfaces down in turn, for ever longer up to a fifth of `period`. Says how often.
async fn flap(interfaces: [(&Namespace, &str); 3], period: Duration, end: Instant) -> usize {
    let mut count = 0;
    while Instant::now() + period < end {
        let (namespace, interface) = interfaces[count % interfaces.len()];
        let outage = period / 20 * (1 + count as u32 % 4);
        sleep(period - outage).await;
        namespace.shell(&format!("ip link set dev {interface} down"));
        sleep(outage).await;
        namespace.shell(&format!("ip link set dev {interface} up"));
        count += 1;
    }
    count
}

async fn soak_on(network: &Network, duration: Duration, period: Duration) {
    let (left, right, router) = (&network.left, &network.right, network.router.as_ref().unwrap());
    router.shell("echo 1 > /proc/sys/net/ipv6/conf/all/keep_addr_on_down");
    let builder = own_address(left.spare_v4()).address(Cidr::new(left.spare_v6(), 64).unwrap());
    let engine = builder.gateway(left.gateway_v4()).gateway(left.gateway_v6()).spawn().unwrap();
    let connections = [
        dial(&engine, network, right.v4(), Config::default()).await,
        dial(&engine, network, right.v6(), Config::default()).await,
        answer(&engine, network, left.spare_v4()).await,
        answer(&engine, network, left.spare_v6()).await,
    ];
    let end = Instant::now() + duration;
    let both_ends =
        |(ours, theirs)| async move { tokio::join!(trickle(ours, end), trickle(theirs, end)) };
    let transfers: JoinSet<_> = connections.into_iter().map(both_ends).collect();
    let flaps = flap([(left, INTERFACE), (router, "left"), (router, "right")], period, end).await;
    let mut total = 0;
    for ([sent, received], theirs) in transfers.join_all().await {
        assert!([received, sent] == theirs && sent > 0 && received > 0);
        total += sent + received;
    }
    await_every_buffer(&engine).await;
    let (downs, dropped) =
        (engine.statistics().await.unwrap().stack.link_outages, network.dropped());
    println!(
        "{total} bytes intact, through {dropped} lost packets and {flaps} outages ({downs} of our link)"
    );
    assert!(downs > 0 && dropped > 0 && flaps >= 3);
    engine.shutdown().await.unwrap();
}

fn soak(duration: Duration, period: Duration) {
    require_root!();
    let network = Network::routed(1);
    network.left.enter();
    let limited = async { timeout(duration + PATIENCE, soak_on(&network, duration, period)).await };
    runtime().block_on(limited).expect("the test hangs");
}

#[test]
fn a_short_soak_with_loss_and_flaps_loses_nothing() {
    // In a guest the commands take long, and three outages must still fit.
    soak(Duration::from_secs(if on_nics() { 15 } else { 5 }), Duration::from_secs(1));
}

#[test]
#[ignore = "takes ten minutes; `scripts/stress` runs it"]
fn a_ten_minute_soak_with_loss_and_flaps_loses_nothing() {
    soak(Duration::from_secs(600), Duration::from_secs(15));
}
