//! What users stored with an earlier release still opens, whole.

mod scenario;
mod sweep;
mod trace;
