//! A sum of millions of terms, whose honest rounding error would hide many that are missing.

use kernelmark::{BenchResult, Cpu, FnKernel, Operation, Status, check_kernel};

use crate::{assert_ok, brief};

const N: usize = (1 << 21) + 255;

fn reduction(n: usize, reference: fn(&[f64]) -> f64) -> Operation {
    Operation::new("reduce")
        .size("n", n)
        .input("x", [n])
        .range(-1.0, 1.0)
        .output([1])
        .reference(move |inputs: &[&[f64]], out: &mut [f64]| out[0] = reference(inputs[0]))
}

fn check(operation: &Operation, kernel: fn(&[f32]) -> f32, seed: u64) -> BenchResult {
    let kernel = FnKernel::new("mine", move |inputs, out| out[0] = kernel(inputs[0]));
    check_kernel(operation, &Cpu::new(), &kernel, &brief().seed(seed)).unwrap()
}

fn squares(x: &[f32]) -> f32 {
    x.iter().map(|x| x * x).sum()
}

#[test]
fn a_missing_or_repeated_term_is_caught() {
    let operation = reduction(N, |x| x.iter().map(|x| x * x).sum());
    let faults: [fn(&[f32]) -> f32; 4] = [
        |x| squares(&x[..x.len() / 256 * 256]),
        |x| squares(&x[1..]),
        |x| squares(x) + squares(&x[x.len() - 1..]),
        |x| 2.0 * x.iter().step_by(2).map(|x| x * x).sum::<f32>(),
    ];
    for (seed, fault) in (0..).zip(faults) {
        let result = check(&operation, fault, seed);
        assert_eq!(result.status, Status::Wrong, "fault {seed}: {result}");
    }
    let message = check(&operation, faults[1], 9).to_string();
    assert!(message.contains("inputs whose sums are exact"), "{message}");
}

#[test]
fn an_honest_reduction_passes_in_any_order() {
    type Pair = (fn(&[f64]) -> f64, fn(&[f32]) -> f32);
    let honest: [Pair; 9] = [
        (|x| x.iter().sum(), |x| x.iter().sum()),
        (|x| x.iter().sum(), |x| x.rchunks(1000).map(|part| part.iter().sum::<f32>()).sum()),
        (|x| x.iter().map(|x| x * x).sum(), squares),
        (|x| x.iter().map(|x| 0.3 * x).sum(), |x| x.iter().map(|x| 0.3 * x).sum()),
        (|x| x.iter().map(|x| x * x).sum::<f64>().sqrt(), |x| squares(x).sqrt()),
        (
            |x| x.iter().sum::<f64>() / x.len() as f64,
            |x| (1..).zip(x).fold(0.0, |mean, (count, x)| mean + (x - mean) / count as f32),
        ),
        (
            |x| x.iter().map(|x| x.exp()).sum::<f64>().ln(),
            |x| {
                x.chunks(512)
                    .map(|part| part.iter().map(|x| x.exp()).sum::<f32>())
                    .sum::<f32>()
                    .ln()
            },
        ),
        (
            |x| x.iter().copied().fold(f64::MIN, f64::max),
            |x| x.iter().copied().fold(f32::MIN, f32::max),
        ),
        (|x| x.iter().map(|x| x.abs()).sum(), |x| x.iter().map(|x| x.abs()).sum()),
    ];
    // A power of two makes a mean's terms exact, though a running mean still rounds.
    for n in [1 << 14, 300_007] {
        for (seed, (reference, kernel)) in (0..).zip(honest) {
            assert_ok(&check(&reduction(n, reference), kernel, seed));
        }
    }
    assert_ok(&check(&reduction(N, honest[2].0), squares, 0));
}

#[test]
fn a_long_dot_product_is_counted_too() {
    let dot =
        Operation::new("dot").input("x", [N]).input("y", [N]).output([1]).flops(2 * N).reference(
            |inputs: &[&[f64]], out: &mut [f64]| {
                out[0] = inputs[0].iter().zip(inputs[1]).map(|(x, y)| x * y).sum()
            },
        );
    for (terms, status) in [(N, Status::Ok), (N - 1, Status::Wrong)] {
        let kernel = FnKernel::new("mine", move |inputs, out| {
            out[0] = (0..terms).map(|i| inputs[0][i] * inputs[1][i]).sum()
        });
        assert_eq!(check_kernel(&dot, &Cpu::new(), &kernel, &brief()).unwrap().status, status);
    }
}
