//! The wgpu backend, on whichever adapter it lists first. They are one program because each that
//! links wgpu is slow to build.

mod closures;
mod commands;
#[path = "../support/extremes.rs"]
mod extremes;
mod failures;
mod files;
mod kernels;
mod overhead;
mod real_time;
#[path = "../support/samples.rs"]
mod samples;
mod spin;
mod support;
mod timing;
