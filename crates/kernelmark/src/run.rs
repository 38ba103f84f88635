//! Checking and timing a pattern in this process.

use kernelmark_core::arm::Arm;
use kernelmark_core::check::Probe;
use kernelmark_core::device::{Device, Kernel, KernelChoice, Timing};
use kernelmark_core::record::{BenchResult, Finding};
use kernelmark_core::rig::Rig;
use kernelmark_core::sampler::{self, Outcome, Pairing, real_time};
use kernelmark_core::{BenchOptions, CompareOptions, Problem, Result, ToProblem};

use crate::closure::order_seed;
use crate::fitness::{debug_build_warning, placement_warning};

/// Checks and times a pattern with one of the device's built-in kernels, from uploading the inputs
/// to reading the result back, unless [`BenchOptions::timing`] says otherwise.
///
/// A bad pattern or option is an error. A kernel that is wrong, fails or cannot run the pattern
/// gives a result with that [`status`](BenchResult::status), and no time.
pub fn run_benchmark(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    options: &BenchOptions,
) -> Result<BenchResult> {
    let options = options.clone().timing(options.timing.unwrap_or(Timing::EndToEnd));
    let choice = KernelChoice::parse(&options.kernel, options.threads)?;
    match device.kernel(&choice) {
        Ok(kernel) => run_kernel(pattern, device, kernel.as_ref(), &options),
        Err(error) if error.kind() == kernelmark_core::ErrorKind::Invalid => Err(error),
        Err(error) => {
            let mut result =
                BenchResult::planned(&pattern.to_problem()?, &device.info().backend, &options);
            result.fail(&error);
            Ok(result)
        }
    }
}

/// [`run_benchmark`] from submission to completion, with the data already on the device.
pub fn run_benchmark_dispatch_only(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    options: &BenchOptions,
) -> Result<BenchResult> {
    run_benchmark(pattern, device, &options.clone().timing(Timing::Dispatch))
}

/// Checks and times a kernel of your own, such as an [`FnKernel`](crate::FnKernel). The kernel alone
/// is inside the clock, unless [`BenchOptions::timing`] says otherwise.
pub fn run_kernel(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    kernel: &dyn Kernel,
    options: &BenchOptions,
) -> Result<BenchResult> {
    options.validate()?;
    let mut result = in_process(pattern.to_problem()?, device, kernel, options, |arm| {
        sampler::measure(arm, options, &real_time())
    });
    result.warnings.extend(debug_build_warning());
    Ok(result)
}

/// Checks a kernel on plain, harsh and then new inputs, and times nothing.
pub fn check_kernel(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    kernel: &dyn Kernel,
    options: &BenchOptions,
) -> Result<BenchResult> {
    Ok(in_process(pattern.to_problem()?, device, kernel, options, |arm| {
        sampler::check(arm, Probe::WITHOUT_TIMING)
    }))
}

/// Two kernels on one case, and the verdict on the second.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compared {
    /// The baseline's result.
    pub a: BenchResult,
    /// The other's.
    pub b: BenchResult,
    /// Its verdict is `None` unless both are right.
    pub finding: Finding,
}

/// [`do_bench_paired`](crate::do_bench_paired) for kernels: both are lent the same buffers, and both
/// are checked before, between and after the pairs. It is an error if either cannot be prepared.
pub fn compare_kernels(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    a: &dyn Kernel,
    b: &dyn Kernel,
    options: &CompareOptions,
) -> Result<Compared> {
    options.validate()?;
    let (problem, mut setting) = (pattern.to_problem()?, BenchOptions::default());
    setting.cache = options.cache;
    let rig = Rig::new(device, problem.clone(), &setting)?;
    let mut arms = [rig.arm(a)?, rig.arm(b)?];
    let mut results = [(a, &arms[0]), (b, &arms[1])].map(|(kernel, arm)| {
        let mut result = BenchResult::planned(&problem, &device.info().backend, &setting);
        describe(&mut result, device, kernel, &setting);
        (result.detail, result.warnings) =
            (arm.detail(), debug_build_warning().into_iter().collect());
        result
    });
    let [arm_a, arm_b] = &mut arms;
    let Pairing { outcomes, mut finding } =
        sampler::compare([arm_a, arm_b], options, order_seed(), &real_time());
    results.iter_mut().zip(outcomes).for_each(|(result, outcome)| result.conclude(outcome));
    finding
        .warnings
        .extend(placement_warning(&finding).filter(|_| device.info().shares_host_memory));
    let [a, b] = results;
    Ok(Compared { a, b, finding })
}

fn in_process(
    problem: Problem,
    device: &dyn Device,
    kernel: &dyn Kernel,
    options: &BenchOptions,
    sample: impl FnOnce(&mut dyn Arm) -> Outcome,
) -> BenchResult {
    let mut result = BenchResult::planned(&problem, &device.info().backend, options);
    describe(&mut result, device, kernel, options);
    let rig = Rig::new(device, problem, options);
    match rig.as_ref().map_err(Clone::clone).and_then(|rig| rig.arm(kernel)) {
        Ok(mut arm) => {
            result.detail = arm.detail();
            result.conclude(sample(&mut arm));
        }
        Err(error) => result.fail(&error),
    }
    result
}

/// Fills in what only the open device and the kernel itself know.
pub(crate) fn describe(
    result: &mut BenchResult,
    device: &dyn Device,
    kernel: &dyn Kernel,
    options: &BenchOptions,
) {
    result.adapter = Some(device.info().adapter.clone());
    result.cache = options.cache.unwrap_or(device.info().default_cache);
    (result.kernel, result.threads) = (kernel.name().to_owned(), kernel.threads());
    result.precision = kernel.precision().map(|precision| precision.to_string());
}
