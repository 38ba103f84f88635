//! The Rust kernels of the trials, as a bench. Each arm is compiled apart, as a user's two are.

use std::hint::black_box;
use std::process::ExitCode;

use kernelmark::{Bench, FnKernel, Problem};

/// See `rows_to_do` in kernels.c.
#[inline(always)]
fn rows_to_do(rows: usize, more: usize, carried: &mut usize) -> impl Iterator<Item = usize> {
    *carried += rows * more;
    let again = *carried / 100;
    *carried -= 100 * again;
    (0..rows + again).map(move |step| if step < rows { step } else { step - rows })
}

/// `ARM` only keeps the compiler from folding the two arms into one function.
fn kernel<const ARM: usize>(name: &str, pattern: &str, more: usize) -> FnKernel<'static> {
    let size = |problem: &Problem, key| problem.size(key).unwrap();
    match pattern {
        "saxpy" => FnKernel::new(name, |inputs, out| {
            out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out += 2.0 * x);
            black_box(ARM);
        }),
        "softmax" => FnKernel::with_setup(name, move |problem| {
            let (rows, cols, mut carried) = (size(problem, "rows"), size(problem, "cols"), 0);
            move |inputs: &[&[f32]], out: &mut [f32]| {
                for row in rows_to_do(rows, more, &mut carried) {
                    let (x, out) =
                        (&inputs[0][row * cols..][..cols], &mut out[row * cols..][..cols]);
                    let top = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                    out.iter_mut().zip(x).for_each(|(out, x)| *out = (x - top).exp());
                    let total: f32 = out.iter().sum();
                    out.iter_mut().for_each(|out| *out /= total);
                }
                black_box(ARM);
            }
        }),
        _ => FnKernel::with_setup(name, move |problem| {
            let ([m, n, k], mut carried) = (["m", "n", "k"].map(|key| size(problem, key)), 0);
            move |inputs: &[&[f32]], out: &mut [f32]| {
                for row in rows_to_do(m, more, &mut carried) {
                    let out = &mut out[row * n..][..n];
                    out.fill(0.0);
                    for (term, a) in inputs[0][row * k..][..k].iter().enumerate() {
                        let b = &inputs[1][term * n..][..n];
                        out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b);
                    }
                }
                black_box(ARM);
            }
        }),
    }
}

/// `trial` is a case, a space, and the percentage of extra work that B does.
pub fn run(trial: &str) -> ExitCode {
    let (case, more) = trial.split_once(' ').unwrap();
    let pattern = case.split(':').next().unwrap();
    let mut bench = Bench::new();
    let (a, b) = (kernel::<1>("a", pattern, 0), kernel::<2>("b", pattern, more.parse().unwrap()));
    bench.case(case).with(a).with(b);
    bench.run()
}
