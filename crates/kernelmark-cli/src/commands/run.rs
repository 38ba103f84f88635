//! `run`, `check` and `list`.

use clap::ArgMatches;
use kernelmark::harness::{self, DeviceChoice, Exit, Job, Mode, Settings, choose_devices};
use kernelmark::{Error, Result};

use crate::cases::{self, Arm};
use crate::catalog::BuiltIn;
use crate::{args, tensors};

pub fn run(matches: &ArgMatches, settings: &Settings, mode: Mode) -> Result<Exit> {
    let catalog =
        BuiltIn { tensors: args::path(matches, "tensors"), dump: args::path(matches, "dump") };
    let program = catalog.program()?;
    let jobs = jobs(matches, settings, mode, catalog.dump.is_some() || mode == Mode::Once)?;
    if let Some(dump) = &catalog.dump {
        if jobs.len() > 1 {
            return Err(Error::invalid(format!(
                "--dump saves one result, and this run has {}",
                jobs.len()
            ))
            .with_help("give one case, one kernel and one device"));
        }
        tensors::ensure_writable(dump)?;
    }
    harness::run(settings, &[&program], jobs, Vec::new(), &mut |job| match mode {
        Mode::Once => job.here(&catalog),
        _ => job.in_worker(&program, settings),
    })
}

pub fn list(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    harness::list(settings, jobs(matches, settings, Mode::Time, true)?)
}

/// With `cpu_by_default`, no GPU is looked for unless one is asked for.
fn jobs(
    matches: &ArgMatches,
    settings: &Settings,
    mode: Mode,
    cpu_by_default: bool,
) -> Result<Vec<Job>> {
    let names =
        if settings.kernels.is_empty() { &["tuned".to_owned()][..] } else { &settings.kernels };
    let arms: Vec<Arm> =
        names.iter().map(|name| Arm::parse(name, settings)).collect::<Result<_>>()?;
    let devices = match cpu_by_default && !settings.was_given("device") {
        true => vec![DeviceChoice::cpu()],
        false => choose_devices(settings, &BuiltIn::default().program()?),
    };
    let line_ups: Vec<_> =
        devices.iter().flat_map(|device| arms.iter().map(|arm| vec![arm.on(device)])).collect();
    cases::jobs(&args::words(matches, "cases"), matches, settings, mode, &line_ups)
}
