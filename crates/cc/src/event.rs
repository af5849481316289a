//! What the stack tells a controller, and the answer to a congestion event.

use crate::{Flow, Span};

/// An acknowledgment that delivered new data.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Ack {
    /// Bytes newly delivered, cumulatively or by SACK. Without SACK a duplicate acknowledgment
    /// counts as one segment, which the next cumulative one does not count again.
    pub delivered: u64,
    /// How far the cumulative acknowledgment advanced.
    pub acknowledged: u64,
    /// The part of `delivered` that was marked, by Accurate ECN's count. With classic ECN it is all
    /// or nothing, as the acknowledgment has ECE or not.
    pub marked: u64,
    /// Bytes declared lost since the previous event of this kind.
    pub lost: u64,
    /// The round-trip time of the latest-sent data delivered, unless that is ambiguous.
    pub rtt: Option<Span>,
    /// The delivery rate over the flight of that data.
    pub rate: Option<RateSample>,
    /// The peer's clock when it sent this acknowledgment, in its own unknown ticks (RFC 7323).
    pub peer_timestamp: Option<u32>,
    /// Data sent after the current round began was delivered, so a new round begins.
    pub round_start: bool,
    /// The window, not the application or the receiver, limited the sender within the last round.
    pub window_limited: bool,
    /// The standard conditions for growth hold: the flow is window-limited, and no reduction is
    /// under way that forbids it.
    pub may_grow: bool,
}

impl Ack {
    /// The round-trip time, unless this is for a lone last segment, whose acknowledgment the
    /// receiver may have held back.
    pub(crate) fn prompt_rtt(&self, flow: &Flow) -> Option<Span> {
        self.rtt.filter(|_| flow.in_flight > 0 || self.delivered as f64 > flow.mss)
    }
}

/// A delivery-rate sample (Cheng et al., "Delivery Rate Estimation").
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RateSample {
    /// Bytes delivered over `interval`.
    pub delivered: u64,
    /// The longer of the send and the acknowledgment interval.
    pub interval: Span,
    /// [`Flow::delivered`](crate::Flow::delivered) when the sampled data was sent.
    pub prior_delivered: u64,
    /// Bytes in flight just after it was sent.
    pub in_flight_at_send: u64,
    /// Bytes declared lost since it was sent.
    pub lost: u64,
    /// The sender had run out of data, so the path may be faster than this.
    pub application_limited: bool,
}

impl RateSample {
    /// Bytes per second, or zero for an empty interval.
    pub fn bytes_per_second(&self) -> f64 {
        if self.interval == Span::ZERO {
            return 0.0;
        }
        self.delivered as f64 / self.interval.as_secs_f64()
    }
}

/// What signalled congestion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Acknowledgments showed a loss.
    #[default]
    Loss,
    /// The receiver echoed an ECN mark.
    Ecn,
    /// The retransmission timer expired.
    Timeout,
}

/// A congestion event.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Congestion {
    /// What signalled it.
    pub signal: Signal,
    /// RFC 5681's FlightSize: bytes sent and not cumulatively acknowledged before the
    /// acknowledgment at hand. It exceeds the window if SACKs have let new data out.
    pub flight_size: u64,
    /// The largest flight of this round trip and of those acknowledged within the last second or
    /// three RTTs (RFC 7661's pipeACK). Near the end of a message it far exceeds `flight_size`.
    pub recent_flight: u64,
    /// As [`Ack::window_limited`].
    pub window_limited: bool,
    /// For a timeout: the window was already cut for this data.
    pub already_reduced: bool,
}

impl Congestion {
    /// Proportional for a loss, and immediate for a mark. A gradual reduction would send new data
    /// into the queue before it has drained, to be marked and cause a second cut.
    pub fn usual_response(&self) -> Response {
        if self.signal == Signal::Ecn { Response::Immediate } else { Response::Proportional }
    }
}

/// How the stack should bring the flight down to the window that the controller just set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Response {
    /// Over one round trip, by proportional rate reduction (RFC 9937) where that is enabled.
    Proportional,
    /// The window applies at once, and so does any later change to it.
    Immediate,
    /// As after a timeout: all that is not SACKed is sent again, and the window may grow at once.
    Restart,
    /// The controller did not react. Losses are still repaired and an ECN echo is still answered
    /// with CWR, but the window applies as it is and may go on growing.
    Ignore,
}

/// A burst that is about to be sent.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Sent {
    /// Its payload.
    pub bytes: u64,
    /// Whether that was sent before.
    pub retransmission: bool,
    /// Whether the sender has run out of data within the current flight.
    pub application_limited: bool,
}

/// The flow as it stood before a reduction that proved spurious.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Prior {
    /// The congestion window.
    pub window: f64,
    /// The slow-start threshold.
    pub threshold: f64,
}
