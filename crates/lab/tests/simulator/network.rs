//! Topologies and paths.

use longhaul_lab::{Buffer, Channel, Link, Reordering, Scenario, Workload};

use super::{
    PAYLOAD_SHARE, assert_near, channel, dumbbell, flows, millis, run, seconds, udp, window_limited,
};

fn between(from: &str, to: &str, mut workload: Workload) -> Workload {
    (workload.from, workload.to) = (from.into(), to.into());
    workload
}

fn link(from: &str, to: &str, megabits: f64, delay: u64) -> Link {
    let mut forward = Channel::new(megabits * 1e6);
    forward.delay = millis(delay);
    Link::new(from, to, forward)
}

fn network(links: Vec<Link>, workloads: Vec<Workload>) -> Scenario {
    let mut scenario = Scenario::default();
    (scenario.links, scenario.workloads) = (links, workloads);
    (scenario.warmup, scenario.duration) = (seconds(2), seconds(6));
    scenario
}

#[test]
fn flows_get_their_own_round_trips_above_and_below_the_dumbbells() {
    let workloads = [Some(10), None, Some(160)].map(|rtt| {
        let mut workload = window_limited(20);
        workload.rtt = rtt.map(|rtt| millis(rtt).into());
        workload
    });
    let outcome = run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), workloads.into(), 2, 10));
    for (flow, rtt) in outcome.flows.iter().zip([0.01, 0.04, 0.16]) {
        assert_eq!(flow.base_rtt_s, rtt);
        assert_near(flow.goodput_bps, 20.0 * 1448.0 * 8.0 / rtt, 0.03);
    }
    assert_eq!(outcome.channels[0].buffer_bytes, 5_000_000);
}

#[test]
fn traffic_takes_the_fewest_links_and_the_slowest_is_the_bottleneck() {
    let mut links = vec![
        link("a", "detour", 100.0, 1),
        link("detour", "further", 100.0, 1),
        link("further", "b", 100.0, 1),
        link("a", "router", 100.0, 2),
        link("b", "router", 10.0, 8),
    ];
    links[3].reverse.mtu = 1000;
    let outcome = run(&network(links, vec![between("a", "b", flows("cubic", 1))]));
    let used: Vec<usize> = (0..10).filter(|&index| outcome.channels[index].packets > 0).collect();
    assert_eq!((used, outcome.bottleneck), (vec![6, 9], 9));
    assert_eq!((outcome.flows[0].base_rtt_s, outcome.channels[9].buffer_bytes), (0.02, 25_000));
    assert_near(outcome.goodput_bps, 10e6 * 948.0 / 1000.0, 0.01);
}

#[test]
fn a_long_path_gets_what_the_busiest_of_its_hops_leaves() {
    let workloads =
        vec![udp(30.0), between("left", "r1", udp(10.0)), between("r1", "r2", udp(30.0))];
    let hops = [50.0, 50.0, 40.0].map(|megabits| channel(megabits, Buffer::Packets(50)));
    let mut scenario = Scenario::multi_hop(hops.into(), millis(60), workloads);
    (scenario.warmup, scenario.duration) = (seconds(1), seconds(6));
    let outcome = run(&scenario);
    assert_eq!([outcome.flows[0].base_rtt_s, outcome.flows[1].base_rtt_s], [0.06, 0.02]);
    assert_near(outcome.channels[0].utilization, 0.8, 0.001);
    assert_near(outcome.channels[2].loss_rate, 1.0 / 6.0, 0.01);
    assert_near(outcome.channels[4].utilization, 25.0 / 40.0, 0.05);
    assert_eq!(outcome.bottleneck, 2);
}

#[test]
fn of_equal_links_the_one_that_flows_share_is_the_bottleneck() {
    let links = ["a", "b", "c"].map(|host| link(host, "switch", 10.0, 5));
    let workloads = ["a", "b"].map(|host| between(host, "c", flows("cubic", 1)));
    let outcome = run(&network(links.into(), workloads.into()));
    assert!(outcome.bottleneck == 5 && outcome.utilization > 0.95);
}

/// A channel with one feeder is worked out ahead of the clock, unless it is monitored.
#[test]
fn channels_that_run_ahead_behave_like_those_that_do_not() {
    let links = vec![link("a", "b", 50.0, 5), link("b", "c", 10.0, 5), link("c", "d", 20.0, 5)];
    let mut scenario = network(links, vec![between("a", "d", flows("cubic", 2))]);
    scenario.links[0].forward.monitored = true;
    let ahead = run(&scenario);
    for link in &mut scenario.links {
        (link.forward.monitored, link.reverse.monitored) = (true, true);
    }
    let mut in_step = run(&scenario);
    in_step.channels[1..].iter_mut().for_each(|channel| channel.series = None);
    assert!(ahead.channels[2].dropped > 0);
    assert!(ahead == in_step);
}

#[test]
fn jumbo_frames_carry_more_in_each_packet() {
    let mut bottleneck = channel(100.0, Buffer::Bdp(1.0));
    (bottleneck.mtu, bottleneck.overhead) = (9000, 38);
    let outcome = run(&dumbbell(bottleneck, vec![flows("cubic", 1)], 5, 25));
    assert_near(outcome.goodput_bps, 100e6 * 8948.0 / 9038.0, 0.005);
}

#[test]
fn reordering_fools_duplicate_counting_more_than_rack() {
    let mut bottleneck = channel(20.0, Buffer::Bdp(1.0));
    bottleneck.reordering = Some(Reordering::new(0.01, millis(5)));
    let goodput_with = |algorithm| {
        let mut workload = flows(algorithm, 1);
        workload.sender.undo = algorithm == "reno";
        run(&dumbbell(bottleneck.clone(), vec![workload], 5, 25)).goodput_bps
    };
    assert!(goodput_with("reno") > 0.9 * 20e6 * PAYLOAD_SHARE);
    assert!(goodput_with("reno(recovery=newreno)") < 0.6 * 20e6);
}

/// Retransmissions overtake late segments, which the receiver's PAWS test must not then discard.
#[test]
fn heavy_reordering_costs_little_with_timestamps() {
    let mut bottleneck = channel(200.0, Buffer::Bdp(1.0));
    bottleneck.reordering = Some(Reordering::new(0.2, millis(4)));
    let mut scenario = Scenario::dumbbell(bottleneck, millis(100), vec![flows("cubic", 1)]);
    (scenario.warmup, scenario.duration) = (seconds(5), seconds(15));
    for seed in 1..=3 {
        let goodput = longhaul_lab::run(&scenario, seed).unwrap().goodput_bps;
        assert!(goodput > 0.9 * 200e6 * PAYLOAD_SHARE, "{goodput} b/s with seed {seed}");
    }
}
