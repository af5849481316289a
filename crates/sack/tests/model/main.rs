//! Holds each type equal to a naive model, such as one that keeps a state for every byte.

mod limits;
mod queue;
mod reassembly;
mod scoreboard;
mod scoreboard_model;

use std::ops::Range;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(2018), failure_persistence: None, ..Config::default() }
}

/// The maximal runs in an ascending list of offsets.
fn runs(offsets: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for offset in offsets {
        match runs.last_mut() {
            Some(run) if run.end == offset => run.end += 1,
            _ => runs.push(offset..offset + 1),
        }
    }
    runs
}
