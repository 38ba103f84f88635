//! Answers that come as tensors: from a plain kernel, or from a file.
//!
//! As for a [function](super::function), the tolerance comes from how far the outputs move when
//! the inputs are nudged. That takes more calls, so it waits until a kernel fails without it.

use std::sync::Arc;

use super::function::estimates;
use super::{Answer, Expected, Rounding, U};
use crate::problem::ReferenceRun;
use crate::random::Random;
use crate::{Precision, Problem, Result, Tensor};

const NUDGES: u64 = 4;
/// An integer that a nudge of this many roundings changes was a near tie, which honest arithmetic
/// may break either way.
const NEAR_TIE: f64 = 16.0;

pub(super) fn of_kernel(
    problem: &Problem,
    run: &ReferenceRun,
    contents: &[Option<Arc<Tensor>>],
    precision: Option<Precision>,
    nudges: Option<&mut Random>,
) -> Result<Vec<Answer>> {
    let outputs = run(contents)?;
    let Some(random) = nudges else {
        return Ok(outputs
            .iter()
            .map(|output| answer(problem, output, &[], 1.0, precision))
            .collect());
    };
    // The least that moves a value of the coarsest type.
    let roundoffs = contents.iter().flatten().map(|tensor| tensor.dtype().roundoff());
    let step = 2.0 * roundoffs.fold(U, f64::max);
    let mut nudged_runs = |is_for_integers: bool, size: f64| -> Result<Vec<Vec<Tensor>>> {
        let is_wanted = outputs.iter().any(|output| output.dtype().is_integer() == is_for_integers);
        let seed = random.next_u64();
        // In opposite pairs, so that a tie is pushed both ways.
        let turns = (0..NUDGES).filter(|_| is_wanted);
        let sign = |turn: u64| if turn.is_multiple_of(2) { 1.0 } else { -1.0 };
        turns
            .map(|turn| run(&nudged(contents, size * sign(turn), Random::new(seed, &[turn / 2]))?))
            .collect()
    };
    let near_tie = (NEAR_TIE * 2.0 * U).max(step).max(precision.map_or(0.0, Precision::roundoff));
    let runs = [nudged_runs(false, step)?, nudged_runs(true, near_tie)?];
    let of_output = |(index, output): (usize, &Tensor)| {
        let runs = &runs[usize::from(output.dtype().is_integer())];
        let others: Vec<&Tensor> = runs.iter().map(|run| &run[index]).collect();
        answer(problem, output, &others, 2.0 * U / step, precision)
    };
    Ok(outputs.iter().enumerate().map(of_output).collect())
}

/// The user's outputs, if there is one for each and all of the inputs are the user's too.
pub(super) fn of_file(problem: &Problem, precision: Option<Precision>) -> Vec<Answer> {
    let given = problem.outputs().map(|index| problem.expected.get(&index));
    let answers = given.map(|given| Some(answer(problem, given?, &[], 1.0, precision)));
    answers.collect::<Option<_>>().unwrap_or_default()
}

fn nudged(
    contents: &[Option<Arc<Tensor>>],
    size: f64,
    mut random: Random,
) -> Result<Vec<Option<Arc<Tensor>>>> {
    let mut nudge = |tensor: &Arc<Tensor>| {
        if tensor.dtype().is_integer() {
            return Ok(Arc::clone(tensor));
        }
        // Whole numbers may be indices or counts, which a nudge would change outright.
        let values = tensor.values().iter().map(|value| match value.fract() == 0.0 {
            true => *value,
            false => (f64::from(*value) * (1.0 + if random.coin() { size } else { -size })) as f32,
        });
        Ok(Arc::new(Tensor::new(tensor.shape(), values.collect())?.into_dtype(tensor.dtype())))
    };
    contents.iter().map(|tensor| tensor.as_ref().map(&mut nudge).transpose()).collect()
}

/// `scale` turns a movement under the nudge into one under a nudge of an f32's.
fn answer(
    problem: &Problem,
    output: &Tensor,
    nudged: &[&Tensor],
    scale: f64,
    precision: Option<Precision>,
) -> Answer {
    if let Some(exact) = output.integers() {
        let mut spans: Vec<[i64; 2]> = exact.iter().map(|value| [*value; 2]).collect();
        for other in nudged.iter().filter_map(|other| other.integers()) {
            for ([least, most], value) in spans.iter_mut().zip(other) {
                (*least, *most) = (*value.min(least), *value.max(most));
            }
        }
        return Answer::Whole(spans);
    }
    let values: Vec<f64> = output.values().iter().copied().map(f64::from).collect();
    let mut movements: Vec<f64> = values.iter().map(|value| U * value.abs()).collect();
    for other in nudged {
        for ((movement, other), value) in movements.iter_mut().zip(other.values()).zip(&values) {
            *movement = movement.max(scale * (f64::from(*other) - value).abs());
        }
    }
    let rounding = Rounding::new(output.dtype(), precision);
    Answer::Near(Expected::of_all(estimates(problem, values, movements, rounding)))
}
