//! The vector operations that every kernel is written over.
//!
//! A value of a type that implements [`Simd`] is proof that this CPU has the instruction set: it
//! can only be had from detection. That makes arithmetic safe; loads and stores stay `unsafe`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod loops;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pair;
mod portable;
pub(crate) mod words;

pub(crate) use loops::{for_each_vector, for_each_vector_backward, prefetch_vector};
pub(crate) use pair::Pair;

use crate::Isa;

/// Floats in a cache line.
pub(crate) const LINE: usize = 16;

/// An instruction set that this CPU is known to have.
pub(crate) trait Simd: Copy + Send + Sync {
    /// A vector of `LANES` floats.
    type V: Copy;
    const LANES: usize;
    /// Vectors across the GEMM tile: 2 with 16 registers, 4 with 32.
    const TILE_VECTORS: usize;
    /// The side of the square that `transpose_square` moves.
    const SQUARE: usize;
    /// Whether `mul_add` rounds only once.
    const HAS_FMA: bool = true;

    /// Runs `body` in a function of its own, compiled for this instruction set. The closure and
    /// all it calls must be `#[inline(always)]`, or each operation becomes a function call.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, x: f32) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    /// `a·b + c`, fused where the hardware can.
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// `c − a·b`, fused where the hardware can.
    fn neg_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// NaN where `b` is NaN. A NaN in `a` may be lost, so data goes second.
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    /// NaN where `b` is NaN. A NaN in `a` may be lost, so data goes second.
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn abs(self, a: Self::V) -> Self::V;
    /// Shifts each lane's lowest bits into its exponent field.
    fn shift_to_exponent(self, a: Self::V) -> Self::V;
    /// The first `count` lanes of `a`, then those of `rest`.
    fn keep_first(self, a: Self::V, count: usize, rest: Self::V) -> Self::V;
    fn reduce_add(self, a: Self::V) -> f32;
    fn reduce_max(self, a: Self::V) -> f32;
    /// The sums of four vectors, sharing the shuffles where that is cheaper.
    #[inline(always)]
    fn reduce_add4(self, [a, b, c, d]: [Self::V; 4]) -> [f32; 4] {
        [self.reduce_add(a), self.reduce_add(b), self.reduce_add(c), self.reduce_add(d)]
    }

    /// # Safety
    /// `LANES` floats must be readable at `from`, at any alignment.
    unsafe fn load(self, from: *const f32) -> Self::V;
    /// # Safety
    /// `LANES` floats must be writable at `to`, at any alignment.
    unsafe fn store(self, to: *mut f32, a: Self::V);
    /// Loads `count` lanes and zeroes the others, touching no memory beyond them.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many floats are readable at `from`.
    unsafe fn load_masked(self, from: *const f32, count: usize) -> Self::V;
    /// # Safety
    /// `count` is below `LANES`, and that many floats are writable at `to`.
    unsafe fn store_masked(self, to: *mut f32, count: usize, a: Self::V);
    /// # Safety
    /// Both pointers address `SQUARE` rows of `SQUARE` floats at their strides, without overlap.
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    );

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat(0.0)
    }

    /// This instruction set, two vectors at a time.
    #[inline(always)]
    fn pair(self) -> Pair<Self> {
        Pair(self)
    }

    /// This instruction set, four vectors at a time.
    #[inline(always)]
    fn quad(self) -> Pair<Pair<Self>> {
        Pair(Pair(self))
    }

    /// A plain load where `count` is `LANES`, a masked one otherwise.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many floats are readable at `from`.
    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize) -> Self::V {
        // SAFETY: either branch reads `count` floats.
        unsafe {
            if count == Self::LANES { self.load(from) } else { self.load_masked(from, count) }
        }
    }

    /// A plain store where `count` is `LANES`, a masked one otherwise.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many floats are writable at `to`.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, a: Self::V) {
        // SAFETY: either branch writes `count` floats.
        unsafe {
            if count == Self::LANES { self.store(to, a) } else { self.store_masked(to, count, a) }
        }
    }

    /// `a` with the lanes from `count` on replaced by `rest`; free where `count` is `LANES`.
    #[inline(always)]
    fn pad(self, a: Self::V, count: usize, rest: f32) -> Self::V {
        if count == Self::LANES { a } else { self.keep_first(a, count, self.splat(rest)) }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Like [`prefetch`], but only as far as L2, for a line that is not needed soon.
#[inline(always)]
pub(crate) fn prefetch_far(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Returns its argument, in no instructions, but hides from the optimiser where it came from.
///
/// Left to itself, the optimiser gives each address in a loop its own register or its own
/// arithmetic. This keeps the base and index that the source was written with.
#[inline(always)]
#[allow(unused_mut, clippy::pointers_in_nomem_asm_block)]
pub(crate) fn opaque(mut address: *const f32) -> *const f32 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is only a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) address, options(nomem, nostack, preserves_flags));
    }
    address
}

/// Any one detected instruction set.
#[derive(Clone, Copy)]
pub(crate) enum Token {
    Portable(portable::Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Token {
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        match isa {
            Isa::Portable => Some(Self::Portable(portable::Portable)),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => neon::Neon::detect().map(Self::Neon),
            _ => None,
        }
    }

    pub(crate) fn isa(self) -> Isa {
        match self {
            Self::Portable(_) => Isa::Portable,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => Isa::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => Isa::Avx512,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => Isa::Neon,
        }
    }
}

/// Evaluates `$body` with `$simd` bound to the concrete type inside a [`Token`]. A macro only
/// because a closure cannot be generic.
macro_rules! with_simd {
    ($token:expr, |$simd:ident| $body:expr) => {
        match $token {
            $crate::simd::Token::Portable($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx2($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx512($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Token::Neon($simd) => $body,
        }
    };
}
pub(crate) use with_simd;
