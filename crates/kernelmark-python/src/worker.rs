//! Python as the command's worker. It speaks the usual protocol, and never returns.

use std::ffi::OsString;

use kernelmark::backends::python::{INTERPRETER, Interpreter};
use kernelmark::measure::{Catalog, Contender, FileCatalog, Mode, Task};
use kernelmark::session::Request;
use kernelmark::tools::serve_if_worker;
use kernelmark::worker::serve_if_asked;
use kernelmark::{Error, Kernel, Problem, Result, Tensor};
use pyo3::prelude::*;

use crate::errors::as_result;
use crate::{kernel_files, peer, trial};

/// The command's catalog, which also tells Python whether a task's times will be shown.
struct PythonCatalog(FileCatalog);

impl Catalog for PythonCatalog {
    fn problem(&self, task: &Task) -> Result<Problem> {
        Python::attach(|py| {
            let triton = py.import("kernelmark._triton");
            let told = triton.and_then(|it| it.call_method1("begin", (task.mode == Mode::Time,)));
            told.map(drop).map_err(|exception| as_result(py, &exception))
        })?;
        self.0.problem(task)
    }

    fn load_kernel(&self, contender: &Contender) -> Option<Result<Box<dyn Kernel>>> {
        self.0.load_kernel(contender)
    }

    fn wants_dump(&self) -> bool {
        self.0.wants_dump()
    }

    fn dump(&self, case: &str, tensors: &[(String, Tensor)], failure: Option<&str>) -> Result<()> {
        self.0.dump(case, tensors, failure)
    }
}

/// Serves kernel files and built-in kernels, as the command's own worker does.
#[pyfunction]
pub fn serve_files(args: Vec<OsString>) {
    INTERPRETER.get_or_init(|| Interpreter { runner: kernel_files::RUNNER, peer: peer::choose });
    serve_if_worker(&PythonCatalog(FileCatalog::from_worker_args(args.into_iter())));
}

/// Serves one problem file. `make_trial` gets the files' paths, the device, the seed and the threads.
#[pyfunction]
pub fn serve_problem(make_trial: &Bound<PyAny>) {
    serve_if_asked(|server, request| {
        let Request::Run(task) = request else {
            return Err(Error::failed("a problem's worker only runs its candidates"));
        };
        let paths: Vec<&str> = task.contenders.iter().map(|it| &*it.kernel.name).collect();
        let (device, options) = (&task.contenders[0].device, &task.options);
        let made =
            make_trial.call1((paths, &device.backend, device.index, options.seed, options.threads));
        let entry = made.and_then(|made| trial::run(&made, task.method(server.observer)));
        server.reply(entry.map_err(|exception| as_result(make_trial.py(), &exception)));
        Ok(())
    });
}
