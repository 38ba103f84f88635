//! AVX-512 with VNNI, which multiplies unsigned bytes by signed ones and adds four at a time.

use std::arch::x86_64::*;

use super::Words;
use crate::simd::avx512::Avx512;

#[derive(Clone, Copy)]
pub(crate) struct Vnni(Avx512);

impl Words for Vnni {
    type Simd = Avx512;
    type W = __m512i;
    const NAME: &str = "avx512-vnni";
    const BYTE_ZERO: u8 = 128;

    #[inline]
    fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        Avx512::detect().filter(|_| has_all).map(Self)
    }

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves these.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_set1_epi32(word.cast_signed()) }
    }

    #[inline(always)]
    fn and(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_and_si512(a, b) }
    }

    #[inline(always)]
    fn or(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_or_si512(a, b) }
    }

    #[inline(always)]
    fn shift_left(self, a: __m512i, bits: u32) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_sllv_epi32(a, self.splat(bits)) }
    }

    #[inline(always)]
    fn shift_right(self, a: __m512i, bits: u32) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_srlv_epi32(a, self.splat(bits)) }
    }

    #[inline(always)]
    fn as_floats(self, a: __m512i) -> __m512 {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_castsi512_ps(a) }
    }

    #[inline(always)]
    fn dot(self, _: usize, sums: __m512i, codes: __m512i, x: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_dpbusd_epi32(sums, codes, x) }
    }

    #[inline(always)]
    fn total(self, _: usize, sums: __m512i) -> __m512 {
        // SAFETY: `self` proves AVX-512 with VNNI.
        unsafe { _mm512_cvtepi32_ps(sums) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> __m512i {
        // SAFETY: `self` proves AVX-512 with VNNI, and the caller vouches for the memory.
        unsafe { _mm512_loadu_si512(from.cast()) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8) -> __m512 {
        // SAFETY: `self` proves AVX-512 with VNNI, and the caller vouches for the memory.
        unsafe { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn load_brain_halves(self, from: *const u8) -> __m512 {
        // SAFETY: `self` proves AVX-512 with VNNI, and the caller vouches for the memory.
        let words = unsafe { _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())) };
        self.as_floats(self.shift_left(words, 16))
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u8) -> __m512 {
        // SAFETY: `self` proves AVX-512 with VNNI, and the caller vouches for the memory.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }
    }

    #[inline(always)]
    unsafe fn narrow_to_halves(self, from: *const f32, to: *mut u8) {
        // SAFETY: `self` proves AVX-512 with VNNI, and the caller vouches for the memory.
        unsafe {
            let halves = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_loadu_ps(from));
            _mm256_storeu_si256(to.cast(), halves);
        }
    }
}
