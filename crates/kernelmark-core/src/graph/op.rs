//! The closed set of operations, with their sizes resolved.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Tensor(usize),
    MatMul(MatMulDims),
    Arithmetic(Arithmetic, Broadcast),
    Scale(f32),
    Activation(Activation),
    Softmax,
    LayerNorm { eps: f32 },
    RmsNorm { eps: f32 },
    Attention(AttentionDims),
    Reshape,
    Transpose(TransposeDims),
}

impl Op {
    /// A transcendental function counts as one operation, so the count is a floor for any kernel.
    pub fn flops(&self, elements: usize) -> f64 {
        let per_element = match self {
            Self::Tensor(_) | Self::Reshape | Self::Transpose(_) => 0.0,
            Self::MatMul(dims) => 2.0 * dims.k as f64,
            Self::Arithmetic(..) | Self::Scale(_) | Self::Activation(Activation::Relu) => 1.0,
            Self::Activation(Activation::Silu) | Self::RmsNorm { .. } => 4.0,
            Self::Activation(Activation::Gelu) | Self::Softmax => 5.0,
            Self::Activation(Activation::GeluTanh) => 8.0,
            Self::LayerNorm { .. } => 7.0,
            Self::Attention(dims) => {
                let last = dims.q_len - 1;
                2.0 * (dims.visible_keys(0) + dims.visible_keys(last)) as f64
            }
        };
        per_element * elements as f64
    }
}

/// A function applied to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// max(x, 0).
    Relu,
    /// GELU in its exact form, with erf.
    Gelu,
    /// GELU in its tanh form.
    GeluTanh,
    /// x / (1 + e⁻ˣ).
    Silu,
}

/// An operation on two tensors, element by element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// The sum.
    Add,
    /// The product.
    Multiply,
}

/// How a smaller second operand lines up with the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Broadcast {
    /// Elements in the second operand.
    pub len: usize,
    /// How many neighbouring elements of the first operand share one of the second.
    pub repeat: usize,
}

impl Broadcast {
    /// The element of the second operand that meets element `index` of the first.
    pub fn source(self, index: usize) -> usize {
        // Most operands are as large as the result, and division is slow.
        if self.repeat == 1 && index < self.len { index } else { index / self.repeat % self.len }
    }
}

/// `batch` products of an m×k matrix and a k×n matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatMulDims {
    /// How many products, each with its own two operands.
    pub batch: usize,
    /// Rows of the result.
    pub m: usize,
    /// Columns of the result.
    pub n: usize,
    /// Terms in each sum.
    pub k: usize,
    /// The first operand is stored as k×m.
    pub transpose_a: bool,
    /// The second operand is stored as n×k.
    pub transpose_b: bool,
}

impl MatMulDims {
    /// Where row `row` of the first operand starts, counting rows through the whole batch, and
    /// the distance between its elements.
    pub fn a_row(&self, row: usize) -> (usize, usize) {
        if self.transpose_a {
            (row / self.m * self.m * self.k + row % self.m, self.m)
        } else {
            (row * self.k, 1)
        }
    }

    /// Where column `col` of the second operand of product `batch` starts, and the distance
    /// between its elements.
    pub fn b_column(&self, batch: usize, col: usize) -> (usize, usize) {
        let start = batch * self.k * self.n;
        if self.transpose_b { (start + col * self.k, 1) } else { (start + col, self.n) }
    }
}

/// softmax(scale·q·kᵀ)·v for each head. A batch is folded into the heads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttentionDims {
    /// Query heads.
    pub heads: usize,
    /// Key and value heads. Consecutive query heads share one.
    pub kv_heads: usize,
    /// Queries per head.
    pub q_len: usize,
    /// Keys per head.
    pub kv_len: usize,
    /// Elements in a query, key or value.
    pub dim: usize,
    /// Each query sees one key fewer than the next, and the last sees them all.
    pub causal: bool,
    /// The factor on the scores.
    pub scale: f32,
}

impl AttentionDims {
    /// How many keys, from the first, query number `query` of a head sees.
    pub fn visible_keys(&self, query: usize) -> usize {
        if self.causal { self.kv_len - (self.q_len - 1 - query) } else { self.kv_len }
    }

    /// The key and value head of query head `head`.
    pub fn kv_head(&self, head: usize) -> usize {
        head / (self.heads / self.kv_heads)
    }
}

/// A swap of two axes: `[outer, first, middle, second, inner]` becomes
/// `[outer, second, middle, first, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransposeDims {
    /// The earlier of the swapped sides.
    pub first: usize,
    /// The product of the sides between the two.
    pub middle: usize,
    /// The later of the swapped sides.
    pub second: usize,
    /// The product of the sides after them: runs of this length stay together.
    pub inner: usize,
}

impl TransposeDims {
    /// The element of the operand that becomes element `index` of the result.
    pub fn source(&self, index: usize) -> usize {
        let (rest, inner) = (index / self.inner, index % self.inner);
        let (rest, first) = (rest / self.first, rest % self.first);
        let (rest, middle) = (rest / self.middle, rest % self.middle);
        let (outer, second) = (rest / self.second, rest % self.second);
        (((outer * self.first + first) * self.middle + middle) * self.second + second) * self.inner
            + inner
    }
}
