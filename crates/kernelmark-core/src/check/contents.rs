//! The seeded contents that a kernel is checked on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::graph::{Activation, Op};
use crate::random::Random;
use crate::reference::long_sums;
use crate::{DType, Problem, Result, Role, Tensor, TensorSpec};

/// One set of contents for a problem's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    /// The user's contents where given, otherwise plain random ones.
    First,
    /// Harsh: logits past 89, a mean far from zero.
    Large,
    /// Harsh: logits below -89, rows so small that eps matters.
    Small,
    /// Harsh: zeros and powers of two, on which a long sum is exact.
    Countable,
    /// New plain contents, for checking again what is being timed.
    Fresh(u64),
}

impl Probe {
    /// The probes that come before any timing.
    pub const INITIAL: [Self; 4] = [Self::First, Self::Large, Self::Small, Self::Countable];

    /// The probes of a check that no timing follows. The last catches a kernel that works only once.
    pub const WITHOUT_TIMING: [Self; 5] =
        [Self::First, Self::Large, Self::Small, Self::Countable, Self::Fresh(0)];

    pub(crate) fn is_harsh(self) -> bool {
        matches!(self, Self::Large | Self::Small | Self::Countable)
    }

    pub(super) fn number(self) -> u64 {
        match self {
            Self::First => 0,
            Self::Large => 1,
            Self::Small => 2,
            Self::Fresh(round) => 3 + round,
            Self::Countable => u64::MAX,
        }
    }

    /// Whether the problem has any contents of this sort.
    pub(super) fn applies_to(self, problem: &Problem) -> bool {
        match self {
            Self::First | Self::Fresh(_) => true,
            Self::Large | Self::Small => {
                (0..problem.tensors.len()).any(|tensor| hazard(problem, tensor).is_some())
            }
            Self::Countable => long_sums::applies_to(problem),
        }
    }

    /// The contents of one tensor, unless the kernel only writes it.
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
        let hazard = hazard(problem, index).filter(|_| probe.is_harsh());
        probe.random(spec, index, seed, hazard).ok().map(Arc::new)
    }

    pub(super) fn random(
        self,
        spec: &TensorSpec,
        index: usize,
        seed: u64,
        hazard: Option<Hazard>,
    ) -> Result<Tensor> {
        let mut random = Random::new(seed, &[self.number(), index as u64]);
        let (low, high) = spec.range;
        if let Some((least, most)) = spec.dtype.integer_range() {
            let [low, high] =
                [low.ceil(), high.floor()].map(|end| i128::from((end as i64).clamp(least, most)));
            let count = (high - low).max(0) as u128 + 1;
            let draw = |_| (low + ((u128::from(random.next_u64()) * count) >> 64) as i128) as i64;
            return Tensor::of_integers(
                spec.shape.clone(),
                spec.dtype,
                (0..spec.elements()).map(draw).collect(),
            );
        }
        let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        let mut values: Vec<f32> =
            (0..spec.elements()).map(|_| middle + reach * random.signed()).collect();
        if let Some(hazard) = hazard {
            values
                .iter_mut()
                .for_each(|value| *value = hazard.value(self == Self::Large, spec, &mut random));
        }
        Ok(Tensor::new(spec.shape.clone(), values)?.into_dtype(spec.dtype))
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::First => "the first inputs",
            Self::Large => "harsh inputs, very large",
            Self::Small => "harsh inputs, very small",
            Self::Countable => "inputs whose sums are exact",
            Self::Fresh(_) => "new inputs, after earlier calls",
        })
    }
}

/// The way in which an operation that reads an input is easy to get nearly right.
#[derive(Clone, Copy)]
pub(super) enum Hazard {
    Logits,
    Queries,
    Mean,
    Magnitude,
    Saturation,
}

fn hazard(problem: &Problem, tensor: usize) -> Option<Hazard> {
    let graph = problem.graph().filter(|_| problem.tensors[tensor].role != Role::Parameter)?;
    let mut readers = graph
        .nodes
        .iter()
        .filter(|node| node.operands.first().is_some_and(|x| graph.tensor_of(*x) == Some(tensor)));
    readers.find_map(|node| match node.op {
        Op::Softmax => Some(Hazard::Logits),
        Op::Attention(_) => Some(Hazard::Queries),
        Op::LayerNorm { .. } => Some(Hazard::Mean),
        Op::RmsNorm { .. } => Some(Hazard::Magnitude),
        Op::Activation(activation) if activation != Activation::Relu => Some(Hazard::Saturation),
        _ => None,
    })
}

impl Hazard {
    fn value(self, is_large: bool, spec: &TensorSpec, random: &mut Random) -> f32 {
        // Narrow types cannot hold a small spread around a mean of 1,000, nor f16 its square.
        let far: f32 = if spec.dtype == DType::F32 { 1000.0 } else { 30.0 };
        let signed = random.signed();
        match (self, is_large) {
            // The low half vanishes outright. Terms that were merely tiny would be swallowed by
            // an honest running sum, and a wide row would be accused for it.
            (Self::Logits, _) => {
                2.0 * signed + if is_large { 100.0 } else { -100.0 }
                    - if random.coin() { 120.0 } else { 0.0 }
            }
            (Self::Queries, true) => 300.0 * signed,
            // Once an honest running sum is so large that it rounds away the spread, its errors
            // all lean one way. A very wide row therefore gets a nearer mean.
            (Self::Mean, true) => {
                far.min(4e6 / spec.shape.last().map_or(1.0, |cols| *cols as f32)) + signed
            }
            (Self::Magnitude, true) => far * signed,
            (Self::Saturation, true) => 100.0 * signed,
            (_, false) => 0.002 * signed,
        }
    }
}
