//! A bench that compares `tuned` with the kernels named in `RIVAL`, on the cases in `CASES`.

use std::env;
use std::process::ExitCode;

use faer::{Accum, MatMut, MatRef, Par};
use kernelmark::{Bench, FnKernel, Problem};

/// Of a product with no transposes.
fn sides(problem: &Problem) -> [usize; 3] {
    ["m", "n", "k"].map(|key| problem.size(key).unwrap())
}

fn faer(threads: usize) -> FnKernel<'static> {
    FnKernel::with_setup("faer", move |problem| {
        let ([m, n, k], par) =
            (sides(problem), if threads > 1 { Par::rayon(threads) } else { Par::Seq });
        move |inputs: &[&[f32]], out: &mut [f32]| {
            let (a, b) = (
                MatRef::from_row_major_slice(inputs[0], m, k),
                MatRef::from_row_major_slice(inputs[1], k, n),
            );
            faer::linalg::matmul::matmul(
                MatMut::from_row_major_slice_mut(out, m, n),
                Accum::Replace,
                a,
                b,
                1.0,
                par,
            );
        }
    })
}

/// It reads its thread count from `MATMUL_NUM_THREADS`.
fn matrixmultiply() -> FnKernel<'static> {
    FnKernel::with_setup("matrixmultiply", |problem| {
        let [m, n, k] = sides(problem);
        move |inputs: &[&[f32]], out: &mut [f32]| {
            let (a, b, c) = (inputs[0].as_ptr(), inputs[1].as_ptr(), out.as_mut_ptr());
            // SAFETY: the tensors are dense and row-major, with these sides.
            unsafe {
                matrixmultiply::sgemm(
                    m, k, n, 1.0, a, k as isize, 1, b, n as isize, 1, 0.0, c, n as isize, 1,
                )
            }
        }
    })
}

fn main() -> ExitCode {
    let [rival, cases, threads] =
        ["RIVAL", "CASES", "MATMUL_NUM_THREADS"].map(|name| env::var(name).unwrap());
    let threads = threads.parse().unwrap();
    let mut bench = Bench::new();
    for case in cases.split(' ') {
        let group = bench.case(case);
        if rival.contains(' ') {
            // Each kernel is compared with the first.
            rival.split(' ').fold(group.built_in("tuned"), |group, name| group.built_in(name));
            continue;
        }
        match rival.as_str() {
            "faer" => group.with(faer(threads).threads(threads)),
            "matrixmultiply" => group.with(matrixmultiply().threads(threads)),
            built_in => group.built_in(built_in),
        }
        .built_in("tuned");
    }
    bench.run()
}
