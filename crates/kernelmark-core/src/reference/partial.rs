//! As much of a large answer as a time budget allows: some whole rows, an element of every row
//! and column, and for a plain product the sum of every row and column.

use super::{Estimate, Evaluator, Expected, Operand, U, elementwise, matmul};
use crate::graph::{MatMulDims, Op};
use crate::random::Random;
use crate::record::CheckKind;

/// The sum of the `len` outputs from `start`, `step` apart.
pub(crate) struct Checksum {
    pub start: usize,
    pub step: usize,
    pub len: usize,
    pub sum: Estimate,
}

/// The first two rows, the last two and some between are checked whatever the budget.
const FEWEST_ROWS: usize = 8;

/// A rough time for one element. It is a constant so that the same check runs on every machine.
fn cost_ns(op: Op) -> f64 {
    match op {
        Op::Tensor(_) | Op::Reshape => 0.0,
        Op::MatMul(dims) => 0.6 * dims.k as f64,
        Op::Attention(_) => op.flops(1),
        _ => 15.0,
    }
}

impl Evaluator<'_> {
    pub(super) fn expected(&self, budget_ns: f64, random: &mut Random) -> Expected {
        let result = &self.graph.nodes[self.graph.result()];
        let (row_count, cols) = (result.rows(), result.cols());
        let cost: f64 =
            self.graph.nodes.iter().map(|node| cost_ns(node.op) * node.elements() as f64).sum();
        let affordable = ((budget_ns / cost * row_count as f64) as usize).max(FEWEST_ROWS);
        let is_full = affordable >= row_count;
        let rows = if is_full {
            (0..row_count).collect()
        } else {
            choose_rows(row_count, affordable.min(256), random)
        };
        let estimates = self.evaluate(&self.demand(&rows));
        let mut expected = Expected::of_rows(CheckKind::Full, cols, rows, estimates);
        if !is_full {
            expected.scattered = self.scattered(&expected.rows, random).unwrap_or_default();
            expected.checksums = self.checksums().unwrap_or_default();
            expected.kind = if expected.checksums.is_empty() {
                CheckKind::Sampled
            } else {
                CheckKind::Checksum
            };
        }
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
        Some(indices.into_iter().map(|index| (index, self.element(result, index))).collect())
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

    fn element(&self, node: usize, index: usize) -> Estimate {
        let (op, operands) = (self.graph.nodes[node].op, &self.graph.nodes[node].operands);
        match (self.given(node), self.plain_product(node)) {
            (Some(given), _) => given.get(index),
            (_, Some((dims, a, b))) => self.rounding.store(matmul::element(dims, a, b, index)),
            _ => self.rounding.store(elementwise::apply(op, index, |operand, i| {
                self.element(operands[operand], i)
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
        let relative = U * (k as f64).sqrt() + self.rounding.stored + self.rounding.read;
        let estimate = |(sum, squares): (f64, f64), len: usize| Estimate {
            value: sum,
            unit: relative * (2.0 * squares.sqrt() + sum.abs()) + self.rounding.floor * len as f64,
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
            let start = batch * m * n;
            for (row, sums) in a.dot_each(&b.total()).into_iter().enumerate() {
                checksums.push(Checksum {
                    start: start + row * n,
                    step: 1,
                    len: n,
                    sum: estimate(sums, n),
                });
            }
            for (col, sums) in b.dot_each(&a.total()).into_iter().enumerate() {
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

fn choose_rows(row_count: usize, wanted: usize, random: &mut Random) -> Vec<usize> {
    let edges = [0, 1, row_count - 2, row_count - 1];
    let mut rows: Vec<usize> =
        (edges.len()..wanted).map(|_| random.below(row_count)).chain(edges).collect();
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
    /// Visits `(line, term, value)` in the order of memory.
    fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let (rows, cols) =
            if self.is_by_term { (self.k, self.count) } else { (self.count, self.k) };
        for row in 0..rows {
            for col in 0..cols {
                let value = self.values.get(self.start + row * cols + col).value;
                if self.is_by_term { visit(col, row, value) } else { visit(row, col, value) }
            }
        }
    }

    /// For each term, the sum over the lines and the sum of squares.
    fn total(&self) -> Vec<(f64, f64)> {
        let mut totals = vec![(0.0, 0.0); self.k];
        self.for_each(|_, term, value| {
            totals[term].0 += value;
            totals[term].1 += value * value;
        });
        totals
    }

    /// Each line's dot product with `totals`, and that of their squares.
    fn dot_each(&self, totals: &[(f64, f64)]) -> Vec<(f64, f64)> {
        let mut dots = vec![(0.0, 0.0); self.count];
        self.for_each(|line, term, value| {
            dots[line].0 += value * totals[term].0;
            dots[line].1 += value * value * totals[term].1;
        });
        dots
    }
}
