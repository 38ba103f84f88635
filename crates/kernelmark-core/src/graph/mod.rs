//! What to compute, as a list of operations in an order that they can run in.
//!
//! Backends run graphs, never pattern names, so a user's own graph runs on every device.
//! [`GraphBuilder`] makes one, and [`Plan`] turns it into the steps that a backend launches.

mod builder;
mod fusion;
mod op;
mod plan;

pub use builder::GraphBuilder;
pub(crate) use op::Op;
pub use op::{Activation, Arithmetic, AttentionDims, Broadcast, MatMulDims, TransposeDims};
pub use plan::{Plan, Slot, Step};

use crate::{DType, Role, TensorSpec};

/// A tensor inside a graph under construction: an input, or an operation's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(usize);

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    /// Earlier nodes.
    pub operands: Vec<usize>,
    pub shape: Vec<usize>,
    /// The type that the value is stored in. A reshaping has its operand's: see [`Graph::dtype_of`].
    pub dtype: DType,
}

impl Node {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn cols(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn rows(&self) -> usize {
        self.elements() / self.cols()
    }
}

/// A computation from named tensors to one result, called `out`.
#[derive(Clone, Debug)]
pub struct Graph {
    dtype: DType,
    tensors: Vec<TensorSpec>,
    /// The last is the result, and every other leads to it.
    pub(crate) nodes: Vec<Node>,
}

impl Graph {
    /// Starts a graph whose values have the type `dtype`, except where
    /// [`store_as`](GraphBuilder::store_as) gives one another.
    pub fn builder(dtype: DType) -> GraphBuilder {
        GraphBuilder::new(dtype)
    }

    /// The type that it computes on. If it [is uniform](Self::is_uniform), every tensor has it.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether every tensor and every intermediate value has the graph's own type.
    pub fn is_uniform(&self) -> bool {
        let of_tensors = self.tensors.iter().map(|tensor| tensor.dtype);
        of_tensors.chain(self.nodes.iter().map(|node| node.dtype)).all(|dtype| dtype == self.dtype)
    }

    pub(crate) fn dtype_of(&self, node: usize) -> DType {
        self.nodes[self.storage(node)].dtype
    }

    /// The inputs and parameters in the order declared, and `out`.
    pub fn tensors(&self) -> &[TensorSpec] {
        &self.tensors
    }

    /// The floating-point operations that the definition calls for.
    pub fn flops(&self) -> u64 {
        self.nodes.iter().map(|node| node.op.flops(node.elements())).sum::<f64>() as u64
    }

    /// Each parameter that is only the second operand of one product, with that product.
    #[doc(hidden)]
    pub fn weights(&self) -> impl Iterator<Item = (usize, MatMulDims)> {
        let readers = self.readers();
        self.nodes.iter().filter_map(move |node| {
            let Op::MatMul(dims) = node.op else { return None };
            let Op::Tensor(tensor) = self.nodes[node.operands[1]].op else { return None };
            let is_fixed = self.tensors[tensor].role == Role::Parameter;
            (is_fixed && readers[node.operands[1]].len() == 1).then_some((tensor, dims))
        })
    }

    pub(crate) fn result(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The node whose storage `node` shares: reshaping moves nothing.
    pub(crate) fn storage(&self, mut node: usize) -> usize {
        while self.nodes[node].op == Op::Reshape {
            node = self.nodes[node].operands[0];
        }
        node
    }

    /// The tensor that `node` is, or is a reshaping of.
    pub(crate) fn tensor_of(&self, node: usize) -> Option<usize> {
        match self.nodes[self.storage(node)].op {
            Op::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// For each node, the nodes that read it, in order, once for each time that they do.
    pub(crate) fn readers(&self) -> Vec<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.operands.iter().for_each(|operand| readers[*operand].push(index));
        }
        readers
    }
}
