//! Each built-in pattern: its keys, its graph and its shapes in the default suite.

use super::Case;
use crate::graph::{Activation, GraphBuilder, Value};
use crate::suggest::unknown;
use crate::{Error, Result, Tier};

/// What a key takes, with its default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A size with no default.
    Size,
    /// A size that is 1 unless given.
    Count,
    /// A size that follows another key unless given.
    SameAs(&'static str),
    /// 0 or 1, and 0 unless given.
    Flag,
    Number(f64),
    /// A format for weights, and the case's `dtype` unless given.
    Format,
}

#[derive(Debug)]
pub struct Key(pub &'static str, pub Kind);

#[derive(Debug)]
pub struct Pattern {
    pub name: &'static str,
    pub tier: Tier,
    pub keys: &'static [Key],
    pub(super) suite: &'static [&'static str],
    pub(super) build: fn(&Case, &mut GraphBuilder) -> Result<Value>,
}

impl Pattern {
    /// Whether `size` may stand for `m`, `n` and `k` together.
    pub fn has_size_shorthand(&self) -> bool {
        self.keys[0].0 == "m"
    }

    /// Every key that a case may spell.
    pub fn key_names(&self) -> impl Iterator<Item = &'static str> {
        self.keys
            .iter()
            .map(|key| key.0)
            .chain(self.has_size_shorthand().then_some("size"))
            .chain(["dtype"])
    }
}

pub fn find(name: &str) -> Result<&'static Pattern> {
    let names = PATTERNS.iter().map(|pattern| pattern.name);
    PATTERNS
        .iter()
        .find(|pattern| pattern.name == name)
        .ok_or_else(|| unknown("pattern", name, names))
}

use Kind::{Count, Flag, Format, Number, SameAs, Size};

const EPS: f64 = 1e-5;
const NORM_KEYS: &[Key] = &[Key("rows", Size), Key("cols", Size), Key("eps", Number(EPS))];
const ROW_SUITE: &[&str] =
    &["rows=32,cols=128", "rows=512,cols=768", "rows=1,cols=4096", "rows=512,cols=1024"];

pub static PATTERNS: &[Pattern] = &[
    Pattern {
        name: "saxpy",
        tier: Tier::L1,
        keys: &[Key("n", Size), Key("alpha", Number(2.0))],
        suite: &["n=1048576"],
        build: saxpy,
    },
    Pattern {
        name: "matmul",
        tier: Tier::L1,
        keys: &[
            Key("m", Size),
            Key("n", Size),
            Key("k", Size),
            Key("batch", Count),
            Key("ta", Flag),
            Key("tb", Flag),
        ],
        suite: &["m=8,n=64,k=64", "size=64..1024x2"],
        build: matmul,
    },
    Pattern {
        name: "gemv",
        tier: Tier::L1,
        keys: &[Key("k", Size), Key("n", Size)],
        suite: &["k=128,n={512,1024,4096}", "k=4096,n={4096,11008}"],
        build: gemv,
    },
    Pattern {
        name: "softmax",
        tier: Tier::L1,
        keys: &[Key("rows", Size), Key("cols", Size)],
        suite: ROW_SUITE,
        build: softmax,
    },
    Pattern {
        name: "layer_norm",
        tier: Tier::L1,
        keys: NORM_KEYS,
        suite: ROW_SUITE,
        build: layer_norm,
    },
    Pattern {
        name: "rms_norm",
        tier: Tier::L1,
        keys: NORM_KEYS,
        suite: &["rows=1,cols={128,4096,11008}"],
        build: rms_norm,
    },
    Pattern {
        name: "gelu",
        tier: Tier::L1,
        keys: &[Key("n", Size), Key("tanh", Flag)],
        suite: &["n=393216"],
        build: gelu,
    },
    Pattern {
        name: "glu",
        tier: Tier::L1,
        keys: &[Key("n", Size), Key("gelu", Flag)],
        suite: &["n=393216"],
        build: glu,
    },
    Pattern {
        name: "matmul_bias_relu",
        tier: Tier::L2,
        keys: &[Key("m", Size), Key("n", Size), Key("k", Size)],
        suite: &["m=8,n=64,k=64"],
        build: matmul_bias_relu,
    },
    Pattern {
        name: "ffn",
        tier: Tier::L2,
        keys: &[Key("tokens", Size), Key("hidden", Size), Key("inner", Size), Key("gated", Flag)],
        suite: &["tokens=32,hidden=768,inner=3072"],
        build: ffn,
    },
    Pattern {
        name: "attention",
        tier: Tier::L2,
        keys: &[
            Key("heads", Count),
            Key("kv_heads", SameAs("heads")),
            Key("q_len", Count),
            Key("kv_len", Size),
            Key("dim", Size),
            Key("causal", Flag),
            Key("batch", Count),
        ],
        suite: &["kv_len={64,512,1024,4096},dim=128", "q_len=512,kv_len=512,dim=64,causal=1"],
        build: attention,
    },
    Pattern {
        name: "attention_block",
        tier: Tier::L2,
        keys: &[Key("tokens", Size), Key("hidden", Size), Key("heads", Size)],
        suite: &["tokens=128,hidden=512,heads=8"],
        build: attention_block,
    },
    Pattern {
        name: "linear",
        tier: Tier::L1,
        keys: &[Key("m", Size), Key("n", Size), Key("k", Size), Key("weights", Format)],
        suite: &["m={1,16},n=1024,k=1024"],
        build: linear,
    },
];

