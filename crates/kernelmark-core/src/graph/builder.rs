//! Building a graph, and the shape rule of each operation.

use super::{
    Activation, Arithmetic, AttentionDims, Broadcast, Graph, MatMulDims, Node, Op, TransposeDims,
    Value,
};
use crate::tensor::{element_count, validate};
use crate::{DType, Error, Result, Role, TensorSpec};

/// Builds a [`Graph`]. The first mistake is kept and returned by [`finish`](Self::finish), so
/// the steps before it need no error handling.
#[derive(Debug)]
pub struct GraphBuilder {
    graph: Graph,
    mistake: Option<Error>,
}

/// The operation and shape that a rule allows, or what it needs instead.
type Ruling = Result<(Op, Vec<usize>), &'static str>;

impl GraphBuilder {
    pub(super) fn new(dtype: DType) -> Self {
        Self { graph: Graph { dtype, tensors: Vec::new(), nodes: Vec::new() }, mistake: None }
    }

    /// Declares a tensor whose contents change from call to call.
    pub fn input(&mut self, name: &str, shape: impl Into<Vec<usize>>) -> Value {
        self.declare(name, shape.into(), Role::Input)
    }

    /// Declares a tensor that is bound once, such as a weight.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Vec<usize>>) -> Value {
        self.declare(name, shape.into(), Role::Parameter)
    }

    /// Declares that the graph updates `out` in place, and returns its contents beforehand.
    pub fn in_place(&mut self, shape: impl Into<Vec<usize>>) -> Value {
        self.declare("out", shape.into(), Role::InOut)
    }

    /// Draws the random contents of a declared tensor from `low` to `high`, not from -1 to 1.
    pub fn range(&mut self, tensor: Value, low: f32, high: f32) {
        match self.graph.nodes.get(tensor.0).map(|node| node.op) {
            Some(Op::Tensor(index)) => self.graph.tensors[index].range = (low, high),
            _ => _ = self.refuse(Error::invalid("range: only an input or a parameter has one")),
        }
    }

    /// Stores one value in another type than the graph's: f16 weights beside f32 inputs, say, or an
    /// intermediate value that is rounded to bf16. The built-in GPU kernels skip such a graph.
    pub fn store_as(&mut self, value: Value, dtype: DType) {
        if value.0 >= self.graph.nodes.len() {
            self.refuse(foreign_value());
            return;
        }
        let node = self.graph.storage(value.0);
        self.graph.nodes[node].dtype = dtype;
        match self.graph.tensor_of(node).filter(|_| !dtype.is_integer()) {
            Some(tensor) => self.graph.tensors[tensor].dtype = dtype,
            None => _ = dtype.ensure_floating().map_err(|error| self.refuse(error.at("store_as"))),
        }
    }

    /// The matrix product. `b` is one matrix, or has the same leading sides as `a`.
    pub fn matmul(&mut self, a: Value, b: Value) -> Value {
        self.matmul_transposed(a, b, false, false)
    }

    /// The matrix product, of operands that may be stored with their last two axes swapped.
    pub fn matmul_transposed(
        &mut self,
        a: Value,
        b: Value,
        transpose_a: bool,
        transpose_b: bool,
    ) -> Value {
        self.apply("matmul", [a, b], |[a, b]| matmul_rule(a, b, transpose_a, transpose_b))
    }

    /// The sum. The smaller operand may lack, or have length 1 in, leading and trailing axes.
    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.arithmetic("add", Arithmetic::Add, a, b)
    }

    /// The product, element by element, broadcast as in [`add`](Self::add).
    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        self.arithmetic("multiply", Arithmetic::Multiply, a, b)
    }

    /// Every element times `factor`.
    pub fn scale(&mut self, x: Value, factor: f32) -> Value {
        self.apply("scale", [x], |[x]| {
            require(factor.is_finite(), "a finite factor")?;
            Ok((Op::Scale(factor), x.to_vec()))
        })
    }

    /// max(x, 0).
    pub fn relu(&mut self, x: Value) -> Value {
        self.activation(x, Activation::Relu)
    }

    /// GELU in its exact form, with erf.
    pub fn gelu(&mut self, x: Value) -> Value {
        self.activation(x, Activation::Gelu)
    }

    /// x / (1 + e⁻ˣ).
    pub fn silu(&mut self, x: Value) -> Value {
        self.activation(x, Activation::Silu)
    }

    /// Any of the activations.
    pub fn activation(&mut self, x: Value, activation: Activation) -> Value {
        self.apply("activation", [x], |[x]| Ok((Op::Activation(activation), x.to_vec())))
    }

    /// Softmax along the last axis.
    pub fn softmax(&mut self, x: Value) -> Value {
        self.apply("softmax", [x], |[x]| Ok((Op::Softmax, x.to_vec())))
    }

    /// Layer normalisation along the last axis, with the population variance.
    pub fn layer_norm(&mut self, x: Value, gamma: Value, beta: Value, eps: f32) -> Value {
        self.apply("layer_norm", [x, gamma, beta], |[x, gamma, beta]| {
            norm_rule(Op::LayerNorm { eps }, eps, x, &[gamma, beta])
        })
    }

    /// Root-mean-square normalisation along the last axis.
    pub fn rms_norm(&mut self, x: Value, gamma: Value, eps: f32) -> Value {
        self.apply("rms_norm", [x, gamma], |[x, gamma]| {
            norm_rule(Op::RmsNorm { eps }, eps, x, &[gamma])
        })
    }

    /// softmax(q·kᵀ/√dim)·v, for a query of `[…, heads, q_len, dim]` and a key and value of
    /// `[…, kv_heads, kv_len, dim]`. Under `causal` the last query sees every key.
    pub fn attention(&mut self, query: Value, key: Value, value: Value, causal: bool) -> Value {
        self.apply("attention", [query, key, value], |[q, k, v]| attention_rule(q, k, v, causal))
    }

    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: impl Into<Vec<usize>>) -> Value {
        let shape = shape.into();
        self.apply(&format!("reshape to {shape:?}"), [x], |[x]| {
            require(element_count(&shape) == element_count(x), "the same number of elements")?;
            Ok((Op::Reshape, shape))
        })
    }

    /// Swaps two axes, counted from 0.
    pub fn transpose(&mut self, x: Value, axis: usize, other: usize) -> Value {
        let (early, late) = (axis.min(other), axis.max(other));
        self.apply("transpose", [x], |[x]| {
            require(early < late && late < x.len(), "two different axes of the tensor")?;
            let dims = TransposeDims {
                first: x[early],
                middle: x[early + 1..late].iter().product(),
                second: x[late],
                inner: x[late + 1..].iter().product(),
            };
            let mut shape = x.to_vec();
            shape.swap(early, late);
            Ok((Op::Transpose(dims), shape))
        })
    }

    /// Ends the graph with `result` as `out`, or returns the first mistake.
    pub fn finish(self, result: Value) -> Result<Graph> {
        let Self { mut graph, mistake } = self;
        mistake.map_or(Ok(()), Err)?;
        graph.dtype.ensure_arithmetic()?;
        let shape = graph.nodes.get(result.0).ok_or_else(foreign_value)?.shape.clone();
        let dtype = graph.dtype_of(result.0);
        match graph.tensors.iter().find(|tensor| tensor.role == Role::InOut) {
            None => graph.tensors.push(TensorSpec::new("out", shape, dtype, Role::Output)),
            Some(out) if (&out.shape, out.dtype) == (&shape, dtype) => {}
            Some(out) if out.shape == shape => {
                let message = format!("a result in {dtype} cannot replace `out` in {}", out.dtype);
                return Err(Error::invalid(message).with_help("store both in one type"));
            }
            Some(out) => {
                let message =
                    format!("the result {shape:?} cannot replace `out` {:?} in place", out.shape);
                return Err(Error::invalid(message));
            }
        }
        validate(&graph.tensors)?;
        graph.nodes = ancestors(graph.nodes, result.0);
        Ok(graph)
    }

    fn declare(&mut self, name: &str, shape: Vec<usize>, role: Role) -> Value {
        let op = Op::Tensor(self.graph.tensors.len());
        self.graph.tensors.push(TensorSpec::new(name, shape.clone(), self.graph.dtype, role));
        self.apply(&format!("tensor `{name}`"), [], |[]| Ok((op, shape)))
    }

    fn arithmetic(&mut self, name: &str, arithmetic: Arithmetic, a: Value, b: Value) -> Value {
        let size =
            |value: Value| self.graph.nodes.get(value.0).map(|n| (n.elements(), n.shape.len()));
        let operands = if size(a) < size(b) { [b, a] } else { [a, b] };
        self.apply(name, operands, |[large, small]| {
            Ok((Op::Arithmetic(arithmetic, broadcast_rule(large, small)?), large.to_vec()))
        })
    }

    fn apply<const N: usize>(
        &mut self,
        name: &str,
        operands: [Value; N],
        rule: impl FnOnce([&[usize]; N]) -> Ruling,
    ) -> Value {
        let nodes = &self.graph.nodes;
        if operands.iter().any(|operand| operand.0 >= nodes.len()) {
            return self.refuse(foreign_value());
        }
        let shapes = operands.map(|operand| nodes[operand.0].shape.as_slice());
        let node = rule(shapes)
            .map_err(|need| {
                Error::invalid(format!("needs {need}, but its operands are {shapes:?}"))
            })
            .and_then(|(op, shape)| {
                element_count(&shape)?;
                let operands = operands.map(|operand| operand.0).into();
                Ok(Node { op, operands, shape, dtype: self.graph.dtype })
            });
        match node {
            Ok(node) => self.graph.nodes.push(node),
            Err(error) => return self.refuse(error.at(name)),
        }
        Value(self.graph.nodes.len() - 1)
    }

    fn refuse(&mut self, error: Error) -> Value {
        self.mistake.get_or_insert(error);
        Value(usize::MAX)
    }
}

