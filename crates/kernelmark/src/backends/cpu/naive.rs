//! The baseline: each operation as its definition reads, on one thread, with no blocking.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use kernelmark_core::device::{Binding, Device, Kernel, Launch};
use kernelmark_core::graph::{Activation, AttentionDims, MatMulDims, Plan, Step};
use kernelmark_core::{Problem, Result};

use super::program::{self, Executor, PreparedPlan, unsupported};
use super::views::Frame;
use crate::backends::support::bound_mixed_graph;

unsafe extern "C" {
    /// From the C library, which the standard library already links.
    safe fn erff(x: f32) -> f32;
}

pub(super) struct Naive;

impl Kernel for Naive {
    fn name(&self) -> &str {
        "naive"
    }

    fn prepare<'a>(
        &'a self,
        _: &'a dyn Device,
        problem: &Problem,
        copies: &[Vec<Binding>],
    ) -> Result<Box<dyn Launch + 'a>> {
        let plan = Plan::unfused(bound_mixed_graph(problem, copies)?);
        let keys = plan
            .steps
            .iter()
            .map(|step| if let Step::Attention { dims, .. } = step { dims.kv_len } else { 0 });
        let loops = Loops { scores: vec![1.0; keys.max().unwrap_or(0)] };
        PreparedPlan::prepare(plan, problem, copies, loops)
    }
}

struct Loops {
    scores: Vec<f32>,
}

impl Executor for Loops {
    fn duplicate(&self) -> Option<Self> {
        Some(Self { scores: self.scores.clone() })
    }

    fn run(&mut self, step: &Step, frame: Frame) -> Result<()> {
        let ([out], read) = frame.split([step.out()]);
        match *step {
            Step::MatMul { dims, a, b, .. } => matmul(&dims, read(a), read(b), out),
            Step::Attention { dims, query, key, value, .. } => {
                attention(&dims, read(query), read(key), read(value), &mut self.scores, out)
            }
            Step::Norm { cols, eps, x, gamma, beta, .. } => {
                out.chunks_mut(cols)
                    .zip(read(x).chunks(cols))
                    .for_each(|(out, x)| norm(x, read(gamma), beta.map(&read), eps, out));
            }
            Step::Softmax { cols, x, .. } => {
                out.copy_from_slice(read(x));
                out.chunks_mut(cols).for_each(softmax);
            }
            Step::Activation { activation, x, .. } => {
                let function = function(activation).ok_or_else(|| unsupported(step))?;
                out.iter_mut().zip(read(x)).for_each(|(out, x)| *out = function(*x));
            }
            Step::Arithmetic { arithmetic, broadcast, a, b, .. } => {
                program::arithmetic(arithmetic, broadcast, read(a), read(b), out)
            }
            Step::Scale { factor, x, .. } => {
                out.iter_mut().zip(read(x)).for_each(|(out, x)| *out = factor * x)
            }
            Step::Axpy { alpha, x, .. } => {
                out.iter_mut().zip(read(x)).for_each(|(out, x)| *out += alpha * x)
            }
            Step::Transpose { dims, x, .. } => program::transpose(&dims, read(x), out),
            _ => return Err(unsupported(step)),
        }
        Ok(())
    }
}

fn matmul(dims: &MatMulDims, a: &[f32], b: &[f32], out: &mut [f32]) {
    for (row, out) in out.chunks_mut(dims.n).enumerate() {
        let ((a_start, a_step), batch) = (dims.a_row(row), row / dims.m);
        for (col, out) in out.iter_mut().enumerate() {
            let (b_start, b_step) = dims.b_column(batch, col);
            *out = (0..dims.k)
                .map(|term| a[a_start + term * a_step] * b[b_start + term * b_step])
                .sum();
        }
    }
}

fn softmax(row: &mut [f32]) {
    let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    row.iter_mut().for_each(|x| *x = (*x - top).exp());
    let total: f32 = row.iter().sum();
    row.iter_mut().for_each(|x| *x /= total);
}

fn norm(x: &[f32], gamma: &[f32], beta: Option<&[f32]>, eps: f32, out: &mut [f32]) {
    let len = x.len() as f32;
    let mean = beta.map_or(0.0, |_| x.iter().sum::<f32>() / len);
    let scale = (x.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / len + eps).sqrt().recip();
    for (col, out) in out.iter_mut().enumerate() {
        *out = (x[col] - mean) * scale * gamma[col] + beta.map_or(0.0, |beta| beta[col]);
    }
}

fn attention(
    dims: &AttentionDims,
    query: &[f32],
    key: &[f32],
    value: &[f32],
    scores: &mut [f32],
    out: &mut [f32],
) {
    let dim = dims.dim;
    for (row, (query, out)) in query.chunks(dim).zip(out.chunks_mut(dim)).enumerate() {
        let head_start = dims.kv_head(row / dims.q_len) * dims.kv_len * dim;
        let scores = &mut scores[..dims.visible_keys(row % dims.q_len)];
        for (score, key) in scores.iter_mut().zip(key[head_start..].chunks(dim)) {
            *score = dims.scale * query.iter().zip(key).map(|(q, k)| q * k).sum::<f32>();
        }
        softmax(scores);
        out.fill(0.0);
        for (weight, value) in scores.iter().zip(value[head_start..].chunks(dim)) {
            out.iter_mut().zip(value).for_each(|(out, value)| *out += weight * value);
        }
    }
}

fn function(activation: Activation) -> Option<fn(f32) -> f32> {
    Some(match activation {
        // Not `max`, which would turn a NaN into zero.
        Activation::Relu => |x| if x < 0.0 { 0.0 } else { x },
        Activation::Gelu => |x| 0.5 * x * (1.0 + erff(x * FRAC_1_SQRT_2)),
        Activation::GeluTanh => {
            |x| 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).tanh())
        }
        Activation::Silu => |x| x / (1.0 + (-x).exp()),
        _ => return None,
    })
}
