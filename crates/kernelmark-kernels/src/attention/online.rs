//! Softmax over scores that arrive a block at a time.

use crate::math::exp;
use crate::simd::Simd;
use crate::softmax::{exponentiate, largest, rescale};

/// One query's progress. Its output row holds `Σ exp(score − max)·value` over the keys so far.
#[derive(Clone, Copy)]
pub(super) struct Running {
    max: f32,
    sum: f32,
}

impl Running {
    /// The maximum starts finite so that a block of scores that are all −∞ gives zeros, not NaN.
    pub(super) const START: Self = Self {
        max: f32::MIN,
        sum: 0.0,
    };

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
            let max = largest(s, scores, keys);
            if max > self.max {
                // Before the first weight there is nothing to shrink.
                if self.sum != 0.0 {
                    let shrink = s.reduce_max(exp(s, s.splat(self.max - max)));
                    self.sum *= shrink;
                    rescale(s, out, shrink, dim);
                }
                self.max = max;
            }
            self.sum += exponentiate(s, scores, self.max, scores, keys);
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
