//! As much of a large answer as a time budget allows: some whole rows, an element of every row
//! and column, and for a plain product the sum of every row and column.

use std::cell::RefCell;

use super::matmul::Columns;
use super::{Estimate, Evaluator, Expected, Operand, elementwise, matmul, parallel};
use crate::graph::{Graph, MatMulDims, Op};
use crate::random::Random;
use crate::record::CheckKind;

/// The sum of the `len` outputs from `start`, `step` apart.
pub(crate) struct Checksum {
    pub start: usize,
    pub step: usize,
    pub len: usize,
    pub sum: Estimate,
}

/// How much of a graph's result is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Coverage {
    /// As much as this many nanoseconds allow, with the single elements and the checksums.
    Within(f64),
    /// Rows alone, among them a run of this many neighbours.
    Rows { budget_ns: f64, run: usize },
    /// All of it, on inputs whose rows repeat. Only a graph that gains little from that falls short.
    Whole,
}

/// The first two rows, the last two and some between are checked whatever the budget.
const FEWEST_ROWS: usize = 8;
/// What [`Coverage::Whole`] may spend. It is about 20 s of one core, well inside the usual timeout.
const MOST_FOR_WHOLE_NS: f64 = 5e10;

/// A rough time for one element. It is a constant so that the same check runs on every machine.
pub(super) fn cost_ns(op: Op) -> f64 {
    match op {
        Op::Tensor(_) | Op::Reshape => 0.0,
        Op::MatMul(dims) => 0.6 * dims.k as f64,
        Op::Attention(_) => op.flops(1),
        _ => 15.0,
    }
}

impl Coverage {
    /// The first check is the thorough one.
    pub const FIRST_NS: f64 = 1e9;

    /// A rough time for all of a graph's result.
    pub fn cost_of_all_ns(graph: &Graph) -> f64 {
        graph.nodes.iter().map(|node| cost_ns(node.op) * node.elements() as f64).sum()
    }
}

