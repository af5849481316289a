//! Tahoe: Reno's growth, but every loss starts again from one segment.

use crate::{Ack, Congestion, Context, Controller, Definition, LossDetection, Response, Signal};

pub(crate) fn definition() -> Definition {
    Definition::new(
        "tahoe",
        "Additive increase; slow start from one segment after any loss",
        |_| Tahoe,
    )
    .with_source("Jacobson (1988); RFC 5681 without fast recovery")
}

struct Tahoe;

impl Controller for Tahoe {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        flow.grow(ack, 1.0);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        flow.back_off(event, 0.5);
        flow.window = flow.mss;
        // A mark lost nothing, so there is nothing to retransmit.
        if event.signal == Signal::Ecn { Response::Immediate } else { Response::Restart }
    }

    fn loss_detection(&self) -> Option<LossDetection> {
        Some(LossDetection::Reno)
    }
}
