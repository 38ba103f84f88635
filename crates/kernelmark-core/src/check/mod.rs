//! Is the kernel right? Contents to try it on, guarded buffers, and the judgement.

mod contents;
mod guarded;
mod judge;
mod verdict;
mod workspace;

pub use contents::Probe;
pub(crate) use verdict::Standard;
pub(crate) use workspace::Workspace;
