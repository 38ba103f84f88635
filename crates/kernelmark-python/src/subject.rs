//! One Python callable, as the library sees a kernel in another runtime.

use std::time::Instant;

use kernelmark::measure::{Contents, Hosted};
use kernelmark::record::{Check, CheckKind};
use kernelmark::{Error, Result};
use kernelmark_core::arm::Checked;
use kernelmark_core::check::Probe;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{Description, Escape, described};
use crate::tally::Tally;

/// What `Subject.check` returns.
#[derive(FromPyObject)]
struct Judgement {
    is_verified: bool,
    max_abs_error: f64,
    over_tolerance: f64,
    fault: Option<Description>,
    /// The name and the errors of the output that is wrong.
    wrong_output: Option<(String, Py<Tally>)>,
}

/// A `kernelmark._subject.Subject`.
pub struct Subject<'a, 'py> {
    object: Bound<'py, PyAny>,
    escape: &'a Escape,
    family_rounds: Option<u32>,
    /// The callable and its arguments, as they were last staged.
    staged: Option<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>,
    last_result: Option<Bound<'py, PyAny>>,
}

impl<'a, 'py> Subject<'a, 'py> {
    pub fn new(object: Bound<'py, PyAny>, escape: &'a Escape) -> PyResult<Self> {
        let family_rounds = object.getattr("family_rounds")?.extract()?;
        Ok(Self { object, escape, family_rounds, staged: None, last_result: None })
    }

    fn ask<T>(&self, method: &str, args: impl PyCallArgs<'py>) -> Result<T>
    where
        T: FromPyObjectOwned<'py>,
    {
        let step = || self.object.call_method1(method, args)?.extract().map_err(Into::into);
        self.escape.attempt(self.object.py(), step)
    }

    fn tell(&self, method: &str, args: impl PyCallArgs<'py>) -> Result<()> {
        self.ask::<Bound<PyAny>>(method, args).map(drop)
    }
}

/// The timed loop. Each result is freed before the next call, as a caller's loop would free it.
fn repeat<'py>(
    kernel: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    calls: u64,
) -> PyResult<Bound<'py, PyAny>> {
    (1..calls).try_for_each(|_| kernel.call1(args).map(drop))?;
    kernel.call1(args)
}

/// The nanoseconds that the timed loop takes for each call of a function that does nothing.
pub fn interpreter_ns(py: Python, arguments: usize) -> PyResult<f64> {
    const CALLS: u64 = 200;
    let empty = py.import("kernelmark._subject")?.call_method1("empty_function", (arguments,))?;
    let args = PyTuple::new(py, (0..arguments).map(|_| py.None()))?;
    (0..20).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        repeat(&empty, &args, CALLS)?;
        Ok(least.min((start.elapsed().as_nanos() as f64 / CALLS as f64).round()))
    })
}

impl Hosted for Subject<'_, '_> {
    fn family_rounds(&self) -> Option<u32> {
        self.family_rounds
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        let round = match probe {
            Probe::First => ("first", 0),
            Probe::Family(number) => ("family", u64::from(number)),
            Probe::Fresh(number) => ("fresh", number),
            Probe::Large | Probe::Small | Probe::Countable => return Ok(None),
        };
        Ok(self.ask::<Option<Judgement>>("check", round)?.map(|it| {
            let mut check =
                Check::new(if it.is_verified { CheckKind::Full } else { CheckKind::Guards });
            check.note(it.max_abs_error, it.over_tolerance);
            check.error_map = it.wrong_output.and_then(|(name, tally)| {
                tally.borrow(self.object.py()).tally.error_map(&name).map(Box::new)
            });
            Checked { check, verdict: it.fault.map(described).map_or(Ok(()), Err) }
        }))
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        Ok(self.ask::<Option<Description>>("inspect", ())?.map(described))
    }

    fn stage(&mut self, contents: Contents) -> Result<bool> {
        self.last_result = None;
        let contents = match contents {
            Contents::Timed => ("timed", 0),
            Contents::New(number) => ("new", number),
            Contents::Again(number) => ("again", number),
        };
        let (kernel, args, has_disturbed) = self.ask("stage", contents)?;
        self.staged = Some((kernel, args));
        Ok(has_disturbed)
    }

    fn call(&mut self, calls: u64) -> Result<()> {
        let (kernel, args) =
            self.staged.as_ref().ok_or_else(|| Error::failed("nothing was staged"))?;
        self.last_result = Some(self.escape.attempt(kernel.py(), || repeat(kernel, args, calls))?);
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        let result = self.last_result.take();
        self.tell("collect", (result,))
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.ask("usable_batch", (calls,))
    }

    fn relocate(&mut self) -> Result<()> {
        self.tell("relocate", ())
    }

    fn audit(&mut self) -> Result<Vec<String>> {
        self.ask("audit", ())
    }
}
