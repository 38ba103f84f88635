//! wgpu's row in the table of backends.

use kernelmark_core::record::Style;

use crate::backends::{Backend, BuiltInKernels, Launching};

pub static WGPU: Backend = Backend {
    #[cfg(feature = "wgpu-31")]
    driver: Some(crate::backends::Driver::new(super::adapters::discover, super::adapters::open)),
    indirection: 1,
    kernels: &[BuiltInKernels::SHADERS],
    launching: Launching {
        line_ups: &[&[Style::Checked, Style::Unchecked]],
        lacking: &[(Style::Raw, "it does not hand out the driver's pipelines or bind groups")],
        has_graphs: false,
    },
    #[cfg(feature = "files")]
    languages: &[crate::files::Language::Wgsl],
    #[cfg(all(feature = "wgpu-31", feature = "files"))]
    runner: Some(&super::file::RUNNER),
    ..Backend::named("wgpu")
};
