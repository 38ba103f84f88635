//! The kernels of `kernelmark-kernels`, as `tuned` and its variants.

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::{Activation, Arithmetic, AttentionDims, MatMulDims, Plan, Step};
use kernelmark_core::{Error, Problem, Result};
use kernelmark_kernels::{
    self as kernels, AttentionOptions, Engine, GemmOptions, Isa, MatMut, MatRef, Strategy,
};

use super::buffer::{Floats, Frame};
use super::program::{self, Executor, Program, products, unsupported};
use super::{forced_isa, kernel_error};
use crate::backends::graph_of;

pub(super) struct Tuned {
    name: String,
    threads: usize,
    pub isa: Isa,
    pub strategy: Strategy,
    fuses: bool,
}

impl Tuned {
    /// The variant that `choice` names, if it names one.
    pub fn choose(choice: &KernelChoice) -> Result<Option<Self>> {
        let (strategy, fuses) = match choice.name.as_str() {
            "tuned" => (Strategy::Auto, true),
            "unfused" => (Strategy::Auto, false),
            "broadcast-b" => (Strategy::BroadcastB, true),
            "shared-b" => (Strategy::SharedB, true),
            "private-b" => (Strategy::PrivateB, true),
            _ => return Ok(None),
        };
        let isa = forced_isa(choice)?.unwrap_or_else(Isa::detect);
        if !isa.is_available() {
            return Err(Error::unsupported(format!("this CPU has no {}", isa.name())));
        }
        Ok(Some(Self { name: choice.to_string(), threads: choice.threads, isa, strategy, fuses }))
    }
}

impl Kernel for Tuned {
    fn name(&self) -> &str {
        &self.name
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let graph = graph_of(problem)?;
        let plan = if self.fuses { Plan::fused(graph) } else { Plan::unfused(graph) };
        if self.strategy != Strategy::Auto
            && !plan.steps.iter().any(|step| matches!(step, Step::MatMul { .. }))
        {
            return Err(Error::unsupported(format!(
                "{} is a way to multiply matrices, and {} multiplies none",
                self.name,
                problem.pattern()
            )));
        }
        let score_counts = plan.steps.iter().filter_map(|step| match step {
            Step::Attention { dims, .. } if !self.fuses => {
                Some(dims.q_len.saturating_mul(dims.kv_len))
            }
            _ => None,
        });
        let scores = score_counts.max().map(Floats::new).transpose()?;
        let engine = Engine::with_isa(self.isa, self.threads).map_err(kernel_error)?;
        Program::prepare(plan, problem, copies, Steps { engine, strategy: self.strategy, scores })
    }
}

struct Steps {
    engine: Engine,
    strategy: Strategy,
    /// One head's whole matrix of scores, when attention is unfused.
    scores: Option<Floats>,
}

impl Executor for Steps {
    #[inline]
    fn run(&mut self, step: &Step, frame: Frame) -> Result<()> {
        let engine = &mut self.engine;
        if let Step::Norm { eps, x, gamma, beta, residual: Some((addend, sum)), out, .. } = *step {
            let ([sum, out], read) = frame.split([sum, out]);
            return match beta {
                Some(beta) => engine.add_layer_norm(
                    read(x),
                    read(addend),
                    read(gamma),
                    read(beta),
                    eps,
                    sum,
                    out,
                ),
                None => engine.add_rms_norm(read(x), read(addend), read(gamma), eps, sum, out),
            }
            .map_err(kernel_error);
        }
        let ([out], read) = frame.split([step.out()]);
        let function = |activation| translate(activation).ok_or_else(|| unsupported(step));
        match *step {
            Step::MatMul { dims, a, b, bias, activation, residual, .. } => {
                let mut options = GemmOptions::default().strategy(self.strategy);
                (options.bias, options.activation) =
                    (bias.map(&read), activation.map(function).transpose()?);
                matmul(engine, &dims, [read(a), read(b)], residual.map(&read), options, out)
            }
            Step::Attention { dims, query, key, value, .. } => match &mut self.scores {
                Some(scores) => unfused_attention(
                    engine,
                    &dims,
                    [query, key, value].map(&read),
                    scores.as_mut_slice(),
                    out,
                ),
                None => {
                    let options =
                        AttentionOptions::new(dims.heads, dims.q_len, dims.kv_len, dims.dim);
                    let options =
                        options.kv_heads(dims.kv_heads).causal(dims.causal).scale(dims.scale);
                    engine.attention(read(query), read(key), read(value), out, &options)
                }
            },
            Step::Norm { eps, x, gamma, beta: Some(beta), .. } => {
                engine.layer_norm(read(x), read(gamma), read(beta), eps, out)
            }
            Step::Norm { eps, x, gamma, beta: None, .. } => {
                engine.rms_norm(read(x), read(gamma), eps, out)
            }
            Step::Softmax { cols, x, .. } => engine.softmax(read(x), cols, out),
            Step::Activation { activation, x, .. } => {
                engine.activation(function(activation)?, read(x), out)
            }
            Step::Gated { activation, gate, x, .. } => {
                engine.gated_activation(function(activation)?, read(gate), read(x), out)
            }
            Step::Arithmetic { arithmetic, broadcast, a, b, .. } => {
                match (arithmetic, broadcast.repeat) {
                    (Arithmetic::Add, 1) => engine.add(read(a), read(b), out),
                    (Arithmetic::Multiply, 1) => engine.multiply(read(a), read(b), out),
                    _ => {
                        program::arithmetic(arithmetic, broadcast, read(a), read(b), out);
                        Ok(())
                    }
                }
            }
            Step::Scale { factor, x, .. } => engine.scale(factor, read(x), out),
            Step::Axpy { alpha, x, .. } => engine.saxpy(alpha, read(x), out),
            Step::Transpose { dims, x, .. } => {
                program::transpose(&dims, read(x), out);
                Ok(())
            }
            _ => return Err(unsupported(step)),
        }
        .map_err(kernel_error)
    }

