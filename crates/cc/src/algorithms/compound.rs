//! Compound TCP: Reno's cwnd, plus a delay window (dwnd) that grows fast while the queue is empty.

use crate::{
    Ack, Congestion, Context, Controller, Definition, Flow, Parameter, Phase, Prior, Response,
    Round, Rounds, Span, Values,
};

/// Below this many segments dwnd is zero.
const LOW_WINDOW: f64 = 38.0;
const MIN_TUNED_GAMMA: f64 = 5.0;

pub(crate) fn definition() -> Definition {
    Definition::new("compound", "Reno plus a delay window that fills an empty path", Compound::new)
        .with_source("Tan, Song, Zhang and Sridharan (2006); constants of Caltech's Linux port")
        .with(Parameter::number(
            "alpha",
            0.125,
            0.001..=10.0,
            "growth is alpha·window^k segments an RTT",
        ))
        .with(Parameter::number("k", 0.75, 0.0..=1.0, "the exponent of that growth"))
        .with(Parameter::number(
            "gamma",
            30.0,
            MIN_TUNED_GAMMA..=1e4,
            "queued segments at which the delay window shrinks",
        ))
        .with(Parameter::switch("tune_gamma", false, "lower gamma to suit a small buffer"))
}

/// Windows are in segments. The flow's cwnd is Reno's plus dwnd.
struct Compound {
    alpha: f64,
    k: f64,
    gamma: f64,
    /// The upper limit, if gamma is tuned.
    max_gamma: Option<f64>,
    rounds: Rounds,
    dwnd: f64,
    dwnd_before_reduction: f64,
    /// The queued segments that are due to Reno's cwnd, as of the last round.
    reno_queued: Option<f64>,
}

impl Compound {
    fn new(values: &Values) -> Self {
        let gamma = values.number("gamma");
        Self {
            alpha: values.number("alpha"),
            k: values.number("k"),
            gamma,
            max_gamma: values.switch("tune_gamma").then_some(gamma),
            rounds: Rounds::default(),
            dwnd: 0.0,
            dwnd_before_reduction: 0.0,
            reno_queued: None,
        }
    }

    fn adjust(&mut self, flow: &mut Flow, round: &Round, may_grow: bool) {
        let window = flow.segments();
        let queued = flow.queued_segments(round.min_rtt);
        self.reno_queued = Some(queued * (1.0 - self.dwnd / window));
        let change = if queued >= self.gamma {
            -queued.min(self.dwnd)
        } else if may_grow && window >= LOW_WINDOW {
            (self.alpha * libm::pow(window, self.k) - 1.0).max(0.0)
        } else {
            0.0
        };
        self.dwnd += change;
        flow.set_window((window + change) * flow.mss);
        flow.threshold = flow.threshold.min(flow.window);
    }
}

impl Controller for Compound {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let round = self.rounds.on_ack(flow.now(), ack);
        if flow.in_slow_start() {
            self.dwnd = 0.0;
        } else if let Some(round) = round
            && flow.phase == Phase::Open
        {
            self.adjust(flow, &round, ack.may_grow);
        }
        flow.grow(ack, 1.0);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        if let (Some(max_gamma), Some(queued)) = (self.max_gamma, self.reno_queued.take()) {
            let gamma = self.gamma + (0.75 * queued - self.gamma) / 4.0;
            self.gamma = gamma.clamp(MIN_TUNED_GAMMA, max_gamma);
        }
        let before = flow.window;
        let response = flow.back_off(event, 0.5);
        self.dwnd_before_reduction = self.dwnd;
        self.dwnd *= flow.window / before;
        response
    }

    fn on_spurious(&mut self, flow: &mut Context<'_>, prior: &Prior) {
        self.dwnd = self.dwnd.max(self.dwnd_before_reduction);
        flow.restore(prior);
    }

    fn on_idle(&mut self, flow: &mut Context<'_>, _idle: Span) {
        self.dwnd = 0.0;
        flow.restart_window();
    }
}
