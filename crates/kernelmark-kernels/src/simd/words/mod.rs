//! The integer and half-precision operations that are needed beyond [`Simd`].

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx2::Avx2Words;
#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Vnni;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::NeonDots;
pub(crate) use portable::PortableWords;

use super::Simd;
use crate::half;

/// A vector of floats of the same instruction set.
pub(crate) type Floats<W> = <<W as Words>::Simd as Simd>::V;

/// Vectors of 32-bit words, as many as [`Simd`] has floats. A value is proof of the instructions.
pub(crate) trait Words: Copy + Send + Sync + 'static {
    type Simd: Simd;
    type W: Copy;
    const NAME: &str;
    const LANES: usize = Self::Simd::LANES;
    const HAS_32_REGISTERS: bool = Self::Simd::TILE_VECTORS == 4;
    /// The code that [`dot`](Self::dot) takes for a weight of zero, among codes of 8 bits. It is 128
    /// if they are unsigned, and 0 if they are signed.
    const BYTE_ZERO: u8 = 0;

    fn detect() -> Option<Self>;
    fn simd(self) -> Self::Simd;
    /// As [`Simd::vectorize`], with these instructions too.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, word: u32) -> Self::W;
    fn and(self, a: Self::W, b: Self::W) -> Self::W;
    fn or(self, a: Self::W, b: Self::W) -> Self::W;
    fn shift_left(self, a: Self::W, bits: u32) -> Self::W;
    fn shift_right(self, a: Self::W, bits: u32) -> Self::W;
    /// The same bits.
    fn as_floats(self, a: Self::W) -> Floats<Self>;

    /// Adds the four products of each word's bytes to `sums`. The `codes` have so many `bits`, and
    /// the bytes of `x` run from −127 to 127. Less their middle value, the codes of one sum may be
    /// 32 of 4 bits, 16 of 6 bits, or any number of 8 bits.
    fn dot(self, bits: usize, sums: Self::W, codes: Self::W, x: Self::W) -> Self::W;
    /// The value of such sums.
    fn total(self, bits: usize, sums: Self::W) -> Floats<Self>;

    /// What a sum of products with `x` starts from, so that the code `zero` counts for nothing.
    #[inline(always)]
    fn start(zero: u8, x: &[i8]) -> u32 {
        (-i32::from(zero) * x.iter().map(|x| i32::from(*x)).sum::<i32>()).cast_unsigned()
    }

    /// # Safety
    /// `LANES` words must be readable at `from`, at any alignment.
    unsafe fn load(self, from: *const u8) -> Self::W;
    /// # Safety
    /// `LANES` signed bytes must be readable at `from`.
    unsafe fn load_bytes(self, from: *const u8) -> Floats<Self>;
    /// # Safety
    /// `LANES` f16s must be readable at `from`, at any alignment.
    unsafe fn load_halves(self, from: *const u8) -> Floats<Self>;
    /// # Safety
    /// `LANES` bf16s must be readable at `from`, at any alignment.
    unsafe fn load_brain_halves(self, from: *const u8) -> Floats<Self>;

    /// # Safety
    /// `LANES` words must be writable at `to`, at any alignment.
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, a: Self::W) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::W>().write_unaligned(a) }
    }

    /// Rounds floats to f16s.
    ///
    /// # Safety
    /// `LANES` floats must be readable at `from`, and as many f16s writable at `to`.
    #[inline(always)]
    unsafe fn narrow_to_halves(self, from: *const f32, to: *mut u8) {
        for lane in 0..Self::LANES {
            // SAFETY: the caller's promise.
            unsafe { to.cast::<u16>().add(lane).write_unaligned(half::to_f16(*from.add(lane))) };
        }
    }
}

/// The instructions that a function pointer was chosen for.
#[inline(always)]
pub(crate) fn detected<W: Words>() -> W {
    W::detect().expect("a routine is only chosen for instructions that this CPU has")
}

/// Evaluates `$body` with `$words` bound to the best [`Words`] that stays within an [`Isa`](crate::Isa).
macro_rules! with_words {
    ($isa:expr, |$words:ident| $body:expr) => {
        'found: {
            use $crate::Isa;
            use $crate::simd::words::{self, Words};
            let isa: Isa = $isa;
            #[cfg(target_arch = "x86_64")]
            if let Some($words) = words::Vnni::detect().filter(|_| isa == Isa::Avx512) {
                break 'found $body;
            }
            #[cfg(target_arch = "x86_64")]
            if let Some($words) = words::Avx2Words::detect().filter(|_| isa != Isa::Portable) {
                break 'found $body;
            }
            #[cfg(target_arch = "aarch64")]
            if let Some($words) = words::NeonDots::detect().filter(|_| isa == Isa::Neon) {
                break 'found $body;
            }
            let $words = words::PortableWords;
            break 'found $body;
        }
    };
}
pub(crate) use with_words;
