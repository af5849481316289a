//! Each kind of traffic.

use longhaul_lab::{Buffer, Distribution, Incast, Loss, OnOff, Scenario, Traffic, Udp, Web};

use super::{
    PAYLOAD_SHARE, assert_near, channel, dumbbell, flows, millis, run, seconds, sending, udp,
    window_limited,
};

#[test]
fn long_flows_run_between_their_start_and_their_stop() {
    let mut workload = window_limited(20);
    (workload.count, workload.start, workload.stagger) = (2, seconds(1), seconds(2));
    workload.stop = Some(seconds(8));
    let mut scenario = dumbbell(channel(100.0, Buffer::Bdp(1.0)), vec![workload], 0, 10);
    scenario.measurement.series_interval = Some(seconds(1));
    let outcome = run(&scenario);
    for (flow, start) in outcome.flows.iter().zip([1, 3]) {
        let series = &flow.series.as_ref().unwrap().goodput_bps;
        let sending: Vec<usize> = (0..10).filter(|&second| series[second] > 0.0).collect();
        assert_eq!(sending, (start..8).collect::<Vec<_>>());
        assert_eq!(flow.goodput_bps, 8.0 * flow.bytes as f64 / (8 - start) as f64);
        assert_eq!(flow.completion_s, None);
    }
}

#[test]
fn a_transfer_within_the_initial_window_takes_one_and_a_half_round_trips() {
    let transfer = sending(Traffic::Transfer(10_000), 1);
    let outcome = run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), vec![transfer], 0, 1));
    assert_eq!((outcome.flows[0].bytes, outcome.packets), (10_000, 7));
    assert_near(outcome.flows[0].completion_s.unwrap(), 0.06, 0.005);
}

#[test]
fn parallel_connections_share_a_transfer_and_deliver_it_through_loss() {
    let mut bottleneck = channel(100.0, Buffer::Bdp(1.0));
    bottleneck.loss = Loss::Random(0.01);
    let time_with = |connections, bytes| {
        let mut transfer = sending(Traffic::Transfer(bytes), 1);
        transfer.connections = connections;
        let outcome = run(&dumbbell(bottleneck.clone(), vec![transfer], 0, 60));
        assert_eq!((outcome.flows.len(), outcome.flows[0].bytes), (1, bytes));
        outcome.flows[0].completion_s.unwrap()
    };
    assert!(time_with(4, 8_000_003) < time_with(1, 8_000_003) / 2.5);
    assert!(time_with(4, 3) < 0.1);
}

#[test]
fn incast_rounds_follow_each_other_and_overflow_a_shallow_port() {
    let mut incast = Incast::new(100_000);
    (incast.rounds, incast.pause) = (3, millis(10));
    let outcome_with = |packets| {
        let (port, senders) = (channel(1000.0, Buffer::Packets(packets)), Traffic::Incast(incast));
        let mut scenario = Scenario::incast(port, millis(1) / 10, vec![sending(senders, 30)]);
        scenario.duration = seconds(20);
        run(&scenario).workloads.remove(0)
    };
    let (deep, shallow) = (outcome_with(3000), outcome_with(40));
    for outcome in [&deep, &shallow] {
        assert_eq!((outcome.started, outcome.completed, outcome.rounds.count), (90, 90, 3));
    }
    assert_near(deep.rounds.mean_s, 30.0 * 100_000.0 * 8.0 / 1e9 / PAYLOAD_SHARE, 0.03);
    assert!(shallow.timeouts > 0 && shallow.rounds.mean_s > 0.2, "{:?}", shallow.rounds.mean_s);
}

