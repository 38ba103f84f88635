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
/// Within 1.5 ULP where the result is a normal number. Exactly 1 at 0, exactly 0 from −87.7 down
/// to −∞, and NaN at NaN.
#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::V) -> S::V {
    // Adding 1.5·2²³ rounds to an integer in the lowest bits, and 127 is the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts. The first has so few bits that its product is exact even without FMA.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    // The minimax fit of the relative error on ±ln(2)/2.
    const SERIES: [f32; 7] = [
        0.001_384_363,
        0.008_374_187,
        0.041_668_005,
        0.166_664_3,
        0.499_999_94,
        1.0,
        1.0,
    ];

    // At −88 the biased exponent is 0, which makes the power of two, and so the result, zero.
    let x = s.max(s.splat(-88.0), x);
    let biased = s.mul_add(x, s.splat(std::f32::consts::LOG2_E), s.splat(ROUNDER));
    let twos = s.sub(biased, s.splat(ROUNDER));
    let rest = s.mul_add(twos, s.splat(-LN_2_HIGH), x);
    let rest = s.mul_add(twos, s.splat(-LN_2_LOW), rest);
    s.mul(horner(s, rest, SERIES), s.shift_to_exponent(biased))
}

/// `erfc(t/√2)`, twice the normal distribution's tail beyond `t`, for `t` from 0 to 1,000.
///
/// The error is absolute: `1 − normal_tails(t)` is `erf` to within 2 ULP of a value just under 1.
#[inline(always)]
pub(crate) fn normal_tails<S: Simd>(s: S, t: S::V) -> S::V {
    // The minimax fit of ln(erfc)/t on 0..6, weighted by erfc. It keeps falling beyond 6, so the
    // result reaches zero with no second branch.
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
    exp(s, s.mul(horner(s, t, SERIES), t))
}

/// `1 / (1 + exp(−x))` for `x ≤ 0`.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(s: S, x: S::V) -> S::V {
    let e = exp(s, x);
    s.div(e, s.add(e, s.splat(1.0)))
}
