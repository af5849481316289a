//! BBRv3's ProbeBW cycle: down, cruise, refill, up (section 5.3.3.9).

use super::super::common::{FullBw, Sample};
use super::model::{BETA, LossRound, is_too_high};
use super::{Bbr, State};
use crate::{Ack, Context, Instant, Span};

/// The most rounds between probes, which lets Reno hold its own on an ordinary path.
const MAX_WAIT_ROUNDS: f64 = 63.0;

#[derive(Default)]
pub(super) struct Probe {
    due: Instant,
    pub(super) rounds_waited: u32,
    /// ACKs are for data sent while probing, and no loss among it was answered yet.
    pub(super) is_bw_probe_sample: bool,
    /// The last round of ACKs from a probe is arriving.
    pub(super) is_stopping: bool,
    was_too_high: bool,
    was_precautionary: bool,
    /// Segments that inflight_longterm gains in this round.
    growth: f64,
}

impl Bbr {
    pub(super) fn start_down(&mut self, flow: &mut Context<'_>) {
        self.loss_round = LossRound::default();
        self.probe.rounds_waited = u32::from(flow.random() < 0.5);
        self.probe.due = flow.now() + Span::from_secs_f64(2.0 + flow.random());
        self.probe.is_stopping = true;
        self.enter(State::Down, flow);
    }

    pub(super) fn start_refill(&mut self, flow: &Context<'_>) {
        self.bounds.reset_short_term();
        self.probe.was_precautionary = false;
        self.probe.is_stopping = false;
        self.enter(State::Refill, flow);
    }

    fn start_up(&mut self, flow: &Context<'_>, sample: &Sample) {
        self.probe.is_bw_probe_sample = true;
        self.probe.growth = 1.0;
        self.full_bw = FullBw::from(sample.rate);
        self.enter(State::Up, flow);
    }

    pub(super) fn advance_cycle(&mut self, flow: &mut Context<'_>, ack: &Ack, sample: &Sample) {
        if self.probe.is_stopping && self.round.started && self.finish_probe(sample) {
            return self.start_refill(flow);
        }
        if !is_too_high(flow, sample.tx_in_flight, sample.lost) {
            self.raise_inflight_longterm(flow, ack, sample);
        }
        match self.state {
            State::Down | State::Cruise if self.is_time_to_probe(flow) => self.start_refill(flow),
            State::Down if self.has_drained(flow) => self.state = State::Cruise,
            State::Refill if self.round.started => self.start_up(flow, sample),
            State::Up => self.consider_going_down(flow, ack, sample),
            _ => {}
        }
    }

    /// Returns whether a precautionary probe came back clean, so that a full one may follow at once.
    fn finish_probe(&mut self, sample: &Sample) -> bool {
        (self.probe.is_bw_probe_sample, self.probe.is_stopping) = (false, false);
        if !self.state.is_probe_bw() {
            return false;
        }
        if !sample.is_app_limited {
            self.cycle_count += 1;
        }
        self.probe.was_precautionary && !self.probe.was_too_high
    }

    /// While the bound holds a probe back, it gains 1, 2, 4… segments a round.
    fn raise_inflight_longterm(&mut self, flow: &Context<'_>, ack: &Ack, sample: &Sample) {
        self.bounds.inflight_longterm = self.bounds.inflight_longterm.max(sample.tx_in_flight);
        if self.state == State::Up && self.is_held_by_inflight_longterm(flow) {
            let share = (self.probe.growth * flow.mss / flow.window).min(1.0);
            self.bounds.inflight_longterm += share * ack.delivered as f64;
            if self.round.started {
                self.probe.growth = (2.0 * self.probe.growth).min(f64::from(1 << 30));
            }
        }
    }

    fn is_held_by_inflight_longterm(&self, flow: &Context<'_>) -> bool {
        // The bound grows by fractions of a segment, and cwnd follows it a step behind.
        self.is_cwnd_limited.contains(&true)
            && flow.window + flow.mss >= self.bounds.inflight_longterm
    }

    fn is_time_to_probe(&self, flow: &Context<'_>) -> bool {
        let reno_rounds = (self.target_inflight(flow) / flow.mss).min(MAX_WAIT_ROUNDS);
        flow.now() > self.probe.due || f64::from(self.probe.rounds_waited) >= reno_rounds
    }

    fn has_drained(&self, flow: &Context<'_>) -> bool {
        let bdp = self.quantize(flow, self.bdp(flow, self.max_bw.get()));
        flow.in_flight as f64 <= bdp.min(self.inflight_with_headroom(flow))
    }

    fn consider_going_down(&mut self, flow: &mut Context<'_>, ack: &Ack, sample: &Sample) {
        // The flight before this ACK, to within a segment. After it, it is always below cwnd.
        let flight = (flow.in_flight + ack.delivered) as f64 + flow.mss;
        if self.probe.was_too_high && flight > self.bounds.inflight_longterm {
            self.probe.was_precautionary = true;
        } else if self.is_held_by_inflight_longterm(flow) {
            self.full_bw = FullBw::from(sample.rate);
            return;
        } else if !self.full_bw.is_reached() {
            return;
        }
        self.probe.was_too_high = false;
        self.start_down(flow);
    }

    /// The probe put more in flight than the path holds (section 5.5.10.2). `tx_in_flight` is how
    /// much, unless the flow was application-limited.
    pub(super) fn end_probe_too_high(&mut self, flow: &mut Context<'_>, tx_in_flight: Option<f64>) {
        (self.probe.was_too_high, self.probe.is_bw_probe_sample) = (true, false);
        if let Some(tx_in_flight) = tx_in_flight {
            self.bounds.inflight_longterm = tx_in_flight.max(BETA * self.target_inflight(flow));
        }
        if self.state == State::Up {
            self.undo_state = Some(State::Up);
            self.start_down(flow);
        }
    }

    fn target_inflight(&self, flow: &Context<'_>) -> f64 {
        self.bdp(flow, self.bw()).min(flow.window)
    }
}
