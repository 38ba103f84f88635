//! NEON with the dot product of signed bytes.

use std::arch::aarch64::*;
use std::arch::asm;

use super::Words;
use crate::simd::neon::Neon;

#[derive(Clone, Copy)]
pub(crate) struct NeonDots(Neon);

/// Its intrinsic is not stable in the oldest supported Rust.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: uint32x4_t, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
    // SAFETY: it changes only the register named.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

impl Words for NeonDots {
    type Simd = Neon;
    type W = uint32x4_t;
    const NAME: &str = "neon-dotprod";

    #[inline]
    fn detect() -> Option<Self> {
        Neon::detect().filter(|_| std::arch::is_aarch64_feature_detected!("dotprod")).map(Self)
    }

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves these.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn splat(self, word: u32) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vdupq_n_u32(word) }
    }

    #[inline(always)]
    fn and(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vandq_u32(a, b) }
    }

    #[inline(always)]
    fn or(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vorrq_u32(a, b) }
    }

    #[inline(always)]
    fn shift_left(self, a: uint32x4_t, bits: u32) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vshlq_u32(a, vdupq_n_s32(bits.cast_signed())) }
    }

    #[inline(always)]
    fn shift_right(self, a: uint32x4_t, bits: u32) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vshlq_u32(a, vdupq_n_s32(-bits.cast_signed())) }
    }

    #[inline(always)]
    fn as_floats(self, a: uint32x4_t) -> float32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vreinterpretq_f32_u32(a) }
    }

    #[inline(always)]
    fn dot(self, _: usize, sums: uint32x4_t, codes: uint32x4_t, x: uint32x4_t) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { sdot(sums, codes, x) }
    }

    #[inline(always)]
    fn total(self, _: usize, sums: uint32x4_t) -> float32x4_t {
        // SAFETY: `self` proves NEON with dot products.
        unsafe { vcvtq_f32_s32(vreinterpretq_s32_u32(sums)) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> uint32x4_t {
        // SAFETY: `self` proves NEON with dot products, and the caller vouches for the memory.
        unsafe { vreinterpretq_u32_u8(vld1q_u8(from)) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8) -> float32x4_t {
        // SAFETY: `self` proves NEON with dot products, and the caller vouches for the memory.
        unsafe {
            let bytes = vcreate_s8(from.cast::<u32>().read_unaligned().into());
            vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
        }
    }

    #[inline(always)]
    unsafe fn load_brain_halves(self, from: *const u8) -> float32x4_t {
        // SAFETY: `self` proves NEON with dot products, and the caller vouches for the memory.
        self.as_floats(unsafe { vshll_n_u16::<16>(vreinterpret_u16_u8(vld1_u8(from))) })
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u8) -> float32x4_t {
        // SAFETY: `self` proves NEON with dot products, and the caller vouches for the memory.
        unsafe {
            let floats;
            asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) floats, in(vreg) vld1_u8(from), options(pure, nomem, nostack));
            floats
        }
    }
}
