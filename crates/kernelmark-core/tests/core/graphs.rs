//! Building graphs, and what fusion makes of them.

use kernelmark_core::graph::{Graph, GraphBuilder, Plan, Step, Value};
use kernelmark_core::{Case, DType, ToProblem};

fn steps(plan: &Plan) -> String {
    let name = |step: &Step| match step {
        Step::MatMul { bias, activation, residual, .. } => {
            let parts = [
                (bias.is_some(), "+bias"),
                (activation.is_some(), "+activation"),
                (residual.is_some(), "+residual"),
            ];
            parts.iter().filter(|part| part.0).fold("MatMul".to_owned(), |name, part| name + part.1)
        }
        Step::Norm { residual: Some(_), .. } => "Add+Norm".to_owned(),
        other => format!("{other:?}").split(' ').next().unwrap().to_owned(),
    };
    plan.steps.iter().map(name).collect::<Vec<_>>().join(" ")
}

fn build(define: impl FnOnce(&mut GraphBuilder) -> Value) -> kernelmark_core::Result<Graph> {
    let mut graph = Graph::builder(DType::F32);
    let result = define(&mut graph);
    graph.finish(result)
}

#[test]
fn built_in_patterns_fuse() {
    for (case, fused, unfused) in [
        ("saxpy:n=4", "Axpy", "Scale Axpy"),
        ("glu:n=4", "Gated", "Activation Arithmetic"),
        ("matmul_bias_relu:size=4", "MatMul+bias+activation", "MatMul Arithmetic Activation"),
        ("ffn:tokens=2,hidden=3,inner=4", "MatMul+activation MatMul", "MatMul Activation MatMul"),
        (
            "ffn:tokens=2,hidden=3,inner=4,gated=1",
            "MatMul MatMul Gated MatMul",
            "MatMul MatMul Activation Arithmetic MatMul",
        ),
    ] {
        let problem = case.parse::<Case>().unwrap().to_problem().unwrap();
        let graph = problem.graph().unwrap();
        assert_eq!([steps(&Plan::fused(graph)), steps(&Plan::unfused(graph))], [fused, unfused]);
    }
}

#[test]
fn attention_written_out_is_recognised() {
    let graph = build(|graph| {
        let [query, key, value] =
            ["query", "key", "value"].map(|name| graph.input(name, [2, 5, 8]));
        let key = graph.transpose(key, 1, 2);
        let scores = graph.matmul(query, key);
        let scores = graph.scale(scores, 0.25);
        let weights = graph.softmax(scores);
        graph.matmul(weights, value)
    });
    let plan = Plan::fused(&graph.unwrap());
    assert_eq!((steps(&plan).as_str(), plan.temporaries.len()), ("Attention", 0));
}

#[test]
fn a_residual_feeds_its_norm_and_later_steps() {
    let graph = build(|graph| {
        let (x, y, gamma, w) = (
            graph.input("x", [2, 4]),
            graph.input("y", [2, 4]),
            graph.input("gamma", [4]),
            graph.input("w", [4, 4]),
        );
        let sum = graph.add(x, y);
        let normed = graph.rms_norm(sum, gamma, 1e-5);
        let projected = graph.matmul(normed, w);
        graph.add(sum, projected)
    });
    assert_eq!(steps(&Plan::fused(&graph.unwrap())), "Add+Norm MatMul+residual");
}

#[test]
fn a_value_read_twice_is_not_absorbed() {
    let graph = build(|graph| {
        let a = graph.input("a", [4, 4]);
        let product = graph.matmul(a, a);
        let activated = graph.relu(product);
        graph.add(activated, product)
    });
    assert_eq!(steps(&Plan::fused(&graph.unwrap())), "MatMul Activation Arithmetic");
}

#[test]
fn the_first_mistake_is_the_one_reported() {
    let error = build(|graph| {
        let (a, b) = (graph.input("a", [2, 3]), graph.input("b", [4, 5]));
        let product = graph.matmul(a, b);
        graph.gelu(product)
    });
    assert_eq!(
        error.unwrap_err().message(),
        "matmul: needs inner sides of the same length, but its operands are [[2, 3], [4, 5]]"
    );
    assert!(build(|graph| graph.input("out", [1])).unwrap_err().message().contains("two tensors"));
}

#[test]
fn causal_attention_counts_only_the_keys_it_sees() {
    let flops =
        |case: &str| case.parse::<Case>().unwrap().to_problem().unwrap().graph().unwrap().flops();
    assert_eq!(flops("matmul:m=8,n=64,k=64"), 65536);
    assert_eq!(flops("attention:q_len=3,kv_len=4,dim=5,causal=1"), 4 * 5 * (2 + 3 + 4));
}
