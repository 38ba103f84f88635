//! `tune`: search a kernel file's tunables, and save the winners.

use clap::{Arg, ArgAction, ArgMatches, Command};
use kernelmark::backends::DeviceChoice;
use kernelmark::front::{catch_interruptions, interrupted, publish_text};
use kernelmark::measure::FileCatalog;
use kernelmark::present::{Colour, Exit, Terminal, plain};
use kernelmark::record::{Record, Stage};
use kernelmark::session::{Settings, choose_devices};
use kernelmark::tools::tune::{Event, Log, Search, Searched, Winners};
use kernelmark::{BenchResult, Error, KernelFile, Result};
use kernelmark_core::units::{count, parse_duration, time};

use crate::arms::{self, Arm};
use crate::{args, cases};

/// Of those that have times, and of those that have none.
const MOST_SHOWN: usize = 10;

pub fn command() -> Command {
    let flags: &[&str] = &["cache", "timing", "time", "margin", "json", "markdown", "shard"];
    let command = args::command_with(
        "tune",
        "Search a kernel file's tunables for the fastest that is right",
        &[args::CHOOSING, flags],
    );
    let file = Arg::new("FILE")
        .required(true)
        .help("A kernel file; a setting such as 'fast.cu[TILE=32]' holds that tunable still");
    args::with_cases(command.arg(file))
        .args([
            Arg::new("budget").long("budget").value_name("TIME").help(
                "Try configurations at random for this long on each case, and not all of them",
            ),
            // Not the usual flag, which needs --json: a search always has a log.
            Arg::new("resume-log")
                .long("resume")
                .action(ArgAction::SetTrue)
                .help("Take up the search in the log"),
            arms::winners_arg(),
            args::tensors(),
        ])
        .mut_arg("json", |arg| {
            arg.help("The log, which is a record [default: KERNEL.tuning.json, beside it]")
        })
        .mut_arg("time", |arg| {
            arg.help("Compare two leaders for at most this long [default: 300ms]")
        })
}

