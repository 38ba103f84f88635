//! Activation functions, plain and gated.

use crate::error::expect;
use crate::math::{normal_tails, sigmoid};
use crate::scratch::{Sink, Source};
use crate::simd::{LINE, Simd, for_each_vector, with_simd};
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
        if self == Self::Relu { len / 4 } else { len }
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
        self.team
            .split(len, LINE, activation.cycles(len), move |range, _| {
                let (at, len) = (range.start, range.len());
                let factor = factor.map(|factor| factor.at(at));
                // SAFETY: all the slices have the length that was split, and the ranges are disjoint.
                with_simd!(token, |s| unsafe {
                    activate(s, activation, x.at(at), factor, out.at(at), len)
                });
            });
        Ok(())
    }
}

/// `out = activation(x)`, times `factor` if there is one.
///
/// # Safety
/// Each pointer addresses `len` floats. `out` is `x` itself or overlaps nothing.
pub(crate) unsafe fn activate<S: Simd>(
    s: S,
    activation: Activation,
    x: *const f32,
    factor: Option<*const f32>,
    out: *mut f32,
    len: usize,
) {
    s.vectorize(
        #[inline(always)]
        move || {
            // The compiler hoists the choice of activation out of the loop, or predicts it for free.
            for_each_vector(
                s,
                len,
                #[inline(always)]
                |at, count| {
                    // SAFETY: `at + count` is at most `len`.
                    unsafe {
                        let mut y = evaluate(s, activation, s.load_first(x.add(at), count));
                        if let Some(factor) = factor {
                            y = s.mul(y, s.load_first(factor.add(at), count));
                        }
                        s.store_first(out.add(at), count, y);
                    }
                },
            );
        },
    );
}

/// Each smooth activation is `x·F(x)` with `F(x) = 1 − F(−x)`, so it equals
/// `max(x, 0) − |x|·F(−|x|)`: one formula for both signs, in which `exp` cannot overflow.
#[inline(always)]
pub(crate) fn evaluate<S: Simd>(s: S, activation: Activation, x: S::V) -> S::V {
    const TANH_SLOPE: f32 = 1.595_769_2; // 2·√(2/π)
    let ramp = s.max(s.zero(), x);
    // Every tail is zero by 100. Stopping there keeps ∞·0 out.
    let t = s.min(s.splat(100.0), s.abs(x));
    match activation {
        Activation::Relu => ramp,
        Activation::Gelu => s.neg_mul_add(s.mul(t, s.splat(0.5)), normal_tails(s, t), ramp),
        Activation::GeluTanh => {
            let slope = s.mul_add(
                s.mul(t, t),
                s.splat(-TANH_SLOPE * 0.044_715),
                s.splat(-TANH_SLOPE),
            );
            s.neg_mul_add(t, sigmoid(s, s.mul(t, slope)), ramp)
        }
        Activation::Silu => s.neg_mul_add(t, sigmoid(s, s.sub(s.zero(), t)), ramp),
    }
}
