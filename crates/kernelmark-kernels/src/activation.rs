//! Activation functions, plain and gated.

use std::mem::MaybeUninit;

use crate::error::expect;
use crate::math::{exp_each, ln_normal_tails};
use crate::matrix::View;
use crate::scratch::{Sink, Source};
use crate::simd::{LINE, Simd, for_each_vector, with_simd};
use crate::team::blocks;
use crate::{Engine, Error};

/// A function applied to each element. Each gives NaN for NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `x·(1 + erf(x/√2))/2`.
    Gelu,
    /// `x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2`.
    GeluTanh,
    /// `x/(1 + exp(−x))`.
    Silu,
}

impl Activation {
    /// Roughly one thread's cycles for `len` elements.
    fn cycles(self, len: usize) -> usize {
        if self == Self::Relu { len / 4 } else { 2 * len }
    }
}

impl Engine {
    /// `out = activation(x)`.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn activation(
        &mut self,
        activation: Activation,
        x: &[f32],
        out: &mut [f32],
    ) -> Result<(), Error> {
        self.activate(activation, x, None, out)
    }

    /// `out = activation(gate) · x`, element by element.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn gated_activation(
        &mut self,
        activation: Activation,
        gate: &[f32],
        x: &[f32],
        out: &mut [f32],
    ) -> Result<(), Error> {
        expect("the length of x", x.len(), gate.len())?;
        self.activate(activation, gate, Some(Source::of(x)), out)
    }

    fn activate(
        &mut self,
        activation: Activation,
        x: &[f32],
        factor: Option<Source>,
        out: &mut [f32],
    ) -> Result<(), Error> {
        let (len, token) = (x.len(), self.token);
        expect("the length of out", out.len(), len)?;
        let (x, out) = (Source::of(x), Sink::of(out));
        self.team.split(len, LINE, activation.cycles(len), move |range, _| {
            let row = |start: *const f32| View::new(start, 1, len, len).col_range(range.clone());
            let (x, factor, out) =
                (row(x.at(0)), factor.map(|factor| row(factor.at(0))), row(out.at(0)));
            // SAFETY: all the slices have the length that was split, and the ranges are disjoint.
            with_simd!(token, |s| unsafe { activate(s, activation, x, factor, out) });
        });
        Ok(())
    }
}

/// Floats in the chunk that the three loops pass between them, in L1.
const CHUNK: usize = 1536;

#[repr(align(64))]
struct Chunk(MaybeUninit<[f32; CHUNK]>);

/// `out = activation(x)`, times `factor` if there is one.
///
/// Each smooth activation is `x·F(x)` with `F(x) = 1 − F(−x)`, so it equals
/// `max(x, 0) − |x|·F(−|x|)`: one formula for both signs, in which `exp` cannot overflow.
///
/// As one loop, that is too long a chain of dependent operations for the core to overlap its
/// iterations. So one loop finds the exponents, a second raises them, and a third combines.
///
/// # Safety
/// The matrices are row-major, of one shape, and readable. `out` is writable, and is `x` itself or
/// overlaps neither input.
pub(crate) unsafe fn activate<S: Simd>(
    s: S,
    activation: Activation,
    x: View,
    factor: Option<View>,
    out: View,
) {
    let s = s.quad();
    s.vectorize(
        #[inline(always)]
        move || {
            let mut chunk = Chunk(MaybeUninit::uninit());
            for cols in blocks(0..x.cols, CHUNK) {
                let stride = cols.len().next_multiple_of(4 * S::LANES);
                for rows in blocks(0..x.rows, CHUNK / stride) {
                    let part = |matrix: View| matrix.block(rows.clone(), cols.clone());
                    let tails = View::new(chunk.0.as_mut_ptr().cast(), rows.len(), stride, stride);
                    // SAFETY: parts of the caller's matrices, and room for them in whole vectors.
                    unsafe {
                        Part { x: part(x), factor: factor.map(part), out: part(out), tails }
                            .activate(s, activation)
                    };
                }
            }
        },
    );
}