pub fn tune(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let arm = Arm::parse(&args::words(matches, "FILE").concat(), settings)?;
    let file = arm.file.as_ref().ok_or_else(|| {
        Error::invalid(format!("{} is built in, and only a kernel file can be tuned", arm.kernel))
            .with_help("`kernelmark new` writes one")
    })?;
    let budget = matches
        .get_one::<String>("budget")
        .map(|text| parse_duration(text).map_err(|error| error.at("--budget")))
        .transpose()?;
    let chosen = cases::choose(&args::words(matches, "cases"), &[file], matches, settings)?;
    let problems =
        chosen.cases.iter().map(|case| chosen.problem(case)).collect::<Result<Vec<_>>>()?;
    if let Some(other) = problems
        .iter()
        .find(|problem| problem.pattern() != file.pattern())
        .filter(|_| chosen.workloads.is_empty())
    {
        return Err(Error::invalid(format!(
            "{} computes {}, not {}",
            arm.kernel.name,
            file.pattern(),
            other.pattern()
        ))
        .with_help("give cases of its own pattern"));
    }
    let problems: Vec<_> =
        problems.into_iter().filter(|problem| problem.pattern() == file.pattern()).collect();
    problems.iter().try_for_each(|problem| file.configured(&arm.kernel)?.validate(problem))?;
    let program = crate::workers::with(
        &FileCatalog { tensors: args::paths(matches, "tensors"), dump: None },
        std::slice::from_ref(&arm),
    )?;
    let mut devices = if settings.was_given("device") {
        choose_devices(settings, &program)
    } else {
        vec![DeviceChoice::implied_by(file)]
    };
    devices.retain(|device| !settings.all_devices || arm.suits(device));
    let searches = devices
        .into_iter()
        .map(|device| Search::new(file, arm.exactly_on(device), settings, &program, budget));
    let searches = searches.collect::<Result<Vec<_>>>()?;
    let first = searches.first().filter(|_| !problems.is_empty()).ok_or_else(|| {
        Error::invalid(format!("none of these devices and cases is one for {}", arm.kernel.name))
            .with_help("see `kernelmark devices`")
    })?;
    let winners =
        args::path(matches, "winners").unwrap_or_else(|| Winners::usual_path(file, "tuned.json"));
    Winners::load(&winners)?;
    let path = log_path(file, settings);
    crate::files::ensure_distinct([], [&winners, &path].into_iter().chain(&settings.markdown))?;
    let mut log = Log::open(
        Some(&path),
        matches.get_flag("resume-log"),
        file,
        &program,
        first.part(&problems),
    )?;
    if let Some(kept) = log.set_aside() {
        let message = format!(
            "an unfinished search is kept in {}; --resume continues such searches",
            kept.display()
        );
        Terminal::stderr().problem(Colour::Yellow, "warning", &message);
    }
    catch_interruptions();

    let (mut terminal, mut exit, mut has_winner) =
        (Terminal::for_table(settings), Exit::FINE, false);
    let mut all =
        searches.iter().flat_map(|search| problems.iter().map(move |problem| (search, problem)));
    let ending = all.try_for_each(|(search, problem)| {
        if interrupted().is_some() {
            return Ok(());
        }
        let searched = search
            .run(problem, &mut log, &mut |event| terminal.progress(&progress_text(event)))
            .map_err(|error| error.at(problem.name()))?;
        show(&mut terminal, problem.name(), &log.record, &searched);
        let Some(winner) = searched.at_stage(&log.record, Stage::Winner).next() else {
            let statuses = searched
                .at_stage(&log.record, Stage::Rejected)
                .map(|result| Exit::of_status(result.status));
            exit = statuses.fold(exit, Exit::max);
            return Ok(());
        };
        has_winner = true;
        // A part's winner may lose to another part's.
        if settings.shard.is_whole() {
            Winners::save(&winners, file, winner, searched.at_stage(&log.record, Stage::Tied))?;
        }
        Ok(())
    });
    log.record.complete = ending.is_ok() && interrupted().is_none();
    publish_text(settings, &log.finish()?)?;
    if let Some(exit) = interrupted() {
        Terminal::stderr().problem(
            Colour::Yellow,
            "interrupted",
            &format!("the search so far is in {}; add --resume to finish it", path.display()),
        );
        return Ok(exit);
    }
    ending?;
    terminal.line(&plain(&match (has_winner, settings.shard.is_whole()) {
        (true, true) => format!("log: {}; winners: {}, which --tuned uses", path.display(), winners.display()),
        (_, false) => format!("log: {}; merge the parts with `report -o ALL.json`, and `tune --json ALL.json --resume` runs their winners off", path.display()),
        _ => format!("log: {}", path.display()),
    }));
    if exit == Exit::FINE && !has_winner && settings.shard.is_whole() {
        return Err(Error::invalid("nothing ran: every configuration was ruled out or skipped")
            .with_help("look at the header's `require`"));
    }
    Ok(exit)
}

fn progress_text(event: Event) -> String {
    match event {
        Event::Screening { configuration, number, total } => {
            format!("[{number}/{total}] {configuration}")
        }
        Event::RunOff(results) => {
            let names: Vec<&str> = results.iter().map(|result| &*result.kernel).collect();
            format!("run-off: {}", names.join(" against "))
        }
    }
}

fn log_path(file: &KernelFile, settings: &Settings) -> std::path::PathBuf {
    let part = if settings.shard.is_whole() {
        String::new()
    } else {
        format!("{}.", settings.shard).replace('/', "-of-")
    };
    let given = settings.json.clone().filter(|path| path.as_os_str() != "-");
    given.unwrap_or_else(|| Winners::usual_path(file, &format!("tuning.{part}json")))
}

