//! On tiny inputs a declared operation must keep its tiny terms, unless it may cancel a constant.

use kernelmark::{BenchResult, Cpu, FnKernel, Operation, Status, check_kernel};

use crate::{assert_ok, brief};

const ROWS: usize = 4;
const COLS: usize = 50;

/// Makes a row of `out` from that row of each input.
type Row<T> = fn(&[T], &[T], &mut [T]);

fn by_rows<T>(inputs: &[&[T]], out: &mut [T], row: impl Fn(&[T], &[T], &mut [T])) {
    let rows = inputs[0].chunks(COLS).zip(inputs[1].chunks(COLS));
    rows.zip(out.chunks_mut(COLS)).for_each(|((x, w), out)| row(x, w, out))
}

fn check(reference: Row<f64>, row: impl Fn(&[f32], &[f32], &mut [f32]), seed: u64) -> BenchResult {
    let operation = Operation::new("rows").input("x", [ROWS, COLS]).input("w", [ROWS, COLS]);
    let operation = operation.output([ROWS, COLS]).flops(8 * ROWS * COLS);
    let operation = operation.reference(move |inputs, out| by_rows(inputs, out, reference));
    let kernel = FnKernel::new("mine", |inputs, out| by_rows(inputs, out, &row));
    check_kernel(&operation, &Cpu::new(), &kernel, &brief().seed(seed)).unwrap()
}

fn each<T>(out: &mut [T], value: impl Fn(usize) -> T) {
    (0..out.len()).for_each(|at| out[at] = value(at))
}

/// The terms of a causal convolution with three taps.
fn taps<T: Copy + std::ops::Mul<Output = T>>(
    x: &[T],
    w: &[T],
    at: usize,
) -> impl Iterator<Item = T> {
    x[..=at].iter().rev().zip(&w[..3]).map(|(x, w)| *x * *w)
}

fn tanh_by_exp(x: f32) -> f32 {
    1.0 - 2.0 / ((2.0 * x).exp() + 1.0)
}

#[test]
fn a_sum_before_silu_or_in_a_norm_must_keep_its_tiny_terms() {
    let convolved: Row<f64> = |x, w, out| {
        each(out, |at| taps(x, w, at).sum());
        out.iter_mut().for_each(|sum| *sum /= 1.0 + (-*sum).exp());
    };
    let normed: Row<f64> = |x, w, out| {
        let mean = x.iter().sum::<f64>() / COLS as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / COLS as f64;
        each(out, |at| (x[at] - mean) / (variance + 1e-5).sqrt() * w[at])
    };
    let results = |term: fn(f32) -> f32| {
        let convolve = move |x: &[f32], w: &[f32], out: &mut [f32]| {
            each(out, |at| taps(x, w, at).map(term).sum());
            out.iter_mut().for_each(|sum| *sum *= 0.5 + 0.5 * (0.5 * *sum).tanh());
        };
        let norm = move |x: &[f32], w: &[f32], out: &mut [f32]| {
            let mean = x.iter().copied().map(term).sum::<f32>() / COLS as f32;
            let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / COLS as f32;
            each(out, |at| (x[at] - mean) / (variance + 1e-5).sqrt() * w[at])
        };
        [check(convolved, convolve, 0), check(normed, norm, 0)]
    };
    results(|term| term).iter().for_each(assert_ok);
    for result in results(|term| if term.abs() < 1e-8 { 0.0 } else { term }) {
        let is_named = result.reason.as_ref().is_some_and(|reason| reason.contains("very small"));
        assert!(result.status == Status::Wrong && is_named, "{result}");
    }
}

#[test]
fn a_formula_that_cancels_a_constant_is_not_accused_wherever_it_stands() {
    let honest: [(&str, Row<f64>, Row<f32>); 7] = [
        (
            "tanh after a sum",
            |x, w, out| each(out, |at| taps(x, w, at).sum::<f64>().tanh()),
            |x, w, out| each(out, |at| tanh_by_exp(taps(x, w, at).sum())),
        ),
        (
            "ELU before a product",
            |x, w, out| each(out, |at| w[at] * (x[at].max(0.0) + x[at].min(0.0).exp_m1())),
            |x, w, out| each(out, |at| w[at] * (x[at].max(0.0) + (x[at].min(0.0).exp() - 1.0))),
        ),
        (
            "a faint tanh beside a residual",
            |x, _, out| each(out, |at| x[at] + 1e-3 * x[at].tanh()),
            |x, _, out| each(out, |at| x[at] + 1e-3 * tanh_by_exp(x[at])),
        ),
        (
            "a gate for each element",
            |x, w, out| each(out, |at| x[at].tanh() * w[at]),
            |x, w, out| each(out, |at| tanh_by_exp(x[at]) * w[at]),
        ),
        (
            "a gate for each row",
            |x, w, out| each(out, |at| x[0].tanh() * w[at]),
            |x, w, out| each(out, |at| tanh_by_exp(x[0]) * w[at]),
        ),
        (
            "a row that gates itself",
            |x, _, out| each(out, |at| x[0].tanh() * x[at]),
            |x, _, out| each(out, |at| tanh_by_exp(x[0]) * x[at]),
        ),
        (
            "tanh after a norm",
            |x, _, out| {
                let square = x.iter().map(|x| x * x).sum::<f64>() / COLS as f64;
                each(out, |at| (x[at] / (square + 1e-5).sqrt()).tanh())
            },
            |x, _, out| {
                let square = x.iter().map(|x| x * x).sum::<f32>() / COLS as f32;
                each(out, |at| tanh_by_exp(x[at] / (square + 1e-5).sqrt()))
            },
        ),
    ];
    for ((name, reference, row), seed) in honest.into_iter().flat_map(|one| [(one, 0), (one, 1)]) {
        let result = check(reference, row, seed);
        assert!(result.status == Status::Ok, "{name}: {result}");
    }
}
