//! `run`, `check` and `list`.

use clap::ArgMatches;
use kernelmark::harness::{
    self, Colour, Contender, DeviceChoice, Exit, Mode, Settings, Terminal, choose_devices, plain,
};
use kernelmark::{Error, Result};

use crate::cases::{self, Arm, Chosen};
use crate::catalog::BuiltIn;
use crate::{args, tensors};

pub fn run(matches: &ArgMatches, settings: &Settings, mode: Mode) -> Result<Exit> {
    let catalog =
        BuiltIn { tensors: args::path(matches, "tensors"), dump: args::path(matches, "dump") };
    let program = catalog.program()?;
    let chosen = cases::choose(&args::words(matches, "cases"), matches, settings)?;
    let line_ups = line_ups(settings, catalog.dump.is_some() || mode == Mode::Once)?;
    let sweep = chosen.sweep(settings, mode, &line_ups)?;
    if let Some(dump) = &catalog.dump {
        if sweep.jobs.len() > 1 {
            return Err(Error::invalid(format!(
                "--dump saves one result, and this run has {}",
                sweep.jobs.len()
            ))
            .with_help("give one case, one kernel and one device"));
        }
        tensors::ensure_writable(dump)?;
    }
    harness::run(settings, &[&program], sweep, Vec::new(), &mut |job| match mode {
        Mode::Once => job.here(&catalog),
        _ => job.in_worker(&program, settings),
    })
}

pub fn list(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let chosen = cases::choose(&args::words(matches, "cases"), matches, settings)?;
    let line_ups = line_ups(settings, true)?;
    let exit = match settings.json {
        Some(_) => harness::list(settings, chosen.sweep(settings, Mode::Time, &line_ups)?)?,
        None => Exit::FINE,
    };
    if !settings.needs_stdout() {
        show_cases(&chosen, settings)?;
    }
    Ok(exit)
}

/// A case on each line or, for a model, each pass with its calls.
fn show_cases(chosen: &Chosen, settings: &Settings) -> Result<()> {
    let held = chosen.cases.iter().enumerate().filter(|(index, _)| settings.shard.holds(*index));
    let names: Vec<String> = held.map(|(_, case)| format!("{case}\n")).collect();
    let mut terminal = Terminal::stdout();
    if chosen.workloads.is_empty() {
        return terminal.raw(&names.concat());
    }
    let width = names.iter().map(String::len).max().unwrap_or(0);
    for workload in &chosen.workloads {
        let heading =
            format!("# {} ({}), {}", workload.model, workload.architecture, workload.pass);
        terminal.line(&terminal.paint(Colour::Bold, &heading));
        let is_held = |case: &str| names.iter().any(|name| name.trim_end() == case);
        for usage in workload.kernels.iter().filter(|usage| is_held(&usage.case)) {
            let (case, calls, roles) = (&usage.case, usage.calls, usage.roles.join(", "));
            terminal.line(&plain(&format!("{case:width$} {calls:>4}×  {roles}")));
        }
    }
    Ok(())
}

/// With `cpu_by_default`, no GPU is looked for unless one is asked for.
fn line_ups(settings: &Settings, cpu_by_default: bool) -> Result<Vec<Vec<Contender>>> {
    let names =
        if settings.kernels.is_empty() { &["tuned".to_owned()][..] } else { &settings.kernels };
    let arms: Vec<Arm> =
        names.iter().map(|name| Arm::parse(name, settings)).collect::<Result<_>>()?;
    let devices = match cpu_by_default && !settings.was_given("device") {
        true => vec![DeviceChoice::cpu()],
        false => choose_devices(settings, &BuiltIn::default().program()?),
    };
    Ok(devices.iter().flat_map(|device| arms.iter().map(|arm| vec![arm.on(device)])).collect())
}
