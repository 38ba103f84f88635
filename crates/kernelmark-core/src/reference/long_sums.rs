//! Counting the terms of a long sum.
//!
//! The usual tolerance admits an honest running sum, whose error over millions of terms is as large
//! as hundreds of them. Where every term is 0 or a small power of two, though, no order of adding
//! rounds at all, and one missing term shows. Whether an operation is such a sum is found by trial.

use std::sync::Arc;

use super::{Answer, Estimate, Estimates, Expected, ONE_ROUNDING, TOLERANCE, U, black_box};
use crate::problem::Definition;
use crate::random::Random;
use crate::{DType, Precision, Problem, Result, Role, Tensor, TensorSpec};

/// Below this many terms for each output, the usual tolerance is about one term or less.
const LEAST_TERMS: f64 = 8192.0;
/// The most terms that are not zero, which keeps every partial sum within f32's whole numbers.
const MOST_COUNTED: f64 = (1 << 21) as f64;
/// Elements at each end that are never zero, since that is where terms go missing.
const ENDS: usize = 1024;

fn factors(problem: &Problem) -> impl Iterator<Item = (usize, &TensorSpec)> {
    let tensors = problem.tensors.iter().enumerate();
    tensors.filter(|(_, spec)| spec.role != Role::Output && !spec.dtype.is_integer())
}

/// The input that has an element for each term.
fn largest(problem: &Problem) -> Option<usize> {
    factors(problem).max_by_key(|(_, spec)| spec.elements()).map(|(index, _)| index)
}

/// The greatest power of two below the top of the range, which a kernel may take never to be reached.
fn step(spec: &TensorSpec) -> f32 {
    (spec.range.1.log2().ceil() - 1.0).exp2()
}

/// Whether the problem may be a long sum, and its inputs may be such numbers.
pub(crate) fn applies_to(problem: &Problem) -> bool {
    let is_free = |(index, spec): (usize, &TensorSpec)| {
        let (low, high) = spec.range;
        spec.role == Role::Input && !problem.given.contains_key(&index) && low <= 0.0 && high > 0.0
    };
    let is_long = |index: usize| {
        let spec = &problem.tensors[index];
        spec.dtype == DType::F32 && black_box::terms(problem, spec.elements()) >= LEAST_TERMS
    };
    matches!(problem.definition, Definition::Function(_) | Definition::Kernel { .. })
        && largest(problem).is_some()
        && factors(problem).all(is_free)
        && problem.outputs().any(is_long)
}

/// Zeros and steps for the largest input, and half steps and steps for the others.
pub(crate) fn contents(problem: &Problem, index: usize, mut random: Random) -> Result<Tensor> {
    let spec = &problem.tensors[index];
    let (len, step, is_largest) = (spec.elements(), step(spec), largest(problem) == Some(index));
    let fewest = problem.outputs().map(|output| problem.tensors[output].elements()).min();
    let odds = (black_box::terms(problem, fewest.unwrap_or(1)) / MOST_COUNTED).ceil().max(2.0);
    let value = |at: usize| match is_largest {
        true if at < ENDS || len - at <= ENDS || random.below(odds as usize) == 0 => step,
        true => 0.0,
        false if random.coin() => step,
        false => step / 2.0,
    };
    Ok(Tensor::new(spec.shape.clone(), (0..len).map(value).collect())?.into_dtype(spec.dtype))
}

/// The answers on [`contents`]. An output that is not such a sum is left undefined, which excuses
/// anything: these contents are full of ties, and bias the rounding of any other arithmetic.
pub(crate) fn answers(
    problem: &Problem,
    contents: &[Option<Arc<Tensor>>],
    precision: Option<Precision>,
) -> Result<Vec<Answer>> {
    let Some((index, all)) =
        largest(problem).and_then(|index| Some((index, contents[index].as_ref()?)))
    else {
        return Ok(Vec::new());
    };
    let outputs_with = |kept: std::ops::Range<usize>| -> Result<Vec<Vec<f64>>> {
        let mut values = vec![0.0; all.values().len()];
        values[kept.clone()].copy_from_slice(&all.values()[kept]);
        let mut contents = contents.to_vec();
        contents[index] = Some(Arc::new(Tensor::new(all.shape(), values)?.into_dtype(all.dtype())));
        Ok(black_box::call(problem, &contents)?.into_iter().map(|output| output.values).collect())
    };
    let last = all.values().len() - 1;
    let [totals, rests, terms] = [0..last + 1, 0..last, last..last + 1].map(outputs_with);
    // A term that is any smaller has been scaled, as in a mean, which need not be a running sum.
    let least_term =
        factors(problem).map(|(_, spec)| f64::from(step(spec) / 2.0).min(1.0).powi(2)).product();
    let each = problem.outputs().zip(totals?).zip(rests?).zip(terms?);
    let answers = each.map(|(((output, totals), rests), terms)| {
        let is_counted = precision.is_none() && problem.tensors[output].dtype == DType::F32;
        let grain = grain(&totals, &rests, &terms, least_term).filter(|_| is_counted);
        let mut estimates = Estimates::new(totals.len());
        for (at, value) in totals.into_iter().enumerate() {
            let unit = grain.unwrap_or(0.0) / 2.0 / TOLERANCE + U * ONE_ROUNDING * value.abs();
            estimates.set(at, Estimate { value: grain.map_or(f64::NAN, |_| value), unit });
        }
        Answer::Near(Expected::of_all(estimates))
    });
    Ok(answers.collect())
}

/// The number that all the terms are multiples of, if `totals` are exact sums: the `terms` of one
/// element are powers of two, and they and the `rests` add up.
fn grain(totals: &[f64], rests: &[f64], terms: &[f64], least_term: f64) -> Option<f64> {
    let sizes = terms.iter().map(|term| term.abs()).filter(|size| *size != 0.0);
    // Another term may have met a half step where these met a whole one.
    let grain = sizes.clone().reduce(f64::min).filter(|size| *size >= least_term)? / 2.0;
    let is_exact = |total: &f64| (total / grain).fract() == 0.0 && total.abs() * U < grain;
    let adds_up =
        totals.iter().zip(rests).zip(terms).all(|((total, rest), term)| *total == rest + term);
    let are_powers = sizes.into_iter().all(|size| size.log2().fract() == 0.0);
    (adds_up && are_powers && totals.iter().all(is_exact)).then_some(grain)
}
