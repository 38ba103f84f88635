//! Is the kernel right? Contents to try it on, guarded buffers, and the judgement.

mod contents;
mod judge;
mod workspace;

pub use contents::Probe;
pub(crate) use workspace::Workspace;
