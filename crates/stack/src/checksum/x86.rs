//! The checksum with AVX2 and AVX-512.
//!
//! Each 64-bit lane is summed whole, wrapping, and so is its upper half alone. The sum of the lower
//! halves follows from these two, so a vector costs three operations and no carries.

#![allow(unsafe_code, reason = "vector loads and stores, and calls that need a CPU feature")]

use std::arch::x86_64::*;
use std::ptr;

use super::portable;

/// Proof that the processor has a vector extension.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vectors(Width);

#[derive(Clone, Copy, Debug)]
enum Width {
    Avx2,
    Avx512,
}

impl Vectors {
    #[inline(always)]
    pub(super) fn widest() -> Option<Self> {
        Self::avx512().or(Self::avx2())
    }

    #[inline(always)]
    pub(super) fn avx512() -> Option<Self> {
        is_x86_feature_detected!("avx512bw").then_some(Self(Width::Avx512))
    }

    #[inline(always)]
    pub(super) fn avx2() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(Width::Avx2))
    }

    #[inline(always)]
    pub(super) fn sum(self, bytes: &[u8]) -> u64 {
        // SAFETY: a `Vectors` is made only after its feature was detected.
        unsafe {
            match self.0 {
                Width::Avx2 => sum_avx2(bytes),
                Width::Avx512 => sum_avx512(bytes),
            }
        }
    }

    #[inline(always)]
    pub(super) fn copy(self, target: &mut [u8], source: &[u8]) -> u64 {
        assert_eq!(target.len(), source.len());
        // SAFETY: a `Vectors` is made only after its feature was detected.
        unsafe {
            match self.0 {
                Width::Avx2 => copy_avx2(target, source),
                Width::Avx512 => copy_avx512(target, source),
            }
        }
    }
}

/// The sum of all 32-bit halves, from the wrapped sum of whole lanes and that of upper halves.
#[inline]
fn halves(whole: i64, upper: i64) -> u64 {
    (whole as u64).wrapping_sub((upper as u64) << 32) + upper as u64
}

/// Two blocks at a time, since the compiler splits a loop over single ones into a `memcpy` and a
/// second pass. The target is fetched ahead, because on a long path no cache holds it.
#[inline(always)]
fn copy_in_pairs<T>(targets: &mut [T], blocks: &[T], mut copy: impl FnMut(&mut T, &T)) {
    const AHEAD: usize = 1024;
    let ((target_pairs, odd_target), (pairs, odd)) = (targets.as_chunks_mut(), blocks.as_chunks());
    for ([first_target, second_target], [first, second]) in target_pairs.iter_mut().zip(pairs) {
        branches::prefetch_read_data::<T, 0>(ptr::from_ref(first_target).wrapping_byte_add(AHEAD));
        copy(first_target, first);
        copy(second_target, second);
    }
    if let ([target], [block]) = (odd_target, odd) {
        copy(target, block);
    }
}

struct Lanes256 {
    whole: __m256i,
    upper: __m256i,
}

