//! The process that runs kernels.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

use kernelmark_core::arm::{Arm, Audit, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::device::{Device, GpuPeak, Kernel, KernelChoice};
use kernelmark_core::record::{BenchResult, Entry, Finding};
use kernelmark_core::rig::{KernelArm, Rig};
use kernelmark_core::sampler::{self, Pairing, real_time};
use kernelmark_core::{Error, ErrorKind, Problem, Result, Tensor};
use serde::Serialize;

use super::protocol::{
    Contender, GREETING, Mode, Phase, Pulse, Request, Task, WORKER_VARIABLE, send,
};
use super::{devices, overhead, selftest};
use crate::Cpu;
use crate::backends::{self, DeviceChoice};
use crate::closure::order_seed;
use crate::fitness::placement_warning;
use crate::platform::{self, SharedWord};
use crate::run::describe;

/// Turns the names in a task into the things themselves.
pub trait Catalog {
    fn problem(&self, task: &Task) -> Result<Problem>;

    /// The contender's kernel, if it is in a file.
    fn load_kernel(&self, _contender: &Contender) -> Option<Result<Box<dyn Kernel>>> {
        None
    }

    /// The program's own kernel of this name, which comes before a built-in one.
    fn own_kernel(&self, _case: &str, _name: &str) -> Option<&dyn Kernel> {
        None
    }

    /// Each of the program's own cases with each of its kernels.
    fn list(&self) -> Result<Vec<(String, KernelChoice)>> {
        Ok(Vec::new())
    }

    /// Whether the inputs and `out` of one call are wanted for [`dump`](Self::dump).
    fn wants_dump(&self) -> bool {
        false
    }

    fn dump(&self, _case: &str, _tensors: &[(String, Tensor)]) -> Result<()> {
        Ok(())
    }
}

/// If this process was started as a worker, serves its coordinator and never returns.
pub fn serve_if_worker(catalog: &dyn Catalog) {
    let Some(pulse) = platform::take_variable(WORKER_VARIABLE) else { return };
    if let Err(error) = serve(catalog, Path::new(&pulse)) {
        eprintln!("the worker cannot reach its coordinator: {error}");
    }
    platform::end_with_descendants()
}

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

fn serve(catalog: &dyn Catalog, pulse: &Path) -> std::io::Result<()> {
    let pulse = Pulse(SharedWord::open(pulse)?);
    std::io::stdout().flush()?;
    let (from_coordinator, mut replies) = platform::take_standard_streams()?;
    let (sender, requests) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        BufReader::new(from_coordinator)
            .lines()
            .map_while(Result::ok)
            .for_each(|line| _ = sender.send(line));
        // The pipe closes however the coordinator dies, and this thread runs however stuck the kernel.
        platform::end_with_descendants()
    })?;
    panic::set_hook(Box::new(|panic| {
        if let Ok(mut last) = LAST_PANIC.lock() {
            *last = panic.to_string().replacen(":\n", ": ", 1);
        }
        eprintln!("{panic}");
    }));
    writeln!(replies, "\n{GREETING}")?;
    let mut server = Server { catalog, pulse: &pulse, requests, replies };
    while let Some(request) = server.next() {
        let served = panic::catch_unwind(AssertUnwindSafe(|| server.answer(request?)))
            .unwrap_or_else(|_| {
                Err(Error::new(
                    ErrorKind::Crashed,
                    LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default(),
                ))
            });
        if let Err(error) = served {
            server.reply(Err::<(), _>(error));
        }
    }
    Ok(())
}

pub(super) struct Server<'a> {
    pub catalog: &'a dyn Catalog,
    pub pulse: &'a Pulse,
    requests: Receiver<String>,
    replies: File,
}

