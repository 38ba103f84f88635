//! What the feature `cuda` adds.

use std::ffi::c_void;
use std::fmt::Debug;

use kernelmark::{BenchOptions, CompareOptions, Fallible, GpuStream, Measurement, Paired, Result};

implements! { GpuStream; Unpin, Debug }
methods! { GpuStream;
    fn do_bench[R: Fallible](
        this: &GpuStream, closure: impl FnMut() -> R, options: &BenchOptions
    ) -> Result<Measurement>;
    fn do_bench_paired[S: ?Sized, A: Fallible, B: Fallible](
        this: &GpuStream, state: &mut S, a: impl FnMut(&mut S) -> A, b: impl FnMut(&mut S) -> B,
        options: &CompareOptions
    ) -> Result<Paired>;
}

const _: [unsafe fn(*mut c_void) -> Result<GpuStream>; 2] = [GpuStream::cuda, GpuStream::hip];
