//! The commands and their options. Those shared with `cargo bench` come from the library's table.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use kernelmark::Result;
use kernelmark::front::FLAGS;
use kernelmark::session::Settings;
use kernelmark_core::patterns::{Key, Kind, PATTERNS};

use crate::{arms, commands, examples, model};

const EXAMPLES: &str = "\
Examples:
  kernelmark run                                   the default suite
  kernelmark run 'matmul:size=64..1024x2'          one pattern over a range
  kernelmark compare openblas tuned matmul         is tuned faster than OpenBLAS?
  kernelmark compare --rev main --fail-slower 2%   gate this project's benches

Exit codes: 0 fine, 1 regression, 2 bad usage or input, 3 wrong or suspect,
4 crashed, timed out or failed, 5 machine not quiet.";

pub const CHOOSING: &[&str] = &["device", "threads", "filter", "seed", "timeout"];
pub const MEASURING: &[&str] = &["cache", "timing", "warmup", "time", "runs", "require-quiet"];
pub const JUDGING: &[&str] = &["margin", "fail-slower"];
pub const SAVING: &[&str] = &["json", "markdown", "resume", "shard"];

pub fn command_with(name: &'static str, about: &'static str, groups: &[&[&str]]) -> Command {
    let flags = FLAGS.iter().filter(|flag| groups.iter().any(|group| group.contains(&flag.name)));
    Command::new(name).about(about).args(flags.map(|flag| {
        let arg = Arg::new(flag.name).long(flag.name).help(flag.help());
        let arg = if flag.name == "shard" {
            arg.num_args(0..=1).default_missing_value("slurm")
        } else {
            arg
        };
        match flag.value {
            Some(value) => arg
                .value_name(value)
                .value_parser(value_parser!(OsString))
                .action(ArgAction::Append)
                .allow_negative_numbers(true),
            None => arg.action(ArgAction::SetTrue),
        }
    }))
}

pub fn file(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).value_parser(value_parser!(PathBuf)).help(help)
}

fn cases() -> Arg {
    Arg::new("cases").value_name("CASE").num_args(0..).help("PATTERN:key=value,…; a bare pattern means its shapes in the default suite, and none means all. A kernel file may stand among them")
}

fn shapes() -> Arg {
    file("shapes", "FILE.csv", "Take the pattern's sizes from the columns of a table")
}

pub fn tensors() -> Arg {
    file(
        "tensors",
        "FILE",
        "Use the inputs in a .safetensors or .npz file, and check against `out` if it has that. Repeat it for .npy files, as in x=input.npy",
    )
    .action(ArgAction::Append)
    .conflicts_with_all(["shapes", "model"])
}

pub fn with_cases(command: Command) -> Command {
    command.args([cases(), shapes()]).args(model::args()).after_help(patterns_help())
}

fn patterns_help() -> String {
    let key = |Key(name, kind): &Key| match kind {
        Kind::Size => (*name).to_owned(),
        Kind::Count => format!("{name} (1)"),
        Kind::SameAs(other) => format!("{name} ({other})"),
        Kind::Flag => format!("{name} (0)"),
        Kind::Format => format!("{name} (dtype; or q8_0, q4_k and GGUF's other formats)"),
        Kind::Number(default) => format!("{name} ({default})"),
    };
    let lines = PATTERNS.iter().map(|pattern| {
        format!(
            "  {:<18}{}\n",
            pattern.name,
            pattern.keys.iter().map(key).collect::<Vec<_>>().join(", ")
        )
    });
    format!(
        "Patterns and their keys (defaults):\n{}\nEvery pattern takes dtype (f32), and size stands for m, n and k together. A value may be a \
         list, 'm={{1,16,128}}', or a range: 64..1024x2 doubles and 64..256+64 adds.",
        lines.collect::<String>()
    )
}

fn allow_lost() -> Arg {
    Arg::new("allow-lost")
        .long("allow-lost")
        .value_name("NAME")
        .action(ArgAction::Append)
        .requires("fail-slower")
        .help("Do not fail the gate because a CASE/KERNEL that contains this was removed, changed or skipped; repeatable")
}

