//! What the lab's subcommands share: how to run, and where the results go.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use longhaul_lab::sweep::{self, Options, Results};
use longhaul_lab::{Experiment, units};

use super::progress::Meter;
use super::sweeping::{Sweeping, print_shard};

#[derive(clap::Args)]
pub(super) struct Execution {
    /// Print the results as one JSON object.
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Write JSON, CSV and report.html here. Runs that it already holds are not run again.
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    /// Write the senders' state after every ACK, for `longhaul plot`. Of several seeds, the first.
    #[arg(long, value_name = "FILE", conflicts_with = "shard", help_heading = "Output")]
    trace: Option<PathBuf>,
    /// Keep one sample per connection in this time, and every change of state: 1ms.
    #[arg(long, value_name = "TIME", value_parser = units::time, requires = "trace", help_heading = "Output")]
    trace_interval: Option<Duration>,
    /// Capture the senders' frames, for Wireshark. Of several seeds, the first.
    #[arg(long, value_name = "FILE", conflicts_with = "shard", help_heading = "Output")]
    pcap: Option<PathBuf>,
    /// How much of each frame to capture; above 128, payload too [default: its headers].
    #[arg(long, value_name = "BYTES", value_parser = units::packet_size, requires = "pcap", help_heading = "Output")]
    snap_length: Option<u32>,
    #[command(flatten)]
    sweeping: Sweeping,
}

impl Execution {
    pub(super) fn run(&self, experiment: &Experiment) -> Result<()> {
        Results::check_size(experiment)?;
        self.options().recording.check()?;
        ensure!(
            experiment.points.len() == 1 || (self.trace.is_none() && self.pcap.is_none()),
            "--trace and --pcap record one run, and this sweep has {} points: pick one with --set \
             KEY=VALUE for each of {}",
            experiment.points.len(),
            experiment.parameters.join(", ")
        );
        ensure!(
            self.trace.is_none() || self.trace != self.pcap,
            "--trace and --pcap need different files"
        );
        if let Some(out) = &self.out {
            Results::check_directory(experiment, out)?;
        }
        let meter = Meter::new();
        let report = |progress| meter.show(progress);
        let mut options = self.options();
        options.progress = Some(&report);

        if let Some(shard) = self.sweeping.shard {
            let done = sweep::run_shard(experiment, shard, options)?;
            drop(meter);
            return print_shard(shard, done.runs, experiment.runs(), self.json);
        }
        let results = sweep::run(experiment, options)?;
        drop(meter);
        // Printed first, so that a full disk does not cost the results.
        if self.options().recording.takes_stdout() {
            match self.json {
                true => results.write_json(&mut BufWriter::new(io::stderr()))?,
                false => crate::note(results.to_text().trim_end()),
            }
        } else if self.json {
            crate::print_with(|output| results.write_json(output))?;
        } else {
            crate::print(&results.to_text())?;
        }
        if let Some(out) = &self.out {
            results.save(out)?;
            crate::note(&format!("Report: {}", out.join("report.html").display()));
        }
        Ok(())
    }

    fn options<'a>(&self) -> Options<'a> {
        let mut options = self.sweeping.options(self.out.clone());
        options.compact = true;
        options.recording.trace = self.trace.clone();
        options.recording.trace_interval = self.trace_interval.unwrap_or_default();
        options.recording.pcap = self.pcap.clone();
        options.recording.snap_length = self.snap_length;
        options
    }
}
