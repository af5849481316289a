//! The metrics, on traffic whose answers are known.

use longhaul_lab::{Buffer, Loss, Traffic};

use super::{assert_near, channel, dumbbell, flows, millis, run, seconds, udp, window_limited};

#[test]
fn fairness_of_flows_held_at_one_to_three() {
    let workloads = vec![window_limited(20), window_limited(60), udp(5.0)];
    let outcome = run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), workloads, 2, 10));
    assert_near(outcome.jain, 0.8, 0.01);
    assert_near(outcome.throughput_ratio, 1.0 / 3.0, 0.02);
    let longest = outcome.time_scales.last().unwrap();
    assert_eq!(longest.interval_s, 2.0);
    assert_near(longest.jain.unwrap(), 0.8, 0.01);
    assert!(longest.flow_cov.unwrap() < 0.02);
}

#[test]
fn flows_that_are_done_within_the_warmup_do_not_count_as_starved() {
    let (mut stopped, mut completed) = (window_limited(20), window_limited(20));
    stopped.stop = Some(seconds(2));
    completed.traffic = Traffic::Transfer(10_000);
    let workloads = vec![window_limited(20), stopped, completed, window_limited(60)];
    let outcome = run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), workloads, 2, 10));
    assert_near(outcome.jain, 0.8, 0.01);
    assert_near(outcome.throughput_ratio, 1.0 / 3.0, 0.02);
}

#[test]
fn the_warmup_is_left_out_of_rates_but_not_of_counts_and_series() {
    let mut early = udp(20.0);
    early.stop = Some(seconds(2));
    let outcome = run(&dumbbell(channel(10.0, Buffer::Packets(10)), vec![early, udp(2.0)], 3, 10));
    assert_near(outcome.utilization, 0.2, 0.002);
    assert_eq!((outcome.loss_rate, outcome.queue_delay.max_s), (0.0, 0.0));
    assert_eq!(outcome.flows[0].goodput_bps, 0.0);
    assert_near(outcome.packets as f64, (2.0 * 10e6 + 8.0 * 2e6) / 12_000.0, 0.01);
    let series = outcome.channels[0].series.as_ref().unwrap();
    assert_eq!((outcome.series_interval_s, series.utilization.len()), (0.01, 1000));
    assert_eq!(series.losses.iter().sum::<u64>(), outcome.channels[0].dropped);
    assert_eq!(series.utilization[100], 1.0);
    assert_near(series.queue_delay_s[100], 0.012, 0.1);
    assert_near(series.peak_queue_delay_s[100], 0.012, 0.1);
}

/// Half the time at 2 and half at 6 is a mean of 4 and a deviation of 2.
#[test]
fn variation_of_a_load_that_steps_up() {
    let mut late = udp(4.0);
    late.start = seconds(6);
    let mut scenario = dumbbell(channel(10.0, Buffer::Bdp(1.0)), vec![udp(2.0), late], 2, 10);
    scenario.measurement.time_scales = Some(vec![seconds(1), seconds(8)]);
    let outcome = run(&scenario);
    assert_near(outcome.time_scales[0].bottleneck_cov.unwrap(), 0.5, 0.01);
    assert_eq!(outcome.time_scales[1].bottleneck_cov, None);
}

#[test]
fn fairness_grows_with_the_time_scale() {
    let mut bottleneck = channel(100.0, Buffer::Bdp(1.0));
    bottleneck.loss = Loss::Random(0.005);
    let mut scenario = dumbbell(bottleneck, vec![flows("reno", 2)], 5, 105);
    scenario.measurement.time_scales = Some(vec![millis(200), seconds(2), seconds(20)]);
    let scales = run(&scenario).time_scales;
    assert!(scales.is_sorted_by(|short, long| short.jain < long.jain), "{scales:?}");
    assert!(scales.is_sorted_by(|short, long| short.flow_cov > long.flow_cov), "{scales:?}");
}

#[test]
fn a_later_flow_converges_when_it_reaches_four_fifths_of_the_first() {
    let time_with = |segments| {
        let mut second = window_limited(segments);
        second.start = seconds(3);
        let workloads = vec![window_limited(100), second];
        run(&dumbbell(channel(1000.0, Buffer::Bdp(1.0)), workloads, 0, 10)).convergence_s
    };
    // Its first second includes slow start.
    assert_eq!([time_with(84), time_with(76), time_with(400)], [Some(2.0), None, Some(1.0)]);
}

#[test]
fn drop_tail_synchronises_losses_and_random_loss_does_not() {
    let synchronization_with = |megabits, loss| {
        let mut bottleneck = channel(megabits, Buffer::Bdp(1.0));
        bottleneck.loss = loss;
        let mut workload = flows("scalable", 4);
        workload.receiver.receive_buffer = Some(300_000);
        run(&dumbbell(bottleneck, vec![workload], 5, 25)).synchronization
    };
    let together = synchronization_with(50.0, Loss::None);
    let apart = synchronization_with(1000.0, Loss::Random(1e-4));
    assert!(together.mean_rate.unwrap() > 0.5, "{together:?}");
    assert_near(apart.mean_rate.unwrap(), 0.25, 0.1);
    assert_near(apart.global_rate.unwrap(), 0.25 * 0.25, 0.25);
}

#[test]
fn series_stay_bounded_however_long_the_run_and_however_many_the_flows() {
    let mut trickle = udp(0.001);
    trickle.count = 20;
    let outcome = run(&dumbbell(channel(1.0, Buffer::Bdp(1.0)), vec![trickle], 0, 86_400));
    let lengths = outcome.flows.iter().filter_map(|flow| Some(flow.series.as_ref()?.rtt_s.len()));
    assert_eq!(lengths.collect::<Vec<_>>(), [864; 16]);
}

#[test]
fn completion_times_can_leave_out_the_handshake() {
    let times = |time_handshakes| {
        let mut transfer = flows("reno", 1);
        transfer.traffic = Traffic::Transfer(1000);
        let mut scenario = dumbbell(channel(1000.0, Buffer::Bdp(1.0)), vec![transfer], 0, 1);
        scenario.measurement.time_handshakes = time_handshakes;
        let outcome = run(&scenario);
        [outcome.flows[0].completion_s.unwrap(), outcome.workloads[0].completion.mean_s]
    };
    times(true).into_iter().for_each(|time| assert_near(time, 0.06, 0.01));
    times(false).into_iter().for_each(|time| assert_near(time, 0.02, 0.01));
}

#[test]
fn undefined_fairness_is_no_number_even_after_saving() {
    use longhaul_lab::{Channel, Outcome, Scenario, Workload};
    use std::time::Duration;

    let mut flows = vec![Workload::new(Default::default(), 1); 2];
    (flows[0].stop, flows[1].start) = (Some(Duration::from_secs(1)), Duration::from_secs(2));
    let mut scenario = Scenario::dumbbell(Channel::new(1e6), Duration::from_millis(10), flows);
    scenario.duration = Duration::from_secs(3);
    let outcome = longhaul_lab::run(&scenario, 1).unwrap();
    let saved: Outcome = serde_json::from_str(&serde_json::to_string(&outcome).unwrap()).unwrap();
    for run in [outcome, saved] {
        assert!(run.fairness_undefined && run.jain.is_nan() && run.throughput_ratio.is_nan());
    }
}
