//! How far a reference's outputs move when its inputs are nudged.

use std::sync::Arc;

use super::{Output, Question, call};
use crate::random::Random;
use crate::reference::{Answer, TOLERANCE, U};
use crate::{Precision, Result, Tensor, TensorSpec};

/// A nudge of this size moves an output by far more than the reference's own rounding does.
const WIDE: f64 = 1.0 / 2048.0;
/// An integer that a nudge of this size changes was a near tie, which honest arithmetic may break
/// either way.
const NEAR_TIE: f64 = 32.0 * U;

/// What the nudges did to each element of one output. The lists of reals are empty without them.
pub(super) enum Movements {
    Reals {
        /// How far one rounding of each input moves it.
        slopes: Vec<f64>,
        /// A unit for what is not in proportion to the nudge: the reference's own rounding, or a
        /// step that the inputs are very near to.
        jumps: Vec<f64>,
    },
    /// See [`Answer::Whole`].
    Integers(Vec<[i64; 2]>),
}

impl Movements {
    pub fn none(output: &Output) -> Self {
        match &output.integers {
            Some(exact) => Self::Integers(exact.iter().map(|value| [*value; 2]).collect()),
            None => Self::Reals { slopes: Vec::new(), jumps: Vec::new() },
        }
    }
}

/// One more run of the reference.
#[derive(Clone, Copy)]
struct Nudge {
    /// Relative to each value. A size and its negative, on the same draw, push a tie both ways.
    size: f64,
    draw: u64,
    /// What a real output's movement is multiplied by to give its slope, and its jump.
    to_slope: f64,
    to_jump: f64,
    /// Whether it finds the near ties of integer outputs.
    tips: bool,
}

