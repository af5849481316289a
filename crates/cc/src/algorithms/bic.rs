//! BIC: a binary search for the cwnd of the last loss, then a mirrored probe beyond it.

use crate::{Ack, Congestion, Context, Controller, Definition, Parameter, Prior, Response, Values};

/// B: each RTT covers this fraction of the distance.
const SEARCH_DIVISOR: f64 = 4.0;
/// B / σ: the step near W_max.
const MIN_INCREASE: f64 = 0.2;
/// Relative growth while there is no loss to search for.
const UNGUIDED_GROWTH: f64 = 0.05;

pub(crate) fn definition() -> Definition {
    Definition::new("bic", "Binary search for the window of the last loss", Bic::new)
        .with_source("Xu, Harfoush and Rhee (2004), as in Even's thesis, 2.4.4; Linux's constants")
        .with(Parameter::number(
            "beta",
            0.8,
            0.1..=0.99,
            "fraction of the window kept on congestion",
        ))
        .with(Parameter::number(
            "max_increase",
            16.0,
            1.0..=1024.0,
            "most segments added in an RTT",
        ))
        .with(Parameter::number("low_window", 14.0, 0.0..=1e6, "Reno up to this many segments"))
        .with(Parameter::switch("fast_convergence", true, "yield sooner to new flows"))
}

/// Windows are in segments. `w_max` is the cwnd that the search aims at.
struct Bic {
    beta: f64,
    max_increase: f64,
    low_window: f64,
    fast_convergence: bool,
    w_max: Option<f64>,
    w_max_before_reduction: Option<f64>,
}

impl Bic {
    fn new(values: &Values) -> Self {
        Self {
            beta: values.number("beta"),
            max_increase: values.number("max_increase"),
            low_window: values.number("low_window"),
            fast_convergence: values.switch("fast_convergence"),
            w_max: None,
            w_max_before_reduction: None,
        }
    }

    fn increase(&self, window: f64) -> f64 {
        if window <= self.low_window {
            return 1.0;
        }
        let w_max = self.w_max.unwrap_or(0.0);
        let distance = (w_max - window).abs();
        let divisor = if window < w_max { SEARCH_DIVISOR } else { SEARCH_DIVISOR - 1.0 };
        let step = if distance <= SEARCH_DIVISOR {
            MIN_INCREASE
        } else {
            (distance / divisor).min(self.max_increase)
        };
        if self.w_max.is_some() { step } else { step.max(UNGUIDED_GROWTH * window) }
    }
}

impl Controller for Bic {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let increase = self.increase(flow.segments());
        flow.grow(ack, increase);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        let window = flow.segments();
        let is_yielding = self.fast_convergence && self.w_max.is_some_and(|last| window < last);
        let w_max = if is_yielding { window * (1.0 + self.beta) / 2.0 } else { window };
        self.w_max_before_reduction = self.w_max;
        self.w_max = Some(w_max);
        flow.back_off(event, if window <= self.low_window { 0.5 } else { self.beta })
    }

    fn on_timeout(&mut self, flow: &mut Context<'_>, event: &Congestion) {
        if !event.already_reduced {
            self.on_congestion(flow, event);
        }
        self.w_max = None;
        flow.window = flow.mss;
    }

    fn on_spurious(&mut self, flow: &mut Context<'_>, prior: &Prior) {
        self.w_max = self.w_max_before_reduction;
        flow.restore(prior);
    }
}
