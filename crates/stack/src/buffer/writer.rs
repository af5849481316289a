//! Laying written bytes into frames, one segment in each.

use std::collections::VecDeque;

use super::Spares;
use super::extent::{CHUNK_LEN, Extent, Storage};
use crate::Frame;
use crate::checksum::Sum;

/// Where the connection is expected to cut segments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    /// The stream offset of one cut.
    pub(crate) origin: u64,
    /// The distance between cuts. Never zero.
    pub(crate) payload: u32,
    /// The bytes of headers before a segment's payload.
    pub(crate) headroom: u32,
}

impl Grid {
    /// The bytes from `offset` to the next cut.
    #[inline]
    fn cell_after(&self, offset: u64) -> usize {
        let payload = u64::from(self.payload);
        (payload - offset.saturating_sub(self.origin) % payload) as usize
    }

    /// Whether a write of `len` bytes deserves frames.
    #[inline]
    fn suits_frames(&self, len: usize) -> bool {
        len >= self.payload as usize / 2
    }
}

/// The writing half of a stream, for use away from the [`Host`](crate::Host).
///
/// It has no room until [`Host::submit`](crate::Host::submit) has seen it.
#[derive(Debug)]
pub struct Writer<F> {
    pub(super) extents: VecDeque<Extent<F>>,
    pub(super) written: u64,
    pub(super) limit: u64,
    pub(super) grid: Grid,
}

impl<F> Default for Writer<F> {
    fn default() -> Self {
        let grid = Grid { origin: 0, payload: 1, headroom: 0 };
        Self { extents: VecDeque::new(), written: 0, limit: 0, grid }
    }
}

