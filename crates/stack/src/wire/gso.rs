//! A burst on its way to the device: segmented here in software, or left whole for the kernel to.

use super::template::Template;
use super::{Endpoints, MAX_HEADERS_LEN, VLAN_TAG_LEN, headers_len, vlan};
use crate::buffer::{Queue, Slices};
use crate::checksum::Sum;
use crate::host::Capture;
use crate::{Burst, Direction, Flags, Instant};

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

/// Segments under one set of headers, whose TCP checksum is unfinished.
pub struct GsoPacket<'a> {
    /// From Ethernet to TCP.
    pub headers: &'a [u8],
    /// Where TCP's begins.
    pub tcp_at: usize,
    /// Whether it goes by IPv6.
    pub ipv6: bool,
    /// The payload of each segment but the last, if there are several.
    pub segment_size: Option<u16>,
    /// Where it lies.
    pub payload: Slices<'a>,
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

    /// Gives `send` the whole burst, in as few packets of up to `longest` bytes as can be.
    #[inline]
    pub fn offload(&mut self, longest: usize, mut send: impl FnMut(GsoPacket<'_>)) {
        let Self { burst, count, .. } = *self;
        let (size, ipv6) = (burst.segment_size, self.template.is_ipv6());
        let tag = self.vlan.map_or(0, |_| VLAN_TAG_LEN);
        // Segmentation offload clears CWR after the first segment, whatever it stands for.
        let most = match burst.flags_of(1, count).contains(Flags::CWR) {
            true => 1,
            false => ((longest - tag - self.template.len()) as u32 / size).max(1),
        };
        let mut headers = [0; MAX_HEADERS_LEN + VLAN_TAG_LEN];
        while self.index < count {
            let (first, end) = (self.index, count.min(self.index.saturating_add(most)));
            let (start, stop) = (first * size, burst.len.min(end * size));
            let (seq, len) = (burst.header.seq.wrapping_add(start), (stop - start) as usize);
            let flags = burst.flags_of(first, count) | burst.flags_of(end - 1, count);
            let headers_end = vlan::emit(&mut headers, self.vlan, |headers| {
                self.template.stamp_unfinished(headers, seq, flags, len)
            });
            let (headers, payload) =
                (&headers[..headers_end], self.slices.part(start as usize, len));
            if let Some((now, capture)) = &mut self.capture {
                let pieces: Vec<&[u8]> = [headers].into_iter().chain(payload.clone()).collect();
                capture(*now, Direction::Sent, &pieces.concat());
            }
            let segment_size = (end - first > 1).then_some(size as u16);
            send(GsoPacket {
                headers,
                tcp_at: tag + headers_len(ipv6),
                ipv6,
                segment_size,
                payload,
            });
            self.index = end;
        }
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
