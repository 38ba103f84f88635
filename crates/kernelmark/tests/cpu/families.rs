//! The input families: what they find, where they may go, and whom they must not accuse.

use std::cell::Cell;

use kernelmark::graph::Graph;
use kernelmark::{
    BenchResult, BenchmarkPattern, CompareOptions, Cpu, DType, FnKernel, Operation, Status, Tier,
    ToProblem, check_kernel, compare_kernels,
};

use crate::{assert_ok, brief, case};

type Reference = fn(&[f64], &mut [f64]);
type Row = fn(&[f32], &mut [f32]);

fn check(problem: &impl ToProblem, kernel: &FnKernel, seed: u64) -> BenchResult {
    check_kernel(problem, &Cpu::new(), kernel, &brief().seed(seed)).unwrap()
}

#[track_caller]
fn assert_fails_on(result: &BenchResult, family: &str) {
    let is_named = result.reason.as_ref().is_some_and(|reason| reason.contains(family));
    assert!(result.status == Status::Wrong && is_named, "{family}: {result}");
}

/// An operation that makes `width` outputs of each row.
fn by_rows([rows, cols]: [usize; 2], width: usize, reference: Reference) -> Operation {
    let operation = Operation::new("rows").input("x", [rows, cols]).output([rows, width]);
    operation.flops(4 * rows * cols).reference(move |inputs, out| {
        inputs[0].chunks(cols).zip(out.chunks_mut(width)).for_each(|(x, out)| reference(x, out))
    })
}

fn each_row(rows: usize, row: Row) -> FnKernel<'static> {
    FnKernel::new("mine", move |inputs, out| {
        let outs = out.chunks_mut(out.len() / rows);
        inputs[0].chunks(inputs[0].len() / rows).zip(outs).for_each(|(x, out)| row(x, out))
    })
}

fn map<T: Copy>(x: &[T], out: &mut [T], function: impl Fn(T) -> T) {
    out.iter_mut().zip(x).for_each(|(out, x)| *out = function(*x));
}