fn foreign_value() -> Error {
    Error::invalid("a value belongs to another graph")
}

fn require(holds: bool, need: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(need)
}

/// The nodes that `result` depends on, renumbered, ending with it.
fn ancestors(mut nodes: Vec<Node>, result: usize) -> Vec<Node> {
    let mut needed = vec![false; nodes.len()];
    needed[result] = true;
    for index in (0..=result).rev() {
        if needed[index] {
            nodes[index].operands.iter().for_each(|operand| needed[*operand] = true);
        }
    }
    let kept: Vec<usize> = (0..nodes.len()).filter(|index| needed[*index]).collect();
    for operand in nodes.iter_mut().flat_map(|node| &mut node.operands) {
        *operand = kept.partition_point(|index| index < operand);
    }
    nodes.into_iter().zip(needed).filter_map(|(node, needed)| needed.then_some(node)).collect()
}

fn matmul_rule(a: &[usize], b: &[usize], transpose_a: bool, transpose_b: bool) -> Ruling {
    let oriented =
        |rows: usize, cols: usize, transposed| if transposed { (cols, rows) } else { (rows, cols) };
    let [b_lead @ .., rows, cols] = b else { return Err("a matrix as its second operand") };
    let (k, n) = oriented(*rows, *cols, transpose_b);
    let (a_lead, (m, a_k), shape) = match a {
        [a_k] if !transpose_a => (&[][..], (1, *a_k), vec![n]),
        [lead @ .., rows, cols] => {
            let (m, a_k) = oriented(*rows, *cols, transpose_a);
            (lead, (m, a_k), [lead, &[m, n]].concat())
        }
        _ => return Err("a matrix as its first operand"),
    };
    require(a_k == k, "inner sides of the same length")?;
    let lead: usize = a_lead.iter().product();
    let (batch, m) = if b_lead.is_empty() && !transpose_a {
        (1, lead * m)
    } else {
        require(a_lead == b_lead, "the same leading sides")?;
        (lead, m)
    };
    Ok((Op::MatMul(MatMulDims { batch, m, n, k, transpose_a, transpose_b }), shape))
}

