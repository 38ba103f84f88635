//! A kernel file with a value for each tunable.

use kernelmark_core::device::KernelChoice;
use kernelmark_core::{ErrorKind, Problem, Result};

use super::expression::Value;
use super::header::tunable_value;
use super::{KernelFile, Language, Recipe};

/// One configuration of a [`KernelFile`], to pass to [`run_kernel`](crate::run_kernel) and its kin.
#[derive(Clone, Debug)]
pub struct FileKernel {
    pub(crate) file: KernelFile,
    pub(crate) name: String,
    /// In the header's order.
    pub(crate) tunables: Vec<(String, Value)>,
    pub(crate) threads: usize,
    checks_bounds: bool,
}

/// Whether a library calls into GCC's or LLVM's OpenMP runtime.
fn uses_openmp(image: &[u8]) -> bool {
    let calls = |name: &[u8]| image.windows(name.len()).any(|window| window == name);
    calls(b"GOMP_parallel") || calls(b"__kmpc_fork_call")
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
        let is_threaded = reads_threads
            || header.language == Language::Python
            || (header.language == Language::Library && uses_openmp(&file.source().image))
            || header.flags.iter().any(|flag| flag.contains("openmp"));
        Ok(Self {
            file: file.clone(),
            name: choice.to_string(),
            tunables: header.tunables.iter().map(chosen).collect::<Result<_>>()?,
            threads: if is_threaded { choice.threads } else { 1 },
            checks_bounds: choice.switch("bounds_checks")?.unwrap_or(true),
        })
    }

    pub(crate) fn recipe(&self, problem: &Problem) -> Result<Recipe<'_>> {
        let recipe = Recipe::new(&self.file, &self.tunables, self.threads, problem)?;
        Ok(Recipe { checks_bounds: self.checks_bounds, ..recipe })
    }

    /// Refuses a header that makes no sense on this case, before anything has run.
    #[doc(hidden)]
    pub fn validate(&self, problem: &Problem) -> Result<()> {
        match self.recipe(problem) {
            Err(error) if error.kind() == ErrorKind::Invalid => Err(error.at(problem.name())),
            _ => Ok(()),
        }
    }
}
