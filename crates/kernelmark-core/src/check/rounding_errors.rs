//! Whether the errors of a wrong result look like those of a lower precision.

use super::judge::over_tolerance;
use super::{Depth, Standard, Workspace};
use crate::reference::Answer;
use crate::{DType, Precision, Result, Tensor};

/// Few outputs cannot tell rounding from a mistake.
const FEWEST_OUTPUTS: usize = 64;

impl Workspace {
    /// The precisions under which these outputs would pass and which their errors look like, finest
    /// first. Rounding is spread evenly over the outputs, and has no sign.
    pub(crate) fn likely_precisions(
        &mut self,
        outputs: &[Vec<u8>],
        standard: Standard,
    ) -> Result<Vec<Precision>> {
        let tensors = self.decode(outputs)?;
        let is_f32 = |dtype: DType| dtype == DType::F32;
        let is_telling = standard.precision.is_none()
            && self.ensure_complete(&tensors, outputs).is_ok()
            && tensors
                .iter()
                .all(|out| is_f32(out.dtype()) && out.values().len() >= FEWEST_OUTPUTS)
            && self
                .problem
                .tensors
                .iter()
                .all(|spec| is_f32(spec.dtype) || spec.dtype.is_integer());
        let Some(answers) = self.answers(standard, Depth::Outputs)?.filter(|_| is_telling) else {
            return Ok(Vec::new());
        };
        let Errors { is_even, has_one_sign } = Errors::of(&tensors, &answers);
        // An approximation may lean one way. Past the finest precision, though, so does a wrong count.
        let tried = match (is_even, has_one_sign) {
            (false, _) => 0,
            (true, true) => 1,
            (true, false) => 4,
        };
        let all =
            [Precision::Relative(1e-5), Precision::Relative(1e-4), Precision::F16, Precision::Bf16];
        for (number, lower) in all[..tried].iter().enumerate() {
            let standard = Standard { precision: Some(*lower), ..standard };
            if self.against_answers(&tensors, standard, Depth::Nudged)?.1.is_ok() {
                return Ok(all[number..tried].iter().copied().take(2).collect());
            }
        }
        Ok(Vec::new())
    }
}

struct Errors {
    is_even: bool,
    has_one_sign: bool,
}

impl Errors {
    fn of(tensors: &[Tensor], answers: &[Answer]) -> Self {
        // Each error over its tolerance, whether it is upwards, and whether it is away from zero.
        let errors = || {
            tensors.iter().zip(answers).flat_map(|(tensor, answer)| {
                let known = if let Answer::Near(expected) = answer {
                    Some(expected.elements())
                } else {
                    None
                };
                known.into_iter().flatten().filter(|known| known.1.value.is_finite()).map(
                    |(index, right)| {
                        let error = f64::from(tensor.values()[index]) - right.value;
                        (
                            over_tolerance(error.abs(), right.unit),
                            error > 0.0,
                            error * right.value > 0.0,
                        )
                    },
                )
            })
        };
        // A third of the tolerance is far above f32's own rounding.
        let large = || errors().filter(|error| error.0 > 1.0 / 3.0);
        let (all, count) = (errors().count(), large().count());
        let leans = |part: usize| 50 * part.min(count - part) < count;
        let (upward, outward) = (large().filter(|error| error.1), large().filter(|error| error.2));
        Self {
            is_even: 5 * count > all,
            has_one_sign: leans(upward.count()) || leans(outward.count()),
        }
    }
}
