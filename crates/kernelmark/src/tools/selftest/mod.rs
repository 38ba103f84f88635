//! Testing the clock, the verdicts and the check on a real device.
//!
//! Any kernel launched 101 times takes 1% longer than the same launched 100 times, so every device
//! has workloads of known ratio. They cover short calls, middling ones and long ones.

mod altered;

use std::time::{Duration, Instant};

use kernelmark_core::arm::{Arm, Traits};
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Cache, Clock, Device, Kernel};
use kernelmark_core::record::{BenchResult, Finding, Status, Verdict};
use kernelmark_core::{Case, Error, Measurement, Result, ToProblem};
use serde::{Deserialize, Serialize};

use self::altered::{Altered, FAULTS, Fault};
use crate::measure::{Competitor, Contender, Method, Mode, Observer, Task};
use crate::session::Settings;
use crate::worker::{Server, Worker, WorkerCommand};

/// The verdicts of many comparisons whose true speed-up is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trials {
    pub count: usize,
    pub faster: usize,
    pub slower: usize,
    pub equivalent: usize,
    /// Intervals that hold the true speed-up.
    pub covering: usize,
    pub elapsed_ns: Vec<f64>,
}

impl Trials {
    pub fn add(&mut self, finding: &Finding, true_speedup: f64) {
        self.count += 1;
        self.faster += usize::from(finding.verdict == Verdict::Faster);
        self.slower += usize::from(finding.verdict == Verdict::Slower);
        self.equivalent += usize::from(finding.verdict == Verdict::Equivalent);
        self.covering += usize::from(
            finding.interval.is_some_and(|[low, high]| (low..=high).contains(&true_speedup)),
        );
        self.elapsed_ns.push(finding.elapsed_ns as f64);
    }

