//! How many inputs each output depends on, found by trial.
//!
//! The error of a running sum grows with its length, which an operation's FLOPs do not tell: a
//! prefix sum or a norm costs a few for each output however long its rows are. But if changing one
//! input in every n still moves most of the outputs, each of those depends on n inputs or more.

use std::sync::Arc;

use super::{Output, call};
use crate::random::Random;
use crate::reference::Contents;
use crate::{Problem, Result, Tensor};

/// A fan-in below this makes no difference to the tolerance.
const FIRST_STRIDE: usize = 16;

/// One figure for each output, right within a factor of about four.
pub(crate) fn fan_in(
    problem: &Problem,
    contents: &Contents,
    mut random: Random,
) -> Result<Vec<f64>> {
    let outputs = call(problem, contents)?;
    let (mut found, mut stride) = (vec![1.0; outputs.len()], FIRST_STRIDE);
    let mut is_open: Vec<bool> = outputs.iter().map(|output| output.integers.is_none()).collect();
    // A reference that adds in another order on each call always moves.
    let most = contents.iter().flatten().map(|tensor| tensor.values().len()).max().unwrap_or(0);
    while is_open.contains(&true) && stride <= most {
        let changed = contents.iter().map(|tensor| {
            tensor.as_ref().map(|tensor| change_one_in(stride, tensor, &mut random)).transpose()
        });
        let moved = call(problem, &changed.collect::<Result<Vec<_>>>()?)?;
        for (index, (output, moved)) in outputs.iter().zip(&moved).enumerate() {
            is_open[index] &= has_mostly_moved(output, moved);
            found[index] = if is_open[index] { 2.0 * stride as f64 } else { found[index] };
        }
        stride *= 4;
    }
    Ok(found)
}

fn has_mostly_moved(output: &Output, moved: &Output) -> bool {
    let pairs = output.values.iter().zip(&moved.values);
    let moved = pairs.filter(|(before, after)| (*before - *after).abs() > 0.0).count();
    4 * moved > output.values.iter().filter(|value| **value != 0.0).count()
}

/// Moves one element of each whole stretch of `stride` halfway to the next. That keeps it within
/// its range, and keeps a sorted tensor sorted.
fn change_one_in(stride: usize, tensor: &Arc<Tensor>, random: &mut Random) -> Result<Arc<Tensor>> {
    // Whole numbers may be indices or counts.
    if tensor.values().iter().all(|value| value.fract() == 0.0) {
        return Ok(Arc::clone(tensor));
    }
    let mut values = tensor.values().to_vec();
    for stretch in values.chunks_exact_mut(stride) {
        let at = random.below(stride - 1);
        stretch[at] = stretch[at].midpoint(stretch[at + 1]);
    }
    Ok(Arc::new(Tensor::new(tensor.shape(), values)?.into_dtype(tensor.dtype())))
}
