//! What the command line and `cargo bench` share: options, workers, the run loop and its table.
//!
//! The coordinator schedules, saves and prints, and never opens a device. Each case runs in a
//! worker: the same program, started again.

mod breakdown;
mod builds;
mod coordinator;
mod devices;
mod exit;
mod flags;
mod job;
mod labels;
mod listing;
mod machine;
mod markdown;
pub mod overhead;
mod protocol;
mod selftest;
mod session;
mod shard;
mod sweep;
mod table;
mod terminal;
#[cfg(feature = "files")]
mod tune;
mod wording;
mod worker;

pub use breakdown::{
    Breakdown, SUM_OF_KERNELS, breakdowns, grouped, weighted_speedups, workload_notes,
};
pub use builds::{compare_builds, is_bench_binary};
pub use coordinator::{Program, Worker};
pub use devices::{Inventory, adapter_name, choose_devices, inventory};
pub use exit::{Exit, interrupted};
pub use flags::{FLAGS, Flag, Settings};
pub use job::Job;
pub use labels::{Labels, machine_kinds};
pub use listing::list;
pub use machine::this_machine;
pub use markdown::{SIGNATURE as MARKDOWN_SIGNATURE, markdown};
pub use protocol::{Contender, Mode, Request, Task};
pub use selftest::{Cell, SelfTest, Trials};
pub use session::{conclude, publish_text, run};
pub use shard::Shard;
pub use sweep::Sweep;
pub use table::show_record;
pub use terminal::{Colour, Terminal, plain};
#[cfg(feature = "files")]
pub use tune::{Log, Search, Searched, Winners};
pub use wording::{check_text, conclusions, finding_text, machine_warnings};
pub use worker::{Catalog, serve_if_worker};

pub(crate) use builds::BENCH_MARKER;

pub use crate::backends::{DeviceChoice, KERNELS, validate_kernel};
pub use crate::platform::{catch_interruptions, cores, link};
