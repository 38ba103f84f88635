//! A worker's side of a search. It keeps one rig, so the inputs and the right answers are made once
//! and every configuration meets the same buffers.

use std::time::Duration;

use kernelmark_core::device::{Device, KernelChoice};
use kernelmark_core::record::BenchResult;
use kernelmark_core::rig::Rig;
use kernelmark_core::sampler::{self, real_time};
use kernelmark_core::{Error, Problem, Result};
use serde::{Deserialize, Serialize};

use crate::closure::order_seed;
use crate::files::KernelFile;
use crate::harness::protocol::{Phase, Pulse, Request, Task};
use crate::harness::worker::{Server, Watched};
use crate::run::describe;

/// A challenger takes the lead only by this factor, since each change of leader costs an audit.
const TAKES_THE_LEAD: f64 = 1.01;

/// After [`Request::Search`]. Each is answered by a `Result` of what its comment names.
#[derive(Debug, Serialize, Deserialize)]
pub enum Turn {
    /// `()`: compile into the cache, and run nothing.
    Build(KernelChoice),
    /// `()`: race the next ones against this.
    Lead(KernelChoice),
    /// [`Screened`].
    Screen(KernelChoice),
}

#[derive(Serialize, Deserialize)]
pub struct Screened {
    pub result: BenchResult,
    /// Against the leader, or 1 if there is none.
    pub speedup: f64,
    pub is_clear_loser: bool,
    /// It beat the leader, and passed the audit that catches times too good to be true.
    pub leads: bool,
    /// It was launched, and so may have left something behind.
    pub has_run: bool,
}

/// The side that a crash is laid at, as the pulse has it.
pub const CHALLENGER: usize = 1;

pub(in crate::harness) fn serve(server: &mut Server, task: &Task, only_builds: bool) -> Result<()> {
    let (contender, pulse) = (&task.contenders[0], server.pulse);
    let (file, device) = (contender.load()?, contender.device.open()?);
    let problem = server.catalog.problem(task)?;
    let rig = (!only_builds)
        .then(|| Rig::new(device.as_ref(), problem.clone(), &task.options))
        .transpose()?;
    if let Some(rig) = &rig {
        rig.remember_answers();
        pulse.beat(Phase::Reference, 0);
        rig.try_reference(kernelmark_core::device::Kernel::precision(
            &file.configured(&contender.kernel)?,
        ))?;
    }
    let bench = rig.as_ref().map(|rig| Bench {
        file: &file,
        device: device.as_ref(),
        problem: &problem,
        rig,
        task,
        pulse,
    });
    let mut leading: Option<KernelChoice> = None;
    loop {
        let kernel = leading.as_ref().map(|choice| file.configured(choice)).transpose()?;
        let prepare = |(kernel, rig)| Watched::prepare(rig, kernel, Some(pulse), 0);
        let mut leader =
            kernel.as_ref().map(|kernel| kernel as _).zip(rig.as_ref()).map(prepare).transpose()?;
        server.reply(Ok(()));
        leading = loop {
            match (server.next().transpose()?, &bench) {
                (None, _) => return Ok(()),
                (Some(Request::Turn(Turn::Lead(choice))), _) => break Some(choice),
                (Some(Request::Turn(Turn::Build(choice))), _) => {
                    pulse.beat(Phase::Prepare, CHALLENGER);
                    server.reply(
                        file.configured(&choice)
                            .and_then(|kernel| kernel.build(device.as_ref(), &problem)),
                    );
                }
                (Some(Request::Turn(Turn::Screen(choice))), Some(bench)) => {
                    server.reply(bench.screen(&choice, leader.as_mut()))
                }
                (other, _) => {
                    return Err(Error::failed(format!("a search cannot serve {other:?}")));
                }
            }
        };
    }
}

struct Bench<'a> {
    file: &'a KernelFile,
    device: &'a dyn Device,
    problem: &'a Problem,
    rig: &'a Rig<'a>,
    task: &'a Task,
    pulse: &'a Pulse,
}

impl Bench<'_> {
    fn screen(&self, choice: &KernelChoice, leader: Option<&mut Watched>) -> Result<Screened> {
        let (kernel, wall) = (self.file.configured(choice)?, real_time());
        let mut result = self.task.planned(self.problem, 0);
        describe(&mut result, self.device, &kernel, &self.task.options);
        let mut screened =
            Screened { result, speedup: 1.0, is_clear_loser: false, leads: false, has_run: false };
        let mut arm = match Watched::prepare(self.rig, &kernel, Some(self.pulse), CHALLENGER) {
            Ok(arm) => arm,
            Err(error) => {
                screened.result.fail(&error);
                return Ok(screened);
            }
        };
        (screened.result.detail, screened.has_run) = (arm.detail(), true);
        if let Some(leader) = leader {
            let race = sampler::race(leader, &mut arm, order_seed(), &wall);
            (screened.speedup, screened.is_clear_loser) = (race.speedup, race.is_clear_loser);
            if race.speedup < TAKES_THE_LEAD {
                screened.result.conclude(race.outcome);
                return Ok(screened);
            }
        }
        // A cheat is quick by nature, and as the leader would have every honest kernel dropped.
        let brief = self
            .task
            .options
            .clone()
            .warmup(Duration::from_millis(2))
            .rep(Duration::from_millis(10));
        screened.result.conclude(sampler::measure(&mut arm, &brief, &wall));
        screened.leads = screened.result.median_ns.is_some();
        Ok(screened)
    }
}
