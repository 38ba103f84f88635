//! What the first release, commit 6b661ff, promised: its Rust items, commands, exit codes, kernel
//! headers and saved files.
//!
//! A failure here means that a change breaks a user of that release, so fix the change and not the
//! test. The files in `saved` were written by that release and are never regenerated. They hold
//! hashes of the files in `kernels`, so not a byte of those may change either.
//!
//! To see that a test is true of the release itself, set `KERNELMARK_BIN` to its binary.

mod api;
#[cfg(unix)]
mod commands;
#[cfg(unix)]
mod folder;
#[cfg(unix)]
mod headers;
#[cfg(unix)]
mod saved;
