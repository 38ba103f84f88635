//! Softmax along rows, and the three passes that attention shares with it.

use crate::error::{expect, whole_rows};
use crate::math::{exp, exp_each};
use crate::scratch::{Sink, Source};
use crate::simd::{Simd, for_each_vector, prefetch_vector, with_simd};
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
        self.team.split(rows, 1, rows * (cols + 64), move |rows, _| {
            with_simd!(token, |s| s.vectorize(
                #[inline(always)]
                move || {
                    for row in rows.clone() {
                        // The last row prefetches itself: what follows it may be unmapped, or another thread's.
                        let next = (row + 1).min(rows.end - 1) * cols;
                        let next = [x.at(next), out.at(next).cast_const()];
                        let (x, out) = (x.at(row * cols), out.at(row * cols));
                        // SAFETY: the row is in bounds, and only this thread has it.
                        unsafe {
                            let sum = exponentiate(s, x, largest(s, x, cols), out, cols, &next);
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
    let s = s.quad();
    let mut most = s.splat(f32::NEG_INFINITY);
    for_each_vector(
        s,
        len,
        #[inline(always)]
        |at, count| {
            // SAFETY: `at + count` is at most `len`.
            let x = unsafe { s.load_first(x.add(at), count) };
            most = s.max(most, s.pad(x, count, f32::NEG_INFINITY));
        },
    );
    s.reduce_max(most)
}

/// Writes `exp(x − shift)` and returns its sum. No `x` may exceed `shift`.
///
/// The arithmetic leaves the memory system idle, so it prefetches `len` floats at each of `next`.
///
/// # Safety
/// `x` and `out` address `len` floats, and are the same or do not overlap.
#[inline(always)]
pub(crate) unsafe fn exponentiate<S: Simd>(
    s: S,
    x: *const f32,
    shift: f32,
    out: *mut f32,
    len: usize,
    next: &[*const f32],
) -> f32 {
    let (wide, lanes) = (s.quad(), 4 * S::LANES);
    let (shift, ragged) = (wide.splat(shift), len % lanes);
    // One running sum, as `exp` needs the other registers.
    let mut sum = s.zero();
    // SAFETY: the whole vectors and the ragged one cover `len`.
    unsafe {
        exp_each(
            wide,
            len / lanes,
            #[inline(always)]
            |at| wide.sub(wide.load(x.add(at)), shift),
            #[inline(always)]
            |at, weights| {
                for next in next {
                    prefetch_vector(wide, next.wrapping_add(at));
                }
                wide.store(out.add(at), weights);
                sum = s.add(sum, fold(s, weights));
            },
        );
        if ragged > 0 {
            let weights = exp(wide, wide.sub(wide.load_masked(x.add(len - ragged), ragged), shift));
            wide.store_masked(out.add(len - ragged), ragged, weights);
            sum = s.add(sum, fold(s, wide.pad(weights, ragged, 0.0)));
        }
    }
    s.reduce_add(sum)
}

#[inline(always)]
fn fold<S: Simd>(s: S, [[a, b], [c, d]]: [[S::V; 2]; 2]) -> S::V {
    s.add(s.add(a, b), s.add(c, d))
}

/// `x *= factor`.
///
/// # Safety
/// `x` addresses `len` floats.
#[inline(always)]
pub(crate) unsafe fn rescale<S: Simd>(s: S, x: *mut f32, factor: f32, len: usize) {
    let s = s.quad();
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
