//! The built-in patterns as a worker's catalog, with the user's tensor files.

use std::ffi::OsString;
use std::path::PathBuf;

use kernelmark::harness::{Catalog, Program};
use kernelmark::{Case, Problem, Result, Tensor, ToProblem};

use crate::tensors::{self, TensorFile};

#[derive(Default)]
pub struct BuiltIn {
    pub tensors: Option<PathBuf>,
    pub dump: Option<PathBuf>,
}

impl BuiltIn {
    /// This program as a worker with this catalog. An empty argument stands for no file.
    pub fn program(&self) -> Result<Program> {
        Program::this(
            [&self.tensors, &self.dump].map(|path| path.clone().unwrap_or_default().into()).into(),
        )
    }

    pub fn from_worker_args(args: impl Iterator<Item = OsString>) -> Self {
        let mut paths = args.map(|arg| (!arg.is_empty()).then(|| PathBuf::from(arg)));
        Self { tensors: paths.next().flatten(), dump: paths.next().flatten() }
    }
}

impl Catalog for BuiltIn {
    fn problem(&self, case: &str) -> Result<Problem> {
        let mut problem = case.parse::<Case>()?.to_problem()?;
        if let Some(path) = &self.tensors {
            TensorFile::read(path)?.bind(&mut problem)?;
        }
        Ok(problem)
    }

    fn wants_dump(&self) -> bool {
        self.dump.is_some()
    }

    fn dump(&self, case: &str, tensors: &[(String, Tensor)]) -> Result<()> {
        self.dump.iter().try_for_each(|path| tensors::write(path, case, tensors))
    }
}
