//! A path of 100 Mb/s and 40 ms, packet by packet, with the rate samples that BBR needs. Losses are
//! reported but not repaired, and the flow never enters a recovery.

use std::collections::VecDeque;

use super::*;
use crate::{RateSample, Sent};

pub(super) const RATE: f64 = 12.5e6;
/// In segments.
pub(super) const BDP: f64 = 500.0;
pub(super) const RTT: f64 = 0.04;
const SEGMENT: u64 = MSS as u64;

pub(super) struct Path {
    pub(super) bbr: Bench,
    pub(super) rate: f64,
    /// Whether it drops what would wait for over a millisecond.
    pub(super) is_policed: bool,
    pub(super) loss_rate: f64,
    /// Segments that the application has yet to send.
    pub(super) backlog: u64,
    app_limited_until: u64,
    packets: VecDeque<Packet>,
    next_send: Instant,
    link_free: Instant,
    /// When the latest delivered packet was sent, and when it was acknowledged.
    latest: (Instant, Instant),
    unreported_lost: u64,
}

struct Packet {
    sent_at: Instant,
    acked_at: Option<Instant>,
    latest: (Instant, Instant),
    /// With the flow's totals for `delivered` and `lost`.
    sample: RateSample,
}

impl Path {
    pub(super) fn new(name: &str) -> Self {
        let mut bbr = Bench::new(name);
        bbr.controller = name.parse::<Algorithm>().unwrap().build();
        bbr.set_rtt(1e3 * RTT);
        bbr.call(|controller, flow| controller.on_start(flow));
        Self {
            rate: RATE,
            is_policed: false,
            loss_rate: 0.0,
            backlog: u64::MAX,
            app_limited_until: 0,
            packets: VecDeque::new(),
            next_send: bbr.now,
            link_free: bbr.now,
            latest: (bbr.now, bbr.now),
            unreported_lost: 0,
            bbr,
        }
    }

    /// The pacing rate, without its margin, as a multiple of `RATE`.
    pub(super) fn gain(&self) -> f64 {
        self.bbr.flows[0].pacing_rate.unwrap_or(0.0) / (0.99 * RATE)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.packets.is_empty() && self.backlog == 0
    }

    /// Returns the seconds that it took.
    #[track_caller]
    pub(super) fn until(&mut self, condition: impl Fn(&Self) -> bool) -> f64 {
        let start = self.bbr.now;
        while !condition(self) {
            assert!(self.bbr.now - start < Span::from_secs(20), "never got there");
            self.step();
        }
        (self.bbr.now - start).as_secs_f64()
    }

    #[track_caller]
    pub(super) fn until_gain(&mut self, gain: f64) -> f64 {
        self.until(|path| (path.gain() / gain - 1.0).abs() < 0.02)
    }

    pub(super) fn run(&mut self, seconds: f64) {
        let end = self.bbr.now + Span::from_secs_f64(seconds);
        self.until(|path| path.bbr.now >= end);
    }

    fn step(&mut self) {
        let flow = self.bbr.flow();
        let has_room = (flow.in_flight + SEGMENT) as f64 <= flow.window;
        if has_room && self.backlog == 0 {
            self.app_limited_until = flow.delivered + flow.in_flight + 1;
        }
        let next_ack = self.packets.iter().find_map(|packet| packet.acked_at);
        if has_room && self.backlog > 0 && self.next_send < next_ack.unwrap_or(Instant::NEVER) {
            self.send();
        } else {
            self.receive();
        }
    }

    fn send(&mut self) {
        let now = self.bbr.now.max(self.next_send);
        self.bbr.now = now;
        let application_limited = self.bbr.flow().delivered < self.app_limited_until;
        let sent = Sent { bytes: SEGMENT, application_limited, ..Sent::default() };
        self.bbr.call(|controller, flow| controller.on_send(flow, &sent));
        if self.packets.is_empty() {
            self.latest = (now, now);
        }
        let is_dropped = self.bbr.random.uniform() < self.loss_rate
            || (self.is_policed && self.link_free > now + Span::from_millis(1));
        let acked_at = (!is_dropped).then(|| {
            self.link_free = self.link_free.max(now) + Span::from_secs_f64(MSS / self.rate);
            self.link_free + Span::from_secs_f64(RTT)
        });
        let flow = self.bbr.flow();
        flow.in_flight += SEGMENT;
        let sample = RateSample {
            prior_delivered: flow.delivered,
            in_flight_at_send: flow.in_flight,
            lost: flow.lost,
            application_limited,
            ..RateSample::default()
        };
        self.next_send = now + Span::from_secs_f64(MSS / flow.pacing_rate.unwrap_or(f64::INFINITY));
        self.packets.push_back(Packet { sent_at: now, acked_at, latest: self.latest, sample });
        self.backlog -= 1;
    }

    fn receive(&mut self) {
        let Packet { sent_at, acked_at, latest, mut sample } = self.packets.pop_front().unwrap();
        let flow = self.bbr.flow();
        flow.in_flight -= SEGMENT;
        let Some(now) = acked_at else {
            self.unreported_lost += SEGMENT;
            return;
        };
        let lost = std::mem::take(&mut self.unreported_lost);
        sample.delivered = flow.delivered + SEGMENT - sample.prior_delivered;
        sample.lost = flow.lost + lost - sample.lost;
        sample.interval = (sent_at - latest.0).max(now - latest.1);
        (self.bbr.now, self.latest) = (now, (sent_at, now));
        self.bbr.deliver(Ack { lost, rtt: Some(now - sent_at), rate: Some(sample), ..ack(1.0) });
    }
}
