//! A part of a stream, in order.

use std::collections::{VecDeque, vec_deque};

use super::{Chunk, Pool};

/// Bytes in chunks. Small pieces are packed together, so its memory stays in proportion to them
/// however they were cut. Offsets count from the first byte that it ever held.
#[derive(Debug, Default)]
pub struct Queue {
    /// None is empty.
    chunks: VecDeque<Chunk>,
    end: u64,
    packed: u64,
}

impl Queue {
    /// How many bytes it holds.
    #[inline]
    pub fn len(&self) -> u64 {
        self.chunks.front().map_or(0, |first| self.end - first.offset)
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// How many bytes it was ever given.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end
    }

    /// How many of those came in a chunk, and were copied out of it.
    pub(crate) fn packed(&self) -> u64 {
        self.packed
    }

    /// Appends a copy of `bytes`.
    #[inline]
    pub(crate) fn extend(&mut self, mut bytes: &[u8], pool: &Pool) {
        if let Some(tail) = self.chunks.back_mut() {
            let len = tail.fill_from(bytes);
            (bytes, self.end) = (&bytes[len..], self.end + len as u64);
        }
        while !bytes.is_empty() {
            // A long queue can afford a large chunk that stays part empty.
            let mut chunk = pool.take(bytes.len() + (self.len() / 8) as usize);
            bytes = &bytes[chunk.fill_from(bytes)..];
            self.push_whole(chunk);
        }
    }

    /// Appends the bytes of `chunk`, with no copy unless that would waste memory.
    #[inline]
    pub fn push(&mut self, chunk: Chunk) {
        let room = self.chunks.back().map_or(0, Chunk::room);
        // A copy would be no better: it is the smallest, and later bytes can fill all the rest.
        let is_packed = chunk.buffer.len() == Chunk::SMALLEST
            && chunk.len() + chunk.room() == Chunk::SMALLEST
            && room == 0;
        if chunk.len() > room && (is_packed || chunk.is_dense()) {
            self.push_whole(chunk);
        } else {
            self.packed += chunk.len() as u64;
            self.extend(&chunk, &chunk.pool);
        }
    }

    #[inline]
    fn push_whole(&mut self, mut chunk: Chunk) {
        chunk.offset = self.end;
        self.end = chunk.end_offset();
        self.chunks.push_back(chunk);
    }

    /// Appends all of `other`, which is left empty.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        while let Some(chunk) = other.pop() {
            self.push(chunk);
        }
    }

    /// Takes the first chunk.
    #[inline]
    pub fn pop(&mut self) -> Option<Chunk> {
        self.chunks.pop_front()
    }

    /// Drops the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn advance(&mut self, len: u64) {
        self.drop_below((self.end - self.len()).saturating_add(len));
    }

    /// Drops the bytes below `offset`.
    #[inline]
    pub(crate) fn drop_below(&mut self, offset: u64) {
        while self.chunks.pop_front_if(|first| first.end_offset() <= offset).is_some() {}
        if let Some(first) = self.chunks.front_mut() {
            first.advance(offset.saturating_sub(first.offset) as usize);
        }
    }

    /// Its bytes, in place.
    #[inline]
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &**chunk)
    }

    /// The `len` bytes at `offset`, which it must hold.
    #[inline]
    pub(crate) fn range(&self, offset: u64, len: usize) -> Slices<'_> {
        let first = match len {
            0 => self.chunks.len(),
            _ => self.chunks.partition_point(|chunk| chunk.end_offset() <= offset),
        };
        Slices { chunks: self.chunks.range(first..), offset, left: len }
    }

    /// Gives back the memory for listing more chunks than it has.
    pub fn shrink(&mut self) {
        self.chunks.shrink_to_fit();
    }
}

/// A range of a [`Queue`], in place.
#[derive(Clone, Debug)]
pub struct Slices<'a> {
    chunks: vec_deque::Iter<'a, Chunk>,
    offset: u64,
    left: usize,
}

impl Slices<'_> {
    /// The `len` bytes that come after the first `skip`.
    #[inline]
    pub(crate) fn part(&self, skip: usize, len: usize) -> Self {
        let (mut chunks, offset) = (self.chunks.clone(), self.offset + skip as u64);
        while chunks.clone().next().is_some_and(|chunk| chunk.end_offset() <= offset) {
            chunks.next();
        }
        Self { chunks, offset, left: len }
    }
}

impl<'a> Iterator for Slices<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let chunk = self.chunks.next().filter(|_| self.left > 0)?;
        let rest = &chunk[(self.offset - chunk.offset) as usize..];
        let slice = &rest[..rest.len().min(self.left)];
        (self.offset, self.left) = (self.offset + slice.len() as u64, self.left - slice.len());
        Some(slice)
    }
}
