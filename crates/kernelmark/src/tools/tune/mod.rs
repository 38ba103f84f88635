//! Searching a kernel file's tunables.
//!
//! Each configuration is checked and then raced against the best so far, for only as long as it
//! takes to see that it has lost. The leaders then meet in a run-off.

mod log;
mod runoff;
mod screen;
mod space;
mod winners;
mod workers;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use kernelmark_core::device::KernelChoice;
use kernelmark_core::record::{BenchResult, Part, Record, Stage, Trial};
use kernelmark_core::{ErrorKind, Problem, Result};
pub use log::Log;
pub(super) use screen::Request;
pub use winners::Winners;

use self::runoff::{Round, RunOff};
use self::space::Space;
use self::workers::Workers;
use crate::files::KernelFile;
use crate::measure::{Contender, Mode};
use crate::platform;
use crate::session::{Job, Settings};
use crate::worker::WorkerCommand;

/// The default time for each comparison of a run-off. What is undecided by then is a tie.
const RUN_OFF_TIME: Duration = Duration::from_millis(300);
/// The same for the comparison of the champion with the default, which keeps its place in a tie.
const FINAL_TIME: Duration = Duration::from_secs(2);

pub struct Search<'a> {
    file: &'a KernelFile,
    contender: Contender,
    space: Space,
    settings: Settings,
    program: &'a WorkerCommand,
    /// The time allowed for each case. Without one, the whole grid is searched.
    budget: Option<Duration>,
}

/// A step of a search that is about to start, for a front end to draw.
pub enum Event<'a> {
    /// `number` counts from 1.
    Screening { configuration: &'a KernelChoice, number: usize, total: usize },
    /// One finalist is measured in full, or two are compared.
    RunOff(&'a [&'a BenchResult]),
}

/// How the search of one case went.
pub struct Searched {
    /// The indices of its results in the log.
    pub results: Vec<usize>,
    /// Configurations that `require` ruled out.
    pub pruned: usize,
    /// Those that the budget did not reach.
    pub untried: usize,
    /// Those that the log already had.
    pub resumed: usize,
}

impl Searched {
    pub fn at_stage<'a>(
        &self,
        record: &'a Record,
        stage: Stage,
    ) -> impl Iterator<Item = &'a BenchResult> {
        let own = self.results.iter().map(|index| &record.results[*index]);
        own.filter(move |result| result.trial.as_ref().is_some_and(|trial| trial.stage == stage))
    }
}

impl<'a> Search<'a> {
    /// Tunables that `contender` sets are left as they are.
    pub fn new(
        file: &'a KernelFile,
        contender: Contender,
        settings: &Settings,
        program: &'a WorkerCommand,
        budget: Option<Duration>,
    ) -> Result<Self> {
        let space = Space::new(file, &contender.kernel, budget.is_some())?;
        Ok(Self { file, contender, space, settings: settings.clone(), program, budget })
    }

    /// This machine's share of the search of these cases, if it is split.
    pub fn part(&self, problems: &[Problem]) -> Option<Part> {
        let cases: Vec<&str> = problems.iter().map(Problem::name).collect();
        self.settings.shard.part(&format!(
            "{} {} {cases:?}",
            self.file.hash(),
            self.settings.options.seed
        ))
    }

    fn job(&self, problem: &Problem, choices: impl IntoIterator<Item = KernelChoice>) -> Job {
        let contenders =
            choices.into_iter().map(|kernel| Contender { kernel, ..self.contender.clone() });
        Job::new(
            self.settings.task(Mode::Time, problem.name().to_owned(), contenders.collect()),
            problem,
        )
    }

    fn choice_of(&self, result: &BenchResult) -> KernelChoice {
        let mut choice = self.space.configuration(0);
        for (name, value) in &mut choice.settings {
            result
                .trial
                .iter()
                .filter_map(|trial| trial.settings.get(name))
                .for_each(|chosen| value.clone_from(chosen));
        }
        choice
    }

