//! Apple's GPUs, through Metal itself. On other systems, what needs no Metal is built for its tests.

#[cfg(all(feature = "files", any(target_os = "macos", test)))]
mod file;
#[cfg(target_os = "macos")]
mod native;
#[cfg(any(target_os = "macos", test))]
mod translate;

#[cfg(all(feature = "files", target_os = "macos"))]
pub(crate) use native::file::RUNNER;

#[cfg(target_os = "macos")]
pub(super) const METAL: super::Driver =
    super::Driver { discover: native::discover, open: native::open };

#[cfg(not(target_os = "macos"))]
pub(super) const METAL: super::Driver =
    super::Driver { discover: || Err(elsewhere()), open: |_| Err(elsewhere()) };

#[cfg(not(target_os = "macos"))]
fn elsewhere() -> kernelmark_core::Error {
    kernelmark_core::Error::unsupported(
        "Metal needs macOS, where this backend is untested on hardware",
    )
}
