//! `longhaul bench`: Longhaul beside the kernel's TCP.

mod nic;
mod offloads;
mod report;
mod veth;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use longhaul_bench::bulk::Transfer;
use longhaul_bench::round_trip::Percentiles;
use longhaul_lab::report::{Author, Directory};
use longhaul_netdev::Interface;
use longhaul_xdp_io::Survey;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Bench {
    /// Send on this interface [default: on a veth pair of the command's own].
    #[arg(long, value_name = "IF", requires = "peer")]
    iface: Option<String>,
    /// The host that runs `iperf3 -s`.
    #[arg(long, value_name = "HOST", requires = "iface")]
    peer: Option<String>,
    /// The peer's port.
    #[arg(short, long, default_value_t = 5201, requires = "peer")]
    port: u16,
    /// Open connections without the consent of the host's firewall. The kernel's runs still need it.
    #[arg(long, requires = "iface")]
    bypass_firewall: bool,
    /// Seconds for each run [default: 1 on veth, 5 with a peer].
    #[arg(short, long, value_name = "S", value_parser = run_time)]
    time: Option<Duration>,
    /// How often every run is repeated, in turn with the others.
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Where to write report.html and its figures.
    #[arg(long, value_name = "DIR", default_value = "bench-report")]
    out: PathBuf,
    /// Print the results as one JSON object.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Stack {
    Longhaul,
    Kernel,
}

const STACKS: [Stack; 2] = [Stack::Longhaul, Stack::Kernel];

/// One way to send in bulk.
#[derive(Clone, Copy, Debug)]
struct Load {
    stack: Stack,
    batching: bool,
    connections: usize,
}

/// Every measurement of every round.
struct Findings {
    interface: Interface,
    survey: Survey,
    peer: Option<String>,
    time: Duration,
    bulk: Vec<(Load, Vec<Transfer>)>,
    /// Bits of payload per second.
    ceiling: Vec<f64>,
    /// The stack, and whether it polls busily.
    round_trips: Vec<((Stack, bool), Vec<Percentiles>)>,
}

impl Bench {
    pub(crate) fn run(self) -> Result<()> {
        if cfg!(debug_assertions) {
            crate::note("warning: this is a debug build, which is slow; build with --release");
        }
        let findings = match self.iface.as_ref().zip(self.peer.as_ref()) {
            Some((interface, peer)) => nic::measure(&self, interface, peer)?,
            None => veth::measure(&self)?,
        };
        let text =
            if self.json { format!("{:#}\n", findings.to_json()) } else { findings.to_text() };
        crate::print(&text)?;
        findings.to_page().save(&Directory::new(&self.out, Author::Bench), Vec::new())?;
        crate::note(&format!("Plots: {}", self.out.join("report.html").display()));
        Ok(())
    }

    /// Finds a bad `--out` before the measurements, rather than after them.
    fn prepare_output(&self) -> Result<()> {
        fs::create_dir_all(&self.out).with_context(|| self.cannot_write())?;
        Ok(Directory::new(&self.out, Author::Bench).check([])?)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}; choose another place with --out", self.out.display())
    }

    fn announced_rounds(&self) -> impl Iterator<Item = u32> {
        (1..=self.rounds).inspect(|round| crate::note(&format!("Round {round} of {}", self.rounds)))
    }
}

impl Findings {
    /// None yet, about an interface of the calling thread's namespace.
    fn about(interface: &str, peer: Option<&str>, time: Duration) -> Result<Self> {
        let interface = Interface::by_name(interface)?;
        let mut bulk = Vec::new();
        for connections in [1, 8] {
            for batching in [true, false] {
                bulk.extend(
                    STACKS.map(|stack| (Load { stack, batching, connections }, Vec::new())),
                );
            }
        }
        let (survey, peer) = (Survey::of(&interface)?, peer.map(str::to_owned));
        if let Some(missing) = survey.missing_capabilities.clone() {
            return Err(longhaul_netdev::Error::MissingCapability { missing }.into());
        }
        Ok(Self {
            interface,
            survey,
            peer,
            time,
            bulk,
            ceiling: Vec::new(),
            round_trips: Vec::new(),
        })
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Longhaul { "Longhaul" } else { "kernel" })
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let batching = if self.batching { "with" } else { "without" };
        write!(formatter, "{}, {} connection(s), {batching} batching", self.stack, self.connections)
    }
}

fn require_program(program: &str, package: &str) -> Result<()> {
    let status =
        Command::new(program).arg("-V").stdout(Stdio::null()).stderr(Stdio::null()).status();
    ensure!(status.is_ok(), "`{program}` is not on the PATH; install the package {package}");
    Ok(())
}

fn run_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give 0.05 to 3600 seconds")
}
