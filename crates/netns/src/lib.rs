//! Private networks: unnamed namespaces joined by veth, with no route out.
//!
//! **Internal to Longhaul:** it may change in any release.
//!
//! It runs `unshare`, `sh` and `ip`, and needs to be root, if only in a user namespace.

mod namespace;
mod network;

use std::io;

use rustix::thread::{CapabilitySet, CpuSet, capabilities, sched_setaffinity};

pub use namespace::{Namespace, shell};
pub use network::{End, INTERFACE, Network, Plug, add_veth};

/// Whether this process has the capabilities that building a [`Network`] takes.
pub fn may_build_networks() -> bool {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN | CapabilitySet::NET_RAW;
    capabilities(None).is_ok_and(|held| held.effective.contains(needed))
}

/// Keeps the calling thread, and those it starts from now on, on one core.
pub fn pin_to_core(core: usize) -> io::Result<()> {
    let mut cores = CpuSet::new();
    if core < CpuSet::MAX_CPU {
        cores.set(core);
    }
    sched_setaffinity(None, &cores).map_err(|cause| {
        explain(cause, &format!("run on core {core}"), "choose one that `lscpu` lists as on-line")
    })
}

fn explain(cause: impl Into<io::Error>, action: &str, cure: &str) -> io::Error {
    let cause = cause.into();
    io::Error::new(cause.kind(), format!("cannot {action}: {cause}; {cure}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_name_their_cause_and_cure() {
        let says = |error: io::Error, words| assert!(error.to_string().contains(words), "{error}");
        says(pin_to_core(usize::MAX).unwrap_err(), "lscpu");
        says(shell("echo broken >&2; false").unwrap_err(), "failed: broken");
        says(shell("longhaul-no-such-program").unwrap_err(), "install");
    }
}
