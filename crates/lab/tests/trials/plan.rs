//! What a trial consists of, drawn from its seed.

use std::ops::Range;
use std::time::Duration;

use longhaul_lab::{Buffer, Channel, CoDel, Discipline, Loss, Red, Reordering};
use longhaul_stack::{Config, Instant, Span};
use longhaul_testkit::{Dice, any_config, any_multipath_config};

use crate::stream::LONGEST_STREAM;

/// About how many data segments a trial may take at most.
const SEGMENTS: u64 = 1_500;
/// An outage that no connection with something to say outlasts.
pub(crate) const FATAL_OUTAGE: Span = Span::from_secs(400);

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) hosts: Vec<HostPlan>,
    /// The switches stand in a row, and each host hangs on one.
    pub(crate) switches: usize,
    /// Two for each host, to it and from it; then two between each pair of switches.
    pub(crate) channels: Vec<ChannelPlan>,
    /// Random faults stop then, so that no run of bad luck can outlast a connection's user timeout.
    pub(crate) heals_at: Instant,
    /// Hosts are told their neighbours, and do not ask them.
    pub(crate) are_told: bool,
    pub(crate) vlan: Option<u16>,
    pub(crate) middlebox: MiddleboxPlan,
    pub(crate) flows: Vec<FlowPlan>,
}

#[derive(Debug)]
pub(crate) struct HostPlan {
    pub(crate) switch: usize,
    pub(crate) mtu: u16,
    pub(crate) frames: usize,
    pub(crate) ring: usize,
    pub(crate) budget: u64,
    pub(crate) max_time_wait: usize,
    /// How long it takes to wake, during which frames gather and can be merged.
    pub(crate) latency: Span,
    pub(crate) listener: Config,
    pub(crate) backlog: usize,
    pub(crate) syn_cookies: bool,
    pub(crate) accept_delay: Span,
    pub(crate) secret: u8,
    /// It learns of the outages of the channel from it, as a link that is down.
    pub(crate) senses_carrier: bool,
}

#[derive(Debug)]
pub(crate) struct ChannelPlan {
    pub(crate) healthy: Channel,
    pub(crate) faulty: Channel,
    pub(crate) duplication: f64,
    pub(crate) corruption: f64,
    pub(crate) marking: f64,
    pub(crate) outage: Range<Instant>,
    /// From when on it carries only packets of this size, or of IPv6's least.
    pub(crate) mtu_drop: Option<(Instant, u16)>,
    /// What the outage or the size stops is answered by an ICMP error.
    pub(crate) sends_icmp: bool,
}

/// What is done to TCP headers on the way.
#[derive(Debug, Default)]
pub(crate) struct MiddleboxPlan {
    pub(crate) clamps_mss: Option<u16>,
    pub(crate) strips_sack: bool,
    pub(crate) strips_scaling: bool,
    pub(crate) strips_timestamps_from: Option<Instant>,
    pub(crate) bleaches_ecn: bool,
    /// SYNs have a timestamp of zero.
    pub(crate) zeroes_syn_timestamps: bool,
    pub(crate) zeroes_echoes: bool,
    /// The chance that a window is cut to a part of itself, or to nothing.
    pub(crate) shrinks_windows: f64,
    /// Segments come from a router that takes none back.
    pub(crate) is_one_way_router: bool,
    /// From when on, and from which share of the segments of each host.
    pub(crate) strips_mptcp: Option<(Instant, Vec<f64>)>,
}

#[derive(Debug)]
pub(crate) struct FlowPlan {
    /// The client's and the server's.
    pub(crate) hosts: [usize; 2],
    pub(crate) ipv6: bool,
    pub(crate) start: Instant,
    pub(crate) client: Config,
    pub(crate) applications: [Behaviour; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Behaviour {
    pub(crate) len: u64,
    pub(crate) writes: Pace,
    pub(crate) reads: Pace,
    pub(crate) prompt: Prompt,
    /// It reads nothing for a while once it has read this much.
    pub(crate) stall: Option<(u64, Span)>,
    pub(crate) ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) style: Style,
    pub(crate) largest_call: u64,
    /// The longest rest after a call.
    pub(crate) pause: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    Copying,
    ZeroCopy,
    /// Through a `Reader` or `Writer` of its own, as a socket on another thread does.
    Detached,
}

/// What it waits for before it writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prompt {
    Nothing,
    /// As much as it has read.
    EachByte,
    EndOfStream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// Shuts down, and releases the stream once both streams are finished.
    Wait,
    /// Releases the stream once it has written and read everything.
    Close,
    /// Releases the stream once it has written everything.
    Drop,
    /// Resets the connection this long after it got it.
    Abort(Span),
}

