//! Is this kernel right, how close is it to the hardware's limit, and is it really faster than that
//! one?
//!
//! | To | Use |
//! |---|---|
//! | Time a closure | [`do_bench`] |
//! | Learn whether one closure is faster than another | [`do_bench_paired`] |
//! | Check and time a built-in kernel on a pattern | [`run_benchmark`] |
//! | Check and time your own kernel | [`FnKernel`] and [`run_kernel`] |
//! | Check two kernels and compare them | [`compare_kernels`] |
//! | Do all that under `cargo bench`, with a table, a record and a gate | [`Bench`] |
//! | Run or tune a `.c`, `.wgsl` or `.cu` file | `KernelFile` and `tune`, with the `files` feature |
//! | See where the CPU's matrix product spends its time | [`profile_matmul`] |
//! | Time commands on your own wgpu device | `wgpu_31`, with the `wgpu-31` feature |
//! | Time a closure on your own CUDA or HIP stream | `GpuStream`, with the `cuda` feature |
//! | Read a saved record | [`record::Record`] |
//!
//! A kernel that is wrong gets no time. Each is checked against an f64 reference before it is
//! timed, between blocks of samples and after the last, on new contents each time.
//!
//! # A pattern of your own
//!
//! What to compute is a built-in [`Case`], an [`Operation`] with its own reference, or a
//! [`BenchmarkPattern`]: a graph that every device can run, check and time with no further code.
//!
//! ```
//! use kernelmark::{BenchOptions, BenchmarkPattern, Cpu, DType, Graph, Result, Status, Tier};
//!
//! struct MlpIn {
//!     tokens: usize,
//! }
//!
//! impl BenchmarkPattern for MlpIn {
//!     fn name(&self) -> &str {
//!         "mlp_in"
//!     }
//!
//!     fn tier(&self) -> Tier {
//!         Tier::L2
//!     }
//!
//!     fn sizes(&self) -> Vec<(&str, usize)> {
//!         vec![("tokens", self.tokens)]
//!     }
//!
//!     fn graph(&self) -> Result<Graph> {
//!         let mut graph = Graph::builder(DType::F32);
//!         let x = graph.input("x", [self.tokens, 64]);
//!         let (gamma, beta) = (graph.parameter("gamma", [64]), graph.parameter("beta", [64]));
//!         let (w, bias) = (graph.parameter("w", [64, 256]), graph.parameter("bias", [256]));
//!         let x = graph.layer_norm(x, gamma, beta, 1e-5);
//!         let x = graph.matmul(x, w);
//!         let x = graph.add(x, bias);
//!         let x = graph.gelu(x);
//!         graph.finish(x)
//!     }
//! }
//!
//! let result = kernelmark::run_benchmark(&MlpIn { tokens: 32 }, &Cpu::new(), &BenchOptions::default())?;
//! assert_eq!(result.status, Status::Ok);
//! println!("{result}");
//! # Ok::<(), kernelmark::Error>(())
//! ```

mod api;
mod bench;
mod closure;
mod platform;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

// The layers, which docs/architecture.md describes. They are shared with the command, which pins
// this crate's exact version, and are not promised.
#[doc(hidden)]
pub mod backends;
#[cfg(feature = "files")]
#[doc(hidden)]
#[cfg_attr(
    not(all(feature = "cuda", feature = "wgpu-31")),
    allow(dead_code, unused_imports, reason = "parts are for one GPU backend alone")
)]
pub mod files;
#[doc(hidden)]
pub mod front;
#[doc(hidden)]
pub mod measure;
#[doc(hidden)]
pub mod present;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod tools;
#[doc(hidden)]
pub mod worker;

pub use api::{
    Compared, check_kernel, compare_kernels, do_bench, do_bench_paired, profile_matmul,
    run_benchmark, run_benchmark_dispatch_only, run_kernel,
};
#[cfg(feature = "files")]
pub use api::{TuneOptions, Tuning, serve_tuning, tune};
#[doc(inline)]
pub use backends::cpu::{Cpu, FnKernel, Profile};
#[cfg(feature = "cuda")]
#[doc(inline)]
pub use backends::cuda::GpuStream;
#[doc(inline)]
pub use backends::open_device;
pub use bench::{Bench, Group};
pub use closure::{Fallible, Paired};
#[cfg(feature = "files")]
#[doc(inline)]
pub use files::{FileKernel, KernelFile};
#[doc(inline)]
pub use kernelmark_core::{
    BenchOptions, BenchmarkPattern, Case, CompareOptions, DType, Error, ErrorKind, Measurement,
    Operation, Precision, Problem, Result, Role, Tensor, TensorSpec, Tier, ToProblem,
    device::{self, Cache, Device, GpuPeak, Kernel, Timing},
    graph::{self, Graph},
    record::{self, BenchResult, Status, Verdict},
};
pub use kernelmark_kernels::{GemmProfile, ProfileLevel};
