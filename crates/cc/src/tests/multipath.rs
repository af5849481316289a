use super::*;

fn subflows(name: &str, windows: &[f64]) -> Bench {
    let mut bench = Bench::new(name);
    (1..windows.len()).for_each(|_| bench.join());
    windows.iter().enumerate().for_each(|(index, window)| bench.on(index).set(*window));
    bench.flows.iter_mut().for_each(|flow| flow.in_flight = flow.window as u64);
    bench
}

/// What one segment's acknowledgment adds to each subflow, from the same state.
#[track_caller]
fn assert_steps(bench: &mut Bench, expected: &[f64]) {
    for (index, expected) in expected.iter().enumerate() {
        let before = bench.flows.clone();
        assert_near(bench.on(index).deliver(ack(1.0)), *expected);
        bench.flows = before;
    }
}

#[test]
fn dmctcp_opens_its_channels_after_the_first_congestion() {
    let mut dmctcp = Bench::new("dmctcp");
    assert_eq!(dmctcp.controller.subflows(), Some(1));
    assert_near(dmctcp.round(100.0), 10.0);
    dmctcp.lose();
    assert_eq!(dmctcp.controller.subflows(), Some(5));
    dmctcp.join();
    assert_eq!((dmctcp.window(), dmctcp.threshold()), (2.0, 2.0));
}

#[test]
fn dmctcp_grows_by_two_a_round_with_the_smallest_fastest() {
    assert_steps(&mut subflows("dmctcp", &[10.0, 20.0, 30.0]), &[0.1, 0.02, 0.02]);
    assert_steps(&mut subflows("dmctcp", &[10.0; 3]), &[0.1, 0.05, 0.05]);
}

#[test]
fn dmctcp_cuts_only_the_largest_and_once_a_round() {
    let mut dmctcp = subflows("dmctcp", &[20.0, 20.0, 30.0]);
    assert_eq!(dmctcp.on(1).signal(Signal::Loss), Response::Ignore);
    assert_eq!((dmctcp.window(), dmctcp.threshold()), (20.0, 20.0));
    assert_near(dmctcp.on(2).lose(), 15.0);
    dmctcp.wait(0.1);
    assert_near(dmctcp.on(1).lose(), 20.0);
    dmctcp.wait(0.001);
    assert_near(dmctcp.on(1).mark(), 10.0);
    assert_near(dmctcp.on(0).lose(), 20.0);
}

#[test]
fn dmctcp_leaves_idle_channels_out() {
    let mut dmctcp = subflows("dmctcp", &[10.0, 20.0, 500.0]);
    dmctcp.flows[2].active = false;
    assert_steps(&mut dmctcp, &[0.1, 0.05]);
    assert_near(dmctcp.on(1).lose(), 10.0);
}

#[test]
fn dmctcp_times_out_as_usual_and_counts_that_as_a_cut() {
    let mut dmctcp = subflows("dmctcp", &[10.0, 30.0]);
    dmctcp.on(0).time_out();
    assert_eq!((dmctcp.window(), dmctcp.threshold()), (1.0, 5.0));
    assert_near(dmctcp.on(1).lose(), 30.0);
}

#[test]
fn one_subflow_is_reno() {
    let reno = Bench::new("reno").mean_window(1e-2, 100.0);
    for name in ["dmctcp(channels=1)", "lia(subflows=1)", "olia(subflows=1)"] {
        assert_near(Bench::new(name).mean_window(1e-2, 100.0), reno);
    }
}

/// Without a buffer, the largest channel halves whenever the sum exceeds the pipe.
#[test]
fn dmctcp_fills_a_bufferless_pipe_as_the_fluid_model_does() {
    for (channels, utilisation) in [(1, 0.75), (2, 0.857), (3, 0.904), (5, 0.943)] {
        let mut dmctcp = subflows("dmctcp", &vec![100.0; channels]);
        let mut carried = 0.0;
        for round in 0..20_000 {
            dmctcp.wait(0.1);
            let total: f64 = dmctcp.flows.iter().map(Flow::segments).sum();
            carried += if round < 10_000 { 0.0 } else { total / 1000.0 };
            for index in 0..channels {
                let window = dmctcp.on(index).window();
                _ = if total > 1000.0 { dmctcp.lose() } else { dmctcp.deliver(ack(window)) };
            }
        }
        assert_within(carried / 10_000.0, utilisation, 0.004);
    }
}

#[test]
fn lia_links_the_increases() {
    assert_steps(&mut subflows("lia", &[10.0, 10.0]), &[0.025, 0.025]);
    let mut unequal = subflows("lia", &[10.0, 20.0]);
    unequal.on(0).set_rtt(10.0);
    assert_steps(&mut unequal, &[0.0694, 0.05]);
    assert_near(unequal.on(1).lose(), 10.0);
}

#[test]
fn lia_counts_only_what_a_subflow_has_in_flight() {
    let mut lia = subflows("lia", &[10.0, 1000.0]);
    lia.flows[1].in_flight = 10_000;
    assert_steps(&mut lia, &[0.025]);
    lia.flows[1].in_flight = 0;
    assert_steps(&mut lia, &[0.1]);
}

#[test]
fn lia_weighs_subflows_by_bytes() {
    let mut lia = subflows("lia", &[10.0, 10.0]);
    lia.flows[1].mss = MSS / 2.0;
    assert_steps(&mut lia, &[0.025]);
}

#[test]
fn olia_shifts_window_to_the_path_that_loses_least() {
    let mut olia = subflows("olia", &[10.0, 30.0]);
    olia.flows[0].delivered = 1_000_000;
    assert_steps(&mut olia, &[0.05625, 0.002083]);
    olia.flows[1].delivered = 2_000_000;
    assert_steps(&mut olia, &[0.00625, 0.01875]);
    // Two losses in a row make the second path the worse one again.
    olia.on(1).lose();
    olia.lose();
    olia.set(30.0);
    assert_steps(&mut olia, &[0.05625, 0.002083]);
}

#[test]
fn uncoupled_subflows_share_no_state() {
    assert_eq!(Bench::new("bic(subflows=1)").controller.subflows(), None);
    let mut bic = subflows("bic(subflows=2)", &[1000.0, 960.0]);
    assert_eq!(bic.controller.subflows(), Some(2));
    bic.on(0).lose();
    bic.set(960.0);
    assert_near(bic.on(0).increase(), 10.0);
    assert_near(bic.on(1).increase(), 48.0);
}

#[test]
fn a_timeout_in_a_recovery_counts_as_dmctcps_latest_cut() {
    let mut dmctcp = Bench::at("dmctcp", 100.0);
    dmctcp.join();
    dmctcp.set(40.0);
    dmctcp.on(0).time_out_in_recovery(1.0);
    assert_near(dmctcp.on(1).lose(), 40.0);
}
