//! `run`, `check` and `list`.

use clap::ArgMatches;
use kernelmark::backends::DeviceChoice;
use kernelmark::files::ensure_dump_is_writable;
use kernelmark::front;
use kernelmark::measure::FileCatalog;
use kernelmark::measure::{Contender, Mode};
use kernelmark::present::{Colour, Exit, Terminal, plain};
use kernelmark::session::Sweep;
use kernelmark::session::{Settings, choose_devices};
use kernelmark::{Error, Result};

use crate::args;
use crate::arms::{self, Arm, Fitter, names_file};
use crate::cases::{self, Chosen};

pub fn run(matches: &ArgMatches, settings: &Settings, mode: Mode) -> Result<Exit> {
    let catalog =
        FileCatalog { tensors: args::paths(matches, "tensors"), dump: args::path(matches, "dump") };
    let (arms, chosen) = choose(matches, settings)?;
    let program = crate::workers::with(&catalog, &arms)?;
    let runs_here = mode == Mode::Once && !arms.iter().any(Arm::needs_python);
    let line_ups = line_ups(&arms, settings, catalog.dump.is_some() || mode == Mode::Once)?;
    let jobs =
        chosen.all_jobs(settings, mode, &line_ups, Fitter::new(&arms, matches, settings)?)?;
    if let Some(dump) = &catalog.dump {
        if jobs.len() > 1 {
            return Err(Error::invalid(format!(
                "--dump saves one result, and this run has {}",
                jobs.len()
            ))
            .with_help("give one case, one kernel and one device"));
        }
        ensure_dump_is_writable(dump)?;
    }
    let sweep = Sweep::new(jobs, std::slice::from_ref(&program), |job| {
        let entry = if runs_here {
            job.here(&catalog)
        } else {
            crate::workers::run(job, &program, settings)
        };
        arms::with_hints(&arms, job, entry)
    });
    front::run(settings, Sweep { workloads: chosen.workloads, ..sweep })
}

pub fn list(matches: &ArgMatches, settings: &Settings) -> Result<Exit> {
    let (arms, chosen) = choose(matches, settings)?;
    let line_ups = line_ups(&arms, settings, true)?;
    if settings.json.is_some() {
        let fitter = Fitter::new(&arms, matches, settings)?;
        let jobs = chosen.jobs(settings, Mode::Time, &line_ups, fitter)?;
        front::list(settings, jobs, &chosen.workloads)?;
    }
    if !settings.needs_stdout() {
        show_cases(&chosen, settings)?;
    }
    Ok(Exit::FINE)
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

/// The kernels, of which files may stand among the cases, and the cases.
fn choose(matches: &ArgMatches, settings: &Settings) -> Result<(Vec<Arm>, Chosen)> {
    let (mut names, texts): (Vec<_>, Vec<_>) =
        args::words(matches, "cases").into_iter().partition(|word| names_file(word));
    names.extend(settings.kernels.iter().cloned());
    names.extend(names.is_empty().then(|| "tuned".to_owned()));
    let arms: Vec<Arm> =
        names.iter().map(|name| Arm::parse(name, settings)).collect::<Result<_>>()?;
    cases::choose(&texts, &arms::files(&arms), matches, settings).map(|chosen| (arms, chosen))
}

/// With `cpu_by_default`, no GPU is looked for unless one is asked for.
fn line_ups(
    arms: &[Arm],
    settings: &Settings,
    cpu_by_default: bool,
) -> Result<Vec<Vec<Contender>>> {
    let implied: Vec<DeviceChoice> =
        arms.iter().filter(|arm| arm.file.is_some()).filter_map(Arm::own_device).collect();
    let devices = match settings.was_given("device") {
        false if !implied.is_empty() => implied,
        false if cpu_by_default => vec![DeviceChoice::host()],
        _ => choose_devices(settings, &crate::workers::plain()?),
    };
    // A file that suits none of the devices is skipped on the first, with the reason.
    let is_wanted = |index: usize, arm: &Arm| {
        arm.suits(&devices[index])
            || (index == 0 && !devices.iter().any(|device| arm.suits(device)))
    };
    let pairs = (0..devices.len()).flat_map(|index| arms.iter().map(move |arm| (index, arm)));
    let is_implied = |arm: &Arm| arm.file.is_some() && !settings.was_given("device");
    let contender = |(index, arm): (usize, &Arm)| {
        arm.exactly_on(
            arm.own_device().filter(|_| is_implied(arm)).unwrap_or_else(|| devices[index].clone()),
        )
    };
    Ok(pairs
        .filter(|(index, arm)| is_wanted(*index, arm))
        .map(|pair| vec![contender(pair)])
        .collect())
}
