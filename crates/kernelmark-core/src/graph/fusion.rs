//! The fusion rules. Each looks back from a node, and absorbs only values that nothing else reads.

use super::plan::{Places, Slot, Step};
use super::{Arithmetic, AttentionDims, Graph, MatMulDims, Op};

pub(super) struct Fuser<'a> {
    graph: &'a Graph,
    readers: Vec<Vec<usize>>,
    absorbed: Vec<bool>,
}

/// A matrix product with its operands, and the transposes that it does in passing.
struct Product {
    dims: MatMulDims,
    operands: [usize; 2],
    transposes: Vec<usize>,
}

impl<'a> Fuser<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, readers: graph.readers(), absorbed: vec![false; graph.nodes.len()] }
    }

    pub fn is_absorbed(&self, node: usize) -> bool {
        self.absorbed[node]
    }

    pub fn fuse(&mut self, node: usize, places: &mut Places) -> Option<Step> {
        let rules =
            [Self::attention, Self::matmul_epilogue, Self::gated_activation, Self::residual_norm];
        rules.iter().find_map(|rule| rule(self, node, places))
    }

    /// `out += x`, or when fusing, `out += alpha·x`.
    pub fn update_in_place(
        &mut self,
        result: usize,
        fuse: bool,
        places: &mut Places,
    ) -> Option<Step> {
        let is_out = |node| self.graph.tensor_of(node) == Some(places.out);
        let mut orders = self.either_order(result, Arithmetic::Add);
        let (_, mut x) = orders.find(|(out, x)| is_out(*out) && !is_out(*x))?;
        let mut alpha = 1.0;
        if let Some(Op::Scale(factor)) = self.private_op(x).filter(|_| fuse)
            && !is_out(self.operand(x))
        {
            self.absorb([x]);
            (alpha, x) = (factor, self.operand(x));
        }
        self.absorb([result]);
        Some(Step::Axpy { alpha, x: places.slot(x), out: Slot::Tensor(places.out) })
    }

    /// softmax(scale·q·kᵀ)·v, written out as its parts.
    fn attention(&mut self, node: usize, places: &mut Places) -> Option<Step> {
        let mix = self.product(node)?;
        let [weights, value] = mix.operands;
        self.private_op(weights).filter(|op| *op == Op::Softmax)?;
        let (mut scores, mut scale, mut parts) = (self.operand(weights), 1.0, vec![weights]);
        if let Some(Op::Scale(factor)) = self.private_op(scores) {
            parts.push(scores);
            (scores, scale) = (self.operand(scores), factor);
        }
        self.private_op(scores)?;
        let Product { dims, operands: [query, key], transposes } = self.product(scores)?;
        let expected = MatMulDims { n: dims.k, k: dims.n, transpose_b: false, ..dims };
        if dims.transpose_a || !dims.transpose_b || mix.dims != expected || scale <= 0.0 {
            return None;
        }
        self.absorb(parts.into_iter().chain([scores]).chain(transposes).chain(mix.transposes));
        let MatMulDims { batch: heads, m: q_len, n: kv_len, k: dim, .. } = dims;
        let dims =
            AttentionDims { heads, kv_heads: heads, q_len, kv_len, dim, causal: false, scale };
        let [query, key, value, out] = [query, key, value, node].map(|node| places.slot(node));
        Some(Step::Attention { dims, query, key, value, out })
    }

    /// activation(a·b + bias) + residual, with any of the three left out.
    fn matmul_epilogue(&mut self, node: usize, places: &mut Places) -> Option<Step> {
        let with_residual =
            self.either_order(node, Arithmetic::Add).map(|(head, rest)| (head, Some(rest)));
        let mut candidates = with_residual.chain([(node, None)]);
        let (product, parts, bias, activation, residual) =
            candidates.find_map(|(mut head, residual)| {
                let (mut parts, mut bias, mut activation) = (vec![head], None, None);
                if let Op::Activation(function) = self.graph.nodes[head].op {
                    (head, activation) = (self.operand(head), Some(function));
                    parts.push(head);
                }
                let sum = &self.graph.nodes[head];
                if let Op::Arithmetic(Arithmetic::Add, broadcast) = sum.op
                    && (broadcast.len, broadcast.repeat) == (sum.cols(), 1)
                {
                    (head, bias) = (sum.operands[0], Some(sum.operands[1]));
                    parts.push(head);
                }
                let product = self.product(head).filter(|product| product.dims.n == sum.cols())?;
                let is_private =
                    parts.iter().all(|part| *part == node || self.private_op(*part).is_some());
                is_private.then_some((product, parts, bias, activation, residual))
            })?;
        self.absorb(parts.into_iter().chain(product.transposes));
        let [a, b] = product.operands.map(|node| places.slot(node));
        let [bias, residual] = [bias, residual].map(|node| node.map(|node| places.slot(node)));
        Some(Step::MatMul {
            dims: product.dims,
            a,
            b,
            bias,
            activation,
            residual,
            out: places.slot(node),
        })
    }

    /// activation(gate) ⊙ x.
    fn gated_activation(&mut self, node: usize, places: &mut Places) -> Option<Step> {
        let (activation, activated, x) =
            self.either_order(node, Arithmetic::Multiply).find_map(|(activated, x)| match self
                .private_op(activated)
            {
                Some(Op::Activation(activation)) => Some((activation, activated, x)),
                _ => None,
            })?;
        self.absorb([activated]);
        let [gate, x, out] = [self.operand(activated), x, node].map(|node| places.slot(node));
        Some(Step::Gated { activation, gate, x, out })
    }

    /// norm(x + addend). The sum is stored too, so later steps may read it, but no earlier one.
    fn residual_norm(&mut self, node: usize, places: &mut Places) -> Option<Step> {
        let (Op::LayerNorm { eps } | Op::RmsNorm { eps }) = self.graph.nodes[node].op else {
            return None;
        };
        let operands = &self.graph.nodes[node].operands;
        let (sum, readers) = (operands[0], &self.readers[operands[0]]);
        let (x, addend) = self.either_order(sum, Arithmetic::Add).next()?;
        if readers[0] != node || readers[1..].contains(&node) {
            return None;
        }
        self.absorb([sum]);
        let beta = operands.get(2).map(|beta| places.slot(*beta));
        let [x, addend, sum, gamma, out] =
            [x, addend, sum, operands[1], node].map(|node| places.slot(node));
        let cols = self.graph.nodes[node].cols();
        Some(Step::Norm { cols, eps, x, gamma, beta, residual: Some((addend, sum)), out })
    }

    fn product(&self, node: usize) -> Option<Product> {
        let Op::MatMul(mut dims) = self.graph.nodes[node].op else { return None };
        let mut operands = [self.operand(node), self.graph.nodes[node].operands[1]];
        let mut transposes = Vec::new();
        let sides =
            [(&mut dims.transpose_a, dims.m * dims.k), (&mut dims.transpose_b, dims.k * dims.n)];
        for (operand, (transposed, matrix)) in operands.iter_mut().zip(sides) {
            if let Some(Op::Transpose(swap)) = self.private_op(*operand)
                && (swap.middle, swap.inner, swap.first * swap.second) == (1, 1, matrix)
                && self.graph.nodes[*operand].cols() == swap.first
            {
                transposes.push(*operand);
                (*operand, *transposed) = (self.operand(*operand), !*transposed);
            }
        }
        Some(Product { dims, operands, transposes })
    }

    /// The operands of `node` in both orders, if it is `arithmetic` with no broadcasting.
    fn either_order(
        &self,
        node: usize,
        arithmetic: Arithmetic,
    ) -> impl Iterator<Item = (usize, usize)> + use<> {
        let node = &self.graph.nodes[node];
        let is_match = matches!(node.op, Op::Arithmetic(found, b) if found == arithmetic && b.len == node.elements());
        let operands = is_match.then(|| (node.operands[0], node.operands[1]));
        operands.into_iter().flat_map(|(a, b)| [(a, b), (b, a)])
    }

    /// The operation of a node that has one reader only.
    fn private_op(&self, node: usize) -> Option<Op> {
        (self.readers[node].len() == 1).then_some(self.graph.nodes[node].op)
    }

    fn operand(&self, node: usize) -> usize {
        self.graph.nodes[node].operands[0]
    }

    fn absorb(&mut self, nodes: impl IntoIterator<Item = usize>) {
        nodes.into_iter().for_each(|node| self.absorbed[node] = true);
    }
}
