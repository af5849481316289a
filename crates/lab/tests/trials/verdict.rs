//! Whether what became of each flow is right, given what was done to it.

use longhaul_stack::{Failure, Info, Instant, SocketError, Span};

use crate::application::{Application, Outcome};
use crate::ledger::Harm;
use crate::plan::FATAL_OUTAGE;
use crate::trial::Trial;

/// One end of a flow, and the faults that could explain its failure.
struct Case<'a> {
    this: &'a Application,
    peer: &'a Application,
    is_client: bool,
    harm: Harm,
    failed_resolutions: usize,
    /// Either host did, for as long as a fatal outage, so that it may never have tried to send.
    lost_its_link: bool,
    may_have_got_cookie: bool,
    /// More streams were released at the peer's host than it keeps in TIME-WAIT.
    peer_may_forget_time_wait: bool,
    time_wait: Span,
    connect_deadline: Instant,
    has_checksums: bool,
}

impl Trial<'_> {
    pub(crate) fn judge(&self) {
        for (flow, ends) in self.applications.iter().enumerate() {
            for side in 0..2 {
                let case = self.case(flow, side);
                if let Err(problem) = case.judge() {
                    let ([client, server], harm) = (ends, case.harm);
                    let side = ["client", "server"][side];
                    panic!(
                        "the {side} of flow {flow} {problem}\n\
                         client: {client}\nserver: {server}\n{harm:?}"
                    );
                }
            }
        }
    }

    fn case(&self, flow: usize, side: usize) -> Case<'_> {
        let (hosts, ends) = (self.plan.flows[flow].hosts, &self.applications[flow]);
        let (this, ledger, peer_host) = (&ends[side], &self.network.ledger, hosts[1 - side]);
        let loses_link = |host| {
            let down = self.plan.link_down(host);
            down.end - down.start >= FATAL_OUTAGE && down.start <= this.let_go_at()
        };
        let all_hosts = self.plan.flows.iter().flat_map(|flow| flow.hosts);
        let closed = (self.applications.iter().flatten().zip(all_hosts))
            .filter(|(end, host)| *host == peer_host && end.let_go_at() <= this.let_go_at());
        Case {
            this,
            peer: &ends[1 - side],
            is_client: side == 0,
            harm: ledger.harm(flow),
            failed_resolutions: ledger.failed_resolutions(flow, this.let_go_at()),
            lost_its_link: hosts.into_iter().any(loses_link),
            may_have_got_cookie: ledger.may_have_got_cookie(flow),
            peer_may_forget_time_wait: closed.count() > self.plan.hosts[peer_host].max_time_wait,
            connect_deadline: self.plan.flows[flow].start
                + self.plan.config(flow, 0).connect_timeout.into(),
            has_checksums: (0..2).any(|side| self.plan.config(flow, side).mptcp_checksums),
            time_wait: self.plan.config(flow, 1 - side).time_wait.into(),
        }
    }

    pub(crate) fn census(&self) -> Vec<(&'static str, u64)> {
        let ends = || self.applications.iter().flatten();
        let outcomes = || ends().filter_map(|end| end.outcome.as_ref());
        let ended = |is: fn(&Outcome) -> bool| outcomes().filter(|it| is(&it.0)).count() as u64;
        let sum = |count: fn(&Info) -> u64| outcomes().map(|(.., info)| count(info)).sum();
        let stats = || self.machines.iter().map(|machine| machine.host.stats());
        vec![
            ("bytes read", ends().map(|end| end.read).sum()),
            ("frames sent", self.network.frames_sent),
            ("ends complete", ended(|it| *it == Outcome::Complete)),
            ("ends dropped", ended(|it| *it == Outcome::Dropped)),
            ("ends aborted", ended(|it| *it == Outcome::Aborted)),
            ("ends failed", ended(|it| matches!(it, Outcome::Failed(_)))),
            ("ends left waiting for a dead peer", ended(|it| *it == Outcome::Stalled)),
            ("retransmissions", sum(|info| info.counters.retransmits)),
            ("timeouts", sum(|info| info.counters.timeouts)),
            ("undone reductions", sum(|info| info.counters.undos)),
            ("ECN reductions", sum(|info| info.counters.ecn_events)),
            ("joined subflows", sum(|info| info.subflows.len().saturating_sub(1) as u64)),
            (
                "ends dropped with unread data",
                ends().filter(|end| end.dropped_unread_data()).count() as u64,
            ),
            (
                "bytes read in a fallback",
                ends().filter(|end| end.fell_back()).map(|end| end.read).sum(),
            ),
            ("packets in a black hole", self.network.too_big[0]),
            ("packets reported too big", self.network.too_big[1]),
            ("replies to a one-way router", self.network.misrouted),
            ("ICMP errors heeded", stats().map(|stats| stats.icmp_errors).sum()),
            ("links down", stats().map(|stats| stats.link_outages).sum()),
            ("cookies accepted", stats().map(|stats| stats.cookies_accepted).sum()),
            ("bad checksums", stats().map(|stats| stats.bad_checksums).sum()),
            ("backlog overflows", stats().map(|stats| stats.backlog_overflows).sum()),
        ]
    }
}

