//! Several engines on one interface. veth has no RSS, so with AF_XDP answers come to any of them.

use std::io::ErrorKind;

use longhaul::{Builder, Config, Engine, MptcpStatus, TcpListener};
use longhaul_testbed::{INTERFACE, Network, on_nics, on_offload_path};
use tokio::io::AsyncWriteExt;

use crate::pattern::{self, transfer};
use crate::{
    MIB, assert_fails, connected, dial, kernel_connect, own_address, scenario, shared_address,
};

fn four_queues() -> Network {
    Network::pair_with_queues(4)
}

fn two_engines(builder: Builder) -> Vec<Engine> {
    builder.spawn_threads(&[0, std::thread::available_parallelism().unwrap().get() - 1]).unwrap()
}

fn resets(network: &Network) -> String {
    network
        .right
        .shell("nstat -asz TcpOutRsts TcpEstabResets TcpAttemptFails | awk '/Tcp/ { print $2 }'")
}

#[test]
fn each_engine_opens_connections_whichever_queue_answers() {
    scenario(four_queues, async |network @ Network { left, right, .. }| {
        for (builder, peer) in [
            (shared_address(), right.v4()),
            (own_address(left.spare_v4()), right.v4()),
            (own_address(left.spare_v6()), right.v6()),
        ] {
            let engines = two_engines(builder);
            for engine in engines.iter().cycle().take(100) {
                let (mut ours, mut theirs) = dial(engine, network, peer, Config::default()).await;
                transfer(&mut theirs, &mut ours, 200_000).await;
                transfer(&mut ours, &mut theirs, 200_000).await;
            }
            for engine in &engines {
                let statistics = engine.statistics().await.unwrap();
                assert!(statistics.frames_forwarded > 0 || on_nics() || on_offload_path());
                assert!(statistics.device.transmitted > 0);
                assert_eq!(statistics.forwarding_drops, 0);
            }
            engines[1].shutdown().await.unwrap();
        }
        assert_eq!(resets(network), "0\n0\n0\n");
    });
}

#[test]
fn a_listener_accepts_on_every_engine() {
    scenario(four_queues, async |Network { left, right, .. }| {
        for (builder, address) in
            [(shared_address(), left.v4()), (own_address(left.spare_v4()), left.spare_v4())]
        {
            let engines = two_engines(builder);
            let listener = TcpListener::bind(&engines[1], (address, 0)).await.unwrap();
            let mut threads = std::collections::HashSet::new();
            for _ in 0..40 {
                let mut theirs =
                    kernel_connect(right, listener.local_addr().unwrap()).await.unwrap();
                let mut ours = listener.accept().await.unwrap().0;
                let beside = ours.engine().clone().spawn(async move {
                    assert_eq!(pattern::verify(&mut ours).await.unwrap(), 300_000);
                    std::thread::current().id()
                });
                pattern::write(&mut theirs, 300_000).await.unwrap();
                theirs.shutdown().await.unwrap();
                threads.insert(beside.await.unwrap());
            }
            assert_eq!(threads.len(), 2);
            engines[0].shutdown().await.unwrap();
        }
    });
}

#[test]
fn joins_find_the_engine_of_their_connection() {
    scenario(four_queues, async |Network { left, right, .. }| {
        let clients = two_engines(own_address(left.spare_v4()));
        let servers = right.run(|| two_engines(shared_address()));
        let mut config = Config::default();
        config.algorithm = "cubic(subflows=4)".parse().unwrap();
        let listener =
            TcpListener::bind_with(&servers[0], (right.v4(), 0), config.clone()).await.unwrap();
        for client in &clients {
            let address = listener.local_addr().unwrap();
            let mut ours =
                longhaul::TcpStream::connect_with(client, address, config.clone()).await.unwrap();
            let mut theirs = listener.accept().await.unwrap().0;
            transfer(&mut ours, &mut theirs, 32 * MIB).await;
            let info = theirs.info().await.unwrap();
            assert_eq!(
                (info.mptcp, info.subflows.len(), info.joins_failed),
                (MptcpStatus::Active, 4, 0)
            );
        }
    });
}

#[test]
fn dropping_them_all_delivers_what_any_had_left_and_frees_the_interface() {
    scenario(four_queues, async |network @ Network { left, right, .. }| {
        let engines = two_engines(shared_address());
        let mut config = Config::default();
        config.send_buffer = Some(16 * MIB);
        let mut readers = Vec::new();
        for _ in 0..8 {
            let (mut ours, theirs) = dial(&engines[0], network, right.v4(), config.clone()).await;
            pattern::write(&mut ours, 8 * MIB).await.unwrap();
            readers.push(theirs);
        }
        let dropping = std::thread::spawn(move || drop(engines));
        for mut theirs in readers {
            assert_eq!(pattern::verify(&mut theirs).await.unwrap(), 8 * MIB);
        }
        dropping.join().unwrap();
        assert!(!left.shell(&format!("ip link show {INTERFACE}")).contains("xdp"));
    });
}

#[test]
fn too_few_queues_or_a_missing_core_is_explained_and_leaves_nothing_behind() {
    scenario(four_queues, async |_| {
        let start = |cores: &[usize]| shared_address().spawn_threads(cores);
        if !on_offload_path() {
            assert_fails(start(&[0; 5]), ErrorKind::InvalidInput, "ethtool -L eth0 combined 5");
        }
        assert_fails(start(&[0, 100_000]), ErrorKind::InvalidInput, "core 100000");
        assert_fails(start(&[]), ErrorKind::InvalidInput, "at least one");
        assert_eq!(start(&[0, 0, 0]).unwrap().len(), 3);
    });
}

#[test]
fn an_engine_is_never_left_with_only_queues_that_cannot_send() {
    crate::on_xdp(four_queues, async |network| {
        network.left.shell(&format!("ethtool -L {INTERFACE} tx 1"));
        let refusal = shared_address().spawn_threads(&[0, 0]);
        assert_fails(refusal, ErrorKind::InvalidInput, "1 pair(s) of RX and TX queues");
        let (_engine, mut ours, mut theirs) = connected(network).await;
        transfer(&mut ours, &mut theirs, MIB).await;
    });
}