impl<F: Frame> Writer<F> {
    /// How many more bytes it takes.
    #[inline]
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.written)
    }

    /// Moves what a write of `len` bytes needs from `depot` to `spares`, and returns how many bytes
    /// that covers. Zero means that the write deserves frames and there are none; it then gets the
    /// depot's chunks.
    pub fn take_spares(&self, spares: &mut Spares<F>, depot: &mut Spares<F>, len: usize) -> usize {
        if !self.grid.suits_frames(len) {
            spares.level_chunks(len, depot);
            return len;
        }
        let payload = self.grid.payload as usize;
        spares.take_from(depot, len.div_ceil(payload) + 1);
        let more = spares.frames().checked_sub(1);
        more.map_or(0, |more| len.min(self.grid.cell_after(self.written) + more * payload))
    }

    /// Whether there is nothing to hand over.
    pub fn is_empty(&self) -> bool {
        self.extents.is_empty()
    }

    /// How many bytes were written since the stream began.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// How many frames and chunks it has memory to list.
    pub fn capacity(&self) -> usize {
        self.extents.capacity()
    }

    /// Gives back the memory that it does not need now.
    pub fn shrink(&mut self) {
        self.extents.shrink_to_fit();
    }

    /// Copies as much of `data` as there is room for, and returns how much that was.
    pub fn write(&mut self, data: &[u8], spares: &mut Spares<F>) -> usize {
        let len = self.allowed(data.len());
        let use_frames = self.grid.suits_frames(len);
        let mut rest = &data[..len];
        let mut cell = self.grid.cell_after(self.written);
        while !rest.is_empty() {
            if cell == self.grid.payload as usize && rest.len() >= cell && spares.frames() > 0 {
                rest = self.write_whole_segments(rest, spares);
                continue;
            }
            let (tail, room) = self.open_tail(cell, use_frames, spares);
            let (piece, later) = rest.split_at(room.min(rest.len()));
            tail.append(piece);
            self.written += piece.len() as u64;
            cell = match cell.checked_sub(piece.len()) {
                Some(0) => self.grid.payload as usize,
                _ => self.grid.cell_after(self.written),
            };
            rest = later;
        }
        len
    }

    /// Fills a frame with each whole segment of `data`, which starts at a cut, while frames last.
    /// Returns what is left.
    #[inline]
    fn write_whole_segments<'a>(&mut self, data: &'a [u8], spares: &mut Spares<F>) -> &'a [u8] {
        let (payload, start) = (self.grid.payload as usize, self.grid.headroom as usize);
        let count = (data.len() / payload).min(spares.frames());
        let (whole, rest) = data.split_at(count * payload);
        let mut next = self.written;
        let frames = spares.take_frames(count).zip(whole.chunks_exact(payload));
        self.extents.extend(frames.map(move |(mut frame, bytes)| {
            let room = start..start + payload;
            let sum = Sum::copying(&mut frame.bytes_mut()[room.clone()], bytes).fold();
            let offset = next;
            next += payload as u64;
            Extent { offset, sum, ..Extent::full(Storage::Frame(frame), room) }
        }));
        self.written += whole.len() as u64;
        rest
    }

    /// Lends `fill` up to `wanted` zeroed bytes, in a frame if possible and then for at most one
    /// segment. `fill` returns how many bytes it wrote at the front, and so does this. It is not
    /// called if there is no room.
    ///
    /// # Panics
    ///
    /// If `fill` claims more than it was lent.
    pub fn write_with(
        &mut self,
        wanted: usize,
        spares: &mut Spares<F>,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> usize {
        let wanted = self.allowed(wanted);
        if wanted == 0 {
            return 0;
        }
        let cell = self.grid.cell_after(self.written);
        let (tail, room) = self.open_tail(cell, self.grid.suits_frames(wanted), spares);
        let lent = &mut tail.vacant()[..room.min(wanted)];
        // The buffer last held some other connection's bytes.
        lent.fill(0);
        let len = fill(lent);
        let sum = Sum::of(&lent[..len]);
        tail.grow(len, sum);
        self.written += len as u64;
        if let Some(unused) = self.extents.pop_back_if(|tail| tail.len() == 0) {
            spares.recycle(unused);
        }
        len
    }

    /// Passes what was written to `next`, the writer one step nearer to the host, and learns from
    /// it how much room there is and where segments will be cut.
    ///
    /// # Panics
    ///
    /// If `next` has been written to by any other way since this writer last ran empty.
    pub fn hand_over(&mut self, next: &mut Self, spares: &mut Spares<F>) {
        if let Some(first) = self.extents.front() {
            assert_eq!(first.offset, next.written, "a stream has one writer at a time");
            next.written = self.written;
        }
        if let Some(tail) = next.extents.back_mut() {
            while let Some(piece) = self.extents.pop_front_if(|piece| piece.len() <= tail.room()) {
                tail.append(piece.bytes());
                spares.recycle(piece);
            }
        }
        next.extents.append(&mut self.extents);
        (self.written, self.limit, self.grid) = (next.written, next.limit, next.grid);
    }

    /// Throws away what was not handed over. The writer then has no room.
    pub fn discard(&mut self, spares: &mut Spares<F>) {
        self.extents.drain(..).for_each(|extent| spares.recycle(extent));
        self.limit = 0;
    }

    #[inline]
    pub(super) fn allowed(&self, len: usize) -> usize {
        self.room().min(len as u64) as usize
    }

    /// The extent that takes the next bytes, and how many, when the next cut is `cell` bytes away.
    #[inline]
    fn open_tail(
        &mut self,
        cell: usize,
        use_frames: bool,
        spares: &mut Spares<F>,
    ) -> (&mut Extent<F>, usize) {
        let use_frames = use_frames && spares.frames() > 0;
        // A segment that was begun is completed where it is; the next gets a frame to itself.
        let at_cut = cell == self.grid.payload as usize;
        if self.extents.back().is_none_or(|tail| tail.room() == 0 || (at_cut && use_frames)) {
            let headroom = self.grid.headroom as usize;
            let (storage, room) = match use_frames.then(|| spares.take_frame()).flatten() {
                Some(frame) => (Storage::Frame(frame), headroom..headroom + cell),
                None => (Storage::Heap(spares.take_chunk()), 0..CHUNK_LEN),
            };
            self.extents.push_back(Extent::empty(storage, self.written, room));
        }
        let tail = self.extents.back_mut().expect("there is a tail by now");
        let room = if use_frames { tail.room().min(cell) } else { tail.room() };
        (tail, room)
    }
}
