//! Answers from a reference whose insides are unknown: a function, a plain kernel or a file.
//!
//! Nudging each input by one f32 rounding moves each output by about u·√Σterms², the same figure
//! that the graph's rules work out, so the tolerance follows the data without knowing the sum.
//! That takes more calls, so it waits until a kernel fails without it.

mod fan_in;
mod harsh;
mod nudges;
mod tiny;

use std::panic::{self, AssertUnwindSafe};

pub(crate) use fan_in::fan_in;
pub(crate) use harsh::{Baseline, Harshness};
use nudges::Movements;

use super::{Answer, Contents, Estimate, Estimates, Expected, Rounding, TOLERANCE, U};
use crate::problem::Definition;
use crate::random::Random;
use crate::{DType, Error, Precision, Problem, Result, Tensor};

/// One output of the reference.
pub(crate) struct Output {
    dtype: DType,
    pub values: Vec<f64>,
    /// The exact elements, if they are of an integer type.
    integers: Option<Vec<i64>>,
}

impl Output {
    fn of(tensor: &Tensor) -> Self {
        let values = tensor.values().iter().copied().map(f64::from).collect();
        Self { dtype: tensor.dtype(), values, integers: tensor.integers().map(<[i64]>::to_vec) }
    }
}

/// What the reference makes of these contents. With none, the user's expected outputs stand in, if
/// there is one for each output.
pub(crate) fn call(problem: &Problem, contents: &Contents) -> Result<Vec<Output>> {
    match &problem.definition {
        Definition::Function(reference) => {
            let (mut inputs, mut values) = (Vec::new(), Vec::new());
            for (spec, tensor) in problem.tensors.iter().zip(contents) {
                let widened = tensor.as_ref().map_or_else(
                    || vec![0.0; spec.elements()],
                    |tensor| tensor.values().iter().copied().map(f64::from).collect(),
                );
                if spec.role.is_written() { values = widened } else { inputs.push(widened) }
            }
            reference(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut values);
            Ok(vec![Output { dtype: problem.dtype(), values, integers: None }])
        }
        Definition::Kernel { run, .. } => Ok(run(contents)?.iter().map(Output::of).collect()),
        Definition::Graph(_) | Definition::Unknown => {
            let given =
                problem.outputs().map(|index| Some(Output::of(problem.expected.get(&index)?)));
            Ok(given.collect::<Option<_>>().unwrap_or_default())
        }
    }
}

/// One set of contents, and all that decides the tolerance on them.
pub(crate) struct Question<'a> {
    pub problem: &'a Problem,
    pub contents: &'a Contents,
    pub precision: Option<Precision>,
    /// For each output, how many inputs it was found to depend on. It is empty until measured.
    pub fan_in: &'a [f64],
    pub harsh: Option<(Harshness, &'a Baseline)>,
}

