//! The CPU's row in the table of backends.

use kernelmark_core::device::Cache;

use super::{Cpu, blas, discover, forced_isa, ggml, open};
use crate::backends::{Backend, BuiltInKernels, Driver};
#[cfg(feature = "files")]
use crate::files::Language;

pub static CPU: Backend = Backend {
    driver: Some(Driver {
        discover,
        open,
        open_sharing: Some(|file| Box::new(Cpu::sharing(file))),
    }),
    is_host: true,
    default_cache: Cache::Warm,
    kernels: &[
        BuiltInKernels {
            names: &[
                "tuned",
                "naive",
                "unfused",
                "broadcast-b",
                "shared-b",
                "private-b",
                "openblas",
                "blis",
                "onednn",
                "mkl",
                "ggml",
            ],
            settings: &["isa"],
            validate: |choice| forced_isa(choice).map(drop),
        },
        BuiltInKernels::TORCH,
    ],
    libraries: || blas::survey().into_iter().chain([ggml::survey()]).collect(),
    #[cfg(feature = "files")]
    languages: &[Language::C, Language::Cpp, Language::Library, Language::Python],
    #[cfg(feature = "files")]
    runner: Some(&super::file::RUNNER),
    ..Backend::named("cpu")
};
