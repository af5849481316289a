//! A real interface, sending to `iperf3 -s`. One client drives both stacks.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use longhaul_bench::bulk::Transfer;
use longhaul_bench::{ALGORITHM, config};
use longhaul_netdev::{Interface, Netlink};
use tokio::net::TcpSocket;
use tokio::time::sleep;

use super::offloads::Offloads;
use super::{Bench, Findings, Load, Stack, require_program};
use crate::interrupt::Interrupt;
use crate::perf::parameters::Parameters;
use crate::perf::socket::Socket;
use crate::perf::{self, Format, Record, Role};

/// iperf3 opens a new listener after each test, and turns clients away until it has.
const PAUSE: Duration = Duration::from_millis(250);
/// Many drivers reset the link when an XDP program or an offload changes.
const LINK_PATIENCE: Duration = Duration::from_secs(20);

struct Client<'a> {
    interface: &'a str,
    peer: SocketAddr,
    time: Duration,
    bypass_firewall: bool,
    interrupt: Interrupt,
}

pub(super) fn measure(bench: &Bench, interface: &str, host: &str) -> Result<Findings> {
    let time = bench.time.unwrap_or(Duration::from_secs(5));
    let mut findings = Findings::about(interface, Some(host), time)?;
    let peer = perf::resolve(host, bench.port, None)?;
    Netlink::open()?.route(&findings.interface, peer.ip())?;
    require_program("ethtool", "ethtool")?;
    let offloads = Offloads::of(interface)?;
    bench.prepare_output()?;
    crate::note(&offloads.notice());

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let interrupt = Interrupt::catch()?;
        let mut client =
            Client { interface, peer, time, bypass_firewall: bench.bypass_firewall, interrupt };
        for _ in bench.announced_rounds() {
            for (load, runs) in &mut findings.bulk {
                let run = match load.stack {
                    Stack::Longhaul => offloads.restored_after(client.longhaul(*load)).await,
                    Stack::Kernel if load.batching => client.kernel(*load).await,
                    Stack::Kernel => offloads.while_off(client.kernel(*load)).await,
                };
                runs.push(run.context(*load)?);
            }
        }
        Ok(findings)
    })
}

impl Client<'_> {
    async fn longhaul(&mut self, load: Load) -> Result<Transfer> {
        self.settle().await?;
        let builder =
            perf::builder(self.interface, None, None).bypass_firewall(self.bypass_firewall);
        let (engine, peer) = (builder.spawn()?, self.peer);
        let connect =
            async |_| longhaul::TcpStream::connect_with(&engine, peer, config(load.batching)).await;
        let outcome = self.run(load, connect).await;
        // The test's outcome already says whether the peer heard what it had to.
        let _ = engine.shutdown().await;
        let mut transfer = outcome?;
        transfer.mode = Some(engine.mode());
        Ok(transfer)
    }

    async fn kernel(&mut self, load: Load) -> Result<Transfer> {
        let (interface, peer) = (self.interface, self.peer);
        let connect = async |_| {
            let socket = if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.bind_device(Some(interface.as_bytes()))?;
            let stream = socket.connect(peer).await?;
            // Only now, because connecting takes the algorithm of a route that has one.
            rustix::net::sockopt::set_tcp_congestion(&stream, ALGORITHM)?;
            Ok(stream)
        };
        self.run(load, connect).await
    }

    async fn run<S: Socket>(
        &mut self,
        load: Load,
        connect: impl AsyncFn(perf::client::Purpose) -> std::io::Result<S>,
    ) -> Result<Transfer> {
        self.settle().await?;
        let role = Role::Client { host: self.peer.ip().to_string(), port: self.peer.port() };
        let mut record = Record::new(role, Format::Silent, Duration::ZERO);
        let parameters = Parameters {
            time: Some(self.time),
            streams: load.connections,
            ..Parameters::default()
        };
        perf::client::run(connect, parameters, &mut record, self.interrupt.wait()).await?;
        let [_, received] = record.sums();
        ensure!(received.bytes > 0, "the peer received nothing; give a longer --time");
        Ok(Transfer::new(received.bytes, received.end, record.machine_cpu_seconds))
    }

    /// Waits for the peer and the link to be ready.
    async fn settle(&mut self) -> Result<()> {
        let start = Instant::now();
        loop {
            tokio::select! {
                () = sleep(PAUSE) => {}
                () = self.interrupt.wait() => anyhow::bail!("interrupted"),
            }
            if Interface::by_name(self.interface)?.carrier {
                return Ok(());
            }
            ensure!(
                start.elapsed() < LINK_PATIENCE,
                "{} has no carrier; check its cable",
                self.interface
            );
        }
    }
}
