//! What veth cannot show: a driver's resets, its hash, and other MTUs.

use std::time::Duration;

use longhaul::{Config, Engine};
use longhaul_testbed::{INTERFACE, Network};

use crate::frames::{Calls, Census, both_ways, exercise};
use crate::{MIB, dial, in_guest, shared_address};

fn set_mtu(network: &Network, mtu: usize) {
    for end in [&network.left, &network.right] {
        end.shell(&format!("ip link set {INTERFACE} mtu {mtu}"));
    }
    network.await_links();
}

/// Checks that whole packets of this MTU go both ways.
async fn fill_packets(network: &Network, engine: &Engine, mtu: usize) {
    for calls in [Calls::Copying, Calls::Lending] {
        for info in exercise(network, engine, calls, 1, 4 * MIB).await {
            assert!(usize::from(info.path_mtu) == mtu && info.mss as usize >= mtu - 72, "{info:?}");
        }
    }
    assert_eq!(engine.statistics().await.unwrap().device.transmit_drops, 0);
}

#[test]
#[ignore = "`scripts/guest` runs it"]
fn zero_copy_carries_every_mtu_that_the_driver_has_native_xdp_for() {
    in_guest(Network::pair, async |network| {
        for mtu in [1280, 1766, 1774, 2022, 2100, 3000] {
            println!("MTU {mtu}");
            set_mtu(network, mtu);
            let engine = shared_address().spawn().unwrap();
            fill_packets(network, &engine, mtu).await;
            engine.shutdown().await.unwrap();
        }
    });
}

/// igb takes no chains in its own XDP, so these go through the kernel's.
#[test]
#[ignore = "`scripts/guest` runs it"]
fn mtu_8000_travels_in_multi_buffer_frames() {
    in_guest(Network::pair, async |network| {
        set_mtu(network, 8000);
        let refusal = shared_address().spawn().unwrap_err();
        println!("{refusal}");
        let engine = shared_address().require_zero_copy(false).spawn().unwrap();
        assert_eq!(engine.mode().to_string(), "generic XDP, copy mode, multi-buffer");
        fill_packets(network, &engine, 8000).await;
    });
}

#[test]
#[ignore = "`scripts/guest` runs it"]
fn the_nics_hash_brings_each_answer_to_the_engine_that_connected() {
    in_guest(
        || Network::pair_with_queues(4),
        async |network| {
            let engines = shared_address().spawn_threads(&[0, 1]).unwrap();
            for engine in &engines {
                let pool = Census::of(engine).await;
                for peer in [network.right.v4(), network.right.v6()].repeat(10) {
                    let connection = dial(engine, network, peer, Config::default()).await;
                    both_ways(connection, Calls::Lending, 100_000).await;
                }
                pool.await_every_frame().await;
                assert_eq!(engine.statistics().await.unwrap().frames_forwarded, 0);
            }
        },
    );
}

/// Each of these makes the driver empty its rings and set them up again.
#[test]
#[ignore = "`scripts/guest` runs it"]
fn transfers_survive_resets_of_the_driver() {
    in_guest(Network::pair, async |network| {
        let engine = shared_address().spawn_thread(None).unwrap();
        for reset in [
            "ip link set $IF down; ip link set $IF up",
            "ethtool -r $IF",
            "ethtool -G $IF rx 1024 tx 128",
        ] {
            println!("{reset}");
            let (left, before) = (network.left.clone(), engine.statistics().await.unwrap());
            let disturb = async {
                let moving = before.device.transmitted + 1000;
                while engine.statistics().await.unwrap().device.transmitted < moving {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                let script = format!("IF={INTERFACE}; {reset}");
                tokio::task::spawn_blocking(move || left.shell(&script)).await.unwrap();
            };
            network.left.shell("echo 1 > /proc/sys/net/ipv6/conf/all/keep_addr_on_down");
            tokio::join!(exercise(network, &engine, Calls::Lending, 1, 16 * MIB), disturb);
            let outages = engine.statistics().await.unwrap().stack.link_outages;
            assert!(outages > before.stack.link_outages);
        }
    });
}
