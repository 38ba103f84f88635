//! The right answer in f64, and how far from it an honest kernel may land.
//!
//! Every value travels with its *unit*: the size of the rounding error that f32 arithmetic
//! makes in reaching it. Each operation adds its own and passes on its operands'.

mod attention;
mod elementwise;
mod erf;
mod function;
mod kernel;
pub(crate) mod long_sums;
mod matmul;
mod partial;
mod rows;

use std::sync::Arc;

use crate::graph::{Graph, Op};
use crate::problem::Definition;
use crate::random::Random;
use crate::record::CheckKind;
use crate::{DType, Error, Precision, Problem, Result, Role, Tensor};

pub(crate) use partial::Checksum;

/// The roundoff of the f32 accumulator.
const U: f64 = 1.0 / (1 << 24) as f64;

/// A result is right within this many units. Honest kernels stay under 2, or reach 13 with one
/// running sum over a very wide softmax; f16 inputs to an f32 matmul start at 44.
pub(crate) const TOLERANCE: f64 = 24.0;

/// One rounding has a hard bound, so it needs none of the slack that a sum of many does: it is
/// allowed three times over, not [`TOLERANCE`] times.
const ONE_ROUNDING: f64 = 3.0 / TOLERANCE;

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
    /// A tensor's contents, with the relative unit of reading them at reduced precision.
    Given(&'a [f32], f64),
    Computed(&'a Estimates),
}

impl Operand<'_> {
    fn get(self, index: usize) -> Estimate {
        match self {
            Self::Given(values, relative) => {
                let value = f64::from(values[index]);
                Estimate { value, unit: if relative == 0.0 { 0.0 } else { relative * value.abs() } }
            }
            Self::Computed(estimates) => estimates.get(index),
        }
    }
}

/// What narrow storage and a declared precision add to the units.
#[derive(Clone, Copy)]
struct Rounding {
    read: f64,
    stored: f64,
    floor: f64,
}

impl Rounding {
    fn new(dtype: DType, precision: Option<Precision>) -> Self {
        let read = precision.map_or(0.0, Precision::roundoff) * ONE_ROUNDING;
        let stored = if dtype == DType::F32 { 0.0 } else { dtype.roundoff() * ONE_ROUNDING };
        // Devices flush f32 subnormals to zero. Those of f16 are common, and spaced 2⁻²⁴ apart.
        let has_half = dtype == DType::F16 || precision == Some(Precision::F16);
        let floor = if has_half { U * ONE_ROUNDING } else { f32::MIN_POSITIVE.into() };
        Self { read, stored: stored.max(read), floor }
    }

    fn store(self, Estimate { value, unit }: Estimate) -> Estimate {
        Estimate { value, unit: unit + self.stored * value.abs() + self.floor }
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
}

/// What one output should be.
pub(crate) enum Answer {
    Near(Expected),
    /// For each element of an integer type, the least and the greatest value that is right. Those
    /// between them are right only if there are few, as for a count and not for an index.
    Whole(Vec<[i64; 2]>),
}

impl Answer {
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
}

#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// For a graph, which is otherwise evaluated in part.
    pub budget_ns: f64,
    /// For a reference kernel: whether to run it again on nudged inputs, which can only widen the
    /// tolerance.
    pub measures_sensitivity: bool,
}

/// The answer for each output on these `contents`, or none if the problem has no reference.
pub(crate) fn answers(
    problem: &Problem,
    contents: &[Option<Arc<Tensor>>],
    precision: Option<Precision>,
    effort: Effort,
    random: &mut Random,
) -> Result<Vec<Answer>> {
    let rounding = Rounding::new(problem.dtype(), precision);
    let expected = match &problem.definition {
        Definition::Graph(graph) => {
            Evaluator { graph, contents, rounding }.expected(effort.budget_ns, random)
        }
        Definition::Function(reference) => Expected::of_all(function::evaluate(
            problem,
            reference.as_ref(),
            contents,
            rounding,
            random,
        )),
        Definition::Kernel { run, .. } => {
            let nudges = effort.measures_sensitivity.then_some(random);
            return kernel::of_kernel(problem, run.as_ref(), contents, precision, nudges);
        }
        Definition::Unknown => return Ok(kernel::of_file(problem, precision)),
    };
    Ok(vec![Answer::Near(expected)])
}

