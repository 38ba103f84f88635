//! The library as its users see it, on the CPU.

mod built_in;
mod clocks;
mod closures;
mod families;
mod foreign_memory;
mod local_faults;
mod long_sums;
mod parameters;
mod patterns;
mod precisions;
mod timing;
mod tiny_inputs;
mod wrong;

use kernelmark::device::{Kernel, KernelChoice};
use kernelmark::{BenchOptions, BenchResult, Case, Cpu, Device, Status, ToProblem, check_kernel};
use kernelmark_core::check::Probe;
use kernelmark_core::rig::Rig;
use kernelmark_core::sampler;

fn case(text: &str) -> Case {
    text.parse().unwrap()
}

/// A few samples, so that tests do not wait for budgets.
fn brief() -> BenchOptions {
    BenchOptions::default().warmup_runs(1).runs(6)
}

fn check_built_in(pattern: &(impl ToProblem + ?Sized), kernel: &str, seed: u64) -> BenchResult {
    check_kernel(pattern, &Cpu::new(), built_in(kernel).as_ref(), &brief().seed(seed)).unwrap()
}

/// For tests of many seeds. The first `whole` get the whole check, which makes about a hundred sets of
/// inputs from each. The others get only the first set.
fn check_one_of_many(
    pattern: &impl ToProblem,
    kernel: &dyn Kernel,
    seed: u64,
    whole: u64,
) -> BenchResult {
    let (cpu, options) = (Cpu::new(), brief().seed(seed));
    if seed < whole {
        return check_kernel(pattern, &cpu, kernel, &options).unwrap();
    }
    let problem = pattern.to_problem().unwrap();
    let mut result = BenchResult::planned(&problem, "cpu", &options);
    let rig = Rig::new(&cpu, problem, &options).unwrap();
    result.conclude(sampler::check(&mut rig.arm(kernel).unwrap(), [Probe::First]));
    result
}

fn built_in(kernel: &str) -> Box<dyn Kernel> {
    Cpu::new().kernel(&KernelChoice::parse(kernel, 1).unwrap()).unwrap()
}

#[track_caller]
fn assert_ok(result: &BenchResult) {
    assert_eq!(result.status, Status::Ok, "{result}");
}
