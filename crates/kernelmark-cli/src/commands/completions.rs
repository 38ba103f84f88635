//! `completions`: a script that teaches a shell the commands.

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};
use clap_complete::Shell;
use kernelmark::Result;
use kernelmark::backends::BACKENDS;
use kernelmark::present::{Exit, Terminal};
use kernelmark_core::patterns::PATTERNS;

pub fn command() -> Command {
    Command::new("completions")
        .about("Print a shell's completion script")
        .arg(Arg::new("SHELL").required(true).value_parser(value_parser!(Shell)))
}

pub fn completions(matches: &ArgMatches) -> Result<Exit> {
    let shell = *matches.get_one::<Shell>("SHELL").expect("clap requires it");
    let mut command = crate::args::command().mut_subcommands(|it| it.mut_args(with_suggestions));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "kernelmark", &mut script);
    Terminal::stdout().raw(&String::from_utf8_lossy(&script)).map(|()| Exit::FINE)
}

/// The real options take more than these words, as in `cuda:1`, so only the script is told of them.
fn with_suggestions(arg: Arg) -> Arg {
    let words = match arg.get_id().as_str() {
        "json" | "markdown" | "kernel" => return arg.value_hint(ValueHint::FilePath),
        "cases" => PATTERNS.iter().map(|pattern| pattern.name).collect(),
        "device" => BACKENDS.iter().map(|backend| backend.name).chain(["all"]).collect(),
        "cache" => vec!["warm", "cold"],
        "timing" => vec!["kernel", "dispatch", "end-to-end"],
        "shard" => vec!["slurm"],
        _ => return arg,
    };
    arg.value_parser(PossibleValuesParser::new(words))
}
