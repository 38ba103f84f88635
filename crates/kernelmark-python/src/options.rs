//! The command's options, as Python's keywords.

use std::ffi::OsStr;

use kernelmark::front::FLAGS;
use kernelmark::session::Settings;
use kernelmark::{Error, Result};
use pyo3::prelude::*;

use crate::errors::value_error;

/// How to sample, read by the same code that reads the command's flags.
#[pyclass(frozen, module = "kernelmark._native")]
pub struct Options(pub Settings);

fn settings(flags: Vec<(String, String)>) -> Result<Settings> {
    let mut settings = Settings::default();
    for (name, value) in flags {
        let flag = FLAGS.iter().find(|flag| flag.name == name);
        let flag = flag.ok_or_else(|| Error::invalid(format!("there is no option {name}")))?;
        settings.set(flag, OsStr::new(&value))?;
    }
    settings.validate()?;
    settings.options.validate().and(settings.comparing.validate()).map(|()| settings)
}

#[pymethods]
impl Options {
    #[new]
    fn new(flags: Vec<(String, String)>) -> PyResult<Self> {
        let as_keyword = |error: Error| {
            value_error(Error::invalid(
                error.to_string().replace("--fail-", "fail_").replace("--", ""),
            ))
        };
        settings(flags).map(Self).map_err(as_keyword)
    }
}
