//! A graph as the launches that a backend makes, with every value given a place.

use super::fusion::Fuser;
use super::{
    Activation, Arithmetic, AttentionDims, Broadcast, Graph, MatMulDims, Op, TransposeDims,
};
use crate::Role;

/// Where a value lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// One of [`Graph::tensors`].
    Tensor(usize),
    /// One of [`Plan::temporaries`].
    Temporary(usize),
}

/// One launch. No step writes a slot that it also reads, except [`Step::Axpy`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Step {
    /// `out = activation(a·b + bias) + residual`, where `bias` is one row.
    MatMul {
        dims: MatMulDims,
        a: Slot,
        b: Slot,
        bias: Option<Slot>,
        activation: Option<Activation>,
        residual: Option<Slot>,
        out: Slot,
    },
    /// `out = softmax(scale·query·keyᵀ)·value`.
    Attention { dims: AttentionDims, query: Slot, key: Slot, value: Slot, out: Slot },
    /// `out = norm(x)` along rows of `cols`: a layer norm if there is a `beta`, otherwise an RMS
    /// norm. With a `residual` of `(addend, sum)`, `sum = x + addend` and `out = norm(sum)`.
    Norm {
        cols: usize,
        eps: f32,
        x: Slot,
        gamma: Slot,
        beta: Option<Slot>,
        residual: Option<(Slot, Slot)>,
        out: Slot,
    },
    /// `out = softmax(x)` along rows of `cols`.
    Softmax { cols: usize, x: Slot, out: Slot },
    /// `out = activation(x)`.
    Activation { activation: Activation, x: Slot, out: Slot },
    /// `out = activation(gate) ⊙ x`.
    Gated { activation: Activation, gate: Slot, x: Slot, out: Slot },
    /// `out = a + b` or `a ⊙ b`, with `b` broadcast.
    Arithmetic { arithmetic: Arithmetic, broadcast: Broadcast, a: Slot, b: Slot, out: Slot },
    /// `out = factor·x`.
    Scale { factor: f32, x: Slot, out: Slot },
    /// `out += alpha·x`.
    Axpy { alpha: f32, x: Slot, out: Slot },
    /// `out` is `x` with two axes swapped.
    Transpose { dims: TransposeDims, x: Slot, out: Slot },
}

impl Step {
    /// Where the step's result goes.
    pub fn out(&self) -> Slot {
        match *self {
            Self::MatMul { out, .. }
            | Self::Attention { out, .. }
            | Self::Norm { out, .. }
            | Self::Softmax { out, .. }
            | Self::Activation { out, .. }
            | Self::Gated { out, .. }
            | Self::Arithmetic { out, .. }
            | Self::Scale { out, .. }
            | Self::Axpy { out, .. }
            | Self::Transpose { out, .. } => out,
        }
    }
}

/// The steps that compute a graph, in order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The launches.
    pub steps: Vec<Step>,
    /// The element count of each intermediate value, which the backend allocates beforehand.
    pub temporaries: Vec<usize>,
}

impl Plan {
    /// As few steps as the fusion rules allow.
    pub fn fused(graph: &Graph) -> Self {
        Self::new(graph, true)
    }

    /// One step for each operation.
    pub fn unfused(graph: &Graph) -> Self {
        Self::new(graph, false)
    }

    fn new(graph: &Graph, fuse: bool) -> Self {
        let mut places = Places::new(graph);
        let mut fuser = Fuser::new(graph);
        let mut steps = Vec::new();
        let result = graph.storage(graph.result());
        if let Some(step) = fuser.update_in_place(result, fuse, &mut places) {
            steps.push(step);
        } else if graph.tensors[places.out].role == Role::InOut || graph.tensor_of(result).is_some()
        {
            // The last step may still be reading `out`, or there is no step: copy the result over.
            let (x, out) = (places.slot(result), Slot::Tensor(places.out));
            steps.extend((x != out).then_some(Step::Scale { factor: 1.0, x, out }));
        } else {
            places.slots[result] = Some(Slot::Tensor(places.out));
        }
        // Backwards, so that each rule sees the longest chain that ends at a node.
        for node in (0..graph.nodes.len()).rev() {
            if !fuser.is_absorbed(node) {
                let fused = if fuse { fuser.fuse(node, &mut places) } else { None };
                steps.extend(fused.or_else(|| places.plain_step(node)));
            }
        }
        steps.reverse();
        Self { steps, temporaries: places.temporaries }
    }
}

/// Gives each node a slot the first time that a step mentions it.
pub(super) struct Places<'a> {
    graph: &'a Graph,
    pub out: usize,
    slots: Vec<Option<Slot>>,
    temporaries: Vec<usize>,
}

impl<'a> Places<'a> {
    fn new(graph: &'a Graph) -> Self {
        let out = graph.tensors.iter().position(|tensor| tensor.role.is_written());
        let slots = (0..graph.nodes.len()).map(|node| graph.tensor_of(node).map(Slot::Tensor));
        Self {
            graph,
            out: out.expect("a finished graph has `out`"),
            slots: slots.collect(),
            temporaries: Vec::new(),
        }
    }

    pub fn slot(&mut self, node: usize) -> Slot {
        let node = self.graph.storage(node);
        *self.slots[node].get_or_insert_with(|| {
            self.temporaries.push(self.graph.nodes[node].elements());
            Slot::Temporary(self.temporaries.len() - 1)
        })
    }

    /// The step for one node alone, unless the node needs no work.
    pub fn plain_step(&mut self, index: usize) -> Option<Step> {
        let node = &self.graph.nodes[index];
        let operands: Vec<Slot> = node.operands.iter().map(|operand| self.slot(*operand)).collect();
        let (x, cols, out) = (*operands.first()?, node.cols(), self.slot(index));
        Some(match node.op {
            Op::Tensor(_) | Op::Reshape => return None,
            Op::MatMul(dims) => Step::MatMul {
                dims,
                a: x,
                b: operands[1],
                bias: None,
                activation: None,
                residual: None,
                out,
            },
            Op::Attention(dims) => {
                Step::Attention { dims, query: x, key: operands[1], value: operands[2], out }
            }
            Op::LayerNorm { eps } | Op::RmsNorm { eps } => {
                let (gamma, beta) = (operands[1], operands.get(2).copied());
                Step::Norm { cols, eps, x, gamma, beta, residual: None, out }
            }
            Op::Softmax => Step::Softmax { cols, x, out },
            Op::Activation(activation) => Step::Activation { activation, x, out },
            Op::Arithmetic(arithmetic, broadcast) => {
                Step::Arithmetic { arithmetic, broadcast, a: x, b: operands[1], out }
            }
            Op::Scale(factor) => Step::Scale { factor, x, out },
            Op::Transpose(dims) => Step::Transpose { dims, x, out },
        })
    }
}
