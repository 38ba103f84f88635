//! `report`: saved records as a page, a summary, a table or one record.

use std::path::PathBuf;

use clap::builder::EnumValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use kernelmark::Result;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::record::write_atomically;
use kernelmark::session::Settings;
use kernelmark_core::units::count;

use crate::report::{Format, Report};

pub fn command() -> Command {
    Command::new("report").about("Merge records into a page, a summary, a table or one record").args([
        Arg::new("FILE")
            .required(true)
            .num_args(1..)
            .value_parser(value_parser!(PathBuf))
            .help("Records, or the journals of unfinished runs"),
        Arg::new("output")
            .short('o')
            .long("output")
            .value_name("OUT")
            .action(ArgAction::Append)
            .value_parser(value_parser!(PathBuf))
            .help("A .html, .md, .csv, .json or .gbench.json file, or - for standard output; repeatable [default: report.html]"),
        Arg::new("format")
            .long("format")
            .value_name("FORMAT")
            .value_parser(EnumValueParser::<Format>::new())
            .help("The format, if the output's name does not tell it"),
        Arg::new("title").long("title").value_name("TEXT").help("The page's heading"),
        Arg::new("filter")
            .long("filter")
            .value_name("REGEX")
            .value_parser(value_parser!(std::ffi::OsString))
            .help("Keep only the cases whose names match"),
    ])
}

pub fn report(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let paths = |name| matches.get_many::<PathBuf>(name).into_iter().flatten().cloned();
    let (inputs, mut outputs): (Vec<_>, Vec<_>) =
        (paths("FILE").collect(), paths("output").collect());
    let asked = matches.get_one::<Format>("format").copied();
    if outputs.is_empty() {
        outputs.push(
            if asked.is_none_or(|it| it == Format::Html) { "report.html" } else { "-" }.into(),
        );
    }
    let is_file = |path: &&PathBuf| path.as_os_str() != "-";
    crate::files::ensure_distinct(&inputs, outputs.iter().filter(is_file))?;
    let mut formats = Vec::new();
    for output in &outputs {
        let format = asked.map_or_else(|| Format::of(output), Ok)?;
        Some(output).filter(is_file).map_or(Ok(()), |path| format.ensure_replaceable(path))?;
        formats.push(format);
    }
    let mut report = Report::merge(&inputs, &|case| settings.selects(case))?;
    report.title = matches.get_one::<String>("title").cloned();
    let mut terminal = Terminal::stderr();
    report.notices.iter().for_each(|notice| terminal.problem(Colour::Yellow, "warning", notice));
    for (output, format) in outputs.iter().zip(formats) {
        let text = format.render(&report)?;
        if is_file(&output) {
            write_atomically(output, text.as_bytes())?;
            let results = count(report.record.results.len(), "result");
            terminal.problem(Colour::Green, "wrote", &format!("{} ({results})", output.display()));
        } else {
            Terminal::stdout().raw(&text)?;
        }
    }
    Ok(Exit::FINE)
}
