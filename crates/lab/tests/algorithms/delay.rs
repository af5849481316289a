use super::*;

fn deep(workloads: impl Into<Vec<Workload>>) -> Path {
    Path::new(20.0, 30.0, Buffer::Packets(300), workloads)
}

#[test]
fn vegas_holds_a_few_packets_in_the_queue() {
    let outcome = deep([flows("vegas", 1)]).run(15.0);
    assert_in("queue", queue(&outcome), 2.0..5.0);
    assert_in("utilisation", outcome.utilization, 0.99..);
    assert_eq!(outcome.flows[0].retransmits, 0);
}

#[test]
fn vegas_loses_to_reno() {
    assert_in("share", share(&deep([flows("vegas", 1), flows("reno", 1)]).run(30.0), 0), ..0.2);
}

#[test]
fn fast_holds_its_queue_target() {
    for (name, target) in [("fast", 20.0), ("fast(alpha=100)", 100.0)] {
        let outcome = deep([flows(name, 1)]).run(9.0);
        assert_about("queue", queue(&outcome), target, 0.12);
        assert_in("utilisation", outcome.utilization, 0.99..);
        assert_eq!(outcome.flows[0].retransmits, 0);
    }
}

#[test]
fn fast_shares_evenly_whatever_the_rtt() {
    let mut far = flows("fast(alpha=30)", 1);
    far.rtt = Some(seconds(0.12).into());
    let outcome = deep([flows("fast(alpha=30)", 1), far]).run(30.0);
    assert_about("share", share(&outcome, 0), 0.5, 0.2);
}

#[test]
fn fast_lets_a_late_flow_past_100_megabits() {
    let mut late = flows("fast", 1);
    late.start = seconds(1.0);
    let outcome = Path::new(250.0, 10.0, Buffer::Bdp(2.0), [flows("fast", 1), late]).run(6.0);
    // It takes the first flow's queue for part of the path, and so gets up to 0.62.
    assert_in("share", share(&outcome, 1), 0.45..0.65);
}

#[test]
fn illinois_is_concave() {
    let tooth =
        Tooth::last(&Path::new(20.0, 30.0, Buffer::Bdp(0.5), [flows("illinois", 1)]).run(20.0));
    assert_in("risen at a fifth of the time", tooth.risen(0.2), 0.55..);
}

#[test]
fn hybrids_fill_an_empty_path_but_share_with_reno() {
    let path = |workloads: Vec<_>| Path::new(60.0, 100.0, Buffer::Bdp(0.4), workloads);
    let beside_reno = |name| share(&path(vec![flows(name, 1), flows("reno", 1)]).run(150.0), 0);
    let highspeed = beside_reno("highspeed");
    for name in ["compound", "africa"] {
        // Reno's sawtooth would use 94%.
        assert_in("utilisation alone", path(vec![flows(name, 1)]).run(120.0).utilization, 0.97..);
        assert_in(name, beside_reno(name), 0.4..highspeed - 0.1);
    }
}

#[test]
fn westwood_rides_out_random_loss() {
    let [westwood, reno] = ["westwood", "reno"].map(|name| {
        Path::new(10.0, 100.0, Buffer::Bdp(1.0), [flows(name, 1)])
            .lossy(2e-3)
            .run(120.0)
            .goodput_bps
    });
    assert_in("goodput against Reno's", westwood / reno, 1.5..);
}

#[test]
fn highspeed_lp_takes_only_what_is_left() {
    let path = |workloads: Vec<_>| Path::new(20.0, 30.0, Buffer::Bdp(2.0), workloads).run(30.0);
    let alone = path(vec![flows("highspeed-lp", 1)]);
    assert_in("utilisation alone", alone.utilization, 0.75..);
    assert_in("queue alone", queue(&alone), ..15.0);
    let mut reno = flows("reno", 1);
    reno.start = seconds(5.0);
    assert_in("share", share(&path(vec![flows("highspeed-lp", 1), reno]), 0), ..0.05);
}

/// Here the queue is shorter than a delayed ACK, and than a tick of the peer's clock.
#[test]
fn highspeed_lp_yields_on_a_short_path_too() {
    let path =
        Path::new(500.0, 0.5, Buffer::Packets(40), [flows("highspeed-lp", 1), flows("reno", 1)]);
    assert_in("share", share(&path.run(4.0), 0), ..0.1);
}
