//! The rows of CUDA and ROCm in the table of backends.

use kernelmark_core::record::Style;
use kernelmark_core::suggest::unknown;

#[cfg(feature = "cuda")]
use super::{Vendor, discover, open, telemetry::Monitor};
#[cfg(feature = "cuda")]
use crate::backends::Driver;
use crate::backends::{Backend, BuiltInKernels, Launching};
#[cfg(feature = "files")]
use crate::files::Language;

const OURS: BuiltInKernels = BuiltInKernels::without_settings(&["tuned", "unfused"]);

const CUBLAS: BuiltInKernels = BuiltInKernels {
    names: &["cublas"],
    settings: &["math"],
    validate: |choice| match choice.setting("math") {
        None | Some("tf32") => Ok(()),
        Some(math) => Err(unknown("math mode", math, ["tf32"])),
    },
};

pub static CUDA: Backend = Backend {
    #[cfg(feature = "cuda")]
    driver: Some(Driver::new(|| discover(Vendor::Nvidia), |index| open(Vendor::Nvidia, index))),
    #[cfg(feature = "cuda")]
    sensors: |maker, bus_id| Monitor::of_card(Vendor::Nvidia, maker, bus_id),
    kernels: &[OURS, CUBLAS, BuiltInKernels::TORCH],
    #[cfg(feature = "files")]
    languages: &[Language::Cuda, Language::Ready, Language::CudaLibrary],
    #[cfg(feature = "files")]
    other_languages: &[Language::Hip, Language::Python],
    ..of_either_vendor("cuda")
};

pub static ROCM: Backend = Backend {
    #[cfg(feature = "cuda")]
    driver: Some(Driver::new(|| discover(Vendor::Amd), |index| open(Vendor::Amd, index))),
    #[cfg(feature = "cuda")]
    sensors: |maker, bus_id| Monitor::of_card(Vendor::Amd, maker, bus_id),
    kernels: &[OURS, BuiltInKernels::TORCH],
    #[cfg(feature = "files")]
    languages: &[Language::Hip, Language::HipLibrary],
    #[cfg(feature = "files")]
    other_languages: &[Language::Cuda, Language::Python],
    ..of_either_vendor("rocm")
};

const fn of_either_vendor(name: &'static str) -> Backend {
    const ALWAYS_RAW: &str = "its entry points are always resolved in advance, which is raw";
    Backend {
        launching: Launching {
            line_ups: &[&[Style::Checked, Style::Raw]],
            lacking: &[(Style::Unchecked, ALWAYS_RAW)],
            has_graphs: true,
        },
        #[cfg(all(feature = "cuda", feature = "files"))]
        runner: Some(&super::file::RUNNER),
        ..Backend::named(name)
    }
}
