//! Bulk transfer, round trips and idling over veth at MTU 1500, with each end on a core of its own.
//! Needs root.
//!
//! Prints the medians of interleaved runs, writes them to `target/veth.json`, and fails if a target
//! is missed.

mod connections;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use longhaul_bench::round_trip::{self, Percentiles};
use longhaul_bench::{Spread, bulk, ceiling, idle};
use longhaul_testbed::{Network, require_root};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const RUN: Duration = Duration::from_secs(1);
const LEAST_SHARE_OF_CEILING: f64 = 0.9;
const MOST_IDLE_SHARE: f64 = 0.01;

struct Round {
    ceiling: f64,
    longhaul: bulk::Transfer,
    kernel: f64,
    kernel_tso: f64,
    round_trip: Percentiles,
    blocking_round_trip: Percentiles,
    kernel_round_trip: Percentiles,
    spinning_kernel_round_trip: Percentiles,
    idle: f64,
    connections: [f64; 2],
}

fn main() -> ExitCode {
    let mut met = true;
    // `cargo test --benches` runs this too, unoptimised and without the flag.
    if std::env::args().any(|argument| argument == "--bench") {
        run(&mut met);
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(met: &mut bool) {
    require_root!();
    let report = summarise(&measure());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("veth.json");
    std::fs::write(path, format!("{report:#}\n")).expect("the target directory is writable");
    *met = judge(&report);
}

fn measure() -> [Round; ROUNDS] {
    let (xdp, [plain, offloaded]) = (Network::pair(), [false, true].map(bulk::kernel_network));
    [(); ROUNDS].map(|()| Round {
        ceiling: ceiling::measure(&xdp, RUN).unwrap(),
        longhaul: bulk::longhaul(&xdp, 1, true, RUN).unwrap(),
        kernel: bulk::kernel(&plain, 1, RUN).unwrap().goodput_bps,
        kernel_tso: bulk::kernel(&offloaded, 1, RUN).unwrap().goodput_bps,
        round_trip: round_trip::longhaul(&xdp, true, RUN).unwrap(),
        blocking_round_trip: round_trip::longhaul(&xdp, false, RUN).unwrap(),
        kernel_round_trip: round_trip::kernel(&offloaded, false, RUN).unwrap(),
        spinning_kernel_round_trip: round_trip::kernel(&offloaded, true, RUN).unwrap(),
        idle: idle::measure(&xdp, RUN).unwrap(),
        connections: connections::measure(&Network::pair(), RUN / 2).unwrap(),
    })
}

/// Prints the table, and returns its medians.
fn summarise(rounds: &[Round]) -> Value {
    println!("{:<36}{:>8}{:>8}{:>8}", "", "median", "least", "most");
    let row = |name: &str, unit: f64, figure: &dyn Fn(&Round) -> f64| {
        let spread = Spread::of(rounds.iter().map(figure));
        let [median, least, most] = [spread.median, spread.least, spread.most].map(|x| x / unit);
        println!("{name:<36}{median:>8.3}{least:>8.3}{most:>8.3}");
        spread.median
    };
    let round_trip = |name: &str, of: fn(&Round) -> Percentiles| {
        json!({
            "p50": row(&format!("{name}, p50, µs"), 1.0, &|round| of(round).p50),
            "p99": row(&format!("{name}, p99, µs"), 1.0, &|round| of(round).p99),
        })
    };
    row("engine with no TCP, Mpps", 8e6 * ceiling::PAYLOAD as f64, &|round| round.ceiling);
    json!({
        "version": 1,
        "ceiling_bps": row("engine with no TCP, Gb/s", 1e9, &|round| round.ceiling),
        "longhaul_bps": row("Longhaul, Gb/s", 1e9, &|round| round.longhaul.goodput_bps),
        "share_of_ceiling": row("  of the ceiling", 1.0, &|round| round.longhaul.goodput_bps / round.ceiling),
        "least_share_of_ceiling":
            Spread::of(rounds.iter().map(|round| round.longhaul.goodput_bps / round.ceiling)).least,
        "acks_per_segment": row("  ACKs per data segment", 1.0, &|round| {
            let counters = round.longhaul.counters[0];
            counters.segments_received as f64 / counters.data_segments_sent as f64
        }),
        "retransmits": row("  retransmissions", 1.0, &|round| round.longhaul.counters[0].retransmits as f64),
        "kernel_bps": row("kernel without TSO, Gb/s", 1e9, &|round| round.kernel),
        "kernel_tso_bps": row("kernel with TSO, Gb/s", 1e9, &|round| round.kernel_tso),
        "round_trip_us": round_trip("Longhaul, busy-polling", |round| round.round_trip),
        "blocking_round_trip_us": round_trip("Longhaul, blocking", |round| round.blocking_round_trip),
        "kernel_round_trip_us": round_trip("kernel, blocking", |round| round.kernel_round_trip),
        "spinning_kernel_round_trip_us":
            round_trip("kernel, busy-polling", |round| round.spinning_kernel_round_trip),
        "accepted_per_second": row("connections accepted, 1,000/s", 1e3, &|round| round.connections[0]),
        "opened_per_second": row("connections opened, 1,000/s", 1e3, &|round| round.connections[1]),
        "idle_share": row("idle engine, % of a core", 0.01, &|round| round.idle),
    })
}

/// Prints a verdict on each target, and says whether all were met.
fn judge(report: &Value) -> bool {
    let figure = |pointer: &str| report.pointer(pointer).and_then(Value::as_f64).unwrap();
    let ratio =
        |ours, theirs| figure(&format!("/{ours}_us/p50")) / figure(&format!("/{theirs}_us/p50"));
    let share = figure("/least_share_of_ceiling");
    let verdicts = [
        ("least goodput over the ceiling", share, LEAST_SHARE_OF_CEILING..=f64::INFINITY),
        (
            "busy p50 over the kernel's",
            ratio("round_trip", "spinning_kernel_round_trip"),
            0.0..=1.0,
        ),
        (
            "blocking p50 over the kernel's",
            ratio("blocking_round_trip", "kernel_round_trip"),
            0.0..=1.0,
        ),
        ("share of a core when idle", figure("/idle_share"), 0.0..=MOST_IDLE_SHARE),
    ];
    println!();
    let met = verdicts.map(|(name, figure, target)| {
        let met = target.contains(&figure);
        println!(
            "{name:<36}{figure:>8.4}  target {target:?}: {}",
            if met { "met" } else { "MISSED" }
        );
        met
    });
    !met.contains(&false)
}
