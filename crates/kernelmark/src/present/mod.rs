//! Tables, Markdown and exit codes. Each is a function of the record alone.

mod breakdown;
mod exit;
mod gate;
mod grouping;
mod labels;
mod markdown;
mod table;
mod terminal;
mod wording;

pub use breakdown::{Breakdown, SUM_OF_KERNELS, breakdowns, weighted_speedups, workload_notes};
pub use exit::Exit;
pub use gate::is_lost;
pub use grouping::grouped;
pub use labels::{Labels, machine_kinds};
pub use markdown::{SIGNATURE as MARKDOWN_SIGNATURE, markdown};
pub use table::{Table, record_text, show_record};
pub use terminal::{Colour, Terminal, one_line, plain};
pub use wording::{check_text, conclusions, fast_p, finding_text, machine_warnings, python_facts};
