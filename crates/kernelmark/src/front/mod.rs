//! What the two terminal front ends, the command and `cargo bench`, have in common: their flags,
//! and drawing a session's events. Both therefore have the same options, table and exit codes.

mod console;
mod flags;
mod output;

pub use console::{interrupted, run};
pub use flags::{FLAGS, Flag};
pub use output::{conclude, list, publish_text};

pub use crate::platform::{catch_interruptions, link};
