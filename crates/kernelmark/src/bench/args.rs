//! A bench's arguments: the command line's flags, and those that Cargo and nextest pass.

use std::ffi::OsString;

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};
use lexopt::Arg::{Long, Short, Value};

use crate::front::{FLAGS, Flag};
use crate::session::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Measure,
    Test,
    Once,
    List,
    Help,
}

pub(super) struct Args {
    pub action: Action,
    pub settings: Settings,
    names: Vec<String>,
    skipped: Vec<String>,
    is_exact: bool,
    /// Only ignored tests are wanted, and a bench has none.
    wants_ignored: bool,
}

/// The program's own code chooses its kernels and their device.
fn flags() -> impl Iterator<Item = &'static Flag> {
    FLAGS.iter().filter(|flag| !["device", "kernel"].contains(&flag.name))
}

const OWN_FLAGS: [(&str, &str); 5] = [
    ("list", "Print the names, and set nothing up"),
    ("exact", "Match whole names"),
    ("skip NAME", "Leave out the names that contain this"),
    ("test", "Check each kernel, and time nothing"),
    ("once", "Check one call of each kernel in this process, for a debugger"),
];

pub(super) fn help() -> String {
    let shared = flags()
        .map(|flag| (format!("{} {}", flag.name, flag.value.unwrap_or_default()), flag.help()));
    let lines = OWN_FLAGS
        .into_iter()
        .map(|(usage, help)| (usage.to_owned(), help.to_owned()))
        .chain(shared)
        .map(|(usage, help)| format!("  --{usage:<21}{help}\n"));
    format!(
        "Usage: cargo bench -- [NAME]... [OPTIONS]\n\nRuns each CASE/KERNEL that contains a NAME.\n\nOptions:\n{}",
        lines.collect::<String>()
    )
}

impl Args {
    pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let bad_usage = |error: lexopt::Error| {
            Error::invalid(error.to_string()).with_help("see the options with --help")
        };
        let mut parser = lexopt::Parser::from_args(args);
        let mut args = Self {
            action: Action::Test,
            settings: Settings::default(),
            names: Vec::new(),
            skipped: Vec::new(),
            is_exact: false,
            wants_ignored: false,
        };
        // Cargo passes --bench last, whatever else the user asked for.
        let (mut asked, mut is_bench) = (None, false);
        while let Some(arg) = parser.next().map_err(bad_usage)? {
            match arg {
                Value(name) => args.names.push(name.to_string_lossy().into_owned()),
                Long("bench") => is_bench = true,
                Long("help") | Short('h') => asked = Some(Action::Help),
                Long("list") => asked = Some(Action::List),
                Long("test") => asked = asked.or(Some(Action::Test)),
                Long("once") => asked = asked.or(Some(Action::Once)),
                Long("exact") => args.is_exact = true,
                Long("ignored") => args.wants_ignored = true,
                Long("skip") => args
                    .skipped
                    .push(parser.value().map_err(bad_usage)?.to_string_lossy().into_owned()),
                // Meant for the standard harness, in the other targets of the same `cargo test`.
                Long("nocapture" | "no-capture" | "show-output" | "include-ignored" | "quiet")
                | Short('q') => {}
                Long("format" | "color" | "test-threads" | "logfile") | Short('Z') => {
                    _ = parser.value().map_err(bad_usage)?
                }
                Long(name) => {
                    let own = OWN_FLAGS.iter().filter_map(|(usage, _)| usage.split(' ').next());
                    let flag = flags().find(|flag| flag.name == name).ok_or_else(|| {
                        unknown("option", name, flags().map(|flag| flag.name).chain(own))
                    })?;
                    let value =
                        flag.value.map(|_| parser.value()).transpose().map_err(bad_usage)?;
                    args.settings.set(flag, &value.unwrap_or_default())?;
                }
                Short(_) => return Err(bad_usage(arg.unexpected())),
            }
        }
        args.action = asked.unwrap_or(if is_bench { Action::Measure } else { Action::Test });
        args.settings.validate().map(|()| args)
    }

    pub fn selects(&self, case: &str, kernel: &str) -> bool {
        let full = format!("{case}/{kernel}");
        let matches = |name: &String| {
            if self.is_exact { *name == full || name == case } else { full.contains(name) }
        };
        let is_named = self.names.is_empty() || self.names.iter().any(matches);
        !self.wants_ignored
            && is_named
            && !self.skipped.iter().any(matches)
            && (self.settings.selects(&full) || self.settings.selects(case))
    }
}
