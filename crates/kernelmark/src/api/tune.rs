//! Searching a kernel file's tunables from a program.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kernelmark_core::device::{Cache, KernelChoice};
use kernelmark_core::record::{BenchResult, Record, Stage};
use kernelmark_core::{Error, Result};

use crate::backends::DeviceChoice;
use crate::files::{FileKernel, KernelFile};
use crate::measure::{Contender, FileCatalog};
use crate::session::Settings;
use crate::tools::serve_if_worker;
use crate::tools::tune::{Log, Search};
use crate::worker::WorkerCommand;

static CAN_BE_WORKER: AtomicBool = AtomicBool::new(false);

/// Lets [`tune`] start this program again to run each configuration, so that one which crashes or
/// hangs is only recorded. Call it first in `main`: in such a worker it never returns.
pub fn serve_tuning() {
    serve_if_worker(&FileCatalog::default());
    CAN_BE_WORKER.store(true, Ordering::Relaxed);
}

/// How to search.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TuneOptions {
    settings: Settings,
    device: Option<String>,
    budget: Option<Duration>,
    worker: Option<PathBuf>,
}

impl TuneOptions {
    /// Runs on this device, such as `cuda:1`, and not the first that the file's language implies.
    pub fn device(self, name: impl Into<String>) -> Self {
        Self { device: Some(name.into()), ..self }
    }

    /// Tries configurations at random for this long, and not the whole grid. The run-off follows.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Sets the seed of the inputs and of the order of the search.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.options.seed = seed;
        self
    }

    /// Sets the CPU threads of a kernel that takes them.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.options.threads = threads;
        self
    }

    /// Evicts the caches before each sample, or leaves them warm.
    pub fn clear_cache(mut self, clear: bool) -> Self {
        let cache = Some(if clear { Cache::Cold } else { Cache::Warm });
        (self.settings.options.cache, self.settings.comparing.cache) = (cache, cache);
        self
    }

    /// Gives up on a configuration when one build, check or sample takes longer: 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Saves each result to this file as it comes, and takes up a search that it already holds.
    pub fn log(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.json = Some(path.into());
        self
    }

    /// Runs the configurations in this `kernelmark` binary, where [`serve_tuning`] cannot be
    /// called, as in a test.
    pub fn worker(self, program: impl Into<PathBuf>) -> Self {
        Self { worker: Some(program.into()), ..self }
    }
}

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The fastest configuration with its result, unless none is right.
    pub winner: Option<(FileKernel, BenchResult)>,
    /// A result for each configuration, whose [`trial`](BenchResult::trial) says how far it got,
    /// and the comparisons of the run-off.
    pub record: Record,
}

/// Searches the file's tunables on one case, as `kernelmark tune` does.
///
/// ```no_run
/// use kernelmark::{KernelFile, TuneOptions, serve_tuning, tune};
///
/// fn main() -> kernelmark::Result<()> {
///     serve_tuning();
///     let file = KernelFile::load("matmul.c")?;
///     let tuning = tune(&file, "matmul:size=256", &TuneOptions::default())?;
///     if let Some((_, result)) = tuning.winner {
///         println!("{result}");
///     }
///     Ok(())
/// }
/// ```
pub fn tune(file: &KernelFile, case: &str, options: &TuneOptions) -> Result<Tuning> {
    let TuneOptions { settings, device, budget, worker } = options;
    let program = match worker {
        Some(path) => WorkerCommand::new(path.clone(), Vec::new()),
        None if CAN_BE_WORKER.load(Ordering::Relaxed) => WorkerCommand::this(Vec::new())?,
        None => {
            return Err(Error::invalid("a search has no program to run its configurations in")
                .with_help("call `kernelmark::serve_tuning()` first in `main`, or name one with `TuneOptions::worker`"));
        }
    };
    let mut kernel = KernelChoice::parse("", settings.options.threads)?;
    kernel.name = file.name();
    let device = device.as_deref().map_or(Ok(DeviceChoice::implied_by(file)), str::parse)?;
    let problem = file.problem(case)?;
    let search = Search::new(
        file,
        Contender::of_file(file, kernel.clone(), device),
        settings,
        &program,
        *budget,
    )?;
    let mut log = Log::open(settings.json.as_deref(), true, file, &program, None)?;
    let searched = search.run(&problem, &mut log, &mut |_| {});
    log.record.complete = searched.is_ok();
    let record = log.finish()?;
    let winner = searched?.at_stage(&record, Stage::Winner).next().map(|result| {
        kernel.settings = result.trial.iter().flat_map(|trial| trial.settings.clone()).collect();
        Ok((file.configured(&kernel)?, result.clone()))
    });
    Ok(Tuning { winner: winner.transpose()?, record })
}
