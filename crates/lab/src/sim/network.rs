//! Carrying packets along their routes.

use longhaul_cc::Instant;
use longhaul_stack::Codepoint;

use super::packet::Packet;
use super::{Simulator, Stream};
use crate::Invalid;
use crate::link::{DelayLine, Fate, LinkModel};
use crate::metrics::ChannelMeter;
use crate::topology::Topology;

/// A channel, and the packets that are in its queue or on its wire.
pub(super) struct Port {
    pub model: LinkModel,
    pub meter: ChannelMeter,
    pub line: DelayLine<Packet>,
}

#[derive(Clone, Copy)]
enum Step {
    Cross {
        port: u32,
        /// The next port gets all its packets from this one, in order. So it can judge them at
        /// once, for the time at which they will come, and the hop needs no event.
        run_ahead: bool,
    },
    Arrive,
}

pub(super) struct Network {
    pub ports: Vec<Port>,
    pub bottleneck: usize,
    /// All routes, one after another.
    steps: Vec<Step>,
    /// Where each workload's routes from the sender and from the receiver begin.
    pub first_steps: Vec<[u32; 2]>,
}

impl Network {
    pub(super) fn new(
        topology: &Topology,
        bottleneck: usize,
        warmup: Instant,
        seed: u64,
    ) -> Result<Self, Invalid> {
        let ports = topology.channels.iter().enumerate().map(|(index, channel)| {
            Ok(Port {
                model: LinkModel::new(channel, Stream::Channel.seed(seed, index))?,
                meter: ChannelMeter::new(channel, warmup),
                line: DelayLine::default(),
            })
        });
        let ports = ports.collect::<Result<_, _>>()?;
        let follows_one = follows_one_channel(topology);
        let mut steps = Vec::new();
        let mut add_route = |route: &Vec<usize>| {
            let first = steps.len() as u32;
            steps.extend(route.iter().enumerate().map(|(position, &port)| Step::Cross {
                port: port as u32,
                run_ahead: route.get(position + 1).is_some_and(|&next| follows_one[next]),
            }));
            steps.push(Step::Arrive);
            first
        };
        let routes = topology.routes.iter();
        let starts: Vec<_> =
            routes.map(|path| path.channels.each_ref().map(&mut add_route)).collect();
        let first_steps = topology.paths.iter().map(|path| starts[path.route]).collect();
        Ok(Self { ports, bottleneck, steps, first_steps })
    }
}

/// Which channels may run ahead of the clock. Monitored ones may not: they are sampled by it.
fn follows_one_channel(topology: &Topology) -> Vec<bool> {
    let channels = &topology.channels;
    let mut allowed: Vec<bool> = channels.iter().map(|channel| !channel.monitored).collect();
    let mut feeders = vec![None; channels.len()];
    for route in topology.routes.iter().flat_map(|path| &path.channels) {
        allowed[route[0]] = false;
        for (&before, &channel) in route.iter().zip(&route[1..]) {
            allowed[channel] &= *feeders[channel].get_or_insert(before) == before
                && channels[before].reordering.is_none();
        }
    }
    allowed
}

impl Simulator<'_, '_> {
    /// Passes on the packet that has reached the far end of a port.
    #[inline]
    pub(super) fn wake_port(&mut self, now: Instant, index: usize) {
        let (packet, next) = self.network.ports[index].line.pop();
        self.schedule.set(self.slots.ports + index, next);
        let Some(packet) = packet else { return };
        match self.network.steps[packet.step as usize] {
            Step::Arrive => {
                self.prefetch_arrivals(index, packet);
                self.arrive(now, packet);
            }
            Step::Cross { .. } => self.forward(now, packet),
        }
    }

    /// Offers a packet to the next port on its route.
    #[inline(always)]
    pub(super) fn forward(&mut self, mut now: Instant, mut packet: Packet) {
        while let Step::Cross { port, run_ahead } = self.network.steps[packet.step as usize] {
            let index = port as usize;
            let port = &mut self.network.ports[index];
            port.meter.pass_time(now, &port.model);
            let fate = port.model.offer(now, packet.bytes.into(), packet.is_ecn_capable());
            port.meter.record(fate, packet.has_payload());
            let Fate::Delivered { at, marked, .. } = fate else {
                self.note_congestion(now, index, packet);
                return self.discard(now, packet);
            };
            if marked {
                self.packets.get_mut(packet).segment.header.ecn = Codepoint::Ce;
                self.note_congestion(now, index, packet);
            }
            packet.step += 1;
            if !run_ahead || at >= self.end {
                if self.network.ports[index].line.insert(at, packet) {
                    self.schedule.advance(self.slots.ports + index, at);
                }
                return;
            }
            now = at;
        }
    }

    #[inline(never)]
    fn note_congestion(&mut self, now: Instant, port: usize, packet: Packet) {
        if port != self.network.bottleneck || !packet.has_payload() || now < self.warmup {
            return;
        }
        let session = &self.sessions[packet.session as usize];
        if self.flows[session.flow].foreground {
            let backlog = self.network.ports[port].model.backlog(now);
            let flows = &self.flows[..self.listed_flows];
            let subflow = (session.serial, packet.subflow.into());
            self.meters.synchronization.hit(now, backlog, flows, session.flow, subflow);
        }
    }

    /// Accounts for a packet that will never be handled.
    #[inline(never)]
    pub(super) fn discard(&mut self, now: Instant, packet: Packet) {
        let session = &mut self.sessions[packet.session as usize];
        session.packets_in_flight -= 1;
        self.packets.free(packet);
        self.flows[session.flow].packets_lost += u64::from(packet.has_payload());
        self.free_soon_if_done(now, packet.session as usize);
    }
}
