//! Whichever way bytes travel, they arrive intact and every buffer comes back to the pool.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use longhaul::{Builder, Config, Engine, Info, TcpStream};
use longhaul_testbed::{Network, on_nics, on_offload_path};
use tokio::io::AsyncWriteExt;
use tokio::net as kernel;
use tokio::task::JoinSet;

use crate::pattern::{self, transfer};
use crate::{MIB, answer, dial, own_address, scenario, shared_address, smallest_umem};

pub(crate) async fn await_every_buffer(engine: &Engine) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while let held @ 1.. = engine.statistics().await.unwrap().stack.buffer_bytes {
        assert!(Instant::now() < deadline, "{held} bytes of buffers never come back");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn await_transmitted(engine: &Engine, frames: u64) {
    while engine.statistics().await.unwrap().device.transmitted < frames {
        tokio::task::yield_now().await;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Calls {
    Copying,
    Lending,
}

/// Sends `length` bytes each way at once, and closes.
pub(crate) async fn both_ways(
    (mut ours, mut theirs): (TcpStream, kernel::TcpStream),
    calls: Calls,
    length: u64,
) -> Info {
    let ((read, write), (mut their_read, mut their_write)) = (ours.split(), theirs.split());
    match calls {
        Calls::Copying => {
            tokio::join!(
                transfer(write, &mut their_read, length),
                transfer(&mut their_write, read, length)
            );
        }
        Calls::Lending => {
            let answer = async {
                pattern::write(&mut their_write, length).await?;
                their_write.shutdown().await
            };
            let outcome = tokio::try_join!(
                pattern::write_in_place(write, length),
                pattern::verify(&mut their_read),
                answer,
                pattern::verify_in_place(read)
            );
            assert_eq!(outcome.unwrap(), ((), length, (), length));
        }
    }
    ours.finish().await.unwrap();
    let info = ours.info().await.unwrap();
    assert_eq!((info.bytes_acknowledged, info.bytes_received), (length, length));
    info
}

/// Runs [`both_ways`] on `pairs` of connections at once, one opened from each end, and checks the
/// pool afterwards.
pub(crate) async fn exercise(
    network: &Network,
    engine: &Engine,
    calls: Calls,
    pairs: usize,
    length: u64,
) -> Vec<Info> {
    let mut transfers = JoinSet::new();
    for _ in 0..pairs {
        let dialled = dial(engine, network, network.right.v4(), Config::default()).await;
        let answered = answer(engine, network, network.left.v6()).await;
        for connection in [dialled, answered] {
            transfers.spawn(both_ways(connection, calls, length));
        }
    }
    let infos = transfers.join_all().await;
    await_every_buffer(engine).await;
    let statistics = engine.statistics().await.unwrap();
    println!("{:?}", statistics.device);
    assert_eq!(statistics.stack.bad_checksums, 0);
    infos
}

fn start(builder: Builder) -> Engine {
    let engine = builder.spawn().unwrap();
    assert_eq!(engine.mode().zero_copy, on_nics());
    engine
}

#[test]
fn through_the_copying_calls() {
    scenario(Network::pair, async |network| {
        exercise(network, &start(shared_address()), Calls::Copying, 1, 32 * MIB).await;
    });
}

#[test]
fn through_the_zero_copy_api() {
    scenario(Network::pair, async |network| {
        for info in exercise(network, &start(shared_address()), Calls::Lending, 1, 32 * MIB).await {
            assert!(info.bytes_sent_by_copy < 8 * MIB, "{info:?}");
        }
    });
}

#[test]
fn with_two_percent_loss_each_way() {
    scenario(
        || Network::routed(2),
        async |network| {
            let engine = start(shared_address());
            for calls in [Calls::Copying, Calls::Lending] {
                for info in exercise(network, &engine, calls, 1, 4 * MIB).await {
                    assert!(info.counters.retransmits > 10, "{info:?}");
                }
            }
        },
    );
}

#[test]
fn on_four_queues() {
    crate::on_xdp(
        || Network::pair_with_queues(4),
        async |network| {
            let engine = start(shared_address());
            for calls in [Calls::Copying, Calls::Lending] {
                exercise(network, &engine, calls, 32, MIB / 4).await;
            }
            let counter = if on_nics() { "packets" } else { "xdp_redirect" };
            let counts =
                network.left.shell(&format!("ethtool -S eth0 | grep rx_queue_._{counter}"));
            let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
            assert_eq!(counts.lines().filter(|line| count(line) > 100).count(), 4, "{counts}");
        },
    );
}

#[test]
fn with_the_smallest_umem() {
    scenario(Network::pair, async |network| {
        let engine = start(shared_address().umem_bytes(smallest_umem()));
        exercise(network, &engine, Calls::Lending, 1, 2 * MIB).await;
    });
}

/// More comes than the rings hold, so the driver runs out of room.
#[test]
fn after_pauses_of_the_engine_under_a_flood() {
    // A packet socket holds far more than AF_XDP's rings.
    let (rounds, datagrams) = if on_offload_path() { (4, 96_000) } else { (64, 6000) };
    scenario(Network::pair, async |network @ Network { left, right, .. }| {
        let engine = start(own_address(left.spare_v4()));
        let flood = right.run(|| UdpSocket::bind((right.v4(), 0))).unwrap();
        for _ in 0..rounds {
            let connection = dial(&engine, network, right.v4(), Config::default()).await;
            let before = engine.statistics().await.unwrap().device;
            let pause = async {
                await_transmitted(&engine, before.transmitted + 100).await;
                // This blocks the engine's thread.
                for _ in 0..datagrams {
                    flood.send_to(&[0; 100], (left.spare_v4(), 9)).unwrap();
                }
            };
            tokio::join!(both_ways(connection, Calls::Lending, MIB / 4), pause);
        }
        await_every_buffer(&engine).await;
        let device = engine.statistics().await.unwrap().device;
        assert!(device.received < rounds * datagrams, "the rings never overflowed: {device:?}");
    });
}

#[test]
fn while_busy_polling() {
    scenario(Network::pair, async |network| {
        let engine = shared_address().busy_poll(true).spawn_thread(None).unwrap();
        exercise(network, &engine, Calls::Lending, 1, 8 * MIB).await;
    });
}
