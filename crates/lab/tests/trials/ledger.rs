//! The faults that struck each flow, as seen from the wire. No host's own counters are trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use longhaul_stack::wire::Endpoints;
use longhaul_stack::{Flags, Header, Instant, Span};
use longhaul_testkit::forge::Complaint;
use sha2::{Digest, Sha256};

use crate::network::Packet;
use crate::plan::Plan;

/// A client's port is this plus the number of its flow.
pub(crate) const FIRST_PORT: u16 = 1_000;
/// For this long after a SYN cookie, a listener sends no reset for a stray ACK.
const COOKIE_LIFETIME: Span = Span::from_secs(128);
/// MPTCP's subtypes (RFC 8684, 3).
const MP_CAPABLE: u8 = 0;
const DSS: u8 = 2;

/// Which flow a segment belongs to, on whichever subflow.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    flow: usize,
    /// The subflow's two ends, in order.
    tuple: [SocketAddr; 2],
    /// A SYN that asks for a place in the backlog.
    opens: bool,
}

/// What has happened to the segments of one flow, in either direction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Harm {
    pub(crate) lost: u64,
    pub(crate) lost_to_fatal_outage: u64,
    /// They got no answer, from a host that had no room for one or was expecting cookies.
    pub(crate) unanswered: u64,
    reset_sent: bool,
    /// Lost or unanswered, from the first reset on.
    pub(crate) missed_since_reset: u64,
    /// The backlog can have been full for a SYN, or for what followed it.
    any_syn_met_full_backlog: bool,
    pub(crate) ack_met_full_backlog: bool,
    /// It was lost, or the backlog can have been full.
    pub(crate) last_syn_found_no_room: bool,
    /// What the client sent after its SYN: how many were lost, and whether any arrived.
    pub(crate) client_acks_lost: u64,
    pub(crate) client_ack_arrived: bool,
    /// A router has answered a SYN with "unreachable".
    pub(crate) syn_unreachable: bool,
    pub(crate) timestamps_changed: bool,
    /// After the first SYN, from the client and from the server.
    pub(crate) mptcp_stripped: [bool; 2],
    /// By which each announces a fallback.
    pub(crate) infinite_mapping_sent: [bool; 2],
    pub(crate) dss_passed: bool,
    pub(crate) join_sent: bool,
}

#[derive(Default)]
struct Inbox {
    /// The senders and labels of what the host has been given in this poll iteration, and has not
    /// answered.
    unanswered: Vec<(usize, Option<Label>)>,
    /// The flows that may have a place in its backlog.
    backlog: BTreeSet<usize>,
    expects_cookies_until: Option<Instant>,
}

pub(crate) struct Ledger<'a> {
    plan: &'a Plan,
    flows: Vec<Harm>,
    inboxes: Vec<Inbox>,
    /// The flow of each host's MPTCP tokens, and of each subflow that asked to join.
    tokens: BTreeMap<(usize, u32), usize>,
    joins: BTreeMap<[SocketAddr; 2], usize>,
    /// ARP and neighbour messages that were lost, late or unanswered. All flows between two hosts
    /// depend on the same ones.
    failed_resolutions: Vec<([usize; 2], Instant)>,
}

fn ordered<T: Ord>(mut pair: [T; 2]) -> [T; 2] {
    pair.sort();
    pair
}

/// The subtype of the first MPTCP option.
fn subtype(header: &Header) -> Option<u8> {
    header.mptcp.as_bytes().get(2).map(|byte| byte >> 4)
}

/// A DSS with no data ACK, and a 64-bit mapping of length zero (RFC 8684, 3.3 and 3.7).
fn has_infinite_mapping(header: &Header) -> bool {
    let option = header.mptcp.as_bytes();
    option.get(2..4) == Some(&[DSS << 4, 0x0c]) && option.get(16..18) == Some(&[0, 0])
}

