//! Units of error for a reference that is a black box.
//!
//! Nudging each input by one f32 rounding moves each output by about u·√Σterms², the same figure
//! that the graph's rules work out, so the tolerance follows the data without knowing the sum.

use std::sync::Arc;

use super::{Estimate, Estimates, Rounding, U};
use crate::problem::ReferenceFn;
use crate::random::Random;
use crate::{Problem, Tensor};

/// Enough that an output is very unlikely to sit still by chance in all of them.
const NUDGES: usize = 4;

pub(super) fn evaluate(
    problem: &Problem,
    reference: &ReferenceFn,
    contents: &[Option<Arc<Tensor>>],
    rounding: Rounding,
    random: &mut Random,
) -> Estimates {
    let mut answer = |nudge: f64| {
        // Whole numbers may be indices or counts, which a nudge would change outright.
        call(problem, reference, contents, |value| match value as i32 as f32 == value {
            true => f64::from(value),
            false => f64::from(value) * if random.coin() { 1.0 + nudge } else { 1.0 - nudge },
        })
    };
    let values = answer(0.0);
    let mut movements: Vec<f64> = values.iter().map(|value| U * value.abs()).collect();
    for _ in 0..NUDGES {
        for ((movement, nudged), value) in movements.iter_mut().zip(answer(U)).zip(&values) {
            *movement = movement.max((nudged - value).abs());
        }
    }
    estimates(problem, values, &movements, &[], rounding)
}

/// The reference's output, with each input value passed through `widen`.
pub(super) fn call(
    problem: &Problem,
    reference: &ReferenceFn,
    contents: &[Option<Arc<Tensor>>],
    mut widen: impl FnMut(f32) -> f64,
) -> Vec<f64> {
    let (mut inputs, mut out) = (Vec::new(), Vec::new());
    for (spec, tensor) in problem.tensors.iter().zip(contents) {
        let values = tensor.as_ref().map_or_else(
            || vec![0.0; spec.elements()],
            |tensor| tensor.values().iter().copied().map(&mut widen).collect(),
        );
        if spec.role.is_written() { out = values } else { inputs.push(values) }
    }
    reference(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut out);
    out
}

/// About how many terms are summed into each of this many outputs.
pub(super) fn terms(problem: &Problem, outputs: usize) -> f64 {
    // With no cost given, the largest tensor may all be summed into this one.
    let largest = problem.tensors.iter().map(|tensor| tensor.elements()).max().unwrap_or(0);
    let all_terms = if problem.flops == 0 { largest as f64 } else { problem.flops as f64 / 2.0 };
    (all_terms / outputs as f64).max(1.0)
}

/// The units of error of `values`, which a nudge of the inputs moves by `movements`. A reference that
/// is not exact also has `noise` of its own.
pub(super) fn estimates(
    problem: &Problem,
    values: Vec<f64>,
    movements: &[f64],
    noise: &[f64],
    rounding: Rounding,
) -> Estimates {
    // A formula may cancel inside, as 1 + tanh does, which no nudge of its inputs shows.
    let typical = U * typical_size(&values);
    let terms = terms(problem, values.len());
    let mut estimates = Estimates::new(values.len());
    for (index, (value, movement)) in values.into_iter().zip(movements).enumerate() {
        let unit = (terms.sqrt() + 2.0 * rounding.read / U) * (movement + typical);
        let unit = unit + noise.get(index).unwrap_or(&0.0);
        estimates.set(index, rounding.store(Estimate { value, unit }));
    }
    estimates
}

/// The root mean square, unless a mask's -1e9 or an outlier makes that far larger than the rest.
fn typical_size(values: &[f64]) -> f64 {
    const SAMPLE: usize = 4099;
    const FAR: f64 = 100.0;
    let finite = values.iter().filter(|value| value.is_finite());
    let mean_square = finite.clone().map(|value| value * value).sum::<f64>() / values.len() as f64;
    let sample = finite.step_by((values.len() / SAMPLE) | 1).map(|value| value.abs());
    let mut sizes: Vec<f64> = sample.filter(|size| *size > 0.0).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.dedup();
    sizes
        .get(sizes.len() / 4)
        .map_or(f64::INFINITY, |quartile| FAR * quartile)
        .min(mean_square.sqrt())
}
