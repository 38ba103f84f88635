//! Measuring the kernels of one `kernelmark._trial.Trial`.

use std::ffi::c_void;

use kernelmark::device::Clock;
use kernelmark::measure::{
    Cost, Entrant, HostedArm, Method, Mode, Observed, Phase, debug_build_warning,
};
use kernelmark::record::{BenchResult, Entry, Finding, Hazard, Status};
use kernelmark::{Cpu, Device, Error, GpuStream, Operation, Result, ToProblem};
use kernelmark_core::random::fingerprint;
use pyo3::prelude::*;

use crate::errors::{Escape, value_error};
use crate::options::Options;
use crate::record::Record;
use crate::subject::{Subject, interpreter_ns};

/// What `Trial.open` returns.
#[derive(FromPyObject)]
struct Setting {
    pattern: String,
    case: String,
    kernels: Vec<String>,
    /// `cuda` or `rocm`, with the handle of PyTorch's current stream.
    stream: Option<(String, usize)>,
    threads: usize,
    flops: u64,
    bytes: u64,
    written: u64,
    dtype: String,
    precision: Option<String>,
    input_limit: Option<f32>,
    assumes: Vec<String>,
    is_strict: bool,
}

/// What `Subject.conclude` returns.
#[derive(FromPyObject)]
struct Conclusion {
    arguments: usize,
    operations: Option<Vec<String>>,
    hazards: Vec<(String, String)>,
    is_too_weak: bool,
    warnings: Vec<String>,
}

#[pyfunction]
pub fn measure(trial: &Bound<PyAny>, is_timed: bool, options: &Options) -> PyResult<Record> {
    let mode = if is_timed { Mode::Time } else { Mode::Check };
    run(trial, Method::new(mode, &options.0.options, &options.0.comparing)).map(Record::of)
}

fn open_stream((backend, handle): &(String, usize)) -> Result<GpuStream> {
    let stream = std::ptr::with_exposed_provenance_mut::<c_void>(*handle);
    // SAFETY: PyTorch never destroys a stream of its pool, nor its device's primary context.
    unsafe { if backend == "rocm" { GpuStream::hip(stream) } else { GpuStream::cuda(stream) } }
}

/// It raises what is no kernel's fault.
pub fn run(trial: &Bound<PyAny>, method: Method) -> PyResult<Entry> {
    let (py, escape, is_timed) = (trial.py(), Escape::default(), method.mode == Mode::Time);
    (method.observer)(Phase::Reference, 0);
    let setting: Setting = trial.call_method1("open", (is_timed,))?.extract()?;
    let stream = setting.stream.as_ref().map(open_stream).transpose().map_err(value_error)?;
    let cpu = Cpu::new();
    // SAFETY: the arms that use the device are dropped before the stream is.
    let device = stream.as_ref().map_or(&cpu as &dyn Device, |stream| unsafe { stream.device() });
    let options = method.options.clone().threads(setting.threads);
    let Setting { flops, bytes, written, .. } = setting;
    let cost = Cost { flops, bytes, written, dtype: setting.dtype.parse().unwrap_or_default() };

    let (mut entrants, mut subjects) = (Vec::new(), Vec::new());
    for (side, name) in setting.kernels.iter().enumerate() {
        (method.observer)(Phase::Prepare, side);
        let object = escape.attempt(py, || trial.call_method1("subject", (side,)));
        subjects.push(object.as_ref().ok().cloned());
        let subject = object.and_then(|it| escape.attempt(py, || Subject::new(it, &escape)));
        let arm = subject.map(|it| {
            Observed::new(HostedArm::new(it, device, &options, cost), method.observer, side)
        });
        let result = planned(&setting, name, device, &options).map_err(value_error)?;
        entrants.push(Entrant { result, arm });
    }
    let mut entry = method.sample(&mut entrants);
    for (side, (result, subject)) in entry.results.iter_mut().zip(subjects).enumerate() {
        (method.observer)(Phase::Audit, side);
        let Some(subject) = subject else { continue };
        let has_passed = result.reason.is_none();
        match escape.attempt(py, || subject.call_method1("conclude", (has_passed,))?.extract()) {
            Ok(conclusion) => conclude(py, result, conclusion, setting.is_strict)?,
            Err(error) if has_passed => {
                result.fail(&error);
                result.forget_times();
            }
            Err(_) => {}
        }
    }
    escape.raise()?;
    forget_verdicts_on_failures(&mut entry);
    Ok(entry)
}

fn planned(
    setting: &Setting,
    kernel: &str,
    device: &dyn Device,
    options: &kernelmark::BenchOptions,
) -> Result<BenchResult> {
    let problem = Operation::new(&setting.pattern).to_problem()?;
    let mut result = BenchResult::planned(&problem, &device.info().backend, options);
    (result.case, result.tier, result.kernel) = (setting.case.clone(), None, kernel.to_owned());
    result.definition = format!("{:016x}", fingerprint(setting.case.as_bytes()));
    result.adapter = Some(device.info().adapter.clone());
    result.cache = options.cache.unwrap_or(device.info().default_cache);
    (result.flops, result.bytes) = (setting.flops, setting.bytes);
    (result.precision, result.input_limit) = (setting.precision.clone(), setting.input_limit);
    result.assumes = setting.assumes.iter().map(|word| word.parse()).collect::<Result<_>>()?;
    Ok(result)
}

fn conclude(
    py: Python,
    result: &mut BenchResult,
    conclusion: Conclusion,
    is_strict: bool,
) -> PyResult<()> {
    result.operations = conclusion.operations;
    result.warnings.extend(conclusion.warnings);
    result.check.iter_mut().for_each(|check| check.is_too_weak = conclusion.is_too_weak);
    for (hazard, evidence) in conclusion.hazards {
        let hazard: Hazard = hazard.parse().map_err(|error: Error| value_error(error))?;
        result.add_hazard(hazard, &evidence, is_strict);
    }
    let Some(median_ns) = result.median_ns else { return Ok(()) };
    let interpreter_ns = *result.interpreter_ns.insert(interpreter_ns(py, conclusion.arguments)?);
    if result.clock == Clock::Host && interpreter_ns > 0.1 * median_ns {
        result.warnings.push(
            "over a tenth of this time is the interpreter's own cost for a call; use larger inputs"
                .to_owned(),
        );
    }
    result.warnings.extend(debug_build_warning());
    Ok(())
}

/// A kernel that failed after it was timed has no time, so it is neither compared nor ranked.
fn forget_verdicts_on_failures(entry: &mut Entry) {
    let has_failed = |it: &BenchResult| !matches!(it.status, Status::Ok | Status::Unverified);
    let failed: Vec<bool> = entry.results.iter().map(has_failed).collect();
    for (finding, _) in entry.findings_mut().zip(&failed[1..]).filter(|it| *it.1 || failed[0]) {
        *finding = Finding::default();
    }
    entry.results.iter_mut().filter(|it| has_failed(it)).for_each(|result| result.rank = None);
}
