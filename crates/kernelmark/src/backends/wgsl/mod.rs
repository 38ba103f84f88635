//! The built-in shaders, as WGSL text. wgpu compiles them, and Metal has them translated. Nothing
//! here touches a device.

mod access;
pub mod lower;
pub mod probes;
pub mod shader;
