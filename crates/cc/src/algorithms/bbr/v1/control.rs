//! From BBRv1's model and state to a pacing rate and cwnd (sections 4.2.1 to 4.2.3).

use super::super::common::{self, MIN_CWND, is_loss_recovery};
use super::{Bbr1, State};
use crate::{Ack, Flow, Phase};

/// 2 / ln 2, which doubles the rate in each round.
pub(super) const HIGH_GAIN: f64 = 2.885;
/// ProbeBW's pacing gains: probe, drain what that queued, and cruise.
pub(super) const GAIN_CYCLE: [f64; 8] = [1.25, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
const CWND_GAIN: f64 = 2.0;
/// The allowance for ACK aggregation is at most this many seconds of data.
const MAX_EXTRA_ACKED: f64 = 0.1;
/// Below 1.2 Mb/s the send quantum is one segment.
const MIN_TSO_RATE: f64 = 150e3;

/// In whole segments.
pub(super) fn send_quantum(flow: &Flow) -> f64 {
    let min_segments = if flow.pacing_rate < Some(MIN_TSO_RATE) { 1.0 } else { 2.0 };
    (common::send_quantum(flow, min_segments) / flow.mss).floor()
}

impl Bbr1 {
    pub(super) fn bw(&self) -> f64 {
        self.policer.rate().unwrap_or(self.max_bw.get())
    }

    pub(super) fn pacing_gain(&self) -> f64 {
        match self.state {
            State::Startup => HIGH_GAIN,
            State::Drain => 1.0 / HIGH_GAIN,
            State::ProbeBw { phase, .. } if self.policer.rate().is_none() => GAIN_CYCLE[phase],
            State::ProbeBw { .. } | State::ProbeRtt => 1.0,
        }
    }

    fn cwnd_gain(&self) -> f64 {
        match self.state {
            State::Startup | State::Drain => HIGH_GAIN,
            State::ProbeBw { .. } => CWND_GAIN,
            State::ProbeRtt => 1.0,
        }
    }

    fn bdp(&self, flow: &Flow, bw: f64) -> f64 {
        self.min_rtt.map_or(flow.initial_window, |rtt| bw * rtt.as_secs_f64())
    }

    /// Adds three send quanta for the hosts' offloads, and rounds up to an even count of segments
    /// for delayed ACKs. A probe gets two more, so that it exceeds even a small BDP.
    fn quantize(&self, flow: &Flow, bytes: f64) -> f64 {
        let pairs = ((bytes / flow.mss + 3.0 * send_quantum(flow)) / 2.0).ceil();
        let is_probing = matches!(self.state, State::ProbeBw { phase: 0, .. });
        2.0 * (pairs + f64::from(is_probing)) * flow.mss
    }

    /// The flight that `gain` aims at.
    pub(super) fn inflight(&self, flow: &Flow, gain: f64) -> f64 {
        self.quantize(flow, self.bdp(flow, gain * self.max_bw.get()))
    }

    pub(super) fn set_cwnd(&mut self, flow: &mut Flow, ack: &Ack, lost: u64) {
        self.modulate_for_recovery(flow, ack, lost);
        if !self.packet_conservation {
            let mut target = self.bdp(flow, self.cwnd_gain() * self.bw());
            if self.full_bw_reached {
                target += self.extra_acked.get().min(MAX_EXTRA_ACKED * self.bw());
            }
            common::approach(flow, ack, self.quantize(flow, target), self.full_bw_reached);
        }
        if self.state == State::ProbeRtt {
            flow.window = flow.window.min(MIN_CWND * flow.mss);
        }
    }

    /// The first round of a recovery sends as much as is delivered, and later ones at most twice
    /// that (section 4.2.3.4).
    fn modulate_for_recovery(&mut self, flow: &mut Flow, ack: &Ack, lost: u64) {
        if is_loss_recovery(flow.phase) && !is_loss_recovery(self.prior_phase) {
            self.save_cwnd(flow);
        }
        let conserved = (flow.in_flight + ack.delivered) as f64;
        flow.set_window(flow.window - lost as f64);
        if flow.phase == Phase::Recovery && self.prior_phase != Phase::Recovery {
            self.packet_conservation = true;
            self.round.restart(flow);
            flow.set_window(conserved);
        } else if is_loss_recovery(self.prior_phase) && !is_loss_recovery(flow.phase) {
            self.packet_conservation = false;
            self.prior_cwnd.restore(flow);
        }
        self.prior_phase = flow.phase;
        if self.packet_conservation {
            flow.set_window(flow.window.max(conserved));
        }
    }

    pub(super) fn save_cwnd(&mut self, flow: &Flow) {
        let is_lowered = is_loss_recovery(self.prior_phase) || self.state == State::ProbeRtt;
        self.prior_cwnd.save(flow, is_lowered);
    }
}
