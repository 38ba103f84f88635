//! Every kernel against an f64 reference, on every instruction set of this CPU.
//!
//! `KERNELMARK_TEST_ISA=NAME` tests that set alone, and fails unless it is the one detected.
//! `KERNELMARK_TEST_EMULATED=1` runs the large cases in fewer layouts and thread counts.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` change how many cases are drawn, and which.

mod api;
mod attention;
mod elementwise;
mod formats;
mod gemm;
mod guarded;
mod linear;
mod rows;
mod support;
