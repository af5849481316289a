//! Software GSO: segmenting a burst for the device.

use super::template::Template;
use super::{Endpoints, vlan};
use crate::buffer::{Queue, Slices};
use crate::checksum::Sum;
use crate::host::Capture;
use crate::{Burst, Direction, Instant};

/// One header, a segment size, and up to 64 KiB of payload that still lies in its send buffer.
pub struct Gso<'a> {
    template: Template,
    burst: &'a Burst,
    vlan: Option<u16>,
    capture: Option<(Instant, &'a mut Capture)>,
    /// The payload that is left: the rest of one slice, and those after it.
    slice: &'a [u8],
    slices: Slices<'a>,
    /// The next segment, and how many there are.
    index: u32,
    count: u32,
}

impl<'a> Gso<'a> {
    #[inline]
    pub(crate) fn new(
        endpoints: &Endpoints,
        burst: &'a Burst,
        buffer: &'a Queue,
        vlan: Option<u16>,
        capture: Option<(Instant, &'a mut Capture)>,
    ) -> Self {
        let template = Template::new(endpoints, &burst.header);
        let slices = buffer.range(burst.offset, burst.len as usize);
        Self { template, burst, vlan, capture, slice: &[], slices, index: 0, count: burst.count() }
    }

    /// How many segments are left.
    #[inline]
    pub fn segments(&self) -> usize {
        (self.count - self.index) as usize
    }

    /// Writes the next segment into `buffer` as a whole frame, and returns its length. Its payload
    /// is summed as it is copied.
    #[inline(always)]
    pub fn write_segment(&mut self, buffer: &mut [u8]) -> usize {
        let Self { burst, index, count, .. } = *self;
        let start = index * burst.segment_size;
        let len = burst.segment_size.min(burst.len - start) as usize;
        let frame_len = vlan::emit(buffer, self.vlan, |frame| {
            let sum = self.copy_payload(&mut frame[self.template.len()..][..len]);
            let seq = burst.header.seq.wrapping_add(start);
            self.template.stamp(frame, seq, burst.flags_of(index, count), len, sum)
        });
        self.index += 1;
        if let Some((now, capture)) = &mut self.capture {
            capture(*now, Direction::Sent, &buffer[..frame_len]);
        }
        frame_len
    }

    #[inline(always)]
    fn copy_payload(&mut self, target: &mut [u8]) -> Sum {
        let (mut sum, mut done) = (Sum::default(), 0);
        while done < target.len() {
            if self.slice.is_empty() {
                self.slice =
                    self.slices.next().expect("the buffer holds all that is unacknowledged");
            }
            let (piece, rest) = self.slice.split_at(self.slice.len().min(target.len() - done));
            sum += Sum::copying(&mut target[done..][..piece.len()], piece).at(done);
            (self.slice, done) = (rest, done + piece.len());
        }
        sum
    }
}