impl Lanes256 {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new() -> Self {
        Self { whole: _mm256_setzero_si256(), upper: _mm256_setzero_si256() }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, vector: __m256i) {
        self.whole = _mm256_add_epi64(self.whole, vector);
        self.upper = _mm256_add_epi64(self.upper, _mm256_srli_epi64::<32>(vector));
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn total(self) -> u64 {
        let reduce = |lanes| {
            let pair =
                _mm_add_epi64(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256::<1>(lanes));
            _mm_cvtsi128_si64(pair).wrapping_add(_mm_extract_epi64::<1>(pair))
        };
        halves(reduce(self.whole), reduce(self.upper))
    }
}

#[target_feature(enable = "avx2")]
fn sum_avx2(bytes: &[u8]) -> u64 {
    let (blocks, tail) = bytes.as_chunks();
    let mut lanes = Lanes256::new();
    for block in blocks {
        lanes.add(load(block));
    }
    lanes.total() + portable(tail)
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(block: &[u8; 32]) -> __m256i {
    // SAFETY: the block is 32 readable bytes, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(block.as_ptr().cast()) }
}

/// Copies a block, and returns it as a vector.
#[inline]
#[target_feature(enable = "avx2")]
fn transfer(target: &mut [u8; 32], block: &[u8; 32]) -> __m256i {
    let vector = load(block);
    // SAFETY: the target is 32 writable bytes, and the store needs no alignment.
    unsafe { _mm256_storeu_si256(target.as_mut_ptr().cast(), vector) };
    vector
}

/// Ones in the first `len` bytes, up to 32.
#[inline]
#[target_feature(enable = "avx2")]
fn leading_ones(len: usize) -> __m256i {
    const STEP: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
    load(STEP.as_flattened()[32 - len..].first_chunk().expect("the length is within a block"))
}

/// The stores in between are aligned. The first and the last block overlap their neighbours, and
/// are summed only where they do not.
#[target_feature(enable = "avx2")]
fn copy_avx2(target: &mut [u8], source: &[u8]) -> u64 {
    let (source, odd) = source.split_at(source.len() & !1);
    let (target, target_odd) = target.split_at_mut(source.len());
    target_odd.iter_mut().zip(odd).for_each(|(target, byte)| *target = *byte);
    let (Some(first), Some(last)) = (source.first_chunk(), source.last_chunk()) else {
        target.copy_from_slice(source);
        return portable(source) + portable(odd);
    };
    let (head, mut lanes) = (head_len(target) % 32, Lanes256::new());
    let first = transfer(target.first_chunk_mut().expect("it is as long"), first);
    lanes.add(_mm256_and_si256(leading_ones(head), first));
    let (blocks, tail) = source[head..].as_chunks();
    copy_in_pairs(target[head..].as_chunks_mut().0, blocks, |target, block| {
        lanes.add(transfer(target, block));
    });
    let last = transfer(target.last_chunk_mut().expect("it is as long"), last);
    lanes.add(_mm256_andnot_si256(leading_ones(32 - tail.len()), last));
    lanes.total() + odd.first().map_or(0, |byte| u64::from(*byte))
}

struct Lanes512 {
    whole: __m512i,
    upper: __m512i,
}

impl Lanes512 {
    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn new() -> Self {
        Self { whole: _mm512_setzero_si512(), upper: _mm512_setzero_si512() }
    }

    /// Adds the first 64 bytes of `block`, or as many as it has, and returns them as a vector.
    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn add(&mut self, block: &[u8]) -> __m512i {
        // SAFETY: the mask selects only bytes of the block, and the others are not accessed.
        let vector = unsafe { _mm512_maskz_loadu_epi8(mask(block), block.as_ptr().cast()) };
        self.whole = _mm512_add_epi64(self.whole, vector);
        self.upper = _mm512_add_epi64(self.upper, _mm512_srli_epi64::<32>(vector));
        vector
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn copy(&mut self, target: &mut [u8], block: &[u8]) {
        let vector = self.add(block);
        // SAFETY: the mask selects only bytes of the target, and the others are not accessed.
        unsafe { _mm512_mask_storeu_epi8(target.as_mut_ptr().cast(), mask(target), vector) };
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn total(self) -> u64 {
        let lower = _mm512_sub_epi64(self.whole, _mm512_slli_epi64::<32>(self.upper));
        _mm512_reduce_add_epi64(_mm512_add_epi64(lower, self.upper)) as u64
    }
}

/// A bit for each of the first 64 bytes of `block`.
#[inline]
fn mask(block: &[u8]) -> u64 {
    !u64::MAX.unbounded_shl(block.len().min(64) as u32)
}

/// How many bytes to take first so that the rest starts on a cache line. It is even, which keeps
/// the words in step.
#[inline]
fn head_len(bytes: &[u8]) -> usize {
    (bytes.as_ptr().addr().wrapping_neg() % 64).min(bytes.len()) & !1
}

#[target_feature(enable = "avx512bw")]
fn sum_avx512(bytes: &[u8]) -> u64 {
    let (head, rest) = bytes.split_at(head_len(bytes));
    let (blocks, tail) = rest.as_chunks::<64>();
    let mut lanes = Lanes512::new();
    lanes.add(head);
    for block in blocks {
        lanes.add(block);
    }
    lanes.add(tail);
    lanes.total()
}

#[target_feature(enable = "avx512bw")]
fn copy_avx512(target: &mut [u8], source: &[u8]) -> u64 {
    let (target_head, target_rest) = target.split_at_mut(head_len(target));
    let (target_blocks, target_tail) = target_rest.as_chunks_mut::<64>();
    let (head, rest) = source.split_at(target_head.len());
    let (blocks, tail) = rest.as_chunks::<64>();
    let mut lanes = Lanes512::new();
    lanes.copy(target_head, head);
    copy_in_pairs(target_blocks, blocks, |target, block| lanes.copy(target, block));
    lanes.copy(target_tail, tail);
    lanes.total()
}
