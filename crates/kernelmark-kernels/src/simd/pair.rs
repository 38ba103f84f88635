//! Two vectors that act as one of twice the width.

use super::Simd;

/// Issues each operation for two vectors in turn. That unrolls a loop, gives a reduction separate
/// accumulators, and interleaves chains of dependent operations that are too long for the core to
/// overlap by itself.
#[derive(Clone, Copy)]
pub(crate) struct Pair<S>(pub(super) S);

impl<S: Simd> Simd for Pair<S> {
    type V = [S::V; 2];
    const LANES: usize = 2 * S::LANES;
    const TILE_VECTORS: usize = S::TILE_VECTORS / 2;
    const SQUARE: usize = S::SQUARE;
    const HAS_FMA: bool = S::HAS_FMA;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.vectorize(body)
    }

    #[inline(always)]
    fn splat(self, x: f32) -> Self::V {
        [self.0.splat(x); 2]
    }

    #[inline(always)]
    fn add(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.add(a[0], b[0]), self.0.add(a[1], b[1])]
    }

    #[inline(always)]
    fn sub(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.sub(a[0], b[0]), self.0.sub(a[1], b[1])]
    }

    #[inline(always)]
    fn mul(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.mul(a[0], b[0]), self.0.mul(a[1], b[1])]
    }

    #[inline(always)]
    fn div(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.div(a[0], b[0]), self.0.div(a[1], b[1])]
    }

    #[inline(always)]
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        [self.0.mul_add(a[0], b[0], c[0]), self.0.mul_add(a[1], b[1], c[1])]
    }

    #[inline(always)]
    fn neg_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        [self.0.neg_mul_add(a[0], b[0], c[0]), self.0.neg_mul_add(a[1], b[1], c[1])]
    }

    #[inline(always)]
    fn max(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.max(a[0], b[0]), self.0.max(a[1], b[1])]
    }

    #[inline(always)]
    fn min(self, a: Self::V, b: Self::V) -> Self::V {
        [self.0.min(a[0], b[0]), self.0.min(a[1], b[1])]
    }

    #[inline(always)]
    fn abs(self, a: Self::V) -> Self::V {
        [self.0.abs(a[0]), self.0.abs(a[1])]
    }

    #[inline(always)]
    fn shift_to_exponent(self, a: Self::V) -> Self::V {
        [self.0.shift_to_exponent(a[0]), self.0.shift_to_exponent(a[1])]
    }

    #[inline(always)]
    fn keep_first(self, a: Self::V, count: usize, rest: Self::V) -> Self::V {
        [
            self.0.keep_first(a[0], count.min(S::LANES), rest[0]),
            self.0.keep_first(a[1], count.saturating_sub(S::LANES), rest[1]),
        ]
    }

    #[inline(always)]
    fn reduce_add(self, a: Self::V) -> f32 {
        self.0.reduce_add(self.0.add(a[0], a[1]))
    }

    #[inline(always)]
    fn reduce_max(self, a: Self::V) -> f32 {
        self.0.reduce_max(self.0.max(a[0], a[1]))
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Self::V {
        // SAFETY: the caller vouches for both halves.
        unsafe { [self.0.load(from), self.0.load(from.add(S::LANES))] }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32, a: Self::V) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.store(to, a[0]);
            self.0.store(to.add(S::LANES), a[1]);
        }
    }

    #[inline(always)]
    unsafe fn load_masked(self, from: *const f32, count: usize) -> Self::V {
        // SAFETY: only the first `count` floats are read.
        unsafe {
            if count > S::LANES {
                [self.0.load(from), self.0.load_masked(from.add(S::LANES), count - S::LANES)]
            } else {
                [self.0.load_masked(from, count), self.0.zero()]
            }
        }
    }

    #[inline(always)]
    unsafe fn store_masked(self, to: *mut f32, count: usize, a: Self::V) {
        // SAFETY: only the first `count` floats are written.
        unsafe {
            let (to, count, last) = if count >= S::LANES {
                self.0.store(to, a[0]);
                (to.add(S::LANES), count - S::LANES, a[1])
            } else {
                (to, count, a[0])
            };
            self.0.store_masked(to, count, last);
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        // SAFETY: the caller vouches for both squares.
        unsafe { self.0.transpose_square(from, from_stride, to, to_stride) }
    }
}
