//! The shaders that evict the caches and find the ceilings, bound to memory of their own.

use std::rc::Rc;

use kernelmark_core::{DType, Result};

use super::buffer::MetalBuffer;
use super::dispatch::{Argument, Dispatch, Translated};
use super::queue::{GpuTimer, Queue};
use crate::backends::wgsl::probes::{self, GROUP_BYTES, GROUPS_TO_FILL_A_GPU, SEED_BYTES, SOURCE};

fn rate(queue: &Queue, call: &[Dispatch], amount: f64) -> Result<f64> {
    probes::best_rate(amount, &mut GpuTimer(queue), |calls| queue.launch(call, calls))
}

pub fn arithmetic_rate(queue: &Rc<Queue>, dtype: DType) -> Result<f64> {
    let (shader, flops) = probes::arithmetic(dtype, GROUPS_TO_FILL_A_GPU);
    let zeros = MetalBuffer::new(queue, SEED_BYTES)?;
    rate(queue, &[Translated::compile(queue, &shader)?.bind(|_| zeros.argument())?], flops)
}

/// Memory to stream through, in two halves.
pub struct Sweep {
    pub reading: Vec<Dispatch>,
    copying: Vec<Dispatch>,
    bytes: usize,
}

impl Sweep {
    pub fn new(queue: &Rc<Queue>, size: usize) -> Result<Self> {
        let half = (size / 2 / GROUP_BYTES).max(1) * GROUP_BYTES;
        let allocate = |size| MetalBuffer::new(queue, size).map(|buffer| buffer.argument());
        // A read puts its sum in the sink, so that the compiler has to make it.
        let (first, second, sink) = (&allocate(half)?, &allocate(half)?, &allocate(16)?);
        let stream = |reads, writes, moves: &[[&Argument; 2]]| -> Result<Vec<Dispatch>> {
            let shader = probes::stream(half, reads, writes);
            let pipeline = Translated::compile(queue, &shader)?;
            let bind = |ends: &[&Argument; 2]| {
                pipeline.bind(|slot| ends[usize::from(slot != SOURCE)].clone())
            };
            moves.iter().map(bind).collect()
        };
        queue.launch(&stream(false, true, &[[sink, first], [sink, second]])?, 1)?;
        Ok(Self {
            reading: stream(true, false, &[[first, sink], [second, sink]])?,
            copying: stream(true, true, &[[first, second]])?,
            bytes: 2 * half,
        })
    }

    pub fn read_rate(&self, queue: &Queue) -> Result<f64> {
        rate(queue, &self.reading, self.bytes as f64)
    }

    /// It counts each byte read and each written.
    pub fn copy_rate(&self, queue: &Queue) -> Result<f64> {
        rate(queue, &self.copying, self.bytes as f64)
    }
}
