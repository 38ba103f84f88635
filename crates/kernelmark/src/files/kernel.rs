//! A kernel file with a value for each tunable.

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch, OutInit};
use kernelmark_core::{Error, Precision, Problem, Result, TensorSpec};

use super::expression::Value;
use super::header::tunable_value;
use super::{KernelFile, Language, Recipe, Runner, runner};
use crate::backends;

/// One configuration of a [`KernelFile`], to pass to [`run_kernel`](crate::run_kernel) and its kin.
#[derive(Clone, Debug)]
pub struct FileKernel {
    pub(crate) file: KernelFile,
    name: String,
    /// In the header's order.
    pub(crate) tunables: Vec<(String, Value)>,
    threads: usize,
    checks_bounds: bool,
}

impl FileKernel {
    pub(crate) fn new(file: &KernelFile, choice: &KernelChoice) -> Result<Self> {
        let header = file.header();
        let mut keys: Vec<&str> =
            header.tunables.iter().map(|tunable| tunable.0.as_str()).collect();
        keys.extend((header.language == Language::Wgsl).then_some("bounds_checks"));
        choice.allow_only(&keys)?;
        let chosen = |(name, values): &(String, Vec<Value>)| {
            let value = choice.setting(name).map_or(Ok(values[0].clone()), tunable_value);
            Ok((name.clone(), value.map_err(|error| error.at(choice))?))
        };
        let reads_threads =
            header.expressions().iter().any(|expression| expression.names().contains(&"threads"));
        let is_threaded = reads_threads || header.flags.iter().any(|flag| flag.contains("openmp"));
        Ok(Self {
            file: file.clone(),
            name: choice.to_string(),
            tunables: header.tunables.iter().map(chosen).collect::<Result<_>>()?,
            threads: if is_threaded { choice.threads } else { 1 },
            checks_bounds: backends::switch(choice, "bounds_checks")?.unwrap_or(true),
        })
    }

    pub(crate) fn recipe(&self, problem: &Problem) -> Result<Recipe<'_>> {
        let recipe = Recipe::new(&self.file, &self.tunables, self.threads, problem)?;
        Ok(Recipe { checks_bounds: self.checks_bounds, ..recipe })
    }

    fn backend(&self, device: &dyn Device) -> Result<&'static Runner> {
        let (backend, able) =
            (device.info().backend.as_str(), self.file.header().language.backends());
        let files = runner::of_backend(backend).filter(|_| able.contains(&backend));
        files.ok_or_else(|| {
            Error::unsupported(format!("it runs on {}, not {backend}", able.join(" or ")))
        })
    }

    /// Fills the cache of builds, so that [`prepare`](Kernel::prepare) is quick.
    pub(crate) fn build(&self, device: &dyn Device, problem: &Problem) -> Result<()> {
        (self.backend(device)?.build)(device, &self.recipe(problem)?)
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

    fn out_init(&self) -> OutInit {
        self.file.header().out_init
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
        let fits = |copy: &Vec<Binding>| {
            copy.iter()
                .map(|binding| binding.bytes)
                .eq(recipe.tensors.iter().map(TensorSpec::bytes))
        };
        if !copies.iter().all(fits) {
            return Err(Error::invalid(format!(
                "the bindings are not those of {} and its scratch",
                problem.name()
            )));
        }
        (self.backend(device)?.prepare)(device, &recipe, copies)
    }
}
