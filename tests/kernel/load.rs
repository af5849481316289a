//! Many connections, and a flood of SYNs. Each test has a short version, and
//! an ignored one at full size, which `scripts/stress` runs.

use std::io::{Read, Write};
use std::net::{self, IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use allocation_counter::measure;
use longhaul::{Builder, Config, Engine, TcpListener, TcpStream};
use longhaul_testbed::{Network, require_root};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::{PATIENCE, is_alone, own_address, pattern, runtime, scenario, shared_address};

const MESSAGE: usize = 2000;
/// What the heap may keep of a peak: some spare buffers, and tables at their least size.
const RETAINED_BYTES: i64 = 256 * 1024;

fn message(number: usize) -> &'static [u8] {
    pattern::at(number as u64 * 7, MESSAGE)
}

async fn echo_once(stream: &mut TcpStream) {
    let mut buffer = vec![0; MESSAGE];
    stream.read_exact(&mut buffer).await.unwrap();
    stream.write_all(&buffer).await.unwrap();
}

fn assert_echoed(stream: &mut net::TcpStream, number: usize) {
    let mut buffer = [0; MESSAGE];
    stream.read_exact(&mut buffer).unwrap();
    assert!(buffer == message(number), "connection {number}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Opener {
    Kernel,
    Longhaul,
}

/// Opens `rounds` times `at_once` connections. In each round all are open together, the kernel
/// sends a message on each, and Longhaul echoes it and closes.
async fn open_and_close(
    engine: &Engine,
    network: &Network,
    config: &Config,
    opener: Opener,
    [rounds, at_once]: [usize; 2],
) {
    let Network { left, right, .. } = network.clone();
    let ours = TcpListener::bind_with(engine, ([0; 4], 80), config.clone()).await.unwrap();
    let theirs = right.run(|| net::TcpListener::bind((right.v4(), 0))).unwrap();
    let address = theirs.local_addr().unwrap();
    let kernel = right.spawn(move || {
        let open = |_| match opener {
            Opener::Kernel => net::TcpStream::connect((left.v4(), 80)).unwrap(),
            Opener::Longhaul => theirs.accept().unwrap().0,
        };
        for _ in 0..rounds {
            let mut streams: Vec<_> = (0..at_once).map(open).collect();
            for (number, stream) in streams.iter_mut().enumerate() {
                stream.write_all(message(number)).unwrap();
            }
            for (number, mut stream) in streams.into_iter().enumerate() {
                assert_echoed(&mut stream, number);
                assert_eq!(stream.read(&mut [0]).unwrap(), 0);
            }
        }
    });
    for _ in 0..rounds {
        let mut streams = Vec::new();
        while streams.len() < at_once {
            streams.push(match opener {
                Opener::Kernel => ours.accept().await.unwrap().0,
                Opener::Longhaul => {
                    TcpStream::connect_with(engine, address, config.clone()).await.unwrap()
                }
            });
        }
        assert!(engine.statistics().await.unwrap().connections >= at_once);
        let serve = |mut stream| async move {
            echo_once(&mut stream).await;
            stream.finish().await.unwrap();
        };
        streams.into_iter().map(serve).collect::<JoinSet<_>>().join_all().await;
    }
    while !kernel.is_finished() {
        sleep(Duration::from_millis(1)).await;
    }
    kernel.join().unwrap();
}

/// Waits out TIME-WAIT, and gives the memory that buffers still take.
async fn settle(engine: &Engine) -> u64 {
    while engine.statistics().await.unwrap().connections > 0 {
        sleep(Duration::from_millis(20)).await;
    }
    // The stack shrinks its tables within two seconds.
    sleep(Duration::from_millis(2100)).await;
    engine.statistics().await.unwrap().stack.buffer_bytes
}

fn assert_memory_returns(
    builder: fn(&Network) -> Builder,
    opener: Opener,
    size: [usize; 2],
    time_wait: Duration,
) {
    require_root!();
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let (network, runtime, mut config) = (Network::pair(), runtime(), Config::default());
    network.left.enter();
    let engine = runtime.block_on(async { builder(&network).spawn().unwrap() });
    let run = |size, config: &Config| {
        let whole = async {
            let start = Instant::now();
            open_and_close(&engine, &network, config, opener, size).await;
            (start.elapsed(), settle(&engine).await)
        };
        runtime
            .block_on(async { timeout(PATIENCE + time_wait * 8, whole).await })
            .expect("the test hangs")
    };
    config.time_wait = Duration::from_millis(10);
    run([1, 1], &config);
    config.time_wait = time_wait;
    let mut outcome = Default::default();
    let heap = measure(|| outcome = run(size, &config));
    let ((took, buffer_bytes), [rounds, at_once]) = (outcome, size);
    println!(
        "{opener:?} opened {rounds} times {at_once} in {took:.1?}: the heap grew by {} KiB, and kept {} KiB",
        heap.bytes_max / 1024,
        heap.bytes_current / 1024
    );
    assert_eq!(buffer_bytes, 0);
    assert!(heap.bytes_current < RETAINED_BYTES, "{heap:?}");
}

fn crowd(at_once: usize, time_wait: Duration) {
    assert_memory_returns(|_| shared_address(), Opener::Kernel, [1, at_once], time_wait);
    // On the host's address each would take a descriptor beside the kernel's end's.
    let own = |network: &Network| own_address(network.left.spare_v4());
    assert_memory_returns(own, Opener::Longhaul, [1, at_once], time_wait);
}

fn churn(count: usize, time_wait: Duration) {
    for opener in [Opener::Kernel, Opener::Longhaul] {
        assert_memory_returns(|_| shared_address(), opener, [count / 50, 50], time_wait);
    }
}

#[test]
fn five_hundred_connections_at_once() {
    crowd(500, Duration::from_millis(100));
}

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_connections_at_once() {
    crowd(10_000, Config::default().time_wait);
}

#[test]
fn two_thousand_connections_opened_and_closed() {
    churn(2000, Duration::from_millis(300));
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_connections_opened_and_closed() {
    churn(100_000, Config::default().time_wait);
}

#[test]
fn closed_connections_keep_a_bounded_number_of_the_hosts_ports() {
    scenario(Network::pair, async |network| {
        let engine = shared_address().spawn().unwrap();
        open_and_close(&engine, network, &Config::default(), Opener::Longhaul, [100, 50]).await;
        let statistics = engine.statistics().await.unwrap();
        assert!((1..4096 + 100).contains(&statistics.connections), "{statistics:?}");
        assert!(statistics.stack.time_wait_overflows > 800, "{statistics:?}");
    });
}

#[test]
fn peers_that_are_slow_to_close_do_not_use_up_the_descriptors() {
    require_root!();
    if !is_alone("load::peers_that_are_slow_to_close_do_not_use_up_the_descriptors") {
        return;
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) })
        .unwrap();
    scenario(Network::pair, async |Network { right, .. }| {
        let engine = shared_address().spawn().unwrap();
        // Its connections are never accepted, and so never close.
        let listener = right.run(|| Socket::new(Domain::IPV4, Type::STREAM, None)).unwrap();
        let address = SocketAddr::new(right.v4(), 80);
        listener.bind(&address.into()).and_then(|()| listener.listen(4096)).unwrap();
        for _ in 0..30 {
            let mut streams = JoinSet::new();
            for _ in 0..100 {
                let mut stream = TcpStream::connect(&engine, address).await.unwrap();
                streams.spawn(async move { stream.finish().await.unwrap() });
            }
            streams.join_all().await;
        }
        assert_eq!(right.shell("ss -Htn state close-wait | wc -l").trim(), "3000");
    });
}

