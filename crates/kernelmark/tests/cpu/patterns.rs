//! Patterns defined outside the crate, with no backend code.

use kernelmark::graph::{Activation, GraphBuilder, Value};
use kernelmark::{
    BenchmarkPattern, Cpu, DType, FnKernel, Graph, Result, Tensor, Tier, Timing, run_benchmark,
    run_benchmark_dispatch_only, run_kernel,
};
use kernelmark_core::random::Random;

use crate::{assert_ok, brief, built_in, check_built_in, check_one_of_many};

struct Defined<F>(F, Vec<(&'static str, Tensor)>);

impl<F: Fn(&mut GraphBuilder) -> Value> BenchmarkPattern for Defined<F> {
    fn name(&self) -> &str {
        "mine"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let result = self.0(&mut graph);
        graph.finish(result)
    }

    fn inputs(&self) -> Vec<(&str, Tensor)> {
        self.1.clone()
    }
}

#[test]
fn layer_norm_matmul_bias_gelu_is_checked_and_timed() {
    let define = |graph: &mut GraphBuilder| {
        let x = graph.input("x", [9, 33]);
        let (gamma, beta) = (graph.parameter("gamma", [33]), graph.parameter("beta", [33]));
        let (w, bias) = (graph.parameter("w", [33, 50]), graph.parameter("bias", [50]));
        let x = graph.layer_norm(x, gamma, beta, 1e-5);
        let x = graph.matmul(x, w);
        let x = graph.add(x, bias);
        graph.gelu(x)
    };
    let (pattern, cpu) = (Defined(define, Vec::new()), Cpu::new());
    let results = [
        run_benchmark(&pattern, &cpu, &brief()),
        run_benchmark_dispatch_only(&pattern, &cpu, &brief().kernel("naive")),
    ]
    .map(Result::unwrap);
    for (result, timing) in results.iter().zip([Timing::EndToEnd, Timing::Dispatch]) {
        assert_ok(result);
        let times = result.measurement().unwrap();
        assert_eq!(
            (result.timing, times.samples_ns().len(), result.flops),
            (timing, 6, 7 * 9 * 33 + 9 * 50 * (2 * 33 + 1 + 5))
        );
        assert_eq!(result.flops_per_s(), Some(result.flops as f64 / times.median_ns() * 1e9));
        assert_eq!(
            [result.min_ns(), result.max_ns(), result.mean_ns()],
            [times.min_ns(), times.max_ns(), times.mean_ns()].map(Some)
        );
        let line = result.to_string();
        assert!(
            line.starts_with("mine:x=9x33,") && line.ends_with(", ok") && !line.contains('\n'),
            "{line}"
        );
    }
}

#[test]
fn given_inputs_are_the_ones_timed_and_masks_are_right() {
    let define = |graph: &mut GraphBuilder| {
        let x = graph.input("x", [3]);
        graph.softmax(x)
    };
    let given = [1.0, f32::NEG_INFINITY, 1.0];
    let pattern = Defined(define, vec![("x", Tensor::new([3], given.into()).unwrap())]);
    assert_ok(&check_built_in(&pattern, "tuned", 0));
    let (mut on_given, mut on_others) = (0, 0);
    let counting = FnKernel::new("counting", |inputs, out| {
        // A checked call finds NaN in `out`. Of the others, only the audit's few have other inputs.
        if !out[0].is_nan() {
            *if inputs[0] == given { &mut on_given } else { &mut on_others } += 1;
        }
        let top = inputs[0].iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = inputs[0].iter().map(|x| (x - top).exp()).sum();
        out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out = (x - top).exp() / total);
    });
    assert_ok(&run_kernel(&pattern, &Cpu::new(), &counting, &brief().runs(50)).unwrap());
    drop(counting);
    assert!(on_given >= 50 && on_others <= 20, "{on_given} {on_others}");

    let misshapen = Defined(define, vec![("x", Tensor::new([4], vec![0.0; 4]).unwrap())]);
    assert!(
        run_benchmark(&misshapen, &Cpu::new(), &brief())
            .unwrap_err()
            .message()
            .contains("has the shape [4]")
    );
}

/// Any chain of operations on square matrices, with values reused at random.
fn random_graph(graph: &mut GraphBuilder, seed: u64) -> Value {
    let mut random = Random::new(seed, &[]);
    let x = if random.coin() { graph.in_place([2, 6, 6]) } else { graph.input("x", [2, 6, 6]) };
    let (row, column, matrix) = (
        graph.parameter("row", [6]),
        graph.input("column", [6, 1]),
        graph.parameter("matrix", [6, 6]),
    );
    let mut values = vec![graph.input("y", [2, 6, 6]), x];
    for _ in 0..random.below(9) {
        let (last, other) = (values[values.len() - 1], values[random.below(values.len())]);
        values.push(match random.below(16) {
            0 => graph.matmul(last, matrix),
            1 => graph.matmul_transposed(last, other, random.coin(), random.coin()),
            2 => graph.matmul(other, last),
            3 => graph.add(last, row),
            4 | 5 => graph.add(other, last),
            6 => graph.multiply(last, other),
            7 => graph.multiply(column, last),
            8 => graph.scale(last, 0.5),
            9 => graph.activation(
                last,
                [Activation::Relu, Activation::Gelu, Activation::Silu][random.below(3)],
            ),
            10 => graph.softmax(last),
            11 => graph.layer_norm(last, row, row, 1e-5),
            12 => graph.rms_norm(last, row, 1e-5),
            13 => graph.transpose(last, 1, 2),
            14 => graph.attention(last, other, other, random.coin()),
            _ => {
                let split = graph.reshape(last, [3, 2, 4, 3]);
                let swapped = graph.transpose(split, 0, 2);
                graph.reshape(swapped, [2, 6, 6])
            }
        });
    }
    values[values.len() - 1]
}

#[test]
fn random_graphs_are_right_fused_and_unfused() {
    for (seed, kernel) in
        (0..1500).flat_map(|seed| ["tuned", "unfused", "naive"].map(|kernel| (seed, kernel)))
    {
        let result = check_one_of_many(
            &Defined(|graph: &mut GraphBuilder| random_graph(graph, seed), Vec::new()),
            built_in(kernel).as_ref(),
            seed,
            300,
        );
        assert_eq!(result.status, kernelmark::Status::Ok, "graph {seed}: {result}");
    }
}
