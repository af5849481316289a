//! What the stack does in a few short scenarios, kept as text so that a review sees every change.
//! `UPDATE_EXPECT=1` rewrites the files; see `docs/testing.md`.

use std::path::Path;

use expect_test::expect_file;
use longhaul_lab::{Experiment, FlowOutcome, Outcome, WorkloadOutcome};

/// Runs each point of `NAME.toml`, and compares the outcomes with `NAME.txt`.
fn check(name: &str) {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    let experiment = Experiment::load(&stem.with_extension("toml"), &[]).unwrap();
    assert!(experiment.warnings.is_empty(), "{:?}", experiment.warnings);
    let points = experiment.points.iter().map(|point| {
        let outcome = longhaul_lab::run(point.scenario(), *point.seeds.start()).unwrap();
        format!("{}: {}", point.values.join(", "), describe(&outcome))
    });
    expect_file![stem.with_extension("txt")].assert_eq(&points.collect::<Vec<_>>().join("\n"));
}

fn describe(outcome: &Outcome) -> String {
    let link = &outcome.channels[outcome.bottleneck];
    let flows = outcome.flows.iter().map(describe_flow);
    let transfers = outcome.workloads.iter().filter(|it| it.completed > 0).map(describe_transfers);
    format!(
        "queue {:.3} ms, dropped {}, lost {}, marked {}\n{}",
        link.queue_delay.mean_s * 1e3,
        link.dropped,
        link.lost,
        link.marked,
        flows.chain(transfers).collect::<String>(),
    )
}

fn describe_flow(flow: &FlowOutcome) -> String {
    assert_eq!(flow.failure, None);
    let windows = &flow.series.as_ref().unwrap().window_bytes;
    format!(
        "  {}: {:.3} Mb/s, sent {}, retransmits {}, timeouts {}, congestion events {}\n    \
         cwnd, kB:{}\n",
        flow.cc,
        flow.goodput_bps / 1e6,
        flow.packets_sent,
        flow.retransmits,
        flow.timeouts,
        flow.congestion_events,
        windows.iter().map(|bytes| format!(" {:4.0}", bytes / 1e3)).collect::<String>(),
    )
}

fn describe_transfers(workload: &WorkloadOutcome) -> String {
    assert_eq!(workload.failed, 0);
    format!(
        "  {}: {} transfers in {:.3} ms (at most {:.3}), retransmits {}, timeouts {}\n",
        workload.name,
        workload.completed,
        workload.completion.mean_s * 1e3,
        workload.completion.max_s * 1e3,
        workload.retransmits,
        workload.timeouts,
    )
}

macro_rules! snapshots {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

snapshots!(loss_based, high_speed, delay_based, bbr, data_centre, multipath, recovery, short_flows);
