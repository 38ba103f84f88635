//! Layer and RMS normalisation along rows, alone or after a residual sum.

use crate::error::{expect, whole_rows};
use crate::scratch::{Sink, Source};
use crate::simd::{Simd, for_each_vector, for_each_vector_backward, prefetch_vector, with_simd};
use crate::{Engine, Error};

impl Engine {
    /// `out = (x − mean)/√(variance + eps)·gamma + beta` along each row, with the population
    /// variance. A row is as long as `gamma`.
    ///
    /// # Errors
    /// If `x` is not a whole number of rows, or `beta` or `out` has another length.
    pub fn layer_norm(
        &mut self,
        x: &[f32],
        gamma: &[f32],
        beta: &[f32],
        eps: f32,
        out: &mut [f32],
    ) -> Result<(), Error> {
        self.normalize(x, None, gamma, Some(beta), eps, out)
    }

    /// `out = x/√(mean(x²) + eps)·gamma` along each row. A row is as long as `gamma`.
    ///
    /// # Errors
    /// If `x` is not a whole number of rows, or `out` has another length.
    pub fn rms_norm(
        &mut self,
        x: &[f32],
        gamma: &[f32],
        eps: f32,
        out: &mut [f32],
    ) -> Result<(), Error> {
        self.normalize(x, None, gamma, None, eps, out)
    }

    /// `sum = x + residual` and `out = layer_norm(sum)`, in one trip through memory.
    ///
    /// # Errors
    /// As [`Engine::layer_norm`], or if `residual` or `sum` is not as long as `x`.
    #[expect(clippy::too_many_arguments, reason = "those of the plain norm, and two tensors")]
    pub fn add_layer_norm(
        &mut self,
        x: &[f32],
        residual: &[f32],
        gamma: &[f32],
        beta: &[f32],
        eps: f32,
        sum: &mut [f32],
        out: &mut [f32],
    ) -> Result<(), Error> {
        self.normalize(x, Some((residual, sum)), gamma, Some(beta), eps, out)
    }

    /// `sum = x + residual` and `out = rms_norm(sum)`, in one trip through memory.
    ///
    /// # Errors
    /// As [`Engine::rms_norm`], or if `residual` or `sum` is not as long as `x`.
    pub fn add_rms_norm(
        &mut self,
        x: &[f32],
        residual: &[f32],
        gamma: &[f32],
        eps: f32,
        sum: &mut [f32],
        out: &mut [f32],
    ) -> Result<(), Error> {
        self.normalize(x, Some((residual, sum)), gamma, None, eps, out)
    }

