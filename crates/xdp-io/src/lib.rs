//! Batched packet I/O over AF_XDP, behind a safe interface.
//!
//! **Internal to Longhaul.** [`Error`], [`Mode`] and [`Statistics`] are stable as `longhaul`
//! re-exports them. The rest may change in any release, so depend on an exact version.
//!
//! A [`Program`] on an [`Interface`] redirects the traffic that you [claim](Claim) and leaves the
//! rest to the kernel. A [`Device`] receives that traffic from every queue, and sends, in
//! [`Frame`]s from one pool. [`Netlink`] reads the kernel's addresses, routes and neighbours.
//!
//! ```no_run
//! use longhaul_xdp_io::{Device, DeviceConfig, Interface, Program, Traffic};
//!
//! let program = Program::attach(Interface::by_name("eth1")?, Traffic::Everything)?;
//! let mut device = Device::open(&program, &DeviceConfig::default())?;
//! let mut batch = Vec::new();
//! loop {
//!     device.receive(device.transmit_room(), |frame, length| batch.push((frame, length)));
//!     for (mut frame, length) in batch.drain(..) {
//!         frame.bytes_mut()[..12].rotate_left(6); // Back to the sender.
//!         device.transmit(frame, length);
//!     }
//!     device.flush()?;
//! }
//! # Ok::<(), longhaul_xdp_io::Error>(())
//! ```

#![allow(unsafe_code)]

mod claim;
mod device;
mod error;
mod firewall;
mod frame;
mod interface;
mod layout;
mod link;
#[cfg(any(test, feature = "memory"))]
#[doc(hidden)]
pub mod memory;
mod netlink;
mod pool;
mod program;
mod quirks;
mod rings;
mod rss;
mod survey;
mod sys;

pub use claim::Claim;
pub use device::{Device, DeviceConfig, Mode, Share, Statistics};
pub use error::Error;
pub use firewall::{Arrival, Firewall, Syn, Verdict};
pub use frame::Frame;
pub use interface::Interface;
pub use link::LinkWatch;
pub use netlink::{Netlink, Route};
pub use program::{Program, Traffic};
pub use rss::Rss;
pub use survey::Survey;
pub use sys::at_exit;
