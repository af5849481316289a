//! Bulk goodput of two stacks on one core, joined by a link in memory, beside smoltcp.
//!
//! `cargo bench --bench throughput` prints a table and writes `target/throughput.json`. With the
//! names of rows as arguments it runs only those, for a profiler.

mod copying_pair;
mod harness;
mod long_path;
mod longhaul_pair;
mod smoltcp_pair;
mod sockets_pair;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Barrier;
use std::time::Duration;
use std::{env, fs, thread};

use copying_pair::CopyingPair;
use harness::{Calls, Pair, goodput, verify};
use long_path::{LongPathCopies, LongPathPair};
use longhaul_pair::LonghaulPair;
use serde_json::json;
use smoltcp_pair::SmoltcpPair;
use sockets_pair::SocketsPair;

const RUNS: usize = 5;
const RUN_TIME: Duration = Duration::from_millis(600);
const TRIAL_TIME: Duration = Duration::from_millis(100);
const SMOLTCP_BUFFERS_KIB: [usize; 7] = [16, 32, 64, 128, 256, 512, 1024];

struct Row {
    name: &'static str,
    /// The row to compare with, and the least ratio wanted if any.
    target: Option<(&'static str, Option<f64>)>,
    subflows: usize,
    /// Each has a pair of its own, and their goodputs add up.
    threads: usize,
    build: Box<dyn Fn() -> Box<dyn Pair> + Sync>,
}

impl Row {
    fn new<P: Pair + 'static>(
        name: &'static str,
        target: Option<(&'static str, Option<f64>)>,
        build: impl Fn() -> P + Sync + 'static,
    ) -> Self {
        Self { name, target, subflows: 1, threads: 1, build: Box::new(move || Box::new(build())) }
    }

    fn goodput(&self) -> f64 {
        let start = Barrier::new(self.threads);
        let measure = || {
            let mut pair = (self.build)();
            start.wait();
            let rate = goodput(&mut *pair, RUN_TIME);
            assert_eq!(pair.subflows(), self.subflows, "{} is not what it says", self.name);
            rate
        };
        thread::scope(|scope| {
            let others: Vec<_> = (1..self.threads).map(|_| scope.spawn(measure)).collect();
            measure() + others.into_iter().map(|other| other.join().unwrap()).sum::<f64>()
        })
    }
}

fn rows(smoltcp_buffer: usize) -> Vec<Row> {
    let of_plain = |ratio| Some(("longhaul", Some(ratio)));
    let channels = |name, algorithm| Row {
        subflows: 5,
        ..Row::new(name, of_plain(0.8), move || LonghaulPair::five_channels(algorithm))
    };
    let plain = || LonghaulPair::new(1, 0);
    vec![
        Row::new("smoltcp", None, move || SmoltcpPair::new(smoltcp_buffer, Calls::Copying)),
        Row::new("copies_alone", Some(("smoltcp", None)), || CopyingPair::new(false)),
        Row::new("copies_and_checksums", Some(("smoltcp", None)), || CopyingPair::new(true)),
        Row::new("longhaul", Some(("smoltcp", Some(2.25))), plain),
        Row::new("longhaul_sockets", Some(("smoltcp", Some(2.0))), SocketsPair::new),
        Row::new("smoltcp_closures", None, move || {
            SmoltcpPair::new(smoltcp_buffer, Calls::ZeroCopy)
        }),
        Row::new("longhaul_zero_copy", Some(("smoltcp_closures", None)), LonghaulPair::zero_copy),
        Row::new("long_path_copies", None, LongPathCopies::new),
        Row::new("longhaul_long_path", Some(("long_path_copies", Some(0.7))), LongPathPair::new),
        channels("longhaul_5_channels", "dmctcp(channels=5)"),
        channels("longhaul_5_subflows", "cubic(subflows=5)"),
        Row::new("longhaul_10000_idle", of_plain(0.9), || LonghaulPair::new(1, 10_000)),
        Row::new("longhaul_1000_busy", of_plain(0.6), || LonghaulPair::new(1000, 0)),
        Row { threads: 2, ..Row::new("longhaul_2_cores", of_plain(1.8), plain) },
    ]
}

fn main() -> ExitCode {
    let only: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let needs_smoltcp = only.is_empty() || only.iter().any(|name| name.starts_with("smoltcp"));
    let smoltcp_buffer = if needs_smoltcp { best_smoltcp_buffer() } else { 0 };
    let mut rows = rows(smoltcp_buffer);
    let names: Vec<_> = rows.iter().map(|row| row.name).collect();
    rows.retain(|row| only.is_empty() || only.iter().any(|name| name == row.name));
    if rows.is_empty() {
        eprintln!("there is no such row: choose one of {}", names.join(", "));
        return ExitCode::FAILURE;
    }

    for row in &rows {
        let mut pair = (row.build)();
        verify(&mut *pair);
        pair.note().inspect(|note| println!("{}: {note}\n", row.name));
    }
    let runs = interleave(&rows, RUNS, Row::goodput);
    print_table(&rows, &runs);
    if only.is_empty() {
        write_json(&rows, &runs, smoltcp_buffer);
    }
    ExitCode::SUCCESS
}

fn best_smoltcp_buffer() -> usize {
    let trial = |kib: &usize| goodput(&mut SmoltcpPair::new(kib << 10, Calls::Copying), TRIAL_TIME);
    let runs = interleave(&SMOLTCP_BUFFERS_KIB, RUNS, trial);
    let rates: Vec<_> =
        SMOLTCP_BUFFERS_KIB.iter().zip(runs.iter().map(|runs| median(runs))).collect();
    for (kib, rate) in &rates {
        println!("smoltcp with {kib:>4} KiB buffers: {:5.1} Gb/s", rate / 1e9);
    }
    println!();
    rates.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(kib, _)| *kib << 10)
}