impl Server<'_> {
    pub fn next(&self) -> Option<Result<Request>> {
        let request = serde_json::from_str(&self.requests.recv().ok()?);
        Some(request.map_err(|error| {
            Error::failed(format!("the worker does not know this request: {error}"))
        }))
    }

    pub fn reply(&mut self, answer: Result<impl Serialize>) {
        // If the coordinator has gone, the other thread is about to end this process.
        _ = send(&mut self.replies, &answer);
    }

    fn answer(&mut self, request: Request) -> Result<()> {
        self.pulse.beat(Phase::SetUp, 0);
        match request {
            Request::Run(task) => self.reply(execute(self.catalog, &task, Some(self.pulse))),
            Request::List => self.reply(self.catalog.list()),
            Request::Discover { backend } => self.reply((backends::driver(&backend)?.discover)()),
            Request::Peers => self.reply(Ok(backends::cpu::peers())),
            Request::Peak { device, threads } => self.reply(devices::peak(&device, threads)),
            Request::Overhead { probe, task } => {
                self.reply(overhead::measure_watched(probe, &task, &real_time(), Some(self.pulse)));
            }
            Request::OpenOnce(device) => self.reply(overhead::open_once(&device)),
            Request::SelfTest { contender, trials, options, comparing } => {
                self.reply(selftest::run(&contender, trials, &options, &comparing, &|| {
                    self.pulse.beat(Phase::Timing, 0)
                }));
            }
            #[cfg(feature = "files")]
            Request::Search { task, only_builds } => super::tune::serve(self, &task, only_builds)?,
            Request::Open { task, memory } => self.serve_as_arm(&task, memory)?,
            other => return Err(Error::failed(format!("no arm is open for {other:?}"))),
        }
        Ok(())
    }

    fn serve_as_arm(&mut self, task: &Task, memory: PathBuf) -> Result<()> {
        let [contender] = &task.contenders[..] else {
            return Err(Error::failed("an arm is one contender"));
        };
        let device = if contender.device.is_cpu() {
            Box::new(Cpu::sharing(memory))
        } else {
            contender.device.open()?
        };
        let problem = self.catalog.problem(task)?;
        let mut result = task.planned(&problem, 0);
        let kernel = Chosen::find(self.catalog, &task.case, contender, device.as_ref())?;
        describe(&mut result, device.as_ref(), kernel.get(), &task.options);
        // The ceiling's headroom counts cores, so they are counted before any is given up.
        platform::cores();
        if !platform::pin_to_cores(result.threads) {
            result.warnings.push(
                "this system cannot pin both builds to the same cores, so expect wider intervals"
                    .to_owned(),
            );
        }
        let rig = Rig::new(device.as_ref(), problem, &task.options)?;
        let mut arm = Watched::prepare(&rig, kernel.get(), Some(self.pulse), 0)?;
        result.detail = arm.detail();
        self.reply(Ok((result, arm.traits())));
        while let Some(request) = self.next() {
            match request? {
                Request::Check(probe) => self.reply(arm.check(probe)),
                Request::Sample { calls, after_switch } => {
                    self.reply(arm.sample(calls, after_switch))
                }
                Request::UsableBatch(calls) => self.reply(arm.usable_batch(calls)),
                Request::Inspect => self.reply(arm.inspect()),
                Request::Rest => self.reply(arm.rest()),
                Request::Audit { median_ns } => self.reply(arm.audit(median_ns)),
                other => return Err(Error::failed(format!("an arm cannot serve {other:?}"))),
            }
        }
        Ok(())
    }
}

impl Task {
    /// The result of one contender, before anything has run.
    pub fn planned(&self, problem: &Problem, side: usize) -> BenchResult {
        let (kernel, device) = (&self.contenders[side].kernel, &self.contenders[side].device);
        let mut options = self.options.clone().kernel(kernel.to_string()).threads(kernel.threads);
        options.cache.get_or_insert(device.default_cache());
        BenchResult::planned(problem, &device.backend, &options)
    }

    /// Runs the task in this process, where a debugger can follow it.
    pub fn execute_here(&self, catalog: &dyn Catalog) -> Result<Entry> {
        execute(catalog, self, None)
    }
}

enum Chosen<'a> {
    Own(&'a dyn Kernel),
    Loaded(Box<dyn Kernel>),
}

impl<'a> Chosen<'a> {
    fn find(
        catalog: &'a dyn Catalog,
        case: &str,
        contender: &Contender,
        device: &dyn Device,
    ) -> Result<Self> {
        if let Some(own) = catalog.own_kernel(case, &contender.kernel.name) {
            return Ok(Self::Own(own));
        }
        catalog
            .load_kernel(contender)
            .unwrap_or_else(|| device.kernel(&contender.kernel))
            .map(Self::Loaded)
    }

    fn get(&self) -> &dyn Kernel {
        match self {
            Self::Own(kernel) => *kernel,
            Self::Loaded(kernel) => kernel.as_ref(),
        }
    }
}

fn borrowed<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(Clone::clone)
}

