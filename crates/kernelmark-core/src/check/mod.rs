//! Is the kernel right? Contents to try it on, guarded buffers, and the judgement.

mod answers;
mod contents;
mod families;
mod guarded;
mod judge;
mod rounding_errors;
mod tally;
mod verdict;
mod workspace;

pub(crate) use answers::{Depth, Replay, Standard};
pub use contents::Probe;
pub(crate) use guarded::UNWRITTEN;
pub use tally::{Allowance, Tally};
pub(crate) use workspace::Workspace;
