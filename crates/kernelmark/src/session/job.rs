//! One case with its contenders, and the ways to run it.

use std::time::{Duration, Instant};

use kernelmark_core::random::fingerprint;
use kernelmark_core::record::{BenchResult, Entry, Finding, Status, Verdict};
use kernelmark_core::{Error, Problem};
use serde::Serialize;

use super::hazards::Examiner;
use super::{Request, Settings};
use crate::measure::{Catalog, Contender, HazardPolicy, Task, UNOBSERVED};
use crate::worker::{Worker, WorkerCommand};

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

    /// A hash of what was asked for, by which a resumed run knows that the job is done. It leaves
    /// the time budgets out, so that a run may be resumed with others.
    pub fn request(&self) -> String {
        let Task { mode, case, contenders, options, comparing, hazards } = &self.task;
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
        let mut bytes = serde_json::to_vec(&asked).unwrap_or_default();
        bytes.extend((*hazards == HazardPolicy::Strict).then_some(b'!'));
        format!("{:016x}", fingerprint(&bytes))
    }

    /// The entry for a job that ended with `error`, which is the fault of one contender.
    pub fn failed(&self, culprit: usize, error: &Error) -> Entry {
        let mut results = self.planned.clone();
        let culprit = culprit.min(results.len() - 1);
        let bystander = Error::unsupported("the other arm could not be run");
        results.iter_mut().enumerate().for_each(|(side, result)| {
            result.fail(if side == culprit { error } else { &bystander })
        });
        Entry::new(results, vec![Finding::default(); self.planned.len() - 1])
    }

    /// Runs the job in a new worker, so that what one kernel corrupts or leaves running cannot
    /// affect the next.
    pub fn in_worker(&self, program: &WorkerCommand, settings: &Settings) -> Entry {
        let mut entry = self.confirmed(|job| job.run_and_probe(program, settings));
        let is_lost =
            |result: &BenchResult| matches!(result.status, Status::Crashed | Status::Timeout);
        if let Some(culprit @ 1..) = entry.results.iter().position(is_lost)
            && entry.results.len() > 2
        {
            return self.without(culprit, entry.results.swap_remove(culprit), program, settings);
        }
        let is_accused = |result: &BenchResult| result.status.is_accused();
        let has_no_hazard = |it: &BenchResult| it.check.iter().all(|it| it.hazards.is_empty());
        if entry.results.len() > 1
            && entry.results.iter().all(|it| is_accused(it) && has_no_hazard(it))
        {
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

    /// Believes a modest difference between short kernels only if a second process finds it too.
    ///
    /// Code that is linked into the program stays at one address for the life of a process, and about
    /// one process in thirty puts two copies of it where they differ, mostly by under a tenth and at
    /// worst by three quarters. The sampler moves the code of kernel files itself.
    fn confirmed(&self, run: impl Fn(&Self) -> Entry) -> Entry {
        const LONGEST_CALL_NS: f64 = 1e6;
        const LARGEST_ACCIDENT: f64 = 2.0;
        const LATEST_THIRD_PROCESS: Duration = Duration::from_secs(15);
        let start = Instant::now();
        let mut first = run(self);
        let is_fixed = |it: &Contender| it.source.is_none() && it.device.is_host();
        let is_modest = |finding: &Finding| {
            matches!(finding.verdict, Verdict::Faster | Verdict::Slower)
                && finding.speedup.is_some_and(|by| by.max(by.recip()) < LARGEST_ACCIDENT)
        };
        if !(self.task.contenders.iter().any(is_fixed)
            && self.task.comparing.pairs.is_none()
            && first.results[0].median_ns.is_some_and(|ns| ns < LONGEST_CALL_NS)
            && first.findings().any(is_modest))
        {
            return first;
        }
        let verdicts = |entry: &Entry| entry.findings().map(|it| it.verdict).collect::<Vec<_>>();
        let on_pairs = first.findings().map(|it| it.elapsed_ns).max().unwrap_or(0);
        let setting_up = start.elapsed().saturating_sub(Duration::from_nanos(on_pairs));
        let run_again = || {
            let comparing = self.task.comparing.after_spending(start.elapsed() + setting_up);
            run(&Self {
                task: Task { comparing, ..self.task.clone() },
                planned: self.planned.clone(),
            })
        };
        let mut last = run_again();
        let has_failed = last.results.iter().any(|result| result.reason.is_some());
        let is_unsettled = last.findings().any(|it| it.verdict == Verdict::Inconclusive);
        let is_worth_a_third = !is_unsettled || start.elapsed() < LATEST_THIRD_PROCESS;
        if verdicts(&last) != verdicts(&first) && !has_failed && is_worth_a_third {
            // The third agrees with one of the two, or else is as good as either.
            first = std::mem::replace(&mut last, run_again());
        }
        for (finding, earlier) in last.findings_mut().zip(first.findings()) {
            finding.elapsed_ns += earlier.elapsed_ns;
        }
        last
    }

    /// Compares the others again after one of several kernels has ended their worker.
    fn without(
        &self,
        culprit: usize,
        its_result: BenchResult,
        program: &WorkerCommand,
        settings: &Settings,
    ) -> Entry {
        let mut others = Self { task: self.task.clone(), planned: self.planned.clone() };
        others.task.contenders.remove(culprit);
        others.planned.remove(culprit);
        let entry = others.in_worker(program, settings);
        let (mut findings, mut results) =
            (entry.findings().cloned().collect::<Vec<_>>(), entry.results);
        findings.insert(culprit - 1, Finding::default());
        results.insert(culprit, its_result);
        Entry::new(results, findings)
    }

    /// Arms share their buffers, so one's stray writes or threads can make both look wrong.
    fn retry_alone(
        &self,
        side: usize,
        result: &mut BenchResult,
        program: &WorkerCommand,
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
                    "the kernel that it was compared with damaged their shared buffers, so it was checked and timed alone".to_owned(),
                );
            }
            Some(alone) if alone.status.is_accused() => *result = alone,
            _ => {}
        }
    }

    fn run_and_probe(&self, program: &WorkerCommand, settings: &Settings) -> Entry {
        let (start, task) = (Instant::now(), &self.task);
        let (mut entry, worker) =
            self.start_and_ask(program, settings, &Request::Run(task.clone()));
        let patience = Duration::from_secs(2) + 3 * start.elapsed();
        let mut examiner = Examiner { task, program, worker, timeout: settings.timeout, patience };
        task.hazards.apply(&mut entry, |probe| examiner.probe(probe));
        entry
    }

    /// What a new worker answers to `request`, which stands for this job.
    pub fn ask(
        &self,
        program: &WorkerCommand,
        settings: &Settings,
        request: &impl Serialize,
    ) -> Entry {
        self.start_and_ask(program, settings, request).0
    }

    fn start_and_ask(
        &self,
        program: &WorkerCommand,
        settings: &Settings,
        request: &impl Serialize,
    ) -> (Entry, Option<Worker>) {
        let mut worker = match Worker::start(program, settings.timeout) {
            Ok(worker) => worker,
            Err(error) => return (self.failed(0, &error), None),
        };
        let mut entry =
            worker.ask(request).unwrap_or_else(|error| self.failed(worker.side(), &error));
        entry.results.iter_mut().for_each(|result| worker.explain_failure(result));
        (entry, Some(worker))
    }

    /// Runs the job in this process, for a debugger, profiler or sanitizer. A probe for a hazard
    /// could crash it, so there are none unless a hazard would fail the kernel anyway.
    pub fn here(&self, catalog: &dyn Catalog) -> Entry {
        let entry = self.task.run(catalog, UNOBSERVED, |mut entry, prober| {
            if self.task.hazards == HazardPolicy::Strict {
                let failure = |error: Error| Some(error.message().to_owned());
                self.task.hazards.apply(&mut entry, |probe| prober(probe).unwrap_or_else(failure));
            }
            entry
        });
        entry.unwrap_or_else(|error| self.failed(0, &error))
    }
}
