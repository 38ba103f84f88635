//! `build`: compiling a kernel file with no device.

use clap::{Arg, ArgMatches, Command};
use kernelmark::files::{Inspection, problems};
use kernelmark::present::{Colour, Exit, Terminal, plain};
use kernelmark::session::Settings;
use kernelmark::{Error, ErrorKind, Kernel, Result};

use crate::args;
use crate::arms::Arm;

pub fn command() -> Command {
    Command::new("build")
        .about("Compile a kernel file with no device, and show what it uses")
        .args([
        Arg::new("FILE")
            .required(true)
            .help("A kernel file, with any settings, as in 'fast.cu[TILE=32]'"),
        Arg::new("CASE")
            .help("The case to build it for [default: the first of its pattern's that it takes]"),
        Arg::new("arch").long("arch").value_name("ARCH").help(
            "The GPU to build for, such as sm_80 or gfx942 [default: sm_90a, or gfx90a for HIP]",
        ),
    ])
}

pub fn build(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let arm = Arm::parse(&args::words(matches, "FILE").concat(), settings)?;
    let file = arm.file.as_ref().ok_or_else(|| {
        Error::invalid(format!("{} is built in, and needs no building", arm.kernel.name))
            .with_help("name a kernel file, such as fast.cu")
    })?;
    let (kernel, named) = (file.configured(&arm.kernel)?, args::words(matches, "CASE"));
    let cases = if named.is_empty() { file.usual_problems()? } else { problems(&named, &[file])? };
    let is_refused = |error: Error| error.kind() == ErrorKind::Unsupported;
    let taken = cases.iter().find(|case| !kernel.scratch(case).is_err_and(is_refused));
    let case = taken.unwrap_or(&cases[0]);
    kernel.scratch(case).map_err(|error| match error.help() {
        Some(_) => error.at(case.name()),
        None => error.at(case.name()).with_help("name a case that it takes, after the file"),
    })?;
    let architecture = matches.get_one::<String>("arch").map(String::as_str);
    let Inspection { compiler, kernels, warnings } = kernel.inspect(case, architecture)?;

    let mut terminal = Terminal::stdout();
    warnings.lines().for_each(|line| terminal.line(&terminal.paint(Colour::Yellow, line)));
    let built = terminal.paint(Colour::Green, "built");
    terminal.line(&format!(
        "{built} {}",
        plain(&format!("{} on {}, with {compiler}", kernel.name(), case.name()))
    ));
    for (name, uses) in kernels.iter().filter(|(_, uses)| !uses.is_empty()) {
        let (start, more) = name.split_at(name.floor_char_boundary(100));
        terminal
            .line(&plain(&format!("  {start}{}: {uses}", if more.is_empty() { "" } else { "…" })));
    }
    Ok(Exit::FINE)
}
