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
use kernelmark_core::sampler::real_time;
use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub use self::measure::measure;
pub use self::probe::{Probe, Sizes};
use self::rounds::Rounds;
use crate::backends::DeviceChoice;
use crate::measure::{Contender, Entrant, Mode, Task, UNOBSERVED};
use crate::session::{Job, Settings, Sweep};
use crate::worker::{Server, Worker, WorkerCommand};

/// Each is answered by a `Result` of the type that its comment names.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "one is made for each worker")]
pub(super) enum Request {
    /// `Entry`.
    Overhead { probe: Probe, task: Task },
    /// `(Duration, String)`: how long the first opening of a device takes, and its adapter.
    OpenOnce(DeviceChoice),
}

impl Request {
    pub fn serve(self, server: &mut Server) -> Result<()> {
        match self {
            Self::Overhead { probe, task } => {
                server.reply(measure(probe, &task, &real_time(), server.observer))
            }
            Self::OpenOnce(device) => server.reply(resources::open_once(&device)),
        }
        Ok(())
    }
}

/// The time allowed for one pair of styles. There are many, often too alike for a verdict.
const PAIR_BUDGET: Duration = Duration::from_secs(1);
/// The fewest pairs that give an interval. Each sample first uploads `out` again, which is 64 MiB.
const SAXPY_PAIRS: usize = 8;

/// The sweep that runs each probe on each device.
pub fn sweep<'a>(
    settings: &'a Settings,
    program: &'a WorkerCommand,
    devices: &[DeviceChoice],
    probes: &'a [Probe],
) -> Result<Sweep<'a>> {
    let mut jobs = Vec::new();
    for device in devices {
        let launching = &device.describe()?.launching;
        let names = |styles: &&[Style]| styles.iter().map(|style| style.name()).collect();
        let line_ups: Vec<Vec<&str>> = launching.line_ups.iter().map(names).collect();
        let mut lacking = launching.lacking.to_vec();
        let mut probes = probes.to_vec();
        if !launching.has_graphs {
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
    Ok(Sweep::new(jobs, std::slice::from_ref(program), move |job| {
        let Contender { kernel, device, .. } = &job.task.contenders[0];
        let lack = device.describe().ok().and_then(|backend| {
            backend.launching.lacking.iter().find(|lack| lack.0.name() == kernel.name)
        });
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
    }))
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

/// A cold opening needs a process for each sample, so here the sampler runs in the coordinator.
fn in_new_processes(job: &Job, program: &WorkerCommand, settings: &Settings) -> Entry {
    let (request, adapter) =
        (Request::OpenOnce(job.task.contenders[0].device.clone()), RefCell::new(None));
    let open = || {
        let (taken, name) = Worker::start(program, settings.timeout)?.ask(&request)?;
        adapter.replace(Some(name));
        Ok(taken)
    };
    // Each of those workers checks the device that it opened.
    let arm = Ok(Rounds::new(open, |_| Ok(())));
    let mut entry =
        job.task.method(UNOBSERVED).sample([&mut Entrant { result: job.planned[0].clone(), arm }]);
    entry.results[0].adapter = adapter.take();
    entry
}
