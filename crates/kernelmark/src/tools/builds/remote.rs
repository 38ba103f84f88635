//! An arm in another process: both ends of the pipe.

use std::path::{Path, PathBuf};

use kernelmark_core::arm::{Arm, Audit, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::record::BenchResult;
use kernelmark_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::measure::{Catalog, ChosenKernel, Entrant, Task};
use crate::platform::{self, SharedFile};
use crate::session::Settings;
use crate::worker::{Server, Worker, WorkerCommand};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// It is answered by `(BenchResult, Traits)`. The worker then serves [`Call`]s, with its
    /// buffers in the file `memory`.
    Open { task: Task, memory: PathBuf },
}

/// Each stands for the [`Arm`] method of its name, and is answered by what that returns.
#[derive(Serialize, Deserialize)]
enum Call {
    Check(Probe),
    Inspect,
    Sample { calls: u64, after_switch: bool },
    UsableBatch(u64),
    Rest,
    Audit { median_ns: f64 },
}

impl Request {
    pub fn serve(self, server: &mut Server, catalog: &dyn Catalog) -> Result<()> {
        let Self::Open { task, memory } = self;
        let [contender] = &task.contenders[..] else {
            return Err(Error::failed("an arm is one contender"));
        };
        let device = catalog.open_own_device();
        let device = device.unwrap_or_else(|| contender.device.open_sharing(memory))?;
        let problem = catalog.problem(&task)?;
        let kernel = ChosenKernel::find(catalog, &task, contender, device.as_ref())?;
        // The ceiling's headroom depends on the number of cores, so count them before pinning.
        platform::cores();
        let is_pinned = platform::pin_to_cores(kernel.get().threads());
        let setup = task.method(server.observer).set_up(device.as_ref(), &problem);
        let Entrant { mut result, arm } = setup.prepare(kernel.get(), task.planned(&problem, 0), 0);
        let mut arm = arm?;
        result.warnings.extend((!is_pinned).then(|| {
            "this system cannot pin both builds to the same cores, so expect wider intervals".into()
        }));
        server.reply(Ok((result, arm.traits())));
        while let Some(call) = server.next_request() {
            match call? {
                Call::Check(probe) => server.reply(arm.check(probe)),
                Call::Inspect => server.reply(arm.inspect()),
                Call::Sample { calls, after_switch } => {
                    server.reply(arm.sample(calls, after_switch))
                }
                Call::UsableBatch(calls) => server.reply(arm.usable_batch(calls)),
                Call::Rest => server.reply(arm.rest()),
                Call::Audit { median_ns } => server.reply(arm.audit(median_ns)),
            }
        }
        Ok(())
    }
}

pub struct RemoteArm<'a> {
    program: &'a WorkerCommand,
    task: &'a Task,
    settings: &'a Settings,
    memory: PathBuf,
    pub worker: Worker,
    traits: Traits,
}

impl<'a> RemoteArm<'a> {
    /// Starts `program`, and has it prepare the task's one kernel on buffers in `memory`.
    pub fn open(
        program: &'a WorkerCommand,
        task: &'a Task,
        settings: &'a Settings,
        memory: &SharedFile,
    ) -> Result<Entrant<Self>> {
        let mut worker = Worker::start(program, settings.timeout)?;
        let (result, traits) = open_in(&mut worker, task, memory.path())?;
        let memory = memory.path().to_owned();
        Ok(Entrant { result, arm: Ok(Self { program, task, settings, memory, worker, traits }) })
    }
}

fn open_in(worker: &mut Worker, task: &Task, memory: &Path) -> Result<(BenchResult, Traits)> {
    worker.ask(&Request::Open { task: task.clone(), memory: memory.to_owned() })
}

impl Arm for RemoteArm<'_> {
    fn traits(&self) -> Traits {
        Traits { is_renewable: true, ..self.traits }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.worker.ask(&Call::Check(probe))
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        self.worker.ask(&Call::Inspect)
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.worker.ask(&Call::Sample { calls, after_switch })
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.worker.ask(&Call::UsableBatch(calls))
    }

    fn rest(&mut self) -> Result<()> {
        self.worker.ask(&Call::Rest)
    }

    fn renew(&mut self) -> Result<()> {
        self.worker = Worker::start(self.program, self.settings.timeout)?;
        open_in(&mut self.worker, self.task, &self.memory).map(drop)
    }

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.worker.ask(&Call::Audit { median_ns })
    }
}