/// As much of the matrices as one chunk has room for.
struct Part {
    x: View,
    factor: Option<View>,
    out: View,
    /// The chunk: dense, with each row padded to whole vectors.
    tails: View,
}

impl Part {
    #[inline(always)]
    unsafe fn activate<S: Simd>(&self, s: S, activation: Activation) {
        const TANH_SLOPE: f32 = 1.595_769_2; // 2·√(2/π)
        let tails = self.tails.at(0, 0);
        // SAFETY: the caller vouches for the matrices. `exponents` fills the whole chunk, and ReLU,
        // which skips it, reads none of it.
        unsafe {
            match activation {
                Activation::Relu => {
                    return self.combine(
                        s,
                        #[inline(always)]
                        |ramp, _, _| ramp,
                    );
                }
                Activation::Gelu => self.exponents(
                    s,
                    #[inline(always)]
                    |t| ln_normal_tails(s, t),
                ),
                Activation::GeluTanh => self.exponents(
                    s,
                    #[inline(always)]
                    |t| {
                        s.mul(
                            t,
                            s.mul_add(
                                s.mul(t, t),
                                s.splat(-TANH_SLOPE * 0.044_715),
                                s.splat(-TANH_SLOPE),
                            ),
                        )
                    },
                ),
                Activation::Silu => self.exponents(
                    s,
                    #[inline(always)]
                    |t| s.sub(s.zero(), t),
                ),
            }
            exp_each(
                s,
                self.tails.rows * self.tails.cols / S::LANES,
                #[inline(always)]
                |at| s.load(tails.add(at)),
                #[inline(always)]
                |at, tail| s.store(tails.add(at), tail),
            );
            if activation == Activation::Gelu {
                self.combine(
                    s,
                    #[inline(always)]
                    |ramp, t, both_tails| {
                        s.neg_mul_add(s.mul(t, s.splat(0.5)), s.load(both_tails), ramp)
                    },
                );
            } else {
                self.combine(
                    s,
                    #[inline(always)]
                    |ramp, t, odds| {
                        let odds = s.load(odds);
                        s.neg_mul_add(t, s.div(odds, s.add(odds, s.splat(1.0))), ramp)
                    },
                );
            }
        }
    }

    /// Fills the chunk with `f(|x|)`.
    #[inline(always)]
    unsafe fn exponents<S: Simd>(&self, s: S, f: impl Fn(S::V) -> S::V) {
        for row in 0..self.x.rows {
            let (x, tails) = (self.x.at(row, 0), self.tails.at(row, 0));
            // SAFETY: `at + count` is within the row, and the chunk's rows are padded.
            for_each_vector(
                s,
                self.x.cols,
                #[inline(always)]
                |at, count| unsafe {
                    s.store(tails.add(at), f(magnitude(s, s.load_first(x.add(at), count))));
                },
            );
        }
    }

    /// Writes `f(max(x, 0), |x|, the address of its tail)`, times the factor.
    #[inline(always)]
    unsafe fn combine<S: Simd>(&self, s: S, f: impl Fn(S::V, S::V, *const f32) -> S::V) {
        for row in 0..self.x.rows {
            let [x, tails, out] = [self.x.at(row, 0), self.tails.at(row, 0), self.out.at(row, 0)];
            let factor = self.factor.map(|factor| factor.at(row, 0));
            // SAFETY: `at + count` is within the row.
            for_each_vector(
                s,
                self.x.cols,
                #[inline(always)]
                |at, count| unsafe {
                    let x = s.load_first(x.add(at), count);
                    let mut y = f(s.max(s.zero(), x), magnitude(s, x), tails.add(at));
                    if let Some(factor) = factor {
                        y = s.mul(y, s.load_first(factor.add(at), count));
                    }
                    s.store_first(out.add(at), count, y);
                },
            );
        }
    }
}

/// `|x|`, up to where every tail is zero. Stopping there keeps ∞·0 out.
#[inline(always)]
fn magnitude<S: Simd>(s: S, x: S::V) -> S::V {
    s.min(s.splat(100.0), s.abs(x))
}