fn compare() -> Command {
    let cargo = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name)
            .long(name)
            .value_name(value)
            .action(ArgAction::Append)
            .requires("rev")
            .help(help)
    };
    let not_for_builds = ["shapes", "tensors", "model", "device"];
    command_with("compare", "Say whether kernel B is faster than kernel A, or a new build than an old", &[CHOOSING, MEASURING, JUDGING, SAVING, &["width", "alternate", "strict"]])
        .override_usage("kernelmark compare A B [C]... [CASE]... [OPTIONS]\n       kernelmark compare --rev REV [NAME]... [OPTIONS]\n       kernelmark compare --builds OLD NEW [NAME]... [OPTIONS]")
        .args([
            cases().value_name("A B CASE").help("Two or more kernels, such as tuned, 'tuned[threads=2]', tuned@wgpu or 'fast.cu[TILE=32]', then the cases; for builds, parts of names"),
            shapes(),
            tensors(),
            Arg::new("rev").long("rev").value_name("REV").conflicts_with_all(not_for_builds).help("Compare this Cargo project's benches with those at a git revision"),
            file("builds", "", "Compare two ready bench binaries").value_names(["OLD", "NEW"]).conflicts_with("rev").conflicts_with_all(not_for_builds),
            cargo("bench", "NAME", "With --rev: build only this bench target; repeatable"),
            cargo("package", "NAME", "With --rev: build this package's benches; repeatable").short('p'),
            cargo("features", "LIST", "With --rev: build with these Cargo features"),
            allow_lost(),
        ])
        .args(model::args())
        .after_help(patterns_help())
}

pub fn command() -> Command {
    let dump = || {
        file(
            "dump",
            "FILE.safetensors",
            "Save the inputs and `out` of the one case, or of the call that fails",
        )
    };
    let record =
        |name: &'static str| Arg::new(name).required(true).value_parser(value_parser!(PathBuf));
    let once = Arg::new("once")
        .long("once")
        .action(ArgAction::SetTrue)
        .help("Launch one time, in this process, for a debugger, profiler or sanitizer");
    let trials = Arg::new("trials")
        .long("trials")
        .value_name("N")
        .value_parser(value_parser!(u16).range(1..))
        .default_value("20")
        .help("Comparisons of each kind on each workload");
    Command::new("kernelmark")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Is this kernel right, how close is it to the hardware's limit, and is it really faster?")
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([
            with_cases(command_with("run", "Check and time kernels", &[CHOOSING, MEASURING, SAVING, &["kernel", "strict"]])).args([tensors(), dump()]).args(arms::tuned_args()).args(commands::problems::args()),
            with_cases(command_with("check", "Check kernels, and time nothing", &[CHOOSING, SAVING, &["kernel", "strict"]])).args([tensors(), dump(), once]).args(arms::tuned_args()).args(commands::problems::args()),
            compare().args(arms::tuned_args()).args(commands::problems::args()),
            commands::problems::suite_command(),
            commands::tune::command(),
            commands::build::command(),
            commands::new::command(),
            command_with("diff", "Compare two saved records, as far as unpaired times allow", &[JUDGING, &["json", "markdown", "filter"]]).args([record("OLD"), record("NEW"), allow_lost()]),
            with_cases(command_with("list", "Name the cases, and set nothing up", &[&["device", "kernel", "threads", "filter", "json", "shard"]])),
            command_with("devices", "Show each backend and library, or why it is missing", &[&["timeout"]]),
            command_with("peak", "Measure a device's compute and bandwidth ceilings", &[&["device", "threads", "timeout", "json"]]),
            crate::commands::overhead::command(),
            command_with("profile", "Show where the CPU's matrix product spends its time", &[&["kernel", "threads", "warmup", "time", "seed"]]).arg(cases().num_args(1..).required(true).help("A matmul or gemv case")),
command_with("selftest", "Test the clock, the verdicts and the check on this machine", &[&["device", "cache", "time", "seed", "timeout"]]).arg(trials),
            commands::report::command(),
            commands::schema::command(),
            commands::completions::command(),
        ])
        .mut_subcommands(examples::add)
}

pub fn settings(matches: &ArgMatches) -> Result<Settings> {
    let mut settings = Settings::default();
    for flag in FLAGS {
        // A command that lacks the flag answers with an error.
        if flag.value.is_some() {
            let mut values =
                matches.try_get_many::<OsString>(flag.name).ok().flatten().into_iter().flatten();
            values.try_for_each(|value| settings.set(flag, value))?;
        } else if matches!(matches.try_get_one(flag.name), Ok(Some(true))) {
            settings.set(flag, "".as_ref())?;
        }
    }
    settings.validate().map(|()| settings)
}

pub fn path(matches: &ArgMatches, name: &str) -> Option<PathBuf> {
    matches.try_get_one::<PathBuf>(name).ok().flatten().cloned()
}

pub fn paths(matches: &ArgMatches, name: &str) -> Vec<PathBuf> {
    matches.try_get_many::<PathBuf>(name).ok().flatten().into_iter().flatten().cloned().collect()
}

pub fn words(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many::<String>(name).into_iter().flatten().cloned().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::command().debug_assert();
    }
}
