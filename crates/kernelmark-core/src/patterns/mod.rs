//! The built-in patterns, and cases as people type them.

mod case;
mod expand;
mod table;

pub use case::Case;
pub use expand::{MAX_CASES, default_suite, expand_settings, parse_cases};
pub use table::{Key, Kind, PATTERNS, Pattern, find};
