//! The error function, which the standard library lacks, to within 10⁻¹⁴.

use std::f64::consts::FRAC_2_SQRT_PI;
use std::sync::LazyLock;

/// From here on, erf is 1 to the last bit.
const FLAT: f64 = 6.0;
const KNOTS_PER_UNIT: f64 = 64.0;

/// The value and slope at evenly spaced knots. The series alone is too slow for large tensors.
static KNOTS: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
    let knots = (0..=(FLAT * KNOTS_PER_UNIT) as u32).map(|knot| f64::from(knot) / KNOTS_PER_UNIT);
    knots.map(|x| (series(x) * slope(x), slope(x))).collect()
});

fn slope(x: f64) -> f64 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}

/// erf(x) over its slope: Σ 2ⁿx²ⁿ⁺¹/(2n+1)!!, whose terms are all positive, so nothing cancels.
fn series(x: f64) -> f64 {
    let terms = (1..160).scan(x, |term, n| {
        *term *= 2.0 * x * x / f64::from(2 * n + 1);
        Some(*term)
    });
    x + terms.sum::<f64>()
}

pub(super) fn erf(x: f64) -> f64 {
    if x.abs() >= FLAT || x.is_nan() {
        return x.signum();
    }
    let knot = (x.abs() * KNOTS_PER_UNIT + 0.5) as usize;
    let (at, (value, slope)) = (knot as f64 / KNOTS_PER_UNIT, KNOTS[knot]);
    let (h, square) = (x.abs() - at, at * at);
    // The Taylor series about the knot, whose coefficients are Hermite polynomials.
    let coefficients = [
        1.0,
        -at,
        (2.0 * square - 1.0) / 3.0,
        at * (3.0 - 2.0 * square) / 6.0,
        (4.0 * square * (square - 3.0) + 3.0) / 30.0,
    ];
    let step = coefficients.iter().rev().fold(0.0, |sum, coefficient| (sum + coefficient) * h);
    (value + slope * step).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_known_values_and_the_series_between_knots() {
        assert!((erf(0.5) - 0.520_499_877_813_046_5).abs() < 1e-15);
        assert!((erf(-2.0) + 0.995_322_265_018_952_7).abs() < 1e-15);
        for x in (0..5000).map(|step| f64::from(step) * 0.001_237) {
            assert!((erf(x) - series(x) * slope(x)).abs() < 2e-14, "{x}");
        }
    }
}
