//! Everything that differs between operating systems.

mod bystanders;
mod fence;
mod float_modes;
mod shared;
mod system;
mod topology;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(feature = "files")]
pub use bystanders::thread_count;
pub use bystanders::{Bystanders, SHORT_SPINS};
pub use fence::Fenced;
pub use float_modes::FloatModes;
pub use shared::{SharedFile, SharedWord};
pub use system::{cores, cpu_name, free_memory, own_cgroup, read_number, stdout_of};
pub use topology::last_level_caches;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