fn execute(catalog: &dyn Catalog, task: &Task, pulse: Option<&Pulse>) -> Result<Entry> {
    let problem = catalog.problem(task)?;
    let mut results: Vec<BenchResult> =
        (0..task.contenders.len()).map(|side| task.planned(&problem, side)).collect();
    // Contenders on one device share it, and its buffers.
    let mut choices: Vec<&DeviceChoice> =
        task.contenders.iter().map(|contender| &contender.device).collect();
    choices.dedup();
    let place = |side: usize| side.min(choices.len() - 1);
    let devices: Vec<_> = choices.iter().map(|choice| choice.open()).collect();
    let find = |side: usize| {
        Chosen::find(
            catalog,
            &task.case,
            &task.contenders[side],
            borrowed(&devices[place(side)])?.as_ref(),
        )
    };
    let kernels: Vec<_> = (0..results.len()).map(find).collect();
    let rigs: Vec<_> = devices
        .iter()
        .map(|device| Rig::new(borrowed(device)?.as_ref(), problem.clone(), &task.options))
        .collect();
    let mut arms = Vec::new();
    for (side, result) in results.iter_mut().enumerate() {
        let arm = borrowed(&kernels[side]).and_then(|kernel| {
            describe(
                result,
                borrowed(&devices[place(side)])?.as_ref(),
                kernel.get(),
                &task.options,
            );
            let rig = borrowed(&rigs[place(side)])?;
            let arm = Watched::prepare(rig, kernel.get(), pulse, side)?;
            pulse.inspect(|pulse| pulse.beat(Phase::Reference, side));
            rig.try_reference(kernel.get().precision()).map(|()| arm)
        });
        match arm {
            Ok(arm) => arms.push(arm),
            Err(error) => result.fail(&error),
        }
    }
    arms.iter().for_each(|arm| results[arm.side].detail = arm.detail());
    if let (true, [arm]) = (catalog.wants_dump(), &mut arms[..]) {
        let tensors = arm.enter(Phase::Check).tensors_of_one_call()?;
        catalog.dump(&task.case, &tensors)?;
    }
    let mut finding = (results.len() == 2).then(Finding::default);
    match (task.mode, &mut arms[..]) {
        (Mode::Time, [a, b]) => {
            let Pairing { outcomes, finding: mut found } =
                sampler::compare([a, b], &task.comparing, order_seed(), &real_time());
            results.iter_mut().zip(outcomes).for_each(|(result, outcome)| result.conclude(outcome));
            let are_closures = kernels.iter().all(|kernel| matches!(kernel, Ok(Chosen::Own(_))));
            found.warnings.extend(placement_warning(&found).filter(|_| are_closures));
            finding = Some(found);
        }
        (Mode::Time, [arm]) if finding.is_none() => {
            results[0].conclude(sampler::measure(arm, &task.options, &real_time()))
        }
        (mode, arms) => {
            let probes =
                if mode == Mode::Once { &[Probe::First][..] } else { &Probe::WITHOUT_TIMING };
            arms.iter_mut().for_each(|arm| {
                results[arm.side].conclude(sampler::check(arm, probes.iter().copied()))
            });
        }
    }
    Ok(Entry { results, finding })
}

/// An arm that says what it is about to do, so that a crash or a hang can be laid at its door.
pub(super) struct Watched<'a, A = KernelArm<'a>> {
    arm: A,
    pulse: Option<&'a Pulse>,
    side: usize,
}

impl<'a> Watched<'a> {
    pub fn prepare(
        rig: &Rig<'a>,
        kernel: &'a dyn Kernel,
        pulse: Option<&'a Pulse>,
        side: usize,
    ) -> Result<Self> {
        pulse.inspect(|pulse| pulse.beat(Phase::Prepare, side));
        Ok(Self { arm: rig.arm(kernel)?, pulse, side })
    }

    pub fn detail(&self) -> Option<String> {
        self.arm.detail()
    }
}

impl<'a, A> Watched<'a, A> {
    pub fn new(arm: A, pulse: Option<&'a Pulse>, side: usize) -> Self {
        Self { arm, pulse, side }
    }

    fn enter(&mut self, phase: Phase) -> &mut A {
        self.pulse.inspect(|pulse| pulse.beat(phase, self.side));
        &mut self.arm
    }
}

impl<A: Arm> Arm for Watched<'_, A> {
    fn traits(&self) -> Traits {
        self.arm.traits()
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.enter(Phase::Check).check(probe)
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        self.enter(Phase::Check).inspect()
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.enter(Phase::Timing).sample(calls, after_switch)
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.arm.take_readings()
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.enter(Phase::Timing).usable_batch(calls)
    }

    fn rest(&mut self) -> Result<()> {
        self.arm.rest()
    }

    fn audit(&mut self, median_ns: f64) -> Result<Audit> {
        self.enter(Phase::Audit).audit(median_ns)
    }
}
