//! Linked increases (RFC 6356): the subflows together take what one Reno flow would on the best
//! of their paths.

use crate::{
    Ack, Congestion, Context, Controller, Definition, Flow, MAX_SUBFLOWS, Parameter, Response, Span,
};

pub(crate) fn definition() -> Definition {
    Definition::new("lia", "MPTCP subflows that together take one Reno flow's share", |values| {
        Lia { subflows: values.count("subflows") }
    })
    .with_source("RFC 6356")
    .with(subflows_parameter())
}

pub(super) fn subflows_parameter() -> Parameter {
    Parameter::count("subflows", 2, 1..=MAX_SUBFLOWS, "coupled subflows to open")
}

/// A subflow that takes part in the coupling.
pub(super) struct Path {
    pub(super) index: usize,
    /// In segments.
    pub(super) window: f64,
    /// In seconds, and above zero.
    pub(super) rtt: f64,
}

/// This subflow and the other active ones, as far as their RTTs are known.
pub(super) fn paths(flow: &Context<'_>) -> impl Iterator<Item = Path> {
    flow.flows().iter().enumerate().filter_map(|(index, subflow)| {
        let rtt = subflow.smoothed_rtt?.max(Span::from_nanos(1)).as_secs_f64();
        (subflow.active || index == flow.index()).then(|| Path {
            index,
            window: subflow.segments(),
            rtt,
        })
    })
}

struct Lia {
    subflows: usize,
}

/// The lesser of cwnd and the flight (RFC 6356, 3), in bytes. Less than a segment of room cannot be
/// used, so it counts as full.
fn used_cwnd(subflow: &Flow) -> f64 {
    let flight = subflow.in_flight as f64;
    if flight + subflow.mss > subflow.window { subflow.window } else { flight }
}

/// RFC 6356, equations 1 and 2, in segments per RTT.
fn increase(flow: &Context<'_>) -> f64 {
    let (total_rate, best) = paths(flow).fold((0.0, 0.0f64), |(total, best), path| {
        // This subflow grows only when it is cwnd-limited, whatever the ACK at hand has freed.
        let is_own = path.index == flow.index();
        let rate =
            if is_own { flow.window } else { used_cwnd(&flow.flows()[path.index]) } / path.rtt;
        (total + rate, best.max(rate / path.rtt))
    });
    if total_rate > 0.0 { (flow.window * best / (total_rate * total_rate)).min(1.0) } else { 1.0 }
}

impl Controller for Lia {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let increase = increase(flow);
        flow.grow(ack, increase);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        flow.back_off(event, 0.5)
    }

    fn subflows(&self) -> Option<usize> {
        Some(self.subflows)
    }
}
