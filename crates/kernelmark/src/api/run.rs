//! Checking and timing a pattern in this process.

use kernelmark_core::device::{Device, Kernel, KernelChoice, Timing};
use kernelmark_core::record::{BenchResult, Finding};
use kernelmark_core::{BenchOptions, CompareOptions, Result, ToProblem};

use crate::Profile;
use crate::backends::profile_gemm;
use crate::measure::{Competitor, Measured, Method, Mode, debug_build_warning, placement_warning};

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
    let mut result = measure_one(pattern, device, kernel, Mode::Time, options)?;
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
    measure_one(pattern, device, kernel, Mode::Check, options)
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
    let mut setting = BenchOptions::default();
    setting.cache = options.cache;
    let method = Method::new(Mode::Time, &setting, options);
    let Measured { mut entry, unprepared } = measure(pattern, device, &[a, b], method)?;
    unprepared.map_or(Ok(()), Err)?;
    entry.results.iter_mut().for_each(|result| result.warnings.extend(debug_build_warning()));
    let mut finding = entry.finding.unwrap_or_default();
    finding
        .warnings
        .extend(placement_warning(&finding).filter(|_| device.info().shares_host_memory));
    let [a, b] = entry.results.try_into().expect("each kernel has a result");
    Ok(Compared { a, b, finding })
}

/// Profiles `tuned`, or the variant of it that `options` names, on a case that is one plain product.
/// The profiled calls are checked, and run the same machine code as the timed ones.
pub fn profile_matmul(
    pattern: &(impl ToProblem + ?Sized),
    options: &BenchOptions,
) -> Result<Profile> {
    let problem = pattern.to_problem()?;
    profile_gemm(&problem, options, |device, kernel, options| {
        run_kernel(&problem, device, kernel, options)
    })
}

fn measure_one(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    kernel: &dyn Kernel,
    mode: Mode,
    options: &BenchOptions,
) -> Result<BenchResult> {
    let comparing = CompareOptions::default();
    let measured = measure(pattern, device, &[kernel], Method::new(mode, options, &comparing));
    Ok(measured?.entry.results.remove(0))
}

fn measure(
    pattern: &(impl ToProblem + ?Sized),
    device: &dyn Device,
    kernels: &[&dyn Kernel],
    method: Method,
) -> Result<Measured> {
    let problem = pattern.to_problem()?;
    let planned = BenchResult::planned(&problem, &device.info().backend, method.options);
    let competitors = kernels
        .iter()
        .map(|kernel| Competitor { planned: planned.clone(), found: Ok((device, *kernel)) });
    method.measure(&problem, competitors.collect())
}
