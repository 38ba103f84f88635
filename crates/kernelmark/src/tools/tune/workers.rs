//! The workers of one search: several that compile, and one that measures.

use std::sync::Mutex;

use kernelmark_core::device::KernelChoice;
use kernelmark_core::record::{BenchResult, Status};
use kernelmark_core::{Error, Result};

use super::screen::{CHALLENGER, Request, Screened, Turn};
use crate::session::{Job, Settings};
use crate::worker::{Worker, WorkerCommand};

/// Each builder of GPU code holds a context on the card.
const MOST_BUILDERS: usize = 8;

pub struct Workers<'a> {
    program: &'a WorkerCommand,
    settings: &'a Settings,
    job: &'a Job,
    /// The worker that measures, and whether any kernel but the leader has run in it.
    screener: Option<(Worker, bool)>,
    builders: Vec<Option<Worker>>,
    leader: Option<KernelChoice>,
}

impl<'a> Workers<'a> {
    /// `job` is that of any one configuration.
    pub fn new(
        program: &'a WorkerCommand,
        settings: &'a Settings,
        job: &'a Job,
        builds_ahead: bool,
    ) -> Self {
        let builders = if builds_ahead { crate::platform::cores().min(MOST_BUILDERS) } else { 0 };
        Self {
            program,
            settings,
            job,
            screener: None,
            builders: (0..builders).map(|_| None).collect(),
            leader: None,
        }
    }

    /// How many configurations to [`build`](Self::build) at a time.
    pub fn wave_size(&self) -> usize {
        (4 * self.builders.len()).max(1)
    }

    /// Compiles on every core, while nothing is measured. Screening will meet any error again.
    pub fn build(&mut self, choices: &[KernelChoice]) {
        let (program, settings, job, pending) =
            (self.program, self.settings, self.job, Mutex::new(choices.iter()));
        let next = || pending.lock().ok()?.next();
        let work = |builder: &mut Option<Worker>| {
            while let Some(choice) = next() {
                let Ok(mut worker) =
                    builder.take().map_or_else(|| start(program, settings, job, true), Ok)
                else {
                    return;
                };
                _ = worker.ask::<()>(&Turn::Build(choice.clone()));
                *builder = worker.is_alive().then_some(worker);
            }
        };
        std::thread::scope(|scope| {
            for builder in &mut self.builders {
                _ = std::thread::Builder::new().spawn_scoped(scope, || work(builder));
            }
        });
    }

    /// Has later configurations raced against this one.
    pub fn set_leader(&mut self, leader: KernelChoice) {
        let request = Turn::Lead(leader.clone());
        self.screener.take_if(|(worker, _)| worker.ask::<()>(&request).is_err());
        self.leader = Some(leader);
    }

    /// Checks and races one configuration. An error concerns the whole case, such as a missing device.
    pub fn screen(&mut self, choice: &KernelChoice) -> Result<Screened> {
        let (mut worker, is_used) = match self.screener.take() {
            Some(running) => running,
            None => (self.start_screener()?, false),
        };
        let answer = worker.ask(&Turn::Screen(choice.clone()));
        let mut screened = answer.unwrap_or_else(|error| self.lost(choice, &error));
        let BenchResult { status, median_ns, .. } = screened.result;
        if median_ns.is_some() || !screened.has_run {
            self.screener = Some((worker, is_used || screened.has_run));
            return Ok(screened);
        }
        // An earlier configuration may have done the damage, so try again in a new worker.
        if is_used && !(status == Status::Timeout && worker.side() == CHALLENGER) {
            drop(worker);
            return self.screen(choice);
        }
        worker.explain_failure(&mut screened.result);
        Ok(screened)
    }

    fn start_screener(&self) -> Result<Worker> {
        let mut worker = start(self.program, self.settings, self.job, false)?;
        self.leader.iter().try_for_each(|leader| worker.ask(&Turn::Lead(leader.clone())))?;
        Ok(worker)
    }

    fn lost(&self, choice: &KernelChoice, error: &Error) -> Screened {
        let mut result = self.job.planned[0].clone();
        result.kernel = choice.to_string();
        result.fail(error);
        Screened { result, speedup: 0.0, is_clear_loser: false, leads: false, has_run: true }
    }
}

fn start(
    program: &WorkerCommand,
    settings: &Settings,
    job: &Job,
    only_builds: bool,
) -> Result<Worker> {
    let mut worker = Worker::start(program, settings.timeout)?;
    worker.ask(&Request::Search { task: job.task.clone(), only_builds }).map(|()| worker)
}