    pub fn median_ns(&self) -> Option<f64> {
        Measurement::new(self.elapsed_ns.clone()).map(|times| times.median_ns())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cell {
    pub workload: String,
    pub identical: Trials,
    pub call_ns: f64,
    /// How much more work B does in `changed`.
    pub change_percent: u64,
    pub changed: Trials,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SelfTest {
    pub adapter: String,
    pub clock: Clock,
    pub step_ns: f64,
    /// What the clock reads with nothing inside it.
    pub overhead_ns: Option<f64>,
    pub cells: Vec<Cell>,
    pub honest_passes: bool,
    /// Each planted fault, and whether it was caught.
    pub faults: Vec<(String, bool)>,
}

/// One row of the test.
#[derive(Clone, Copy)]
struct Workload {
    case: &'static str,
    /// In one call.
    launches: u64,
    change_percent: u64,
    trials: usize,
}

/// A long call takes about this long.
const LONG_CALL: Duration = Duration::from_millis(10);

/// It is answered by a [`SelfTest`].
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The task has no case. It names the kernel, the device and the options.
    SelfTest { task: Task, trials: usize },
}

impl Request {
    pub fn serve(self, server: &mut Server) -> Result<()> {
        let Self::SelfTest { task, trials } = self;
        server.reply(test(&task, trials, server.observer));
        Ok(())
    }
}

/// Tests the contender's device in a new worker, with `trials` comparisons of each kind.
pub fn run(
    settings: &Settings,
    program: &WorkerCommand,
    contender: Contender,
    trials: usize,
) -> Result<SelfTest> {
    let mut task = settings.task(Mode::Time, String::new(), vec![contender]);
    task.options.cache.get_or_insert(Cache::Warm);
    let timeout = settings.timeout + settings.comparing.time.min(Duration::from_secs(3600));
    Worker::start(program, timeout)?.ask(&Request::SelfTest { task, trials })
}

/// Compares a workload with itself, and with a little more of itself.
fn verdicts(
    task: &Task,
    method: Method,
    (device, kernel): (&dyn Device, &dyn Kernel),
    Workload { case, launches, change_percent, trials }: Workload,
) -> Result<Cell> {
    let problem = case.parse::<Case>()?.to_problem()?;
    let kernels = [100, 100, 100 + change_percent].map(|percent| Altered {
        kernel,
        centi_launches: launches * percent,
        fault: None,
    });
    let setup = method.set_up(device, &problem);
    let [mut baseline, same, more] = (kernels.each_ref())
        .map(|kernel| setup.prepare(kernel, task.planned(&problem, 0), 0).map(Unchecked));
    // The arms are still warm from the last trial.
    let (later, mut call_ns) = (task.comparing.clone().warmup(task.comparing.warmup / 10), 0.0);
    let [identical, changed] = [(same, 0), (more, change_percent)].map(|(mut other, percent)| {
        let mut tally = Trials::default();
        for trial in 0..trials {
            let comparing = if trial == 0 { &task.comparing } else { &later };
            let entry = Method { comparing, ..method }.sample([&mut baseline, &mut other]);
            entry.results.iter().try_for_each(ensure_ran)?;
            // A batch of short calls has a whole number of launches, which moves the true ratio.
            let made = entry.results[0].calls_per_sample.unwrap_or(1) * launches;
            let truth = made as f64 / ((made * (100 + percent) + 50) / 100) as f64;
            call_ns = entry.results[0].median_ns.unwrap_or_default();
            tally.add(&entry.finding.unwrap_or_default(), truth);
        }
        Ok::<_, Error>(tally)
    });
    let workload = format!("{launches} × {case}");
    Ok(Cell { workload, identical: identical?, call_ns, change_percent, changed: changed? })
}

/// How many launches of `case` take [`LONG_CALL`]. It goes by the host's clock, because a simulator's
/// own may run far slower.
fn launches_in_a_long_call(
    task: &Task,
    method: Method,
    (device, kernel): (&dyn Device, &dyn Kernel),
    case: &str,
) -> Result<u64> {
    let problem = case.parse::<Case>()?.to_problem()?;
    let mut arm =
        method.set_up(device, &problem).prepare(kernel, task.planned(&problem, 0), 0).arm?;
    let hundred = |_| {
        let start = Instant::now();
        arm.sample(100, false).map(|_| start.elapsed())
    };
    let quickest = (0..3).map(hundred).collect::<Result<Vec<_>>>()?.into_iter().min();
    Ok(100 * LONG_CALL.div_duration_f64(quickest.unwrap_or(LONG_CALL)).clamp(1.0, 1e4) as u64)
}

fn ensure_ran(result: &BenchResult) -> Result<()> {
    let Some(reason) = &result.reason else { return Ok(()) };
    let error = match result.status {
        Status::Skipped => Error::unsupported(reason),
        _ => Error::failed(reason),
    };
    Err(result.help.iter().fold(error, Error::with_help))
}

fn test(task: &Task, trials: usize, observer: Observer) -> Result<SelfTest> {
    let device = task.contenders[0].device.open()?;
    let (device, kernel) = (device.as_ref(), device.kernel(&task.contenders[0].kernel)?);
    let (kernel, method) = (kernel.as_ref(), task.method(observer));
    let long = launches_in_a_long_call(task, method, (device, kernel), "saxpy:n=8192")?;
    let workloads = [
        // Only on the host can a single launch be short enough for a batch to hold 3% more of them.
        ("saxpy:n=1500", 1, 3, if task.contenders[0].device.is_host() { trials } else { 0 }),
        ("matmul:m=8,n=64,k=64", 100, 1, trials),
        ("saxpy:n=8192", 100, 1, trials),
        ("saxpy:n=8192", long, 2, trials.div_ceil(10)),
    ];
    let cells = (workloads.into_iter())
        .map(|(case, launches, change_percent, trials)| Workload {
            case,
            launches,
            change_percent,
            trials,
        })
        .filter(|workload| workload.trials > 0)
        .map(|workload| verdicts(task, method, (device, kernel), workload))
        .collect::<Result<_>>()?;

    let problem = "matmul:m=16,n=16,k=4096".parse::<Case>()?.to_problem()?;
    let status = |fault: Option<Fault>| -> Result<Status> {
        let kernel = Altered { kernel, centi_launches: 100, fault };
        let competitor =
            Competitor { planned: task.planned(&problem, 0), found: Ok((device, &kernel)) };
        let measured =
            Method { mode: Mode::Check, ..method }.measure(&problem, vec![competitor])?;
        measured.unprepared.map_or(Ok(measured.entry.results[0].status), Err)
    };
    let faults = FAULTS
        .iter()
        .map(|(name, fault)| Ok(((*name).to_owned(), status(Some(*fault))? == Status::Wrong)))
        .collect::<Result<_>>()?;
    let mut timer = device.timer();
    let empty: Vec<f64> =
        (0..101).filter_map(|_| timer.time(&mut || Ok(())).ok().flatten()).collect();
    let overhead_ns = Measurement::new(empty)
        .map(|times| times.median_ns())
        .or((timer.clock() == Clock::Host).then_some(HOST_CLOCK.overhead_ns));
    Ok(SelfTest {
        adapter: device.info().adapter.clone(),
        clock: timer.clock(),
        step_ns: timer.step_ns(),
        overhead_ns,
        cells,
        honest_passes: status(None)? == Status::Ok,
        faults,
    })
}

/// An arm that skips the check. Many launches of an in-place kernel do not compute its pattern.
struct Unchecked<A>(A);

impl<A: Arm> Arm for Unchecked<A> {
    fn traits(&self) -> Traits {
        self.0.traits()
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        self.0.sample(calls, after_switch)
    }

    fn can_relocate(&self) -> bool {
        self.0.can_relocate()
    }

    fn relocate(&mut self, call_ns: f64) -> Result<()> {
        self.0.relocate(call_ns)
    }
}
