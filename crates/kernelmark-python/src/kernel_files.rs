//! `.py` kernel files: a Python function that is lent the rig's buffers as PyTorch tensors.

use std::rc::Rc;

use kernelmark::device::{Binding, Buffer, Launch};
use kernelmark::files::{Argument, Recipe, Runner, Scalar, ScalarType, Value};
use kernelmark::{Device, Error, Result, TensorSpec};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::as_result;

pub const RUNNER: Runner = Runner::on_the_device(prepare);

/// A `kernelmark._programs.Program`.
pub struct Program {
    object: Py<PyAny>,
    /// For each copy of the tensors, a function of no arguments that makes one call.
    calls: Vec<Py<PyAny>>,
    last_results: Vec<Option<Py<PyAny>>>,
    detail: String,
    /// The tensors point into these.
    _buffers: Vec<Rc<dyn Buffer>>,
}

fn in_python<T>(step: impl for<'py> FnOnce(Python<'py>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| step(py).map_err(|exception| as_result(py, &exception)))
}

impl Program {
    /// `make` gets the module `kernelmark._programs`, and the memory that the program works on.
    pub fn new(
        device: &dyn Device,
        threads: usize,
        tensors: &[TensorSpec],
        copies: &[Vec<Binding>],
        make: impl for<'py> FnOnce(
            Bound<'py, PyModule>,
            Bound<'py, PyAny>,
        ) -> PyResult<Bound<'py, PyAny>>,
    ) -> Result<Self> {
        let addresses = |copy: &Vec<Binding>| copy.iter().map(Binding::raw_address).collect();
        let addresses: Option<Vec<Vec<u64>>> = copies.iter().map(addresses).collect();
        let addresses = addresses
            .ok_or_else(|| Error::unsupported("PyTorch cannot reach this device's memory"))?;
        let stream = device.raw_stream().map(|stream| stream.expose_provenance());
        let spec = |it: &TensorSpec| {
            (it.name.clone(), it.dtype.name(), it.shape.clone(), it.bytes(), it.role.is_written())
        };
        let specs: Vec<_> = tensors.iter().map(spec).collect();
        in_python(|py| {
            py.import("kernelmark._frameworks")?.call_method0("require_torch")?;
            let programs = py.import("kernelmark._programs")?;
            let memory = programs.call_method1("Memory", (specs, addresses, stream, threads))?;
            let object = make(programs, memory)?;
            Ok(Self {
                calls: object.getattr("calls")?.extract()?,
                last_results: copies.iter().map(|_| None).collect(),
                detail: object.getattr("detail")?.extract()?,
                object: object.unbind(),
                _buffers: copies
                    .iter()
                    .flatten()
                    .map(|binding| Rc::clone(&binding.buffer))
                    .collect(),
            })
        })
    }
}

impl Launch for Program {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        let (call, last) = (&self.calls[copy], &mut self.last_results[copy]);
        in_python(|py| {
            (1..calls).try_for_each(|_| call.bind(py).call0().map(drop))?;
            *last = Some(call.call0(py)?);
            Ok(())
        })
    }

    fn collect_outputs(&mut self, copy: usize) -> Result<()> {
        let result = self.last_results[copy].take();
        in_python(|py| self.object.call_method1(py, "collect", (copy, result)).map(drop))
    }

    fn resume(&mut self) {
        // If this fails, so will the call that follows, which reports it.
        _ = in_python(|py| self.object.call_method0(py, "resume").map(drop));
    }

    fn detail(&self) -> Option<String> {
        Some(self.detail.clone())
    }
}

fn number<'py>(py: Python<'py>, scalar: &Scalar) -> PyResult<Bound<'py, PyAny>> {
    match scalar.kind {
        ScalarType::F32 => f32::from_bits(scalar.bits as u32).into_bound_py_any(py),
        ScalarType::F64 => f64::from_bits(scalar.bits).into_bound_py_any(py),
        ScalarType::Null => Ok(py.None().into_bound(py)),
        _ => (scalar.bits as i64).into_bound_py_any(py),
    }
}

fn prepare<'a>(
    device: &'a dyn Device,
    recipe: &Recipe,
    copies: &[Vec<Binding>],
) -> Result<Box<dyn Launch + 'a>> {
    let program =
        Program::new(device, recipe.threads, &recipe.tensors, copies, |programs, memory| {
            let py = programs.py();
            let tunables = PyDict::new(py);
            for (name, value) in &recipe.macros {
                match value {
                    Value::Whole(whole) => tunables.set_item(name, whole),
                    Value::Real(real) => tunables.set_item(name, real),
                    Value::Word(word) => tunables.set_item(name, word),
                }?;
            }
            // A tensor is passed as its name.
            let argument = |argument: &Argument| match argument {
                Argument::Tensor(index) => (&recipe.tensors[*index].name).into_bound_py_any(py),
                Argument::Scalar(scalar) => number(py, scalar),
                Argument::Group(_) | Argument::Stream => {
                    unreachable!("a Python header has no structure and no stream")
                }
            };
            let steps = recipe.steps.iter().map(|step| {
                Ok((&step.entry, step.args.iter().map(argument).collect::<PyResult<Vec<_>>>()?))
            });
            let steps = steps.collect::<PyResult<Vec<_>>>()?;
            programs.call_method1("of_file", (memory, recipe.file.source_path(), tunables, steps))
        })?;
    Ok(Box::new(program))
}
