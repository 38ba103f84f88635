//! From cases to a record: scheduling jobs, saving each result, resuming, and splitting the work
//! among machines. A session opens no device and prints nothing. It reports [`Event`]s, which a
//! front end draws.

mod devices;
mod fitness;
mod hazards;
mod job;
mod listing;
mod machine;
mod requests;
mod run;
mod settings;
mod shard;
mod sweep;

pub use devices::{Inventory, adapter_name, choose_devices, inventory, libraries};
pub use job::Job;
pub use listing::planned_record;
pub use machine::this_machine;
pub use requests::Request;
pub use run::{Ending, Event, run};
pub use settings::{Settings, is_stdout};
pub use shard::Shard;
pub use sweep::Sweep;

pub use crate::platform::cores;
