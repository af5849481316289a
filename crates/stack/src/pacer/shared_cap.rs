//! A cap on the rate of many connections, on any number of engines.
//!
//! A connection books a time slot for up to a quantum of the data that it has ready, and books again
//! only when that slot has come. Slots are given in order, so busy connections are served
//! round-robin, and what one leaves goes to the others. The wait is an ordinary pacing timer.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use longhaul_cc::{Instant, Span};

use super::{Packets, burst_limit, bytes_per_second, duration};
use crate::{Segment, SocketError, config};

/// Slots that passed unused can be booked for this long, which makes up for a late wake-up.
const BUCKET_DEPTH: Span = Span::from_millis(5);

/// A cap on the sum of connections' rates. Clones are the same cap, and their users need one clock.
#[derive(Clone, Debug)]
pub struct SharedCap(Arc<Slots>);

#[derive(Debug)]
struct Slots {
    /// Bytes of IP packets per second.
    rate: f64,
    /// The start of the first free slot, in nanoseconds.
    next: AtomicU64,
}

impl SharedCap {
    /// The rate is counted as [`Config::max_rate`](crate::Config::max_rate) is.
    pub fn new(bits_per_second: u64) -> Result<Self, SocketError> {
        config::validate_rate(Some(bits_per_second))?;
        let rate = bytes_per_second(bits_per_second);
        Ok(Self(Arc::new(Slots { rate, next: AtomicU64::new(0) })))
    }

    /// The start of a slot for `bytes`.
    fn book(&self, now: Instant, bytes: u64) -> Instant {
        let start = |next| Instant::from_nanos(next).max(now - BUCKET_DEPTH);
        let length = duration(bytes, self.0.rate);
        start(self.0.next.update(Relaxed, Relaxed, |next| (start(next) + length).as_nanos()))
    }
}

/// One connection's use of a [`SharedCap`], in bytes of IP packets.
#[derive(Debug)]
pub(super) struct Share {
    cap: SharedCap,
    /// What is left of the slots that have come.
    granted: u64,
    /// The slot that is yet to come, and its start.
    booked: u64,
    due: Instant,
}

impl Share {
    pub(super) fn new(cap: SharedCap) -> Self {
        Self { cap, granted: 0, booked: 0, due: Instant::ZERO }
    }

    /// Books a slot for `ready` bytes of payload if it needs one. Returns the payload that is
    /// granted, rounded up to whole segments.
    pub(super) fn request(&mut self, now: Instant, ready: u64, packets: Packets) -> u64 {
        self.collect(now);
        let quantum = burst_limit(Some(self.cap.0.rate), packets.mss).min(Segment::MAX_LEN.into());
        let quantum = packets.size_of(quantum - quantum % packets.mss).max(packets.full_size());
        if self.booked == 0 && self.granted < quantum {
            self.booked = packets.size_of(ready).saturating_sub(self.granted).min(quantum);
            if self.booked > 0 {
                self.due = self.cap.book(now, self.booked);
                self.collect(now);
            }
        }
        self.granted.div_ceil(packets.full_size()) * packets.mss
    }

    fn collect(&mut self, now: Instant) {
        if now >= self.due {
            self.granted += mem::take(&mut self.booked);
        }
    }

    /// Whether `payload` bytes are spoken for.
    pub(super) fn covers(&self, payload: u64, packets: Packets) -> bool {
        packets.size_of(payload) <= self.granted + self.booked
    }

    /// When it may next send.
    pub(super) fn next_burst(&self) -> Instant {
        if self.granted == 0 && self.booked > 0 { self.due } else { Instant::ZERO }
    }

    /// What goes beyond the grant, as a forced retransmission does, is paid for afterwards.
    pub(super) fn on_send(&mut self, now: Instant, bytes: u64) {
        if bytes > self.granted {
            self.cap.book(now, bytes - self.granted);
        }
        self.granted = self.granted.saturating_sub(bytes);
    }
}