fn top(x: &[f32]) -> f32 {
    x.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

fn softmax_from(top: f32, x: &[f32], out: &mut [f32]) {
    let total: f32 = x.iter().map(|x| (x - top).exp()).sum();
    map(x, out, |x| (x - top).exp() / total);
}

fn exact_log_softmax(x: &[f64], out: &mut [f64]) {
    let top = x.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = x.iter().map(|x| (x - top).exp()).sum();
    map(x, out, |x| x - top - total.ln());
}

fn exact_softmax(x: &[f64], out: &mut [f64]) {
    exact_log_softmax(x, out);
    out.iter_mut().for_each(|out| *out = out.exp());
}

fn exact_norm(x: &[f64], out: &mut [f64]) {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64;
    map(x, out, |x| (x - mean) / (variance + 1e-5).sqrt());
}

fn welford(x: &[f32], out: &mut [f32]) {
    let (mut mean, mut squares) = (0.0, 0.0);
    for (seen, x) in (1..).zip(x) {
        let step = x - mean;
        mean += step / seen as f32;
        squares += step * (x - mean);
    }
    map(x, out, |value| (value - mean) / (squares / x.len() as f32 + 1e-5).sqrt());
}

fn two_pass(x: &[f32], out: &mut [f32]) {
    let share = 1.0 / x.len() as f32;
    let mean = x.iter().sum::<f32>() * share;
    let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() * share;
    map(x, out, |x| (x - mean) / (variance + 1e-5).sqrt());
}

/// As FlashAttention does it: scaled for exp2, with the maximum subtracted by a fused operation.
fn softmax_by_exp2(x: &[f32], out: &mut [f32]) {
    let shift = top(x) * std::f32::consts::LOG2_E;
    map(x, out, |x| x.mul_add(std::f32::consts::LOG2_E, -shift).exp2());
    let total: f32 = out.iter().sum();
    out.iter_mut().for_each(|out| *out /= total);
}

fn prefix_sums<T: Copy + Default + std::ops::AddAssign>(x: &[T], out: &mut [T]) {
    let mut sum = T::default();
    for (out, x) in out.iter_mut().zip(x) {
        sum += *x;
        *out = sum;
    }
}

#[test]
fn honest_f32_code_for_a_declared_operation_is_never_accused() {
    let honest: [(&str, Reference, Row); 10] = [
        ("softmax", exact_softmax, softmax_by_exp2),
        ("log-softmax", exact_log_softmax, |x, out| {
            let top = top(x);
            let total = top + x.iter().map(|x| (x - top).exp()).sum::<f32>().ln();
            map(x, out, |x| x - total)
        }),
        ("two passes", exact_norm, two_pass),
        ("Welford", exact_norm, welford),
        ("running sum", prefix_sums, prefix_sums),
        (
            "ELU",
            |x, out| map(x, out, |x| if x > 0.0 { x } else { x.exp_m1() }),
            |x, out| map(x, out, |x| if x > 0.0 { x } else { x.exp() - 1.0 }),
        ),
        (
            "tanh",
            |x, out| map(x, out, f64::tanh),
            |x, out| map(x, out, |x| 1.0 - 2.0 / ((2.0 * x).exp() + 1.0)),
        ),
        (
            "SiLU",
            |x, out| map(x, out, |x| x / (1.0 + (-x).exp())),
            |x, out| map(x, out, |x| 0.5 * x * (1.0 + (0.5 * x).tanh())),
        ),
        (
            "sine",
            |x, out| map(x, out, |x| (0.3 * x).sin()),
            |x, out| map(x, out, |x| (0.3 * x).sin()),
        ),
        (
            "sliding sum",
            |x, out| (0..x.len()).for_each(|i| out[i] = x[i.saturating_sub(3)..=i].iter().sum()),
            |x, out| {
                let mut sum = 0.0;
                for i in 0..x.len() {
                    sum = if i % 16 == 0 { x[i.saturating_sub(4)..i].iter().sum() } else { sum };
                    sum += x[i] - i.checked_sub(4).map_or(0.0, |old| x[old]);
                    out[i] = sum;
                }
            },
        ),
    ];
    for (name, reference, row) in honest {
        for (seed, shape) in (0..).zip([[1, 2], [1, 7], [2, 3], [9, 33], [3, 500], [1, 20_000]]) {
            let result =
                check(&by_rows(shape, shape[1], reference), &each_row(shape[0], row), seed);
            assert!(result.status == Status::Ok, "{name}: {result}");
        }
    }
}

#[test]
fn a_recurrence_that_harsh_inputs_stop_from_forgetting_is_not_accused() {
    const N: usize = 300;
    let scan = Operation::new("scan").input("gate", [N]).input("x", [N]).output([N]).flops(5 * N);
    let scan = scan.reference(|inputs, out| {
        let mut state = 0.0;
        for i in 0..N {
            let kept = 1.0 / (1.0 + (-inputs[0][i]).exp());
            state = kept * state + (1.0 - kept) * inputs[1][i];
            out[i] = state;
        }
    });
    let kernel = FnKernel::new("mine", |inputs, out| {
        let mut state = 0.0;
        for i in 0..N {
            let kept = 1.0 / (1.0 + (-inputs[0][i]).exp());
            state = kept * state + (1.0 - kept) * inputs[1][i];
            out[i] = state;
        }
    });
    (0..10).for_each(|seed| assert_ok(&check(&scan, &kernel, seed)));
}

#[test]
fn each_family_finds_its_fault_in_one_row_or_in_many() {
    let maximum: Reference = |x, out| out[0] = x.iter().copied().fold(f64::MIN, f64::max);
    let winner: Reference = |x, out| {
        out[0] = (0..x.len()).fold(0, |best, i| if x[i] > x[best] { i } else { best }) as f64
    };
    let faults: [(&str, bool, Reference, Row); 9] = [
        ("very large values", true, exact_softmax, |x, out| softmax_from(0.0, x, out)),
        ("all very low", true, exact_softmax, |x, out| softmax_from(top(x).max(-1e6), x, out)),
        ("a very large mean", true, exact_norm, |x, out| {
            let mean = x.iter().map(|x| f64::from(*x)).sum::<f64>() / x.len() as f64;
            let square = x.iter().map(|x| f64::from(*x).powi(2)).sum::<f64>() / x.len() as f64;
            let variance = square as f32 - (mean * mean) as f32;
            map(x, out, |x| (x - mean as f32) / (variance + 1e-5).sqrt())
        }),
        (
            "very small values",
            false,
            |x, out| out[0] = x.iter().sum(),
            |x, out| out[0] = x.iter().filter(|x| x.abs() > 1e-8).sum(),
        ),
        (
            "rows of zeros",
            false,
            |x, out| out[0] = x.iter().map(|x| x.abs()).sum(),
            |x, out| {
                let largest = x.iter().fold(0.0, |most: f32, x| most.max(x.abs()));
                out[0] = largest * x.iter().map(|x| x.abs() / largest).sum::<f32>()
            },
        ),
        ("harsh inputs", false, maximum, |x, out| out[0] = top(&x[1..])),
        ("harsh inputs", false, maximum, |x, out| out[0] = top(&x[..x.len() - 1])),
        ("harsh inputs", false, maximum, |x, out| out[0] = top(&x[..63]).max(top(&x[64..]))),
        ("harsh inputs", false, winner, |x, out| {
            out[0] = (0..x.len()).fold(0, |best, i| if x[i] >= x[best] { i } else { best }) as f32
        }),
    ];
    for (family, keeps_width, reference, row) in faults {
        for rows in [1, 3] {
            let operation = by_rows([rows, 1001], if keeps_width { 1001 } else { 1 }, reference);
            assert_fails_on(&check(&operation, &each_row(rows, row), 3), family);
        }
    }
}

#[test]
fn a_large_case_meets_the_families_a_row_each_and_still_names_the_one_that_fails() {
    for (text, rows) in [("softmax:rows=300,cols=1500", 300), ("softmax:rows=1,cols=450000", 1)] {
        let floor = each_row(rows, |x, out| softmax_from(top(x).max(-1e6), x, out));
        assert_fails_on(&check(&case(text), &floor, 0), "all very low in `x`");
        assert_ok(&check(&case(text), &each_row(rows, softmax_by_exp2), 0));
    }
}

/// A softmax that its input reaches only after being made a million times smaller.
struct Cooled;

impl BenchmarkPattern for Cooled {
    fn name(&self) -> &str {
        "cooled"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> kernelmark::Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let x = graph.input("x", [2, 50]);
        let scaled = graph.scale(x, 1e-6);
        let out = graph.softmax(scaled);
        graph.finish(out)
    }
}

#[test]
fn the_inner_stage_of_a_users_graph_sees_the_extremes() {
    fn cooled(x: &[f32], out: &mut [f32], floor: f32) {
        let x: Vec<f32> = x.iter().map(|x| 1e-6 * x).collect();
        softmax_from(top(&x).max(floor), &x, out)
    }
    assert_ok(&check(&Cooled, &each_row(2, |x, out| cooled(x, out, f32::MIN)), 0));
    assert_fails_on(&check(&Cooled, &each_row(2, |x, out| cooled(x, out, -1e4)), 0), "very low");
}

/// A softmax over a product with weights, as a router of experts has.
struct Router;

impl BenchmarkPattern for Router {
    fn name(&self) -> &str {
        "router"
    }

    fn tier(&self) -> Tier {
        Tier::L2
    }

    fn graph(&self) -> kernelmark::Result<Graph> {
        let mut graph = Graph::builder(DType::F32);
        let (x, weights) = (graph.input("x", [64]), graph.parameter("weights", [64, 40]));
        let scores = graph.matmul(x, weights);
        let out = graph.softmax(scores);
        graph.finish(out)
    }
}

#[test]
fn a_stage_behind_fixed_weights_sees_a_row_that_is_all_very_low() {
    let router = |floor: f32| {
        FnKernel::new("mine", move |inputs, out| {
            let score = |col| (0..64).map(|p| inputs[0][p] * inputs[1][40 * p + col]).sum();
            let scores: Vec<f32> = (0..40).map(score).collect();
            softmax_from(top(&scores).max(floor), &scores, out)
        })
    };
    assert_ok(&check(&Router, &router(f32::MIN), 0));
    assert_fails_on(&check(&Router, &router(0.0), 0), "all very low");
}

#[test]
fn attention_may_mask_with_minus_a_billion_but_not_start_its_maximum_there() {
    const DIM: usize = 12;
    const LEN: usize = 9;
    let attention = |floor: f32| {
        FnKernel::new("mine", move |inputs, out| {
            let scale = std::f32::consts::LOG2_E / (DIM as f32).sqrt();
            for (row, (query, out)) in inputs[0].chunks(DIM).zip(out.chunks_mut(DIM)).enumerate() {
                let dot = |key: &[f32]| query.iter().zip(key).map(|(q, k)| q * k).sum();
                let mut weights: Vec<f32> = inputs[1].chunks(DIM).map(dot).collect();
                weights[row + 1..].fill(-1e9);
                let shift = (top(&weights) * scale).max(floor * std::f32::consts::LOG2_E);
                weights.iter_mut().for_each(|dot| *dot = dot.mul_add(scale, -shift).exp2());
                let total: f32 = weights.iter().sum();
                let mix =
                    |d| (0..LEN).map(|key| weights[key] * inputs[2][key * DIM + d]).sum::<f32>();
                (0..DIM).for_each(|d| out[d] = mix(d) / total);
            }
        })
    };
    let causal = case("attention:q_len=9,kv_len=9,dim=12,causal=1");
    (0..4).for_each(|seed| assert_ok(&check(&causal, &attention(-1e30), seed)));
    assert_fails_on(&check(&causal, &attention(-1e9), 0), "all very low in `query`");
}

#[test]
fn a_floor_of_a_billion_is_found_in_a_declared_operation_with_two_inputs() {
    let biased = Operation::new("biased").input("x", [50]).input("bias", [50]).output([50]);
    let biased = biased.flops(250).reference(|inputs, out| {
        exact_softmax(&(0..50).map(|i| inputs[0][i] + inputs[1][i]).collect::<Vec<_>>(), out)
    });
    let kernel = |softmax: Row| {
        FnKernel::new("mine", move |inputs, out| {
            softmax(&(0..50).map(|i| inputs[0][i] + inputs[1][i]).collect::<Vec<_>>(), out)
        })
    };
    assert_ok(&check(&biased, &kernel(softmax_by_exp2), 0));
    let floor = kernel(|x, out| softmax_from(top(x).max(-1e9), x, out));
    assert_fails_on(&check(&biased, &floor, 0), "in `x`");
}

#[test]
fn far_in_the_tail_an_activation_must_be_near_zero() {
    let silu = |lowest: f32| {
        FnKernel::new("mine", move |inputs, out| {
            let gate = |x: f32| x / (1.0 + (-x.max(lowest)).exp());
            (0..out.len()).for_each(|i| out[i] = gate(inputs[0][i]) * inputs[1][i])
        })
    };
    assert_ok(&check(&case("glu:n=50"), &silu(-80.0), 0));
    assert_eq!(check(&case("glu:n=50"), &silu(-20.0), 0).status, Status::Wrong);
}

/// A kernel that copies its input, and notes the extremes that it has seen.
fn copier(seen: &Cell<(f32, f32)>) -> FnKernel<'_> {
    FnKernel::new("copy", |inputs, out| {
        let widen = |(low, high): (f32, f32), x: &f32| (low.min(*x), high.max(*x));
        seen.set(inputs[0].iter().fold(seen.get(), widen));
        out.copy_from_slice(inputs[0]);
    })
}

