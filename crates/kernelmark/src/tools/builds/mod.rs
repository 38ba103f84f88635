//! Comparing two builds of the same benches, a sample from each in turn.
//!
//! Both builds run on the same cores and the same pages of memory, and both are started afresh after
//! each block of pairs. If any of the three is left out, identical builds are often called different.

mod gate;
mod remote;

use std::collections::HashMap;
use std::path::Path;

use kernelmark_core::device::KernelChoice;
use kernelmark_core::record::{BenchResult, Change, ChangeKind, Entry, Finding, Verdict};
use kernelmark_core::{Error, Operation, Result, ToProblem};

pub use self::gate::LostCases;
use self::remote::RemoteArm;
pub(super) use self::remote::Request;
use crate::backends::DeviceChoice;
use crate::measure::{Contender, Mode, Task, UNOBSERVED};
use crate::platform::SharedFile;
use crate::session::{self, Job, Settings, Sweep};
use crate::worker::{Worker, WorkerCommand};

/// In every program that calls `Bench::run`, so that other benches are never started by mistake.
pub(crate) static BENCH_MARKER: &[u8] = b"\0kramlenrek ot sgnoleb hcneb siht\0";

/// Whether the file is a bench that can be a worker.
pub fn is_bench_binary(path: &Path) -> Result<bool> {
    let contents = std::fs::read(path).map_err(|error| {
        Error::invalid(format!("cannot read {}", path.display())).because(error)
    })?;
    Ok(contents.windows(BENCH_MARKER.len()).any(|window| window == BENCH_MARKER))
}

/// The sweep that compares each case of the `new` benches with the same case of the `old`. If any
/// `names` are given, it has only the cases that contain one.
pub fn sweep<'a>(
    settings: &'a Settings,
    names: &[String],
    lost: LostCases<'a>,
    old: &'a [WorkerCommand],
    new: &'a [WorkerCommand],
) -> Result<Sweep<'a>> {
    let [old_jobs, new_jobs] =
        [list(settings, names, old, "old")?, list(settings, names, new, "new")?];
    if old_jobs.is_empty() && new_jobs.is_empty() {
        return Err(Error::invalid("no case of either build is selected")
            .with_help("loosen the filter, or see the names with `cargo bench -- --list`"));
    }
    let key = |job: &Job| (job.task.case.clone(), job.planned[0].kernel.clone());
    let mut unmatched: HashMap<_, _> =
        old_jobs.iter().map(|(program, job)| (key(job), (*program, job))).collect();
    let (mut jobs, mut changes, mut pairings) = (Vec::new(), Vec::new(), HashMap::new());
    for (new_program, mut job) in new_jobs {
        let old_side = unmatched.remove(&key(&job));
        // A change of definition shows only once the case is set up.
        let definition = |program, task: &Task| {
            RemoteArm::open(program, task, settings, &shared_memory()?)
                .map(|entrant| entrant.result.definition)
        };
        let old_side = old_side.map(|(program, old)| {
            (
                program,
                old,
                definition(program, &old.task).ok().zip(definition(new_program, &job.task).ok()),
            )
        });
        let old_program = match old_side {
            Some((program, old, definitions))
                if definitions.as_ref().is_none_or(|(old, new)| old == new) =>
            {
                job.planned.insert(0, old.planned[0].clone());
                Some(program)
            }
            other => {
                changes.push(Change::new(
                    &job.planned[0],
                    if other.is_some() { ChangeKind::Changed } else { ChangeKind::New },
                ));
                None
            }
        };
        pairings.insert(key(&job), (old_program, new_program));
        jobs.push(job);
    }
    let removed = old_jobs.iter().filter(|(_, job)| unmatched.contains_key(&key(job)));
    changes.extend(removed.map(|(_, job)| Change::new(&job.planned[0], ChangeKind::Removed)));
    lost.judge_changes(&mut changes, jobs.iter().any(|job| job.planned.len() == 2));
    let sweep = Sweep::new(jobs, &[old, new].concat(), move |job| {
        let mut entry = match pairings[&key(job)] {
            (Some(old), new) => compare_one(job, [old, new], settings, lost),
            // With nothing to compare it to, it is still checked and timed.
            (None, new) => job.in_worker(new, settings),
        };
        entry
            .results
            .iter_mut()
            .zip(&job.planned)
            .for_each(|(result, planned)| result.build.clone_from(&planned.build));
        entry
    });
    Ok(Sweep { changes, ..sweep })
}

/// A job for each selected kernel of each case, with the program that has it.
fn list<'a>(
    settings: &Settings,
    names: &[String],
    programs: &'a [WorkerCommand],
    build: &str,
) -> Result<Vec<(&'a WorkerCommand, Job)>> {
    let mut jobs: Vec<(&WorkerCommand, Job)> = Vec::new();
    let mut owners = HashMap::new();
    for program in programs {
        let listed: Result<Vec<(String, KernelChoice)>> =
            Worker::start(program, settings.timeout)?.ask(&session::Request::List);
        for (case, mut kernel) in listed.map_err(|error| error.at(program.path.display()))? {
            let full = format!("{case}/{kernel}");
            let is_named = names.is_empty() || names.iter().any(|name| full.contains(name));
            if !(is_named && (settings.selects(&full) || settings.selects(&case))) {
                continue;
            }
            if let Some(other) = owners.insert((case.clone(), kernel.to_string()), &program.path) {
                let message =
                    format!("{} and {} both have {full}", other.display(), program.path.display());
                return Err(Error::invalid(message)
                    .with_help("rename one, or choose one bench with --bench"));
            }
            kernel.threads = kernel.threads.max(settings.options.threads);
            let task = settings.task(
                Mode::Time,
                case.clone(),
                vec![Contender::new(kernel, DeviceChoice::host())],
            );
            let mut job = Job::new(task, &Operation::new(case).to_problem()?);
            job.planned[0].build = Some(build.to_owned());
            jobs.push((program, job));
        }
    }
    Ok(jobs)
}

fn shared_memory() -> Result<SharedFile> {
    SharedFile::new().map_err(|error| Error::failed("cannot make shared memory").because(error))
}

fn compare_one(
    job: &Job,
    programs: [&WorkerCommand; 2],
    settings: &Settings,
    lost: LostCases,
) -> Entry {
    let memory = match shared_memory() {
        Ok(memory) => memory,
        Err(error) => return job.failed(0, &error),
    };
    let opened = programs.map(|program| RemoteArm::open(program, &job.task, settings, &memory));
    let old_could_run = opened[0].is_ok();
    let mut entry = match opened {
        [Ok(old), Ok(new)] => {
            let mut entrants = [old, new];
            let mut entry = job.task.method(UNOBSERVED).sample(&mut entrants);
            if let Some(finding) = &mut entry.finding {
                finding.warnings.extend(private_data_warning(&entry.results[1], finding));
            }
            for (entrant, result) in entrants.iter_mut().zip(&mut entry.results) {
                entrant.arm.iter_mut().for_each(|arm| arm.worker.explain_failure(result));
            }
            entry
        }
        [_, Err(error)] => job.failed(1, &error),
        [Err(error), _] => job.failed(0, &error),
    };
    if let ([old, new], Some(finding)) = (&entry.results[..], &mut entry.finding) {
        lost.judge_pair([old, new], old_could_run, finding);
    }
    entry
}

fn private_data_warning(result: &BenchResult, finding: &Finding) -> Option<String> {
    let owns_its_data = result.bytes == 0 && finding.verdict == Verdict::Inconclusive;
    owns_its_data.then(|| "the two builds do not share this closure's data; declare it as tensors for a narrower interval".to_owned())
}
