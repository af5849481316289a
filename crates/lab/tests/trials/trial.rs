//! The loop that runs hosts, applications and the network in virtual time.

use std::collections::BTreeMap;
use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;

use longhaul_stack::{Direction, Event, Instant, Span, StreamId, wire};
use longhaul_testkit::Dice;

use crate::application::{Application, Outcome};
use crate::ledger::FIRST_PORT;
use crate::machine::{End, Machine, PORT, address, host_at, mac};
use crate::middlebox;
use crate::network::Network;
use crate::plan::Plan;

/// How long nothing may happen once the faults are over. Every timeout of TCP's is shorter.
const STALL_LIMIT: Span = Span::from_secs(500);
/// How often a full transmit ring is emptied.
const RING_INTERVAL: Span = Span::from_micros(20);
const MOST_STEPS: u64 = 2_000_000;

pub(crate) struct Trial<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) machines: Vec<Machine>,
    pub(crate) applications: Vec<[Application; 2]>,
    pub(crate) network: Network<'a>,
    /// The flow of each client address and server.
    flows: BTreeMap<(SocketAddr, usize), usize>,
    now: Instant,
    steps: u64,
    dice: Dice,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(plan: &'a Plan, mut dice: Dice) -> Self {
        let mut machines: Vec<_> =
            (0..plan.hosts.len()).map(|index| Machine::new(index, plan)).collect();
        let mut applications = Vec::new();
        for (index, flow) in plan.flows.iter().enumerate() {
            machines[flow.hosts[0]].timers.insert((index, 0), flow.start);
            applications.push([0, 1].map(|side| Application::new(index, side, &flow.applications)));
        }
        if std::env::var_os("LONGHAUL_TRACE").is_some() {
            println!("{plan:#?}");
            for (index, machine) in machines.iter_mut().enumerate() {
                let vlan = plan.vlan;
                let print = move |now, direction, frame: &[u8]| {
                    trace(now, index, direction, &middlebox::untagged(frame, vlan));
                };
                machine.host.set_capture(Some(Box::new(print)));
            }
        }
        let (network, flows) = (Network::new(plan, dice.fork()), BTreeMap::new());
        Self { plan, machines, applications, network, flows, now: Instant::ZERO, steps: 0, dice }
    }

    /// Panics at whatever is wrong. Returns how often each thing of interest happened.
    pub(crate) fn run(mut self) -> Vec<(&'static str, u64)> {
        self.settle();
        for (flow, ends) in self.applications.iter_mut().enumerate() {
            for (application, host) in ends.iter_mut().zip(self.plan.flows[flow].hosts) {
                application.finish(self.now, &mut self.machines[host].host, Outcome::Stalled);
                self.machines[host].wakes_at = self.now;
            }
        }
        self.judge();
        self.settle();
        self.machines.iter().for_each(Machine::check_that_nothing_is_left);
        self.census()
    }

    /// Runs until nothing is left to happen, or no application has moved for too long.
    fn settle(&mut self) {
        let mut deadline = self.now;
        loop {
            let wakes = self.machines.iter().map(|machine| machine.wakes_at);
            let next = wakes.fold(self.network.next_due(), Ord::min);
            if next > deadline {
                let moves = self.applications.iter().flatten().map(|it| it.active_at);
                deadline = moves.fold(self.plan.faults_end(), Ord::max) + STALL_LIMIT;
                if next > deadline {
                    return;
                }
            }
            self.now = next;
            self.step();
        }
    }

    fn step(&mut self) {
        self.steps += 1;
        assert!(self.steps < MOST_STEPS, "livelock at {:?}", self.now);
        while let Some(packet) = self.network.poll_arrival(self.now) {
            let machine = &mut self.machines[packet.to];
            // A pool this small could otherwise drop the same frame at every retransmission.
            if machine.host.device().receive_room() == 0 && self.now >= self.plan.heals_at {
                machine.receive(self.now);
            }
            if machine.host.device_mut().inject(&packet.frame) {
                self.network.ledger.on_delivered(self.now, &packet);
            } else {
                self.network.ledger.on_lost(self.now, &packet);
            }
            machine.wakes_at = machine.wakes_at.min(self.now + self.plan.hosts[packet.to].latency);
        }
        for index in 0..self.machines.len() {
            if self.machines[index].wakes_at <= self.now {
                self.poll_host(index);
            }
        }
    }

    fn poll_host(&mut self, index: usize) {
        let now = self.now;
        self.machines[index].sense_carrier(now);
        while self.machines[index].receive(now) > 0 {}
        let timers = self.machines[index].timers.extract_if(.., |_, at| *at <= now);
        for (end, _) in timers.collect::<Vec<_>>() {
            self.run_application(end);
        }
        self.handle_events(index);
        self.machines[index].host.transmit(now);
        while self.handle_events(index) {
            self.machines[index].host.transmit(now);
        }
        let machine = &mut self.machines[index];
        machine.host.device_mut().take_sent(|frame| self.network.send(now, index, frame));
        self.network.ledger.on_poll_ended(now, index, mem::take(&mut machine.was_overloaded));
        machine.check_budget();
        // A stream that waits for room in the ring reports once it has been polled.
        for &(flow, side) in machine.owners.values().filter(|_| !machine.host.has_output()) {
            self.applications[flow][side].check_that_it_was_woken(now, &machine.host);
        }
        let ring = if machine.host.has_output() { now + RING_INTERVAL } else { Instant::NEVER };
        machine.wakes_at = machine.next_timer(now).min(ring).max(now + Span::from_nanos(1));
    }

    /// Returns whether there were any.
    fn handle_events(&mut self, index: usize) -> bool {
        let mut any = false;
        loop {
            let machine = &mut self.machines[index];
            match machine.host.poll_event() {
                Some(Event::Stream(id)) => {
                    let end = machine.owners[&id.index()];
                    self.run_application(end);
                }
                Some(Event::Listener(_)) => {
                    let at = self.now + self.plan.hosts[index].accept_delay;
                    machine.accepts_at = machine.accepts_at.min(at);
                }
                Some(Event::Resolve(ip)) => {
                    machine.host.set_neighbour(self.now, ip, mac(host_at(ip)));
                }
                Some(Event::Idle(_) | Event::Shrunk) => {}
                Some(other) => panic!("unknown event {other:?}"),
                None if machine.accepts_at <= self.now => self.accept(index),
                None => return any,
            }
            any = true;
        }
    }

    fn accept(&mut self, index: usize) {
        self.machines[index].accepts_at = Instant::NEVER;
        while let machine = &mut self.machines[index]
            && let Some(id) = machine.host.accept(machine.listener)
        {
            let flow = self.flows[&(machine.host.addresses(id).1, index)];
            self.network.ledger.on_accepted(flow);
            if self.applications[flow][1].has_started() {
                // A cookie that went unused opens the connection again, if a late ACK returns it.
                assert!(
                    self.network.ledger.may_have_got_cookie(flow),
                    "flow {flow} was accepted twice"
                );
                machine.host.abort(id);
                machine.host.release(self.now, id);
                continue;
            }
            self.start((flow, 1), id);
            self.run_application((flow, 1));
        }
    }

    fn connect(&mut self, flow: usize) {
        let plan = &self.plan.flows[flow];
        let ([client, server], config) = (plan.hosts, Arc::new(plan.client.clone()));
        let remote = SocketAddr::new(address(server, plan.ipv6), PORT);
        // A port of its own names the flow to the server for good.
        let local = SocketAddr::new(address(client, plan.ipv6), FIRST_PORT + flow as u16);
        let id = self.machines[client].host.connect(self.now, Some(local), remote, config).unwrap();
        self.flows.insert((local, server), flow);
        self.start((flow, 0), id);
    }

    fn start(&mut self, (flow, side): End, id: StreamId) {
        self.machines[self.plan.flows[flow].hosts[side]].owners.insert(id.index(), (flow, side));
        self.applications[flow][side].start(self.now, id);
    }

    fn run_application(&mut self, end @ (flow, side): End) {
        if !self.applications[flow][side].has_started() {
            self.connect(flow);
        }
        let machine = &mut self.machines[self.plan.flows[flow].hosts[side]];
        match self.applications[flow][side].run(self.now, &mut machine.host, &mut self.dice) {
            Instant::NEVER => machine.timers.remove(&end),
            at => machine.timers.insert(end, at),
        };
    }
}

fn trace(now: Instant, host: usize, direction: Direction, frame: &[u8]) {
    print!("{:11.6} host {host} {direction:?} ", now.as_secs_f64());
    let (header, endpoints, len) = match wire::parse_tcp(frame) {
        Ok(parsed) => (parsed.header, parsed.endpoints, parsed.payload.len()),
        Err(rejection) => return println!("{} bytes: {rejection}", frame.len()),
    };
    let flags: Vec<_> = header.flags.iter_names().map(|(name, _)| name).collect();
    let mptcp: String = header.mptcp.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    println!(
        "{}>{} {} seq={} ack={} len={len} window={} {:?} {mptcp}",
        endpoints.source.port(),
        endpoints.destination.port(),
        flags.join("|"),
        header.seq,
        header.ack,
        header.window,
        header.sack.as_slice(),
    );
}