impl Case<'_> {
    fn judge(&self) -> Result<(), &'static str> {
        let Self { this, peer, .. } = self;
        if this.read > peer.written {
            return Err("read what was never written");
        } else if this.saw_end && !(peer.has_ended && this.read == peer.written) {
            return Err("took a stream that was cut short for a whole one");
        } else if this.saw_end && peer.dropped_unread_data() {
            return Err("saw a clean end, though its data was dropped unread");
        }
        match this.outcome() {
            Some(Outcome::Complete | Outcome::Dropped | Outcome::Aborted) => Ok(()),
            Some(Outcome::Failed(error)) if self.explains(error) => Ok(()),
            Some(Outcome::Failed(_)) => Err("failed for no reason"),
            Some(Outcome::Stalled) if self.missed_the_peers_death() || self.lost_its_cookie() => {
                Ok(())
            }
            Some(Outcome::Stalled) | None if self.no_ack_found_room() => Ok(()),
            Some(Outcome::Stalled) => Err("stalled"),
            None if self.is_cut_off() || self.lost_its_mappings() || self.peer_is_dead() => Ok(()),
            // Whether that is right is the client's case.
            None if self.may_have_got_cookie && self.peer.outcome() != Some(Outcome::Complete) => {
                Ok(())
            }
            None => Err("never got its connection"),
        }
    }

    fn is_cut_off(&self) -> bool {
        self.harm.lost_to_fatal_outage > 0 || self.lost_its_link
    }

    /// Options that stop can end a connection once an end has seen a DSS. Before that it must fall
    /// back, and from then on it is plain TCP, which needs none (RFC 8684, 3.7).
    fn lost_its_mappings(&self) -> bool {
        let Self { this, peer, harm, .. } = self;
        let told_its_peer =
            |side: usize| harm.infinite_mapping_sent[side] && !harm.mptcp_stripped[side];
        // An end cannot follow with a second subflow, or with data that awaits its checksum.
        let must_follow = (0..2).any(told_its_peer) && !harm.join_sent && !self.has_checksums;
        let must_be_plain = must_follow || (this.fell_back() && peer.fell_back());
        harm.mptcp_stripped.contains(&true) && harm.dss_passed && !must_be_plain
    }

    fn peer_is_dead(&self) -> bool {
        matches!(self.peer.outcome(), Some(Outcome::Aborted | Outcome::Failed(_)))
    }

    /// Two resets cannot explain each other, so the one that came first needs another reason.
    fn peer_died_first(&self) -> bool {
        let is_reset = |end: &Application| {
            end.outcome() == Some(Outcome::Failed(SocketError::Connection(Failure::Reset)))
        };
        self.peer_is_dead() && !is_reset(self.peer)
    }

    fn explains(&self, error: SocketError) -> bool {
        let is_connecting = self.is_client && !self.this.was_established;
        match error {
            SocketError::Unreachable(_) => is_connecting && self.failed_resolutions >= 3,
            SocketError::Connection(Failure::Unreachable(_))
                if is_connecting && self.harm.syn_unreachable =>
            {
                true
            }
            SocketError::Connection(Failure::Interference) => self.lost_its_mappings(),
            SocketError::Connection(Failure::TimedOut | Failure::Unreachable(_))
            | SocketError::BadChecksums { .. } => {
                self.is_cut_off()
                    || self.lost_its_mappings()
                    || (is_connecting && self.found_no_room())
                    || self.lost_its_cookie()
                    || (self.harm.unanswered > 0 && self.deserves_a_reset())
            }
            SocketError::Connection(Failure::Reset) => {
                self.is_cut_off() || self.lost_its_mappings() || self.deserves_a_reset()
            }
            _ => false,
        }
    }

    /// Clients that started together repeat their SYNs together, and can overflow a queue each time.
    fn found_no_room(&self) -> bool {
        self.harm.last_syn_found_no_room && self.this.let_go_at() >= self.connect_deadline
    }

    /// The answers to a server's SYN-ACKs keep step with those SYNs too. A client that has nothing to
    /// send never learns that the server gave up.
    fn no_ack_found_room(&self) -> bool {
        /// As many as fit in the default `connect_timeout`.
        const SYN_ACKS: u64 = 8;
        let client = if self.is_client { self.this } else { self.peer };
        self.harm.client_acks_lost >= SYN_ACKS
            && !self.harm.client_ack_arrived
            && client.written == 0
    }

    fn deserves_a_reset(&self) -> bool {
        self.peer_died_first()
            || self.lost_its_cookie()
            || self.wrote_to_nobody()
            || self.outlived_the_peer()
    }

    /// A peer that has released its stream resets data that it never read, but only once its own is
    /// delivered.
    fn wrote_to_nobody(&self) -> bool {
        let Self { this, peer, .. } = self;
        peer.outcome() == Some(Outcome::Dropped)
            && this.written > peer.read
            && this.read == peer.written
    }

    /// The peer's host no longer waits for our FIN, or to repeat its last acknowledgment.
    fn outlived_the_peer(&self) -> bool {
        let Self { this, peer, .. } = self;
        let is_forgotten =
            self.peer_may_forget_time_wait || this.let_go_at() - peer.let_go_at() >= self.time_wait;
        matches!(peer.outcome(), Some(Outcome::Complete | Outcome::Dropped))
            && this.saw_end
            && is_forgotten
    }

    /// A side with nothing to send cannot know that a reset, or its challenge, was lost.
    fn missed_the_peers_death(&self) -> bool {
        let was_reset = self.peer_is_dead() || self.wrote_to_nobody() || self.lost_its_mappings();
        self.is_cut_off() || (was_reset && self.harm.missed_since_reset > 0)
    }

    /// A server that sent a cookie does not repeat it, and one that could not take it back is silent.
    /// Part of it is in the timestamp.
    fn lost_its_cookie(&self) -> bool {
        let Self { this, peer, harm, .. } = self;
        let was_refused = harm.lost > 0 || harm.ack_met_full_backlog || harm.timestamps_changed;
        self.may_have_got_cookie && this.was_established && !peer.has_started() && was_refused
    }
}