impl Question<'_> {
    /// The answer for each output, or `None` if these contents prove nothing. With `nudges`, the
    /// reference runs again on nudged inputs, which can only widen the tolerance.
    pub fn answers(&self, nudges: Option<&mut Random>) -> Result<Option<Vec<Answer>>> {
        if self.harsh.is_none() {
            return self.try_answers(nudges);
        }
        // A reference that breaks on harsh inputs shows that they are outside its domain.
        let attempt = panic::catch_unwind(AssertUnwindSafe(|| self.try_answers(nudges)));
        Ok(attempt.unwrap_or_else(|_| Err(Error::failed("it panicked"))).ok().flatten())
    }

    fn try_answers(&self, nudges: Option<&mut Random>) -> Result<Option<Vec<Answer>>> {
        let outputs = call(self.problem, self.contents)?;
        if self.harsh.is_some_and(|(_, baseline)| !baseline.admits(&outputs, self.precision)) {
            return Ok(None);
        }
        let mut movements: Vec<Movements> = outputs.iter().map(Movements::none).collect();
        if let Some(random) = nudges {
            self.measure_movements(&outputs, &mut movements, random)?;
        }
        let has_reals = outputs.iter().any(|output| output.integers.is_none());
        let constants = self.constants(&outputs);
        let answer = |(index, (output, movements)): (usize, (Output, Movements))| match movements {
            Movements::Reals { slopes, jumps } => {
                self.near(index, output, &slopes, &jumps, constants[index])
            }
            // Values computed from such inputs are equal in f32, though they differ in the reference.
            // No nudge shows that, and a choice among them may fall anywhere.
            Movements::Integers(spans)
                if has_reals && self.harsh.is_some_and(|harsh| harsh.0.magnitude < tiny::TINY) =>
            {
                Answer::Whole(vec![Answer::ANY_INTEGER; spans.len()])
            }
            Movements::Integers(spans) => Answer::Whole(spans),
        };
        Ok(Some(outputs.into_iter().zip(movements).enumerate().map(answer).collect()))
    }

    /// About how many terms are summed into each element of this output, by its cost or by trial.
    fn terms_of(&self, index: usize, output: &Output) -> f64 {
        terms(self.problem, output.values.len()).max(self.fan_in.get(index).copied().unwrap_or(1.0))
    }

    fn near(
        &self,
        index: usize,
        output: Output,
        slopes: &[f64],
        jumps: &[f64],
        constant: Option<f64>,
    ) -> Answer {
        /// From this many terms on, an operation is likely to keep values in its tensors' type.
        const HAS_STAGES: f64 = 8.0;
        let rounding = Rounding::new(output.dtype, self.precision, false);
        let (terms, fan_in) = (self.terms_of(index, &output), self.fan_in.get(index));
        // The last part is the bias of a running sum, which begins to swallow its smallest terms.
        let of_fan_in = fan_in.map_or(0.0, |terms| terms.sqrt() / 2.0 + terms.powf(1.5) / 2e6);
        let mut growth = self::terms(self.problem, output.values.len()).sqrt().max(of_fan_in);
        // A formula may cancel inside, as 1 + tanh does, which no nudge of its inputs shows.
        let (mut typical, mut floor) = (typical_size(&output.values), 0.0);
        if let Some((harshness, baseline)) = self.harsh {
            (typical, floor) = baseline.sizes(index, &output, harshness, constant);
            let terms = terms.max(harshness.repeats);
            if terms > harshness.unbiased_terms {
                growth = growth.max(terms.sqrt() / 2.0).max(terms / TOLERANCE);
            }
        }
        let of_sums = if rounding.added > U { rounding.of_sum(terms as usize) } else { 0.0 };
        let of_stages = if terms >= HAS_STAGES { rounding.stored } else { 0.0 };
        let growth = growth + (of_stages.max(2.0 * rounding.read) + of_sums) / U;
        let mut estimates = Estimates::new(output.values.len());
        for (at, value) in output.values.into_iter().enumerate() {
            let movement = slopes.get(at).map_or(0.0, |slope| *slope).max(U * value.abs());
            let unit = growth * (movement + U * typical) + floor + jumps.get(at).unwrap_or(&0.0);
            estimates.set(at, rounding.store(Estimate { value, unit }));
        }
        Answer::Near(Expected::of_all(estimates))
    }
}

/// About how many terms are summed into each of this many outputs, by the problem's cost.
pub(crate) fn terms(problem: &Problem, outputs: usize) -> f64 {
    // With no cost given, the largest tensor may all be summed into this one.
    let largest = problem.tensors.iter().map(|tensor| tensor.elements()).max().unwrap_or(0);
    let all_terms = if problem.flops == 0 { largest as f64 } else { problem.flops as f64 / 2.0 };
    (all_terms / outputs as f64).max(1.0)
}

/// The root mean square, unless a mask's -1e9 or an outlier makes that far larger than the rest.
fn typical_size(values: &[f64]) -> f64 {
    const FAR: f64 = 100.0;
    let mut sizes: Vec<f64> =
        sample(values).map(f64::abs).filter(|size| size.is_finite() && *size > 0.0).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.dedup();
    let quartile = sizes.get(sizes.len() / 4);
    quartile.map_or(f64::INFINITY, |quartile| FAR * quartile).min(root_mean_square(values))
}

/// A few thousand of `values`, evenly spaced.
fn sample(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().step_by((values.len() / 4099) | 1)
}

fn root_mean_square(values: &[f64]) -> f64 {
    let finite = values.iter().filter(|value| value.is_finite());
    (finite.map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}
