//! From a command's arguments to its cases, and from those to its jobs.

use clap::ArgMatches;
use kernelmark::device::KernelChoice;
use kernelmark::harness::{Contender, DeviceChoice, Job, Mode, Settings, Sweep, validate_kernel};
use kernelmark::record::ModelWorkload;
use kernelmark::{Case, Error, Problem, Result, ToProblem};
use kernelmark_core::patterns::{MAX_CASES, default_suite, parse_cases};

use crate::tensors::TensorFile;
use crate::{args, model, shapes};

/// A kernel as the user wrote it, perhaps with a device of its own: `tuned[threads=2]@cpu`.
pub struct Arm {
    kernel: KernelChoice,
    device: Option<DeviceChoice>,
}

impl Arm {
    pub fn parse(text: &str, settings: &Settings) -> Result<Self> {
        // Settings may come before the device or after it.
        let (kernel, device) = match text.split_once('@') {
            Some((name, rest)) => {
                let (device, options) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
                (format!("{name}{options}"), Some(device.parse()?))
            }
            None => (text.to_owned(), None),
        };
        let kernel = KernelChoice::parse(&kernel, settings.options.threads)?;
        validate_kernel(&kernel).map(|()| Self { kernel, device })
    }

    pub fn on(&self, device: &DeviceChoice) -> Contender {
        Contender {
            kernel: self.kernel.clone(),
            device: self.device.as_ref().unwrap_or(device).clone(),
        }
    }
}

/// The cases that a command was asked for, with what their source says besides.
pub struct Chosen {
    pub cases: Vec<Case>,
    pub workloads: Vec<ModelWorkload>,
    tensors: Option<TensorFile>,
}

/// The cases of `texts`, `--tensors`, `--shapes` or `--model` that `--filter` keeps. `--shard` is
/// left to whoever runs them.
pub fn choose(texts: &[String], matches: &ArgMatches, settings: &Settings) -> Result<Chosen> {
    let tensors = args::path(matches, "tensors").map(|path| TensorFile::read(&path)).transpose()?;
    let (table, config) = (args::path(matches, "shapes"), args::path(matches, "model"));
    let (mut cases, workloads) = match (&tensors, table, config) {
        (Some(file), ..) => (vec![file.case(texts)?], Vec::new()),
        (_, Some(table), _) => (shapes::read(&table, texts)?, Vec::new()),
        (.., Some(config)) => model::read(&config, texts, matches)?,
        _ if texts.is_empty() => (default_suite(), Vec::new()),
        _ => (parse_cases(texts)?, Vec::new()),
    };
    if settings.filter.is_some() {
        cases.retain(|case: &Case| settings.selects(&case.to_string()));
    }
    if cases.is_empty() {
        return Err(Error::invalid("--filter matches no case")
            .with_help("see the names with `kernelmark list`"));
    }
    Ok(Chosen { cases, workloads, tensors })
}

impl Chosen {
    /// One of the cases in full, with the contents of any tensor file.
    pub fn problem(&self, case: &Case) -> Result<Problem> {
        let mut problem = case.to_problem()?;
        self.tensors.iter().try_for_each(|file| file.bind(&mut problem)).map(|()| problem)
    }

    /// A job for each case and each line-up of contenders.
    pub fn sweep(
        &self,
        settings: &Settings,
        mode: Mode,
        line_ups: &[Vec<Contender>],
    ) -> Result<Sweep> {
        let distinct: Vec<_> = line_ups
            .iter()
            .enumerate()
            .filter(|(index, line_up)| !line_ups[..*index].contains(line_up))
            .collect();
        let total = self.cases.len() * distinct.len();
        if total > MAX_CASES {
            return Err(Error::invalid(format!(
                "with every kernel and device that is {total} cases, and the limit is {MAX_CASES}"
            ))
            .with_help("split the run"));
        }
        let mut jobs = Vec::with_capacity(total);
        for case in &self.cases {
            let problem = self.problem(case)?;
            let task = |line_up: &Vec<Contender>| {
                settings.task(mode, problem.name().to_owned(), line_up.clone())
            };
            jobs.extend(distinct.iter().map(|(_, line_up)| Job::new(task(line_up), &problem)));
        }
        Ok(Sweep { jobs, workloads: self.workloads.clone() })
    }
}
