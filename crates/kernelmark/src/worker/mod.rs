//! Running one job in another process, so that a crash or a hang costs only that job.
//!
//! The coordinator starts a worker, which is usually the same program again. This layer carries
//! requests and answers and keeps deadlines. It does not know what a request means.

mod process;
mod protocol;
mod server;

pub use process::{Worker, WorkerCommand};
pub use server::{Server, serve_if_asked};
