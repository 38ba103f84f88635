//! PyTorch's own operations as a kernel for the built-in patterns.

use kernelmark::backends::{bound_graph, python::PEER};
use kernelmark::device::{Binding, KernelChoice, Launch};
use kernelmark::graph::{Plan, Slot, Step};
use kernelmark::{Device, Error, Kernel, Problem, Result};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::kernel_files::Program;

struct Torch {
    threads: usize,
}

pub fn choose(choice: &KernelChoice) -> Box<dyn Kernel> {
    Box::new(Torch { threads: choice.threads })
}

/// A function of `kernelmark._peer`, the slots that it reads, and the settings that it is made with.
type Call<'py> = (&'static str, Vec<Option<Slot>>, Bound<'py, PyTuple>);

fn call<'py>(py: Python<'py>, step: &Step) -> PyResult<Option<Call<'py>>> {
    let word = |value: &dyn std::fmt::Debug| format!("{value:?}");
    let (name, reads, settings) = match *step {
        Step::MatMul { dims: d, a, b, bias, activation, residual, .. } => {
            let activation = activation.map(|it| word(&it));
            let settings = (d.batch, d.m, d.n, d.k, d.transpose_a, d.transpose_b, activation);
            ("matmul", vec![Some(a), Some(b), bias, residual], settings.into_pyobject(py)?)
        }
        Step::Attention { dims: d, query, key, value, .. } => {
            let settings = (d.heads, d.kv_heads, d.q_len, d.kv_len, d.dim, d.causal, d.scale);
            ("attention", [query, key, value].map(Some).into(), settings.into_pyobject(py)?)
        }
        Step::Norm { cols, eps, x, gamma, beta, residual: None, .. } => {
            ("norm", vec![Some(x), Some(gamma), beta], (cols, eps).into_pyobject(py)?)
        }
        Step::Softmax { cols, x, .. } => ("softmax", vec![Some(x)], (cols,).into_pyobject(py)?),
        Step::Activation { activation, x, .. } => {
            ("activation", vec![Some(x)], (word(&activation),).into_pyobject(py)?)
        }
        Step::Gated { activation, gate, x, .. } => {
            ("gated", vec![Some(gate), Some(x)], (word(&activation),).into_pyobject(py)?)
        }
        Step::Arithmetic { arithmetic, broadcast, a, b, .. } => {
            let settings = (word(&arithmetic), broadcast.len, broadcast.repeat);
            ("arithmetic", vec![Some(a), Some(b)], settings.into_pyobject(py)?)
        }
        Step::Scale { factor, x, .. } => ("scale", vec![Some(x)], (factor,).into_pyobject(py)?),
        Step::Axpy { alpha, x, out } => {
            ("axpy", vec![Some(x), Some(out)], (alpha,).into_pyobject(py)?)
        }
        Step::Transpose { dims: d, x, .. } => {
            ("transpose", vec![Some(x)], (d.first, d.middle, d.second, d.inner).into_pyobject(py)?)
        }
        _ => return Ok(None),
    };
    Ok(Some((name, reads, settings)))
}

impl Kernel for Torch {
    fn name(&self) -> &str {
        PEER
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn prepare<'a>(
        &'a self,
        device: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let (plan, tensors) = (Plan::fused(bound_graph(problem, copies)?), problem.tensors());
        if Python::attach(|py| plan.steps.iter().any(|step| matches!(call(py, step), Ok(None)))) {
            return Err(Error::unsupported(format!(
                "PyTorch is no peer for {}",
                problem.pattern()
            )));
        }
        // Temporaries are numbered after the tensors.
        let number = |slot: Slot| match slot {
            Slot::Tensor(index) => index,
            Slot::Temporary(index) => tensors.len() + index,
        };
        let program = Program::new(device, self.threads, tensors, copies, |programs, memory| {
            let mut steps = Vec::new();
            for step in &plan.steps {
                steps.extend(call(programs.py(), step)?.map(|(name, reads, settings)| {
                    let reads: Vec<_> = reads.into_iter().map(|slot| slot.map(number)).collect();
                    (name, settings, reads, number(step.out()))
                }));
            }
            programs.call_method1("of_plan", (memory, steps))
        })?;
        Ok(Box::new(program))
    }
}
