//! A kernel file as a [`Kernel`]: finding the backend that runs its language.

use kernelmark_core::device::{Binding, Device, Kernel, Launch, OutInit};
use kernelmark_core::record::Assumption;
use kernelmark_core::{Error, Precision, Problem, Result, TensorSpec};

use super::{BACKENDS, DeviceChoice, python};
use crate::files::{FileKernel, Inspection, KernelFile, Language, Runner, needs_its_device};

/// The backend that a file runs on unless the user names another.
pub fn implied_backend(file: &KernelFile) -> &'static str {
    let backend = BACKENDS.iter().find(|backend| backend.languages.contains(&file.language()));
    backend.expect("every language has a backend").name
}

impl DeviceChoice {
    /// The device that a file runs on unless the user names another.
    pub fn implied_by(file: &KernelFile) -> Self {
        Self::first_of(implied_backend(file))
    }

    /// Whether its backend takes the file's language.
    pub fn runs(&self, file: &KernelFile) -> bool {
        self.describe().is_ok_and(|backend| backend.runs(file.language()))
    }
}

impl FileKernel {
    fn runner(&self, device: &dyn Device) -> Result<&'static Runner> {
        let name = &device.info().backend;
        let able = || BACKENDS.iter().filter(|backend| backend.runs(self.file.language()));
        let runner = able().find(|backend| backend.name == name).and_then(|backend| backend.runner);
        let runner = runner.ok_or_else(|| {
            let able: Vec<&str> = able().map(|backend| backend.name).collect();
            Error::unsupported(format!("it runs on {}, not {name}", able.join(" or ")))
        })?;
        match self.file.language() {
            Language::Python => Ok(&python::interpreter()?.runner),
            _ => Ok(runner),
        }
    }

    /// Compiles it with no device.
    #[doc(hidden)]
    pub fn inspect(&self, problem: &Problem, architecture: Option<&str>) -> Result<Inspection> {
        let backend = DeviceChoice::implied_by(&self.file).describe()?;
        let runner = backend.runner.filter(|_| self.file.language() != Language::Python);
        (runner.ok_or_else(needs_its_device)?.inspect)(&self.recipe(problem)?, architecture)
    }

    /// Fills the cache of builds, so that [`prepare`](Kernel::prepare) is quick.
    pub(crate) fn build(&self, device: &dyn Device, problem: &Problem) -> Result<()> {
        (self.runner(device)?.build)(device, &self.recipe(problem)?)
    }
}

impl Kernel for FileKernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn precision(&self) -> Option<Precision> {
        self.file.header().precision
    }

    fn input_limit(&self) -> Option<f32> {
        self.file.header().input_limit
    }

    fn assumes(&self) -> Vec<Assumption> {
        self.file.header().assumes.clone()
    }

    fn out_init(&self) -> OutInit {
        self.file.header().out_init
    }

    fn in_place(&self, problem: &Problem) -> Result<Option<[usize; 2]>> {
        Ok(self.recipe(problem)?.in_place)
    }

    fn scratch(&self, problem: &Problem) -> Result<Vec<TensorSpec>> {
        Ok(self.recipe(problem)?.tensors.split_off(problem.tensors().len()))
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let recipe = self.recipe(problem)?;
        Binding::validate(copies, &recipe.tensors).map_err(|error| error.at(problem.name()))?;
        (self.runner(device)?.prepare)(device, &recipe, copies)
    }
}
