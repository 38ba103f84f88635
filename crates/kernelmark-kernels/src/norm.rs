//! Layer and RMS normalisation along rows, alone or after a residual sum.

use crate::error::{expect, whole_rows};
use crate::scratch::{Sink, Source};
use crate::simd::{Simd, fold_vectors, for_each_vector, with_simd};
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
    #[expect(
        clippy::too_many_arguments,
        reason = "those of the plain norm, and two tensors"
    )]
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
        let norm = Norm {
            x: Source::of(x),
            residual_and_sum: residual_and_sum
                .map(|(residual, sum)| (Source::of(residual), Sink::of(sum))),
            gamma: Source::of(gamma),
            beta: beta.map(Source::of),
            out: Sink::of(out),
            cols,
            eps,
        };
        self.team
            .split(rows, 1, rows * (cols / 2 + 32), move |rows, _| {
                with_simd!(token, |s| s.vectorize(
                    #[inline(always)]
                    move || {
                        for row in rows {
                            // SAFETY: the lengths were checked above, and only this thread has the row.
                            unsafe { norm.row(s, row) };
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
}

impl Norm {
    /// # Safety
    /// The row exists in each tensor, and no other thread writes it.
    #[inline(always)]
    unsafe fn row<S: Simd>(self, s: S, row: usize) {
        let Self { cols, gamma, .. } = self;
        let (mut x, out) = (self.x.at(row * cols), self.out.at(row * cols));
        let per_col = 1.0 / cols as f32;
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
                // The variance comes from a second pass: mean(x²) − mean² would cancel to noise
                // when the mean is far from zero.
                let total = sum_over(
                    s,
                    cols,
                    #[inline(always)]
                    |sum, at, count| s.add(sum, s.load_first(x.add(at), count)),
                );
                let mean = s.splat(total * per_col);
                let squares = sum_over(
                    s,
                    cols,
                    #[inline(always)]
                    |sum, at, count| {
                        let centred =
                            s.pad(s.sub(s.load_first(x.add(at), count), mean), count, 0.0);
                        s.mul_add(centred, centred, sum)
                    },
                );
                let scale = s.splat(1.0 / (squares * per_col + self.eps).sqrt());
                for_each_vector(
                    s,
                    cols,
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
                let squares = sum_over(
                    s,
                    cols,
                    #[inline(always)]
                    |sum, at, count| {
                        let x = s.load_first(x.add(at), count);
                        s.mul_add(x, x, sum)
                    },
                );
                let scale = s.splat(1.0 / (squares * per_col + self.eps).sqrt());
                for_each_vector(
                    s,
                    cols,
                    #[inline(always)]
                    |at, count| {
                        let z = s.mul(s.load_first(x.add(at), count), scale);
                        s.store_first(
                            out.add(at),
                            count,
                            s.mul(z, s.load_first(gamma.at(at), count)),
                        );
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn sum_over<S: Simd>(s: S, len: usize, step: impl FnMut(S::V, usize, usize) -> S::V) -> f32 {
    s.reduce_add(fold_vectors(
        s,
        len,
        s.zero(),
        step,
        #[inline(always)]
        |a, b| s.add(a, b),
    ))
}
