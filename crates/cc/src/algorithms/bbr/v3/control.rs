//! From BBRv3's model and state to a pacing rate and cwnd (section 5.6).

use super::super::common::{self, MIN_CWND, Pacing, send_quantum};
use super::{Bbr, State};
use crate::{Ack, Flow};

/// The part of inflight_longterm that is left to other flows between probes.
const HEADROOM: f64 = 0.15;

impl State {
    pub(super) fn pacing_gain(self) -> f64 {
        match self {
            Self::Startup => 2.77,
            Self::Drain => 0.5,
            Self::Down => 0.9,
            Self::Cruise | Self::Refill | Self::ProbeRtt => 1.0,
            Self::Up => 1.25,
        }
    }

    fn cwnd_gain(self) -> f64 {
        match self {
            Self::Up => 2.25,
            Self::ProbeRtt => 0.5,
            _ => 2.0,
        }
    }
}

impl Bbr {
    pub(super) fn bw(&self) -> f64 {
        self.max_bw.get().min(self.bounds.bw_shortterm)
    }

    pub(super) fn bdp(&self, flow: &Flow, bw: f64) -> f64 {
        self.min_rtt.get().map_or(flow.initial_window, |rtt| bw * rtt.as_secs_f64())
    }

    /// QuantizationBudget: at least three send quanta, for the hosts' offloads (section 5.5.8.1).
    pub(super) fn quantize(&self, flow: &Flow, flight: f64) -> f64 {
        let offload_budget = 3.0 * send_quantum(flow, 2.0);
        flight.max(offload_budget) + if self.state == State::Up { 2.0 * flow.mss } else { 0.0 }
    }

    pub(super) fn inflight_with_headroom(&self, flow: &Flow) -> f64 {
        let bound = self.bounds.inflight_longterm;
        ((1.0 - HEADROOM) * bound).min(bound - flow.mss).max(MIN_CWND * flow.mss)
    }

    pub(super) fn probe_rtt_cwnd(&self, flow: &Flow) -> f64 {
        (State::ProbeRtt.cwnd_gain() * self.bdp(flow, self.bw())).max(MIN_CWND * flow.mss)
    }

    pub(super) fn set_pacing_rate(&self, flow: &mut Flow, gain: f64) {
        Pacing::set(flow, gain * self.bw(), self.full_bw_reached);
    }

    /// Sections 5.6.4.2 and 5.6.4.6.
    pub(super) fn set_cwnd(&self, flow: &mut Flow, ack: &Ack) {
        let bdp_multiple = self.state.cwnd_gain() * self.bdp(flow, self.bw());
        let max_inflight = self.quantize(flow, bdp_multiple + self.extra_acked.get());
        common::approach(flow, ack, max_inflight, self.full_bw_reached);
        flow.window = flow.window.min(self.cwnd_cap(flow).max(MIN_CWND * flow.mss));
    }

    /// The table of section 5.6.1.
    fn cwnd_cap(&self, flow: &Flow) -> f64 {
        let cap = match self.state {
            State::Startup => f64::INFINITY,
            State::Drain | State::Down | State::Refill | State::Up => self.bounds.inflight_longterm,
            State::Cruise => self.inflight_with_headroom(flow),
            State::ProbeRtt => self.inflight_with_headroom(flow).min(self.probe_rtt_cwnd(flow)),
        };
        cap.min(self.bounds.inflight_shortterm)
    }
}
