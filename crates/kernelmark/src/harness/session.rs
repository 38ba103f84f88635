//! The run loop: each case is run, saved and shown before the next begins.

use std::collections::HashSet;
use std::path::Path;

use kernelmark_core::record::{Change, Entry, Journal, Part, Record, Status};
use kernelmark_core::units::count;
use kernelmark_core::{Error, Result};

use super::flags::is_stdout;
use super::table::Table;
use super::{Colour, Exit, Job, Mode, Program, Settings, Sweep, Terminal, markdown, this_machine};
use crate::fitness::{Watch, debug_build_warning};
use crate::platform;

/// Runs this machine's part of `sweep` through `execute`. `programs` are those that it will measure
/// with.
pub fn run(
    settings: &Settings,
    programs: &[&Program],
    sweep: impl Into<Sweep>,
    changes: Vec<Change>,
    execute: &mut dyn FnMut(&Job) -> Entry,
) -> Result<Exit> {
    let (mut terminal, mut sweep) = (Terminal::for_table(settings), sweep.into());
    let jobs = &mut sweep.jobs;
    let is_timed = jobs.iter().any(|job| job.task.mode == Mode::Time);
    // Counted before the split, since the parts of one gate share its error rate too.
    if settings.comparing.fail_slower.is_some() {
        let family = jobs.iter().filter(|job| job.planned.len() == 2).count();
        jobs.iter_mut().for_each(|job| job.task.comparing.family = family);
    }
    let part = sweep.keep(settings);
    let Sweep { jobs, workloads } = sweep;
    let mut record = starting_record(settings, programs, part)?;
    (record.changes, record.workloads) = (changes, workloads);
    settings.markdown.as_deref().map_or(Ok(()), markdown::ensure_writable)?;
    let watch = is_timed.then(Watch::start);
    let warnings = look(watch.as_ref(), &mut record);
    if settings.require_quiet && !warnings.is_empty() {
        Terminal::stderr().problem(
            Colour::Red,
            "error",
            &format!("the machine is not quiet\n  {}", warnings.join("\n  ")),
        );
        return Ok(Exit::NOT_QUIET);
    }
    let mut journal = record_file(settings)
        .map(|path| Journal::start(path, &record, settings.resume))
        .transpose()?;
    if let Some(path) = journal.as_ref().and_then(|journal| journal.set_aside.as_ref()) {
        Terminal::stderr().problem(
            Colour::Yellow,
            "warning",
            &format!(
                "an unfinished run is kept in {}; --resume continues such runs",
                path.display()
            ),
        );
    }
    if jobs.iter().all(|job| job.task.mode != Mode::Once) {
        platform::catch_interruptions();
    }

    let mut table =
        Table::new(jobs.iter().flat_map(|job| &job.planned).chain(&record.results), is_timed);
    table.heading(&mut terminal, &record.machines[0]);
    table.rows_so_far(&mut terminal, &record);
    let done: HashSet<String> =
        record.results.iter().map(|result| result.request.clone()).collect();
    let (mut saving, mut has_run_all) = (Ok(()), true);
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !done.contains(&job.request())) {
        let is_unwanted = terminal.is_closed()
            && settings.json.is_none()
            && settings.markdown.is_none()
            && settings.comparing.fail_slower.is_none();
        terminal.progress(&format!("[{}/{}] {}", index + 1, jobs.len(), job.task.case));
        // A case that was cut short by the user is not a result.
        let entry = (!is_unwanted && saving.is_ok())
            .then(|| execute(job))
            .filter(|_| platform::interruption().is_none());
        let Some(mut entry) = entry else {
            has_run_all = false;
            break;
        };
        entry.results.iter_mut().for_each(|result| result.request = job.request());
        saving = journal.as_mut().map_or(Ok(()), |journal| journal.append(&entry));
        table.rows(
            &mut terminal,
            &entry.results.iter().collect::<Vec<_>>(),
            entry.finding.as_ref(),
        );
        record.add(entry);
    }

    record.complete = has_run_all;
    let is_noisy = !look(watch.as_ref(), &mut record).is_empty();
    table.summary(&mut terminal, &record);
    journal.map_or(Ok(()), |journal| journal.finish(&record))?;
    let exit = publish(settings, &record)?;
    saving?;
    if let Some(code) = platform::interruption() {
        let remedy =
            if record_file(settings).is_some() { "; add --resume to finish it" } else { "" };
        Terminal::stderr().problem(
            Colour::Yellow,
            "interrupted",
            &format!("{} finished{remedy}", count(record.results.len(), "result")),
        );
        return Ok(Exit(code));
    }
    Ok(exit.max(if settings.require_quiet && is_noisy { Exit::NOT_QUIET } else { Exit::FINE }))
}

