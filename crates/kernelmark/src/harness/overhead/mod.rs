//! `overhead`: what a driver costs, by one set of probes on every backend.

mod kernels;
mod launches;
mod measure;
mod probe;
mod resources;
mod rounds;

use std::cell::RefCell;
use std::time::Duration;

use kernelmark_core::device::{Cache, KernelChoice, Timing};
use kernelmark_core::record::{Entry, Style};
use kernelmark_core::sampler::{self, real_time};
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};

pub use self::measure::measure;
pub(super) use self::measure::measure_watched;
pub use self::probe::{Probe, Sizes};
pub(super) use self::resources::open_once;
use self::rounds::Rounds;
use super::{Contender, DeviceChoice, Exit, Job, Mode, Program, Request, Settings, Task, Worker};

/// The most for one pair of styles. They are often too alike for a verdict, and there are many.
const PAIR_BUDGET: Duration = Duration::from_secs(1);
/// The fewest that give an interval. Each sample first uploads `out` again, which is 64 MiB.
const SAXPY_PAIRS: usize = 8;

/// Runs each probe on each device.
pub fn run(
    settings: &Settings,
    program: &Program,
    devices: &[DeviceChoice],
    probes: &[Probe],
) -> Result<Exit> {
    let mut jobs = Vec::new();
    for device in devices {
        let (line_ups, mut lacking) = styles(&device.backend);
        let mut probes = probes.to_vec();
        if !["cuda", "rocm"].contains(&device.backend.as_str()) {
            // Once is enough to say that it has no graphs.
            probes
                .dedup_by(|next, last| next.name() == "graph_replay" && next.name() == last.name());
        }
        for probe in &probes {
            let mut line_ups = probe.kernels().map_or_else(|| line_ups.clone(), |own| vec![own]);
            // Once is enough to say that a style is lacking.
            if probe.kernels().is_none() {
                line_ups.extend(lacking.drain(..).map(|(style, _)| vec![style.name()]));
            }
            for kernels in line_ups {
                let task = task(settings, *probe, device, &kernels);
                jobs.push(Job { planned: probe.planned(&task)?, task });
            }
        }
    }
    super::run(settings, &[program], jobs, Vec::new(), &mut |job| {
        let Contender { kernel, device, .. } = &job.task.contenders[0];
        let lack = styles(&device.backend).1.into_iter().find(|lack| lack.0.name() == kernel.name);
        let probe = probes.iter().find(|probe| probe.case() == job.task.case);
        match (lack, *probe.expect("every job is of a probe")) {
            (Some((style, why)), _) => {
                let message = format!("{} has no {style} style: {why}", device.backend);
                job.failed(0, &Error::unsupported(message))
            }
            (None, Probe::OpenCold) => in_new_processes(job, program, settings),
            (None, probe) => {
                job.ask(program, settings, &Request::Overhead { probe, task: job.task.clone() })
            }
        }
    })
}

/// The probes called `names`, or all of them, as far as the filter keeps them.
pub fn select(settings: &Settings, names: &[String], sizes: Sizes) -> Result<Vec<Probe>> {
    let mut probes = Probe::all(sizes);
    let mut known: Vec<&str> = probes.iter().map(|probe| probe.name()).collect();
    known.dedup();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(unknown("probe", name, known));
    }
    probes.retain(|probe| {
        (names.is_empty() || names.iter().any(|name| name == probe.name()))
            && settings.selects(&probe.case())
    });
    if probes.is_empty() {
        return Err(Error::invalid("--filter matches no probe")
            .with_help("it is matched against names such as dispatch_batch:batch=100"));
    }
    Ok(probes)
}

/// A probe on a device, with one kernel or two to compare.
pub fn task(settings: &Settings, probe: Probe, device: &DeviceChoice, kernels: &[&str]) -> Task {
    let contender = |name: &&str| Contender::new(KernelChoice::named(name, 1), device.clone());
    let mut task = settings.task(Mode::Time, probe.case(), kernels.iter().map(contender).collect());
    (task.options.cache, task.options.timing) = (Some(Cache::Warm), Some(Timing::Dispatch));
    if !settings.was_given("time") && !settings.was_given("runs") {
        task.comparing.time = PAIR_BUDGET;
        if matches!(probe, Probe::Saxpy(_)) && !settings.was_given("width") {
            task.comparing.pairs = Some(SAXPY_PAIRS);
        }
    }
    task
}

type LineUps = Vec<Vec<&'static str>>;

/// The styles that a backend has, in the pairs to compare, and why it lacks the others.
fn styles(backend: &str) -> (LineUps, Vec<(Style, &'static str)>) {
    use Style::{Autoreleased, Checked, Raw, Retained, Unchecked};
    let (line_ups, lacking): (&[&[Style]], _) = match backend {
        "metal" => (&[&[Checked, Unchecked], &[Checked, Raw], &[Autoreleased, Retained]], vec![]),
        "wgpu" => (
            &[&[Checked, Unchecked]],
            vec![(Raw, "it does not hand out the driver's pipelines or bind groups")],
        ),
        "cuda" | "rocm" => (
            &[&[Checked, Raw]],
            vec![(Unchecked, "its entry points are always resolved in advance, which is raw")],
        ),
        _ => {
            let why = "it has only one way to launch";
            (&[&[Checked]], vec![(Unchecked, why), (Raw, why)])
        }
    };
    let names = |line_up: &&[Style]| line_up.iter().map(|style| style.name()).collect();
    (line_ups.iter().map(names).collect(), lacking)
}

/// A cold opening needs a process for each sample, so here the sampler runs in the coordinator.
fn in_new_processes(job: &Job, program: &Program, settings: &Settings) -> Entry {
    let (request, adapter) =
        (Request::OpenOnce(job.task.contenders[0].device.clone()), RefCell::new(None));
    let open = || {
        let (taken, name) = Worker::start(program, settings.timeout)?.ask(&request)?;
        adapter.replace(Some(name));
        Ok(taken)
    };
    // Each of those workers checks the device that it opened.
    let mut arm = Rounds::new(open, |_| Ok(()));
    let mut result = job.planned[0].clone();
    result.conclude(sampler::measure(&mut arm, &job.task.options, &real_time()));
    result.adapter = adapter.take();
    Entry { results: vec![result], finding: None }
}
