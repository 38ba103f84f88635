//! What the command line and `cargo bench` share: options, workers, the run loop and its table.
//!
//! The coordinator schedules, saves and prints, and never opens a device. Each case runs in a
//! worker: the same program, started again.

mod builds;
mod coordinator;
mod devices;
mod flags;
mod machine;
mod markdown;
mod protocol;
mod selftest;
mod session;
mod table;
mod terminal;
mod worker;

pub use builds::{compare_builds, is_bench_binary};
pub use coordinator::{Program, Worker};
pub use devices::{Inventory, choose_devices, inventory};
pub use flags::{FLAGS, Flag, Settings};
pub use machine::this_machine;
pub use protocol::{Contender, Mode, Request, Task};
pub use selftest::{Cell, SelfTest, Trials};
pub use session::{Exit, Job, conclude, list, run};
pub use table::show_record;
pub use terminal::{Colour, Terminal, plain};
pub use worker::{Catalog, serve_if_worker};

pub(crate) use builds::BENCH_MARKER;

pub use crate::backends::{DeviceChoice, KERNELS, validate_kernel};
pub use crate::platform::{cores, link};
