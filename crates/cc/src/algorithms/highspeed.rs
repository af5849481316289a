//! HighSpeed TCP (RFC 3649): the larger cwnd, the faster it grows and the less it is cut.

use crate::{Ack, Congestion, Context, Controller, Definition, Response};

// Low_Window, High_Window (RFC 3649, 5) and High_Decrease (7).
const LOW_WINDOW: f64 = 38.0;
const HIGH_WINDOW: f64 = 83_000.0;
const HIGH_DECREASE: f64 = 0.1;

pub(crate) fn definition() -> Definition {
    Definition::new("highspeed", "Larger windows grow faster and are cut less", |_| {
        HighSpeed::default()
    })
    .with_source("RFC 3649")
}

/// b(w): the fraction that congestion takes from a cwnd of this many segments.
pub(super) fn decrease(window: f64) -> f64 {
    let position = libm::log(window / LOW_WINDOW) / libm::log(HIGH_WINDOW / LOW_WINDOW);
    0.5 + (HIGH_DECREASE - 0.5) * position.clamp(0.0, 1.0)
}

/// a(w), cached until cwnd has moved enough to matter, since powers are slow.
#[derive(Default)]
pub(super) struct Increase {
    window: f64,
    segments: f64,
}

impl Increase {
    #[inline]
    pub(super) fn at(&mut self, window: f64) -> f64 {
        if (window - self.window).abs() > self.window / 256.0 {
            let decrease = decrease(window);
            let segments = 0.078 * libm::pow(window, 0.8) * 2.0 * decrease / (2.0 - decrease);
            *self = Self { window, segments: segments.max(1.0) };
        }
        self.segments
    }
}

#[derive(Default)]
struct HighSpeed {
    increase: Increase,
}

impl Controller for HighSpeed {
    fn on_ack(&mut self, flow: &mut Context<'_>, ack: &Ack) {
        let increase = self.increase.at(flow.segments());
        flow.grow(ack, increase);
    }

    fn on_congestion(&mut self, flow: &mut Context<'_>, event: &Congestion) -> Response {
        let keep = 1.0 - decrease(flow.segments());
        flow.back_off(event, keep)
    }
}
