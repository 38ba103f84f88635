//! `kernelmark::graph`.

use std::fmt::Debug;

use kernelmark::graph::{
    Activation, Arithmetic, AttentionDims, Broadcast, GraphBuilder, MatMulDims, Plan, Slot, Step,
    TransposeDims, Value,
};
use kernelmark::{DType, Graph, Result, TensorSpec, graph};

use super::AutoTraits;

implements! { GraphBuilder; AutoTraits, Debug }
methods! { GraphBuilder;
    fn input(this: &mut GraphBuilder, name: &str, shape: impl Into<Vec<usize>>) -> Value;
    fn parameter(this: &mut GraphBuilder, name: &str, shape: impl Into<Vec<usize>>) -> Value;
    fn in_place(this: &mut GraphBuilder, shape: impl Into<Vec<usize>>) -> Value;
    fn range(this: &mut GraphBuilder, tensor: Value, low: f32, high: f32);
    fn matmul(this: &mut GraphBuilder, a: Value, b: Value) -> Value;
    fn matmul_transposed(
        this: &mut GraphBuilder, a: Value, b: Value, transpose_a: bool,
        transpose_b: bool
    ) -> Value;
    fn add(this: &mut GraphBuilder, a: Value, b: Value) -> Value;
    fn multiply(this: &mut GraphBuilder, a: Value, b: Value) -> Value;
    fn scale(this: &mut GraphBuilder, x: Value, factor: f32) -> Value;
    fn relu(this: &mut GraphBuilder, x: Value) -> Value;
    fn gelu(this: &mut GraphBuilder, x: Value) -> Value;
    fn silu(this: &mut GraphBuilder, x: Value) -> Value;
    fn activation(this: &mut GraphBuilder, x: Value, activation: Activation) -> Value;
    fn softmax(this: &mut GraphBuilder, x: Value) -> Value;
    fn layer_norm(this: &mut GraphBuilder, x: Value, gamma: Value, beta: Value, eps: f32) -> Value;
    fn rms_norm(this: &mut GraphBuilder, x: Value, gamma: Value, eps: f32) -> Value;
    fn attention(
        this: &mut GraphBuilder, query: Value, key: Value, value: Value,
        causal: bool
    ) -> Value;
    fn reshape(this: &mut GraphBuilder, x: Value, shape: impl Into<Vec<usize>>) -> Value;
    fn transpose(this: &mut GraphBuilder, x: Value, axis: usize, other: usize) -> Value;
    fn finish(this: GraphBuilder, result: Value) -> Result<Graph>;
}

variants! { Activation; Relu, Gelu, GeluTanh, Silu }
implements! { Activation; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }

variants! { Arithmetic; Add, Multiply }
implements! { Arithmetic; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }

fields! { AttentionDims;
    heads: usize, kv_heads: usize, q_len: usize, kv_len: usize, dim: usize, causal: bool, scale: f32
}
implements! { AttentionDims; AutoTraits, Clone, Copy, Debug, PartialEq }
methods! { AttentionDims;
    fn visible_keys(this: &AttentionDims, query: usize) -> usize;
    fn kv_head(this: &AttentionDims, head: usize) -> usize;
}

fields! { Broadcast; len: usize, repeat: usize }
implements! { Broadcast; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }
methods! { Broadcast;
    fn source(this: Broadcast, index: usize) -> usize;
}

fields! { MatMulDims;
    batch: usize, m: usize, n: usize, k: usize, transpose_a: bool, transpose_b: bool
}
implements! { MatMulDims; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }
methods! { MatMulDims;
    fn a_row(this: &MatMulDims, row: usize) -> (usize, usize);
    fn b_column(this: &MatMulDims, batch: usize, col: usize) -> (usize, usize);
}

fields! { TransposeDims; first: usize, middle: usize, second: usize, inner: usize }
implements! { TransposeDims; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }
methods! { TransposeDims;
    fn source(this: &TransposeDims, index: usize) -> usize;
}

fields! { Plan; steps: Vec<Step>, temporaries: Vec<usize> }
implements! { Plan; AutoTraits, Clone, Debug }
methods! { Plan;
    fn fused(graph: &Graph) -> Plan;
    fn unfused(graph: &Graph) -> Plan;
}

variants! { Slot; Tensor(usize), Temporary(usize) }
// A user may match it with no wildcard, so it cannot gain a variant.
const _: fn(Slot) -> usize = |(Slot::Tensor(index) | Slot::Temporary(index))| index;
implements! { Slot; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }

variants! { Step;
    MatMul {
        dims: MatMulDims, a: Slot, b: Slot, bias: Option<Slot>, activation: Option<Activation>,
        residual: Option<Slot>, out: Slot
    },
    Attention { dims: AttentionDims, query: Slot, key: Slot, value: Slot, out: Slot },
    Norm {
        cols: usize, eps: f32, x: Slot, gamma: Slot, beta: Option<Slot>,
        residual: Option<(Slot, Slot)>, out: Slot
    },
    Softmax { cols: usize, x: Slot, out: Slot },
    Activation { activation: Activation, x: Slot, out: Slot },
    Gated { activation: Activation, gate: Slot, x: Slot, out: Slot },
    Arithmetic { arithmetic: Arithmetic, broadcast: Broadcast, a: Slot, b: Slot, out: Slot },
    Scale { factor: f32, x: Slot, out: Slot },
    Axpy { alpha: f32, x: Slot, out: Slot },
    Transpose { dims: TransposeDims, x: Slot, out: Slot }
}
implements! { Step; AutoTraits, Clone, Debug, PartialEq }
methods! { Step;
    fn out(this: &Step) -> Slot;
}

implements! { Value; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }

same!(Graph, graph::Graph);
implements! { Graph; AutoTraits, Clone, Debug }
methods! { Graph;
    fn builder(dtype: DType) -> GraphBuilder;
    fn dtype(this: &Graph) -> DType;
    fn tensors(this: &Graph) -> &[TensorSpec];
    fn flops(this: &Graph) -> u64;
}
