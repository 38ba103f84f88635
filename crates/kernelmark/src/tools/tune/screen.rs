//! A worker's side of a search. It keeps one set-up, so the inputs and the right answers are made
//! once and every configuration meets the same buffers.

use std::time::Duration;

use kernelmark_core::device::{Device, KernelChoice};
use kernelmark_core::record::BenchResult;
use kernelmark_core::rig::KernelArm;
use kernelmark_core::{Error, Problem, Result};
use serde::{Deserialize, Serialize};

use crate::files::KernelFile;
use crate::measure::{Catalog, Entrant, Method, Observed, Phase, Setup, Task};
use crate::worker::Server;

/// A challenger takes the lead only by this factor, since each change of leader costs an audit.
const TAKES_THE_LEAD: f64 = 1.01;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// It is answered by `()`. The worker then serves [`Turn`]s for the task's one kernel file.
    Search { task: Task, only_builds: bool },
}

/// Each is answered by a `Result` of what its comment names.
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

/// The challenger's side, by which a crash is blamed on it. The leader's is 0.
pub const CHALLENGER: usize = 1;

impl Request {
    pub fn serve(self, server: &mut Server, catalog: &dyn Catalog) -> Result<()> {
        let Self::Search { task, only_builds } = self;
        let contender = &task.contenders[0];
        let (file, device) = (contender.load()?, contender.device.open()?);
        let (device, problem) = (device.as_ref(), catalog.problem(&task)?);
        if only_builds {
            return serve_builds(server, &file, device, &problem);
        }
        let method = task.method(server.observer);
        let setup = method.set_up(device, &problem);
        setup.rig()?.remember_answers();
        setup.try_reference(&file.configured(&contender.kernel)?, 0)?;
        let planned = task.planned(&problem, 0);
        Screener { file: &file, setup: &setup, method, planned }.serve(server)
    }
}

fn serve_builds(
    server: &mut Server,
    file: &KernelFile,
    device: &dyn Device,
    problem: &Problem,
) -> Result<()> {
    server.reply(Ok(()));
    while let Some(turn) = server.next_request().transpose()? {
        let Turn::Build(choice) = turn else { return Err(out_of_turn(&turn)) };
        (server.observer)(Phase::Prepare, CHALLENGER);
        server.reply(file.configured(&choice).and_then(|kernel| kernel.build(device, problem)));
    }
    Ok(())
}

fn out_of_turn(turn: &Turn) -> Error {
    Error::failed(format!("this worker of the search cannot serve {turn:?}"))
}

struct Screener<'a> {
    file: &'a KernelFile,
    setup: &'a Setup<'a>,
    method: Method<'a>,
    planned: BenchResult,
}

impl Screener<'_> {
    fn serve(&self, server: &mut Server) -> Result<()> {
        let mut leading: Option<KernelChoice> = None;
        loop {
            let kernel = leading.as_ref().map(|choice| self.file.configured(choice)).transpose()?;
            let leader = kernel.as_ref().map(|it| self.setup.prepare(it, self.planned.clone(), 0));
            let mut leader = leader.map(|entrant| entrant.arm).transpose()?;
            server.reply(Ok(()));
            leading = loop {
                match server.next_request().transpose()? {
                    None => return Ok(()),
                    Some(Turn::Lead(choice)) => break Some(choice),
                    Some(Turn::Screen(choice)) => {
                        server.reply(self.screen(&choice, leader.as_mut()))
                    }
                    Some(other) => return Err(out_of_turn(&other)),
                }
            };
        }
    }

    fn screen(
        &self,
        choice: &KernelChoice,
        leader: Option<&mut Observed<KernelArm>>,
    ) -> Result<Screened> {
        let kernel = self.file.configured(choice)?;
        let mut entrant = self.setup.prepare(&kernel, self.planned.clone(), CHALLENGER);
        let (has_run, mut speedup, mut is_clear_loser) = (entrant.arm.is_ok(), 1.0, false);
        if let (Some(leader), Entrant { result, arm: Ok(arm) }) = (leader, &mut entrant) {
            let race = self.method.race(leader, arm);
            (speedup, is_clear_loser) = (race.speedup, race.is_clear_loser);
            if speedup < TAKES_THE_LEAD {
                let mut result = result.clone();
                result.conclude(race.outcome);
                return Ok(Screened { result, speedup, is_clear_loser, leads: false, has_run });
            }
        }
        // A kernel that skips its work is quick, and as the leader it would have every honest one
        // dropped. So each new leader is first measured briefly, which includes the audit.
        let options = self.method.options.clone();
        let brief = options.warmup(Duration::from_millis(2)).rep(Duration::from_millis(10));
        let mut entry = Method { options: &brief, ..self.method }.sample([&mut entrant]);
        let result = entry.results.remove(0);
        Ok(Screened { leads: result.median_ns.is_some(), result, speedup, is_clear_loser, has_run })
    }
}