#[test]
fn web_traffic_offers_its_load_and_completes_by_size() {
    let mut web = Web::new(100.0);
    web.size = Distribution::Exponential { mean: 20_000.0 };
    let mut workload = sending(Traffic::Web(web), 2);
    workload.rtt = Some(Distribution::Uniform { min: 0.01, max: 0.03 });
    workload.stop = Some(seconds(19));
    let outcome = run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), vec![workload], 0, 20));
    let web = &outcome.workloads[0];
    assert!(outcome.flows.is_empty() && web.completed == web.started);
    assert_near(web.started as f64, 200.0 * 19.0, 0.05);
    assert_near(web.goodput_bps, 200.0 * 20_000.0 * 8.0 * 0.95, 0.07);
    assert_near(web.final_rtt.mean_s, 0.02, 0.05);
    let [small, medium, large] = &web.completion_by_size[..] else { panic!("three classes") };
    assert_eq!((medium.above_bytes, medium.up_to_bytes), (10_000, Some(100_000)));
    assert_near(small.completion.count as f64, 0.393 * web.completed as f64, 0.06);
    assert_near(small.completion.mean_s, 1.5 * 0.02, 0.03);
    assert!(large.completion.mean_s > medium.completion.mean_s);
}

#[test]
fn web_arrivals_are_the_same_under_any_algorithm_and_refused_in_overload() {
    let outcome_with = |algorithm, max_active| {
        let mut web = Web::new(500.0);
        web.max_active = max_active;
        let mut workload = flows(algorithm, 1);
        workload.traffic = Traffic::Web(web);
        run(&dumbbell(channel(5.0, Buffer::Bdp(1.0)), vec![workload], 0, 3)).workloads.remove(0)
    };
    let (open, capped) = (outcome_with("reno", 10_000), outcome_with("cubic", 20));
    assert_eq!((open.refused, open.started), (0, capped.started + capped.refused));
    assert!(capped.started - capped.completed <= 20 && capped.refused > 1000);
}

#[test]
fn udp_keeps_its_rate_and_loses_what_does_not_fit() {
    let outcome = run(&dumbbell(channel(10.0, Buffer::Packets(10)), vec![udp(12.5)], 1, 11));
    assert_near(outcome.loss_rate, 0.2, 0.002);
    assert_near(outcome.flows[0].goodput_bps, 10e6 * 1472.0 / 1500.0, 0.001);
    assert_near(outcome.flows[0].packets_sent as f64, 12.5e6 * 11.0 / 12_000.0, 0.001);
    assert_eq!(outcome.flows[0].packets_lost, outcome.channels[0].dropped);
    assert_eq!((outcome.flows[0].cc.as_str(), outcome.utilization), ("udp", 1.0));
}

#[test]
fn udp_bursts_overflow_a_buffer_below_the_links_rate() {
    let mut bursts = Udp::new(2e6);
    (bursts.burst, bursts.packet_bytes) = (20, Some(500));
    let bursts = sending(Traffic::Udp(bursts), 1);
    let outcome = run(&dumbbell(channel(10.0, Buffer::Packets(9)), vec![bursts], 0, 10));
    assert_near(outcome.loss_rate, 0.5, 0.001);
    assert_near(outcome.utilization, 0.1, 0.01);
}

#[test]
fn reverse_traffic_delays_acknowledgments_and_stays_out_of_the_headlines() {
    let workloads = vec![window_limited(10), flows("cubic", 1).reversed()];
    let outcome = run(&dumbbell(channel(20.0, Buffer::Bdp(1.0)), workloads, 5, 20));
    assert!(outcome.channels[1].utilization > 0.98 && outcome.utilization < 0.2);
    assert!(outcome.flows[0].mean_rtt_s.unwrap() > 0.06);
    assert_eq!((outcome.jain, outcome.goodput_bps), (1.0, outcome.flows[0].goodput_bps));
}

#[test]
fn missed_deadlines_are_counted_even_if_the_transfer_never_ends() {
    let missed = |bytes, deadline| {
        let mut transfer = sending(Traffic::Transfer(bytes), 2);
        transfer.deadline = Some(millis(deadline));
        let outcome = run(&dumbbell(channel(10.0, Buffer::Bdp(1.0)), vec![transfer], 0, 1));
        outcome.workloads[0].deadlines_missed
    };
    assert_eq!([missed(1000, 70), missed(1000, 50)], [0, 2]);
    assert_eq!([missed(1 << 30, 500), missed(1 << 30, 2000)], [2, 0]);
}

