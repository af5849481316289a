//! Sending: large packets straight from the caller's memory, and small ones several to a system call.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use std::{array, iter};

use longhaul_netdev::{Statistics, sys};
use rustix::io::{Errno, writev};
use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg};

use crate::{Device, VnetHeader, socket};

/// Copying a packet of up to this length costs less than a system call of its own.
const SMALL: usize = 2048;
const BATCH: usize = 16;
/// A packet in more pieces is copied.
const MOST_PIECES: usize = 24;
/// A packet that the kernel refuses is offered again after the first pause, which doubles. Beyond
/// the longest it is given up, since a filter may refuse it for ever.
const PAUSES: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(30));
/// The longest pause while the qdisc holds nothing of ours. It is then not full by our doing, and
/// one flow that a filter refuses must not hold up the others.
const LONGEST_IDLE_PAUSE: Duration = Duration::from_micros(800);

/// Packets that the kernel has yet to take.
pub(crate) struct Sender {
    /// Each with its virtio-net header, and with its number of segments.
    queue: VecDeque<(Vec<u8>, u64)>,
    spare: Vec<Vec<u8>>,
    /// Whether the kernel has put off the first of them.
    blocked: bool,
    /// While the qdisc refuses it: when to try again, and the pause before that.
    refused: Option<(Instant, Duration)>,
    /// The last packet was given up, so the next that is refused is given up at once.
    discarding: bool,
    limit: QueueLimit,
    pub(crate) statistics: Statistics,
    /// It ends the device.
    pub(crate) failure: Option<Errno>,
}

impl Sender {
    pub(crate) fn new() -> Self {
        Self {
            queue: VecDeque::with_capacity(2 * BATCH),
            spare: iter::repeat_with(|| Vec::with_capacity(SMALL)).take(BATCH).collect(),
            blocked: false,
            refused: None,
            discarding: false,
            limit: QueueLimit { bytes: 0, since: Instant::now(), sent: 0 },
            statistics: Statistics::default(),
            failure: None,
        }
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub(crate) fn send<'a>(
        &mut self,
        socket: BorrowedFd<'_>,
        header: VnetHeader,
        first: &[u8],
        mut rest: impl Iterator<Item = &'a [u8]>,
    ) {
        let bytes = header.to_bytes();
        let mut pieces = [IoSlice::new(&[]); MOST_PIECES];
        (pieces[0], pieces[1]) = (IoSlice::new(&bytes), IoSlice::new(first));
        let (mut count, mut len) = (2, first.len());
        for (slot, piece) in pieces[2..].iter_mut().zip(rest.by_ref()) {
            (*slot, count, len) = (IoSlice::new(piece), count + 1, len + piece.len());
        }
        if len > SMALL && count < MOST_PIECES && !self.blocked {
            self.flush(socket);
            let segments = header.segments(first, len);
            if !self.blocked && self.settle(socket, writev(socket, &pieces[..count]), segments) {
                self.statistics.kicks += 1;
                return;
            }
        }
        let mut copy = self.spare.pop().unwrap_or_default();
        pieces[..count].iter().for_each(|piece| copy.extend_from_slice(piece));
        rest.for_each(|piece| copy.extend_from_slice(piece));
        let segments = header.segments(first, copy.len() - bytes.len());
        self.queue.push_back((copy, segments));
        if self.queue.len() >= BATCH && !self.blocked {
            self.flush(socket);
        }
    }

    /// Sends what is queued, as far as the kernel takes it.
    pub(crate) fn flush(&mut self, socket: BorrowedFd<'_>) {
        self.limit.adapt(socket);
        if self.refused.is_some_and(|(due, _)| Instant::now() < due) {
            return;
        }
        self.blocked = false;
        while !self.queue.is_empty() && !self.blocked {
            let outcome = self.offer(socket);
            self.statistics.kicks += 1;
            for _ in 0..outcome.unwrap_or(1) {
                let (packet, segments) = &self.queue[0];
                if self.settle(socket, outcome.map(|_| packet.len()), *segments)
                    && let Some((mut packet, _)) = self.queue.pop_front()
                {
                    packet.clear();
                    self.spare.push(packet);
                }
            }
        }
    }

