//! The kernels of `kernelmark-kernels`, as `tuned` and its variants.

use kernelmark_core::device::{Binding, Device, Kernel, KernelChoice, Launch};
use kernelmark_core::graph::{
    Activation, Arithmetic, AttentionDims, Graph, MatMulDims, Plan, Slot, Step,
};
use kernelmark_core::{DType, Error, Precision, Problem, Result};
use kernelmark_kernels::{
    self as kernels, AttentionOptions, Engine, GemmOptions, Half, Isa, MatMut, MatRef, Strategy,
};

use super::buffer::Floats;
use super::layers::{self, Layer, Packed};
use super::program::{self, Executor, PreparedPlan, products, unsupported};
use super::views::Frame;
use super::{forced_isa, kernel_error};
use crate::backends::support::bound_mixed_graph;

pub(super) struct Tuned {
    name: String,
    threads: usize,
    pub isa: Isa,
    pub strategy: Strategy,
    fuses: bool,
    uses_matrix_units: bool,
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
        // An instruction set that is named means that one alone.
        let (name, uses_matrix_units) = (choice.to_string(), choice.setting("isa").is_none());
        Ok(Some(Self { name, threads: choice.threads, isa, strategy, fuses, uses_matrix_units }))
    }

    /// The variants that force a strategy pack nothing beforehand.
    fn layers(&self, graph: &Graph) -> Vec<Layer> {
        match self.strategy {
            Strategy::Auto => layers::layers(graph, self.uses_matrix_units),
            _ => Vec::new(),
        }
    }
}

impl Kernel for Tuned {
    fn name(&self) -> &str {
        &self.name
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn precision_on(&self, problem: &Problem) -> Option<Precision> {
        let graph = problem.graph()?;
        layers::precision(graph, &self.layers(graph), self.isa)
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let graph = bound_mixed_graph(problem, copies)?;
        // A product with packed weights has no epilogue.
        let layers = self.layers(graph);
        let plan =
            if self.fuses && layers.is_empty() { Plan::fused(graph) } else { Plan::unfused(graph) };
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
        let mut engine = Engine::with_isa(self.isa, self.threads).map_err(kernel_error)?;
        let packed = layers.into_iter().map(|layer| layer.pack(&mut engine, copies));
        let packed = packed.collect::<Result<_>>()?;
        engine.park();
        let cache = half_cache(&plan, problem).filter(|_| self.fuses);
        let unpacked = layers::unpacked(graph, self.isa, self.uses_matrix_units)
            .filter(|_| self.strategy == Strategy::Auto);
        let steps = Steps { engine, strategy: self.strategy, scores, packed, unpacked, cache };
        PreparedPlan::prepare(plan, problem, copies, steps)
    }
}

/// The keys and values, if the plan is attention alone and they are in the same 16-bit type.
fn half_cache(plan: &Plan, problem: &Problem) -> Option<[usize; 2]> {
    use Slot::Tensor;
    let [Step::Attention { query: Tensor(query), key: Tensor(key), value: Tensor(value), .. }] =
        plan.steps[..]
    else {
        return None;
    };
    let [of_keys, of_values] = [key, value].map(|tensor| half(problem.tensors()[tensor].dtype));
    let are_alike = of_keys.is_some() && of_keys == of_values;
    (are_alike && ![key, value].contains(&query)).then_some([key, value])
}

struct Steps {
    engine: Engine,
    strategy: Strategy,
    /// One head's whole matrix of scores, when attention is unfused.
    scores: Option<Floats>,
    packed: Vec<Packed>,
    unpacked: Option<Layer>,
    /// The tensors of keys and values that attention reads in 16 bits.
    cache: Option<[usize; 2]>,
}

impl Steps {
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.packed.iter().map(|packed| &packed.layer).chain(&self.unpacked)
    }
}

impl Executor for Steps {
    fn duplicate(&self) -> Option<Self> {
        let scores =
            self.scores.as_ref().map(|scores| Floats::new(scores.len())).transpose().ok()?;
        let mut engine = Engine::with_isa(self.engine.isa(), self.engine.threads()).ok()?;
        engine.park();
        let packed = self.packed.iter().map(Packed::relocated).collect();
        Some(Self { engine, scores, packed, unpacked: self.unpacked.clone(), ..*self })
    }

    fn undecoded(&self) -> Vec<usize> {
        self.layers().map(|layer| layer.tensor).chain(self.cache.into_iter().flatten()).collect()
    }

    fn widen(&mut self, dtype: DType, bytes: &[u8], values: &mut [f32]) {
        if half(dtype).is_none_or(|half| self.engine.widen(half, bytes, values).is_err()) {
            program::decode(dtype, bytes, values);
        }
    }

    fn narrow(&mut self, dtype: DType, values: &[f32], bytes: &mut [u8]) {
        if half(dtype).is_none_or(|half| self.engine.narrow(half, values, bytes).is_err()) {
            program::encode(dtype, values, bytes);
        }
    }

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
        let copy = frame.copy;
        let cache = self.cache.and_then(|tensors| {
            let [key, value] = tensors.map(|tensor| frame.undecoded(Slot::Tensor(tensor)));
            Some((half(key?.0)?, [key?.1, value?.1]))
        });
        let unpacked = self
            .unpacked
            .as_ref()
            .and_then(|it| Some((it, frame.undecoded(Slot::Tensor(it.tensor))?.1)));
        let ([out], read) = frame.split([step.out()]);
        let function = |activation| translate(activation).ok_or_else(|| unsupported(step));
        match *step {
            Step::MatMul { dims, a, b, bias, activation, residual, .. } => {
                if let Some(it) = self.packed.iter().find(|it| b == Slot::Tensor(it.layer.tensor)) {
                    return engine.linear(read(a), &it.copies[copy], out).map_err(kernel_error);
                }
                if let Some((layer, b)) = unpacked {
                    return layer.multiply(engine, read(a), b, out);
                }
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
                    match cache {
                        Some((half, cache)) => {
                            engine.attention_over_halves(read(query), half, cache, out, &options)
                        }
                        None => {
                            engine.attention(read(query), read(key), read(value), out, &options)
                        }
                    }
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

    /// A call wakes the workers that it needs, and does the part of any that is late.
    fn resume_without_waiting(&mut self) {}

    fn rest(&mut self) {
        self.engine.park();
    }

    fn detail(&self) -> Option<String> {
        let isa = self.engine.isa();
        Some(self.layers().next().map_or(isa.name(), |layer| layer.instructions(isa)).to_owned())
    }
}

fn half(dtype: DType) -> Option<Half> {
    match dtype {
        DType::F16 => Some(Half::F16),
        DType::BF16 => Some(Half::Bf16),
        _ => None,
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
