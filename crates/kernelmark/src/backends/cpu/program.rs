//! A plan, its memory, and something that can run its steps.

use kernelmark_core::device::{Binding, Launch};
use kernelmark_core::graph::{Arithmetic, Broadcast, MatMulDims, Plan, Step, TransposeDims};
use kernelmark_core::{Error, Problem, Result};

use super::buffer::{Frame, Views};

pub(super) trait Executor {
    fn run(&mut self, step: &Step, frame: Frame) -> Result<()>;

    /// See [`Launch::resume`].
    fn resume(&mut self) {}

    /// See [`Launch::rest`].
    fn rest(&mut self) {}

    /// See [`Launch::detail`].
    fn detail(&self) -> Option<String> {
        None
    }
}

pub(super) struct Program<E> {
    steps: Vec<Step>,
    views: Views,
    executor: E,
}

impl<E: Executor + 'static> Program<E> {
    pub fn prepare(
        plan: Plan,
        problem: &Problem,
        copies: &[Vec<Binding>],
        executor: E,
    ) -> Result<Box<dyn Launch>> {
        Ok(Box::new(Self {
            views: Views::new(problem, copies, &plan.temporaries)?,
            steps: plan.steps,
            executor,
        }))
    }
}

impl<E: Executor> Launch for Program<E> {
    fn launch(&mut self, copy: usize) -> Result<()> {
        self.steps.iter().try_for_each(|step| self.executor.run(step, self.views.frame(copy)))
    }

    fn resume(&mut self) {
        self.executor.resume();
    }

    fn rest(&mut self) {
        self.executor.rest();
    }

    fn detail(&self) -> Option<String> {
        self.executor.detail()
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
