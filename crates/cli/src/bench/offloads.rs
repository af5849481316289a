//! Turns the kernel's batching off on a real interface, and puts it back.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Each feature as `ethtool -k` prints it, and as `ethtool -K` takes it. The name `tso` would
/// stand for several, and turn on some that had been off.
const BATCHING: [(&str, &str); 8] = [
    ("tx-tcp-segmentation", "tx-tcp-segmentation"),
    ("tx-tcp-ecn-segmentation", "tx-tcp-ecn-segmentation"),
    ("tx-tcp-mangleid-segmentation", "tx-tcp-mangleid-segmentation"),
    ("tx-tcp6-segmentation", "tx-tcp6-segmentation"),
    ("generic-segmentation-offload", "gso"),
    ("generic-receive-offload", "gro"),
    ("large-receive-offload", "lro"),
    ("rx-gro-hw", "rx-gro-hw"),
];

/// The batching features that were on at the start, and can be changed.
pub(super) struct Offloads<'a> {
    interface: &'a str,
    features: Vec<&'static str>,
}

/// Puts the features back even after a panic.
struct Restorer<'a>(Option<&'a Offloads<'a>>);

impl<'a> Offloads<'a> {
    pub(super) fn of(interface: &'a str) -> Result<Self> {
        let listing = ethtool(&["-k", interface])?;
        let is_on =
            |name| listing.lines().any(|line| line.trim().strip_suffix(": on") == Some(name));
        let features = BATCHING.iter().filter(|(printed, _)| is_on(printed)).map(|names| names.1);
        Ok(Self { interface, features: features.collect() })
    }

    pub(super) fn notice(&self) -> String {
        if self.features.is_empty() {
            return format!(
                "warning: {} has no batching offload on, so the kernel's rows will be alike",
                self.interface
            );
        }
        format!(
            "Some runs turn offloads off. They are put back, unless by kill -9; then run: {}",
            self.cure()
        )
    }

    pub(super) async fn while_off<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.restored_after(async {
            self.set("off")?;
            work.await
        })
        .await
    }

    /// For Longhaul's runs too: generic XDP turns LRO and hardware GRO off, and leaves them so.
    pub(super) async fn restored_after<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut restorer = Restorer(Some(self));
        let outcome = work.await;
        restorer.restore().and(outcome)
    }

    fn arguments(&self, state: &'static str) -> Vec<&str> {
        let settings = self.features.iter().flat_map(|feature| [*feature, state]);
        ["-K", self.interface].into_iter().chain(settings).collect()
    }

    fn cure(&self) -> String {
        format!("ethtool {}", self.arguments("on").join(" "))
    }

    fn set(&self, state: &'static str) -> Result<()> {
        if self.features.is_empty() { Ok(()) } else { ethtool(&self.arguments(state)).map(drop) }
    }
}

impl Restorer<'_> {
    fn restore(&mut self) -> Result<()> {
        let Some(offloads) = self.0.take() else { return Ok(()) };
        offloads
            .set("on")
            .with_context(|| format!("offloads are still off; run `{}`", offloads.cure()))
    }
}

impl Drop for Restorer<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            crate::note(&format!("error: {error:#}"));
        }
    }
}

fn ethtool(arguments: &[&str]) -> Result<String> {
    // A group of its own keeps the terminal's Ctrl-C from ending it halfway.
    let output = Command::new("ethtool").args(arguments).process_group(0).output();
    let output = output.context("cannot run `ethtool`; install the package ethtool")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`ethtool {}` failed: {}",
        arguments.join(" "),
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