impl Evaluator<'_> {
    pub fn expected(&self, coverage: Coverage, random: &mut Random) -> Expected {
        let result = &self.graph.nodes[self.graph.result()];
        let (row_count, cols) = (result.rows(), result.cols());
        let (budget_ns, run, allowance_ns) = match coverage {
            Coverage::Within(budget_ns) => (budget_ns, 0, f64::INFINITY),
            Coverage::Rows { budget_ns, run } => (budget_ns, run, f64::INFINITY),
            Coverage::Whole => (f64::INFINITY, 0, MOST_FOR_WHOLE_NS),
        };
        let share = budget_ns / Coverage::cost_of_all_ns(self.graph);
        let affordable = ((share * row_count as f64) as usize).max(FEWEST_ROWS);
        let is_full = affordable.max(run) >= row_count;
        let rows = if is_full {
            (0..row_count).collect()
        } else {
            choose_rows(row_count, affordable.min(256), run, random)
        };
        let Some(estimates) = self.evaluate(&self.demand(&rows), allowance_ns) else {
            return self.expected(Coverage::Within(Coverage::FIRST_NS), random);
        };
        let mut expected = Expected::of_rows(CheckKind::Full, cols, rows, estimates);
        expected.may_overflow = self.roundings.iter().any(|rounding| rounding.largest < 1e30);
        if !is_full && matches!(coverage, Coverage::Within(_)) {
            expected.scattered = self.scattered(&expected.rows, random).unwrap_or_default();
            expected.checksums = self.checksums().unwrap_or_default();
        }
        expected.kind = match (is_full, expected.checksums.is_empty()) {
            (true, _) => CheckKind::Full,
            (false, true) => CheckKind::Sampled,
            (false, false) => CheckKind::Checksum,
        };
        expected
    }

    /// For each node, the rows that these rows of the result depend on.
    fn demand(&self, result_rows: &[usize]) -> Vec<Vec<usize>> {
        let nodes = &self.graph.nodes;
        let mut needed: Vec<Vec<bool>> =
            nodes.iter().map(|node| vec![false; node.rows()]).collect();
        result_rows.iter().for_each(|row| needed[self.graph.result()][*row] = true);
        let mut demand = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            let rows: Vec<usize> = (0..node.rows()).filter(|row| needed[index][*row]).collect();
            let elements =
                || rows.iter().flat_map(|row| row * node.cols()..(row + 1) * node.cols());
            for (position, &operand) in node.operands.iter().enumerate() {
                let (needed, cols) = (&mut needed[operand], nodes[operand].cols());
                match (position, node.op) {
                    _ if self.given(operand).is_some() => {}
                    _ if rows.len() == node.rows() => needed.fill(true),
                    (1.., _) | (_, Op::MatMul(MatMulDims { transpose_a: true, .. }))
                        if !is_aligned(node.op, node.shape == nodes[operand].shape) =>
                    {
                        needed.fill(true)
                    }
                    (_, Op::Reshape) => {
                        elements().for_each(|element| needed[element / cols] = true)
                    }
                    (_, Op::Transpose(dims)) => {
                        elements().for_each(|element| needed[dims.source(element) / cols] = true)
                    }
                    _ => rows.iter().for_each(|row| needed[*row] = true),
                }
            }
            demand[index] = rows;
        }
        demand
    }

    /// The side edges and one more element of each row and column, outside `rows`, if single
    /// elements can be had cheaply.
    fn scattered(&self, rows: &[usize], random: &mut Random) -> Option<Vec<(usize, Estimate)>> {
        let result = self.graph.result();
        let (row_count, cols) = (self.graph.nodes[result].rows(), self.graph.nodes[result].cols());
        self.is_pointwise(result).then_some(())?;
        let mut indices: Vec<usize> =
            (0..cols).map(|col| random.below(row_count) * cols + col).collect();
        for row in 0..row_count {
            indices.extend([0, cols - 1, random.below(cols)].map(|col| row * cols + col));
        }
        indices.retain(|index| rows.binary_search(&(index / cols)).is_err());
        // By column, because the second operand's columns are the slow thing to read.
        indices.sort_unstable_by_key(|index| (index % cols, *index));
        indices.dedup();
        let of_some = |indices: &&[usize]| -> Vec<_> {
            let columns: Vec<_> = self.graph.nodes.iter().map(|_| RefCell::default()).collect();
            indices.iter().map(|index| (*index, self.element(result, *index, &columns))).collect()
        };
        let share = indices.len() as f64 / (row_count * cols) as f64;
        let tasks: Vec<_> = indices.chunks(512).collect();
        Some(parallel::map(&tasks, share * Coverage::cost_of_all_ns(self.graph), of_some).concat())
    }

    fn is_pointwise(&self, node: usize) -> bool {
        let operands = &self.graph.nodes[node].operands;
        match self.graph.nodes[node].op {
            Op::MatMul(_) => operands.iter().all(|operand| self.given(*operand).is_some()),
            Op::Scale(_) | Op::Activation(_) | Op::Arithmetic(..) => {
                // Recursion would compute a shared value once for each path to it.
                let is_private = |operand: usize| self.graph.readers()[operand].len() == 1;
                operands
                    .iter()
                    .all(|o| self.given(*o).is_some() || (is_private(*o) && self.is_pointwise(*o)))
            }
            _ => false,
        }
    }

    /// `columns` are by node.
    fn element(&self, node: usize, index: usize, columns: &[RefCell<Columns>]) -> Estimate {
        let (op, operands) = (self.graph.nodes[node].op, &self.graph.nodes[node].operands);
        let rounding = &self.roundings[node];
        match (self.given(node), self.plain_product(node)) {
            (Some(given), _) => given.get(index),
            (_, Some((dims, a, b))) => {
                let columns = &mut columns[node].borrow_mut();
                rounding.store(matmul::element(dims, [a, b], rounding, index, columns))
            }
            _ => rounding.store(elementwise::apply(op, index, |operand, i| {
                self.element(operands[operand], i, columns)
            })),
        }
    }

    fn plain_product(&self, node: usize) -> Option<(MatMulDims, Operand<'_>, Operand<'_>)> {
        let node = &self.graph.nodes[node];
        let Op::MatMul(dims) = node.op else { return None };
        Some((dims, self.given(node.operands[0])?, self.given(node.operands[1])?))
    }

    /// A row of a·b adds up to that row of a times the row sums of b, and a column likewise.
    fn checksums(&self) -> Option<Vec<Checksum>> {
        let (dims, a, b) = self.plain_product(self.graph.result())?;
        let MatMulDims { m, n, k, .. } = dims;
        let rounding = &self.roundings[self.graph.result()];
        // A rounded activation errs alike in a whole row of outputs, which the rule below leaves out.
        (!rounding.has_int8_blocks).then_some(())?;
        let relative = rounding.of_random_sum(k) + rounding.stored + rounding.read;
        let estimate = |(sum, squares): (f64, f64), len: usize| Estimate {
            value: sum,
            unit: relative * (2.0 * squares.sqrt() + sum.abs()) + rounding.floor * len as f64,
        };
        let mut checksums = Vec::new();
        for batch in 0..dims.batch {
            let a = Lines {
                values: a,
                start: batch * m * k,
                count: m,
                k,
                is_by_term: dims.transpose_a,
            };
            let b = Lines {
                values: b,
                start: batch * k * n,
                count: n,
                k,
                is_by_term: !dims.transpose_b,
            };
            let (start, cost_ns) = (batch * m * n, 2.0 * ((m + n) * k) as f64);
            let totals = parallel::map(&[&a, &b], cost_ns, |lines| lines.total());
            let pairs = [(&a, &totals[1]), (&b, &totals[0])];
            let dots = parallel::map(&pairs, cost_ns, |(lines, totals)| lines.dot_each(totals));
            for (row, sums) in dots[0].iter().copied().enumerate() {
                checksums.push(Checksum {
                    start: start + row * n,
                    step: 1,
                    len: n,
                    sum: estimate(sums, n),
                });
            }
            for (col, sums) in dots[1].iter().copied().enumerate() {
                checksums.push(Checksum {
                    start: start + col,
                    step: n,
                    len: m,
                    sum: estimate(sums, m),
                });
            }
        }
        Some(checksums)
    }
}

