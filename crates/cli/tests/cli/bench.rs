//! `longhaul bench`: that it measures everything and restores everything, not how fast it is.

use std::fs;

use longhaul_testbed::{Namespace, Network, require_root};
use rustix::process::Signal;
use serde_json::Value;

use crate::doctor::settings;
use crate::process::{Running, assert_says, eventually, failure, run_in, with_default_signals};
use crate::{Place, json, longhaul, number, succeeded, text};

fn assert_has_every_load(report: &Value) {
    assert_eq!((&report["version"], &report["driver"]), (&1.into(), &"veth".into()));
    assert_eq!((&report["native_xdp"], &report["zero_copy"]), (&true.into(), &false.into()));
    let mut loads = std::collections::BTreeSet::new();
    for row in report["bulk"].as_array().unwrap() {
        assert!(number(&row["goodput_bps"]["median"]) > 0.0, "{row}");
        assert!(number(&row["cpu_seconds_per_gigabyte"]["median"]) > 0.0, "{row}");
        loads.insert(["stack", "batching", "connections"].map(|key| row[key].to_string()));
    }
    assert_eq!(loads.len(), 8);
}

/// A pair whose left end has offloads to turn off, and one of TSO's kinds off already.
fn offloaded_pair() -> Network {
    let network = Network::pair();
    network.left.shell("ethtool -K eth0 tx on; ethtool -K eth0 tx-tcp6-segmentation off");
    network
}

fn against_peer(network: &Network, flags: &str) -> Running {
    let arguments = format!("bench --iface eth0 --peer {} {flags}", network.right.v4());
    Running::start(&network.left, with_default_signals(longhaul(&arguments)))
}

#[test]
fn with_no_interface_it_measures_both_ends_of_its_own_pair() {
    require_root!();
    let home = Namespace::create();
    let links = home.shell("ip link");
    let mut bench = Running::start(&home, longhaul("bench --time 0.1 --rounds 1 --json"));
    let report = json(&succeeded(bench.wait()));
    assert_has_every_load(&report);
    assert!(number(&report["ceiling_bps"]["median"]) > 0.0);
    assert_eq!(report["round_trips"].as_array().unwrap().len(), 4);
    for row in report["round_trips"].as_array().unwrap() {
        let [p50, p99] = ["p50_us", "p99_us"].map(|key| number(&row[key]["median"]));
        assert!(0.0 < p50 && p50 <= p99, "{row}");
    }
    assert_says(&bench.place.read("bench-report/report.html"), "native XDP, copy mode");
    assert_eq!(fs::read_dir(bench.place.path("bench-report/figures")).unwrap().count(), 3);
    assert_eq!(home.shell("ip link"), links);
}

#[test]
fn against_iperf3_it_leaves_the_interface_as_it_was() {
    require_root!();
    let network = offloaded_pair();
    let (before, server) = (settings(&network.left), Running::iperf3_server(&network.right, ""));
    let report = json(&succeeded(against_peer(&network, "-t 0.2 --rounds 1 --json").wait()));
    assert_has_every_load(&report);
    assert_eq!(report["ceiling_bps"], Value::Null);
    assert_eq!(server.printed().matches("Accepted connection").count(), 8);
    assert_eq!(settings(&network.left), before);
}

#[test]
fn a_signal_or_a_failure_puts_the_offloads_back() {
    require_root!();
    for signal in [Some(Signal::INT), Some(Signal::TERM), Some(Signal::HUP), None] {
        let network = offloaded_pair();
        let (before, server) =
            (settings(&network.left), Running::iperf3_server(&network.right, ""));
        let mut bench = against_peer(&network, "-t 0.2");
        eventually("batching to be off", || {
            let now = settings(&network.left);
            now.contains("tx-tcp-segmentation: off")
                && now.contains("generic-segmentation-offload: off")
        });
        match signal {
            Some(signal) => bench.signal(signal),
            None => drop(server),
        }
        assert_says(&failure(bench.wait()), if signal.is_some() { "interrupt" } else { "error: " });
        assert_eq!(settings(&network.left), before);
    }
}

/// No interface here has LRO, so a stand-in for ethtool says that this one has.
#[test]
fn what_generic_xdp_turns_off_is_put_back_after_a_run_of_longhaul() {
    require_root!();
    let (network, tools) = (Network::pair(), Place::new());
    let script =
        "#!/bin/sh\necho \"$@\" >> calls\nprintf 'large-receive-offload: on\\nrx-gro-hw: on\\n'\n";
    tools.write("ethtool.txt", script);
    let [source, program] = ["ethtool.txt", "ethtool"].map(|name| tools.path(name));
    network.left.shell(&format!("install {source:?} {program:?}"));
    let mut command = longhaul(&format!("bench --iface eth0 --peer {}", network.right.v4()));
    command.env("PATH", tools.path(""));
    let mut bench = Running::start(&network.left, command);
    assert_says(&failure(bench.wait()), "Longhaul, 1 connection(s), with batching: unable to");
    assert_eq!(bench.place.read("calls"), "-V\n-k eth0\n-K eth0 lro on rx-gro-hw on\n");
}

#[test]
fn mistakes_are_named_before_anything_is_measured() {
    assert_says(&Place::new().refusal("bench --iface eth0"), "--peer");
    assert_says(&Place::new().refusal("bench --time 0"), "0.05 to 3600");
    require_root!();
    let network = Network::pair();
    assert_says(&failure(against_peer(&network, "").wait()), "unable to connect to server");
    let output = run_in(&network.left, longhaul("bench --out /dev/null/report"));
    assert!(!text(&output.stderr).contains("Round"));
    assert_says(&failure(output), "--out");
}