/// The token of the key that the sender announces, if it does (RFC 8684, 3.1).
fn token(header: &Header) -> Option<u32> {
    let key = header.mptcp.as_bytes().get(4..12).filter(|_| subtype(header) == Some(MP_CAPABLE))?;
    Sha256::digest(key).first_chunk().copied().map(u32::from_be_bytes)
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            flows: vec![Harm::default(); plan.flows.len()],
            inboxes: plan.hosts.iter().map(|_| Inbox::default()).collect(),
            tokens: BTreeMap::new(),
            joins: BTreeMap::new(),
            failed_resolutions: Vec::new(),
        }
    }

    pub(crate) fn harm(&self, flow: usize) -> Harm {
        self.flows[flow]
    }

    pub(crate) fn may_have_got_cookie(&self, flow: usize) -> bool {
        let server = &self.plan.hosts[self.plan.flows[flow].hosts[1]];
        server.syn_cookies && self.flows[flow].any_syn_met_full_backlog
    }

    pub(crate) fn failed_resolutions(&self, flow: usize, until: Instant) -> usize {
        let pair = ordered(self.plan.flows[flow].hosts);
        self.failed_resolutions.iter().filter(|(hosts, at)| *hosts == pair && *at <= until).count()
    }

    /// Finds the flow of a segment that was `sent`, and that the middlebox `passed` on.
    pub(crate) fn label(
        &mut self,
        [from, to]: [usize; 2],
        endpoints: &Endpoints,
        sent: &Header,
        passed: &Header,
    ) -> Label {
        let tuple = ordered([endpoints.source, endpoints.destination]);
        if let Some(token) = sent.mptcp.join_token() {
            self.joins.insert(tuple, self.tokens[&(to, token)]);
        }
        let port = endpoints.source.port().max(endpoints.destination.port());
        let flow = self.joins.get(&tuple).copied().unwrap_or(usize::from(port - FIRST_PORT));
        self.tokens.extend(token(sent).map(|token| ((from, token), flow)));

        let is_syn = sent.flags & (Flags::SYN | Flags::ACK) == Flags::SYN;
        let harm = &mut self.flows[flow];
        harm.reset_sent |= sent.flags.contains(Flags::RST);
        harm.timestamps_changed |= passed.timestamps != sent.timestamps;
        let side = usize::from(self.plan.flows[flow].hosts[1] == from);
        harm.mptcp_stripped[side] |= passed.mptcp != sent.mptcp && !is_syn;
        harm.infinite_mapping_sent[side] |= has_infinite_mapping(sent);
        harm.dss_passed |= subtype(passed) == Some(DSS);
        harm.join_sent |= sent.mptcp.join_token().is_some();
        Label { flow, tuple, opens: is_syn && passed.mptcp.join_token().is_none() }
    }

    pub(crate) fn on_sent(&mut self, packet: &Packet) {
        let tuple = |label: Option<Label>| label.map(|label| label.tuple);
        let asked = &mut self.inboxes[packet.from].unanswered;
        let answered = |(peer, label): &(usize, Option<Label>)| {
            *peer == packet.to && tuple(*label) == tuple(packet.label)
        };
        if packet.label.is_some() {
            asked.retain(|asked| !answered(asked));
        } else if let Some(index) = asked.iter().position(answered) {
            // ARP and neighbour messages need an answer each.
            asked.remove(index);
        }
    }

    pub(crate) fn on_lost(&mut self, now: Instant, packet: &Packet) {
        let Some(label) = packet.label else { return self.on_failed_resolution(now, packet) };
        let harm = &mut self.flows[label.flow];
        harm.lost += 1;
        harm.last_syn_found_no_room |= label.opens;
        let to_server = self.plan.flows[label.flow].hosts[1] == packet.to;
        harm.client_acks_lost += u64::from(to_server && !label.opens);
        harm.missed_since_reset += u64::from(harm.reset_sent);
    }

    pub(crate) fn on_refused(&mut self, packet: &Packet, complaint: Complaint) {
        if let (Some(label), Complaint::HostUnreachable) = (packet.label, complaint) {
            self.flows[label.flow].syn_unreachable |= label.opens;
        }
    }

    pub(crate) fn on_fatal_outage(&mut self, packet: &Packet) {
        if let Some(label) = packet.label {
            self.flows[label.flow].lost_to_fatal_outage += 1;
        }
    }

    pub(crate) fn on_failed_resolution(&mut self, now: Instant, packet: &Packet) {
        self.failed_resolutions.push((ordered([packet.from, packet.to]), now));
    }

    pub(crate) fn on_delivered(&mut self, now: Instant, packet: &Packet) {
        let (inbox, host) = (&mut self.inboxes[packet.to], &self.plan.hosts[packet.to]);
        inbox.unanswered.push((packet.from, packet.label));
        let to_server = |label: &Label| self.plan.flows[label.flow].hosts[1] == packet.to;
        let Some(Label { flow, opens, .. }) = packet.label.filter(to_server) else { return };
        let is_full = inbox.backlog.iter().filter(|other| **other != flow).count() >= host.backlog;
        let harm = &mut self.flows[flow];
        if opens {
            inbox.backlog.insert(flow);
            harm.any_syn_met_full_backlog |= is_full;
            harm.last_syn_found_no_room = is_full;
            if is_full && host.syn_cookies {
                inbox.expects_cookies_until = Some(now + host.latency + COOKIE_LIFETIME);
            }
        } else {
            harm.ack_met_full_backlog |= is_full;
            harm.client_ack_arrived = true;
        }
    }

    pub(crate) fn on_accepted(&mut self, flow: usize) {
        self.inboxes[self.plan.flows[flow].hosts[1]].backlog.remove(&flow);
    }

    /// `host` has sent all that it will in this poll iteration. It `was_overloaded` if its ring was
    /// full or its pool empty while it received.
    pub(crate) fn on_poll_ended(&mut self, now: Instant, host: usize, was_overloaded: bool) {
        let inbox = &mut self.inboxes[host];
        let expects_cookies = inbox.expects_cookies_until.is_some_and(|until| now < until);
        for (peer, label) in inbox.unanswered.drain(..) {
            match label.map(|label| label.flow) {
                None if was_overloaded => {
                    self.failed_resolutions.push((ordered([host, peer]), now))
                }
                Some(flow)
                    if was_overloaded
                        || (expects_cookies && self.plan.flows[flow].hosts[1] == host) =>
                {
                    let harm = &mut self.flows[flow];
                    harm.unanswered += 1;
                    harm.missed_since_reset += u64::from(harm.reset_sent);
                }
                _ => {}
            }
        }
    }
}
