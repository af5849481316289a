//! A [`Device`] whose kernel and driver are simulated in memory, for this workspace's tests.
//!
//! It keeps to the kernel's rules for descriptors, and panics where the kernel would lose or
//! corrupt a buffer. It has no sockets to sleep on.

use std::collections::{BTreeSet, VecDeque};
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::layout::{self, Binding, HEADROOM, Layout, NIC_BUFFER_UNIT};
use crate::quirks::Quirks;
use crate::rings::{self, Received};
use crate::{Device, Error, Mode, Statistics};

/// The longest chain that every kernel takes in copy mode.
const LONGEST_CHAIN: usize = 18;

/// The packets on their way in one direction.
#[derive(Clone, Debug, Default)]
pub struct Lane(Arc<Mutex<VecDeque<Vec<u8>>>>);

impl Lane {
    /// The packets, oldest first.
    pub fn packets(&self) -> MutexGuard<'_, VecDeque<Vec<u8>>> {
        self.0.lock().expect("no test has failed")
    }
}

/// How a simulated interface behaves.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    /// Its MTU.
    pub mtu: usize,
    /// How many RX queues it has. They take packets in turn.
    pub queues: u32,
    /// Whether it is a NIC that writes the buffers itself, as igb does: it fills only their whole
    /// KiB, and without chains it passes off the rest of a packet as another. It receives
    /// nothing until it has once been run with buffers in its fill rings.
    pub zero_copy: bool,
    /// Its name, by which a device knows its faults.
    pub name: &'static str,
    /// It panics with fewer buffers than this to hand, where igb would corrupt some.
    pub nic_ring: usize,
    /// It hands back the buffer of every so manieth packet a second time.
    pub repeats_every: usize,
    /// The most bytes that it receives into one buffer.
    pub receive_bytes: usize,
    /// How far into a buffer it puts them.
    pub receive_offset: usize,
    /// The most descriptors that it publishes, sends or completes at a time, even if that is
    /// part of a chain. It completes the newest first.
    pub stride: usize,
    /// It loses every so manieth packet that it sends.
    pub loses_every: u64,
    /// At every so manieth submission its TX ring shows no room yet.
    pub refuses_every: u64,
}

impl Driver {
    /// One that is like the kernel's copy mode, and loses nothing.
    pub fn with_mtu(mtu: usize) -> Self {
        let (receive_bytes, stride, loses_every) = (usize::MAX, usize::MAX, u64::MAX);
        let refuses_every = u64::MAX;
        Self {
            mtu,
            queues: 1,
            zero_copy: false,
            name: "",
            nic_ring: 0,
            repeats_every: usize::MAX,
            receive_bytes,
            receive_offset: 0,
            stride,
            loses_every,
            refuses_every,
        }
    }

    /// A device on it, with `bytes` of memory for frames.
    pub fn open(self, bytes: usize, incoming: &Lane, outgoing: &Lane) -> Result<Device, Error> {
        let multi_buffer = layout::buffers_per_packet(self.mtu) > 1;
        let zero_copy = self.zero_copy;
        let layout = Layout::plan(
            Some(bytes),
            self.mtu,
            self.queues,
            Binding { zero_copy, multi_buffer },
            Quirks::of_driver(Some(self.name)),
        )?;
        let mut umem = vec![0; layout.umem_bytes()];
        let rings = Rings {
            driver: self,
            layout,
            first: umem.as_mut_ptr(),
            _umem: umem,
            lanes: [incoming.clone(), outgoing.clone()],
            queues: (0..self.queues).map(|_| Queue::default()).collect(),
            held: BTreeSet::new(),
            staged: Vec::new(),
            transmit: VecDeque::new(),
            sending: Vec::new(),
            completions: Vec::new(),
            arrived: 0,
            delivered: 0,
            has_buffers: !zero_copy,
            submits: 0,
            sent: 0,
            drops: 0,
        };
        let mode = Mode::xdp(true, zero_copy, multi_buffer);
        Ok(Device::new(rings::Rings::Memory(rings), layout, mode, self.mtu))
    }
}

#[derive(Default)]
struct Queue {
    fill: VecDeque<usize>,
    receive: VecDeque<Received>,
}

pub(crate) struct Rings {
    driver: Driver,
    layout: Layout,
    /// The first buffer. Moving a vector, unlike a box, leaves pointers into it valid.
    first: *mut u8,
    _umem: Vec<u8>,
    lanes: [Lane; 2],
    queues: Vec<Queue>,
    /// The buffers that are in a ring.
    held: BTreeSet<usize>,
    staged: Vec<Received>,
    transmit: VecDeque<Received>,
    /// The part of a chain that has been taken off the TX ring.
    sending: Vec<Received>,
    completions: Vec<usize>,
    arrived: usize,
    delivered: usize,
    has_buffers: bool,
    submits: u64,
    sent: u64,
    drops: u64,
}

// SAFETY: `first` only reaches buffers that were given to these rings.
unsafe impl Send for Rings {}

/// [`rings::Rings`] documents the methods.
impl Rings {
    pub(crate) fn queues(&self) -> usize {
        self.queues.len()
    }

    pub(crate) fn first_buffer(&self) -> *mut u8 {
        self.first
    }

