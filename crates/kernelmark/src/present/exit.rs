//! How a command ends.

use std::collections::HashSet;
use std::process::ExitCode;

use kernelmark_core::record::{Record, Status};
use kernelmark_core::{Error, Result};

use super::{Colour, Terminal, gate};

/// An exit code. The largest that applies wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub(crate) u8);

impl Exit {
    pub const FINE: Self = Self(0);
    pub const REGRESSION: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const WRONG: Self = Self(3);
    pub const BROKEN: Self = Self(4);
    pub const NOT_QUIET: Self = Self(5);

    pub fn of_status(status: Status) -> Self {
        match status {
            _ if status.is_accused() => Self::WRONG,
            _ if status.is_broken() => Self::BROKEN,
            _ => Self::FINE,
        }
    }

    /// The code for a run. It is an error if every case was skipped.
    pub fn of(record: &Record) -> Result<Self> {
        let of_results = record.results.iter().map(|result| Self::of_status(result.status));
        match of_results.max() {
            Some(Self::FINE) if record.complete && is_all_skipped(record) => {
                Err(Error::invalid("nothing ran: every case was skipped"))
            }
            exit => {
                let of_gate = if gate::has_failed(record) { Self::REGRESSION } else { Self::FINE };
                Ok(of_gate.max(exit.unwrap_or(Self::FINE)))
            }
        }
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

/// A comparison counts as skipped when either of its kernels was.
fn is_all_skipped(record: &Record) -> bool {
    let is_skipped =
        |id: &str| record.result(id).is_none_or(|result| result.status == Status::Skipped);
    let mut pairs = record.comparisons.iter();
    record.results.iter().all(|result| result.status == Status::Skipped)
        || (record.comparisons.iter().flat_map(|it| [&it.a, &it.b]).collect::<HashSet<_>>().len()
            == record.results.len()
            && pairs.all(|it| is_skipped(&it.a) || is_skipped(&it.b)))
}
