//! The table of backends. Nothing outside this folder names one: a new backend is a folder whose
//! `about.rs` describes it, and a row in [`BACKENDS`].

mod choice;
mod description;
#[cfg(feature = "files")]
mod file_kernel;
#[cfg(feature = "files")]
#[cfg(any(feature = "wgpu-31", all(feature = "metal", any(target_os = "macos", test))))]
mod packing;
#[cfg(feature = "files")]
pub mod python;
mod support;
#[cfg(any(feature = "wgpu-31", all(feature = "metal", any(target_os = "macos", test))))]
mod wgsl;

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(not(feature = "cuda"))]
mod cuda {
    pub mod about;
}
#[cfg(feature = "metal")]
pub(crate) mod metal;
#[cfg(not(feature = "metal"))]
mod metal {
    pub mod about;
}
#[cfg(feature = "mlx")]
pub(crate) mod mlx;
#[cfg(not(feature = "mlx"))]
mod mlx {
    pub mod about;
}
#[cfg(test)]
mod toy;
#[cfg(feature = "wgpu-31")]
pub(crate) mod wgpu;
#[cfg(not(feature = "wgpu-31"))]
mod wgpu {
    pub mod about;
}

pub use choice::{DeviceChoice, driver, is_host, kernel_names, open_device, validate_kernel};
pub(crate) use cpu::profile_gemm;
pub use description::{Adapter, Backend, BuiltInKernels, Driver, Launching, Sensors};
#[cfg(feature = "files")]
pub use file_kernel::implied_backend;
pub use support::bound_graph;

pub static BACKENDS: &[&Backend] = &[
    &cpu::about::CPU,
    &wgpu::about::WGPU,
    &cuda::about::CUDA,
    &cuda::about::ROCM,
    &metal::about::METAL,
    &mlx::about::MLX,
    #[cfg(test)]
    &toy::TOY,
];