    /// Searches one case, and tells `progress` of each step. It stops early if interrupted.
    pub fn run(
        &self,
        problem: &Problem,
        log: &mut Log,
        progress: &mut dyn FnMut(Event),
    ) -> Result<Searched> {
        // Every result of one search carries the request hash of its default configuration.
        let job = self.job(problem, [self.space.configuration(0)]);
        let request = job.request();
        let earlier =
            log.record.results.iter().enumerate().filter(|(_, result)| result.request == request);
        let results: Vec<usize> = earlier.map(|(index, _)| index).collect();
        let mut searched = Searched { resumed: results.len(), results, pruned: 0, untried: 0 };
        self.screen(problem, &job, log, &mut searched, progress)?;
        let is_settled = searched.resumed == searched.results.len()
            && searched.at_stage(&log.record, Stage::Winner).count() == 1;
        let mut measure = |results: &[&BenchResult], round| {
            progress(Event::RunOff(results));
            let mut job = self.job(problem, results.iter().map(|result| self.choice_of(result)));
            let has_own_time = self.settings.was_given("time") || self.settings.was_given("runs");
            if !has_own_time {
                let time = if round == Round::Final { FINAL_TIME } else { RUN_OFF_TIME };
                job.task.comparing = job.task.comparing.time(time);
            }
            Some(job.in_worker(self.program, &self.settings))
                .filter(|_| platform::interruption().is_none())
        };
        if !is_settled && platform::interruption().is_none() {
            let margin = self.settings.comparing.margin;
            RunOff {
                record: &mut log.record,
                own: &searched.results,
                measure: &mut measure,
                margin,
            }
            .run();
        }
        Ok(searched)
    }

    fn screen(
        &self,
        problem: &Problem,
        job: &Job,
        log: &mut Log,
        searched: &mut Searched,
        progress: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let start = Instant::now();
        let builds_ahead = self.file.language().has_cached_builds();
        let mut workers = Workers::new(self.program, &self.settings, job, builds_ahead);
        let earlier = || searched.results.iter().map(|index| &log.record.results[*index]);
        let done: HashSet<String> =
            earlier().map(|result| self.choice_of(result).to_string()).collect();
        let standing =
            earlier().filter_map(|result| Some((result.trial.as_ref()?.speedup?, result)));
        let mut best = 1.0;
        if let Some((speedup, leader)) = standing.max_by(|a, b| a.0.total_cmp(&b.0)) {
            best = speedup;
            workers.set_leader(self.choice_of(leader));
        }
        let shard = self.settings.shard;
        let mut order = self
            .space
            .order(self.settings.options.seed)
            .enumerate()
            .filter(|(place, _)| shard.holds(*place));
        let is_over = |results: usize| {
            platform::interruption().is_some()
                || self.budget.is_some_and(|budget| {
                    start.elapsed() > budget * if results == 0 { 4 } else { 1 }
                })
        };
        loop {
            let mut wave = Vec::new();
            while wave.len() < workers.wave_size()
                && let Some((place, number)) = order.next()
            {
                let choice = self.space.configuration(number);
                match self.file.configured(&choice)?.recipe(problem) {
                    Err(error) if error.kind() == ErrorKind::Unsupported => searched.pruned += 1,
                    _ if done.contains(&choice.to_string()) => {}
                    _ => wave.push((place, choice)),
                }
                if place > 0 && is_over(searched.results.len()) {
                    searched.untried = self.space.len - place - 1;
                    break;
                }
            }
            workers.build(&wave.iter().map(|(_, choice)| choice.clone()).collect::<Vec<_>>());
            for (place, choice) in &wave {
                let total = self.space.len;
                progress(Event::Screening { configuration: choice, number: place + 1, total });
                let screened = workers.screen(choice);
                if platform::interruption().is_some() {
                    return Ok(());
                }
                let screen::Screened { mut result, speedup, is_clear_loser, leads, .. } = screened?;
                let mut trial =
                    Trial::new(&choice.name, self.file.hash(), self.space.tunables(choice));
                trial.is_default = *place == 0;
                if result.median_ns.is_some() {
                    trial.speedup = Some(best * speedup);
                    trial.stage = if is_clear_loser { Stage::Dropped } else { Stage::Measured };
                }
                (result.trial, result.request) = (Some(trial), job.request());
                searched.results.push(log.add(result)?);
                if leads {
                    best *= speedup;
                    workers.set_leader(choice.clone());
                }
                if is_over(searched.results.len()) {
                    searched.untried = self.space.len - place - 1;
                    return Ok(());
                }
            }
            if wave.is_empty() || searched.untried > 0 {
                return Ok(());
            }
        }
    }
}
