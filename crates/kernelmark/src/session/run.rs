//! The run loop. Each job is run, saved and reported before the next begins.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;

use kernelmark_core::record::{Entry, Journal, Part, Record};
use kernelmark_core::{Error, Result};

use super::fitness::Watch;
use super::{Job, Settings, Sweep, this_machine};
use crate::measure::{Mode, debug_build_warning};
use crate::platform;
use crate::worker::WorkerCommand;

/// A step of a run, for a front end to draw.
pub enum Event<'a> {
    /// The journal of an unfinished run was in the way, and has been moved here.
    SetAside(&'a Path),
    /// The jobs are about to start. A resumed `record` already has results.
    Started {
        record: &'a Record,
        jobs: &'a [Job],
    },
    /// `number` counts from 1. A front end that answers with `Break` ends the run here.
    JobStarting {
        job: &'a Job,
        number: usize,
        total: usize,
    },
    JobEnded(&'a Entry),
    /// No more jobs will run. The record is about to be saved.
    Ended(&'a Record),
}

#[expect(clippy::large_enum_variant, reason = "one is made for each run")]
pub enum Ending {
    /// A quiet machine was required, and nothing ran for these reasons.
    NotQuiet(Vec<String>),
    Ran {
        record: Record,
        /// The machine was disturbed during the run.
        was_noisy: bool,
        /// A failure to add to the journal, which stopped the run. The record itself was saved.
        journaling: Result<()>,
    },
}

/// Runs this machine's part of `sweep`.
pub fn run(
    settings: &Settings,
    mut sweep: Sweep,
    report: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> Result<Ending> {
    let is_timed = sweep.jobs.iter().any(|job| job.task.mode == Mode::Time);
    // The parts of one gate share its error rate too, so they are counted before the split.
    if settings.comparing.fail_slower.is_some() {
        let family = sweep.jobs.iter().filter(|job| job.planned.len() > 1).count();
        sweep.jobs.iter_mut().for_each(|job| job.task.comparing.family = family);
    }
    let part = sweep.keep_own_part(settings);
    let Sweep { jobs, workloads, changes, programs, mut execute } = sweep;
    let mut record = starting_record(settings, &programs, part)?;
    (record.changes, record.workloads) = (changes, workloads);
    let watch = is_timed.then(Watch::start);
    let warnings = note_conditions(watch.as_ref(), &mut record);
    if settings.require_quiet && !warnings.is_empty() {
        return Ok(Ending::NotQuiet(warnings));
    }
    let start_journal = |path| Journal::start(path, &record, settings.resume);
    let mut journal = settings.record_file().map(start_journal).transpose()?;
    if let Some(path) = journal.as_ref().and_then(|journal| journal.set_aside.as_ref()) {
        _ = report(Event::SetAside(path));
    }

    _ = report(Event::Started { record: &record, jobs: &jobs });
    let done: HashSet<String> =
        record.results.iter().map(|result| result.request.clone()).collect();
    let (mut journaling, mut has_run_all) = (Ok(()), true);
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !done.contains(&job.request())) {
        let starting = Event::JobStarting { job, number: index + 1, total: jobs.len() };
        // A job that the user cut short is not a result.
        let entry = (report(starting).is_continue() && journaling.is_ok())
            .then(|| execute(job))
            .filter(|_| platform::interruption().is_none());
        let Some(mut entry) = entry else {
            has_run_all = false;
            break;
        };
        entry.results.iter_mut().for_each(|result| result.request = job.request());
        journaling = journal.as_mut().map_or(Ok(()), |journal| journal.append(&entry));
        _ = report(Event::JobEnded(&entry));
        record.add(entry);
    }

    record.complete = has_run_all;
    let was_noisy = !note_conditions(watch.as_ref(), &mut record).is_empty();
    _ = report(Event::Ended(&record));
    journal.map_or(Ok(()), |journal| journal.finish(&record))?;
    Ok(Ending::Ran { record, was_noisy, journaling })
}

fn starting_record(
    settings: &Settings,
    programs: &[WorkerCommand],
    part: Option<Part>,
) -> Result<Record> {
    // Hashing the programs is wasted on a record that nobody will read.
    let machine = this_machine(if settings.json.is_some() { programs } else { &[] });
    let mut fresh = Record::new(vec![machine.clone()]);
    fresh.parts.extend(part);
    let Some(path) = settings.record_file().filter(|_| settings.resume) else { return Ok(fresh) };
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
            // A worker that was killed from outside has found nothing, so its job is run again.
            let killed = earlier.results.iter().filter(|result| result.was_killed());
            let killed: HashSet<String> = killed.map(|result| result.request.clone()).collect();
            earlier.forget(|result| killed.contains(&result.request));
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
fn note_conditions(watch: Option<&Watch>, record: &mut Record) -> Vec<String> {
    let Some(mut conditions) = watch.map(Watch::conditions) else { return Vec::new() };
    conditions.warnings.extend(debug_build_warning());
    record.machines[0].conditions.insert(conditions).warnings.clone()
}
