//! Reading the meters as time passes, and at the end.

use longhaul_cc::{Instant, Span};

use super::packet::Side;
use super::{METER_SLOT, Simulator};
use crate::metrics::{SenderSample, jain, throughput_ratio};
use crate::{ChannelOutcome, FlowOutcome, Outcome};

impl Simulator<'_, '_> {
    pub(super) fn wake_meters(&mut self, now: Instant) {
        if now == self.warmup {
            for source in &mut self.sources {
                source.meter.end_warmup();
            }
            for (meter, flow) in self.meters.flows.iter_mut().zip(&self.flows) {
                meter.end_warmup(flow);
            }
        }
        if self.meters.series.strikes(now) {
            self.extend_series(now);
        }
        let flows = &self.flows[..self.listed_flows];
        let busy = self.network.ports[self.network.bottleneck].model.busy_time(now);
        for scale in &mut self.meters.time_scales {
            scale.pass_time(now, flows, busy);
        }
        self.meters.convergence.pass_time(now, flows);
        let warmup = if now < self.warmup { self.warmup } else { Instant::NEVER };
        self.schedule.set(METER_SLOT, self.meters.next_wake().min(warmup));
    }

    fn extend_series(&mut self, now: Instant) {
        let interval = self.meters.series.interval;
        // Flows without series need samples only for their means, and a tenth is plenty.
        let tenth = (now.as_nanos() / interval.as_nanos()).is_multiple_of(10);
        let few = self.scenario.measurement.series_flows.min(self.listed_flows);
        for index in 0..if tenth { self.listed_flows } else { few } {
            let sample = self.sample_senders(index);
            self.meters.flows[index].sample(
                &self.flows[index],
                sample,
                interval,
                now > self.warmup,
            );
        }
        for source in &mut self.sources {
            source.meter.sample(interval);
        }
        for port in &mut self.network.ports {
            port.meter.sample(now, interval, &port.model);
        }
    }

    /// The total window and the mean round-trip time of a flow's open connections.
    pub(super) fn sample_senders(&self, flow: usize) -> Option<SenderSample> {
        let (mut count, mut window, mut rtt) = (0, 0, Span::ZERO);
        for &id in &self.flows[flow].sessions {
            let Some(sender) = self.sessions[id].connection(Side::Sender) else { continue };
            let info = sender.info();
            let Some(smoothed) = info.rtt else { continue };
            count += 1;
            window += info.window;
            rtt += smoothed.into();
        }
        (count > 0).then(|| SenderSample { window, rtt: rtt / count })
    }

    pub(super) fn finish(mut self, seed: u64) -> Outcome {
        self.wake_meters(self.end);
        for flow in 0..self.flows.len() {
            self.cut_off(self.end, flow);
        }
        let (scenario, measured) = (self.scenario, self.end - self.warmup);
        let (flows, channels) = (self.flow_outcomes(), self.channel_outcomes());
        let workloads: Vec<_> = (self.sources.iter_mut())
            .map(|source| source.meter.outcome(source.workload, measured))
            .collect();
        let goodputs = self.competing_goodputs(&flows);
        let foreground = flows.iter().filter(|flow| flow.foreground);
        let fairness_undefined = foreground.clone().count() > 1 && jain(&goodputs).is_none();
        let unshared = if foreground.clone().count() == 1 { 1.0 } else { f64::NAN };
        let mut synchronization = self.meters.synchronization.outcome();
        if fairness_undefined {
            (synchronization.mean_rate, synchronization.global_rate) = (None, None);
        }
        let latest = foreground.max_by(|a, b| a.start_s.total_cmp(&b.start_s));
        let bottleneck = &channels[self.network.bottleneck];
        Outcome {
            seed,
            duration_s: self.end.as_secs_f64(),
            warmup_s: self.warmup.as_secs_f64(),
            utilization: bottleneck.utilization,
            packets: bottleneck.packets,
            loss_rate: bottleneck.loss_rate,
            queue_delay: bottleneck.queue_delay.clone(),
            goodput_bps: (workloads.iter().zip(&scenario.workloads))
                .filter(|(_, workload)| !workload.background)
                .fold(0.0, |total, (outcome, _)| total + outcome.goodput_bps),
            jain: jain(&goodputs).unwrap_or(unshared),
            throughput_ratio: throughput_ratio(&goodputs).unwrap_or(unshared),
            fairness_undefined,
            convergence_s: latest.and_then(|flow| flow.convergence_s),
            synchronization,
            time_scales: self.meters.time_scales.iter().map(|scale| scale.outcome()).collect(),
            bottleneck: self.network.bottleneck,
            hosts: (self.processors.iter())
                .map(|processor| processor.outcome(&scenario.hosts[processor.host].name, measured))
                .collect(),
            series_interval_s: self.meters.series.interval.as_secs_f64(),
            flows,
            workloads,
            channels,
        }
    }

    /// The goodputs of the foreground flows, if there are several and they all ran at one time.
    fn competing_goodputs(&self, outcomes: &[FlowOutcome]) -> Vec<f64> {
        let flows = (self.flows.iter().zip(outcomes))
            .filter(|(flow, _)| flow.foreground && !flow.was_done_by(self.warmup));
        let last_start = flows.clone().map(|(flow, _)| flow.start).max().unwrap_or_default();
        let overlap = flows.clone().all(|(flow, _)| !flow.was_done_by(last_start));
        let goodputs: Vec<_> = flows.map(|(_, outcome)| outcome.goodput_bps).collect();
        if overlap && goodputs.len() > 1 { goodputs } else { Vec::new() }
    }

    fn flow_outcomes(&mut self) -> Vec<FlowOutcome> {
        let meters = &mut self.meters;
        let flows = meters.flows.iter_mut().zip(&self.flows).enumerate();
        let outcomes = flows.map(|(index, (meter, flow))| FlowOutcome {
            cc: self.scenario.workloads[flow.workload].protocol(),
            convergence_s: meters.convergence.time_of(index).map(Span::as_secs_f64),
            synchronization_rate: meters.synchronization.rate_of(index),
            ..meter.outcome(flow, self.warmup)
        });
        outcomes.collect()
    }

    fn channel_outcomes(&mut self) -> Vec<ChannelOutcome> {
        let links = self.scenario.links.iter();
        let ends = links.flat_map(|link| [(&link.from, &link.to), (&link.to, &link.from)]);
        let outcomes = self.network.ports.iter_mut().zip(ends).map(|(port, (from, to))| {
            let outcome = port.meter.outcome(self.end, &port.model);
            ChannelOutcome { from: from.clone(), to: to.clone(), ..outcome }
        });
        outcomes.collect()
    }
}
