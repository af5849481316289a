//! BBR, which paces at the bandwidth that it measures, in two versions.

mod common;
pub(super) mod v1;
pub(super) mod v3;