/// Whether each row of the result reads only the same row of a later operand.
fn is_aligned(op: Op, same_shape: bool) -> bool {
    matches!(op, Op::Arithmetic(..)) && same_shape
}

fn choose_rows(row_count: usize, wanted: usize, run: usize, random: &mut Random) -> Vec<usize> {
    let edges = [0, 1, row_count - 2, row_count - 1];
    let mut rows: Vec<usize> =
        (edges.len() + run..wanted).map(|_| random.below(row_count)).chain(edges).collect();
    let start = random.below(row_count - run);
    rows.extend(start..start + run);
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// The rows of a first operand or the columns of a second: `count` lines of `k` terms.
struct Lines<'a> {
    values: Operand<'a>,
    start: usize,
    count: usize,
    k: usize,
    /// Stored as k×count.
    is_by_term: bool,
}

impl Lines<'_> {
    /// Visits each stored row with its number: a term's values, or else a line's.
    fn for_each_row(&self, mut visit: impl FnMut(usize, &[f64])) {
        let (rows, cols) =
            if self.is_by_term { (self.k, self.count) } else { (self.count, self.k) };
        let (mut values, mut units) = (vec![0.0; cols], vec![0.0; cols]);
        for row in 0..rows {
            self.values.gather(self.start + row * cols, 1, &mut values, &mut units);
            visit(row, &values);
        }
    }

    /// For each term, the sum over the lines and the sum of squares.
    fn total(&self) -> Vec<(f64, f64)> {
        self.weigh(&vec![(1.0, 1.0); self.count], self.is_by_term, self.k)
    }

    /// Each line's dot product with `totals`, and that of their squares.
    fn dot_each(&self, totals: &[(f64, f64)]) -> Vec<(f64, f64)> {
        self.weigh(totals, !self.is_by_term, self.count)
    }

    /// `count` weighted sums of the values and of their squares, along the stored rows or down them.
    fn weigh(&self, weights: &[(f64, f64)], is_along_rows: bool, count: usize) -> Vec<(f64, f64)> {
        let add = |sum: (f64, f64), value: f64, weight: (f64, f64)| {
            (sum.0 + value * weight.0, sum.1 + value * value * weight.1)
        };
        let mut sums = vec![(0.0, 0.0); count];
        self.for_each_row(|row, values| {
            if is_along_rows {
                let terms = values.iter().zip(weights);
                sums[row] =
                    terms.fold((0.0, 0.0), |sum, (value, weight)| add(sum, *value, *weight));
            } else {
                for (sum, value) in sums.iter_mut().zip(values) {
                    *sum = add(*sum, *value, weights[row]);
                }
            }
        });
        sums
    }
}
