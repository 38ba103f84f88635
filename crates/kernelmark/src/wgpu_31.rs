//! Timing on a [wgpu] 31 device of your own. It needs the feature `wgpu-31`.
//!
//! | To | Use |
//! |---|---|
//! | Time the commands that a closure records | [`do_bench`] |
//! | Learn whether one closure's commands are faster than another's | [`do_bench_paired`] |
//! | Check and time a pattern on your device | [`Wgpu`] and [`run_benchmark`](crate::run_benchmark) |
//!
//! Request the device with [`wgpu::Features::TIMESTAMP_QUERY`], or times will be the host's.

pub use wgpu;

#[doc(inline)]
pub use crate::backends::wgpu::{Wgpu, do_bench, do_bench_paired};
