//! The tools that are more than a list of cases. Each is a client of the session and of the one
//! pipeline, and none of them prints.

pub mod builds;
pub mod overhead;
mod peak;
pub mod selftest;
mod serve;
#[cfg(feature = "files")]
pub mod tune;

pub use peak::peak;
pub use serve::serve_if_worker;
