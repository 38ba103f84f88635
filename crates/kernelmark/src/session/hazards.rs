//! Having a worker probe for hazards after it has sent its results, so that a crash costs none.

use std::time::Duration;

use kernelmark_core::ErrorKind;
use kernelmark_core::record::Entry;

use super::Request;
use crate::measure::{HazardProbe, Mode, Phase, Task};
use crate::platform;
use crate::worker::{Worker, WorkerCommand};

/// A worker that has run a task and awaits probes, or the means to start another.
pub(super) struct Examiner<'a> {
    pub task: &'a Task,
    pub program: &'a WorkerCommand,
    pub worker: Option<Worker>,
    /// For each step of a worker's set-up.
    pub timeout: Duration,
    /// A probe is a few calls, so one that takes longer than this is stuck.
    pub patience: Duration,
}

impl Examiner<'_> {
    /// The evidence, if the kernel has the hazard.
    pub fn probe(&mut self, probe: HazardProbe) -> Option<String> {
        let mut worker = self.worker.take().filter(Worker::is_alive).or_else(|| self.restart())?;
        worker.set_timeout(self.patience.min(self.timeout));
        match worker.ask(&probe) {
            Ok(evidence) => {
                self.worker = Some(worker);
                evidence
            }
            // The worker is dropped, because a fault can leave a device unusable.
            Err(error) => {
                let is_kernels_fault = worker.phase() == Phase::Check
                    && error.kind() != ErrorKind::Unsupported
                    && worker.signal() != Some("SIGKILL")
                    && platform::interruption().is_none();
                let cause = error.message().lines().next().unwrap_or_default();
                is_kernels_fault.then(|| cause.trim_end_matches(" during check").to_owned())
            }
        }
    }

    fn restart(&self) -> Option<Worker> {
        platform::interruption().is_none().then_some(())?;
        let mut worker = Worker::start(self.program, self.timeout).ok()?;
        let once = Request::Run(Task { mode: Mode::Once, ..self.task.clone() });
        worker.ask::<Entry>(&once).ok().map(|_| worker)
    }
}
