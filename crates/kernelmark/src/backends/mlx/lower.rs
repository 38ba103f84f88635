//! A plan's steps as MLX's operations. Between steps, every value has one axis.

use std::f32::consts::FRAC_1_SQRT_2;

use kernelmark_core::graph::{
    Activation, Arithmetic, AttentionDims, Broadcast, Graph, MatMulDims, Plan, Slot, Step,
    TransposeDims,
};
use kernelmark_core::{DType, Error, Result};

use super::stream::{Array, Stream};

pub struct Lowering<'a> {
    stream: &'a Stream,
    graph: &'a Graph,
    plan: &'a Plan,
    tensors: &'a [Array],
    /// What the steps so far have made. The last for a slot is its value.
    made: Vec<(Slot, Array)>,
}

fn no_operation(what: impl std::fmt::Debug) -> Error {
    Error::unsupported(format!("the MLX backend has no operation for {what:?}"))
}

impl<'a> Lowering<'a> {
    /// The lazy value of the tensor `out`, from the values of all the graph's tensors.
    pub fn run(
        stream: &'a Stream,
        (graph, plan): &'a (Graph, Plan),
        tensors: &'a [Array],
        out: usize,
    ) -> Result<Array> {
        let mut lowering = Self { stream, graph, plan, tensors, made: Vec::new() };
        for step in &plan.steps {
            let result = lowering.step(step)?;
            lowering.store(step.out(), &result)?;
        }
        stream.contiguous(lowering.value(Slot::Tensor(out))?)
    }

    fn len(&self, slot: Slot) -> usize {
        match slot {
            Slot::Tensor(index) => self.graph.tensors()[index].elements(),
            Slot::Temporary(index) => self.plan.temporaries[index],
        }
    }

    fn value(&self, slot: Slot) -> Result<&Array> {
        match (self.made.iter().rfind(|made| made.0 == slot), slot) {
            (Some(made), _) => Ok(&made.1),
            (None, Slot::Tensor(index)) => Ok(&self.tensors[index]),
            (None, _) => Err(Error::failed(format!("{slot:?} is read before it is written"))),
        }
    }

    fn shaped(&self, slot: Slot, shape: &[usize]) -> Result<Array> {
        self.stream.reshape(self.value(slot)?, shape)
    }

    fn rows(&self, slot: Slot, cols: usize) -> Result<Array> {
        self.shaped(slot, &[self.len(slot) / cols, cols])
    }

    fn widen(&self, value: &mut Array) -> Result<()> {
        self.stream.convert(value, DType::F32).map(|wide| *value = wide)
    }