fn broadcast_rule(large: &[usize], small: &[usize]) -> Result<Broadcast, &'static str> {
    let small = &small[small.iter().take_while(|side| **side == 1).count()..];
    let core = &small[..small.len() - small.iter().rev().take_while(|side| **side == 1).count()];
    let need = "shapes that agree, apart from leading or trailing sides of 1";
    let tail = &large[large.len().checked_sub(small.len()).ok_or(need)?..];
    require(tail.starts_with(core), need)?;
    Ok(Broadcast { len: core.iter().product(), repeat: tail[core.len()..].iter().product() })
}

fn norm_rule(op: Op, eps: f32, x: &[usize], weights: &[&[usize]]) -> Ruling {
    require(eps.is_finite() && eps >= 0.0, "an eps of zero or more")?;
    let fits = |weight: &&[usize]| weight.len() == 1 && weight.last() == x.last();
    require(weights.iter().all(fits), "weights as long as one row")?;
    Ok((op, x.to_vec()))
}

fn attention_rule(query: &[usize], key: &[usize], value: &[usize], causal: bool) -> Ruling {
    let (&[ref lead @ .., heads, q_len, dim], &[ref key_lead @ .., kv_heads, kv_len, key_dim]) =
        (query, key)
    else {
        return Err("tensors of [heads, length, dim]");
    };
    require(
        key == value && lead == key_lead && dim == key_dim,
        "one batch, one dim, and as many values as keys",
    )?;
    require(heads.is_multiple_of(kv_heads), "heads to be a multiple of kv_heads")?;
    require(!causal || q_len <= kv_len, "q_len to be at most kv_len when it is causal")?;
    let batch: usize = lead.iter().product();
    let scale = (dim as f64).sqrt().recip() as f32;
    let dims = AttentionDims {
        heads: batch * heads,
        kv_heads: batch * kv_heads,
        q_len,
        kv_len,
        dim,
        causal,
        scale,
    };
    Ok((Op::Attention(dims), query.to_vec()))
}
