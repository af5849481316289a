//! Traffic.

use std::time::Duration;

use longhaul_cc::Algorithm;
use longhaul_stack::Config;

use super::Distribution;
use super::shorthand::{LEFT, RIGHT};

/// A group of like flows from one node to another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// A label for reports. Default: the algorithm's name, or `udp`.
    pub name: Option<String>,
    /// The sending node. Default: `left`.
    pub from: String,
    /// The receiving node. Default: `right`.
    pub to: String,
    /// What is sent. Default: long flows.
    pub traffic: Traffic,
    /// How many flows; of web traffic, how many independent sources. Default: 1.
    pub count: u32,
    /// The parallel TCP connections of each flow. They share its bytes, path and access link, and
    /// are reported as one. Default: 1.
    pub connections: u32,
    /// When the first flow starts. Default: at once.
    pub start: Duration,
    /// How much later each further flow starts. Default: no later.
    pub stagger: Duration,
    /// The most that each start is put off at random. Default: nothing.
    pub start_spread: Duration,
    /// When the flows are cut off. Web traffic and incast only start no more. Default: never.
    pub stop: Option<Duration>,
    /// The round-trip propagation time in seconds, drawn once for each flow. What the links'
    /// delays leave of it is added at the hosts, half each way. Default: the links' delays.
    pub rtt: Option<Distribution>,
    /// The rate of a link that each sender has to itself. It pushes back instead of dropping.
    /// Default: unlimited, so that a burst reaches the first queue all at once.
    pub access_rate_bps: Option<f64>,
    /// The sending end's settings.
    pub sender: Config,
    /// The receiving end's. Its `receive_buffer` is the receive window.
    pub receiver: Config,
    /// How long after its start each transfer is due. Controllers are told; misses are counted.
    pub deadline: Option<Duration>,
    /// Leave these flows out of fairness, convergence and synchronisation. Web, incast, UDP
    /// and on-off traffic always are. Default: off.
    pub background: bool,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: None,
            from: LEFT.into(),
            to: RIGHT.into(),
            traffic: Traffic::Long,
            count: 1,
            connections: 1,
            start: Duration::ZERO,
            stagger: Duration::ZERO,
            start_spread: Duration::ZERO,
            stop: None,
            rtt: None,
            access_rate_bps: None,
            sender: Config::default(),
            receiver: Config::default(),
            deadline: None,
            background: false,
        }
    }
}

impl Workload {
    /// `count` long flows from `left` to `right`, with `algorithm` at both ends.
    pub fn new(algorithm: Algorithm, count: u32) -> Self {
        let mut config = Config::default();
        config.algorithm = algorithm;
        Self { count, sender: config.clone(), receiver: config, ..Self::default() }
    }

    /// The same traffic in the opposite direction, as background.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, background: true, ..self }
    }

    /// Whether the flows count towards fairness, convergence and synchronisation.
    pub(crate) fn is_foreground(&self) -> bool {
        !self.background && matches!(self.traffic, Traffic::Long | Traffic::Transfer(_))
    }

    /// Whether the algorithm at either end needs ECN.
    pub(crate) fn needs_ecn(&self) -> bool {
        [&self.sender, &self.receiver].iter().any(|end| end.algorithm.build().ecn_policy().required)
    }

    /// The sender's algorithm, or `udp`.
    pub(crate) fn protocol(&self) -> String {
        match self.traffic {
            Traffic::Udp(_) => "udp".into(),
            _ => self.sender.algorithm.to_string(),
        }
    }
}

/// What a workload's flows send.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Traffic {
    /// As much as they can.
    Long,
    /// This many bytes each, once.
    Transfer(u64),
    /// An amount, a pause and the same again, over one connection.
    OnOff(OnOff),
    /// Rounds of transfers that start together.
    Incast(Incast),
    /// Short transfers that arrive at random.
    Web(Web),
    /// Datagrams at a constant rate.
    Udp(Udp),
}

/// A sender that falls idle again and again.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OnOff {
    /// What it writes at a time.
    pub bytes: u64,
    /// The time from the delivery of the last of them to the next write.
    pub pause: Duration,
}

impl OnOff {
    /// `bytes` at a time, with `pause` between.
    pub fn new(bytes: u64, pause: Duration) -> Self {
        Self { bytes, pause }
    }
}

/// Rounds in which every flow sends the same amount, over a new connection.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Incast {
    /// What each flow sends in a round.
    pub bytes: u64,
    /// How many rounds. Default: 1.
    pub rounds: u32,
    /// The time from the end of one round to the start of the next. Default: none.
    pub pause: Duration,
}

impl Incast {
    /// One round of `bytes` from each flow.
    pub fn new(bytes: u64) -> Self {
        Self { bytes, rounds: 1, pause: Duration::ZERO }
    }
}

/// Transfers with exponential times between their starts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Web {
    /// The mean number of transfers that each source starts in a second.
    pub arrivals_per_second: f64,
    /// Their sizes in bytes. Default: a lognormal body (median 11.6 kB, sigma 1.318), and 7% in a
    /// Pareto tail (from 133 kB, shape 1.1).
    pub size: Distribution,
    /// The most transfers under way; further arrivals are counted as refused, so that overload
    /// does not exhaust memory. Default: 10,000.
    pub max_active: u32,
}

impl Web {
    /// Web traffic at a mean rate of arrivals, otherwise with the defaults.
    pub fn new(arrivals_per_second: f64) -> Self {
        let size = Distribution::LogNormalPareto {
            median: 11_600.0,
            sigma: 1.318,
            tail_share: 0.07,
            tail_start: 133_000.0,
            shape: 1.1,
        };
        Self { arrivals_per_second, size, max_active: 10_000 }
    }
}

/// Datagrams at a constant rate, whatever becomes of them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Udp {
    /// Bits per second of IP packets, from each flow.
    pub rate_bps: f64,
    /// The size of each IP packet. Default: the path's MTU.
    pub packet_bytes: Option<u32>,
    /// How many are sent back to back. Default: 1.
    pub burst: u32,
}

impl Udp {
    /// Evenly spaced full packets at `rate_bps`.
    pub fn new(rate_bps: f64) -> Self {
        Self { rate_bps, packet_bytes: None, burst: 1 }
    }
}