fn batched(case: &Case, shape: &[usize]) -> Vec<usize> {
    Some(case.size("batch"))
        .filter(|batch| *batch > 1)
        .into_iter()
        .chain(shape.iter().copied())
        .collect()
}

/// A weight that keeps its output as large as its input, as a trained one does. Larger, it would
/// push every activation after it into its flat or linear part, where mistakes do not show.
fn weight(graph: &mut GraphBuilder, name: &str, rows: usize, cols: usize) -> Value {
    let weight = graph.parameter(name, [rows, cols]);
    let bound = (3.0 / rows as f32).sqrt();
    graph.range(weight, -bound, bound);
    weight
}

/// An input wide enough to reach the curved part of an activation or a softmax.
fn wide_input(graph: &mut GraphBuilder, name: &str, shape: impl Into<Vec<usize>>) -> Value {
    let input = graph.input(name, shape);
    graph.range(input, -3.0, 3.0);
    input
}

fn saxpy(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = graph.input("x", [case.size("n")]);
    let out = graph.in_place([case.size("n")]);
    let scaled = graph.scale(x, case.number("alpha"));
    Ok(graph.add(out, scaled))
}

fn matmul(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let [m, n, k] = ["m", "n", "k"].map(|key| case.size(key));
    let (ta, tb) = (case.flag("ta"), case.flag("tb"));
    let a = graph.input("a", batched(case, &if ta { [k, m] } else { [m, k] }));
    let b = graph.input("b", batched(case, &if tb { [n, k] } else { [k, n] }));
    Ok(graph.matmul_transposed(a, b, ta, tb))
}

fn gemv(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = graph.input("x", [case.size("k")]);
    let b = graph.parameter("b", [case.size("k"), case.size("n")]);
    Ok(graph.matmul(x, b))
}

fn linear(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let ([m, n, k], format) = (["m", "n", "k"].map(|key| case.size(key)), case.format("weights"));
    let block = format.format().block_elements;
    if !k.is_multiple_of(block) {
        return Err(Error::invalid(format!("{format} stores blocks of {block}, and k is {k}"))
            .with_help(format!("make k a multiple of {block}")));
    }
    let (x, w) = (graph.input("x", [m, k]), graph.parameter("w", [n, k]));
    // At a trained layer's size, the scales of a K format are subnormal f16s, as they are in models.
    let bound = (3.0 / k as f32).sqrt();
    graph.range(w, -bound, bound);
    graph.store_as(w, format);
    Ok(graph.matmul_transposed(x, w, false, true))
}