    fn resume(&mut self) {
        self.engine.wake();
    }

    fn rest(&mut self) {
        self.engine.park();
    }

    fn detail(&self) -> Option<String> {
        Some(self.engine.isa().name().to_owned())
    }
}

fn translate(activation: Activation) -> Option<kernels::Activation> {
    match activation {
        Activation::Relu => Some(kernels::Activation::Relu),
        Activation::Gelu => Some(kernels::Activation::Gelu),
        Activation::GeluTanh => Some(kernels::Activation::GeluTanh),
        Activation::Silu => Some(kernels::Activation::Silu),
        _ => None,
    }
}

/// A matrix of `rows` and `cols`, which is stored the other way round if `transposed`.
#[inline(always)]
pub(super) fn matrix(
    data: &[f32],
    rows: usize,
    cols: usize,
    transposed: bool,
) -> Result<MatRef<'_>, kernels::Error> {
    let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
    let stored = MatRef::new(data, rows, cols)?;
    Ok(if transposed { stored.transposed() } else { stored })
}

#[inline(always)]
fn matmul<'a>(
    engine: &mut Engine,
    dims: &MatMulDims,
    [a, b]: [&[f32]; 2],
    residual: Option<&'a [f32]>,
    mut options: GemmOptions<'a>,
    out: &mut [f32],
) -> Result<(), kernels::Error> {
    let MatMulDims { m, n, k, .. } = *dims;
    for (batch, (a, b, out)) in products(dims, a, b, out).enumerate() {
        if let Some(residual) = residual {
            options.residual = Some(MatRef::new(&residual[batch * m * n..][..m * n], m, n)?);
        }
        engine.gemm(
            matrix(a, m, k, dims.transpose_a)?,
            matrix(b, k, n, dims.transpose_b)?,
            MatMut::new(out, m, n)?,
            &options,
        )?;
    }
    Ok(())
}

/// Attention as three passes, with each head's scores written out in between.
fn unfused_attention(
    engine: &mut Engine,
    dims: &AttentionDims,
    [query, key, value]: [&[f32]; 3],
    scores: &mut [f32],
    out: &mut [f32],
) -> Result<(), kernels::Error> {
    let AttentionDims { q_len, kv_len, dim, .. } = *dims;
    let scores = &mut scores[..q_len * kv_len];
    for (head, (query, out)) in
        query.chunks(q_len * dim).zip(out.chunks_mut(q_len * dim)).enumerate()
    {
        let [key, value] =
            [key, value].map(|all| &all[dims.kv_head(head) * kv_len * dim..][..kv_len * dim]);
        let scaled = GemmOptions::default().alpha(dims.scale);
        engine.gemm(
            MatRef::new(query, q_len, dim)?,
            matrix(key, dim, kv_len, true)?,
            MatMut::new(scores, q_len, kv_len)?,
            &scaled,
        )?;
        for (query, row) in scores.chunks_mut(kv_len).enumerate() {
            row[dims.visible_keys(query)..].fill(f32::NEG_INFINITY);
        }
        engine.softmax_in_place(scores, kv_len)?;
        engine.gemm(
            MatRef::new(scores, q_len, kv_len)?,
            MatRef::new(value, kv_len, dim)?,
            MatMut::new(out, q_len, dim)?,
            &GemmOptions::default(),
        )?;
    }
    Ok(())
}
