//! Metal's row in the table of backends.

use kernelmark_core::record::Style::{Autoreleased, Checked, Raw, Retained, Unchecked};

use crate::backends::{Backend, BuiltInKernels, Launching};

pub static METAL: Backend = Backend {
    #[cfg(feature = "metal")]
    driver: Some(super::DRIVER),
    kernels: &[BuiltInKernels::SHADERS],
    launching: Launching {
        line_ups: &[&[Checked, Unchecked], &[Checked, Raw], &[Autoreleased, Retained]],
        lacking: &[],
        has_graphs: false,
    },
    #[cfg(feature = "files")]
    languages: &[crate::files::Language::Metal],
    #[cfg(all(feature = "metal", feature = "files", target_os = "macos"))]
    runner: Some(&super::native::file::RUNNER),
    ..Backend::named("metal")
};
