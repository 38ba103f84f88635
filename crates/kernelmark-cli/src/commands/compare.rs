//! `compare`: two kernels, or two builds.

use std::path::PathBuf;

use clap::ArgMatches;
use kernelmark::files::Files;
use kernelmark::harness::{
    self, DeviceChoice, Exit, Mode, Program, Settings, choose_devices, compare_builds,
    is_bench_binary,
};
use kernelmark::{Error, Result};

use crate::arms::{self, Arm, Fitter};
use crate::{args, cases, revision};

pub fn compare(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let words = args::words(matches, "cases");
    if let Some(revision) = matches.get_one::<String>("rev") {
        let [benches, packages, features] =
            ["bench", "package", "features"].map(|name| args::words(matches, name));
        let builds = revision::build(revision, &revision::Targets { benches, packages, features })?;
        return compare_builds(settings, &words, &builds.old, &builds.new);
    }
    if let Some(paths) = matches.get_many::<PathBuf>("builds") {
        let programs: Vec<Program> = paths.map(ready_bench).collect::<Result<_>>()?;
        return compare_builds(settings, &words, &programs[..1], &programs[1..]);
    }
    let [a, b, cases @ ..] = &words[..] else {
        return Err(Error::invalid("compare needs two kernels, --rev or --builds")
            .with_help("try `kernelmark compare naive tuned matmul:size=128`"));
    };
    let arms = [Arm::parse(a, settings)?, Arm::parse(b, settings)?];
    let program = Files { tensors: args::path(matches, "tensors"), dump: None }.program()?;
    let devices = if settings.was_given("device") {
        choose_devices(settings, &program)
    } else {
        // A built-in kernel goes where the file goes.
        let implied = arms.iter().filter(|arm| arm.file.is_some()).find_map(Arm::own_device);
        vec![implied.unwrap_or_else(DeviceChoice::cpu)]
    };
    let line_ups: Vec<_> =
        devices.iter().map(|device| arms.iter().map(|arm| arm.on(device)).collect()).collect();
    let chosen = cases::choose(cases, &arms::files(&arms), matches, settings)?;
    let sweep =
        chosen.sweep(settings, Mode::Time, &line_ups, Fitter::new(&arms, matches, settings)?)?;
    harness::run(settings, &[&program], sweep, Vec::new(), &mut |job| {
        arms::with_hints(&arms, job, job.in_worker(&program, settings))
    })
}

fn ready_bench(path: &PathBuf) -> Result<Program> {
    if !is_bench_binary(path)? {
        return Err(Error::invalid(format!("{} is not a kernelmark bench", path.display()))
            .with_help("`cargo bench --no-run` prints the path of each bench, whose `main` must call `Bench::run`"));
    }
    // A bare name would be looked for on PATH.
    Ok(Program::bench(std::path::absolute(path).unwrap_or_else(|_| path.clone()), None))
}
