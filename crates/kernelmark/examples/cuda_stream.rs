//! Times a kernel of your own on your own CUDA stream, and compares two ways to launch it.
//!
//! Run it with `cargo run --release --features cuda --example cuda_stream`. It uses cudarc, but any
//! library that gives a raw stream will do, and `GpuStream::hip` takes a HIP stream the same way.

use std::error::Error;

use cudarc::driver::{CudaContext, CudaSlice, LaunchConfig, PushKernelArg};
use kernelmark::{BenchOptions, CompareOptions, GpuStream};

const SOURCE: &str = r#"
extern "C" __global__ void halve(float* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 0.5f;
}"#;
const LEN: u32 = 1 << 16;

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let halve = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("halve")?;
    let mut x = stream.alloc_zeros::<f32>(LEN as usize)?;

    // It only launches. Waiting for the GPU is the timer's job.
    let launch = |x: &mut CudaSlice<f32>, threads: u32| {
        let (grid_dim, block_dim) = ((LEN.div_ceil(threads), 1, 1), (threads, 1, 1));
        let config = LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 };
        // SAFETY: the arguments are the kernel's, and it stays within `LEN` elements.
        unsafe { stream.launch_builder(&halve).arg(x).arg(&LEN).launch(config) }
    };

    // SAFETY: the stream and its context outlive `timed`.
    let timed = unsafe { GpuStream::cuda(stream.cu_stream().cast()) }?;
    let cold = timed.do_bench(|| launch(&mut x, 256), &BenchOptions::default())?;
    println!("256 threads to a block, cold cache: {cold}");

    let warm = CompareOptions::default().clear_cache(false);
    let paired = timed.do_bench_paired(&mut x, |x| launch(x, 32), |x| launch(x, 256), &warm)?;
    println!("32 threads against 256, warm cache: {paired}");
    cold.warnings().iter().chain(paired.b.warnings()).for_each(|warning| println!("{warning}"));
    Ok(())
}