#[test]
fn d2tcp_favours_the_nearer_deadline() {
    let transfer = |deadline| {
        let mut transfer = flows("d2tcp", 1);
        (transfer.traffic, transfer.deadline) =
            (Traffic::Transfer(20 << 20), Some(millis(deadline)));
        transfer
    };
    let mut port = channel(1000.0, Buffer::Packets(500));
    port.discipline = longhaul_lab::Discipline::Step(Buffer::Packets(20));
    let mut scenario = Scenario::incast(port, millis(1) / 5, vec![transfer(5000), transfer(200)]);
    scenario.duration = seconds(1);
    let outcome = run(&scenario);
    let [relaxed, urgent] = [0, 1].map(|flow| outcome.flows[flow].completion_s.unwrap());
    assert!(urgent < 0.85 * relaxed, "{urgent} {relaxed}");
}

#[test]
fn a_dead_path_fails_the_flow_and_says_why() {
    let mut bottleneck = channel(10.0, Buffer::Bdp(1.0));
    bottleneck.loss = Loss::Random(1.0);
    let outcome = run(&dumbbell(bottleneck, vec![flows("cubic", 1)], 0, 400));
    assert!(outcome.flows[0].failure.as_ref().unwrap().contains("timed out"));
    assert_eq!(
        (outcome.workloads[0].failed, outcome.goodput_bps, outcome.loss_rate),
        (1, 0.0, 1.0)
    );
}

#[test]
fn an_on_off_flow_pauses_on_one_connection_until_it_is_stopped() {
    for algorithm in ["cubic", "lia"] {
        let mut workload = flows(algorithm, 1);
        workload.traffic = Traffic::OnOff(OnOff::new(10_000, seconds(1)));
        workload.stop = Some(millis(3500));
        let outcome = run(&dumbbell(channel(100.0, Buffer::Bdp(1.0)), vec![workload], 0, 10));
        let (flow, group) = (&outcome.flows[0], &outcome.workloads[0]);
        assert_eq!((flow.bytes, flow.completion_s), (40_000, None));
        assert_eq!((group.started, group.completed, group.failed), (1, 0, 0));
    }
}

#[test]
fn connections_that_a_lost_syn_leaves_without_ecn_are_counted() {
    let count = |algorithm, ecn, loss| {
        let mut bottleneck = channel(100.0, Buffer::Bdp(1.0));
        bottleneck.loss = Loss::Random(loss);
        let mut workload = flows(algorithm, 200);
        workload.traffic = Traffic::Transfer(1000);
        (workload.sender.ecn, workload.receiver.ecn) = (ecn, ecn);
        run(&dumbbell(bottleneck, vec![workload], 0, 30)).workloads[0].without_ecn
    };
    // A tenth of the connections in each case: DCTCP asks in its second SYN too.
    assert!((8..40).contains(&count("cubic", true, 0.1)));
    assert!((8..40).contains(&count("dctcp", false, 0.1_f64.sqrt())));
    assert_eq!((count("dctcp", false, 0.0), count("cubic", false, 0.1)), (0, 0));
}

#[test]
fn multipath_that_fell_back_or_lacks_subflows_is_counted() {
    let mut bottleneck = channel(100.0, Buffer::Bdp(1.0));
    bottleneck.loss = Loss::Random(0.5);
    let outcome = run(&dumbbell(bottleneck, vec![flows("dmctcp(channels=5)", 100)], 0, 20));
    let lossy = [outcome.workloads[0].without_mptcp, outcome.workloads[0].missing_subflows];
    assert!(lossy.iter().all(|count| (1..100).contains(count)), "{lossy:?}");

    let alone = vec![flows("dmctcp(channels=5)", 1)];
    let group = &run(&dumbbell(channel(10.0, Buffer::Bdp(1.0)), alone, 0, 2)).workloads[0];
    assert_eq!([group.without_mptcp, group.missing_subflows], [0, 0]);
}
