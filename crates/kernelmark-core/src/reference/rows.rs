//! Operations along one row: softmax and the two norms.

use super::elementwise::{product, sum};
use super::{Estimate, Operand, U};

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

pub(super) fn softmax(row: &mut [Estimate]) {
    exponentiate(row);
    // Every element shares the error of the total.
    let shared = U * (row.len() as f64).sqrt()
        + row.iter().map(|weight| weight.unit.powi(2)).sum::<f64>().sqrt();
    row.iter_mut().for_each(|weight| weight.unit += shared * weight.value);
}

/// Turns scores into weights that add up to 1. Each unit is that of its own exponential alone.
pub(super) fn exponentiate(row: &mut [Estimate]) {
    let top = row.iter().fold(f64::NEG_INFINITY, |top, score| top.max(score.value));
    for score in row.iter_mut() {
        let (gap, value) = (top - score.value, (score.value - top).exp());
        // A masked score of -∞ has an exact weight, though its gap is infinite.
        let unit = if value == 0.0 { 0.0 } else { value * (score.unit + U * (1.0 + gap)) };
        *score = Estimate { value, unit };
    }
    let share = row.iter().map(|weight| weight.value).sum::<f64>().recip();
    row.iter_mut().for_each(|weight| {
        *weight = Estimate { value: weight.value * share, unit: weight.unit * share }
    });
}

/// A layer norm if there is a `beta`, otherwise an RMS norm.
pub(super) fn norm(row: &mut [Estimate], gamma: Operand, beta: Option<Operand>, eps: f32) {
    let len = row.len() as f64;
    let mean = if beta.is_some() { row.iter().map(|x| x.value).sum::<f64>() / len } else { 0.0 };
    let variance = row.iter().map(|x| (x.value - mean).powi(2)).sum::<f64>() / len;
    let inverse = (variance + f64::from(eps)).sqrt().recip();
    let inherited = inverse * (row.iter().map(|x| x.unit.powi(2)).sum::<f64>() / len).sqrt();
    let of_spread = U * len.sqrt() + inherited / 2.0;
    let of_mean =
        if beta.is_some() { of_spread + U * len.sqrt() * mean.abs() * inverse } else { 0.0 };
    for (col, x) in row.iter_mut().enumerate() {
        let z = (x.value - mean) * inverse;
        let normal = Estimate { value: z, unit: x.unit * inverse + of_mean + of_spread * z.abs() };
        let scaled = product(normal, gamma.get(col));
        *x = beta.map_or(scaled, |beta| sum(scaled, beta.get(col)));
    }
}
