//! `kernelmark::wgpu_31`.

use kernelmark::wgpu_31::{Wgpu, wgpu};
use kernelmark::{BenchOptions, CompareOptions, Device, Fallible, Measurement, Paired, Result};

implements! { Wgpu; Unpin, Device }
methods! { Wgpu;
    fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Wgpu;
}

functions! { kernelmark::wgpu_31;
    fn do_bench[R: Fallible](
        device: &wgpu::Device, queue: &wgpu::Queue,
        record: impl FnMut(&mut wgpu::CommandEncoder) -> R, options: &BenchOptions
    ) -> Result<Measurement>;
    fn do_bench_paired[A: Fallible, B: Fallible](
        device: &wgpu::Device, queue: &wgpu::Queue, a: impl FnMut(&mut wgpu::CommandEncoder) -> A,
        b: impl FnMut(&mut wgpu::CommandEncoder) -> B, options: &CompareOptions
    ) -> Result<Paired>;
}
