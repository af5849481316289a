//! `longhaul wire` as a child, in the namespace between the ends.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use longhaul_netns::Namespace;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;

use super::Emulation;
use crate::bench::ends::PATIENCE;
use crate::bench::row::Path;

const REAL_TIME: [&str; 3] = ["chrt", "--fifo", "1"];

/// Killed when dropped.
pub(super) struct Wire {
    child: Child,
    messages: Option<thread::JoinHandle<io::Result<String>>>,
}

#[derive(Deserialize)]
struct Summary {
    kept_time: bool,
    directions: [Counts; 2],
}

#[derive(Deserialize)]
struct Counts {
    forwarded: u64,
    late: u64,
    overruns: u64,
}

pub(super) fn may_run_in_real_time() -> bool {
    longhaul_netns::shell(&format!("{} true", REAL_TIME.join(" "))).is_ok()
}

impl Wire {
    /// Returns once it forwards.
    pub(super) fn start(
        middle: &Namespace,
        emulation: &Emulation,
        path: Path,
        time: Duration,
        seed: u32,
    ) -> Result<Self> {
        let program = env::current_exe().context("cannot find this program; mount /proc")?;
        let mut command = Command::new(if emulation.real_time {
            REAL_TIME[0].as_ref()
        } else {
            program.as_path()
        });
        if emulation.real_time {
            command.args(&REAL_TIME[1..]).arg(program);
        }
        command.args(["wire", "left", "right", "--datapath=offload", "--json"]).args([
            format!("--rate={}bit", path.rate_bps),
            format!("--rtt={}ns", path.rtt.as_nanos()),
            format!("--loss={}%", path.loss * 100.0),
            format!("--buffer={}", emulation.buffer),
            format!("--tolerance={:.9}s", emulation.tolerance_s),
            format!("--seed={seed}"),
            // So that it ends even if this process is killed.
            format!("--duration={}s", (time + 2 * PATIENCE).as_secs()),
        ]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut wire = Self { child: middle.start(&mut command)?, messages: None };
        let mut messages =
            BufReader::new(wire.child.stderr.take().context("the wire has no pipe")?);
        let mut said = String::new();
        while !said.contains("Forwarding") {
            ensure!(messages.read_line(&mut said)? > 0, "the wire did not start: {}", said.trim());
        }
        // A pipe full of warnings would stop it.
        wire.messages = Some(thread::Builder::new().spawn(|| io::read_to_string(messages))?);
        Ok(wire)
    }

    /// Returns how it failed to keep time, if it did.
    pub(super) fn stop(mut self) -> Result<Option<String>> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let summary = self.child.stdout.take().map(io::read_to_string).transpose()?;
        let status = self.child.wait()?;
        if !status.success() {
            let said = self.messages.take().and_then(|reader| reader.join().ok()?.ok());
            bail!("the wire failed ({status}): {}", said.unwrap_or_default().trim());
        }
        let Summary { kept_time, directions: [data, acks] } =
            serde_json::from_str(&summary.unwrap_or_default())
                .context("cannot read the wire's summary")?;
        Ok((!kept_time).then(|| {
            format!(
                "the wire did not keep time: {} of {} frames left late, and {} were lost unread; \
                 lower --rate, or quieten the machine",
                data.late + acks.late,
                data.forwarded + acks.forwarded,
                data.overruns + acks.overruns
            )
        }))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
