//! One connection through `longhaul wire`, beside the kernel as installed and tuned.

mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::Result;
use longhaul::Datapath;
use longhaul_lab::units::{self, Quantity};
use longhaul_netns::{INTERFACE, Namespace, Network};
use serde::Serialize;

use super::ends::Rig;
use super::figure::Run;
use super::findings::{Findings, Link, Place};
use super::row::{Load, Method, Path, Row, Sender, Stack, Trial};
use super::veth::FOR_AF_XDP;
use super::{Bench, bulk};
use wire::Wire;

/// How often a run is tried, if the wire does not keep time.
const ATTEMPTS: u32 = 3;
const TUNED_BUFFER: u32 = 256 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Long path")]
pub(super) struct Flags {
    /// Measure one connection through `longhaul wire`, beside the kernel's BBR.
    #[arg(long, conflicts_with = "iface")]
    pub long_path: bool,
    /// The wire's rates.
    #[arg(long, value_name = "RATE,..", value_delimiter = ',', requires = "long_path")]
    #[arg(value_parser = units::rate, default_value = "1Gbit")]
    rate: Vec<f64>,
    /// Its round-trip times.
    #[arg(long, value_name = "TIME,..", value_delimiter = ',', requires = "long_path")]
    #[arg(value_parser = units::time, default_value = "100ms")]
    rtt: Vec<Duration>,
    /// Its random losses of data.
    #[arg(long, value_name = "P,..", value_delimiter = ',', requires = "long_path")]
    #[arg(value_parser = units::loss, default_value = "0,0.01%,0.1%")]
    loss: Vec<f64>,
    /// Its buffer: 1bdp, 128pkt, 8MB.
    #[arg(long, value_name = "SIZE", default_value = "1bdp", requires = "long_path")]
    #[arg(value_parser = |text: &str| units::buffer(text).map(|_| text.to_owned()))]
    buffer: String,
    /// How long after its time a frame may leave it without counting as late.
    #[arg(long, value_name = "TIME", requires = "long_path")]
    #[arg(value_parser = units::time, default_value = "1ms")]
    tolerance: Duration,
    /// Time the arrival of this much, from the start of connecting.
    #[arg(long, value_name = "SIZE", requires = "long_path")]
    #[arg(value_parser = units::size, default_value = "100MB")]
    file_size: u64,
    /// Also run each row beside this many busy threads.
    #[arg(long, value_name = "N", default_value_t = 0, requires = "long_path")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=1024))]
    load: u32,
}

/// What all runs have in common.
#[derive(Serialize)]
pub(super) struct Emulation {
    buffer: String,
    tolerance_s: f64,
    real_time: bool,
    file_bytes: u64,
    load: u32,
}

pub(super) async fn measure(bench: &Bench) -> Result<Findings> {
    let (flags, algorithms) = (&bench.long, bench.algorithms("bbr,bbr1")?);
    let time = bench.time.unwrap_or(Duration::from_secs(15));
    let probe =
        Rig::new(&Network::pair()?, [None; 2], &Sender::StockKernel.algorithm().parse()?, time);
    let mode = probe.mode(bench.datapath.map_or_else(Datapath::from_environment, Ok)?).await?;
    let ours = algorithms.iter().map(|it| Sender::Longhaul(mode.datapath, it.to_string()));
    let senders: Vec<_> = ours.chain([Sender::TunedKernel, Sender::StockKernel]).collect();
    let rows = bench.select(flags.rows(&senders))?;
    if rows.iter().any(|row| row.datapath().is_none()) {
        probe.check_kernel()?;
    }
    let emulation = Emulation {
        buffer: flags.buffer.clone(),
        tolerance_s: flags.tolerance.as_secs_f64(),
        real_time: wire::may_run_in_real_time(),
        file_bytes: flags.file_size,
        load: flags.load,
    };
    let run = async |row: &Row, round| {
        let Row::LongPath(trial) = row else { return Ok(Run::new()) };
        for attempt in 1..=ATTEMPTS {
            match emulation.attempt(trial, time, round).await? {
                Ok(run) => return Ok(run),
                Err(fault) => crate::note(&format!(
                    "warning: {row}, attempt {attempt} of {ATTEMPTS}: {fault}"
                )),
            }
        }
        Ok(Run::new())
    };
    let series = bench.interleave(rows, run).await?;
    let link = probe.left.end.run(|| Link::of(INTERFACE))??;
    Ok(Findings {
        place: Place::Wire(emulation),
        link,
        modes: vec![mode],
        algorithms,
        time,
        series,
    })
}