/// Below the ports that the kernel gives to real clients.
const FLOOD_PORTS: std::ops::Range<u16> = 2000..30_000;

fn syn(from: SocketAddr, to: SocketAddr, sequence: u16) -> Vec<u8> {
    let (IpAddr::V4(source), IpAddr::V4(destination)) = (from.ip(), to.ip()) else {
        unreachable!()
    };
    let mut words = [from.port(), to.port(), sequence, 0, 0, 0, 0x5002, 65_535, 0, 0];
    let addresses = u64::from(source.to_bits()) + u64::from(destination.to_bits());
    let sum = addresses + 6 + 20 + words.iter().copied().map(u64::from).sum::<u64>();
    words[8] = !(sum % 0xffff) as u16;
    words.into_iter().flat_map(u16::to_be_bytes).collect()
}

/// Sends SYNs from the test's other namespace, where nothing answers what comes back.
fn flood(network: &Network, to: SocketAddr, stop: Arc<AtomicBool>) -> thread::JoinHandle<u64> {
    let (source, ports) = (network.right.v4(), FLOOD_PORTS);
    network.right.shell(&format!(
        "nft 'add table ip deaf
              add chain ip deaf input {{ type filter hook input priority 0; }}
              add rule ip deaf input tcp dport {}-{} drop'",
        ports.start, ports.end
    ));
    network.right.spawn(move || {
        let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP)).unwrap();
        let mut sent = 0_u64;
        for port in ports.cycle().take_while(|_| !stop.load(Ordering::Relaxed)) {
            let packet = syn(SocketAddr::new(source, port), to, sent as u16);
            sent += u64::from(socket.send_to(&packet, &to.into()).is_ok());
            if port % 128 == 0 {
                thread::sleep(Duration::from_millis(1));
            }
        }
        sent
    })
}

fn connect_during_a_flood(clients: usize) {
    scenario(Network::pair, async |network| {
        let engine = shared_address().spawn().unwrap();
        let listener = TcpListener::bind(&engine, (network.left.v4(), 80)).await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), Arc::new(AtomicBool::new(false)));
        let (flood, start) = (flood(network, address, stop.clone()), Instant::now());
        while engine.statistics().await.unwrap().stack.frames_received < 20_000 {
            sleep(Duration::from_millis(10)).await;
        }
        let mut waits = Vec::new();
        for number in 0..clients {
            let right = network.right.clone();
            let client = spawn_blocking(move || {
                right.enter();
                let start = Instant::now();
                let mut stream = net::TcpStream::connect_timeout(&address, PATIENCE / 10).unwrap();
                stream.write_all(message(number)).unwrap();
                assert_echoed(&mut stream, number);
                start.elapsed()
            });
            let serve = async {
                echo_once(&mut listener.accept().await.unwrap().0).await;
                Ok(())
            };
            waits.push(tokio::try_join!(client, serve).unwrap().0);
            sleep(Duration::from_millis(10)).await;
        }
        stop.store(true, Ordering::Relaxed);
        let (syns, statistics) = (flood.join().unwrap(), engine.statistics().await.unwrap());
        waits.sort();
        println!(
            "{clients} clients were served in {:.1?} (median) to {:.1?}, among {syns} SYNs in {:.1?}",
            waits[clients / 2],
            waits[clients - 1],
            start.elapsed()
        );
        assert!(statistics.connections <= 4096 + clients, "{statistics:?}");
        assert!(statistics.stack.cookies_accepted > clients as u64 / 2, "{statistics:?}");
    });
}

#[test]
fn clients_connect_during_a_short_syn_flood() {
    connect_during_a_flood(20);
}

#[test]
#[ignore = "takes a while"]
fn a_thousand_clients_connect_during_a_syn_flood() {
    connect_during_a_flood(1000);
}
