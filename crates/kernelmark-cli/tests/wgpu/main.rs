//! The wgpu backend, on whichever adapter it lists first. They are one program because each that
//! links wgpu is slow to build.

mod closures;
mod commands;
mod failures;
mod files;
mod kernels;
mod overhead;
#[path = "../support/samples.rs"]
mod samples;
mod scripted;
mod support;
mod timing;
