//! Tests against the vendors' own compilers, headers and libraries. None needs a GPU.
//!
//! `KERNELMARK_TOOLKITS` names the folder that `.ci/cuda` installs them in.

mod compilers;
mod declarations;
#[cfg(feature = "files")]
mod files;

use std::path::PathBuf;

pub use declarations::CType;
use test_support::skip;

fn toolkits(tool: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("KERNELMARK_TOOLKITS").map(PathBuf::from);
    if folder.is_none() {
        skip(tool, "KERNELMARK_TOOLKITS is not set");
    }
    folder
}