fn span_below(dice: &mut Dice, micros: &[u64]) -> Span {
    let most = dice.pick(micros);
    Span::from_micros(dice.below(most + 1))
}

fn early(dice: &mut Dice) -> Instant {
    Instant::ZERO + span_below(dice, &[0, 3_000, 100_000, 2_000_000])
}

impl Plan {
    pub(crate) fn any(dice: &mut Dice) -> Self {
        let (count, switches) = (dice.pick(&[2, 2, 3, 4]), dice.pick(&[1, 2, 3]));
        let multipath = dice.pick(&[0.0, 0.0, 0.8, 1.0]);
        let jumbo = dice.chance(0.15);
        let hosts: Vec<_> =
            (0..count).map(|_| HostPlan::any(dice, switches, multipath, jumbo)).collect();
        let trouble = dice.pick(&[0.0, 0.1, 0.3, 0.6]);
        let channels = 2 * (count + switches - 1);
        let channels = (0..channels).map(|_| ChannelPlan::any(dice, trouble)).collect();
        let middlebox =
            if dice.chance(0.3) { MiddleboxPlan::any(dice, count) } else { Default::default() };
        let flows = dice.pick(&[1, 1, 1, 2, 3, 8, 30]);
        let segment = middlebox.clamps_mss.map_or(1_400, |mss| u64::from(mss.max(64)) - 36);
        let longest = (SEGMENTS / flows * segment).min(LONGEST_STREAM);
        let flows = (0..flows).map(|_| FlowPlan::any(dice, &hosts, multipath, longest)).collect();
        let heals_at = Instant::ZERO + Span::from_secs(dice.pick(&[1, 5, 10]));
        let (are_told, vlan) = (dice.chance(0.5), dice.chance(0.2).then_some(7));
        Self { hosts, switches, channels, heals_at, are_told, vlan, middlebox, flows }
    }

    /// When the last fault is over.
    pub(crate) fn faults_end(&self) -> Instant {
        self.channels.iter().map(|channel| channel.outage.end).fold(self.heals_at, Ord::max)
    }

    /// When `host` knows that its link is down.
    pub(crate) fn link_down(&self, host: usize) -> Range<Instant> {
        let outage = self.channels[2 * host + 1].outage.clone();
        if self.hosts[host].senses_carrier { outage } else { Instant::ZERO..Instant::ZERO }
    }

    pub(crate) fn config(&self, flow: usize, side: usize) -> &Config {
        let flow = &self.flows[flow];
        [&flow.client, &self.hosts[flow.hosts[1]].listener][side]
    }
}

fn config(dice: &mut Dice, multipath: f64) -> Config {
    let mut config =
        if dice.chance(multipath) { any_multipath_config(dice) } else { any_config(dice) };
    if let Some(keepalive) = &mut config.keepalive {
        keepalive.idle = Duration::from_secs(dice.pick(&[2, 100]));
    }
    config
}

impl HostPlan {
    fn any(dice: &mut Dice, switches: usize, multipath: f64, jumbo: bool) -> Self {
        Self {
            switch: dice.below(switches as u64) as usize,
            mtu: if jumbo { 9_000 } else { dice.pick(&[1_280, 1_499, 1_500, 1_500, 3_000]) },
            frames: dice.pick(&[4, 16, 64, 200]),
            ring: dice.pick(&[1, 8, 64]),
            budget: dice.pick(&[0, 200_000, 1 << 30, 1 << 30]),
            max_time_wait: dice.pick(&[1, 1_000, 1_000, 1_000]),
            latency: span_below(dice, &[0, 50, 2_000]),
            listener: config(dice, multipath),
            backlog: dice.pick(&[1, 4, 128, 128]),
            syn_cookies: dice.chance(0.6),
            accept_delay: span_below(dice, &[0, 0, 300_000]),
            secret: dice.below(256) as u8,
            senses_carrier: dice.chance(0.5),
        }
    }
}

