//! Several subflows on one path.

use longhaul_lab::{Buffer, Outcome, Workload};

use crate::{Path, flows, share};

/// The model of DMCTCP is a fluid that halves once for each overflow. So no burst may overflow the
/// buffer by itself, and, as in the paper's kernel, a lost retransmission is no second signal.
fn fluid(algorithm: &str) -> Workload {
    let mut workload = flows(algorithm, 1);
    workload.sender.max_burst = 1;
    workload.sender.loss_detection = longhaul_cc::LossDetection::Sack;
    workload
}

/// 100 Mb/s and 50 ms hold 417 packets, and the buffer 2% of that.
fn alone(workload: Workload) -> Outcome {
    Path::new(100.0, 50.0, Buffer::Packets(8), [workload]).run(120.0)
}

#[test]
fn dmctcp_fills_a_link_with_a_tiny_buffer_as_a_fluid_model_of_its_rules_does() {
    for (channels, expected) in [(1, 0.75), (2, 0.857), (3, 0.904), (5, 0.943)] {
        let found = alone(fluid(&format!("dmctcp(channels={channels})"))).utilization;
        println!("{channels} channels: {found:.3}");
        assert!((found - expected).abs() < 0.025, "{channels} channels: {found}");
    }
}

/// Were each channel paced by itself, their bursts would coincide and overflow the buffer.
#[test]
fn five_channels_beat_one_on_a_buffer_of_four_packets_with_the_default_settings() {
    let [one, five] = ["dmctcp(channels=1)", "dmctcp(channels=5)"].map(|algorithm| {
        Path::new(100.0, 50.0, Buffer::Packets(4), [flows(algorithm, 1)]).run(60.0).utilization
    });
    println!("one channel: {one:.3}; five: {five:.3}");
    assert!(one > 0.7 && five > one + 0.05, "one channel: {one}; five: {five}");
}

#[test]
fn dmctcp_with_one_channel_is_reno() {
    let run = |algorithm| Path::new(20.0, 40.0, Buffer::Bdp(0.3), [fluid(algorithm)]).run(60.0);
    let (one, reno) = (run("dmctcp(channels=1)"), run("reno"));
    assert!((one.utilization - reno.utilization).abs() < 0.01, "{one:#?} {reno:#?}");
    assert!(one.flows[0].congestion_events.abs_diff(reno.flows[0].congestion_events) <= 2);
}

/// RFC 6356, 1: at a shared bottleneck, take no more than one TCP would.
#[test]
fn coupled_subflows_take_one_share_and_uncoupled_ones_take_several() {
    let against_reno = |algorithm| {
        let workloads = [flows(algorithm, 2), flows("reno", 2)];
        let outcome = Path::new(1000.0, 20.0, Buffer::Bdp(1.0), workloads).lossy(1e-3).run(90.0);
        share(&outcome, 0) / share(&outcome, 1)
    };
    for coupled in ["lia(subflows=3)", "olia(subflows=3)"] {
        let ratio = against_reno(coupled);
        assert!((0.7..1.5).contains(&ratio), "{coupled}: {ratio}");
    }
    let ratio = against_reno("reno(subflows=3)");
    assert!((2.6..3.4).contains(&ratio), "uncoupled: {ratio}");
}
