//! What an honest kernel is allowed on harsh inputs, when the operation's insides are unknown.
//!
//! Harsh inputs look for gross faults, and plain ones for small losses of precision. So here the
//! benefit of every doubt goes to the kernel.

use serde::{Deserialize, Serialize};

use super::{Output, root_mean_square, sample, typical_size};
use crate::Precision;
use crate::reference::{U, largest_value};

/// What is special about one harsh set of inputs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Harshness {
    /// How many times larger than plain inputs they are. Below 1, they are the plain ones scaled.
    pub magnitude: f64,
    /// Whether their ties are exact in any arithmetic, so that the reference's winner must win.
    pub has_exact_ties: bool,
    /// A sum of more terms than this may round the same way at each step.
    pub unbiased_terms: f64,
    /// How often one index may occur, and so add to one output.
    pub repeats: f64,
}

impl Harshness {
    /// Inputs with nothing special but their size.
    pub const fn of_magnitude(magnitude: f64) -> Self {
        Self { magnitude, has_exact_ties: false, unbiased_terms: 0.0, repeats: 1.0 }
    }
}

/// The reference's outputs on plain inputs, in brief.
pub(crate) struct Baseline(Vec<Plain>);

struct Plain {
    typical: f64,
    /// False if some values are infinite, NaN, or as large as the type allows.
    is_finite: bool,
    /// Whether some values are far larger than the rest, as those of a mask are.
    has_giants: bool,
    sample: Vec<f64>,
}

impl Baseline {
    pub fn new(outputs: &[Output]) -> Self {
        let plain = |Output { values, .. }: &Output| {
            let typical = typical_size(values);
            Plain {
                typical,
                is_finite: values.iter().all(|value| value.abs() < 1e37),
                has_giants: typical < root_mean_square(values),
                sample: sample(values).collect(),
            }
        };
        Self(outputs.iter().map(plain).collect())
    }

    /// Whether harsh inputs with these `outputs` prove anything. A reference that overflows anywhere
    /// may be wrong elsewhere too, as where it divides by that infinity.
    pub(super) fn admits(&self, outputs: &[Output], precision: Option<Precision>) -> bool {
        let mut reals = self.0.iter().zip(outputs).filter(|(_, output)| output.integers.is_none());
        reals.all(|(plain, output)| {
            let largest = largest_value(output.dtype, precision);
            !plain.is_finite || output.values.iter().all(|value| value.abs() <= largest)
        })
    }

    pub(super) fn sample(&self, index: usize) -> &[f64] {
        &self.0[index].sample
    }

    pub(super) fn is_proportional(&self, index: usize, values: &[f64]) -> bool {
        self.0[index].is_proportional_to(values)
    }

    /// The size of the values that may cancel inside the operation, and a unit for every element.
    /// On tiny inputs, `constant` may be a bound on those values.
    pub(super) fn sizes(
        &self,
        index: usize,
        output: &Output,
        harshness: Harshness,
        constant: Option<f64>,
    ) -> (f64, f64) {
        let (plain, values) = (&self.0[index], &output.values[..]);
        let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        // A sliding sum or a transform spreads the rounding error of one large value over many.
        let spread = if plain.has_giants || !plain.is_finite { 0.0 } else { largest / 4.0 };
        let own = typical_size(values).max(spread);
        if harshness.magnitude < 1.0 && plain.is_proportional_to(values) {
            return (own, 0.0);
        }
        // An absolute error that passes on plain inputs passes here, as that of exp(x) - 1 near zero.
        // And large inputs may cancel where no nudge shows it, as the maximum does in a log-softmax.
        (
            own.max(plain.typical.min(constant.unwrap_or(f64::INFINITY))),
            U / 4.0 * harshness.magnitude * plain.typical,
        )
    }
}

impl Plain {
    /// An operation whose outputs scale with its inputs holds no constant that could swamp tiny ones.
    fn is_proportional_to(&self, values: &[f64]) -> bool {
        let values: Vec<f64> = sample(values).collect();
        let (size, plain_size) = (root_mean_square(&values), root_mean_square(&self.sample));
        let agrees =
            |(value, plain): (&f64, &f64)| (value / size - plain / plain_size).abs() < 1e-5;
        // The factor is a power of two, which tells a single output from a coincidence.
        let power = (size / plain_size).log2();
        (power - power.round()).abs() < 1e-5 && values.iter().zip(&self.sample).all(agrees)
    }
}
