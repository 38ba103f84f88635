//! Plain arrays of four words.

use std::array::from_fn;

use super::Words;
use crate::half;
use crate::simd::portable::Portable;

#[derive(Clone, Copy)]
pub(crate) struct PortableWords;

type Four = [u32; 4];

impl Words for PortableWords {
    type Simd = Portable;
    type W = Four;
    const NAME: &str = "portable";

    #[inline(always)]
    fn detect() -> Option<Self> {
        Some(Self)
    }

    #[inline(always)]
    fn simd(self) -> Portable {
        Portable
    }

    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, word: u32) -> Four {
        [word; 4]
    }

    #[inline(always)]
    fn and(self, a: Four, b: Four) -> Four {
        from_fn(|lane| a[lane] & b[lane])
    }

    #[inline(always)]
    fn or(self, a: Four, b: Four) -> Four {
        from_fn(|lane| a[lane] | b[lane])
    }

    #[inline(always)]
    fn shift_left(self, a: Four, bits: u32) -> Four {
        a.map(|word| word << bits)
    }

    #[inline(always)]
    fn shift_right(self, a: Four, bits: u32) -> Four {
        a.map(|word| word >> bits)
    }

    #[inline(always)]
    fn as_floats(self, a: Four) -> [f32; 4] {
        a.map(f32::from_bits)
    }

    #[inline(always)]
    fn dot(self, _: usize, sums: Four, codes: Four, x: Four) -> Four {
        let byte = |word: u32, at: u32| (word << (24 - 8 * at)).cast_signed() >> 24;
        let product =
            |lane: usize, at| byte(codes[lane], at).wrapping_mul(byte(x[lane], at)).cast_unsigned();
        from_fn(|lane| (0..4).fold(sums[lane], |sum, at| sum.wrapping_add(product(lane, at))))
    }

    #[inline(always)]
    fn total(self, _: usize, sums: Four) -> [f32; 4] {
        sums.map(|sum| sum.cast_signed() as f32)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> Four {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Four>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8) -> [f32; 4] {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[i8; 4]>().read().map(f32::from) }
    }

    #[inline(always)]
    unsafe fn load_brain_halves(self, from: *const u8) -> [f32; 4] {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[u16; 4]>().read_unaligned() }
            .map(|half| f32::from_bits(u32::from(half) << 16))
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u8) -> [f32; 4] {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[u16; 4]>().read_unaligned().map(half::from_f16) }
    }
}
