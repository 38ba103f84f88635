//! Operations along one row: softmax and the two norms.

use super::elementwise::{product, sum};
use super::{Estimate, Operand, Rounding, TOLERANCE, U};

/// The largest error of a score for which that of its exponential is still about proportional.
pub(super) const LINEAR_ERROR: f64 = 0.5;
/// The bound for a near tie between scores is a hard one, and later sums add many such errors as if
/// they were random. It is therefore allowed this many times over.
pub(super) const RIVAL_SLACK: f64 = 5.0;

/// Applies `update` to each of `rows` of `x`.
pub(super) fn each(
    x: Operand,
    cols: usize,
    rows: &[usize],
    mut store: impl FnMut(usize, Estimate),
    update: impl Fn(&mut [Estimate]),
) {
    let mut row = Vec::new();
    for start in rows.iter().map(|row| row * cols) {
        row.clear();
        row.extend((start..start + cols).map(|index| x.get(index)));
        update(&mut row);
        row.iter().enumerate().for_each(|(col, estimate)| store(start + col, *estimate));
    }
}

pub(super) fn softmax(row: &mut [Estimate], rounding: &Rounding) {
    if rounding.is_harsh {
        // Kernels that use exp2 scale each score before they subtract the maximum.
        row.iter_mut().for_each(|score| score.unit += U / 4.0 * score.value.abs());
    }
    exponentiate(row);
    // Every element shares the error of the total.
    let shared = rounding.of_positive_sum(row.len())
        + row.iter().map(|weight| weight.unit.powi(2)).sum::<f64>().sqrt();
    row.iter_mut().for_each(|weight| weight.unit += shared * weight.value);
}

/// Turns scores into weights that add up to 1. Each unit is that of its own exponential alone.
fn exponentiate(row: &mut [Estimate]) {
    let higher =
        |best: usize, col: usize| if row[col].value > row[best].value { col } else { best };
    let winner = (0..row.len()).fold(0, higher);
    let (top, top_error) = (row[winner].value, TOLERANCE * row[winner].unit);
    for (col, score) in row.iter_mut().enumerate() {
        let (gap, error) = (top - score.value, TOLERANCE * score.unit);
        let value = (-gap).exp();
        let unit = if gap == f64::INFINITY {
            // A masked score of -∞ has an exact weight.
            0.0
        } else if error.max(top_error) <= LINEAR_ERROR {
            value * (score.unit + U * (1.0 + gap))
        } else if col == winner {
            // Whatever the others may gain is counted against it through the total.
            U
        } else {
            (error + top_error - gap).exp().min(1.0) * RIVAL_SLACK / TOLERANCE
        };
        *score = Estimate { value, unit };
    }
    let share = row.iter().map(|weight| weight.value).sum::<f64>().recip();
    let of_units = if top_error <= LINEAR_ERROR { share } else { 1.0 };
    row.iter_mut().for_each(|weight| {
        *weight = Estimate { value: weight.value * share, unit: weight.unit * of_units }
    });
}

/// A layer norm if there is a `beta`, otherwise an RMS norm.
pub(super) fn norm(
    row: &mut [Estimate],
    gamma: Operand,
    beta: Option<Operand>,
    eps: f32,
    rounding: &Rounding,
) {
    let len = row.len() as f64;
    let mean = if beta.is_some() { row.iter().map(|x| x.value).sum::<f64>() / len } else { 0.0 };
    let variance = row.iter().map(|x| (x.value - mean).powi(2)).sum::<f64>() / len;
    let inverse = (variance + f64::from(eps)).sqrt().recip();
    let inherited = inverse * (row.iter().map(|x| x.unit.powi(2)).sum::<f64>() / len).sqrt();
    let of_spread = rounding.of_positive_sum(row.len()) + inherited / 2.0;
    // Once a running sum is so large that it rounds away the spread, its errors all lean one way.
    let is_leaning = variance.sqrt() < 1.5 * len * rounding.added * mean.abs();
    let of_total = match rounding.is_harsh {
        true if is_leaning => rounding.of_leaning_sum(row.len()),
        // A variance taken in one pass must not hide in the slack of a very large mean.
        true => rounding.of_random_sum(row.len()) / 3.0,
        false => rounding.of_random_sum(row.len()),
    };
    let of_mean = if beta.is_some() { of_spread + of_total * mean.abs() * inverse } else { 0.0 };
    for (col, x) in row.iter_mut().enumerate() {
        let z = (x.value - mean) * inverse;
        let normal = Estimate { value: z, unit: x.unit * inverse + of_mean + of_spread * z.abs() };
        let scaled = product(normal, gamma.get(col));
        *x = beta.map_or(scaled, |beta| sum(scaled, beta.get(col)));
    }
}
