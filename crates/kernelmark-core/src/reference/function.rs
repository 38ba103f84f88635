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
        let (mut inputs, mut out) = (Vec::new(), Vec::new());
        for (spec, tensor) in problem.tensors.iter().zip(contents) {
            // Whole numbers may be indices or counts, which a nudge would change outright.
            let mut nudged = |value: &f32| match *value as i32 as f32 == *value {
                true => f64::from(*value),
                false => f64::from(*value) * if random.coin() { 1.0 + nudge } else { 1.0 - nudge },
            };
            let values = tensor.as_ref().map_or_else(
                || vec![0.0; spec.elements()],
                |t| t.values().iter().map(&mut nudged).collect(),
            );
            if spec.role.is_written() { out = values } else { inputs.push(values) }
        }
        reference(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut out);
        out
    };
    let values = answer(0.0);
    let mut movements: Vec<f64> = values.iter().map(|value| U * value.abs()).collect();
    for _ in 0..NUDGES {
        for ((movement, nudged), value) in movements.iter_mut().zip(answer(U)).zip(&values) {
            *movement = movement.max((nudged - value).abs());
        }
    }
    estimates(problem, values, movements, rounding)
}

/// The units of error of `values`, which a nudge of the inputs moves by `movements`.
pub(super) fn estimates(
    problem: &Problem,
    values: Vec<f64>,
    movements: Vec<f64>,
    rounding: Rounding,
) -> Estimates {
    /// Past this a value is a mask's stand-in for infinity, and says nothing of the others' size.
    const SENTINEL: f64 = 1e20;
    // A formula may cancel inside, as 1 + tanh does, which no nudge of its inputs shows.
    let finite = values.iter().filter(|value| value.abs() < SENTINEL);
    let typical = U * (finite.map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
    let terms = (problem.flops as f64 / values.len() as f64 / 2.0).max(1.0);
    let mut estimates = Estimates::new(values.len());
    for (index, (value, movement)) in values.into_iter().zip(movements).enumerate() {
        let unit = (terms.sqrt() + 2.0 * rounding.read / U) * (movement + typical);
        estimates.set(index, rounding.store(Estimate { value, unit }));
    }
    estimates
}
