//! From a command's arguments to its jobs.

use clap::ArgMatches;
use kernelmark::device::KernelChoice;
use kernelmark::harness::{Contender, DeviceChoice, Job, Mode, Settings, validate_kernel};
use kernelmark::{Case, Error, Result, ToProblem};
use kernelmark_core::patterns::{MAX_CASES, default_suite, parse_cases};

use crate::tensors::TensorFile;
use crate::{args, shapes};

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

/// A job for each case and each line-up of contenders.
pub fn jobs(
    texts: &[String],
    matches: &ArgMatches,
    settings: &Settings,
    mode: Mode,
    line_ups: &[Vec<Contender>],
) -> Result<Vec<Job>> {
    let tensors = args::path(matches, "tensors").map(|path| TensorFile::read(&path)).transpose()?;
    let mut cases = match (&tensors, args::path(matches, "shapes")) {
        (Some(file), _) => vec![file.case(texts)?],
        (None, Some(table)) => shapes::read(&table, texts)?,
        (None, None) if texts.is_empty() => default_suite(),
        (None, None) => parse_cases(texts)?,
    };
    cases.retain(|case: &Case| settings.selects(&case.to_string()));
    if cases.is_empty() {
        return Err(Error::invalid("--filter matches no case")
            .with_help("see the names with `kernelmark list`"));
    }
    let distinct: Vec<_> = line_ups
        .iter()
        .enumerate()
        .filter(|(index, line_up)| !line_ups[..*index].contains(line_up))
        .collect();
    if cases.len() * distinct.len() > MAX_CASES {
        let total = cases.len() * distinct.len();
        return Err(Error::invalid(format!(
            "with every kernel and device that is {total} cases, and the limit is {MAX_CASES}"
        ))
        .with_help("split the run"));
    }
    let mut jobs = Vec::new();
    for case in cases {
        let mut problem = case.to_problem()?;
        tensors.iter().try_for_each(|file| file.bind(&mut problem))?;
        let task = |line_up: &Vec<Contender>| {
            settings.task(mode, problem.name().to_owned(), line_up.clone())
        };
        jobs.extend(distinct.iter().map(|(_, line_up)| Job::new(task(line_up), &problem)));
    }
    Ok(jobs)
}
