//! Where the tuned matrix product spends its time.

use kernelmark_core::device::{Device, Kernel, KernelChoice, Timing};
use kernelmark_core::graph::{Plan, Slot, Step};
use kernelmark_core::record::BenchResult;
use kernelmark_core::{BenchOptions, DType, Error, Problem, Result};
use kernelmark_kernels::{Engine, GemmOptions, GemmProfile, MatMut};

use super::tuned::{Tuned, matrix};
use super::{Cpu, FnKernel, kernel_error};
use crate::backends::support::graph_of;

/// Enough for a steady median, however short the call.
const MOST_KEPT: usize = 10_000;

/// A matrix product, timed as usual and then level by level.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The usual measurement, with no clock reads inside the call.
    pub result: BenchResult,
    /// The median one of many profiled calls, unless the kernel was wrong or could not run.
    pub levels: Option<GemmProfile>,
}

/// `run` checks and times a kernel, as `run_kernel` does.
pub fn profile_gemm(
    problem: &Problem,
    options: &BenchOptions,
    run: impl Fn(&dyn Device, &dyn Kernel, &BenchOptions) -> Result<BenchResult>,
) -> Result<Profile> {
    let (options, cpu) = (options.clone().timing(Timing::Kernel), Cpu::new());
    let graph = graph_of(problem)?;
    if graph.dtype() != DType::F32 {
        return Err(Error::invalid(format!("{} is not in f32", problem.name()))
            .with_help("only f32 products have levels to profile"));
    }
    let is_packed = !super::layers::layers(graph, false).is_empty();
    let dims = match Plan::fused(graph).steps[..] {
        [
            Step::MatMul {
                dims,
                bias: None,
                activation: None,
                residual: None,
                a: Slot::Tensor(0),
                b: Slot::Tensor(1),
                ..
            },
        ] if dims.batch == 1 && !is_packed => dims,
        _ => {
            return Err(Error::invalid(format!(
                "{} is not one plain matrix product",
                problem.name()
            ))
            .with_help("profile a matmul with no batch, or a gemv"));
        }
    };
    let choice = KernelChoice::parse(&options.kernel, options.threads)?;
    let tuned = Tuned::choose(&choice)?.ok_or_else(|| {
        Error::invalid(format!("{choice} has no levels to profile"))
            .with_help("use tuned, broadcast-b, shared-b or private-b")
    })?;
    let result = run(&cpu, cpu.kernel(&choice)?.as_ref(), &options)?;
    if result.median_ns.is_none() {
        return Ok(Profile { result, levels: None });
    }
    let mut engine = Engine::with_isa(tuned.isa, choice.threads).map_err(kernel_error)?;
    let (gemm, mut profiles) =
        (GemmOptions::default().strategy(tuned.strategy), Vec::with_capacity(MOST_KEPT));
    let profiling = FnKernel::new(&choice.name, |inputs, out| {
        let (a, b) = (
            matrix(inputs[0], dims.m, dims.k, dims.transpose_a)?,
            matrix(inputs[1], dims.k, dims.n, dims.transpose_b)?,
        );
        let profile = engine.profile_gemm(a, b, MatMut::new(out, dims.m, dims.n)?, &gemm)?;
        profiles.extend((profiles.len() < MOST_KEPT).then_some(profile));
        Ok::<(), kernelmark_kernels::Error>(())
    });
    let profiled = run(&cpu, &profiling.threads(choice.threads), &options)?;
    if profiled.median_ns.is_none() {
        return Ok(Profile { result: profiled, levels: None });
    }
    profiles.sort_by_key(|profile| profile.wall);
    Ok(Profile { result, levels: Some(profiles.swap_remove(profiles.len() / 2)) })
}
