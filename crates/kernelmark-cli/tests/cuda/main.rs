//! The CUDA and ROCm backend from outside, on a simulator that stands in for the vendors'
//! libraries. With `KERNELMARK_TOOLKITS`, the real drivers are asked for a device too.

#![cfg(target_os = "linux")]

#[path = "../../../kernelmark/examples/cuda_stream.rs"]
mod example;
mod failures;
mod hardware;
mod kernels;
mod machine;
mod overhead;
mod sensors;
mod streams;
mod timing;
