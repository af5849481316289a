//! The simulator: its state, and the loop that takes events in order of time.

mod bottleneck;
mod endpoint;
mod flow;
mod frames;
mod joins;
mod lifecycle;
mod measure;
mod network;
mod packet;
mod prefetch;
mod processor;
mod schedule;
mod session;
mod source;

use longhaul_cc::{Instant, Random};
use slab::Slab;

pub(crate) use flow::{Flow, Repairs};
use frames::Frames;
use network::Network;
use packet::{Packet, PacketSlab, Side};
use processor::Processor;
use schedule::Schedule;
use session::Session;
use source::Source;

use crate::link::DelayLine;
use crate::metrics::Meters;
use crate::{Error, Hooks, Outcome, Scenario};

/// Some milliseconds of work.
const EVENTS_BETWEEN_REPORTS: u32 = 1 << 16;
/// The meters come first, so that a reading at some time takes in all that was before it.
const METER_SLOT: usize = 0;

/// Where each kind's slots in the schedule begin.
struct Slots {
    ports: usize,
    processors: usize,
    sources: usize,
    /// Two for each source.
    egress: usize,
}

impl Slots {
    fn new(ports: usize, processors: usize, sources: usize) -> Self {
        let first = METER_SLOT + 1;
        Self {
            ports: first,
            processors: first + ports,
            sources: first + ports + processors,
            egress: first + ports + processors + sources,
        }
    }
}

/// Every channel and workload has random numbers of its own, so that one does not shift another's.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Channel,
    Workload,
}

impl Stream {
    pub(crate) fn seed(self, seed: u64, index: usize) -> u64 {
        let tag = (index as u64) << 1 | self as u64;
        Random::new(Random::new(seed).next_u64() ^ tag).next_u64()
    }
}

struct Simulator<'s, 'h> {
    scenario: &'s Scenario,
    hooks: Hooks<'h>,
    warmup: Instant,
    end: Instant,
    /// Everything but the sessions. Nearly all events are here, among few slots.
    schedule: Schedule,
    slots: Slots,
    /// The two ends of each session.
    ends: Schedule,
    /// For each side of each workload, the egress queue: packets that have yet to reach the first
    /// link. Its flows are alike, so their packets mostly come in order of time and one queue can
    /// hold them all.
    egress_queues: Vec<DelayLine<Packet>>,
    packets: PacketSlab,
    network: Network,
    processors: Vec<Processor>,
    sources: Vec<Source<'s>>,
    /// First the flows that are reported one by one, then slots that short ones reuse.
    flows: Vec<Flow>,
    listed_flows: usize,
    vacant_flows: Vec<usize>,
    sessions: Slab<Session>,
    sessions_opened: u64,
    meters: Meters,
    uses_frames: bool,
    frames: Frames,
    error: Option<Error>,
}

pub(crate) fn run(scenario: &Scenario, seed: u64, hooks: Hooks<'_>) -> Result<Outcome, Error> {
    let mut simulator = Simulator::new(scenario, seed, hooks)?;
    loop {
        let reached = simulator.run_some();
        if let Some(error) = simulator.error {
            return Err(error);
        }
        if let Some(progress) = &mut simulator.hooks.progress
            && progress(reached.as_secs_f64() / simulator.end.as_secs_f64()).is_break()
        {
            return Err(Error::Interrupted);
        }
        if reached == simulator.end {
            return Ok(simulator.finish(seed));
        }
    }
}

impl<'s, 'h> Simulator<'s, 'h> {
    fn new(scenario: &'s Scenario, seed: u64, hooks: Hooks<'h>) -> Result<Self, Error> {
        let mut topology = scenario.topology()?;
        let bottleneck = bottleneck::choose(scenario, &topology);
        topology.channels[bottleneck].monitored = true;
        let warmup = Instant::ZERO + scenario.warmup.into();
        let processors: Vec<_> = (scenario.hosts.iter().enumerate())
            .filter_map(|(index, host)| Some(Processor::new(index, host.processing?)))
            .collect();
        let slots = Slots::new(topology.channels.len(), processors.len(), topology.paths.len());
        let mut schedule = Schedule::new();
        schedule.set(METER_SLOT, Instant::ZERO);
        let (mut sources, mut flows) = (Vec::new(), Vec::new());
        for index in 0..scenario.workloads.len() {
            let mut source = Source::new(scenario, index, &topology, &processors, seed);
            source.plan(&mut flows);
            schedule.set(slots.sources + index, source.next_wake());
            sources.push(source);
        }
        Ok(Self {
            scenario,
            warmup,
            end: Instant::ZERO + scenario.duration.into(),
            schedule,
            slots,
            ends: Schedule::new(),
            egress_queues: vec![DelayLine::default(); 2 * sources.len()],
            packets: PacketSlab::default(),
            network: Network::new(&topology, bottleneck, warmup, seed)?,
            processors,
            sources,
            meters: Meters::new(scenario, &flows),
            listed_flows: flows.len(),
            flows,
            vacant_flows: Vec::new(),
            sessions: Slab::new(),
            sessions_opened: 0,
            uses_frames: scenario.full_bytes || hooks.capture.is_some(),
            frames: Frames::default(),
            hooks,
            error: None,
        })
    }

    /// Takes a batch of events, and tells the time that has been reached.
    fn run_some(&mut self) -> Instant {
        for _ in 0..EVENTS_BETWEEN_REPORTS {
            let ((now, slot), (end_time, end)) = (self.schedule.first(), self.ends.first());
            if now.min(end_time) >= self.end {
                break;
            }
            // Egress queues win a tie, since an end's own line holds its later packets.
            if end_time < now {
                let (session, side) = Side::of_slot(end);
                self.wake_end(end_time, session, side);
            } else if let Some(line) = slot.checked_sub(self.slots.egress) {
                self.wake_egress_queue(now, line);
            } else if slot == METER_SLOT {
                self.wake_meters(now);
            } else if slot < self.slots.processors {
                self.wake_port(now, slot - self.slots.ports);
            } else if slot < self.slots.sources {
                self.wake_processor(now, slot - self.slots.processors);
            } else {
                self.wake_source(now, slot - self.slots.sources);
            }
        }
        self.schedule.first().0.min(self.ends.first().0).min(self.end)
    }

    /// Ends the run after this batch of events.
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }
}