impl Question<'_> {
    fn nudges(&self, outputs: &[Output]) -> Vec<Nudge> {
        // The least that moves a value of the coarsest type.
        let roundoffs = self.contents.iter().flatten().map(|tensor| tensor.dtype().roundoff());
        let step = 2.0 * roundoffs.fold(U, f64::max);
        let declared = self.precision.map_or(0.0, Precision::roundoff);
        let (wide, near_tie) = (WIDE.max(step), NEAR_TIE.max(step).max(declared));
        let [has_reals, has_integers] = [false, true]
            .map(|is_integer| outputs.iter().any(|output| output.integers.is_some() == is_integer));
        let mut nudges = Vec::new();
        let mut add = |is_wanted: bool, sizes: &[f64], draws: u64, to_slope, to_jump, tips| {
            let all = sizes.iter().flat_map(|size| (0..draws).map(move |draw| (*size, draw)));
            let all = all.map(|(size, draw)| Nudge { size, draw, to_slope, to_jump, tips });
            nudges.extend(all.filter(|_| is_wanted));
        };
        add(has_reals, &[wide], 3, U / wide, 0.0, false);
        if self.harsh.is_some() {
            // A wide nudge overshoots here: it saturates a softmax, or swamps a small spread.
            let size = 2.0 * near_tie.max(declared);
            add(true, &[size, -size], 3, U / size, 1.5 / TOLERANCE, true);
        } else {
            add(has_reals && step < wide, &[step, -step], 1, 0.0, 1.0, false);
            add(has_integers, &[near_tie, -near_tie], 2, 0.0, 0.0, true);
        }
        nudges
    }

    pub(super) fn measure_movements(
        &self,
        outputs: &[Output],
        movements: &mut [Movements],
        random: &mut Random,
    ) -> Result<()> {
        let seed = random.next_u64();
        for nudge in self.nudges(outputs) {
            let mut random = Random::new(seed, &[nudge.draw]);
            let nudged = self.problem.tensors.iter().zip(self.contents).map(|(spec, tensor)| {
                tensor
                    .as_ref()
                    .map(|tensor| self.nudged(spec, tensor, nudge, &mut random))
                    .transpose()
            });
            let moved = call(self.problem, &nudged.collect::<Result<Vec<_>>>()?)?;
            for ((output, moved), movements) in outputs.iter().zip(moved).zip(&mut *movements) {
                self.note(nudge, output, &moved, movements);
            }
        }
        let all = self.problem.outputs().zip(outputs).zip(movements).enumerate();
        for (index, ((tensor, output), movements)) in all.filter(|_| self.harsh.is_some()) {
            if let Movements::Reals { jumps, .. } = movements
                && self.terms_of(index, output) > 2.0
            {
                let cols = self.problem.tensors[tensor].shape.last().copied().unwrap_or(1);
                jumps.chunks_mut(cols).zip(output.values.chunks(cols)).for_each(share_large_jump);
            }
        }
        Ok(())
    }

    fn note(&self, nudge: Nudge, output: &Output, moved: &Output, movements: &mut Movements) {
        match movements {
            Movements::Reals { slopes, jumps } => {
                slopes.resize(output.values.len(), 0.0);
                jumps.resize(output.values.len(), 0.0);
                for (at, (value, moved)) in output.values.iter().zip(&moved.values).enumerate() {
                    let gap = Some((moved - value).abs()).filter(|gap| gap.is_finite());
                    slopes[at] = slopes[at].max(gap.unwrap_or(0.0) * nudge.to_slope);
                    jumps[at] = jumps[at].max(gap.unwrap_or(0.0) * nudge.to_jump);
                }
            }
            Movements::Integers(spans) if nudge.tips => {
                for (span, moved) in spans.iter_mut().zip(moved.integers.iter().flatten()) {
                    *span = match self.harsh {
                        // On harsh inputs a near tie may be among many.
                        Some(_) if *span != [*moved; 2] => Answer::ANY_INTEGER,
                        _ => [span[0].min(*moved), span[1].max(*moved)],
                    };
                }
            }
            Movements::Integers(_) => {}
        }
    }

    fn nudged(
        &self,
        spec: &TensorSpec,
        tensor: &Arc<Tensor>,
        nudge: Nudge,
        random: &mut Random,
    ) -> Result<Arc<Tensor>> {
        if tensor.dtype().is_integer() {
            return Ok(Arc::clone(tensor));
        }
        let keeps_ties = nudge.tips && self.harsh.is_some_and(|harsh| harsh.0.has_exact_ties);
        let salt = random.clone().next_u64();
        let values = tensor.values().iter().map(|value| {
            let share = match self.harsh {
                // Whole numbers may be indices or counts, which a nudge would change outright.
                None if value.fract() == 0.0 => return *value,
                None => [-1.0, 1.0][usize::from(random.coin())],
                Some(_) if keeps_ties => uneven(&mut Random::new(salt, &[value.to_bits().into()])),
                Some(_) => uneven(random),
            };
            let nudged = (f64::from(*value) * (1.0 + share * nudge.size)) as f32;
            let is_allowed =
                |value| !spec.is_bounded || (spec.range.0..spec.range.1).contains(value);
            if is_allowed(value) && !is_allowed(&nudged) { *value } else { nudged }
        });
        Ok(Arc::new(Tensor::new(tensor.shape(), values.collect())?.into_dtype(tensor.dtype())))
    }
}

/// From a quarter to one, of either sign. With sizes that differ, two values hardly ever move alike.
fn uneven(random: &mut Random) -> f64 {
    let signed = f64::from(random.signed());
    0.75 * signed + 0.25f64.copysign(signed)
}

/// A row in which one element jumps has a near tie behind it, which an honest kernel may break in a
/// way that no nudge happened to.
fn share_large_jump((jumps, values): (&mut [f64], &[f64])) {
    let largest =
        |values: &[f64]| values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    let jump = largest(jumps);
    if TOLERANCE * jump > 0.2 * largest(values) {
        jumps.fill(4.0 * jump);
    }
}
