//! Everything that differs between operating systems.

mod bystanders;
mod shared;
mod system;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use bystanders::Bystanders;
pub use shared::{SharedFile, SharedWord};
pub use system::{cores, cpu_name, free_memory, own_cgroup, read_number, stdout_of};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Reads a variable and removes it, so that programs which a kernel starts do not inherit it.
pub fn take_variable(name: &str) -> Option<std::ffi::OsString> {
    let value = std::env::var_os(name)?;
    // SAFETY: only a worker has the variable, and it asks before it starts any thread or kernel.
    unsafe { std::env::remove_var(name) };
    Some(value)
}
