//! The copies that any stack must make on this link, and nothing else: no headers and no
//! acknowledgments. No stack can be faster.

use std::hint::black_box;
use std::time::Duration;

use longhaul_stack::{MemoryDevice, Sum};

use crate::harness::{self, Application, Pair};

/// Ethernet, IPv4, and TCP with timestamps.
const HEADERS: usize = 66;
pub(crate) const PAYLOAD: usize = 1448;
/// As much as Longhaul moves in a round.
pub(crate) const SEGMENTS: usize = 90;

pub(crate) struct CopyingPair {
    sender: MemoryDevice,
    receiver: MemoryDevice,
    /// Whether the two ends' copies also sum the bytes.
    checksums: bool,
}

impl CopyingPair {
    pub(crate) fn new(checksums: bool) -> Self {
        Self { sender: harness::device(), receiver: harness::device(), checksums }
    }
}

#[inline(always)]
fn copy(target: &mut [u8], source: &[u8], checksums: bool) -> usize {
    let target = &mut target[..source.len()];
    if checksums {
        black_box(Sum::copying(target, source));
    } else {
        target.copy_from_slice(source);
    }
    source.len()
}

impl Pair for CopyingPair {
    fn round(&mut self, _: Duration, application: &mut Application) {
        let mut room = SEGMENTS;
        application.write(0, |data| {
            let mut segments = data.chunks(PAYLOAD).take(room);
            let count = segments.len();
            self.sender.transmit_with(count, |frame| {
                let payload = segments.next().expect("they were counted");
                HEADERS + copy(&mut frame[HEADERS..], payload, self.checksums)
            });
            room -= count;
            data.len().min(count * PAYLOAD)
        });
        self.sender.deliver_to(&mut self.receiver);
        while self.receiver.pending().0 {
            application.read(0, |target| {
                let mut done = 0;
                self.receiver.receive_with(|frame| {
                    done += copy(&mut target[done..], &frame[HEADERS..], self.checksums);
                    done + PAYLOAD <= target.len()
                });
                done
            });
        }
    }
}