/// Measures each subject in turn, `count` times over, so that a slow spell hits them all. Returns
/// each one's results in ascending order.
fn interleave<T>(subjects: &[T], count: usize, measure: impl Fn(&T) -> f64) -> Vec<Vec<f64>> {
    let mut results = vec![Vec::new(); subjects.len()];
    for _ in 0..count {
        subjects.iter().zip(&mut results).for_each(|(subject, runs)| runs.push(measure(subject)));
    }
    results.iter_mut().for_each(|runs| runs.sort_by(f64::total_cmp));
    results
}

/// Of an odd number of results in ascending order.
fn median(runs: &[f64]) -> f64 {
    runs[runs.len() / 2]
}

fn print_table(rows: &[Row], runs: &[Vec<f64>]) {
    for (row, own) in rows.iter().zip(runs) {
        let [least, middle, most] = [own[0], median(own), own[RUNS - 1]].map(|rate| rate / 1e9);
        print!("{:<24}{middle:5.1} Gb/s ({least:.1} to {most:.1})", row.name);
        if let Some((base, wanted)) = row.target
            && let Some(index) = rows.iter().position(|row| row.name == base)
        {
            let ratio = median(own) / median(&runs[index]);
            print!("  {ratio:.2} times {base}");
            if let Some(wanted) = wanted {
                print!("; target {wanted}: {}", if ratio >= wanted { "met" } else { "MISSED" });
            }
        }
        println!();
    }
}

fn write_json(rows: &[Row], runs: &[Vec<f64>], smoltcp_buffer: usize) {
    let mut report = json!({ "version": 1, "smoltcp_buffer_bytes": smoltcp_buffer });
    for (row, runs) in rows.iter().zip(runs) {
        report[format!("{}_bps", row.name)] = json!(median(runs));
        report[format!("{}_runs_bps", row.name)] = json!(runs);
    }
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("target");
    let path = directory.join("throughput.json");
    fs::create_dir_all(&directory)
        .and_then(|()| fs::write(&path, format!("{report:#}\n")))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}
