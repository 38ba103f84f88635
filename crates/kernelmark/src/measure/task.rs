//! A request to measure, in names that can cross to another process.

use kernelmark_core::device::{Device, KernelChoice};
use kernelmark_core::record::{BenchResult, Entry};
use kernelmark_core::{BenchOptions, CompareOptions, Problem, Result, Tensor};
use serde::{Deserialize, Serialize};

use super::{
    Catalog, ChosenKernel, Competitor, HazardPolicy, Measured, Method, Observer, Prober,
    placement_warning,
};
use crate::backends::DeviceChoice;

/// A kernel on a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    pub kernel: KernelChoice,
    pub device: DeviceChoice,
    /// For a kernel file, this is its hash when the command began. It stops a run, resumed or not,
    /// from mixing two versions of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Contender {
    pub fn new(kernel: KernelChoice, device: DeviceChoice) -> Self {
        Self { kernel, device, source: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// One launch, checked.
    Once,
    /// The whole check, with no timing.
    Check,
    /// Measure one contender, or compare two.
    Time,
}

/// One case, with one contender or several to compare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub mode: Mode,
    pub case: String,
    pub contenders: Vec<Contender>,
    pub options: BenchOptions,
    pub comparing: CompareOptions,
    /// Unless it is `Ignore`, a worker stays to be asked for probes after it has answered.
    #[serde(default)]
    pub hazards: HazardPolicy,
}

impl Task {
    /// The result of one contender, before anything has run.
    pub fn planned(&self, problem: &Problem, side: usize) -> BenchResult {
        let (kernel, device) = (&self.contenders[side].kernel, &self.contenders[side].device);
        let mut options = self.options.clone().kernel(kernel.to_string()).threads(kernel.threads);
        options.cache.get_or_insert(device.default_cache());
        BenchResult::planned(problem, &device.backend, &options)
    }

    pub fn method<'a>(&'a self, observer: Observer<'a>) -> Method<'a> {
        Method { observer, ..Method::new(self.mode, &self.options, &self.comparing) }
    }

    /// Looks the task's names up in `catalog`, and measures it in this process. `then` gets the
    /// results while the kernels are still prepared.
    pub fn run<T>(
        &self,
        catalog: &dyn Catalog,
        observer: Observer,
        then: impl FnOnce(Entry, Prober) -> T,
    ) -> Result<T> {
        let problem = catalog.problem(self)?;
        let mut choices: Vec<_> = self.contenders.iter().map(|it| &it.device).collect();
        choices.sort_by_key(|choice| (&choice.backend, choice.index));
        choices.dedup();
        let open =
            |choice: &&DeviceChoice| catalog.open_own_device().unwrap_or_else(|| choice.open());
        let devices: Vec<_> = choices.iter().map(open).collect();
        let device = |side: usize| -> Result<&dyn Device> {
            let own = choices.iter().position(|choice| **choice == self.contenders[side].device);
            devices[own.unwrap_or(0)].as_deref().map_err(Clone::clone)
        };
        let find = |(side, contender)| ChosenKernel::find(catalog, self, contender, device(side)?);
        let kernels: Vec<_> = self.contenders.iter().enumerate().map(find).collect();
        let competitors = kernels.iter().enumerate().map(|(side, kernel)| Competitor {
            planned: self.planned(&problem, side),
            found: (kernel.as_ref().map_err(Clone::clone))
                .and_then(|kernel| Ok((device(side)?, kernel.get()))),
        });
        let dump = |tensors: &[(String, Tensor)], failure: Option<&str>| {
            catalog.dump(&self.case, tensors, failure)
        };
        let method =
            Method { dump: catalog.wants_dump().then_some(&dump), ..self.method(observer) };
        let are_closures = kernels.iter().all(|kernel| matches!(kernel, Ok(ChosenKernel::Own(_))));
        method.measure_then(
            &problem,
            competitors.collect(),
            |Measured { mut entry, .. }, prober| {
                for finding in entry.findings_mut().filter(|_| are_closures) {
                    finding.warnings.extend(placement_warning(finding));
                }
                then(entry, prober)
            },
        )
    }
}
