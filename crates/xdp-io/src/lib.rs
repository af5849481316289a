//! Batched packet I/O over AF_XDP, behind a safe interface.
//!
//! **Internal to Longhaul:** it may change in any release.
//!
//! A `Program` on an [`Interface`] redirects the traffic that you claim and leaves the rest to the
//! kernel. A `Device` receives that traffic from every queue, and sends. Both need the `af-xdp`
//! feature, and so clang and libelf. [`Netlink`] reads the kernel's addresses, routes and neighbours.
//!
//! ```no_run
//! use longhaul_xdp_io::{Device, DeviceConfig, Interface, Program, Traffic};
//!
//! let program = Program::attach(Interface::by_name("eth1")?, Traffic::Everything)?;
//! let mut device = Device::open(&program, &DeviceConfig::default())?;
//! loop {
//!     device.receive(|packet| {
//!         println!("{} bytes", packet.len());
//!         true
//!     });
//! }
//! # Ok::<(), longhaul_xdp_io::Error>(())
//! ```

#![allow(unsafe_code)]
#![cfg_attr(not(feature = "af-xdp"), allow(dead_code, reason = "AF_XDP is the helpers' only user"))]

mod config;
mod error;
mod interface;
mod link;
mod netlink;
mod rss;
mod sys;

pub use config::{DeviceConfig, Mode, Share, Statistics};
pub use error::Error;
pub use interface::Interface;
pub use link::LinkWatch;
pub use netlink::{Netlink, Route};
pub use rss::Rss;
pub use sys::at_exit;

#[cfg(feature = "af-xdp")]
mod bpf;
#[cfg(feature = "af-xdp")]
mod claim;
#[cfg(feature = "af-xdp")]
mod device;
#[cfg(feature = "af-xdp")]
mod firewall;
#[cfg(feature = "af-xdp")]
mod layout;
#[cfg(any(all(test, feature = "af-xdp"), feature = "memory"))]
#[doc(hidden)]
pub mod memory;
#[cfg(feature = "af-xdp")]
mod program;
#[cfg(feature = "af-xdp")]
mod quirks;
#[cfg(feature = "af-xdp")]
mod rings;
#[cfg(feature = "af-xdp")]
mod survey;

#[cfg(feature = "af-xdp")]
pub use {
    claim::Claim,
    device::Device,
    firewall::{Arrival, Firewall, Syn, Verdict},
    program::{Program, Traffic},
    survey::Survey,
};
