//! The free lists that all of an engine's buffers share, and the budget that they count against.

use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Chunk;

/// The sizes of chunks. The largest holds any burst.
const SIZES: [usize; 3] = [Chunk::SMALLEST, 16 << 10, Chunk::LARGEST];
/// One buffer may hold this many times what is left free (Choudhury and Hahne's dynamic threshold).
const ALPHA: u64 = 4;
/// Free chunks of each size that are kept even beyond the budget, since every arrival needs one.
const SPARE: usize = 2;

/// Hands out [`Chunk`]s to any thread, and counts the memory that they occupy. Clones share it.
#[derive(Clone, Debug)]
pub struct Pool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    budget: u64,
    used: AtomicU64,
    free: Mutex<[FreeList; SIZES.len()]>,
}

#[derive(Debug, Default)]
struct FreeList {
    /// A stack, so that the next one out is the likeliest to be in the cache.
    buffers: Vec<Box<[u8]>>,
    /// How many have gone unused since the last trim.
    idle: usize,
}

impl Pool {
    /// What a buffer may hold even when the budget is spent, so that no connection starves. Two
    /// units of the largest window scale, or the advertised window could round down to nothing.
    pub(crate) const FLOOR: u64 = 32 << 10;

    /// An empty pool with a budget of `bytes`.
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(Shared { budget: bytes, used: AtomicU64::new(0), free: Mutex::default() }))
    }

    /// The memory that chunks in use occupy, however little each holds.
    #[inline]
    pub fn used(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.used() > self.0.budget
    }

    /// How much a buffer that holds `held` bytes may grow to. That always leaves some of the
    /// budget for the next, and buffers that compete settle at equal shares.
    #[inline]
    pub(crate) fn share(&self, held: u64) -> u64 {
        let reach = self.0.budget.saturating_add(held).saturating_sub(self.used());
        (reach / (ALPHA + 1) * ALPHA).max(Self::FLOOR)
    }

    /// An empty chunk for the first of `len` bytes: the largest that they would half fill. Beyond
    /// the budget it is the smallest, so that a floor occupies little more than it holds.
    #[inline]
    pub fn take(&self, len: usize) -> Chunk {
        let class = SIZES.iter().rposition(|size| len >= size / 2).filter(|_| !self.is_exhausted());
        self.take_class(class.unwrap_or(0))
    }

    /// An empty chunk of the smallest size.
    pub(super) fn take_page(&self) -> Chunk {
        self.take_class(0)
    }

    /// An empty chunk with room for `len` bytes, or the largest.
    #[inline]
    pub(crate) fn take_at_least(&self, len: usize) -> Chunk {
        self.take_class(class_of(len))
    }

    /// The size of the smallest chunk that holds `len` bytes.
    pub(super) fn size_for(len: usize) -> usize {
        SIZES[class_of(len)]
    }

    /// A chunk that holds `bytes`, which must fit the largest.
    pub(crate) fn copy_of(&self, bytes: &[u8]) -> Chunk {
        let mut chunk = self.take_at_least(bytes.len());
        chunk.fill_from(bytes);
        chunk
    }

    /// A chunk of the `bytes` in `buffer`, with no copy. A free buffer takes its place.
    #[inline]
    pub(crate) fn exchange(&self, buffer: &mut Box<[u8]>, bytes: Range<usize>) -> Chunk {
        let mut chunk = self.take_at_least(buffer.len());
        assert_eq!(chunk.buffer.len(), buffer.len());
        mem::swap(&mut chunk.buffer, buffer);
        chunk.grow(bytes.end);
        chunk.advance(bytes.start);
        chunk
    }

    fn take_class(&self, class: usize) -> Chunk {
        self.0.used.fetch_add(SIZES[class] as u64, Relaxed);
        let mut free = self.lock();
        let list = &mut free[class];
        let buffer = list.buffers.pop();
        list.idle = list.idle.min(list.buffers.len());
        drop(free);
        Chunk::new(buffer.unwrap_or_else(|| vec![0; SIZES[class]].into()), self.clone())
    }

    /// Free chunks count against the budget too, and go back to the allocator beyond it.
    pub(super) fn put(&self, buffer: Box<[u8]>) {
        let mut free = self.lock();
        let kept: usize =
            free.iter().zip(SIZES).map(|(list, size)| list.buffers.len() * size).sum();
        let used = self.0.used.fetch_sub(buffer.len() as u64, Relaxed);
        let list = &mut free[class_of(buffer.len())].buffers;
        if used + kept as u64 <= self.0.budget || list.len() < SPARE {
            list.push(buffer);
        }
    }

    /// Counts memory that lies elsewhere against the budget, for as long as the result lives.
    pub(crate) fn charge(&self, bytes: u64) -> Charge {
        self.0.used.fetch_add(bytes, Relaxed);
        Charge(self.clone(), bytes)
    }

    /// Frees the chunks that have not been needed since the last call. Returns whether any are left.
    pub(crate) fn trim(&self) -> bool {
        let mut free = self.lock();
        for FreeList { buffers, idle } in free.iter_mut() {
            buffers.drain(..*idle);
            *idle = buffers.len();
            if buffers.is_empty() {
                buffers.shrink_to_fit();
            }
        }
        free.iter().any(|list| list.idle > 0)
    }

    fn lock(&self) -> MutexGuard<'_, [FreeList; SIZES.len()]> {
        self.0.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(crate) struct Charge(Pool, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.used.fetch_sub(self.1, Relaxed);
    }
}

#[inline]
fn class_of(len: usize) -> usize {
    SIZES.iter().position(|size| len <= *size).unwrap_or(SIZES.len() - 1)
}
