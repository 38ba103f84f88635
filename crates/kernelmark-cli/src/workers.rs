//! The programs that measure: this one as its own worker, or Python with the `kernelmark` package.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use kernelmark::backends::python::NOT_A_SPEED;
use kernelmark::measure::{FileCatalog, Mode, Task};
use kernelmark::record::Entry;
use kernelmark::session::{Job, Settings};
use kernelmark::worker::WorkerCommand;
use kernelmark::{BenchResult, Error, Result};

use crate::arms::Arm;

/// Starts workers that can run `arms`, and that use the tensor files of `catalog`.
pub fn with(catalog: &FileCatalog, arms: &[Arm]) -> Result<WorkerCommand> {
    match arms.iter().any(Arm::needs_python) {
        true => python(catalog.worker_args()),
        false => WorkerCommand::this(catalog.worker_args()),
    }
}

/// Starts workers that have no tensor files.
pub fn plain() -> Result<WorkerCommand> {
    with(&FileCatalog::default(), &[])
}

/// `pip` puts the command beside the interpreter of its environment.
fn interpreter() -> PathBuf {
    let beside = || {
        let program = std::env::current_exe().ok()?;
        let names = ["python3", "python.exe", "../python.exe"];
        names.into_iter().map(|name| program.with_file_name(name)).find(|path| path.is_file())
    };
    let chosen = std::env::var_os("KERNELMARK_PYTHON").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(beside).unwrap_or_else(|| "python3".into())
}

/// Starts Python workers with these arguments, once the package is known to be there.
pub fn python(args: Vec<OsString>) -> Result<WorkerCommand> {
    const HELP: &str = "`pip install` kernelmark for Python 3.11 or later, and set KERNELMARK_PYTHON to that interpreter if it is another";
    // With -P, a folder called `kernelmark` in the current one is not taken for the package.
    let (path, ask) = (interpreter(), ["-P", "-c", "import kernelmark as k; print(k.__version__)"]);
    let refuse =
        |cause: &str| Error::invalid(format!("{} {cause}", path.display())).with_help(HELP);
    let answer = Command::new(&path).args(ask).output();
    let answer = answer.map_err(|error| refuse("cannot be started").because(error))?;
    match String::from_utf8_lossy(&answer.stdout).lines().last() {
        Some(env!("CARGO_PKG_VERSION")) => {}
        Some(other) if answer.status.success() => {
            return Err(refuse(&format!("has kernelmark {other}, which is not this version")));
        }
        _ => return Err(refuse("cannot import kernelmark")),
    }
    let module = ["-P", "-m", "kernelmark._worker"].map(OsString::from);
    Ok(WorkerCommand::new(path, module.into_iter().chain(args).collect()))
}

/// Runs a job in a worker. If a kernel turns out to be interpreted, the job is only checked.
pub fn run(job: &Job, program: &WorkerCommand, settings: &Settings) -> Entry {
    let entry = job.in_worker(program, settings);
    let is_interpreted = |result: &BenchResult| result.reason.as_deref() == Some(NOT_A_SPEED);
    if !entry.results.iter().any(is_interpreted) {
        return entry;
    }
    let task = Task { mode: Mode::Check, ..job.task.clone() };
    let mut checked = Job { task, planned: job.planned.clone() }.in_worker(program, settings);
    for (result, _) in
        checked.results.iter_mut().zip(&entry.results).filter(|it| is_interpreted(it.1))
    {
        result.warnings.push(NOT_A_SPEED.to_owned());
    }
    checked
}
