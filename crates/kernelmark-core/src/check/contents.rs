//! The seeded contents that a kernel is checked on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::random::Random;
use crate::reference::long_sums;
use crate::{Problem, Result, Role, Tensor, TensorSpec, parallel};

/// One set of contents for a problem's inputs.
///
/// It is sent to workers that may have been built with an earlier release. Those know every variant
/// but `Family`, and never get that one, because their [`Traits`](crate::arm::Traits) count no rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// The user's contents where given, otherwise plain random ones.
    First,
    /// All the rounds of the input families. An arm that counts none is asked for this itself.
    Large,
    /// A second harsh set, of an arm that counts no rounds.
    Small,
    /// Zeros and powers of two, on which a long sum is exact.
    Countable,
    /// New plain contents, for checking again what is being timed.
    Fresh(u64),
    /// One round of the input families.
    Family(u32),
}

impl Probe {
    /// The probes that come before any timing.
    pub const INITIAL: [Self; 4] = [Self::First, Self::Countable, Self::Large, Self::Small];

    /// The probes of a check that no timing follows. The last catches a kernel that works only once.
    pub const WITHOUT_TIMING: [Self; 5] =
        [Self::First, Self::Countable, Self::Large, Self::Small, Self::Fresh(0)];

    /// What it stands for, to an arm with this many rounds of families.
    pub(crate) fn expand(self, rounds: u32) -> Vec<Self> {
        match self {
            Self::Large if rounds > 0 => (0..rounds).map(Self::Family).collect(),
            Self::Small if rounds > 0 => Vec::new(),
            _ => vec![self],
        }
    }

    pub(crate) fn is_harsh(self) -> bool {
        !matches!(self, Self::First | Self::Fresh(_))
    }

    pub(super) fn number(self) -> u64 {
        match self {
            Self::First => 0,
            Self::Large => 1,
            Self::Small => 2,
            Self::Fresh(round) => 3 + round,
            Self::Family(round) => u64::MAX - 1 - u64::from(round),
            Self::Countable => u64::MAX,
        }
    }

    /// The contents of one tensor, unless the kernel only writes it. A round of the families starts
    /// from the first plain contents.
    pub(super) fn contents(
        self,
        problem: &Problem,
        index: usize,
        seed: u64,
    ) -> Option<Arc<Tensor>> {
        let spec = &problem.tensors[index];
        let probe = if spec.role == Role::Parameter { Self::First } else { self };
        // A graph takes any values, but another operation's may have to be indices or sorted.
        let keeps_given = probe == Self::First || problem.graph().is_none();
        if let Some(given) = problem.given.get(&index).filter(|_| keeps_given) {
            return Some(Arc::clone(given));
        }
        (spec.role != Role::Output).then_some(())?;
        if probe == Self::Countable && !spec.dtype.is_integer() {
            let random = Random::new(seed, &[probe.number(), index as u64]);
            return long_sums::contents(problem, index, random).ok().map(Arc::new);
        }
        let probe = if matches!(probe, Self::Family(_)) { Self::First } else { probe };
        probe.random(spec, index, seed).ok().map(Arc::new)
    }

    pub(super) fn random(self, spec: &TensorSpec, index: usize, seed: u64) -> Result<Tensor> {
        let mut random = Random::new(seed, &[self.number(), index as u64]);
        if let Some([low, high]) = integer_span(spec).map(|span| span.map(i128::from)) {
            let count = (high - low) as u128 + 1;
            let draw = |_| (low + ((u128::from(random.next_u64()) * count) >> 64) as i128) as i64;
            return Tensor::of_integers(
                spec.shape.clone(),
                spec.dtype,
                (0..spec.elements()).map(draw).collect(),
            );
        }
        let (low, high) = spec.range;
        let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        let mut values = vec![0.0; spec.elements()];
        parallel::fill(&mut values, 3.0, |start, values| {
            let mut random = random.after(start as u64);
            values.fill_with(|| middle + reach * random.signed());
        });
        if spec.dtype.has_blocks() {
            vary_scales(&mut values, middle, &mut random.after(spec.elements() as u64));
        }
        Ok(Tensor::new(spec.shape.clone(), values)?.into_dtype(spec.dtype))
    }
}

/// Draws each stretch of 16, 32 and 256 values towards `middle` by a factor of its own. Uniform values
/// would give all blocks nearly one scale, and a kernel that takes the wrong block's would pass.
fn vary_scales(values: &mut [f32], middle: f32, random: &mut Random) {
    for stretch in [16, 32, 256] {
        for values in values.chunks_mut(stretch) {
            let factor = 0.7 + 0.3 * random.signed();
            values.iter_mut().for_each(|value| *value = middle + factor * (*value - middle));
        }
    }
}

/// The least and the greatest element of a tensor, if it is of an integer type.
pub(super) fn integer_span(spec: &TensorSpec) -> Option<[i64; 2]> {
    let ((least, most), (low, high)) = (spec.dtype.integer_range()?, spec.range);
    let [low, high] = [low.ceil(), high.floor()].map(|end| (end as i64).clamp(least, most));
    Some([low, high.max(low)])
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::First => "the first inputs",
            Self::Large | Self::Small | Self::Family(_) => "harsh inputs",
            Self::Countable => "inputs whose sums are exact",
            Self::Fresh(_) => "new inputs, after earlier calls",
        })
    }
}
