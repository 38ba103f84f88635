//! One module for each command.

mod compare;
pub mod completions;
mod devices;
mod diff;
pub mod overhead;
mod peak;
mod profile;
mod run;
pub mod schema;
mod selftest;

use std::fs;
use std::path::Path;

use clap::ArgMatches;
use kernelmark::harness::{Exit, Mode, Settings};
use kernelmark::{Error, Result};

use crate::args;

pub fn dispatch(name: &str, matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    ensure_files_differ(matches, settings)?;
    match name {
        "run" => run::run(matches, settings, Mode::Time),
        "check" => run::run(
            matches,
            settings,
            if matches.get_flag("once") { Mode::Once } else { Mode::Check },
        ),
        "list" => run::list(matches, settings),
        "compare" => compare::compare(matches, settings),
        "diff" => diff::diff(matches, settings),
        "devices" => devices::devices(settings),
        "overhead" => overhead::overhead(matches, settings),
        "peak" => peak::peak(settings),
        "profile" => profile::profile(matches, settings),
        "selftest" => selftest::selftest(matches, settings),
        "schema" => schema::schema(),
        "completions" => completions::completions(matches),
        _ => unreachable!("clap knows no command called {name}"),
    }
}

/// No command writes over its own input, or writes two things to one file.
fn ensure_files_differ(matches: &ArgMatches, settings: &Settings) -> Result<()> {
    let inputs = ["shapes", "tensors", "model", "OLD", "NEW"].map(|name| args::path(matches, name));
    let outputs = [args::path(matches, "dump"), settings.json.clone(), settings.markdown.clone()];
    let identity = |path: &Path| fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = inputs.iter().flatten().map(|path| identity(path)).collect();
    for output in outputs.iter().flatten() {
        if taken.contains(&identity(output)) {
            return Err(Error::invalid(format!(
                "{} is given twice, and would be overwritten",
                output.display()
            ))
            .with_help("write to another file"));
        }
        taken.push(identity(output));
    }
    Ok(())
}
