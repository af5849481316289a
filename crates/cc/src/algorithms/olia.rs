//! Opportunistic linked increases: like LIA, but cwnd moves from the largest subflows to those
//! whose paths lose least.

use super::lia::{Path, paths, subflows_parameter};
use crate::{Ack, Congestion, Context, Controller, Definition, Response};

pub(crate) fn definition() -> Definition {
    Definition::new(
        "olia",
        "Coupled MPTCP subflows that shift traffic to the best paths",
        |values| Olia { subflows: values.count("subflows"), losses: Vec::new() },
    )
    .with_source("Khalili et al. (2012); rules of the authors' Linux module")
    .with(subflows_parameter())
}

struct Olia {
    subflows: usize,
    /// By subflow.
    losses: Vec<Losses>,
}

#[derive(Clone, Copy, Default)]
struct Losses {
    delivered_at_last: u64,
    delivered_between_last_two: u64,
}

impl Olia {
    /// ℓ / rtt², which ranks paths by the rate that a Reno flow would get on them.
    fn quality(&self, flow: &Context<'_>, path: &Path) -> f64 {
        let losses = self.losses.get(path.index).copied().unwrap_or_default();
        let since_last =
            flow.flows()[path.index].delivered.saturating_sub(losses.delivered_at_last);
        since_last.max(losses.delivered_between_last_two) as f64 / (path.rtt * path.rtt)
    }

    /// Segments per RTT that go from the largest subflows to the best that are not largest.
    fn shift(&self, flow: &Context<'_>, own: &Path) -> f64 {
        let (count, largest, best) =
            paths(flow).fold((0.0, 0.0f64, 0.0f64), |(count, largest, best), path| {
                (count + 1.0, largest.max(path.window), best.max(self.quality(flow, &path)))
            });
        let gives = |path: &Path| path.window == largest;
        let takes = |path: &Path| !gives(path) && self.quality(flow, path) == best;
        let takers = paths(flow).filter(takes).count();
        if takes(own) {
            1.0 / (count * takers as f64)
        } else if gives(own) && takers > 0 {
            -1.0 / (count * paths(flow).filter(gives).count() as f64)
        } else {
            0.0
        }
    }

    fn increase(&self, flow: &Context<'_>) -> f64 {
        let Some(own) = paths(flow).find(|path| path.index == flow.index()) else {
            return 1.0;
        };
        let share =
            own.window / own.rtt / paths(flow).map(|path| path.window / path.rtt).sum::<f64>();
        share * share + self.shift(flow, &own)
    }
}

impl Controller for Olia {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let delivered = flow.slow_start(ack);
        if delivered > 0.0 {
            let increase = self.increase(flow);
            flow.increase(delivered, increase);
            // The increase can be negative, which must not bring slow start back.
            flow.threshold = flow.threshold.min(flow.window);
        }
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        self.losses.resize(self.losses.len().max(flow.index() + 1), Losses::default());
        let losses = &mut self.losses[flow.index()];
        *losses = Losses {
            delivered_at_last: flow.delivered,
            delivered_between_last_two: flow.delivered.saturating_sub(losses.delivered_at_last),
        };
        flow.back_off(event, 0.5)
    }

    fn subflows(&self) -> Option<usize> {
        Some(self.subflows)
    }
}
