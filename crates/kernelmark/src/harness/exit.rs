//! How a command ends.

use std::process::ExitCode;

use kernelmark_core::Result;
use kernelmark_core::record::{Gate, Record, Status};

use super::{Colour, Terminal};

/// An exit code. The largest that applies wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub(super) u8);

impl Exit {
    pub const FINE: Self = Self(0);
    pub const REGRESSION: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const WRONG: Self = Self(3);
    pub const BROKEN: Self = Self(4);
    pub const NOT_QUIET: Self = Self(5);

    pub fn of_status(status: Status) -> Self {
        match status {
            Status::Wrong | Status::Suspect => Self::WRONG,
            Status::Crashed | Status::Timeout | Status::Failed => Self::BROKEN,
            _ => Self::FINE,
        }
    }

    pub(super) fn of(record: &Record) -> Self {
        let of_results = record.results.iter().map(|result| Self::of_status(result.status));
        let is_tripped = record
            .comparisons
            .iter()
            .any(|comparison| comparison.finding.gate == Some(Gate::Tripped));
        of_results.chain(is_tripped.then_some(Self::REGRESSION)).max().unwrap_or(Self::FINE)
    }

    /// The code for how a command ended, with its error printed.
    pub fn report(ending: Result<Self>) -> ExitCode {
        ExitCode::from(
            ending
                .unwrap_or_else(|error| {
                    Terminal::stderr().problem(Colour::Red, "error", &error.to_string());
                    match error.kind() {
                        kernelmark_core::ErrorKind::Invalid
                        | kernelmark_core::ErrorKind::Unsupported => Self::USAGE,
                        _ => Self::BROKEN,
                    }
                })
                .0,
        )
    }
}

/// The code to end with, once the user has interrupted.
pub fn interrupted() -> Option<Exit> {
    crate::platform::interruption().map(Exit)
}