impl Expected {
    fn of_all(estimates: Estimates) -> Self {
        Self::of_rows(CheckKind::Full, estimates.values.len(), vec![0], estimates)
    }

    fn of_rows(kind: CheckKind, cols: usize, rows: Vec<usize>, estimates: Estimates) -> Self {
        Self { kind, cols, rows, estimates, scattered: Vec::new(), checksums: Vec::new() }
    }

    /// Every element whose value is known, once, with its index.
    pub fn elements(&self) -> impl Iterator<Item = (usize, Estimate)> {
        let indices = self.rows.iter().flat_map(|row| row * self.cols..(row + 1) * self.cols);
        indices
            .map(|index| (index, self.estimates.get(index)))
            .chain(self.scattered.iter().copied())
    }
}

/// The most host memory that computing the answer takes.
pub(crate) fn memory_needed(problem: &Problem) -> f64 {
    const PER_ESTIMATE: f64 = 12.0;
    match &problem.definition {
        Definition::Graph(graph) => {
            let computed = graph.nodes.iter().filter(|node| !matches!(node.op, Op::Tensor(_)));
            computed.map(|node| PER_ESTIMATE * node.elements() as f64).sum()
        }
        Definition::Function(_) | Definition::Kernel { .. } => {
            let per_element = |role: Role| if role.is_written() { 3.0 * PER_ESTIMATE } else { 8.0 };
            problem
                .tensors
                .iter()
                .map(|tensor| per_element(tensor.role) * tensor.elements() as f64)
                .sum()
        }
        Definition::Unknown => 0.0,
    }
}

/// The unfused graph, on one set of contents.
struct Evaluator<'a> {
    graph: &'a Graph,
    contents: &'a [Option<Arc<Tensor>>],
    rounding: Rounding,
}

impl Evaluator<'_> {
    fn given(&self, node: usize) -> Option<Operand<'_>> {
        let contents = self.contents[self.graph.tensor_of(node)?].as_ref()?;
        Some(Operand::Given(contents.values(), self.rounding.read))
    }

    /// The result, in the rows that `demand` lists for each node.
    fn evaluate(&self, demand: &[Vec<usize>]) -> Estimates {
        let mut results: Vec<Estimates> = Vec::new();
        for (index, (node, rows)) in self.graph.nodes.iter().zip(demand).enumerate() {
            let mut out = Estimates::default();
            if self.given(index).is_none() || index == self.graph.result() {
                out = Estimates::new(node.elements());
                let operand =
                    |node: &usize| self.given(*node).unwrap_or(Operand::Computed(&results[*node]));
                let operands: Vec<Operand> =
                    node.operands.iter().map(operand).chain(self.given(index)).collect();
                self.apply(index, &operands, rows, &mut out);
            }
            results.push(out);
        }
        results.pop().unwrap_or_default()
    }

    fn apply(&self, index: usize, operands: &[Operand], rows: &[usize], out: &mut Estimates) {
        let node = &self.graph.nodes[index];
        let (x, cols, rounding) = (operands[0], node.cols(), self.rounding);
        let indices = rows.iter().flat_map(|row| row * cols..(row + 1) * cols);
        let mut store = |index, estimate| out.set(index, rounding.store(estimate));
        match node.op {
            Op::Tensor(_) | Op::Reshape => indices.for_each(|i| out.set(i, x.get(i))),
            Op::Transpose(dims) => indices.for_each(|i| out.set(i, x.get(dims.source(i)))),
            Op::Scale(_) | Op::Activation(_) | Op::Arithmetic(..) => {
                indices.for_each(|i| {
                    store(i, elementwise::apply(node.op, i, |operand, i| operands[operand].get(i)))
                });
            }
            Op::MatMul(dims) => matmul::rows(dims, x, operands[1], rows, store),
            Op::Attention(dims) => attention::rows(dims, operands, rounding, rows, store),
            Op::Softmax => rows::each(x, cols, rows, store, rows::softmax),
            Op::LayerNorm { eps } | Op::RmsNorm { eps } => {
                rows::each(x, cols, rows, store, |row| {
                    rows::norm(row, operands[1], operands.get(2).copied(), eps)
                });
            }
        }
    }
}
