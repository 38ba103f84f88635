//! SAXPY, and elementwise sums and products.

use crate::error::{expect, whole_rows};
use crate::scratch::{Sink, Source};
use crate::simd::{LINE, Simd, for_each_vector, with_simd};
use crate::team::Team;
use crate::{Engine, Error};

/// About how many floats one thread streams through in a cycle.
const FLOATS_PER_CYCLE: usize = 3;

impl Engine {
    /// `y += alpha·x`.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn saxpy(&mut self, alpha: f32, x: &[f32], y: &mut [f32]) -> Result<(), Error> {
        let len = x.len();
        expect("the length of y", y.len(), len)?;
        let (x, y) = (Source::of(x), Sink::of(y));
        // SAFETY: both slices hold `len` floats.
        with_simd!(self.token, |s| unsafe {
            let s = s.quad();
            combine(
                s,
                &mut self.team,
                [x, Source(y.0)],
                y,
                len,
                len,
                #[inline(always)]
                move |x, y| s.mul_add(s.splat(alpha), x, y),
            );
        });
        Ok(())
    }

    /// `out = a + b`, where `b` is as long as `a`, or is one row that repeats along `a`.
    ///
    /// # Errors
    /// If `a` is not a whole number of `b`s, or `out` is not as long as `a`.
    pub fn add(&mut self, a: &[f32], b: &[f32], out: &mut [f32]) -> Result<(), Error> {
        check_broadcast(a, b, out)?;
        let inputs = [Source::of(a), Source::of(b)];
        // SAFETY: the lengths were just checked.
        with_simd!(self.token, |s| unsafe {
            let s = s.quad();
            combine(
                s,
                &mut self.team,
                inputs,
                Sink::of(out),
                a.len(),
                b.len(),
                #[inline(always)]
                move |a, b| s.add(a, b),
            );
        });
        Ok(())
    }

    /// `out = a · b` element by element, where `b` is as long as `a`, or is one row that repeats.
    ///
    /// # Errors
    /// If `a` is not a whole number of `b`s, or `out` is not as long as `a`.
    pub fn multiply(&mut self, a: &[f32], b: &[f32], out: &mut [f32]) -> Result<(), Error> {
        check_broadcast(a, b, out)?;
        let inputs = [Source::of(a), Source::of(b)];
        // SAFETY: the lengths were just checked.
        with_simd!(self.token, |s| unsafe {
            let s = s.quad();
            combine(
                s,
                &mut self.team,
                inputs,
                Sink::of(out),
                a.len(),
                b.len(),
                #[inline(always)]
                move |a, b| s.mul(a, b),
            );
        });
        Ok(())
    }

    /// `out = factor·x`.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn scale(&mut self, factor: f32, x: &[f32], out: &mut [f32]) -> Result<(), Error> {
        let len = x.len();
        expect("the length of out", out.len(), len)?;
        // SAFETY: both slices hold `len` floats.
        with_simd!(self.token, |s| unsafe {
            let s = s.quad();
            combine(
                s,
                &mut self.team,
                [Source::of(x); 2],
                Sink::of(out),
                len,
                len,
                #[inline(always)]
                move |x, _| s.mul(s.splat(factor), x),
            );
        });
        Ok(())
    }
}

fn check_broadcast(a: &[f32], b: &[f32], out: &[f32]) -> Result<(), Error> {
    whole_rows(a.len(), b.len())?;
    expect("the length of out", out.len(), a.len())
}

/// `out[i] = f(a[i], b[i % period])`.
///
/// # Safety
/// `a` and `out` address `len` floats, and `b` addresses `period`, which divides `len`. `out` is
/// one of the inputs itself or overlaps neither.
unsafe fn combine<S: Simd>(
    s: S,
    team: &mut Team,
    [a, b]: [Source; 2],
    out: Sink,
    len: usize,
    period: usize,
    f: impl Fn(S::V, S::V) -> S::V + Copy + Sync,
) {
    team.split(len, LINE, len / FLOATS_PER_CYCLE, move |range, _| {
        s.vectorize(
            #[inline(always)]
            move || {
                let (mut start, mut phase) = (range.start, range.start % period);
                while start < range.end {
                    let run = (period - phase).min(range.end - start);
                    let (a, b, out) = (a.at(start), b.at(phase), out.at(start));
                    for_each_vector(
                        s,
                        run,
                        #[inline(always)]
                        |at, count| {
                            // SAFETY: the run ends within both this thread's range and `b`.
                            unsafe {
                                let y = f(
                                    s.load_first(a.add(at), count),
                                    s.load_first(b.add(at), count),
                                );
                                s.store_first(out.add(at), count, y);
                            }
                        },
                    );
                    (start, phase) = (start + run, 0);
                }
            },
        );
    });
}