#[test]
fn a_range_is_a_promise_and_a_tensor_with_none_gets_wide_values() {
    let extremes = |range: Option<(f32, f32)>| {
        let mut copy = Operation::new("copy").input("x", [3, 40]);
        copy = range.map_or(copy.clone(), |(low, high)| copy.range(low, high));
        let copy = copy.output([3, 40]).reference(|inputs, out| out.copy_from_slice(inputs[0]));
        let seen = Cell::new((f32::MAX, f32::MIN));
        assert_ok(&check(&copy, &copier(&seen), 0));
        seen.get()
    };
    for (low, high) in
        [(-1.0, 1.0), (0.0, 4.0), (0.5, 0.75), (-300.0, -2.0), (7.0, 7.0), (-1e9, 1e9)]
    {
        let (least, most) = extremes(Some((low, high)));
        let near = (high - low) / 500.0;
        assert!(
            (low..=low + near).contains(&least) && (high - near..=high).contains(&most),
            "{least} {most}"
        );
    }
    let (least, most) = extremes(None);
    assert!(least < -1e6 && most > 1e6, "{least} {most}");
}

#[test]
fn an_input_limit_holds_for_every_input_and_is_recorded() {
    let no_maximum = || each_row(4, |x, out| softmax_from(0.0, x, out));
    let limited = check(&case("softmax:rows=4,cols=100"), &no_maximum().input_limit(50.0), 0);
    assert_eq!((limited.status, limited.input_limit), (Status::Ok, Some(50.0)), "{limited}");
    let beyond = check(&case("softmax:rows=4,cols=100"), &no_maximum().input_limit(200.0), 0);
    assert_eq!(beyond.status, Status::Wrong);
    assert_eq!(check(&case("gelu:n=4"), &no_maximum().input_limit(-1.0), 0).status, Status::Failed);

    // The limit is below the plain range, and the other arm, which is prepared first, has none.
    let gemv = |largest: &Cell<f32>, inputs: &[&[f32]], out: &mut [f32]| {
        largest.set(inputs.concat().iter().fold(largest.get(), |most, x| most.max(x.abs())));
        (0..3)
            .for_each(|col| out[col] = (0..9).map(|p| inputs[0][p] * inputs[1][3 * p + col]).sum());
    };
    let (by_free, by_limited) = (Cell::new(0.0), Cell::new(0.0));
    let free = FnKernel::new("free", |inputs, out| gemv(&by_free, inputs, out));
    let limited =
        FnKernel::new("limited", |inputs, out| gemv(&by_limited, inputs, out)).input_limit(0.25);
    let options = CompareOptions::default().warmup(Default::default()).pairs(8);
    let compared =
        compare_kernels(&case("gemv:k=9,n=3"), &Cpu::new(), &free, &limited, &options).unwrap();
    assert_eq!([compared.a.status, compared.b.status], [Status::Ok; 2]);
    assert!(by_limited.get() <= 0.25 && by_free.get() > 1e4, "{by_limited:?} {by_free:?}");
}

