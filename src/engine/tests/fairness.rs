//! Bulk writers beside small requests, on real engines and runtimes. It is judged by counting
//! bytes, never by the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use longhaul_stack::{Config, MemoryDevice, Span};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

use super::lockstep::Lockstep;
use super::{address, host_config};
use crate::backend::{Backend, memory};
use crate::engine::{Group, Handle, Handles, Pace};
use crate::{Engine, TcpListener, TcpStream};

const RING: usize = 256;
/// The most that one poll iteration sends.
const POLL_BYTES: u64 = RING as u64 * 1448;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    CurrentThread,
    BusyPolling,
    MultiThread,
    OwnThread,
}

fn threads(count: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(count).enable_time().build().unwrap()
}

/// Each bulk writer's bytes that have been read so far.
#[derive(Clone)]
struct Progress(Arc<[AtomicU64]>);

impl Progress {
    fn each(&self) -> Vec<u64> {
        self.0.iter().map(|bytes| bytes.load(Relaxed)).collect()
    }

    fn total(&self) -> u64 {
        self.each().iter().sum()
    }
}

/// The writers' least and greatest shares, and the most that they moved during a request. The first
/// `fixed` have a fixed send buffer.
async fn load(
    engines: &[Engine; 2],
    clock: &Lockstep,
    writers: usize,
    fixed: usize,
) -> ([u64; 2], u64) {
    let listener = TcpListener::bind(&engines[1], address(1)).await.unwrap();
    let mut pairs = Vec::new();
    for index in 0..=writers {
        let mut config = Config::default();
        config.send_buffer = (index < fixed).then_some(1 << 20);
        let client = TcpStream::connect_with(&engines[0], address(1), config).await.unwrap();
        pairs.push((client, listener.accept().await.unwrap().0));
    }
    let (mut asker, mut echo) = pairs.pop().unwrap();
    clock.spawn(async move {
        let (read, write) = echo.split();
        tokio::io::copy_buf(read, write).await
    });
    let progress = Progress((0..writers).map(|_| AtomicU64::new(0)).collect());
    for (index, (mut client, mut server)) in pairs.into_iter().enumerate() {
        static BLOCK: [u8; 1 << 16] = [0; 1 << 16];
        clock.spawn(async move { while client.write_all(&BLOCK).await.is_ok() {} });
        let progress = progress.clone();
        clock.spawn(async move {
            while let Ok(length @ 1..) = server.fill_buf().await.map(<[u8]>::len) {
                server.consume(length);
                progress.0[index].fetch_add(length as u64, Relaxed);
            }
        });
    }
    let lot = (writers as u64 * (1 << 20)).max(48 << 20);
    let mut ask_until = async |total| {
        let mut longest = 0;
        while let before = progress.total()
            && before < total
        {
            asker.write_all(&[1; 1000]).await.unwrap();
            asker.read_exact(&mut [0; 1000]).await.unwrap();
            longest = longest.max(progress.total() - before);
        }
        longest
    };
    ask_until(lot / 4).await;
    let before = progress.each();
    let wait = ask_until(before.iter().sum::<u64>() + lot).await;
    let shares = || before.iter().zip(progress.each()).map(|(before, after)| after - before);
    ([shares().min().unwrap(), shares().max().unwrap()], wait)
}

fn assert_fair(kind: Kind) {
    let alike = [1, 2, 3, 4, 5, 7, 8, 16, 100, 1000].map(|writers| (writers, 0));
    let mixed = [(2, 1), (3, 1), (4, 2), (4, 4), (7, 3), (8, 1), (16, 8), (100, 50)];
    for (writers, fixed) in alike.into_iter().chain(mixed) {
        let clock = Lockstep::new(matches!(kind, Kind::MultiThread | Kind::OwnThread));
        let own_thread = (kind == Kind::OwnThread).then(|| threads(1));
        let runtime = match kind {
            Kind::MultiThread => threads(2),
            _ => Builder::new_current_thread().enable_time().build().unwrap(),
        };
        let mut sides = 0..;
        let engines =
            memory::link([(); 2].map(|()| MemoryDevice::new(RING, RING, 1500))).map(|backend| {
                let backend = Backend { clock: clock.clone(), ..backend };
                let pace = Pace { busy_poll: kind == Kind::BusyPolling, linger: Span::ZERO };
                let (config, on) =
                    (host_config(sides.next().unwrap()), own_thread.as_ref().unwrap_or(&runtime));
                let started =
                    Handle::start(backend, config, None, Group::alone(), pace, on.handle().clone());
                Engine::first_of(Handles(vec![started.unwrap().0]))
            });
        let ([least, most], wait) = runtime.block_on(async {
            let (engines, tasks) = (engines.clone(), clock.clone());
            clock.spawn(async move { load(&engines, &tasks, writers, fixed).await }).await.unwrap()
        });
        runtime.block_on(async { tokio::join!(engines[0].abort(), engines[1].abort()) });
        let polls = wait.div_ceil(POLL_BYTES);
        let case = format!("{kind:?}, {writers} writers, {fixed} with a fixed buffer");
        println!("{case}: {least} to {most} bytes; {polls} polls for a request");
        assert!(most <= 2 * least && polls <= 8, "{case}");
    }
}

#[test]
fn on_a_current_thread_runtime() {
    assert_fair(Kind::CurrentThread);
}

#[test]
fn when_busy_polling() {
    assert_fair(Kind::BusyPolling);
}

#[test]
fn on_a_multi_thread_runtime() {
    assert_fair(Kind::MultiThread);
}

#[test]
fn with_the_engine_on_a_thread_of_its_own() {
    assert_fair(Kind::OwnThread);
}
