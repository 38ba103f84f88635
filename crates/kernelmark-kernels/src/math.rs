//! Vector approximations of `exp` and of the normal distribution's tail.

use crate::simd::Simd;

/// Evaluates a polynomial whose coefficients run from the highest power to the constant.
#[inline(always)]
fn horner<S: Simd, const N: usize>(s: S, x: S::V, coefficients: [f32; N]) -> S::V {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = s.mul_add(sum, x, s.splat(coefficient));
    }
    sum
}

/// `exp(x)` for `x ≤ 0`, which is all that softmax and the activations need.
///
/// Within 3 ULP down to −10, and 5 wherever the result is a normal number.
/// Exactly 1 at 0, exactly 0 from −87.7 down
/// to −∞, and NaN at NaN.
#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::V) -> S::V {
    Exp::begin(s, x).finish(s)
}

/// Calls `output(offset, exp(input(offset)))` for each of this many consecutive vectors.
///
/// Each turn begins one vector and finishes the one before. That halves the chain of dependent
/// operations, which is otherwise too long for the core to overlap.
#[inline(always)]
pub(crate) fn exp_each<S: Simd>(
    s: S,
    vectors: usize,
    input: impl Fn(usize) -> S::V,
    mut output: impl FnMut(usize, S::V),
) {
    let Some(last) = vectors.checked_sub(1) else {
        return;
    };
    let mut pending = Exp::begin(s, input(0));
    for vector in 0..last {
        let result = pending.finish(s);
        pending = Exp::begin(s, input((vector + 1) * S::LANES));
        output(vector * S::LANES, result);
    }
    output(last * S::LANES, pending.finish(s));
}

/// [`exp`] half done: the result is `power·exp(rest)`, with `rest` within ±ln(2)/2.
struct Exp<S: Simd> {
    power: S::V,
    rest: S::V,
}

impl<S: Simd> Exp<S> {
    #[inline(always)]
    fn begin(s: S, x: S::V) -> Self {
        // Adding 1.5·2²³ rounds to an integer in the lowest bits, and 127 is the exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        // Without FMA, ln 2 goes in two parts: the first has so few bits that its product is exact.
        const LN_2_HIGH: f32 = 355.0 / 512.0;
        const LN_2_LOW: f32 = -2.121_944_4e-4;

        // At −88 the biased exponent is 0, which makes the power of two, and so the result, zero.
        let x = s.max(s.splat(-88.0), x);
        let biased = s.mul_add(x, s.splat(std::f32::consts::LOG2_E), s.splat(ROUNDER));
        let twos = s.sub(biased, s.splat(ROUNDER));
        let rest = if S::HAS_FMA {
            s.mul_add(twos, s.splat(-std::f32::consts::LN_2), x)
        } else {
            s.mul_add(twos, s.splat(-LN_2_LOW), s.mul_add(twos, s.splat(-LN_2_HIGH), x))
        };
        Self { power: s.shift_to_exponent(biased), rest }
    }

    #[inline(always)]
    fn finish(&self, s: S) -> S::V {
        // The minimax fit of the relative error.
        const SERIES: [f32; 6] =
            [0.008_290_293, 0.041_898_12, 0.166_676_37, 0.499_991_48, 0.999_999_7, 1.0];
        s.mul(horner(s, self.rest, SERIES), self.power)
    }
}

/// `ln(erfc(t/√2))` for `t` from 0 to 1,000: the logarithm of twice the normal tail beyond `t`.
///
/// The error is absolute: one minus its [`exp`] is `erf` to within 3 ULP of a value just under 1.
#[inline(always)]
pub(crate) fn ln_normal_tails<S: Simd>(s: S, t: S::V) -> S::V {
    // The minimax fit of ln(erfc)/t on 0..6, weighted by erfc. It keeps falling beyond 6, so the
    // tail reaches zero with no second branch.
    const SERIES: [f32; 8] = [
        -1.296_589_7e-6,
        2.029_300_4e-5,
        -1.003_761_5e-4,
        -1.535_302_4e-4,
        0.004_959_235,
        -0.036_422_53,
        -0.318_290_1,
        -0.797_886,
    ];
    s.mul(horner(s, t, SERIES), t)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;
    use crate::simd::{Token, with_simd};

    fn scalar<S: Simd>(s: S, x: f32, is_erfc: bool) -> f32 {
        s.vectorize(
            #[inline(always)]
            || {
                let x = s.splat(x);
                let mut y = 0.0;
                // SAFETY: one lane is stored.
                unsafe {
                    s.store_masked(
                        &mut y,
                        1,
                        exp(s, if is_erfc { ln_normal_tails(s, x) } else { x }),
                    )
                };
                y
            },
        )
    }

    /// The worst `error(x, result)` on any instruction set, over floats from `nearest` to zero to
    /// `furthest`. `KERNELMARK_TEST_STEP=1` tries every float.
    fn worst(is_erfc: bool, [nearest, furthest]: [f32; 2], error: impl Fn(f64, f64) -> f64) -> f64 {
        let step = std::env::var("KERNELMARK_TEST_STEP").map_or(997, |step| step.parse().unwrap());
        let mut worst = 0.0_f64;
        for token in Isa::available().filter_map(Token::new) {
            for x in (nearest.to_bits()..=furthest.to_bits()).step_by(step).map(f32::from_bits) {
                let error = error(x.into(), with_simd!(token, |s| scalar(s, x, is_erfc)).into());
                assert!(!error.is_nan(), "NaN at {x}");
                worst = worst.max(error);
            }
        }
        println!("from {nearest} to {furthest}: {worst:.3}");
        worst
    }

    fn exp_ulps(x: f64, y: f64) -> f64 {
        let exact = x.exp();
        (y - exact).abs() / (exact.log2().floor() - 23.0).exp2()
    }

    #[test]
    fn exp_is_as_accurate_as_stated() {
        assert!(worst(false, [-1e-9, -10.0], exp_ulps) <= 3.0);
        assert!(worst(false, [-10.0, -87.33], exp_ulps) <= 5.0);
        assert_eq!(worst(false, [-87.7, f32::MIN], |_, y| y.abs()), 0.0);
    }

    #[test]
    fn exp_at_its_special_values() {
        for token in Isa::available().filter_map(Token::new) {
            let exp = |x| with_simd!(token, |s| scalar(s, x, false));
            assert_eq!([exp(0.0), exp(f32::NEG_INFINITY)], [1.0, 0.0]);
            assert!(exp(f32::NAN).is_nan());
        }
    }

    #[test]
    fn erf_is_as_accurate_as_stated() {
        // erf(t/√2) = √(2/π)·exp(−t²/2)·Σ t²ⁿ⁺¹/(2n + 1)!!, whose terms are all positive.
        let erf = |t: f64| {
            let (mut term, mut sum, mut odd) = (t, t, 1.0);
            while term > 1e-17 * sum {
                odd += 2.0;
                term *= t * t / odd;
                sum += term;
            }
            sum * (-t * t / 2.0).exp() * std::f64::consts::FRAC_2_PI.sqrt()
        };
        assert!(
            worst(true, [1e-9, 14.0], |t, erfc| (1.0 - erfc - erf(t)).abs() * 2_f64.powi(24))
                <= 3.0
        );
        assert_eq!(worst(true, [14.0, 1000.0], |_, erfc| erfc.abs()), 0.0);
    }
}
