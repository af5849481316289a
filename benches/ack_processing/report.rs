//! The table, the targets and the JSON file.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use crate::episode::Pattern;
use crate::measure::Cost;
use crate::{CONNECTION, PER_BLOCK_WALK, SCOREBOARD};

const FORMAT_VERSION: u32 = 1;

pub(crate) struct Row {
    pub(crate) subject: &'static str,
    pub(crate) pattern: Pattern,
    pub(crate) window: u64,
    pub(crate) cost: Cost,
}

impl Row {
    /// The 99th and 99.9th percentiles and the maximum.
    fn tail(&self) -> [u64; 3] {
        [0.99, 0.999, 1.0].map(|quantile| self.cost.nanos.value_at_quantile(quantile))
    }

    fn to_json(&self) -> Value {
        let [p99, p999, max] = self.tail();
        json!({
            "version": FORMAT_VERSION,
            "subject": self.subject,
            "pattern": self.pattern.name,
            "window": self.window,
            "mean_ns": self.cost.mean_nanos,
            "p99_ns": p99,
            "p999_ns": p999,
            "max_ns": max,
            "worst_ns": self.cost.worst_nanos,
            "visits_per_ack": self.cost.visits,
            "acks_timed": self.cost.nanos.len(),
            "sampled": self.cost.sampled,
        })
    }
}

pub(crate) fn print_table(rows: &[Row]) {
    println!(
        "\n{:<12} {:>8}  {:<17} {:>11} {:>9} {:>9} {:>9} {:>9} {:>11}",
        "pattern", "window", "subject", "mean ns", "p99", "p99.9", "max", "worst", "visits/ACK"
    );
    for row @ Row { subject, pattern, window, cost } in rows {
        let [p99, p999, max] = row.tail();
        let worst = cost.worst_nanos.map_or("-".into(), |nanos| nanos.to_string());
        let note = if cost.sampled { "  sampled" } else { "" };
        println!(
            "{:<12} {window:>8}  {subject:<17} {:>11.1} {p99:>9} {p999:>9} {max:>9} \
             {worst:>9} {:>11.1}{note}",
            pattern.name, cost.mean_nanos, cost.visits
        );
    }
    println!("\nMeans time whole episodes, unless sampled. Percentiles include one clock reading.");
    println!("The worst ACK is the dearest when each counts at its least over the replays.");
}

/// Prints each target for which the rows were measured.
pub(crate) fn print_targets(rows: &[Row]) {
    let find = |subject, pattern: Pattern, window| {
        let key = (subject, pattern.name, window);
        Some(&rows.iter().find(|row| (row.subject, row.pattern.name, row.window) == key)?.cost)
    };
    let verdict = |met| if met { "met" } else { "MISSED" };
    for pattern in Pattern::ALL {
        let [small, large] = [1000, 1_000_000].map(|window| find(CONNECTION, pattern, window));
        let Some((small, large)) = small.zip(large) else { continue };
        let ratio = large.mean_nanos / small.mean_nanos;
        let limit = if pattern.reorders { 4.0 } else { 2.0 };
        println!(
            "{}: a connection's ACK costs {ratio:.2} times as much at 1,000,000 segments as at \
             1,000 (at most {limit}: {})",
            pattern.name,
            verdict(ratio <= limit)
        );
    }
    for pattern in Pattern::ALL {
        let cost = find(CONNECTION, pattern, 1_000_000);
        let Some(nanos) = cost.and_then(|cost| cost.worst_nanos) else { continue };
        println!(
            "{}: a connection's worst ACK at 1,000,000 segments takes {:.1} µs (under 100: {})",
            pattern.name,
            nanos as f64 / 1000.0,
            verdict(nanos < 100_000)
        );
    }
    let [one_loss, ..] = Pattern::ALL;
    let [walk, board] = [PER_BLOCK_WALK, SCOREBOARD].map(|subject| find(subject, one_loss, 20_000));
    if let Some((walk, board)) = walk.zip(board) {
        let ratio = walk.visits / board.visits;
        println!(
            "one_loss at 20,000 segments: the scoreboard visits {ratio:.0} times fewer entries \
             than the per-block walk (at least 1000: {}), and is {:.0} times as fast",
            verdict(ratio >= 1000.0),
            walk.mean_nanos / board.mean_nanos
        );
    }
}

pub(crate) fn write_json(rows: &[Row], path: &Path) -> io::Result<()> {
    let rows: Vec<_> = rows.iter().map(Row::to_json).collect();
    fs::write(path, serde_json::to_string_pretty(&rows)? + "\n")
}
