//! The items at the root of the library that check, time, compare and tune.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use kernelmark::{
    Bench, BenchOptions, BenchResult, CompareOptions, Compared, Cpu, Device, Fallible, FileKernel,
    FnKernel, GemmProfile, Group, Kernel, KernelFile, Measurement, Paired, Precision, Problem,
    Profile, ProfileLevel, Result, ToProblem, TuneOptions, Tuning, Verdict, device, record,
};

use super::AutoTraits;

implements! { Cpu; Send, Unpin, Default, Device }
methods! { Cpu;
    fn new() -> Cpu;
    fn address(binding: &device::Binding) -> Option<*mut u8>;
}

implements! { FnKernel<'static>; Unpin, Kernel }
methods! { FnKernel;
    fn new['a, R: Fallible](
        name: impl Into<String>, call: impl FnMut(&[&[f32]], &mut [f32]) -> R + 'a
    ) -> FnKernel<'a>;
    fn with_setup['a, R: Fallible, F: FnMut(&[&[f32]], &mut [f32]) -> R + 'a](
        name: impl Into<String>, setup: impl Fn(&Problem) -> F + 'a
    ) -> FnKernel<'a>;
    fn threads['a](this: FnKernel<'a>, threads: usize) -> FnKernel<'a>;
    fn precision['a](this: FnKernel<'a>, precision: Precision) -> FnKernel<'a>;
}

fields! { Profile; result: BenchResult, levels: Option<GemmProfile> }
implements! { Profile; AutoTraits, Clone, Debug }

implements! { Bench<'static>; Unpin, Default }
methods! { Bench;
    fn new['a]() -> Bench<'a>;
    fn case['s, 'a](this: &'s mut Bench<'a>, cases: &str) -> &'s mut Group<'a>;
    fn pattern['s, 'a](this: &'s mut Bench<'a>, pattern: impl ToProblem + 'a) -> &'s mut Group<'a>;
    fn closure['s, 'a, R: Fallible](
        this: &'s mut Bench<'a>, name: &str, call: impl FnMut() -> R + 'a
    ) -> &'s mut Group<'a>;
    fn run['a](this: Bench<'a>) -> ExitCode;
}

implements! { Group<'static>; Unpin }
methods! { Group;
    fn kernel['s, 'a, R: Fallible](
        this: &'s mut Group<'a>, name: &str, call: impl FnMut(&[&[f32]], &mut [f32]) -> R + 'a
    ) -> &'s mut Group<'a>;
    fn with['s, 'a](this: &'s mut Group<'a>, kernel: impl Kernel + 'a) -> &'s mut Group<'a>;
    fn built_in['s, 'a](this: &'s mut Group<'a>, name: &str) -> &'s mut Group<'a>;
}

fields! { Paired;
    a: Measurement, b: Measurement, verdict: Verdict, speedup: f64, interval: [f64; 2],
    finding: record::Finding
}
implements! { Paired; AutoTraits, Clone, Debug, Display }

implements! { FileKernel; AutoTraits, Clone, Debug, Kernel }

implements! { KernelFile; AutoTraits, Clone, Debug }
methods! { KernelFile;
    fn load(path: impl AsRef<Path>) -> Result<KernelFile>;
    fn pattern(this: &KernelFile) -> &str;
    fn backend(this: &KernelFile) -> &'static str;
    fn problem(this: &KernelFile, case: &str) -> Result<Problem>;
    fn kernel(this: &KernelFile, settings: &str) -> Result<FileKernel>;
}

fields! { GemmProfile;
    path: &'static str, threads: usize, wall: Duration, macro_kernel: ProfileLevel,
    middle_kernel: ProfileLevel, micro_kernel: ProfileLevel, packing: ProfileLevel,
    overhead: Duration
}
implements! { GemmProfile; AutoTraits, Clone, Copy, Debug, Eq, PartialEq }

fields! { ProfileLevel; calls: u64, time: Duration, flops: u64 }
implements! { ProfileLevel; AutoTraits, Clone, Copy, Debug, Default, Eq, PartialEq }

fields! { Compared; a: BenchResult, b: BenchResult, finding: record::Finding }
implements! { Compared; AutoTraits, Clone, Debug }

implements! { TuneOptions; AutoTraits, Clone, Debug, Default }
methods! { TuneOptions;
    fn device(this: TuneOptions, name: impl Into<String>) -> TuneOptions;
    fn budget(this: TuneOptions, budget: Duration) -> TuneOptions;
    fn seed(this: TuneOptions, seed: u64) -> TuneOptions;
    fn threads(this: TuneOptions, threads: usize) -> TuneOptions;
    fn clear_cache(this: TuneOptions, clear: bool) -> TuneOptions;
    fn timeout(this: TuneOptions, timeout: Duration) -> TuneOptions;
    fn log(this: TuneOptions, path: impl Into<PathBuf>) -> TuneOptions;
    fn worker(this: TuneOptions, program: impl Into<PathBuf>) -> TuneOptions;
}

fields! { Tuning; winner: Option<(FileKernel, BenchResult)>, record: record::Record }
implements! { Tuning; AutoTraits, Clone, Debug }

functions! { kernelmark;
    fn profile_matmul(
        pattern: &(impl ToProblem + ?Sized), options: &BenchOptions
    ) -> Result<Profile>;
    fn open_device(name: &str) -> Result<Box<dyn Device>>;
    fn do_bench[R: Fallible](
        closure: impl FnMut() -> R, options: &BenchOptions
    ) -> Result<Measurement>;
    fn do_bench_paired[S: ?Sized, A: Fallible, B: Fallible](
        state: &mut S, a: impl FnMut(&mut S) -> A, b: impl FnMut(&mut S) -> B,
        options: &CompareOptions
    ) -> Result<Paired>;
    fn check_kernel(
        pattern: &(impl ToProblem + ?Sized), device: &dyn Device, kernel: &dyn Kernel,
        options: &BenchOptions
    ) -> Result<BenchResult>;
    fn compare_kernels(
        pattern: &(impl ToProblem + ?Sized), device: &dyn Device, a: &dyn Kernel, b: &dyn Kernel,
        options: &CompareOptions
    ) -> Result<Compared>;
    fn run_benchmark(
        pattern: &(impl ToProblem + ?Sized), device: &dyn Device, options: &BenchOptions
    ) -> Result<BenchResult>;
    fn run_benchmark_dispatch_only(
        pattern: &(impl ToProblem + ?Sized), device: &dyn Device, options: &BenchOptions
    ) -> Result<BenchResult>;
    fn run_kernel(
        pattern: &(impl ToProblem + ?Sized), device: &dyn Device, kernel: &dyn Kernel,
        options: &BenchOptions
    ) -> Result<BenchResult>;
    fn serve_tuning();
    fn tune(file: &KernelFile, case: &str, options: &TuneOptions) -> Result<Tuning>;
}
