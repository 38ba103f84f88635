//! `new`: a kernel file to start from.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, value_parser};
use kernelmark::files::starter;
use kernelmark::harness::{Exit, Terminal, plain};
use kernelmark::{Error, Result};

use crate::args;

pub fn command() -> Command {
    Command::new("new").about("Write a working kernel file to start from").args([
        Arg::new("PATTERN").required(true).help("What it computes, such as matmul or ffn:gated=1"),
        Arg::new("FILE")
            .required(true)
            .value_parser(value_parser!(PathBuf))
            .help("Its extension picks the language: .c, .wgsl, .cu, .hip or .metal"),
    ])
}

pub fn new(matches: &ArgMatches) -> Result<Exit> {
    let path = args::path(matches, "FILE").unwrap_or_default();
    let text = starter(&args::words(matches, "PATTERN").concat(), &path)?;
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| File::create_new(&path)?.write_all(text.as_bytes())).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::invalid(format!("{} exists already", path.display()))
            }
            _ => Error::invalid(format!("cannot write {}: {error}", path.display())),
        }
        .with_help("choose another name")
    })?;
    let mut terminal = Terminal::stdout();
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let place = folder.map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    terminal.line(&plain(&format!("wrote {}; next{place}:", path.display())));
    text.lines()
        .filter_map(|line| line.strip_prefix("//   "))
        .for_each(|command| terminal.line(&format!("  {command}")));
    Ok(Exit::FINE)
}
