//! Desynchronised multi-channel TCP (Cui et al., section 4): of several channels on one path, only
//! the largest backs off, and at most once per RTT.

use crate::{
    Ack, Congestion, Context, Controller, Definition, Instant, MAX_SUBFLOWS, Parameter, Response,
    Signal,
};

/// A later channel's initial cwnd, in segments.
const JOINING_WINDOW: f64 = 2.0;

pub(crate) fn definition() -> Definition {
    Definition::new("dmctcp", "MPTCP channels on one path that never back off together; for tiny buffers", |values| Dmctcp {
        channels: values.count("channels"),
        last_cut: None,
    })
    .with_source("Cui et al., \"Exploring Parallelism and Desynchronization of TCP over High Speed Networks with Tiny Buffers\"")
    .with(Parameter::count("channels", 5, 1..=MAX_SUBFLOWS, "channels after the first congestion event"))
}

struct Dmctcp {
    channels: usize,
    last_cut: Option<Instant>,
}

/// The index and cwnd of each other channel that carries data. An idle one with a large cwnd
/// would otherwise block every cut.
fn others(flow: &Context<'_>) -> impl Iterator<Item = (usize, f64)> {
    let channels = flow.flows().iter().enumerate();
    channels
        .filter(|(index, other)| *index != flow.index() && other.active)
        .map(|(index, other)| (index, other.window))
}

/// Segments per RTT: one for the smallest channel, and one shared among the rest.
fn increase(flow: &Context<'_>) -> f64 {
    let (mut total, mut smallest, mut is_smallest) = (flow.window, flow.window, true);
    for (index, window) in others(flow) {
        total += window;
        smallest = smallest.min(window);
        // Channels join equal. Were all of them smallest, the sum would grow by more than two.
        is_smallest &= (flow.window, flow.index()) < (window, index);
    }
    if is_smallest { 1.0 } else { flow.window / (total - smallest) }
}

impl Dmctcp {
    fn may_cut(&self, flow: &Context<'_>) -> bool {
        let rtt = flow.smoothed_rtt.unwrap_or_default();
        let is_new_event = self.last_cut.is_none_or(|last_cut| flow.now() - last_cut > rtt);
        // A lone channel is standard TCP.
        others(flow).all(|(_, window)| is_new_event && window <= flow.window)
    }
}

impl Controller for Dmctcp {
    fn on_start(&mut self, flow: &mut Context<'_>) {
        if flow.index() > 0 {
            let window = JOINING_WINDOW * flow.mss;
            flow.reduce_to(window);
        }
    }

    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let increase = increase(flow);
        flow.grow(ack, increase);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        if event.signal == Signal::Timeout || self.may_cut(flow) {
            self.last_cut = Some(flow.now());
            return flow.back_off(event, 0.5);
        }
        let window = flow.window;
        flow.reduce_to(window);
        Response::Ignore
    }

    fn on_timeout(&mut self, flow: &mut Context<'_>, event: &Congestion) {
        if !event.already_reduced {
            self.on_congestion(flow, event);
        }
        self.last_cut = Some(flow.now());
        flow.window = flow.mss;
    }

    fn subflows(&self) -> Option<usize> {
        Some(if self.last_cut.is_some() { self.channels } else { 1 })
    }

    fn most_subflows(&self) -> usize {
        self.channels
    }
}