impl Flags {
    fn rows(&self, senders: &[Sender]) -> Vec<Row> {
        let paths = self.rate.iter().flat_map(|&rate_bps| {
            self.rtt.iter().flat_map(move |&rtt| {
                self.loss.iter().map(move |&loss| Path { rate_bps, rtt, loss })
            })
        });
        let loads = if self.load == 0 { &[false][..] } else { &[false, true] };
        let mut rows = Vec::new();
        for path in paths {
            for sender in senders {
                let trial = |&loaded| Row::LongPath(Trial { sender: sender.clone(), path, loaded });
                rows.extend(loads.iter().map(trial));
            }
        }
        rows
    }
}

impl Emulation {
    /// A run, or how the wire failed to keep time. Each has a new network, which remembers nothing.
    async fn attempt(
        &self,
        trial: &Trial,
        time: Duration,
        seed: u32,
    ) -> Result<Result<Run, String>> {
        let (middle, stack) = (Namespace::create()?, trial.sender.stack());
        let network = Network::with_gap(&middle)?;
        if stack == Stack::Longhaul(Datapath::Xdp) {
            middle
                .shell(&format!("ethtool -K left {FOR_AF_XDP}; ethtool -K right {FOR_AF_XDP}"))?;
        }
        if trial.sender == Sender::TunedKernel {
            [&network.left, &network.right].into_iter().try_for_each(|end| tune(end))?;
        }
        let rig = Rig::new(&network, [None; 2], &trial.sender.algorithm().parse()?, time);
        let wire = Wire::start(&middle, self, trial.path, time, seed)?;
        let _busy = BusyThreads::start(if trial.loaded { self.load } else { 0 })?;
        let run =
            bulk::measure(&rig, Load::within(stack, Method::Copying, 1), Some(self.file_bytes))
                .await;
        let fault = wire.stop()?;
        run.map(|run| fault.map_or(Ok(run), Err))
    }
}

/// Raises the limits on the buffers of the namespace's sockets.
fn tune(namespace: &Namespace) -> Result<()> {
    namespace.shell(&format!(
        "for file in /proc/sys/net/ipv4/tcp_wmem /proc/sys/net/ipv4/tcp_rmem; do
             echo $(cut -f 1,2 $file) {TUNED_BUFFER} > $file
         done"
    ))?;
    Ok(())
}

/// They spin until this is dropped.
struct BusyThreads(Arc<AtomicBool>);

impl BusyThreads {
    fn start(count: u32) -> Result<Self> {
        let threads = Self(Arc::default());
        for _ in 0..count {
            let stop = threads.0.clone();
            thread::Builder::new()
                .name("load".into())
                .spawn(move || while !stop.load(Relaxed) {})?;
        }
        Ok(threads)
    }
}

impl Drop for BusyThreads {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl fmt::Display for Emulation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let priority = if self.real_time { "real-time" } else { "normal" };
        write!(
            formatter,
            "The wire has a buffer of {} and {priority} priority. The file is the first {}. The \
             kernel runs bbr, and ratios are to the tuned one.",
            self.buffer,
            Quantity::Size.print(self.file_bytes as f64)
        )?;
        if self.load > 0 {
            write!(formatter, " The load is {} busy thread(s).", self.load)
        } else {
            Ok(())
        }
    }
}
