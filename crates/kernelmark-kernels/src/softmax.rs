//! Softmax along rows, and the three passes that attention shares with it.

use crate::error::{expect, whole_rows};
use crate::math::exp;
use crate::scratch::{Sink, Source};
use crate::simd::{Simd, fold_vectors, for_each_vector, with_simd};
use crate::{Engine, Error};

impl Engine {
    /// Softmax along each row of `cols` floats.
    ///
    /// An entry of −∞ gets the weight 0. A row that has a NaN or +∞, or is all −∞, becomes NaN.
    ///
    /// # Errors
    /// If `x` is not a whole number of rows, or `out` is not as long as `x`.
    pub fn softmax(&mut self, x: &[f32], cols: usize, out: &mut [f32]) -> Result<(), Error> {
        expect("the length of out", out.len(), x.len())?;
        let rows = whole_rows(x.len(), cols)?;
        // SAFETY: both slices hold `rows` rows.
        unsafe { self.softmax_rows(Source::of(x), Sink::of(out), rows, cols) };
        Ok(())
    }

    /// [`Engine::softmax`], overwriting its input.
    ///
    /// # Errors
    /// If `x` is not a whole number of rows.
    pub fn softmax_in_place(&mut self, x: &mut [f32], cols: usize) -> Result<(), Error> {
        let rows = whole_rows(x.len(), cols)?;
        let x = Sink::of(x);
        // SAFETY: the slice holds `rows` rows.
        unsafe { self.softmax_rows(Source(x.0), x, rows, cols) };
        Ok(())
    }

    /// # Safety
    /// Both address `rows × cols` floats, and are the same or do not overlap.
    unsafe fn softmax_rows(&mut self, x: Source, out: Sink, rows: usize, cols: usize) {
        let token = self.token;
        self.team
            .split(rows, 1, rows * (cols + 64), move |rows, _| {
                with_simd!(token, |s| s.vectorize(
                    #[inline(always)]
                    move || {
                        for row in rows {
                            let (x, out) = (x.at(row * cols), out.at(row * cols));
                            // SAFETY: the row is in bounds, and only this thread has it.
                            unsafe {
                                let sum = exponentiate(s, x, largest(s, x, cols), out, cols);
                                rescale(s, out, 1.0 / sum, cols);
                            }
                        }
                    }
                ));
            });
    }
}

/// The largest of `len` floats. It may overlook a NaN, which [`exponentiate`] does not.
///
/// # Safety
/// `x` addresses `len` floats.
#[inline(always)]
pub(crate) unsafe fn largest<S: Simd>(s: S, x: *const f32, len: usize) -> f32 {
    s.reduce_max(fold_vectors(
        s,
        len,
        s.splat(f32::NEG_INFINITY),
        #[inline(always)]
        |most, at, count| {
            // SAFETY: `at + count` is at most `len`.
            let x = unsafe { s.load_first(x.add(at), count) };
            s.max(most, s.pad(x, count, f32::NEG_INFINITY))
        },
        #[inline(always)]
        |a, b| s.max(a, b),
    ))
}

/// Writes `exp(x − shift)` and returns its sum. No `x` may exceed `shift`.
///
/// # Safety
/// Both address `len` floats, and are the same or do not overlap.
#[inline(always)]
pub(crate) unsafe fn exponentiate<S: Simd>(
    s: S,
    x: *const f32,
    shift: f32,
    out: *mut f32,
    len: usize,
) -> f32 {
    s.reduce_add(fold_vectors(
        s,
        len,
        s.zero(),
        #[inline(always)]
        |sum, at, count| {
            // SAFETY: `at + count` is at most `len`.
            unsafe {
                let weight = exp(s, s.sub(s.load_first(x.add(at), count), s.splat(shift)));
                s.store_first(out.add(at), count, weight);
                s.add(sum, s.pad(weight, count, 0.0))
            }
        },
        #[inline(always)]
        |a, b| s.add(a, b),
    ))
}

/// `x *= factor`.
///
/// # Safety
/// `x` addresses `len` floats.
#[inline(always)]
pub(crate) unsafe fn rescale<S: Simd>(s: S, x: *mut f32, factor: f32, len: usize) {
    for_each_vector(
        s,
        len,
        #[inline(always)]
        |at, count| {
            // SAFETY: `at + count` is at most `len`.
            unsafe {
                s.store_first(
                    x.add(at),
                    count,
                    s.mul(s.load_first(x.add(at), count), s.splat(factor)),
                )
            };
        },
    );
}
