//! The Rust functions: the front end that measures in the caller's own process.

mod closures;
#[cfg(feature = "files")]
mod kernel_file;
mod run;
#[cfg(feature = "files")]
mod tune;

pub use closures::{do_bench, do_bench_paired};
pub use run::{
    Compared, check_kernel, compare_kernels, profile_matmul, run_benchmark,
    run_benchmark_dispatch_only, run_kernel,
};
#[cfg(feature = "files")]
pub use tune::{TuneOptions, Tuning, serve_tuning, tune};
