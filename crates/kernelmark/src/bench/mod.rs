//! The `cargo bench` entry: a program's own cases and kernels, run as the command would run them.

mod args;

use std::collections::HashSet;
use std::hint::black_box;
use std::process::ExitCode;

use kernelmark_core::device::{Device, Kernel, KernelChoice};
use kernelmark_core::patterns::parse_cases;
use kernelmark_core::{Error, Operation, Problem, Result, ToProblem};

use self::args::{Action, Args};
use crate::backends::{DeviceChoice, validate_kernel};
use crate::front;
use crate::measure::{Catalog, Contender, Mode, Task};
use crate::present::{Exit, Terminal};
use crate::session::{Job, Sweep};
use crate::tools::builds::BENCH_MARKER;
use crate::tools::serve_if_worker;
use crate::worker::WorkerCommand;
use crate::{Fallible, FnKernel};

/// The cases and kernels of a bench target with `harness = false`.
///
/// A case with one kernel is checked and timed. With more, each is compared with the first.
///
/// Each case runs in a new copy of the program, so keep `main` light: do costly set-up in
/// [`FnKernel::with_setup`], which runs only for the case at hand.
///
/// ```no_run
/// use kernelmark::Bench;
///
/// fn main() -> std::process::ExitCode {
///     let mut bench = Bench::new();
///     bench
///         .case("saxpy:n={4096,1048576}")
///         .kernel("mine", |inputs, out| out.iter_mut().zip(inputs[0]).for_each(|(out, x)| *out += 2.0 * x))
///         .built_in("tuned");
///     bench.run()
/// }
/// ```
#[derive(Default)]
pub struct Bench<'a> {
    groups: Vec<Group<'a>>,
    /// It is `None` for the CPU.
    device: Option<BenchDevice<'a>>,
}

enum BenchDevice<'a> {
    Named(String),
    Own(String, Box<dyn Fn() -> Result<Box<dyn Device>> + 'a>),
}

/// Some cases, and the kernels to run on each.
pub struct Group<'a> {
    cases: Result<Vec<(String, Box<dyn ToProblem + 'a>)>>,
    kernels: Vec<Entrant<'a>>,
}

enum Entrant<'a> {
    Own(Box<dyn Kernel + 'a>),
    BuiltIn(String),
}

impl<'a> Group<'a> {
    /// Adds a closure as a kernel. It gets the case's inputs in order, and `out`.
    pub fn kernel<R: Fallible>(
        &mut self,
        name: &str,
        call: impl FnMut(&[&[f32]], &mut [f32]) -> R + 'a,
    ) -> &mut Self {
        self.with(FnKernel::new(name, call))
    }

    /// Adds any kernel, such as an [`FnKernel`] with a set-up, threads or a precision.
    pub fn with(&mut self, kernel: impl Kernel + 'a) -> &mut Self {
        self.kernels.push(Entrant::Own(Box::new(kernel)));
        self
    }

    /// Adds a built-in kernel, such as `tuned`, `openblas` or `tuned[threads=2]`.
    pub fn built_in(&mut self, name: &str) -> &mut Self {
        self.kernels.push(Entrant::BuiltIn(name.to_owned()));
        self
    }

    fn choices(&self, threads: usize) -> Result<Vec<KernelChoice>> {
        let choice = |entrant: &Entrant| match entrant {
            Entrant::Own(kernel) => Ok(KernelChoice::named(kernel.name(), kernel.threads())),
            Entrant::BuiltIn(name) => KernelChoice::parse(name, threads)
                .and_then(|choice| validate_kernel(&choice).map(|()| choice)),
        };
        if self.kernels.is_empty() {
            Ok(vec![KernelChoice::named("tuned", threads)])
        } else {
            self.kernels.iter().map(choice).collect()
        }
    }
}

