//! Python's exceptions as kernelmark's errors, and the other way round.

use std::cell::RefCell;

use kernelmark::{Error, ErrorKind, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub fn value_error(error: Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// A kind, a message and a remedy, as `kernelmark._faults` gives them.
pub type Description = (String, String, Option<String>);

pub fn described((kind, message, help): Description) -> Error {
    let kind = match kind.as_str() {
        "wrong" => ErrorKind::Wrong,
        "suspect" => ErrorKind::Suspect,
        "skipped" => ErrorKind::Unsupported,
        _ => ErrorKind::Failed,
    };
    help.into_iter().fold(Error::new(kind, message), Error::with_help)
}

/// The exception as a kernel's result, with the user's own traceback.
pub fn as_result(py: Python, exception: &PyErr) -> Error {
    let describe = || {
        py.import("kernelmark._faults")?
            .call_method1("describe", (exception.clone_ref(py),))?
            .extract()
    };
    describe().map_or_else(|_: PyErr| Error::failed(exception.to_string()), described)
}

/// Keeps an exception that is no kernel's fault, such as Ctrl-C or one in the reference. Every later
/// step then fails at once, so that the sampler ends and the exception can be raised again.
#[derive(Default)]
pub struct Escape(RefCell<Option<PyErr>>);

impl Escape {
    pub fn attempt<T>(&self, py: Python, step: impl FnOnce() -> PyResult<T>) -> Result<T> {
        if self.0.borrow().is_some() {
            return Err(Error::failed("interrupted"));
        }
        py.check_signals().and_then(|()| step()).map_err(|exception| {
            let faults = py.import("kernelmark._faults");
            let escapes =
                faults.and_then(|it| it.call_method1("escapes", (exception.clone_ref(py),)));
            if escapes.and_then(|answer| answer.is_truthy()).unwrap_or(true) {
                self.0.replace(Some(exception));
                return Error::failed("interrupted");
            }
            as_result(py, &exception)
        })
    }

    pub fn raise(&self) -> PyResult<()> {
        self.0.take().map_or(Ok(()), Err)
    }
}
