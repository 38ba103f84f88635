//! Apple's GPUs, through Metal itself. On other systems, what needs no Metal is built for its tests.

pub mod about;
#[cfg(all(feature = "files", any(target_os = "macos", test)))]
mod file;
#[cfg(target_os = "macos")]
mod native;
#[cfg(any(target_os = "macos", test))]
mod translate;

#[cfg(target_os = "macos")]
const DRIVER: super::Driver = super::Driver::new(native::discover, native::open);

#[cfg(not(target_os = "macos"))]
const DRIVER: super::Driver = super::Driver::new(|| Err(elsewhere()), |_| Err(elsewhere()));

#[cfg(not(target_os = "macos"))]
fn elsewhere() -> kernelmark_core::Error {
    kernelmark_core::Error::unsupported(
        "Metal needs macOS, where this backend is untested on hardware",
    )
}
