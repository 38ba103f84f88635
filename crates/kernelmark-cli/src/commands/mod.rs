//! One module for each command.

pub mod build;
mod compare;
pub mod completions;
mod devices;
mod diff;
pub mod new;
pub mod overhead;
mod peak;
pub mod problems;
mod profile;
pub mod report;
mod run;
pub mod schema;
mod selftest;
pub mod tune;

use clap::ArgMatches;
use kernelmark::Result;
use kernelmark::measure::Mode;
use kernelmark::present::Exit;
use kernelmark::session::Settings;

use crate::{args, files};

pub fn dispatch(name: &str, matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    ensure_files_differ(matches, settings)?;
    if let Some(exit) = problems::run_if_named(name, matches, settings)? {
        return Ok(exit);
    }
    match name {
        "suite" => problems::suite(matches, settings),
        "run" => run::run(matches, settings, Mode::Time),
        "check" => run::run(
            matches,
            settings,
            if matches.get_flag("once") { Mode::Once } else { Mode::Check },
        ),
        "list" => run::list(matches, settings),
        "compare" => compare::compare(matches, settings),
        "tune" => tune::tune(matches, settings),
        "build" => build::build(matches, settings),
        "new" => new::new(matches),
        "diff" => diff::diff(matches, settings),
        "devices" => devices::devices(settings),
        "overhead" => overhead::overhead(matches, settings),
        "peak" => peak::peak(settings),
        "profile" => profile::profile(matches, settings),
        "selftest" => selftest::selftest(matches, settings),
        "report" => report::report(matches, settings),
        "schema" => schema::schema(),
        "completions" => completions::completions(matches),
        _ => unreachable!("clap knows no command called {name}"),
    }
}

fn ensure_files_differ(matches: &ArgMatches, settings: &Settings) -> Result<()> {
    let inputs =
        ["shapes", "tensors", "model", "OLD", "NEW"].map(|name| args::paths(matches, name));
    let outputs = [args::path(matches, "dump"), settings.json.clone(), settings.markdown.clone()];
    files::ensure_distinct(inputs.iter().flatten(), outputs.iter().flatten())
}