fn settings_of(result: &BenchResult) -> String {
    let settings = result.trial.iter().flat_map(|trial| &trial.settings);
    settings.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

fn show(terminal: &mut Terminal, case: &str, record: &Record, searched: &Searched) {
    let at = |stage| searched.at_stage(record, stage);
    let speedup =
        |result: &BenchResult| result.trial.as_ref().and_then(|trial| trial.speedup).unwrap_or(0.0);
    let mut ranked = Vec::new();
    for stages in
        [&[Stage::Winner][..], &[Stage::Tied], &[Stage::Finalist, Stage::Measured, Stage::Dropped]]
    {
        let mut group: Vec<_> = stages
            .iter()
            .flat_map(|stage| at(*stage).map(move |result| (*stage, result)))
            .collect();
        group.sort_by(|a, b| speedup(b.1).total_cmp(&speedup(a.1)));
        ranked.extend(group);
    }
    let rejected: Vec<_> = at(Stage::Rejected).collect();
    let counts = [
        (searched.resumed, "from the log"),
        (at(Stage::Dropped).count(), "dropped early"),
        (rejected.len(), "rejected"),
        (searched.pruned, "ruled out by `require`"),
        (searched.untried, "not reached"),
    ];
    let counts: String = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    let device = ranked
        .first()
        .and_then(|(_, result)| result.adapter.as_ref())
        .map(|adapter| format!(" on {adapter}"))
        .unwrap_or_default();
    let heading =
        format!("{case}{device}: {}{counts}", count(searched.results.len(), "configuration"));
    terminal.line(&terminal.paint(Colour::Bold, &plain(&heading)));
    let shown = ranked
        .iter()
        .map(|pair| pair.1)
        .take(MOST_SHOWN)
        .chain(rejected.iter().copied().take(MOST_SHOWN));
    let width = shown.map(|result| settings_of(result).len()).max().unwrap_or(0);
    for (stage, result) in ranked.iter().take(MOST_SHOWN) {
        let (median, ratio) =
            (time(result.median_ns.unwrap_or_default()), speedup(ranked[0].1) / speedup(result));
        terminal.line(&format!(
            "  {:width$}  {median:>9}  {ratio:>6.2}× the winner's time  {stage}",
            settings_of(result)
        ));
    }
    for result in rejected.iter().take(MOST_SHOWN) {
        let lines: Vec<&str> = result.reason.iter().flat_map(|reason| reason.lines()).collect();
        let reason =
            lines.iter().find(|line| line.contains("error")).or(lines.first()).unwrap_or(&"");
        let status = terminal.paint(Colour::Red, result.status.name());
        terminal.line(&format!("  {:width$}  {status}: {}", settings_of(result), plain(reason)));
    }
    let hidden =
        ranked.len().saturating_sub(MOST_SHOWN) + rejected.len().saturating_sub(MOST_SHOWN);
    if hidden > 0 {
        terminal.line(&format!("  and {hidden} more in the log"));
    }
    if let Some(winner) = at(Stage::Winner).next() {
        let line = format!(
            "winner: {}{}{}",
            winner.kernel,
            gain(record, winner),
            ties(at(Stage::Tied).count())
        );
        terminal.line(&terminal.paint(Colour::Bold, &plain(&line)));
    }
}

/// From the paired comparison with the default.
fn gain(record: &Record, winner: &BenchResult) -> String {
    let is_default = |id: &str| {
        record
            .result(id)
            .and_then(|result| result.trial.as_ref())
            .is_some_and(|trial| trial.is_default)
    };
    let figures = record.comparisons.iter().rev().find_map(|comparison| {
        let (speedup, [low, high]) = comparison.finding.speedup.zip(comparison.finding.interval)?;
        match (
            comparison.a == winner.id && is_default(&comparison.b),
            comparison.b == winner.id && is_default(&comparison.a),
        ) {
            (true, _) => Some([speedup, high, low].map(f64::recip)),
            (_, true) => Some([speedup, low, high]),
            _ => None,
        }
    });
    match figures.filter(|_| !is_default(&winner.id)) {
        Some([speedup, low, high]) => {
            format!(", {speedup:.2}× [{low:.2}, {high:.2}] as fast as the default")
        }
        None if is_default(&winner.id) => ", the default".to_owned(),
        None => String::new(),
    }
}

fn ties(tied: usize) -> String {
    if tied == 0 { String::new() } else { format!("; tied with {}", count(tied, "other")) }
}
