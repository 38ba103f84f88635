//! The library as its users see it, on the CPU.

mod built_in;
mod closures;
mod long_sums;
mod patterns;
mod timing;
mod wrong;

use kernelmark::device::KernelChoice;
use kernelmark::{BenchOptions, BenchResult, Case, Cpu, Device, Status, ToProblem, check_kernel};

fn case(text: &str) -> Case {
    text.parse().unwrap()
}

/// A few samples, so that tests do not wait for budgets.
fn brief() -> BenchOptions {
    BenchOptions::default().warmup_runs(1).runs(6)
}

fn check_built_in(pattern: &(impl ToProblem + ?Sized), kernel: &str, seed: u64) -> BenchResult {
    let cpu = Cpu::new();
    let kernel = cpu.kernel(&KernelChoice::parse(kernel, 1).unwrap()).unwrap();
    check_kernel(pattern, &cpu, kernel.as_ref(), &brief().seed(seed)).unwrap()
}

#[track_caller]
fn assert_ok(result: &BenchResult) {
    assert_eq!(result.status, Status::Ok, "{result}");
}
