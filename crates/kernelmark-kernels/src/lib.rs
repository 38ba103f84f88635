//! Fast f32 CPU kernels for machine learning, with no dependencies.
//!
//! Every kernel is a method of [`Engine`].

mod activation;
mod attention;
mod caches;
mod elementwise;
mod engine;
mod error;
mod gemm;
mod gemv;
mod isa;
mod math;
mod matrix;
mod norm;
mod pool;
mod probe;
mod scratch;
mod simd;
mod softmax;
mod team;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use caches::Caches;
pub use engine::Engine;
pub use error::Error;
pub use gemm::{GemmOptions, PackedWeights, Strategy};
pub use isa::Isa;
pub use matrix::{MatMut, MatRef};
pub use probe::burn_nops;
