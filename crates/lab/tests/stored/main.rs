//! What users stored with an earlier release still opens, whole.

mod sweep;
mod trace;
