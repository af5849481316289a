//! What the engine and its sockets allocate, as counted on their thread. The kernel's end of each
//! connection is on another.

use std::io::{Read, Write};
use std::net::Shutdown;

use allocation_counter::measure;
use longhaul::{Config, Engine, TcpStream};
use longhaul_testbed::{Network, require_root};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{MIB, pattern, runtime, shared_address};

/// Rounds in a row that must allocate nothing. Queues grow whenever timing brings a new record.
const CLEAN_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 40;

async fn packets(engine: &Engine) -> u64 {
    let device = engine.statistics().await.unwrap().device;
    device.received + device.transmitted
}

/// Runs `round` against an echo until it is steady, and returns the packets per round.
fn assert_steady(busy_poll: bool, mut round: impl AsyncFnMut(&mut TcpStream, &mut [u8])) -> u64 {
    let network = Network::pair();
    // A plain veth reorders what two cores send, and data behind a gap does allocate. With GRO it has
    // one ring, as a NIC does, for a peer without TSO.
    network.left.shell("ethtool -K eth0 gro on");
    network.right.shell("ethtool -K eth0 tso off");
    network.left.enter();
    let listener = network.right.run(|| std::net::TcpListener::bind((network.right.v4(), 0)));
    let (address, listener) = listener.map(|it| (it.local_addr().unwrap(), it)).unwrap();
    let echo = std::thread::spawn(move || {
        let (mut stream, mut buffer) = (listener.accept().unwrap().0, vec![0; 1 << 16]);
        stream.set_nodelay(true).unwrap();
        while let length @ 1.. = stream.read(&mut buffer).unwrap() {
            stream.write_all(&buffer[..length]).unwrap();
        }
        stream.shutdown(Shutdown::Both).unwrap();
    });
    let runtime = runtime();
    let mut stream = runtime.block_on(async {
        let mut config = Config::default();
        (config.receive_buffer, config.send_buffer) = (Some(MIB / 4), Some(MIB / 4));
        config.nodelay = true;
        let engine = shared_address().busy_poll(busy_poll).spawn().unwrap();
        TcpStream::connect_with(&engine, address, config).await.unwrap()
    });
    let (mut buffer, mut counts) = (vec![0; 1 << 16], Vec::new());
    // tokio makes a list for each `block_on` in which a task yields.
    runtime.block_on(tokio::task::yield_now());
    let overhead = measure(|| runtime.block_on(tokio::task::yield_now())).count_total;
    while !counts.ends_with(&[0; CLEAN_ROUNDS]) {
        assert!(counts.len() < MOST_ROUNDS, "allocations in each round: {counts:?}");
        let counted = measure(|| runtime.block_on(round(&mut stream, &mut buffer)));
        counts.push(counted.count_total - overhead);
    }
    assert!(counts[0] > 0, "the first round must fill the pools, or nothing is being counted");
    let each = runtime.block_on(packets(stream.engine())) / counts.len() as u64;
    println!("{each} packets a round, with allocations {counts:?}");
    runtime.block_on(stream.finish()).unwrap();
    echo.join().unwrap();
    each
}

/// Sends `length` bytes while it reads them back.
async fn echo(stream: &mut TcpStream, buffer: &mut [u8], length: usize) {
    let (read, write) = stream.split();
    let receive = async {
        let mut left = length;
        while left > 0 {
            left -= read.read(buffer).await?;
        }
        Ok(())
    };
    tokio::try_join!(pattern::write(write, length as u64), receive).unwrap();
}

#[test]
fn a_steady_transfer_allocates_nothing() {
    require_root!();
    for busy_poll in [false, true] {
        let round = async |stream: &mut _, buffer: &mut _| echo(stream, buffer, 8 << 20).await;
        assert!(assert_steady(busy_poll, round) > 10_000);
    }
}

#[test]
fn small_requests_allocate_nothing() {
    require_root!();
    let round = async |stream: &mut TcpStream, buffer: &mut [u8]| {
        for _ in 0..500 {
            stream.write_all(&buffer[..64]).await.unwrap();
            stream.read_exact(&mut buffer[..64]).await.unwrap();
        }
    };
    assert!(assert_steady(false, round) >= 1000);
}

/// The engine goes from load to sleep and back for each.
#[test]
fn bursts_with_pauses_allocate_nothing() {
    require_root!();
    let round = async |stream: &mut TcpStream, buffer: &mut [u8]| {
        for _ in 0..20 {
            echo(stream, buffer, 60_000).await;
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    };
    assert!(assert_steady(false, round) > 1000);
}
