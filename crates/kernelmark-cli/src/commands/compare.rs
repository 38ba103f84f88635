//! `compare`: two or more kernels, or two builds.

use std::path::PathBuf;

use clap::ArgMatches;
use kernelmark::backends::DeviceChoice;
use kernelmark::front;
use kernelmark::measure::FileCatalog;
use kernelmark::measure::Mode;
use kernelmark::present::{Colour, Exit, Terminal};
use kernelmark::session::Sweep;
use kernelmark::session::{Settings, choose_devices};
use kernelmark::tools::builds::{self, LostCases};
use kernelmark::worker::WorkerCommand;
use kernelmark::{Error, Result};

use crate::arms::{self, Arm, Fitter};
use crate::{args, cases, revision};

/// Every kernel is compared with every other, and all those comparisons share one error rate.
const MOST_KERNELS: usize = 32;

pub fn compare(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let words = args::words(matches, "cases");
    let allowed = args::words(matches, "allow-lost");
    let lost = LostCases::new(settings, &allowed);
    if let Some(revision) = matches.get_one::<String>("rev") {
        let [benches, packages, features] =
            ["bench", "package", "features"].map(|name| args::words(matches, name));
        let built = revision::build(revision, &revision::Targets { benches, packages, features })?;
        return front::run(
            settings,
            builds::sweep(settings, &words, lost, &built.old, &built.new)?,
        );
    }
    if let Some(paths) = matches.get_many::<PathBuf>("builds") {
        let benches: Vec<WorkerCommand> =
            paths.map(|path| revision::ready_bench(path)).collect::<Result<_>>()?;
        let (old, new) = benches.split_at(1);
        if std::fs::read(&old[0].path).ok() == std::fs::read(&new[0].path).ok() {
            let warning = "the two builds are the same binary, so no change can show; Cargo reuses a bench's path, so copy the old one before building the new";
            Terminal::stderr().problem(Colour::Yellow, "warning", warning);
        }
        return front::run(settings, builds::sweep(settings, &words, lost, old, new)?);
    }
    if !allowed.is_empty() {
        return Err(Error::invalid("--allow-lost is for a comparison of two builds")
            .with_help("remove it, or add --rev or --builds"));
    }
    if words.len() < 2 {
        return Err(Error::invalid("compare needs two kernels, --rev or --builds")
            .with_help("try `kernelmark compare naive tuned matmul:size=128`"));
    }
    let mut arms = vec![Arm::parse(&words[0], settings)?, Arm::parse(&words[1], settings)?];
    let mut cases = Vec::new();
    for word in &words[2..] {
        let is_own_case = arms::files(&arms).iter().any(|file| file.pattern() == word);
        match arms::names_kernel(word) && !is_own_case {
            true => arms.push(Arm::parse(word, settings)?),
            false => cases.push(word.clone()),
        }
    }
    if arms.len() > MOST_KERNELS {
        let message = format!("that is {} kernels, and the limit is {MOST_KERNELS}", arms.len());
        return Err(Error::invalid(message)
            .with_help("compare fewer at a time, or search a file's settings with `tune`"));
    }
    let program = crate::workers::with(
        &FileCatalog { tensors: args::paths(matches, "tensors"), dump: None },
        &arms,
    )?;
    let devices = if settings.was_given("device") {
        choose_devices(settings, &program)
    } else {
        // A built-in kernel goes where the file goes.
        let implied = arms.iter().filter(|arm| arm.file.is_some()).find_map(Arm::own_device);
        vec![implied.unwrap_or_else(DeviceChoice::host)]
    };
    let line_ups: Vec<_> =
        devices.iter().map(|device| arms.iter().map(|arm| arm.on(device)).collect()).collect();
    let chosen = cases::choose(&cases, &arms::files(&arms), matches, settings)?;
    let jobs =
        chosen.all_jobs(settings, Mode::Time, &line_ups, Fitter::new(&arms, matches, settings)?)?;
    let sweep = Sweep::new(jobs, std::slice::from_ref(&program), |job| {
        arms::with_hints(&arms, job, crate::workers::run(job, &program, settings))
    });
    front::run(settings, Sweep { workloads: chosen.workloads, ..sweep })
}