impl ChannelPlan {
    /// `trouble` is the chance of each kind of fault.
    fn any(dice: &mut Dice, trouble: f64) -> Self {
        let mut healthy = Channel::new(dice.pick(&[4e6, 1e8, 1e8, 1e10]));
        healthy.mtu = u16::MAX.into();
        healthy.delay = span_below(dice, &[10, 1_000, 1_000, 40_000]).into();
        healthy.buffer = Buffer::Packets(dice.pick(&[4, 30, 10_000, 10_000, 10_000]));
        let [low, high] = [5_000, 20_000].map(Buffer::Bytes);
        healthy.discipline = match dice.below(10) {
            0 => Discipline::Step(low),
            1 => Discipline::Red(Red::new(low, high)),
            2 => Discipline::CoDel(CoDel::default()),
            _ => Discipline::DropTail,
        };
        let mut share =
            |most| if dice.chance(trouble) { dice.pick(&[0.1, 1.0]) * most } else { 0.0 };
        let [loss, reordering, duplication, corruption, marking] =
            [0.1, 0.3, 0.2, 0.03, 0.5].map(&mut share);
        let mut faulty = healthy.clone();
        let bursty = Loss::Bursty { rate: loss, mean_burst: 4.0 };
        faulty.loss =
            if loss > 0.0 { dice.pick(&[Loss::Random(loss), bursty]) } else { Loss::None };
        let delay = span_below(dice, &[500, 20_000, 1_500_000]) + Span::from_micros(1);
        faulty.reordering = (reordering > 0.0).then(|| Reordering::new(reordering, delay.into()));
        faulty.jitter = span_below(dice, &[0, 0, 3_000]).into();
        let (start, short) = (early(dice), span_below(dice, &[50_000, 2_000_000, 15_000_000]));
        let len = if dice.chance(0.1) { FATAL_OUTAGE } else { short };
        let outage = start..if dice.chance(trouble / 4.0) { start + len } else { start };
        let mtu_drop = dice.chance(trouble / 4.0);
        let mtu_drop =
            mtu_drop.then(|| (early(dice), dice.pick(&[576, 1_000, 1_280, 1_400, 4_000])));
        let sends_icmp = dice.chance(0.5);
        Self { healthy, faulty, duplication, corruption, marking, outage, mtu_drop, sends_icmp }
    }
}

impl MiddleboxPlan {
    fn any(dice: &mut Dice, hosts: usize) -> Self {
        let shares = (0..hosts).map(|_| dice.pick(&[0.0, 0.05, 1.0, 1.0])).collect();
        Self {
            clamps_mss: dice.pick(&[None, None, Some(1), Some(88), Some(536)]),
            strips_sack: dice.chance(0.3),
            strips_scaling: dice.chance(0.3),
            strips_timestamps_from: dice.chance(0.3).then(|| early(dice)),
            bleaches_ecn: dice.chance(0.3),
            zeroes_syn_timestamps: dice.chance(0.3),
            zeroes_echoes: dice.chance(0.1),
            shrinks_windows: dice.pick(&[0.0, 0.0, 0.05, 0.5]),
            is_one_way_router: dice.chance(0.3),
            strips_mptcp: dice.chance(0.5).then(|| (early(dice), shares)),
        }
    }
}

impl FlowPlan {
    fn any(dice: &mut Dice, hosts: &[HostPlan], multipath: f64, longest: u64) -> Self {
        let count = hosts.len() as u64;
        let first = dice.below(count);
        let ends = [first, (first + 1 + dice.below(count - 1)) % count].map(|host| host as usize);
        let client = config(dice, multipath);
        let configs = [&client, &hosts[ends[1]].listener];
        let mut applications = [(); 2].map(|()| Behaviour::any(dice));
        // If both waited for the other, neither would begin.
        applications[dice.below(2) as usize].prompt = Prompt::Nothing;
        for (from, to) in [(0, 1), (1, 0)] {
            let buffer = configs[from].send_buffer.into_iter().chain(configs[to].receive_buffer);
            let calls = [applications[from].writes, applications[to].reads];
            let step = buffer.chain(calls.map(|pace| pace.largest_call)).min().unwrap();
            let most = longest.min(150 * step);
            let most = dice.pick(&[0, most.min(3_000), most / 8, most, most]);
            applications[from].len = dice.below(most + 1);
            let stall =
                (dice.below(most + 1), span_below(dice, &[500_000, 5_000_000, 400_000_000]));
            applications[to].stall = dice.chance(0.15).then_some(stall);
        }
        Self { hosts: ends, ipv6: dice.chance(0.5), start: early(dice), client, applications }
    }
}

impl Behaviour {
    fn any(dice: &mut Dice) -> Self {
        let [writes, reads] = [(); 2].map(|()| Pace {
            style: dice.pick(&[Style::Copying, Style::ZeroCopy, Style::Detached]),
            largest_call: dice.pick(&[10, 3_000, 70_000, 70_000, 70_000]),
            pause: Span::from_micros(dice.pick(&[0, 0, 0, 300, 50_000])),
        });
        let ending = match dice.below(20) {
            0 => Ending::Abort(span_below(dice, &[1_000, 200_000, 3_000_000])),
            1 | 2 => Ending::Drop,
            3..=10 => Ending::Close,
            _ => Ending::Wait,
        };
        let prompt = dice.pick(&[Prompt::Nothing, Prompt::EachByte, Prompt::EndOfStream]);
        Self { len: 0, writes, reads, prompt, stall: None, ending }
    }
}
