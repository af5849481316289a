//! Scalable TCP: multiplicative increase, so recovery takes the same time at any cwnd.

use crate::{Ack, Congestion, Context, Controller, Definition, Parameter, Response};

pub(crate) fn definition() -> Definition {
    Definition::new(
        "scalable",
        "Multiplicative increase: recovers in a fixed number of RTTs",
        |values| Scalable {
            alpha: values.number("alpha"),
            beta: values.number("beta"),
            low_window: values.number("low_window"),
        },
    )
    .with_source("Kelly (2003), as in Even's thesis, 2.4.1")
    .with(Parameter::number("alpha", 0.01, 0.0001..=1.0, "relative growth in an RTT"))
    .with(Parameter::number("beta", 0.875, 0.1..=0.99, "fraction of the window kept on congestion"))
    .with(Parameter::number("low_window", 16.0, 0.0..=1e6, "Reno below this many segments"))
}

struct Scalable {
    alpha: f64,
    beta: f64,
    low_window: f64,
}

impl Controller for Scalable {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let window = flow.segments();
        flow.grow(ack, if window < self.low_window { 1.0 } else { self.alpha * window });
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        let keep = if flow.segments() < self.low_window { 0.5 } else { self.beta };
        flow.back_off(event, keep)
    }
}
