//! What a backend implements to run kernel files.

use kernelmark_core::Result;
use kernelmark_core::device::{Binding, Device, Launch};

use super::Recipe;
use crate::backends;

/// Each copy binds all of [`Recipe::tensors`], at their sizes.
type Prepare = for<'a> fn(&'a dyn Device, &Recipe, &[Vec<Binding>]) -> Result<Box<dyn Launch + 'a>>;

pub struct Runner {
    /// Compiles into the cache, if the backend keeps one. A search does this on every core at once.
    pub build: fn(&dyn Device, &Recipe) -> Result<()>,
    /// Compiles, holds the arguments to the kernel's own parameters, and binds them.
    pub prepare: Prepare,
}

pub(super) fn of_backend(backend: &str) -> Option<&'static Runner> {
    match backend {
        "cpu" => Some(&backends::cpu::file::RUNNER),
        #[cfg(feature = "wgpu-31")]
        "wgpu" => Some(&backends::wgpu::file::RUNNER),
        #[cfg(feature = "cuda")]
        "cuda" | "rocm" => Some(&backends::cuda::file::RUNNER),
        #[cfg(all(feature = "metal", target_os = "macos"))]
        "metal" => Some(&backends::metal::RUNNER),
        _ => None,
    }
}

/// The part of a compiler's log that is worth showing, with a line break before each line.
pub fn excerpt(log: &str) -> String {
    const LINES: usize = 20;
    const WIDTH: usize = 300;
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    // Warnings must not crowd the first error out.
    let first_error = lines.iter().position(|line| line.contains("error")).unwrap_or(0);
    let shown = lines.iter().skip(if lines.len() > LINES { first_error } else { 0 }).take(LINES);
    shown.flat_map(|line| ['\n'].into_iter().chain(line.chars().take(WIDTH))).collect()
}
