//! Whether an operation hides a constant, whose rounding would swamp its outputs on tiny inputs.
//!
//! `exp(x) - 1` is honest, and near zero it errs by a rounding of the 1. A sum that loses its tiny
//! terms errs by no more. So tiny outputs are held to their own size only where trials show that
//! there is no such constant.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::{Baseline, Output, Question, call, root_mean_square, sample};
use crate::problem::Definition;
use crate::reference::U;
use crate::{DType, Tensor};

/// Inputs that are this much smaller than plain ones are tiny.
pub(super) const TINY: f64 = 1e-5;
/// The factor that takes tiny inputs to about 4,096. There nearly every argument of an activation is
/// past its curved part, and an f32 output still shows an offset of a thousandth.
const TO_LARGE: f32 = (1u64 << 36) as f32;
/// With fewer outputs, every one that holds the constant may be gated off by chance.
const FEWEST_OUTPUTS: usize = 64;
/// Fewer outputs may share a factor by chance.
const FEWEST_IN_A_PART: usize = 4;

impl Question<'_> {
    /// For each of `outputs`, a bound on the constants behind it, if one is found.
    pub(super) fn constants(&self, outputs: &[Output]) -> Vec<Option<f64>> {
        let is_own_reference =
            !matches!(self.problem.definition, Definition::Kernel { peer: Some(_), .. });
        let found = self.harsh.and_then(|(harshness, baseline)| {
            (harshness.magnitude < TINY && self.precision.is_none() && is_own_reference)
                .then_some(())?;
            // A reference that breaks on these trials has not spoilt the answer that it already gave.
            panic::catch_unwind(AssertUnwindSafe(|| self.find_constants(outputs, baseline))).ok()?
        });
        found.unwrap_or_else(|| vec![None; outputs.len()])
    }

    fn find_constants(&self, outputs: &[Output], baseline: &Baseline) -> Option<Vec<Option<f64>>> {
        let is_open = |index: &usize| {
            let Output { dtype, values, .. } = &outputs[*index];
            *dtype == DType::F32
                && values.len() >= FEWEST_OUTPUTS
                && !baseline.is_proportional(*index, values)
        };
        let mut open: Vec<usize> = (0..outputs.len()).filter(is_open).collect();
        let mut constants = vec![None; outputs.len()];
        let scaled =
            |factor: f32| self.call_with(|values| values.iter_mut().for_each(|x| *x *= factor));

        let doubled = (!open.is_empty()).then(|| scaled(2.0))??;
        open.retain(|index| is_doubled(&outputs[*index].values, &doubled[*index].values));

        // A norm only scales each row. So does a gate, but then the row is some other tensor's.
        let parts =
            |outputs: &[Output], index| parts(baseline.sample(index), &outputs[index].values);
        let is_all_scaled =
            |index: usize| parts(outputs, index).iter().all(|len| *len >= FEWEST_IN_A_PART);
        if open.iter().any(|index| is_all_scaled(*index)) {
            let reversed = self.call_with(<[f32]>::reverse)?;
            let is_norm = |index: &mut usize| {
                is_all_scaled(*index)
                    && parts(&reversed, *index).iter().all(|len| *len < FEWEST_IN_A_PART)
            };
            open.extract_if(.., is_norm).for_each(|index| constants[index] = Some(0.0));
        }

        // Far from zero an activation is a straight line, which misses the origin by its constant.
        let may_be_large = self.problem.input_limit.is_infinite()
            && self.tiny_tensors().all(|index| !self.problem.tensors[index].is_bounded);
        if may_be_large
            && !open.is_empty()
            && let Some((large, larger)) = scaled(TO_LARGE).zip(scaled(2.0 * TO_LARGE))
        {
            for index in open {
                constants[index] = offset(&large[index].values, &larger[index].values);
            }
        }
        Some(constants)
    }

    /// The tensors that the round has made tiny.
    fn tiny_tensors(&self) -> impl Iterator<Item = usize> {
        (0..self.contents.len()).filter(|index| {
            let (low, high) = self.problem.tensors[*index].range;
            let most = TINY as f32 * low.abs().max(high.abs());
            let is_users = self.problem.given.contains_key(index) && self.problem.replay.is_none();
            self.contents[*index].as_ref().is_some_and(|tensor| {
                !is_users
                    && !tensor.dtype().is_integer()
                    && tensor.values().iter().all(|x| x.abs() < most)
            })
        })
    }

    /// The reference's outputs, after a change to each tiny tensor.
    fn call_with(&self, change: impl Fn(&mut [f32])) -> Option<Vec<Output>> {
        let mut contents = self.contents.to_vec();
        for index in self.tiny_tensors() {
            let tensor = contents[index].take()?;
            let mut values = tensor.values().to_vec();
            change(&mut values);
            let changed = Tensor::new(tensor.shape(), values).ok()?.into_dtype(tensor.dtype());
            contents[index] = Some(Arc::new(changed));
        }
        call(self.problem, &contents).ok()
    }
}

fn is_doubled(once: &[f64], twice: &[f64]) -> bool {
    let near = 1e-4 * root_mean_square(once);
    once.iter().zip(twice).all(|(once, twice)| (2.0 * once - twice).abs() < near)
}

/// The sizes of the groups of `values` that are the `plain` ones times one factor.
fn parts(plain: &[f64], values: &[f64]) -> Vec<usize> {
    let pairs = sample(values).zip(plain).filter(|(value, plain)| *value != 0.0 || **plain != 0.0);
    let mut ratios: Vec<(f64, f64)> = pairs.map(|(value, plain)| (value / plain, *plain)).collect();
    ratios.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    // Copies of one value would share any factor.
    ratios.dedup();
    ratios.chunk_by(|one, next| next.0 - one.0 < 1e-6 * one.0.abs()).map(<[_]>::len).collect()
}

/// How far from the origin the lines through these outputs pass, bar the few that are still curved.
fn offset(large: &[f64], larger: &[f64]) -> Option<f64> {
    let mut offsets: Vec<f64> =
        sample(large).zip(sample(larger)).map(|(one, two)| (2.0 * one - two).abs()).collect();
    offsets.iter().all(|offset| offset.is_finite()).then_some(())?;
    offsets.sort_unstable_by(f64::total_cmp);
    let unseen = 2.0 * U * root_mean_square(large);
    Some(offsets[offsets.len() - 1 - offsets.len() / 50].max(unseen))
}
