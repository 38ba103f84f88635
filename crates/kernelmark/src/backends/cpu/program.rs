//! A plan, its memory, and something that can run its steps.

use kernelmark_core::device::{Binding, Launch};
use kernelmark_core::format::Numbers;
use kernelmark_core::graph::{Arithmetic, Broadcast, MatMulDims, Plan, Step, TransposeDims};
use kernelmark_core::{DType, Error, Problem, Result};

use super::views::{Frame, Views};

pub(super) trait Executor: Sized {
    /// Another like it, with memory of its own.
    fn duplicate(&self) -> Option<Self>;

    fn run(&mut self, step: &Step, frame: Frame) -> Result<()>;

    /// The tensors that it never reads as f32: it has packed them, or reads their bytes.
    fn undecoded(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Steps work in f32. Each call first decodes the tensors of other types with this.
    fn widen(&mut self, dtype: DType, bytes: &[u8], values: &mut [f32]) {
        decode(dtype, bytes, values);
    }

    /// The reverse, which ends the call.
    fn narrow(&mut self, dtype: DType, values: &[f32], bytes: &mut [u8]) {
        encode(dtype, values, bytes);
    }

    /// Runs a batch of steps, with whatever they need held throughout.
    #[inline(always)]
    fn batch(&mut self, steps: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        steps(self)
    }

    /// See [`Launch::resume`].
    fn resume(&mut self) {}

    /// See [`Launch::resume_without_waiting`].
    fn resume_without_waiting(&mut self) {
        self.resume();
    }

    /// See [`Launch::rest`].
    fn rest(&mut self) {}

    /// Reasons to read its time with care.
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

    /// See [`Launch::detail`].
    fn detail(&self) -> Option<String> {
        None
    }
}

pub(super) struct PreparedPlan<E> {
    steps: Vec<Step>,
    views: Views,
    executor: E,
}

impl<E: Executor + 'static> PreparedPlan<E> {
    pub fn prepare(
        plan: Plan,
        problem: &Problem,
        copies: &[Vec<Binding>],
        executor: E,
    ) -> Result<Box<dyn Launch>> {
        Ok(Box::new(Self {
            views: Views::new(problem, copies, &plan.temporaries, &executor.undecoded())?,
            steps: plan.steps,
            executor,
        }))
    }
}

impl<E: Executor> Launch for PreparedPlan<E> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.repeat(copy, 1)
    }

    fn repeat(&mut self, copy: usize, calls: u64) -> Result<()> {
        let mut views = self.views.lend()?;
        self.executor.batch(|executor| {
            for _ in 0..calls {
                views.widen(copy, |dtype, bytes, values| executor.widen(dtype, bytes, values));
                self.steps.iter().try_for_each(|step| executor.run(step, views.frame(copy)))?;
                views.narrow(copy, |dtype, values, bytes| executor.narrow(dtype, values, bytes));
            }
            Ok(())
        })
    }

    fn resume(&mut self) {
        self.executor.resume();
    }

    fn resume_without_waiting(&mut self) {
        self.executor.resume_without_waiting();
    }

    fn rest(&mut self) {
        self.executor.rest();
    }

    fn can_relocate(&self) -> bool {
        true
    }

    fn relocated<'a>(&self, _moves_code: bool) -> Option<Box<dyn Launch + 'a>>
    where
        Self: 'a,
    {
        let (views, executor) = (self.views.relocated().ok()?, self.executor.duplicate()?);
        Some(Box::new(Self { steps: self.steps.clone(), views, executor }))
    }

    fn caveats(&self) -> Vec<String> {
        self.executor.caveats()
    }

    fn detail(&self) -> Option<String> {
        self.executor.detail()
    }
}

/// By the table of formats. A graph has no tensor of integers.
pub(super) fn decode(dtype: DType, bytes: &[u8], values: &mut [f32]) {
    if let Numbers::Real { decode, .. } = dtype.format().numbers {
        decode(bytes, values);
    }
}

pub(super) fn encode(dtype: DType, values: &[f32], bytes: &mut [u8]) {
    if let Numbers::Real { encode, .. } = dtype.format().numbers {
        encode(values, bytes);
    }
}

#[cold]
pub(super) fn unsupported(step: &Step) -> Error {
    Error::unsupported(format!("this kernel cannot run {step:?}"))
}

/// The operands and result of each product of a batch.
#[inline]
pub(super) fn products<'a>(
    dims: &MatMulDims,
    a: &'a [f32],
    b: &'a [f32],
    out: &'a mut [f32],
) -> impl Iterator<Item = (&'a [f32], &'a [f32], &'a mut [f32])> {
    let MatMulDims { m, n, k, .. } = *dims;
    // Zipped chunks would count themselves by dividing, which shows in the time of a small product.
    out.chunks_mut(m * n)
        .enumerate()
        .map(move |(batch, out)| (&a[batch * m * k..][..m * k], &b[batch * k * n..][..k * n], out))
}

pub(super) fn transpose(dims: &TransposeDims, x: &[f32], out: &mut [f32]) {
    let run = dims.inner;
    let first_step = dims.middle * dims.second * run;
    for (line, out) in out.chunks_mut(dims.first * run).enumerate() {
        let start = dims.source(line * dims.first * run);
        for (out, x) in out.chunks_mut(run).zip(x[start..].chunks(first_step)) {
            out.copy_from_slice(&x[..run]);
        }
    }
}

pub(super) fn arithmetic(
    arithmetic: Arithmetic,
    broadcast: Broadcast,
    a: &[f32],
    b: &[f32],
    out: &mut [f32],
) {
    for ((out, a), b) in
        out.chunks_mut(broadcast.repeat).zip(a.chunks(broadcast.repeat)).zip(b.iter().cycle())
    {
        for (out, a) in out.iter_mut().zip(a) {
            *out = if arithmetic == Arithmetic::Add { a + b } else { a * b };
        }
    }
}
