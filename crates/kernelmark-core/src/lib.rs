//! The device-independent half of [kernelmark](https://docs.rs/kernelmark): graphs, the f64
//! reference, the check, the sampler, the statistics and the record.
//!
//! Depend on `kernelmark`, which re-exports all of this that is promised. This crate knows no real
//! device and no tuned kernel, so the reference cannot share a mistake with either.

#![forbid(unsafe_code)]

pub mod device;
pub mod graph;
pub mod record;

// Shared with kernelmark's other crates, which pin this one's exact version.
#[doc(hidden)]
pub mod arm;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod launcher;
#[doc(hidden)]
pub mod leftovers;
#[doc(hidden)]
pub mod patterns;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod rig;
#[doc(hidden)]
pub mod sampler;
#[doc(hidden)]
pub mod suggest;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod units;

mod ceiling;
mod choice;
mod error;
mod measurement;
mod operation;
mod options;
mod parallel;
mod precision;
mod problem;
mod readings;
mod reference;
mod tensor;
mod words;

pub use error::{Error, ErrorKind, Result};
#[doc(inline)]
pub use format::DType;
pub use measurement::Measurement;
pub use operation::Operation;
#[doc(hidden)]
pub use options::MAX_SAMPLES;
pub use options::{BenchOptions, CompareOptions};
#[doc(inline)]
pub use patterns::Case;
pub use precision::Precision;
pub use problem::{BenchmarkPattern, Problem, Tier, ToProblem};
pub use tensor::{Role, Tensor, TensorSpec};
