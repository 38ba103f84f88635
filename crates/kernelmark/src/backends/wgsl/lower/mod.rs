//! A plan's steps as shaders.

mod attention;
mod elementwise;
mod matmul;
mod rows;

use std::ops::Range;

use kernelmark_core::device::KernelChoice;
use kernelmark_core::graph::{Activation, Graph, Plan, Slot, Step};
use kernelmark_core::{DType, Error, Result};

use self::matmul::Epilogue;
use super::shader::{Place, Shader, WINDOW_STEP, wgsl};
use crate::backends::validate_kernel;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Tiled and fused.
    Tuned,
    /// Tiled, with every intermediate value written to memory.
    Unfused,
    /// One thread for each element or row.
    Naive,
}

impl Style {
    /// The style of a built-in kernel, if `backend` can run it with shaders.
    pub fn of(choice: &KernelChoice, backend: &str) -> Result<Self> {
        validate_kernel(choice)?;
        let style = match choice.name.as_str() {
            "tuned" => Self::Tuned,
            "unfused" => Self::Unfused,
            "naive" => Self::Naive,
            name => return Err(Error::unsupported(format!("{name} does not run on {backend}"))),
        };
        match choice.setting("isa") {
            Some(_) => {
                Err(Error::unsupported(format!("{backend} has no choice of instruction set")))
            }
            None => Ok(style),
        }
    }
}

/// What the shaders may count on.
#[derive(Clone, Copy)]
pub struct Target {
    pub style: Style,
    pub uses_subgroups: bool,
    pub binding_bytes: usize,
    pub workgroup_bytes: usize,
}

pub struct Lowering<'a> {
    graph: &'a Graph,
    target: Target,
    /// The type and element count of each [`Slot::Temporary`]: the plan's, then the shaders' own.
    pub temporaries: Vec<(DType, usize)>,
    pub shaders: Vec<Shader>,
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a Graph, target: Target) -> Result<Self> {
        let plan =
            if target.style == Style::Tuned { Plan::fused(graph) } else { Plan::unfused(graph) };
        let temporaries = plan.temporaries.iter().map(|len| (graph.dtype(), *len)).collect();
        let mut lowering = Self { graph, target, temporaries, shaders: Vec::new() };
        plan.steps.iter().try_for_each(|step| lowering.step(step))?;
        Ok(lowering)
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let out = self.place(step.out());
        match *step {
            Step::MatMul { dims, a, b, bias, activation, residual, .. } => {
                let [bias, residual] = [bias, residual].map(|slot| Some(self.place(slot?)));
                let epilogue = Epilogue { bias, activation: function(activation)?, residual };
                self.matmul(dims.into(), self.place(a), self.place(b), epilogue, out);
            }
            Step::Attention { dims, query, key, value, .. } => {
                finite(dims.scale)?;
                self.attention(&dims, [query, key, value].map(|slot| self.place(slot)), out);
            }
            Step::Norm { cols, eps, x, gamma, beta, residual, .. } => {
                let weights = (self.place(gamma), beta.map(|beta| self.place(beta)));
                let residual = residual.map(|(addend, sum)| (self.place(addend), self.place(sum)));
                self.norm(cols, finite(eps)?, self.place(x), weights, residual, out);
            }
            Step::Softmax { cols, x, .. } => self.softmax(cols, 1.0, 1, self.place(x), out),
            Step::Activation { activation, x, .. } => {
                let formula = format!("{}(x)", function(Some(activation))?);
                self.map(&formula, &[("x", self.place(x))], out);
            }
            Step::Gated { activation, gate, x, .. } => {
                let formula = format!("{}(gate) * x", function(Some(activation))?);
                self.map(&formula, &[("gate", self.place(gate)), ("x", self.place(x))], out);
            }
            Step::Arithmetic { arithmetic, broadcast, a, b, .. } => {
                self.arithmetic(arithmetic, broadcast, self.place(a), self.place(b), out)?;
            }
            Step::Scale { factor, x, .. } => {
                self.map(&format!("{:e}f * x", finite(factor)?), &[("x", self.place(x))], out);
            }
            Step::Axpy { alpha, x, .. } => {
                let formula = format!("{:e}f * x + out_load(0u, index, LEN)", finite(alpha)?);
                self.map(&formula, &[("x", self.place(x))], out);
            }
            Step::Transpose { dims, x, .. } => self.transpose(&dims, self.place(x), out),
            _ => return Err(no_shader(step)),
        }
        Ok(())
    }

    fn place(&self, slot: Slot) -> Place {
        let (dtype, len) = match slot {
            Slot::Tensor(index) => {
                let spec = &self.graph.tensors()[index];
                (spec.dtype, spec.elements())
            }
            Slot::Temporary(index) => self.temporaries[index],
        };
        Place { slot, dtype, start: 0, len }
    }

    /// Memory for partial results, which stay in f32 whatever the tensors' type.
    fn scratch(&mut self, len: usize) -> Place {
        self.temporaries.push((DType::F32, len));
        self.place(Slot::Temporary(self.temporaries.len() - 1))
    }

    /// How many of `place`'s rows of `cols` fit a binding that the next can follow. It may be none.
    fn rows_per_binding(&self, place: Place, cols: usize) -> usize {
        let rows = self.target.binding_bytes / place.dtype.size() / cols;
        rows - rows % WINDOW_STEP
    }

    /// Ranges of whole rows that cover `place`, each within a binding if that can be done.
    fn windows(&self, place: Place, cols: usize) -> Vec<Range<usize>> {
        let len = match self.rows_per_binding(place, cols) {
            rows if rows > 0 && place.bytes() > self.target.binding_bytes => rows * cols,
            _ => place.len,
        };
        (0..place.len).step_by(len).map(|start| start..place.len.min(start + len)).collect()
    }
}

/// The name in WGSL of an activation, or of nothing at all.
fn function(activation: Option<Activation>) -> Result<&'static str> {
    match activation {
        None => Ok(""),
        Some(Activation::Relu) => Ok("relu"),
        Some(Activation::Gelu) => Ok("gelu"),
        Some(Activation::GeluTanh) => Ok("gelu_tanh"),
        Some(Activation::Silu) => Ok("silu"),
        Some(other) => Err(no_shader(other)),
    }
}

const ACTIVATIONS: &str = wgsl!("activations");

fn finite(number: f32) -> Result<f32> {
    let error = || Error::unsupported(format!("WGSL has no constant {number}"));
    number.is_finite().then_some(number).ok_or_else(error)
}

fn no_shader(what: impl std::fmt::Debug) -> Error {
    Error::unsupported(format!("there is no shader for {what:?}"))
}