    fn normalize(
        &mut self,
        x: &[f32],
        residual_and_sum: Option<(&[f32], &mut [f32])>,
        gamma: &[f32],
        beta: Option<&[f32]>,
        eps: f32,
        out: &mut [f32],
    ) -> Result<(), Error> {
        let (cols, token) = (gamma.len(), self.token);
        let rows = whole_rows(x.len(), cols)?;
        expect("the length of out", out.len(), x.len())?;
        expect("the length of beta", beta.map_or(cols, <[f32]>::len), cols)?;
        if let Some((residual, sum)) = &residual_and_sum {
            expect("the length of residual", residual.len(), x.len())?;
            expect("the length of sum", sum.len(), x.len())?;
        }
        let norm = &Norm {
            x: Source::of(x),
            residual_and_sum: residual_and_sum
                .map(|(residual, sum)| (Source::of(residual), Sink::of(sum))),
            gamma: Source::of(gamma),
            beta: beta.map(Source::of),
            out: Sink::of(out),
            cols,
            eps,
            per_col: 1.0 / cols as f32,
            overflows_l1: 3 * cols > self.team.capacity.l1,
        };
        self.team.split(rows, 1, rows * (cols / 2 + 32), move |rows, _| {
            with_simd!(token, |s| s.vectorize(
                #[inline(always)]
                move || {
                    let norm = *norm;
                    for row in rows.clone() {
                        // SAFETY: the lengths were checked above, and only this thread has the row.
                        unsafe {
                            norm.row(s.quad(), row, Some(row + 1).filter(|&next| next < rows.end))
                        };
                    }
                }
            ));
        });
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Norm {
    x: Source,
    residual_and_sum: Option<(Source, Sink)>,
    gamma: Source,
    /// Present for layer normalisation, absent for RMS.
    beta: Option<Source>,
    out: Sink,
    cols: usize,
    eps: f32,
    per_col: f32,
    /// Whether a row, `gamma` and the result are too much for L1.
    overflows_l1: bool,
}

impl Norm {
    /// Normalises one row, and prefetches the `next`.
    ///
    /// # Safety
    /// The row exists in each tensor, and no other thread writes it.
    #[inline(always)]
    unsafe fn row<S: Simd>(self, s: S, row: usize, next: Option<usize>) {
        let Self { cols, gamma, .. } = self;
        let (mut x, out) = (self.x.at(row * cols), self.out.at(row * cols));
        // SAFETY: every access is within the row, or within `gamma` and `beta`, which are as long.
        unsafe {
            if let Some((residual, sum)) = self.residual_and_sum {
                let (residual, sum) = (residual.at(row * cols), sum.at(row * cols));
                for_each_vector(
                    s,
                    cols,
                    #[inline(always)]
                    |at, count| {
                        let y = s.add(
                            s.load_first(x.add(at), count),
                            s.load_first(residual.add(at), count),
                        );
                        s.store_first(sum.add(at), count, y);
                    },
                );
                x = sum;
            }
            if let Some(beta) = self.beta {
                let (mean, variance) = self.moments(s, x);
                let (mean, scale) = (s.splat(mean), s.splat(1.0 / (variance + self.eps).sqrt()));
                self.write(
                    s,
                    next,
                    #[inline(always)]
                    |at, count| {
                        let z = s.mul(s.sub(s.load_first(x.add(at), count), mean), scale);
                        let y = s.mul_add(
                            z,
                            s.load_first(gamma.at(at), count),
                            s.load_first(beta.at(at), count),
                        );
                        s.store_first(out.add(at), count, y);
                    },
                );
            } else {
                let scale = s.splat(
                    1.0 / (self.mean_square(
                        s.pair(),
                        x,
                        #[inline(always)]
                        |x, _| x,
                    ) + self.eps)
                        .sqrt(),
                );
                self.write(
                    s,
                    next,
                    #[inline(always)]
                    |at, count| {
                        // The scale comes last, so that the loop can start before the square root ends.
                        let y = s
                            .mul(s.load_first(x.add(at), count), s.load_first(gamma.at(at), count));
                        s.store_first(out.add(at), count, s.mul(y, scale));
                    },
                );
            }
        }
    }

    /// The mean and the variance of the row at `x`.
    #[inline(always)]
    unsafe fn moments<S: Simd>(self, s: S, x: *const f32) -> (f32, f32) {
        let mut sum = s.zero();
        // SAFETY: the caller vouches for the row.
        unsafe {
            let mean_square = self.mean_square(
                s,
                x,
                #[inline(always)]
                |x, _| {
                    sum = s.add(sum, x);
                    x
                },
            );
            let mean = s.reduce_add(sum) * self.per_col;
            // The difference loses at most one bit while the mean is within a standard deviation
            // of zero. Further out it cancels to noise, and a second pass is needed.
            if mean_square.is_finite() && 2.0 * mean * mean <= mean_square {
                return (mean, mean_square - mean * mean);
            }
            (
                mean,
                self.mean_square(
                    s,
                    x,
                    #[inline(always)]
                    |x, count| s.pad(s.sub(x, s.splat(mean)), count, 0.0),
                ),
            )
        }
    }

    /// The mean of `f(vector, count)²` over the row at `x`.
    #[inline(always)]
    unsafe fn mean_square<S: Simd>(
        self,
        s: S,
        x: *const f32,
        mut f: impl FnMut(S::V, usize) -> S::V,
    ) -> f32 {
        let mut squares = s.zero();
        for_each_vector(
            s,
            self.cols,
            #[inline(always)]
            |at, count| {
                // SAFETY: `at + count` is within the row.
                let y = f(unsafe { s.load_first(x.add(at), count) }, count);
                squares = s.mul_add(y, y, squares);
            },
        );
        s.reduce_add(squares) * self.per_col
    }

    /// Runs the pass that writes a row.
    #[inline(always)]
    fn write<S: Simd>(self, s: S, next: Option<usize>, body: impl Fn(usize, usize)) {
        if let Some(next) = next.filter(|_| !self.overflows_l1) {
            let next = self.x.at(next * self.cols);
            for_each_vector(
                s,
                self.cols,
                #[inline(always)]
                |at, count| {
                    prefetch_vector(s, next.wrapping_add(at));
                    body(at, count);
                },
            );
        } else {
            // The end of the row was read last, so it is the part that L1 still holds.
            for_each_vector_backward(s, self.cols, body);
        }
    }
}
