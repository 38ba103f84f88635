//! `new`: a kernel file to start from, or a header for a source that has none.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, value_parser};
use kernelmark::files::{adopt, starter};
use kernelmark::present::{Exit, Terminal, plain};
use kernelmark::{Error, Result};

use crate::args;

pub fn command() -> Command {
    Command::new("new")
        .about("Write a working kernel file to start from, or a .toml for a source of your own")
        .override_usage("kernelmark new PATTERN FILE\n       kernelmark new [PATTERN] --from SOURCE [--entry NAME] [-o FILE.toml]")
        .args([
            Arg::new("PATTERN")
                .required_unless_present("from")
                .help("What it computes, such as matmul, ffn:gated=1 or linear:weights=q4_0"),
            Arg::new("FILE")
                .required_unless_present("from")
                .conflicts_with("from")
                .value_parser(value_parser!(PathBuf))
                .help("Its extension picks the language: .c, .cpp, .wgsl, .cu, .hip, .metal or .py"),
            args::file("from", "SOURCE", "Read the signature of a function in this C, C++, CUDA, HIP or WGSL file, which is left untouched"),
            Arg::new("entry").long("entry").value_name("NAME").requires("from").help("With --from: the function, if the file has several"),
            args::file("output", "FILE.toml", "With --from: where to write [default: beside the source]").short('o').requires("from"),
        ])
}

pub fn new(matches: &ArgMatches) -> Result<Exit> {
    let word = |name| matches.get_one::<String>(name).map(String::as_str);
    match args::path(matches, "from") {
        Some(source) => {
            describe(&source, args::path(matches, "output"), word("entry"), word("PATTERN"))
        }
        None => start(
            word("PATTERN").unwrap_or_default(),
            &args::path(matches, "FILE").unwrap_or_default(),
        ),
    }
    .map(|()| Exit::FINE)
}

fn start(pattern: &str, path: &Path) -> Result<()> {
    let text = starter(pattern, path)?;
    create(path, &text, "choose another name")?;
    let mut terminal = Terminal::stdout();
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let place = folder.map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    terminal.line(&plain(&format!("wrote {}; next{place}:", path.display())));
    text.lines()
        .filter_map(|line| line.strip_prefix("//   "))
        .for_each(|command| terminal.line(&format!("  {command}")));
    Ok(())
}

fn describe(
    source: &Path,
    output: Option<PathBuf>,
    entry: Option<&str>,
    pattern: Option<&str>,
) -> Result<()> {
    let path = output.unwrap_or_else(|| source.with_extension("toml"));
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("toml")) {
        return Err(Error::invalid(format!("{} would not be known for a header", path.display()))
            .with_help("end its name with .toml"));
    }
    let (text, case) = adopt(source, &way_from(&path, source).to_string_lossy(), entry, pattern)?;
    create(&path, &text, "name another with -o")?;
    let (mut terminal, path) = (Terminal::stdout(), path.display());
    terminal.line(&plain(&format!("wrote {path}:")));
    text.lines().skip(1).for_each(|line| terminal.line(&plain(&format!("  {line}"))));
    terminal
        .line(&plain(&format!("next, check what was guessed:\n  kernelmark check {path} {case}")));
    Ok(())
}

/// The path of `source` from the folder of `header`, or in full if it is not under that folder.
fn way_from(header: &Path, source: &Path) -> PathBuf {
    let [header, source] =
        [header, source].map(|path| std::path::absolute(path).unwrap_or(path.into()));
    header
        .parent()
        .and_then(|folder| source.strip_prefix(folder).ok())
        .unwrap_or(&source)
        .to_owned()
}

fn create(path: &Path, text: &str, help: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| File::create_new(path)?.write_all(text.as_bytes())).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::invalid(format!("{} exists already", path.display()))
            }
            _ => Error::invalid(format!("cannot write {}", path.display())).because(error),
        }
        .with_help(help)
    })
}
