//! The unfused graph, on one set of contents.

use std::collections::HashMap;

use super::partial::cost_ns;
use super::{Contents, Estimates, Operand, Rounding, attention, elementwise, matmul, rows};
use crate::Precision;
use crate::graph::{Graph, Op};

pub(crate) struct Evaluator<'a> {
    pub(super) graph: &'a Graph,
    contents: &'a Contents,
    /// By node.
    pub(super) roundings: Vec<Rounding>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        graph: &'a Graph,
        contents: &'a Contents,
        precision: Option<Precision>,
        is_harsh: bool,
    ) -> Self {
        let rounding = |node| Rounding::in_graph(graph.dtype_of(node), precision, is_harsh);
        Self { graph, contents, roundings: (0..graph.nodes.len()).map(rounding).collect() }
    }

    pub(super) fn given(&self, node: usize) -> Option<Operand<'_>> {
        let contents = self.contents[self.graph.tensor_of(node)?].as_ref()?;
        Some(Operand::Given(contents.values(), &self.roundings[node]))
    }

    /// The result, in the rows that `demand` lists for each node, unless its products would cost
    /// more than `allowance_ns`.
    pub(super) fn evaluate(
        &self,
        demand: &[Vec<usize>],
        mut allowance_ns: f64,
    ) -> Option<Estimates> {
        let mut results: Vec<Estimates> = Vec::new();
        for (index, (node, rows)) in self.graph.nodes.iter().zip(demand).enumerate() {
            let mut out = Estimates::default();
            if self.given(index).is_none() || index == self.graph.result() {
                let operand =
                    |node: &usize| self.given(*node).unwrap_or(Operand::Computed(&results[*node]));
                let operands: Vec<Operand> =
                    node.operands.iter().map(operand).chain(self.given(index)).collect();
                let groups = groups_of_equal_rows(node.op, operands[0], rows);
                allowance_ns -= cost_ns(node.op) * (groups.len() * node.cols()) as f64;
                (allowance_ns >= 0.0).then_some(())?;
                out = Estimates::new(node.elements());
                self.apply(index, &operands, rows, &groups, &mut out);
            }
            results.push(out);
        }
        results.pop()
    }

    fn apply(
        &self,
        index: usize,
        operands: &[Operand],
        rows: &[usize],
        groups: &[Vec<usize>],
        out: &mut Estimates,
    ) {
        let node = &self.graph.nodes[index];
        let (x, cols, rounding) = (operands[0], node.cols(), &self.roundings[index]);
        let indices = rows.iter().flat_map(|row| row * cols..(row + 1) * cols);
        let mut store = |index, estimate| out.set(index, rounding.store(estimate));
        match node.op {
            // A move into another type rounds like any other operation.
            Op::Transpose(dims) if node.dtype != self.graph.dtype_of(node.operands[0]) => {
                indices.for_each(|i| store(i, x.get(dims.source(i))))
            }
            Op::Tensor(_) | Op::Reshape => indices.for_each(|i| out.set(i, x.get(i))),
            Op::Transpose(dims) => indices.for_each(|i| out.set(i, x.get(dims.source(i)))),
            Op::Scale(_) | Op::Activation(_) | Op::Arithmetic(..) => {
                indices.for_each(|i| {
                    store(i, elementwise::apply(node.op, i, |operand, i| operands[operand].get(i)))
                });
            }
            Op::MatMul(dims) => matmul::rows(dims, x, operands[1], rounding, groups, store),
            Op::Attention(dims) => attention::rows(dims, operands, rounding, groups, store),
            Op::Softmax => rows::each(x, cols, rows, store, |row| rows::softmax(row, rounding)),
            Op::LayerNorm { eps } | Op::RmsNorm { eps } => {
                rows::each(x, cols, rows, store, |row| {
                    rows::norm(row, operands[1], operands.get(2).copied(), eps, rounding)
                });
            }
        }
    }
}

/// For a product or attention, `rows` in groups that share a matrix or a head and have equal rows of
/// the first operand. A group costs as much as one row, so inputs whose rows repeat let the whole
/// output of a large case be compared.
fn groups_of_equal_rows(op: Op, x: Operand, rows: &[usize]) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for &row in rows {
        let (matrix, (start, step), len) = match op {
            Op::MatMul(dims) => (row / dims.m, dims.a_row(row), dims.k),
            Op::Attention(dims) => (row / dims.q_len, (row * dims.dim, 1), dims.dim),
            _ => break,
        };
        let same = |other: usize| {
            let (other, _) =
                if let Op::MatMul(dims) = op { dims.a_row(other) } else { (other * len, 1) };
            (0..len).all(|at| x.get(start + at * step) == x.get(other + at * step))
        };
        // Rows that differ nearly always differ in these elements.
        let key = [0, len / 2, len - 1].map(|at| x.get(start + at * step).value.to_bits());
        let place = places.entry((matrix, key)).or_insert(groups.len());
        match groups.get_mut(*place).filter(|group| same(group[0])) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    groups
}
