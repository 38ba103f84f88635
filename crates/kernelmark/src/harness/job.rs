//! One case with its contenders, and the ways to run it.

use kernelmark_core::random::fingerprint;
use kernelmark_core::record::{BenchResult, Entry, Finding, Status};
use kernelmark_core::{Error, Problem};

use super::{Catalog, Exit, Program, Request, Settings, Task, Worker};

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
    pub(super) fn request(&self) -> String {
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
        let mut entry = self.ask(program, settings, &Request::Run(self.task.clone()));
        let is_accused = |result: &BenchResult| Exit::of_status(result.status) == Exit::WRONG;
        if entry.results.len() == 2 && entry.results.iter().all(is_accused) {
            let mut alone = entry.results.clone();
            alone
                .iter_mut()
                .enumerate()
                .for_each(|(side, result)| self.retry_alone(side, result, program, settings));
            // If each passes alone, the fault is still unexplained, and both stay in doubt.
            if alone.iter().any(is_accused) {
                entry.results = alone;
            }
        }
        entry
    }

    /// Arms share their buffers, so one's stray writes or threads can make both look wrong.
    fn retry_alone(
        &self,
        side: usize,
        result: &mut BenchResult,
        program: &Program,
        settings: &Settings,
    ) {
        let task =
            Task { contenders: vec![self.task.contenders[side].clone()], ..self.task.clone() };
        let alone =
            Self { task, planned: vec![self.planned[side].clone()] }.in_worker(program, settings);
        match alone.results.into_iter().next() {
            Some(alone) if alone.status == Status::Ok => {
                *result = alone;
                result.warnings.push(
                    "the other arm spoilt its check, so it was checked and timed alone".to_owned(),
                );
            }
            Some(alone) if Exit::of_status(alone.status) == Exit::WRONG => *result = alone,
            _ => {}
        }
    }

    /// What a new worker answers to `request`, which stands for this job.
    pub(super) fn ask(&self, program: &Program, settings: &Settings, request: &Request) -> Entry {
        let mut worker = match Worker::start(program, settings.timeout) {
            Ok(worker) => worker,
            Err(error) => return self.failed(0, &error),
        };
        let mut entry =
            worker.ask(request).unwrap_or_else(|error| self.failed(worker.side(), &error));
        entry.results.iter_mut().for_each(|result| worker.testify(result));
        entry
    }

    /// In this process, for a debugger, profiler or sanitizer.
    pub fn here(&self, catalog: &dyn Catalog) -> Entry {
        self.task.execute_here(catalog).unwrap_or_else(|error| self.failed(0, &error))
    }
}