impl<'a> Bench<'a> {
    /// A bench with no cases yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs every case on the device of this name, such as `wgpu` or `cuda:1`, and not on the CPU.
    /// Closures over slices need the CPU, so add kernels with [`Group::with`] or
    /// [`Group::built_in`].
    pub fn device(&mut self, name: &str) -> &mut Self {
        self.device = Some(BenchDevice::Named(name.to_owned()));
        self
    }

    /// Runs every case on a device of your own, such as a wgpu device with the features that your
    /// kernels need. `open` is called once in each case's process, and `name` is for the table.
    pub fn own_device<D: Device>(
        &mut self,
        name: &str,
        open: impl Fn() -> Result<D> + 'a,
    ) -> &mut Self {
        let open = move || open().map(|device| Box::new(device) as _);
        self.device = Some(BenchDevice::Own(name.to_owned(), Box::new(open)));
        self
    }

    fn device_choice(&self) -> Result<DeviceChoice> {
        match &self.device {
            None => Ok(DeviceChoice::host()),
            Some(BenchDevice::Named(name)) => name.parse(),
            Some(BenchDevice::Own(name, _)) => Ok(DeviceChoice::first_of(name)),
        }
    }

    /// Adds cases of a built-in pattern, spelt as on the command line: `matmul:size={64,128}`.
    pub fn case(&mut self, cases: &str) -> &mut Group<'a> {
        self.group(
            parse_cases(&[cases])
                .map(|cases| cases.into_iter().map(|case| Box::new(case) as _).collect()),
        )
    }

    /// Adds a [`BenchmarkPattern`](crate::BenchmarkPattern) or an [`Operation`] of your own. Given
    /// no kernel, a pattern runs on `tuned`.
    pub fn pattern(&mut self, pattern: impl ToProblem + 'a) -> &mut Group<'a> {
        self.group(Ok(vec![Box::new(pattern)]))
    }

    /// Adds a closure that owns its data. It is timed, and `unverified`.
    pub fn closure<R: Fallible>(
        &mut self,
        name: &str,
        mut call: impl FnMut() -> R + 'a,
    ) -> &mut Group<'a> {
        self.pattern(Operation::new(name)).kernel("closure", move |_, _| call())
    }

    fn group(&mut self, cases: Result<Vec<Box<dyn ToProblem + 'a>>>) -> &mut Group<'a> {
        let cases = cases.map(|cases| cases.into_iter().map(|case| (case.case(), case)).collect());
        self.groups.push(Group { cases, kernels: Vec::new() });
        self.groups.last_mut().expect("one was just added")
    }

    /// Does what the program's arguments ask: measures under `cargo bench`, and checks each kernel
    /// once under `cargo test`. Return the code from `main`.
    #[must_use = "return it from `main`, or a wrong kernel will not fail the run"]
    pub fn run(self) -> ExitCode {
        black_box(BENCH_MARKER);
        serve_if_worker(&self);
        Exit::report(
            Args::parse(std::env::args_os().skip(1)).and_then(|args| self.coordinate(&args)),
        )
    }

    /// Each case with its kernels, once the registrations are known to be sound.
    fn cases(&self, threads: usize) -> Result<Vec<(&str, Vec<KernelChoice>)>> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for group in &self.groups {
            let kernels = group.choices(threads)?;
            for (case, _) in group.cases.as_ref().map_err(Clone::clone)? {
                if !seen.insert(case) {
                    return Err(Error::invalid(format!("{case} is registered twice")).with_help("chain all its kernels on one registration, or tell the cases apart by a size"));
                }
                let is_repeat = |(index, kernel): &(usize, &KernelChoice)| {
                    kernels[..*index].iter().any(|earlier| {
                        earlier == *kernel
                            || (earlier.name == kernel.name
                                && self.own_kernel(case, &kernel.name).is_some())
                    })
                };
                if let Some((_, kernel)) = kernels.iter().enumerate().find(is_repeat) {
                    return Err(Error::invalid(format!(
                        "{case} has two kernels called `{kernel}`"
                    ))
                    .with_help("rename one"));
                }
                all.push((case.as_str(), kernels.clone()));
            }
        }
        Ok(all)
    }

    fn coordinate(&self, args: &Args) -> Result<Exit> {
        let (settings, mut terminal) = (&args.settings, Terminal::stdout());
        let mode = match args.action {
            Action::Help => return terminal.raw(&args::help()).map(|()| Exit::FINE),
            Action::Measure => Mode::Time,
            Action::Once => Mode::Once,
            Action::List | Action::Test => Mode::Check,
        };
        let (mut jobs, device) = (Vec::new(), self.device_choice()?);
        for (case, mut kernels) in self.cases(settings.options.threads)? {
            kernels.retain(|kernel| args.selects(case, &kernel.to_string()));
            let contender = |kernel: &KernelChoice| Contender::new(kernel.clone(), device.clone());
            let line_ups: Vec<Vec<Contender>> = match &kernels[..] {
                [baseline, others @ ..] if mode == Mode::Time && !others.is_empty() => {
                    others.iter().map(|other| vec![contender(baseline), contender(other)]).collect()
                }
                kernels => kernels.iter().map(|kernel| vec![contender(kernel)]).collect(),
            };
            // Only the name is needed here. Setting the case up is the worker's risk to take.
            let outline = Operation::new(case).to_problem()?;
            jobs.extend(line_ups.into_iter().map(|contenders| {
                Job::new(settings.task(mode, case.to_owned(), contenders), &outline)
            }));
        }
        if args.action == Action::List {
            let names = jobs
                .iter()
                .map(|job| format!("{}/{}: benchmark\n", job.task.case, job.planned[0].kernel));
            return terminal.raw(&names.collect::<String>()).map(|()| Exit::FINE);
        }
        if jobs.is_empty() {
            // `cargo test NAME` offers the name to every target, and most rightly have no such test.
            let nothing =
                Error::invalid("no case is selected").with_help("see the names with --list");
            return if args.action == Action::Test { Ok(Exit::FINE) } else { Err(nothing) };
        }
        let program = WorkerCommand::this(std::env::args_os().skip(1).collect())?;
        let sweep = Sweep::new(jobs, std::slice::from_ref(&program), |job| {
            if mode == Mode::Once { job.here(self) } else { job.in_worker(&program, settings) }
        });
        front::run(settings, sweep)
    }

    fn find(&self, case: &str) -> Option<(&Group<'a>, &dyn ToProblem)> {
        self.groups.iter().find_map(|group| {
            Some((
                group,
                group.cases.as_ref().ok()?.iter().find(|known| known.0 == case)?.1.as_ref(),
            ))
        })
    }
}

