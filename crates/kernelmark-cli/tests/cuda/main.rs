//! The CUDA and ROCm backend from outside, on a simulator that stands in for the vendors'
//! libraries. With `KERNELMARK_TOOLKITS`, the real drivers are asked for a device too.

#![cfg(target_os = "linux")]

mod building;
#[path = "../../../kernelmark/examples/cuda_stream.rs"]
mod example;
#[path = "../support/extremes.rs"]
mod extremes;
mod failures;
mod files;
mod hardware;
mod host_code;
mod hosted;
mod kernels;
mod machine;
mod overhead;
#[path = "../support/samples.rs"]
mod samples;
mod sensors;
mod streams;
mod timing;
