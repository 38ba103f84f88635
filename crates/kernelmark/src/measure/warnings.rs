//! Warnings about the build and the settings that are being measured.

use kernelmark_core::record::{Finding, Verdict};

pub fn debug_build_warning() -> Option<String> {
    let is_debug = cfg!(debug_assertions) || env!("KERNELMARK_OPT_LEVEL") == "0";
    is_debug
        .then(|| "this is a debug build, so its times say little; build with --release".to_owned())
}

/// For two closures. Copies of one function differ by up to 1.4% with where the linker puts them.
pub fn placement_warning(finding: &Finding) -> Option<String> {
    let is_different = matches!(finding.verdict, Verdict::Faster | Verdict::Slower);
    (is_different && finding.speedup?.ln().abs() < 0.02).then(|| {
        "a difference under 2% can come from where the code lies in memory; build with RUSTFLAGS='-C llvm-args=-align-all-functions=6' to rule most of that out".to_owned()
    })
}

pub(super) fn crowding_warning(threads: usize) -> Option<String> {
    let cores = crate::platform::cores();
    (threads > cores).then(|| {
        format!(
            "{threads} threads share {}, so they wait for each other; use --threads {cores}",
            kernelmark_core::units::count(cores, "core")
        )
    })
}
