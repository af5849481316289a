//! The AF_XDP back end, and the settings that start engines on it.

mod addressing;
mod builder;
mod clock;
mod firewall;
mod link;
mod moderation;
mod nic;
mod sleep;
mod start;

pub use builder::Builder;
#[cfg(test)]
pub(crate) use {clock::Monotonic, nic::XdpNic};
