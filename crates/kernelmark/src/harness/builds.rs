//! Comparing two builds of the same benches, a sample from each in turn.
//!
//! Both run on the same cores and the same pages of memory, and both are started afresh after each
//! block of pairs. With any of the three left out, identical builds are often called different.

use std::collections::HashMap;
use std::path::Path;

use kernelmark_core::arm::{Arm, Audit, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::device::KernelChoice;
use kernelmark_core::record::{BenchResult, Change, ChangeKind, Entry, Finding};
use kernelmark_core::sampler::{self, Pairing, real_time};
use kernelmark_core::{Error, Operation, Result, ToProblem};

use super::{
    Contender, DeviceChoice, Exit, Job, Mode, Program, Request, Settings, Task, Worker, session,
};
use crate::closure::order_seed;
use crate::platform::SharedFile;

/// In every program that calls `Bench::run`, so that other benches are never started by mistake.
pub(crate) static BENCH_MARKER: &[u8] = b"\0kramlenrek ot sgnoleb hcneb siht\0";

/// Whether the file is a bench that can be a worker.
pub fn is_bench_binary(path: &Path) -> Result<bool> {
    let contents = std::fs::read(path)
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(contents.windows(BENCH_MARKER.len()).any(|window| window == BENCH_MARKER))
}

/// Compares each case of the `new` benches with the same case of the `old`. Given any `names`, only
/// those that contain one.
pub fn compare_builds(
    settings: &Settings,
    names: &[String],
    old: &[Program],
    new: &[Program],
) -> Result<Exit> {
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
            Remote::open(program, task, settings, &shared_memory()?)
                .map(|remote| remote.result.definition)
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
    let programs: Vec<&Program> = old.iter().chain(new).collect();
    session::run(settings, &programs, jobs, changes, &mut |job| {
        let mut entry = match pairings[&key(job)] {
            (Some(old), new) => compare_one(job, [old, new], settings),
            // With nothing to compare it to, it is still checked and timed.
            (None, new) => job.in_worker(new, settings),
        };
        entry
            .results
            .iter_mut()
            .zip(&job.planned)
            .for_each(|(result, planned)| result.build.clone_from(&planned.build));
        entry
    })
}

/// A job for each selected kernel of each case, with the program that has it.
fn list<'a>(
    settings: &Settings,
    names: &[String],
    programs: &'a [Program],
    build: &str,
) -> Result<Vec<(&'a Program, Job)>> {
    let mut jobs: Vec<(&Program, Job)> = Vec::new();
    let mut owners = HashMap::new();
    for program in programs {
        let listed: Result<Vec<(String, KernelChoice)>> =
            Worker::start(program, settings.timeout)?.ask(&Request::List);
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
                vec![Contender::new(kernel, DeviceChoice::cpu())],
            );
            let mut job = Job::new(task, &Operation::new(case).to_problem()?);
            job.planned[0].build = Some(build.to_owned());
            jobs.push((program, job));
        }
    }
    Ok(jobs)
}

fn shared_memory() -> Result<SharedFile> {
    SharedFile::new().map_err(|error| Error::failed(format!("cannot make shared memory: {error}")))
}

fn compare_one(job: &Job, programs: [&Program; 2], settings: &Settings) -> Entry {
    let memory = match shared_memory() {
        Ok(memory) => memory,
        Err(error) => return job.failed(0, &error),
    };
    match programs.map(|program| Remote::open(program, &job.task, settings, &memory)) {
        [Ok(mut old), Ok(mut new)] => {
            let Pairing { outcomes, mut finding } = sampler::compare(
                [&mut old, &mut new],
                &job.task.comparing,
                order_seed(),
                &real_time(),
            );
            finding.warnings.extend(private_data_warning(&new.result, &finding));
            let results = [old, new].into_iter().zip(outcomes).map(|(mut remote, outcome)| {
                remote.result.conclude(outcome);
                remote.worker.testify(&mut remote.result);
                remote.result
            });
            Entry { results: results.collect(), finding: Some(finding) }
        }
        [_, Err(error)] => job.failed(1, &error),
        [Err(error), _] => job.failed(0, &error),
    }
}

fn private_data_warning(result: &BenchResult, finding: &Finding) -> Option<String> {
    let owns_its_data =
        result.bytes == 0 && finding.verdict == kernelmark_core::record::Verdict::Inconclusive;
    owns_its_data.then(|| "the two builds do not share this closure's data; declare it as tensors for a narrower interval".to_owned())
}

/// An arm in another process.
struct Remote<'a> {
    program: &'a Program,
    task: &'a Task,
    settings: &'a Settings,
    memory: std::path::PathBuf,
    worker: Worker,
    result: BenchResult,
    traits: Traits,
}

impl<'a> Remote<'a> {
    fn open(
        program: &'a Program,
        task: &'a Task,
        settings: &'a Settings,
        memory: &SharedFile,
    ) -> Result<Self> {
        let (mut worker, memory) =
            (Worker::start(program, settings.timeout)?, memory.path().to_owned());
        let (result, traits) =
            worker.ask(&Request::Open { task: task.clone(), memory: memory.clone() })?;
        Ok(Self { program, task, settings, memory, worker, result, traits })
    }
}

impl Arm for Remote<'_> {
    fn traits(&self) -> Traits {
        Traits { is_renewable: true, ..self.traits }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.worker.ask(&Request::Check(probe))
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        self.worker.ask(&Request::Inspect)
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.worker.ask(&Request::Sample { calls, after_switch })
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.worker.ask(&Request::UsableBatch(calls))
    }

    fn rest(&mut self) -> Result<()> {
        self.worker.ask(&Request::Rest)
    }

    fn renew(&mut self) -> Result<()> {
        self.worker = Worker::start(self.program, self.settings.timeout)?;
        self.worker
            .ask::<(BenchResult, Traits)>(&Request::Open {
                task: self.task.clone(),
                memory: self.memory.clone(),
            })
            .map(drop)
    }

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.worker.ask(&Request::Audit { median_ns })
    }
}