    pub(crate) fn receive(
        &mut self,
        queue: usize,
        most: usize,
        mut take: impl FnMut(Received),
    ) -> usize {
        let packets = std::mem::take(&mut *self.lanes[0].packets());
        packets.iter().for_each(|packet| self.arrive(packet));
        let ring = &mut self.queues[queue].receive;
        let count = ring.len().min(most).min(self.driver.stride);
        for entry in ring.drain(..count) {
            assert!(self.held.remove(&self.layout.index(entry.address)));
            take(entry);
            self.delivered += 1;
            if self.delivered.is_multiple_of(self.driver.repeats_every) {
                take(entry);
            }
        }
        count
    }

    /// Writes a packet into buffers from a fill ring, all of it or none.
    fn arrive(&mut self, packet: &[u8]) {
        let Driver { receive_bytes, receive_offset, zero_copy, .. } = self.driver;
        let (unit, chained) =
            (if zero_copy { NIC_BUFFER_UNIT } else { 1 }, self.layout.multi_buffer);
        let room = self.layout.buffer_capacity() / unit * unit - receive_offset;
        let parts = packet.chunks(receive_bytes.min(room));
        let (count, queue) = (parts.len(), self.arrived % self.queues.len());
        self.arrived += 1;
        let Queue { fill, receive } = &self.queues[queue];
        assert!(fill.len() >= self.driver.nic_ring, "the NIC is short of buffers");
        let overflows = receive.len() + count > self.layout.receive_ring;
        if !self.has_buffers
            || overflows
            || count > fill.len()
            || (count > 1 && !chained && !zero_copy)
        {
            self.drops += 1;
            return;
        }
        for (number, part) in (1..).zip(parts) {
            let index = self.queues[queue].fill.pop_front().expect("counted above");
            let address = self.address(index) + receive_offset;
            // SAFETY: the part fits this buffer, which is the kernel's to write.
            unsafe { self.pointer(address).copy_from(part.as_ptr(), part.len()) };
            let entry =
                Received { address, length: part.len(), continues: chained && number < count };
            self.queues[queue].receive.push_back(entry);
        }
    }

    pub(crate) unsafe fn fill(
        &mut self,
        queue: usize,
        most: usize,
        mut next: impl FnMut() -> usize,
    ) -> usize {
        for _ in 0..most {
            let index = next();
            self.hold(index);
            self.queues[queue].fill.push_back(index);
        }
        assert!(
            self.queues[queue].fill.len() <= self.layout.receive_buffers,
            "the fill ring is full"
        );
        most
    }

    pub(crate) fn run_driver(&mut self) {
        self.has_buffers |= self.queues.iter().all(|queue| !queue.fill.is_empty());
    }

    pub(crate) unsafe fn stage(&mut self, index: usize, length: usize, continues: bool) {
        assert!((1..=self.layout.buffer_capacity()).contains(&length), "an invalid descriptor");
        assert!(!continues || self.layout.multi_buffer, "a chain without XDP_USE_SG");
        self.hold(index);
        self.staged.push(Received { address: self.address(index), length, continues });
    }

    pub(crate) fn submit(&mut self) {
        assert!(self.staged.last().is_none_or(|last| !last.continues), "half a chain");
        self.submits += 1;
        if self.submits.is_multiple_of(self.driver.refuses_every) {
            return;
        }
        self.transmit.extend(self.staged.drain(..));
        let outstanding = self.transmit.len() + self.sending.len() + self.completions.len();
        assert!(outstanding <= self.layout.transmit_ring, "the TX ring is full");
    }

    pub(crate) fn kick(&mut self, statistics: &mut Statistics) -> Result<(), Error> {
        statistics.kicks += 1;
        for _ in 0..self.driver.stride {
            let Some(entry) = self.transmit.pop_front() else { break };
            self.sending.push(entry);
            if !entry.continues {
                self.send();
            }
        }
        Ok(())
    }

    fn send(&mut self) {
        assert!(self.sending.len() <= LONGEST_CHAIN);
        let mut packet = Vec::new();
        for Received { address, length, .. } in &self.sending {
            // SAFETY: `stage` has checked the length, and nothing writes to a staged buffer.
            packet.extend(unsafe { slice::from_raw_parts(self.pointer(*address), *length) });
        }
        self.completions.extend(self.sending.drain(..).map(|entry| entry.address));
        self.sent += 1;
        if !self.sent.is_multiple_of(self.driver.loses_every) {
            self.lanes[1].packets().push_back(packet);
        }
    }

    pub(crate) fn reap(&mut self, mut complete: impl FnMut(usize)) -> usize {
        let count = self.completions.len().min(self.driver.stride);
        for address in self.completions.drain(self.completions.len() - count..).rev() {
            assert!(self.held.remove(&self.layout.index(address)));
            complete(address);
        }
        count
    }

    pub(crate) fn receive_drops(&self) -> u64 {
        self.drops
    }

    fn hold(&mut self, index: usize) {
        assert!(index < self.layout.buffers && self.held.insert(index), "a buffer in two rings");
    }

    fn address(&self, index: usize) -> usize {
        index * self.layout.chunk + HEADROOM
    }

    fn pointer(&self, address: usize) -> *mut u8 {
        self.first.wrapping_add(address - HEADROOM)
    }
}