    /// Returns how many the kernel took.
    fn offer(&self, socket: BorrowedFd<'_>) -> Result<usize, Errno> {
        // A batch hides the error of any packet but its first. So those that may well be refused go
        // alone, lest they be refused twice.
        let count = if self.refused.is_some() { 1 } else { self.queue.len().min(BATCH) };
        let packets: [[IoSlice<'_>; 1]; BATCH] = array::from_fn(|at| {
            [IoSlice::new(self.queue.get(at).map_or(&[], |(packet, _)| packet))]
        });
        let mut controls: [SendAncillaryBuffer<'_, '_, '_>; BATCH] = Default::default();
        let mut packets = packets.iter();
        let mut messages = controls
            .each_mut()
            .map(|control| MMsgHdr::new(packets.next().map_or(&[], |packet| packet), control));
        sendmmsg(socket, &mut messages[..count], SendFlags::empty())
    }

    /// Accounts for what became of a packet, and returns whether it is done with.
    #[inline]
    fn settle(
        &mut self,
        socket: BorrowedFd<'_>,
        outcome: Result<usize, Errno>,
        segments: u64,
    ) -> bool {
        let pause = self.refused.take().map_or(PAUSES.0, |(_, pause)| 2 * pause);
        match outcome {
            Ok(len) => {
                self.limit.count(len);
                self.statistics.transmitted += segments;
                self.discarding = false;
                return true;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            // `recvmmsg` may leave `EINVAL` on the socket, for whichever call comes next.
            Err(Errno::NOBUFS | Errno::INVAL) if !self.discarding && may_wait(socket, pause) => {
                self.refused = Some((Instant::now() + pause, pause));
            }
            Err(errno) => {
                // TCP repairs what a link that is down, or a packet that no longer fits, has lost.
                const PASSING: [Errno; 5] =
                    [Errno::NOBUFS, Errno::NOMEM, Errno::NETDOWN, Errno::MSGSIZE, Errno::INVAL];
                if !PASSING.contains(&errno) {
                    self.failure = Some(errno);
                }
                self.statistics.transmit_drops += segments;
                self.discarding = true;
                return true;
            }
        }
        self.statistics.back_pressure += 1;
        self.blocked = true;
        false
    }
}

fn may_wait(socket: BorrowedFd<'_>, pause: Duration) -> bool {
    pause <= LONGEST_IDLE_PAUSE || (pause <= PAUSES.1 && socket::has_packets_queued(socket))
}

/// Sizes the send buffer, and so what we have in the qdisc and the NIC, to a few milliseconds of
/// their rate, as Linux's TCP small queues do. More would overflow a shaper or stand in fq_codel,
/// whose drops the kernel does not report.
struct QueueLimit {
    bytes: u32,
    since: Instant,
    sent: u64,
}

impl QueueLimit {
    /// The kernel doubles what it is given.
    const TARGET: Duration = Duration::from_millis(1);
    const BOUNDS: (u64, u64) = (32 << 10, Device::LARGEST_SEND_BUFFER as u64);
    const INTERVAL: Duration = Duration::from_millis(4);
    /// About what the kernel charges for a packet beyond its bytes.
    const OVERHEAD: u64 = 768;

    #[inline]
    fn count(&mut self, len: usize) {
        self.sent += len as u64 + Self::OVERHEAD;
    }

    #[inline]
    fn adapt(&mut self, socket: BorrowedFd<'_>) {
        if self.sent < Self::BOUNDS.0 && self.bytes != 0 {
            return;
        }
        let elapsed = self.since.elapsed();
        if elapsed < Self::INTERVAL && self.bytes != 0 {
            return;
        }
        let wanted = (self.sent as f64 * Self::TARGET.div_duration_f64(elapsed)) as u64;
        let wanted = wanted.clamp(Self::BOUNDS.0, Self::BOUNDS.1).next_power_of_two() as u32;
        if wanted != self.bytes && sys::set_send_buffer(socket, wanted).is_ok() {
            self.bytes = wanted;
        }
        (self.since, self.sent) = (self.since + elapsed, 0);
    }
}
