//! AVX2, whose multiply of bytes adds pairs into 16 bits and saturates there.
//!
//! Narrow codes keep their sums in those 16 bits, where they may wrap on the way but end in range.
//! Codes of 8 bits lend their signs to the activations, which keeps a pair under 2¹⁵.

use std::arch::x86_64::*;

use super::Words;
use crate::simd::avx2::Avx2;

#[derive(Clone, Copy)]
pub(crate) struct Avx2Words(Avx2);

/// Returns its argument, in no instructions. Left to itself, the optimiser puts off integer additions
/// until it has made all the products, which then do not fit the registers.
#[inline]
#[target_feature(enable = "avx2")]
fn settled(mut sums: __m256i) -> __m256i {
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags))
    };
    sums
}

impl Words for Avx2Words {
    type Simd = Avx2;
    type W = __m256i;
    const NAME: &str = "avx2";

    #[inline]
    fn detect() -> Option<Self> {
        Avx2::detect().filter(|_| is_x86_feature_detected!("f16c")).map(Self)
    }

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves these.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_set1_epi32(word.cast_signed()) }
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_and_si256(a, b) }
    }

    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_or_si256(a, b) }
    }

    #[inline(always)]
    fn shift_left(self, a: __m256i, bits: u32) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_sllv_epi32(a, self.splat(bits)) }
    }

    #[inline(always)]
    fn shift_right(self, a: __m256i, bits: u32) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_srlv_epi32(a, self.splat(bits)) }
    }

    #[inline(always)]
    fn as_floats(self, a: __m256i) -> __m256 {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe { _mm256_castsi256_ps(a) }
    }

    #[inline(always)]
    fn dot(self, bits: usize, sums: __m256i, codes: __m256i, x: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe {
            if bits < 8 {
                return settled(_mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, x)));
            }
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(x, codes));
            settled(_mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
        }
    }

    #[inline(always)]
    fn total(self, bits: usize, sums: __m256i) -> __m256 {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe {
            _mm256_cvtepi32_ps(if bits < 8 {
                _mm256_madd_epi16(sums, _mm256_set1_epi16(1))
            } else {
                sums
            })
        }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C, and the caller vouches for the memory.
        unsafe { _mm256_loadu_si256(from.cast()) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8) -> __m256 {
        // SAFETY: `self` proves AVX2 and F16C, and the caller vouches for the memory.
        unsafe { _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn load_brain_halves(self, from: *const u8) -> __m256 {
        // SAFETY: `self` proves AVX2 and F16C, and the caller vouches for the memory.
        let words = unsafe { _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())) };
        self.as_floats(self.shift_left(words, 16))
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u8) -> __m256 {
        // SAFETY: `self` proves AVX2 and F16C, and the caller vouches for the memory.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }
    }

    #[inline(always)]
    unsafe fn narrow_to_halves(self, from: *const f32, to: *mut u8) {
        // SAFETY: `self` proves AVX2 and F16C, and the caller vouches for the memory.
        unsafe {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from));
            _mm_storeu_si128(to.cast(), halves);
        }
    }

    /// Each half of the word has a sum of its own. With 8 bits, `zero` is 0.
    #[inline(always)]
    fn start(zero: u8, x: &[i8]) -> u32 {
        let mut sums = [0_i16; 4];
        for quad in x.as_chunks::<4>().0 {
            sums = std::array::from_fn(|at| sums[at] + i16::from(quad[at]));
        }
        let start = |sum: i16| u32::from(sum.wrapping_mul(-i16::from(zero)).cast_unsigned());
        start(sums[0] + sums[1]) | start(sums[2] + sums[3]) << 16
    }
}
