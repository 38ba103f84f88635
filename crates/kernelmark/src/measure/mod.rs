//! The one pipeline: a problem, its kernels and the options go in, and results come out.
//!
//! [`Method::measure`] is all of it. Tools that keep a case set up across many kernels use its two
//! halves, [`Setup::prepare`] and [`Method::sample`]. Nothing here starts a process or prints.

mod catalog;
#[cfg(feature = "files")]
mod file_catalog;
#[cfg(feature = "files")]
mod file_reference;
mod hazards;
mod hosted;
mod observed;
mod pipeline;
mod task;
mod warnings;

pub use catalog::{Catalog, ChosenKernel};
#[cfg(feature = "files")]
pub use file_catalog::FileCatalog;
#[cfg(feature = "files")]
pub(crate) use file_catalog::problem_for_files;
pub use hazards::{HazardPolicy, HazardProbe, Prober};
pub use hosted::{Contents, Cost, Hosted, HostedArm};
pub use observed::{Observed, Observer, Phase, UNOBSERVED};
pub use pipeline::{Competitor, Entrant, Measured, Method, Setup};
pub use task::{Contender, Mode, Task};
pub use warnings::{debug_build_warning, placement_warning};
