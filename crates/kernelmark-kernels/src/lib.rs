//! Fast CPU kernels for machine learning: matrix products, quantised layers, attention, norms,
//! softmax and activations, as safe functions over slices.
//!
//! The crate has no dependencies and needs no compiler flags: it picks AVX-512, AVX2, NEON or plain
//! Rust when it runs. It is the yardstick of the kernelmark benchmark harness, and works alone.
//!
//! ```
//! use kernelmark_kernels::{Activation, Engine, GemmOptions, MatMut, MatRef};
//!
//! let mut engine = Engine::new(2)?; // two threads, counting this one
//!
//! // A linear layer: out = relu(x·weightsᵀ + bias).
//! let x = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
//! let weights = [1.0, 0.0, 1.0, 0.0, -1.0, 0.0];
//! let mut out = [0.0; 4];
//! engine.gemm(
//!     MatRef::new(&x, 2, 3)?,
//!     MatRef::new(&weights, 2, 3)?.transposed(),
//!     MatMut::new(&mut out, 2, 2)?,
//!     &GemmOptions::default().bias(&[0.5, 3.0]).activation(Activation::Relu),
//! )?;
//! assert_eq!(out, [4.5, 1.0, 10.5, 0.0]);
//!
//! // Mismatched lengths are an error, not a panic.
//! let error = engine.softmax(&x, 3, &mut out).unwrap_err();
//! assert_eq!(error.to_string(), "the length of out is 4, but should be 6");
//! # Ok::<(), kernelmark_kernels::Error>(())
//! ```
//!
//! # The kernels
//!
//! Each is a method of [`Engine`], which owns the threads and their scratch memory. Make one engine
//! and keep it: once it has run a shape, running it again allocates nothing. Tensors are row-major
//! and may have any alignment, though 64 bytes is fastest.
//!
//! | Task | Methods |
//! |---|---|
//! | Matrix products, with transposes, strides and a fused epilogue | [`gemm`](Engine::gemm), [`gemv`](Engine::gemv) |
//! | The same with weights packed once | [`pack_weights`](Engine::pack_weights), [`gemm_packed`](Engine::gemm_packed) |
//! | A layer with quantised, f16 or bf16 weights | [`pack_linear`](Engine::pack_linear), [`linear`](Engine::linear) |
//! | To f16 or bf16, and back | [`narrow`](Engine::narrow), [`widen`](Engine::widen) |
//! | Attention: causal or not, grouped heads, decode or prefill | [`attention`](Engine::attention) |
//! | Softmax | [`softmax`](Engine::softmax), [`softmax_in_place`](Engine::softmax_in_place) |
//! | Norms | [`layer_norm`](Engine::layer_norm), [`rms_norm`](Engine::rms_norm) |
//! | A residual sum and its norm | [`add_layer_norm`](Engine::add_layer_norm), [`add_rms_norm`](Engine::add_rms_norm) |
//! | ReLU, GELU and SiLU | [`activation`](Engine::activation), [`gated_activation`](Engine::gated_activation) |
//! | Elementwise arithmetic | [`saxpy`](Engine::saxpy), [`add`](Engine::add), [`multiply`](Engine::multiply), [`scale`](Engine::scale) |
//! | Where a product spends its time | [`profile_gemm`](Engine::profile_gemm) |
//! | Loops to time for the machine's ceilings | [`burn_fma`](Engine::burn_fma), [`burn`](Engine::burn), [`stream_read`](Engine::stream_read), [`stream_copy`](Engine::stream_copy), [`stream_update`](Engine::stream_update), [`burn_nops`] |
//!
//! ```
//! use kernelmark_kernels::{AttentionOptions, Engine, Isa};
//!
//! // Four query heads share two key heads, over 16 tokens of 8 floats each.
//! let options = AttentionOptions::new(4, 16, 16, 8).kv_heads(2).causal(true);
//! let (query, key, value) = (vec![0.1; 4 * 16 * 8], vec![0.2; 2 * 16 * 8], vec![3.0; 2 * 16 * 8]);
//! let mut out = vec![0.0; query.len()];
//!
//! for isa in Isa::available() {
//!     Engine::with_isa(isa, 1)?.attention(&query, &key, &value, &mut out, &options)?;
//!     assert!(out.iter().all(|mean| (mean - 3.0).abs() < 1e-5));
//! }
//! # Ok::<(), kernelmark_kernels::Error>(())
//! ```
//!
//! # Accuracy
//!
//! All arithmetic is in `f32`, except as [`Arithmetic`] says for `linear`. A NaN in an input gives NaN
//! in the outputs that depend on it.
//!
//! | Function | Largest error |
//! |---|---|
//! | `exp`, in softmax, attention and the activations | 3 ULP from 0 to −10, and 5 ULP on to −87.3; exactly 0 below −87.7 |
//! | `erf`, in GELU | 3·2⁻²⁴, which is 3 ULP of a value just under 1 |
//! | GELU in either form, and SiLU | 3·2⁻²⁴ times the size of the input |
//!
//! The order of a sum depends on the instruction set, the cache sizes and the number of threads.
//! With those fixed, the same call gives the same bits every time.

mod activation;
mod attention;
mod backlog;
mod caches;
mod elementwise;
mod engine;
mod error;
mod gemm;
mod gemv;
mod half;
mod isa;
mod linear;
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
pub use gemm::{GemmOptions, GemmProfile, PackedWeights, ProfileLevel, Strategy};
pub use half::Half;
pub use isa::Isa;
pub use linear::{Arithmetic, LinearOptions, LinearWeights, WeightFormat};
pub use matrix::{MatMut, MatRef};
pub use probe::burn_nops;