fn record_file(settings: &Settings) -> Option<&Path> {
    settings.json.as_deref().filter(|path| !is_stdout(path))
}

fn starting_record(
    settings: &Settings,
    programs: &[&Program],
    part: Option<Part>,
) -> Result<Record> {
    // Hashing the programs is wasted on a record that nobody will read.
    let machine = this_machine(if settings.json.is_some() { programs } else { &[] });
    let mut fresh = Record::new(vec![machine.clone()]);
    fresh.parts.extend(part);
    let Some(path) = record_file(settings).filter(|_| settings.resume) else { return Ok(fresh) };
    let Some(mut earlier) = Journal::earlier(path)? else { return Ok(fresh) };
    let difference = match &earlier.machines[..] {
        [only] if !only.is_like(&machine) => {
            format!("on another machine ({}, {} cores)", only.cpu, only.cores)
        }
        [only] if only.build != machine.build => "with another build".to_owned(),
        [_] if earlier.parts != fresh.parts => {
            "with another --shard, or as part of another sweep".to_owned()
        }
        [_] => {
            earlier.complete = false;
            return Ok(earlier);
        }
        _ => "on several machines".to_owned(),
    };
    Err(Error::invalid(format!(
        "{} was measured {difference}, so its times cannot be mixed with these",
        path.display()
    ))
    .with_help("start a new record under another name"))
}

/// Puts the machine's conditions so far in the record, and returns what is wrong with them.
fn look(watch: Option<&Watch>, record: &mut Record) -> Vec<String> {
    let Some(mut conditions) = watch.map(Watch::conditions) else { return Vec::new() };
    conditions.warnings.extend(debug_build_warning());
    record.machines[0].conditions.insert(conditions).warnings.clone()
}

/// Writes all that was asked for but the record's own file.
pub fn publish_text(settings: &Settings, record: &Record) -> Result<()> {
    if settings.json.as_deref().is_some_and(is_stdout) {
        Terminal::stdout().raw(&record.to_json())?;
    }
    settings.markdown.as_deref().map_or(Ok(()), |path| markdown::write(path, record))
}

/// Also judges the record.
fn publish(settings: &Settings, record: &Record) -> Result<Exit> {
    publish_text(settings, record)?;
    let is_skipped =
        |id: &str| record.result(id).is_none_or(|result| result.status == Status::Skipped);
    let skipped_pairs = record
        .comparisons
        .iter()
        .filter(|comparison| is_skipped(&comparison.a) || is_skipped(&comparison.b));
    let all_skipped = record.results.iter().all(|result| result.status == Status::Skipped)
        || 2 * skipped_pairs.count() == record.results.len();
    match Exit::of(record) {
        Exit::FINE if all_skipped && record.complete && !record.results.is_empty() => {
            Err(Error::invalid("nothing ran: every case was skipped"))
        }
        exit => Ok(exit),
    }
}

/// Saves and judges a record that was not made case by case.
pub fn conclude(settings: &Settings, record: &Record) -> Result<Exit> {
    settings.markdown.as_deref().map_or(Ok(()), markdown::ensure_writable)?;
    record_file(settings)
        .map_or(Ok(()), |path| Journal::start(path, record, false)?.finish(record))?;
    publish(settings, record)
}
