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

/// A nudge of this size moves an output by far more than the reference's own rounding does.
const WIDE: f64 = 1.0 / 2048.0;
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
        return Ok(outputs.iter().map(|output| answer(problem, output, precision)).collect());
    };
    // The least that moves a value of the coarsest type.
    let roundoffs = contents.iter().flatten().map(|tensor| tensor.dtype().roundoff());
    let step = 2.0 * roundoffs.fold(U, f64::max);
    let [has_reals, has_integers] = [false, true]
        .map(|is_integer| outputs.iter().any(|output| output.dtype().is_integer() == is_integer));
    // Each size is tried with the same signs, so a size and its negative push a tie both ways.
    let seed = random.next_u64();
    let runs = |is_wanted: bool, sizes: &[f64], draws: u64| -> Result<Vec<Vec<Tensor>>> {
        let all = sizes
            .iter()
            .flat_map(|size| (0..draws).map(move |draw| (*size, draw)))
            .filter(|_| is_wanted);
        all.map(|(size, draw)| run(&nudged(contents, size, Random::new(seed, &[draw]))?)).collect()
    };
    let (wide, near_tie) = (
        WIDE.max(step),
        (NEAR_TIE * 2.0 * U).max(step).max(precision.map_or(0.0, Precision::roundoff)),
    );
    let (moved, jostled) =
        (runs(has_reals, &[wide], 3)?, runs(has_reals && step < wide, &[step, -step], 1)?);
    let tipped = runs(has_integers, &[near_tie, -near_tie], 2)?;
    let of_output = |(index, output): (usize, &Tensor)| {
        let each = |runs: &[Vec<Tensor>]| -> Vec<f64> {
            let gap = |at: usize| {
                runs.iter()
                    .map(|run| f64::from(run[index].values()[at] - output.values()[at]).abs())
                    .filter(|gap| gap.is_finite())
                    .fold(0.0, f64::max)
            };
            (0..output.values().len()).map(gap).collect()
        };
        match output.integers() {
            Some(exact) => spans(exact, tipped.iter().filter_map(|run| run[index].integers())),
            None => near(
                problem,
                output,
                each(&moved).iter().map(|gap| gap * U / wide),
                &each(&jostled),
                precision,
            ),
        }
    };
    Ok(outputs.iter().enumerate().map(of_output).collect())
}

/// The user's outputs, if there is one for each and all of the inputs are the user's too.
pub(super) fn of_file(problem: &Problem, precision: Option<Precision>) -> Vec<Answer> {
    let given = problem.outputs().map(|index| problem.expected.get(&index));
    let answers = given.map(|given| Some(answer(problem, given?, precision)));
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

/// With no nudges.
fn answer(problem: &Problem, output: &Tensor, precision: Option<Precision>) -> Answer {
    match output.integers() {
        Some(exact) => spans(exact, std::iter::empty()),
        None => near(problem, output, std::iter::repeat(0.0), &[], precision),
    }
}

fn spans<'a>(exact: &[i64], others: impl Iterator<Item = &'a [i64]>) -> Answer {
    let mut spans: Vec<[i64; 2]> = exact.iter().map(|value| [*value; 2]).collect();
    for other in others {
        for ([least, most], value) in spans.iter_mut().zip(other) {
            (*least, *most) = (*value.min(least), *value.max(most));
        }
    }
    Answer::Whole(spans)
}

fn near(
    problem: &Problem,
    output: &Tensor,
    movements: impl Iterator<Item = f64>,
    noise: &[f64],
    precision: Option<Precision>,
) -> Answer {
    let values: Vec<f64> = output.values().iter().copied().map(f64::from).collect();
    let movements: Vec<f64> = values
        .iter()
        .zip(movements)
        .map(|(value, movement)| movement.max(U * value.abs()))
        .collect();
    let rounding = Rounding::new(output.dtype(), precision);
    Answer::Near(Expected::of_all(estimates(problem, values, &movements, noise, rounding)))
}
