//! The socket options that neither xsk-rs nor rustix wraps, and what AF_XDP needs of the process.

use std::io;
use std::os::fd::BorrowedFd;

use longhaul_netdev::sys::{get_option, set_option};
use rustix::thread::CapabilitySet;

const XDP_MAX_TX_SKB_BUDGET: i32 = 9;

/// Sets how many frames one system call may send in copy mode. Older kernels refuse.
pub(crate) fn set_transmit_budget(socket: BorrowedFd<'_>, frames: u32) -> io::Result<()> {
    set_option(socket, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, frames)
}

/// Above zero, each `recv` runs the queue's driver.
pub(crate) fn set_busy_poll(socket: BorrowedFd<'_>, microseconds: u32) -> io::Result<()> {
    set_option(socket, libc::SOL_SOCKET, libc::SO_BUSY_POLL, microseconds)
}

pub(crate) fn is_zero_copy(socket: BorrowedFd<'_>) -> io::Result<bool> {
    let [flags] = get_option(socket, libc::SOL_XDP, libc::XDP_OPTIONS)?;
    Ok(flags & libc::XDP_OPTIONS_ZEROCOPY != 0)
}

/// The system error behind one of xsk-rs's.
pub(crate) fn os_error(error: &dyn std::error::Error) -> io::Error {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.and_then(io::Error::raw_os_error) {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::other(error.to_string()),
    }
}

/// Names the capabilities that this thread lacks, if it lacks any.
pub(crate) fn missing_capabilities() -> Option<String> {
    let held = rustix::thread::capabilities(None).ok()?.effective;
    let needed = [
        ("CAP_NET_RAW", CapabilitySet::NET_RAW),
        ("CAP_NET_ADMIN", CapabilitySet::NET_ADMIN),
        ("CAP_BPF", CapabilitySet::BPF | CapabilitySet::SYS_ADMIN),
        // The verifier allows arithmetic on packet pointers only with this one.
        ("CAP_PERFMON", CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN),
    ];
    let missing: Vec<_> = needed
        .into_iter()
        .filter_map(|(name, any_of)| (!held.intersects(any_of)).then_some(name))
        .collect();
    (!missing.is_empty()).then(|| missing.join(", "))
}