impl Catalog for Bench<'_> {
    fn problem(&self, Task { case, .. }: &Task) -> Result<Problem> {
        let missing = || {
            Error::failed(format!("{case} is not registered this time"))
                .with_help("register the same cases on every run of `main`")
        };
        self.find(case).ok_or_else(missing)?.1.to_problem()
    }

    fn own_kernel(&self, case: &str, name: &str) -> Option<&dyn Kernel> {
        self.find(case)?.0.kernels.iter().find_map(|entrant| match entrant {
            Entrant::Own(kernel) if kernel.name() == name => Some(kernel.as_ref() as &dyn Kernel),
            _ => None,
        })
    }

    /// A comparison of two builds does not know their devices, so its tasks all name the CPU.
    fn open_own_device(&self) -> Option<Result<Box<dyn Device>>> {
        match &self.device {
            Some(BenchDevice::Own(_, open)) => Some(open()),
            _ => self.device_choice().map_or_else(
                |error| Some(Err(error)),
                |choice| (!choice.is_host()).then(|| choice.open()),
            ),
        }
    }

    fn list(&self) -> Result<Vec<(String, KernelChoice)>> {
        Ok(self
            .cases(1)?
            .into_iter()
            .flat_map(|(case, kernels)| kernels.into_iter().map(|kernel| (case.to_owned(), kernel)))
            .collect())
    }
}
