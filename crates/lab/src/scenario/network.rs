//! Links, queues and hosts.

use std::time::Duration;

/// A two-way link between two nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Link {
    /// The node at one end.
    pub from: String,
    /// The node at the other.
    pub to: String,
    /// The direction from `from` to `to`.
    pub forward: Channel,
    /// The direction back.
    pub reverse: Channel,
}

impl Link {
    /// A link whose reverse direction has the rate, delay and queue of `forward`, but no loss,
    /// jitter or reordering.
    pub fn new(from: impl Into<String>, to: impl Into<String>, forward: Channel) -> Self {
        let reverse = Channel {
            loss: Loss::None,
            jitter: Duration::ZERO,
            reordering: None,
            monitored: false,
            monitored_by_default: false,
            ..forward.clone()
        };
        Self { from: from.into(), to: to.into(), forward, reverse }
    }
}

/// One direction of a link: random loss, then a queue, a transmitter and a delay.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Channel {
    /// Bits per second of IP packets and their `overhead`.
    pub rate_bps: f64,
    /// The one-way propagation delay. Default: none.
    pub delay: Duration,
    /// The largest IP packet. Flows use the least on their path. Default: 1500.
    pub mtu: u32,
    /// Bytes of framing that each packet costs the transmitter; Ethernet's is 38. Default: 0.
    pub overhead: u32,
    /// What may wait, besides the packet being sent. Default: one bandwidth-delay product.
    pub buffer: Buffer,
    /// The round-trip time that [`Buffer::Bdp`] refers to. Default: the longest typical one among
    /// the workloads that cross the link.
    pub bdp_rtt: Option<Duration>,
    /// When packets are dropped or marked before the buffer is full. Default: never.
    pub discipline: Discipline,
    /// Loss that has nothing to do with the queue. Default: none.
    pub loss: Loss,
    /// The most extra delay, drawn uniformly for each packet. It never reorders. Default: none.
    pub jitter: Duration,
    /// Packets that are held back while others pass. Default: none.
    pub reordering: Option<Reordering>,
    /// Record time series. The link of the first monitored channel, in the direction of its data,
    /// is the bottleneck that the headline figures describe. Without any, it is the channel on the
    /// first foreground workload's path that has the least rate for each connection.
    pub monitored: bool,
    /// Monitored only as one hop of a chain, which does not choose it as the bottleneck.
    pub(crate) monitored_by_default: bool,
}

impl Channel {
    /// A channel of `rate_bps` bits per second, otherwise with the defaults.
    pub fn new(rate_bps: f64) -> Self {
        Self {
            rate_bps,
            delay: Duration::ZERO,
            mtu: 1500,
            overhead: 0,
            buffer: Buffer::Bdp(1.0),
            bdp_rtt: None,
            discipline: Discipline::DropTail,
            loss: Loss::None,
            jitter: Duration::ZERO,
            reordering: None,
            monitored: false,
            monitored_by_default: false,
        }
    }
}

/// An amount of queue.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Buffer {
    /// Packets of any size.
    Packets(u64),
    /// Bytes of IP packets.
    Bytes(u64),
    /// A share of the bandwidth-delay product, counted in bytes, and at least one MTU.
    Bdp(f64),
}

/// A queue's policy. Every one drops what does not fit the buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Discipline {
    /// Nothing more.
    DropTail,
    /// Marks ECN-capable packets that find at least this much waiting (RFC 8257, 3.1).
    Step(Buffer),
    /// Random early detection.
    Red(Red),
    /// Controlled delay.
    CoDel(CoDel),
}

/// Floyd and Jacobson's random early detection. Thresholds in packets stand for that many MTUs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Red {
    /// The average queue at which early drops begin.
    pub min: Buffer,
    /// The average queue at which their probability reaches `max_probability`.
    pub max: Buffer,
    /// Default: 0.1.
    pub max_probability: f64,
    /// The weight of each arrival in the average. Default: 0.002.
    pub weight: f64,
    /// Above `max`, rise to certainty at twice `max`, instead of at once. Default: on.
    pub gentle: bool,
    /// Below `max`, mark ECN-capable packets instead of dropping them. Default: on.
    pub ecn: bool,
}

impl Red {
    /// RED between two thresholds, otherwise with the defaults.
    pub fn new(min: Buffer, max: Buffer) -> Self {
        Self { min, max, max_probability: 0.1, weight: 0.002, gentle: true, ecn: true }
    }
}

/// Controlled delay (RFC 8289).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CoDel {
    /// The standing delay that is tolerated. Default: 5 ms.
    pub target: Duration,
    /// For how long it may be exceeded. Default: 100 ms.
    pub interval: Duration,
    /// Mark ECN-capable packets instead of dropping them. Default: on.
    pub ecn: bool,
}

impl Default for CoDel {
    fn default() -> Self {
        Self { target: Duration::from_millis(5), interval: Duration::from_millis(100), ecn: true }
    }
}

/// Loss before the queue.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// None.
    None,
    /// Each packet independently, with this probability.
    Random(f64),
    /// Runs of consecutive packets, of geometric length (a two-state Markov chain).
    Bursty {
        /// The share of all packets that is lost.
        rate: f64,
        /// The mean number of packets in a run; at least 1.
        mean_burst: f64,
    },
}

/// Packets that arrive late, after some that were sent later.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reordering {
    /// The share of packets held back.
    pub probability: f64,
    /// For how long.
    pub delay: Duration,
}

impl Reordering {
    /// Holds each packet back by `delay` with `probability`.
    pub fn new(probability: f64, delay: Duration) -> Self {
        Self { probability, delay }
    }
}

/// The settings of a node at which flows begin or end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The node, as links name it.
    pub name: String,
    /// The most extra delay of each burst that it sends, drawn uniformly, so that flows do not
    /// lock into phase. It never reorders a flow. Default: one full packet's time on the flow's
    /// slowest link, but at most a twentieth of the flow's round trip.
    pub jitter: Option<Duration>,
    /// One processor that all its flows share. Default: infinitely fast.
    pub processing: Option<Processing>,
}

impl Host {
    /// The default settings for the node `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), jitter: None, processing: None }
    }
}

/// What an acknowledgment costs a host, and how many packets may wait for it meanwhile.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Processing {
    /// The cost of every segment without payload. Default: none.
    pub per_ack: Duration,
    /// The further cost of each entry visited. Default: none.
    pub per_entry: Duration,
    /// How entries are counted. Default: as the stack visits them.
    pub entries: EntryCount,
    /// The packets that may wait; more are dropped. Default: 1,000.
    pub queue_packets: u32,
}

impl Default for Processing {
    fn default() -> Self {
        Self {
            per_ack: Duration::ZERO,
            per_entry: Duration::ZERO,
            entries: EntryCount::Stack,
            queue_packets: 1000,
        }
    }
}

/// The entries that an acknowledgment is charged for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryCount {
    /// Those that the stack really visits.
    Stack,
    /// Those that a list of packets would need: every packet newly acknowledged, and for each
    /// SACK block every packet from the start of the window to the block's end.
    PacketWalk,
}