    fn store(&mut self, slot: Slot, value: &Array) -> Result<()> {
        let rounded = self.stream.convert(value, self.graph.dtype())?;
        self.made.push((slot, self.stream.reshape(&rounded, &[self.len(slot)])?));
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<Array> {
        let stream = self.stream;
        match *step {
            Step::MatMul { dims, a, b, bias, activation, residual, out, .. } => {
                let product = self.matmul(dims, a, b, bias)?;
                let mut result = stream.reshape(&product, &[self.len(out)])?;
                if let Some(activation) = activation {
                    result = self.activate(activation, &result)?;
                }
                residual.iter().try_fold(result, |sum, slot| stream.add(&sum, self.value(*slot)?))
            }
            Step::Attention { dims, query, key, value, .. } => {
                let AttentionDims { heads, kv_heads, q_len, kv_len, dim, .. } = dims;
                let query = self.shaped(query, &[1, heads, q_len, dim])?;
                let [key, value] =
                    [key, value].map(|slot| self.shaped(slot, &[1, kv_heads, kv_len, dim]));
                let mut inputs = [query, key?, value?];
                if stream.place.is_cpu() {
                    // There MLX stores the scores in the inputs' type, which is too coarse.
                    inputs.iter_mut().try_for_each(|input| self.widen(input))?;
                }
                stream.attention(inputs.each_ref(), dims.scale, dims.causal)
            }
            Step::Norm { cols, eps, mut x, gamma, beta, residual, .. } => {
                if let Some((addend, sum)) = residual {
                    self.store(sum, &stream.add(self.value(x)?, self.value(addend)?)?)?;
                    x = sum;
                }
                let beta = beta.map(|beta| self.value(beta)).transpose()?;
                let mut rows = self.rows(x, cols)?;
                if beta.is_some() {
                    // MLX rounds to the inputs' type before it adds beta, which may cancel.
                    self.widen(&mut rows)?;
                }
                stream.norm(&rows, self.value(gamma)?, beta, eps)
            }
            Step::Softmax { cols, x, .. } => stream.softmax(&self.rows(x, cols)?),
            Step::Activation { activation, x, .. } => self.activate(activation, self.value(x)?),
            Step::Gated { activation, gate, x, .. } => {
                stream.multiply(&self.activate(activation, self.value(gate)?)?, self.value(x)?)
            }
            Step::Arithmetic {
                arithmetic, broadcast: Broadcast { len, repeat, .. }, a, b, ..
            } => {
                let operate = match arithmetic {
                    Arithmetic::Add => Stream::add,
                    Arithmetic::Multiply => Stream::multiply,
                    other => return Err(no_operation(other)),
                };
                // A reshape would keep MLX from fusing this with its neighbours.
                if len == self.len(a) {
                    return operate(stream, self.value(a)?, self.value(b)?);
                }
                let a = self.shaped(a, &[self.len(a) / (len * repeat), len, repeat])?;
                operate(stream, &a, &self.shaped(b, &[len, 1])?)
            }
            Step::Scale { factor, x, .. } => stream.scale(self.value(x)?, factor),
            Step::Axpy { alpha, x, out, .. } => {
                stream.add(self.value(out)?, &stream.scale(self.value(x)?, alpha)?)
            }
            Step::Transpose { dims, x, .. } => {
                let TransposeDims { first, middle, second, inner, .. } = dims;
                let outer = self.len(x) / (first * middle * second * inner);
                stream.swap_axes(&self.shaped(x, &[outer, first, middle, second, inner])?, [1, 3])
            }
            _ => Err(no_operation(step)),
        }
    }

    fn matmul(&self, dims: MatMulDims, a: Slot, b: Slot, bias: Option<Slot>) -> Result<Array> {
        let MatMulDims { batch, m, n, k, transpose_a, transpose_b, .. } = dims;
        let operand = |slot, rows, cols, is_transposed| match is_transposed {
            true => self.stream.swap_axes(&self.shaped(slot, &[batch, cols, rows])?, [1, 2]),
            false => self.shaped(slot, &[batch, rows, cols]),
        };
        let (a, b) = (operand(a, m, k, transpose_a)?, operand(b, k, n, transpose_b)?);
        self.stream.matmul(&a, &b, bias.map(|bias| self.value(bias)).transpose()?)
    }

    /// In f32, so that a narrow type is rounded once.
    fn activate(&self, activation: Activation, x: &Array) -> Result<Array> {
        let (stream, x) = (self.stream, &self.stream.convert(x, DType::F32)?);
        let plus = |value: &Array, number| stream.add(value, &stream.scalar(number)?);
        let gate = match activation {
            Activation::Relu => return stream.binary(|api| api.maximum, x, &stream.scalar(0.0)?),
            Activation::Silu => stream.unary(|api| api.sigmoid, x)?,
            Activation::Gelu => {
                let erf = stream.unary(|api| api.erf, &stream.scale(x, FRAC_1_SQRT_2)?)?;
                stream.scale(&plus(&erf, 1.0)?, 0.5)?
            }
            // (1 + tanh t) / 2 is the logistic function of 2t.
            Activation::GeluTanh => {
                let factor = plus(&stream.scale(&stream.multiply(x, x)?, 0.044_715)?, 1.0)?;
                let logit = stream.scale(&stream.multiply(x, &factor)?, 1.595_769)?;
                stream.unary(|api| api.sigmoid, &logit)?
            }
            other => return Err(no_operation(other)),
        };
        stream.multiply(x, &gate)
    }
}
