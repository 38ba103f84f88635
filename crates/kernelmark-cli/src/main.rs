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

use std::process::ExitCode;

use kernelmark::files::Files;
use kernelmark::harness::{Exit, serve_if_worker};

fn main() -> ExitCode {
    if let Some(code) = revision::wrap_rustc_if_asked() {
        return code;
    }
    serve_if_worker(&Files::from_worker_args(std::env::args_os().skip(1)));
    let matches = args::command().get_matches();
    let (name, matches) = matches.subcommand().expect("clap requires a command");
    Exit::report(
        args::settings(matches).and_then(|settings| commands::dispatch(name, matches, &settings)),
    )
}
