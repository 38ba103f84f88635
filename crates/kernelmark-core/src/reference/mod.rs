//! The right answer in f64, and how far from it an honest kernel may land.
//!
//! Every value travels with its *unit*: the size of the rounding error that f32 arithmetic
//! makes in reaching it. Each operation adds its own and passes on its operands'.

mod attention;
pub(crate) mod black_box;
mod elementwise;
mod erf;
mod evaluator;
mod int8;
pub(crate) mod long_sums;
mod matmul;
mod partial;
mod rounding;
mod rows;

use std::sync::Arc;

use crate::graph::Op;
use crate::problem::Definition;
use crate::record::CheckKind;
use crate::{Error, Problem, Result, Role, Tensor, parallel};

pub(crate) use evaluator::Evaluator;
pub(crate) use partial::{Checksum, Coverage};
use rounding::Rounding;
pub(crate) use rounding::largest_value;

/// The roundoff of the f32 accumulator.
const U: f64 = 1.0 / (1 << 24) as f64;

/// A result is right within this many units. Honest kernels stay under 2, or reach 13 with one
/// running sum over a very wide softmax; f16 inputs to an f32 matmul start at 44.
pub(crate) const TOLERANCE: f64 = 24.0;

/// One rounding has a hard bound, so it needs none of the slack that a sum of many does: it is
/// allowed three times over, not [`TOLERANCE`] times.
const ONE_ROUNDING: f64 = 3.0 / TOLERANCE;

/// What each of a problem's tensors holds before a call. A tensor that is only written has nothing.
pub(crate) type Contents = [Option<Arc<Tensor>>];

/// A right value and its unit of error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Estimate {
    pub value: f64,
    pub unit: f64,
}

/// The estimates of one tensor. Rows that nobody asked for stay zero, and cost no memory.
#[derive(Default)]
struct Estimates {
    values: Vec<f64>,
    units: Vec<f32>,
}

impl Estimates {
    const BYTES_EACH: usize = 12;

    fn new(len: usize) -> Self {
        Self { values: vec![0.0; len], units: vec![0.0; len] }
    }

    fn get(&self, index: usize) -> Estimate {
        Estimate { value: self.values[index], unit: self.units[index].into() }
    }

    fn set(&mut self, index: usize, estimate: Estimate) {
        (self.values[index], self.units[index]) = (estimate.value, estimate.unit as f32);
    }
}

#[derive(Clone, Copy)]
enum Operand<'a> {
    /// A tensor's contents, which a kernel may read at reduced precision.
    Given(&'a [f32], &'a Rounding),
    Computed(&'a Estimates),
}

impl Operand<'_> {
    fn get(self, index: usize) -> Estimate {
        match self {
            Self::Given(values, rounding) => rounding.read(values[index].into()),
            Self::Computed(estimates) => estimates.get(index),
        }
    }

    /// Whether every unit is zero.
    fn is_exact(self) -> bool {
        matches!(self, Self::Given(_, rounding) if rounding.read == 0.0)
    }

    /// Copies out the elements from `start` on, `step` apart. An [exact](Self::is_exact) operand
    /// leaves `units` as they are.
    fn gather(self, start: usize, step: usize, values: &mut [f64], units: &mut [f64]) {
        match self {
            // This loop is the cost of a product with one row, so it must vectorise.
            Self::Given(given, _) if step == 1 && self.is_exact() => {
                values.iter_mut().zip(&given[start..]).for_each(|(to, from)| *to = (*from).into());
            }
            _ => {
                for (place, (value, unit)) in values.iter_mut().zip(units).enumerate() {
                    Estimate { value: *value, unit: *unit } = self.get(start + place * step);
                }
            }
        }
    }
}

/// What is known of the right answer.
pub(crate) struct Expected {
    pub kind: CheckKind,
    cols: usize,
    /// The rows that `estimates` holds, rising.
    rows: Vec<usize>,
    estimates: Estimates,
    /// Single elements outside those rows.
    scattered: Vec<(usize, Estimate)>,
    pub checksums: Vec<Checksum>,
    /// Whether an honest kernel may overflow in an element that is not known.
    pub may_overflow: bool,
}

/// What one output should be.
pub(crate) enum Answer {
    Near(Expected),
    /// For each element of an integer type, the least and the greatest value that is right. Those
    /// between them are right only if there are few, as for a count and not for an index.
    Whole(Vec<[i64; 2]>),
}

impl Answer {
    /// The span of an integer about which the inputs prove nothing.
    pub const ANY_INTEGER: [i64; 2] = [i64::MIN, i64::MAX];

    /// Refuses a reference that is undefined so often that it would pass anything.
    pub fn ensure_defined(&self, name: &str) -> Result<()> {
        let Self::Near(Expected { estimates: Estimates { values, .. }, .. }) = self else {
            return Ok(());
        };
        let (undefined, total) =
            (values.iter().filter(|value| value.is_nan()).count(), values.len());
        (4 * undefined <= total).then_some(()).ok_or_else(|| {
            Error::failed(format!("the right answer is NaN in {undefined} of the {total} elements of `{name}`, so nothing can be checked against it"))
                .with_help("give the inputs a `range` on which the operation is defined")
        })
    }

    pub fn kind(&self) -> CheckKind {
        match self {
            Self::Near(expected) => expected.kind,
            Self::Whole(_) => CheckKind::Full,
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Near(expected) => Estimates::BYTES_EACH * expected.rows.len() * expected.cols,
            Self::Whole(spans) => size_of_val(&spans[..]),
        }
    }
}

impl Expected {
    fn of_all(estimates: Estimates) -> Self {
        Self::of_rows(CheckKind::Full, estimates.values.len(), vec![0], estimates)
    }

    fn of_rows(kind: CheckKind, cols: usize, rows: Vec<usize>, estimates: Estimates) -> Self {
        let (scattered, checksums) = (Vec::new(), Vec::new());
        Self { kind, cols, rows, estimates, scattered, checksums, may_overflow: false }
    }

    /// Every element whose value is known, once, with its index.
    pub fn elements(&self) -> impl Iterator<Item = (usize, Estimate)> + Clone {
        let indices = self.rows.iter().flat_map(|row| row * self.cols..(row + 1) * self.cols);
        indices
            .map(|index| (index, self.estimates.get(index)))
            .chain(self.scattered.iter().copied())
    }
}

/// The most host memory that computing an answer takes, while the first one is kept.
pub(crate) fn memory_needed(problem: &Problem) -> f64 {
    const PER_ESTIMATE: f64 = Estimates::BYTES_EACH as f64;
    match &problem.definition {
        Definition::Graph(graph) => {
            let computed = graph.nodes.iter().filter(|node| !matches!(node.op, Op::Tensor(_)));
            computed.map(|node| PER_ESTIMATE * node.elements() as f64).sum()
        }
        Definition::Function(_) | Definition::Kernel { .. } => {
            let per_element = |role: Role| if role.is_written() { 6.0 * PER_ESTIMATE } else { 8.0 };
            problem
                .tensors
                .iter()
                .map(|tensor| per_element(tensor.role) * tensor.elements() as f64)
                .sum()
        }
        Definition::Unknown => 0.0,
    }
}
