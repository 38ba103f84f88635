//! Softmax over scores that arrive a block at a time.

use crate::math::exp;
use crate::simd::Simd;
use crate::softmax::{exponentiate, largest, rescale};

/// One query's progress. Its output row holds `Σ exp(score − max)·value` over the keys so far.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Running {
    max: f32,
    sum: f32,
}

impl Running {
    pub(super) const FLOATS: usize = size_of::<Self>() / size_of::<f32>();

    /// The maximum starts finite so that a block of scores that are all −∞ gives zeros, not NaN.
    pub(super) const START: Self = Self { max: f32::MIN, sum: 0.0 };

    /// Turns a block of scores into weights, and shrinks `out` if they raise the maximum.
    ///
    /// # Safety
    /// `scores` addresses `keys` floats, and `out` addresses `dim`.
    #[inline(always)]
    pub(super) unsafe fn absorb<S: Simd>(
        &mut self,
        s: S,
        scores: *mut f32,
        keys: usize,
        out: *mut f32,
        dim: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            self.raise_max(s, largest(s, scores, keys), out, dim);
            self.sum += exponentiate(s, scores, self.max, scores, keys, &[]);
        }
    }

    /// Takes in the progress made on other keys, and returns the weight to add their output with.
    ///
    /// # Safety
    /// `out` addresses `dim` floats.
    #[inline(always)]
    pub(super) unsafe fn merge<S: Simd>(
        &mut self,
        s: S,
        other: Self,
        out: *mut f32,
        dim: usize,
    ) -> f32 {
        // SAFETY: the caller's promise.
        unsafe { self.raise_max(s, other.max, out, dim) };
        let weight = scalar_exp(s, other.max - self.max);
        self.sum += weight * other.sum;
        weight
    }

    #[inline(always)]
    unsafe fn raise_max<S: Simd>(&mut self, s: S, max: f32, out: *mut f32, dim: usize) {
        if max > self.max {
            // Before the first weight there is nothing to shrink.
            if self.sum != 0.0 {
                let shrink = scalar_exp(s, self.max - max);
                self.sum *= shrink;
                // SAFETY: the caller vouches for `out`.
                unsafe { rescale(s, out, shrink, dim) };
            }
            self.max = max;
        }
    }

    /// Divides `out` by the sum of the weights.
    ///
    /// # Safety
    /// `out` addresses `dim` floats.
    #[inline(always)]
    pub(super) unsafe fn finish<S: Simd>(self, s: S, out: *mut f32, dim: usize) {
        // SAFETY: the caller's promise.
        unsafe { rescale(s, out, 1.0 / self.sum, dim) };
    }
}

#[inline(always)]
fn scalar_exp<S: Simd>(s: S, x: f32) -> f32 {
    s.reduce_max(exp(s, s.splat(x)))
}
