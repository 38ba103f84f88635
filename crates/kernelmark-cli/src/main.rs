//! The `kernelmark` command.

mod args;
mod arms;
mod cases;
mod commands;
mod examples;
mod files;
mod model;
mod report;
mod revision;
mod shapes;
mod workers;

use std::process::ExitCode;

use clap::error::ContextValue;
use kernelmark::measure::FileCatalog;
use kernelmark::present::{Exit, one_line};
use kernelmark::tools::serve_if_worker;

fn main() -> ExitCode {
    if let Some(code) = revision::wrap_rustc_if_asked() {
        return code;
    }
    serve_if_worker(&FileCatalog::from_worker_args(std::env::args_os().skip(1)));
    let matches = args::command().try_get_matches().unwrap_or_else(|mut error| {
        // Its message quotes what was typed, which may be a file's name.
        let quoted: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
        for (kind, value) in quoted {
            if let ContextValue::String(text) = value {
                error.insert(kind, ContextValue::String(one_line(&text)));
            }
        }
        error.exit()
    });
    let (name, matches) = matches.subcommand().expect("clap requires a command");
    Exit::report(
        args::settings(matches).and_then(|settings| commands::dispatch(name, matches, &settings)),
    )
}
