//! Every measurement of every round, and the setting in which they were taken.

use std::time::Duration;

use anyhow::Result;
use longhaul::Mode;
use longhaul::cc::Algorithm;
use longhaul_netdev::{Interface, sys};

use super::figure::Series;
use super::long_path::Emulation;
use super::targets::{Verdict, judge};

pub(super) struct Findings {
    pub place: Place,
    pub link: Link,
    /// Of each data path that ran.
    pub modes: Vec<Mode>,
    pub algorithms: Vec<Algorithm>,
    pub time: Duration,
    pub series: Vec<Series>,
}

pub(super) enum Place {
    Veth,
    Peer(String),
    Wire(Emulation),
}

/// The sender's interface.
pub(super) struct Link {
    pub interface: Interface,
    pub driver: Option<String>,
    pub bus: Option<String>,
    pub speed_bps: Option<u64>,
}

impl Findings {
    pub(super) fn rounds(&self) -> usize {
        self.series.first().map_or(0, |series| series.runs.len())
    }

    /// The targets say nothing of a path to another machine.
    pub(super) fn verdicts(&self) -> Vec<Verdict> {
        if let Place::Peer(_) = self.place { Vec::new() } else { judge(&self.series) }
    }
}

impl Link {
    /// Looks in the calling thread's namespace.
    pub(super) fn of(name: &str) -> Result<Self> {
        let (interface, (driver, bus)) = (Interface::by_name(name)?, sys::driver_and_bus(name));
        Ok(Self { interface, driver, bus, speed_bps: sys::speed_bps(name) })
    }
}

pub(super) fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

pub(super) fn cpu_model() -> Option<String> {
    let listing = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = listing.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
