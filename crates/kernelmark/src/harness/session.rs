//! The run loop: each case is run, saved and shown before the next begins.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use kernelmark_core::random::fingerprint;
use kernelmark_core::record::{BenchResult, Change, Entry, Finding, Gate, Journal, Record, Status};
use kernelmark_core::units::count;
use kernelmark_core::{Error, Problem, Result};

use super::flags::is_stdout;
use super::table::Table;
use super::{
    Catalog, Colour, Mode, Program, Request, Settings, Task, Terminal, Worker, markdown,
    this_machine,
};
use crate::fitness::{Watch, debug_build_warning};
use crate::platform;

/// An exit code. The largest that applies wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(u8);

impl Exit {
    pub const FINE: Self = Self(0);
    pub const REGRESSION: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const WRONG: Self = Self(3);
    pub const BROKEN: Self = Self(4);
    pub const NOT_QUIET: Self = Self(5);

    pub fn of_status(status: Status) -> Self {
        match status {
            Status::Wrong | Status::Suspect => Self::WRONG,
            Status::Crashed | Status::Timeout | Status::Failed => Self::BROKEN,
            _ => Self::FINE,
        }
    }

    fn of(record: &Record) -> Self {
        let of_results = record.results.iter().map(|result| Self::of_status(result.status));
        let is_tripped = record
            .comparisons
            .iter()
            .any(|comparison| comparison.finding.gate == Some(Gate::Tripped));
        of_results.chain(is_tripped.then_some(Self::REGRESSION)).max().unwrap_or(Self::FINE)
    }

    /// The code for how a command ended, with its error printed.
    pub fn report(ending: Result<Self>) -> ExitCode {
        ExitCode::from(
            ending
                .unwrap_or_else(|error| {
                    Terminal::stderr().problem(Colour::Red, "error", &error.to_string());
                    match error.kind() {
                        kernelmark_core::ErrorKind::Invalid
                        | kernelmark_core::ErrorKind::Unsupported => Self::USAGE,
                        _ => Self::BROKEN,
                    }
                })
                .0,
        )
    }
}

/// A task, and the results that stand for it until it has run.
pub struct Job {
    pub task: Task,
    pub planned: Vec<BenchResult>,
}

impl Job {
    pub fn new(task: Task, problem: &Problem) -> Self {
        let planned = (0..task.contenders.len()).map(|side| task.planned(problem, side)).collect();
        Self { task, planned }
    }

    /// Budgets are left out, so a run may be resumed with others.
    fn request(&self) -> String {
        let Task { mode, case, contenders, options, comparing } = &self.task;
        let asked = (
            mode,
            case,
            contenders,
            options.cache,
            options.timing,
            options.seed,
            comparing.margin,
            comparing.fail_slower,
            &self.planned[0].definition,
        );
        format!("{:016x}", fingerprint(&serde_json::to_vec(&asked).unwrap_or_default()))
    }

    /// The entry for a job that ended with `error`, which is the fault of one contender.
    pub(super) fn failed(&self, culprit: usize, error: &Error) -> Entry {
        let mut results = self.planned.clone();
        let culprit = culprit.min(results.len() - 1);
        let bystander = Error::unsupported("the other arm could not be run");
        results.iter_mut().enumerate().for_each(|(side, result)| {
            result.fail(if side == culprit { error } else { &bystander })
        });
        Entry { finding: (results.len() == 2).then(Finding::default), results }
    }

    /// A new worker for each job: what one kernel corrupts or leaves running never meets the next.
    pub fn in_worker(&self, program: &Program, settings: &Settings) -> Entry {
        let mut worker = match Worker::start(program, settings.timeout) {
            Ok(worker) => worker,
            Err(error) => return self.failed(0, &error),
        };
        let mut entry = worker
            .ask(&Request::Run(self.task.clone()))
            .unwrap_or_else(|error| self.failed(worker.side(), &error));
        entry.results.iter_mut().for_each(|result| worker.testify(result));
        entry
    }

    /// In this process, for a debugger, profiler or sanitizer.
    pub fn here(&self, catalog: &dyn Catalog) -> Entry {
        self.task.execute_here(catalog).unwrap_or_else(|error| self.failed(0, &error))
    }
}

/// Runs `jobs` through `execute`. `programs` are those that it will measure with.
pub fn run(
    settings: &Settings,
    programs: &[&Program],
    mut jobs: Vec<Job>,
    changes: Vec<Change>,
    execute: &mut dyn FnMut(&Job) -> Entry,
) -> Result<Exit> {
    let mut terminal = Terminal::for_table(settings);
    let is_timed = jobs.iter().any(|job| job.task.mode == Mode::Time);
    if settings.comparing.fail_slower.is_some() {
        let family = jobs.iter().filter(|job| job.planned.len() == 2).count();
        jobs.iter_mut().for_each(|job| job.task.comparing.family = family);
    }
    let mut record = starting_record(settings, programs)?;
    record.changes = changes;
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

fn starting_record(settings: &Settings, programs: &[&Program]) -> Result<Record> {
    // Hashing the programs is wasted on a record that nobody will read.
    let machine = this_machine(if settings.json.is_some() { programs } else { &[] });
    let Some(path) = record_file(settings).filter(|_| settings.resume) else {
        return Ok(Record::new(vec![machine]));
    };
    let Some(mut earlier) = Journal::earlier(path)? else { return Ok(Record::new(vec![machine])) };
    let difference = match &earlier.machines[..] {
        [only] if !only.is_like(&machine) => {
            format!("on another machine ({}, {} cores)", only.cpu, only.cores)
        }
        [only] if only.build != machine.build => "with another build".to_owned(),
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

/// Writes all but the record's own file, and judges the record.
fn publish(settings: &Settings, record: &Record) -> Result<Exit> {
    if settings.json.as_deref().is_some_and(is_stdout) {
        Terminal::stdout().raw(&record.to_json())?;
    }
    settings.markdown.as_deref().map_or(Ok(()), |path| markdown::write(path, record))?;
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

/// Shows what `run` would do, with no set-up.
pub fn list(settings: &Settings, jobs: Vec<Job>) -> Result<Exit> {
    let mut record = Record::new(vec![this_machine(&[])]);
    record.complete = true;
    jobs.into_iter().for_each(|job| record.add(Entry { results: job.planned, finding: None }));
    if !settings.needs_stdout() {
        let mut cases: Vec<&str> =
            record.results.iter().map(|result| result.case.as_str()).collect();
        cases.dedup();
        Terminal::stdout().raw(&(cases.join("\n") + "\n"))?;
    }
    conclude(settings, &record)
}
