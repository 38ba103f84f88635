//! Tests against the vendors' own compilers, headers and libraries. None needs a GPU.
//!
//! `KERNELMARK_TOOLKITS` names the folder that `.ci/cuda` installs them in.

mod compilers;
mod declarations;
#[cfg(feature = "files")]
mod files;

use std::path::PathBuf;

pub use declarations::CType;

/// Fails if `KERNELMARK_REQUIRE` names the tool, and otherwise says that the test is skipped.
fn skip(tool: &str, reason: &str) {
    let required = std::env::var("KERNELMARK_REQUIRE").unwrap_or_default();
    assert!(!required.split(',').any(|name| name.trim() == tool), "{tool} is required: {reason}");
    eprintln!("skipped, for want of {tool}: {reason}");
}

fn toolkits(tool: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("KERNELMARK_TOOLKITS").map(PathBuf::from);
    if folder.is_none() {
        skip(tool, "KERNELMARK_TOOLKITS is not set");
    }
    folder
}