#[test]
fn inputs_on_which_the_reference_breaks_prove_nothing() {
    // Past 709 it divides infinity by infinity in one place, and gives zeros in the others.
    let no_maximum: Reference = |x, out| {
        let total: f64 = x.iter().map(|x| x.exp()).sum();
        map(x, out, |x| x.exp() / total)
    };
    let safe = each_row(2, |x, out| softmax_from(top(x), x, out));
    assert_ok(&check(&by_rows([2, 30], 30, no_maximum), &safe, 0));
    let table: Reference = |x, out| map(x, out, |x| [3.0, 5.0, 7.0][x.abs() as usize]);
    let look_up = each_row(2, |x, out| map(x, out, |x| [3.0, 5.0, 7.0][x.abs() as usize]));
    assert_ok(&check(&by_rows([2, 30], 30, table), &look_up, 0));
}

#[test]
fn a_check_that_zeros_would_pass_says_so() {
    let is_weak = |reference: Reference, row: Row| {
        let result = check(&by_rows([4, 100], 1, reference), &each_row(4, row), 0);
        assert_ok(&result);
        let is_said = result.warnings.iter().any(|warning| warning.contains("too weak"));
        assert_eq!(result.check.unwrap().is_too_weak, is_said);
        is_said
    };
    assert!(is_weak(|x, out| out[0] = (x[0] - x[0]).max(x[1].tanh() - 2.0), |_, out| out[0] = 0.0));
    // Plain inputs never reach 5, but others do.
    assert!(!is_weak(
        |x, out| out[0] = (x[0] - 5.0).max(0.0),
        |x, out| out[0] = (x[0] - 5.0).max(0.0)
    ));
}