fn softmax(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = graph.input("x", [case.size("rows"), case.size("cols")]);
    Ok(graph.softmax(x))
}

fn layer_norm(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = graph.input("x", [case.size("rows"), case.size("cols")]);
    let [gamma, beta] = ["gamma", "beta"].map(|name| graph.input(name, [case.size("cols")]));
    Ok(graph.layer_norm(x, gamma, beta, case.number("eps")))
}

fn rms_norm(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = graph.input("x", [case.size("rows"), case.size("cols")]);
    let gamma = graph.input("gamma", [case.size("cols")]);
    Ok(graph.rms_norm(x, gamma, case.number("eps")))
}

fn gelu(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let x = wide_input(graph, "x", [case.size("n")]);
    Ok(graph.activation(x, if case.flag("tanh") { Activation::GeluTanh } else { Activation::Gelu }))
}

fn glu(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let gate = wide_input(graph, "gate", [case.size("n")]);
    let x = graph.input("x", [case.size("n")]);
    let gate = graph
        .activation(gate, if case.flag("gelu") { Activation::GeluTanh } else { Activation::Silu });
    Ok(graph.multiply(gate, x))
}

fn matmul_bias_relu(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let [m, n, k] = ["m", "n", "k"].map(|key| case.size(key));
    let (a, b, bias) =
        (graph.input("a", [m, k]), graph.input("b", [k, n]), graph.input("bias", [n]));
    let product = graph.matmul(a, b);
    let sum = graph.add(product, bias);
    Ok(graph.relu(sum))
}

fn ffn(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let [tokens, hidden, inner] = ["tokens", "hidden", "inner"].map(|key| case.size(key));
    let x = wide_input(graph, "x", [tokens, hidden]);
    let (w_up, w_down) =
        (weight(graph, "w_up", hidden, inner), weight(graph, "w_down", inner, hidden));
    let up = graph.matmul(x, w_up);
    let activated = if case.flag("gated") {
        let w_gate = weight(graph, "w_gate", hidden, inner);
        let gate = graph.matmul(x, w_gate);
        let gate = graph.silu(gate);
        graph.multiply(gate, up)
    } else {
        graph.gelu(up)
    };
    Ok(graph.matmul(activated, w_down))
}

fn attention(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let [heads, kv_heads, q_len, kv_len, dim] =
        ["heads", "kv_heads", "q_len", "kv_len", "dim"].map(|key| case.size(key));
    let query = wide_input(graph, "query", batched(case, &[heads, q_len, dim]));
    let [key, value] =
        ["key", "value"].map(|name| graph.input(name, batched(case, &[kv_heads, kv_len, dim])));
    Ok(graph.attention(query, key, value, case.flag("causal")))
}

fn attention_block(case: &Case, graph: &mut GraphBuilder) -> Result<Value> {
    let [tokens, hidden, heads] = ["tokens", "hidden", "heads"].map(|key| case.size(key));
    if !hidden.is_multiple_of(heads) {
        return Err(Error::invalid(format!("hidden={hidden} does not split into {heads} heads"))
            .with_help("make hidden a multiple of heads"));
    }
    let x = graph.input("x", [tokens, hidden]);
    let gamma = wide_input(graph, "gamma", [hidden]);
    let normed = graph.rms_norm(x, gamma, EPS as f32);
    let [query, key, value] = ["w_q", "w_k", "w_v"].map(|name| {
        let weight = weight(graph, name, hidden, hidden);
        let projected = graph.matmul(normed, weight);
        let split = graph.reshape(projected, [tokens, heads, hidden / heads]);
        graph.transpose(split, 0, 1)
    });
    let mixed = graph.attention(query, key, value, true);
    let mixed = graph.transpose(mixed, 0, 1);
    let merged = graph.reshape(mixed, [tokens, hidden]);
    let w_o = weight(graph, "w_o", hidden, hidden);
    let projected = graph.matmul(merged, w_o);
    Ok(graph.add(x, projected))
}
