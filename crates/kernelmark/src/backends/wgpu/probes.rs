//! The shaders that evict the caches and find the ceilings, within the device's limits.

use std::rc::Rc;

use kernelmark_core::device::Timer;
use kernelmark_core::{DType, Result};
use kernelmark_kernels::Caches;

use super::gpu::{Dispatch, Gpu};
use super::pipeline::Pipeline;
use crate::backends::wgsl::probes::{self, GROUP_BYTES, GROUPS_TO_FILL_A_GPU, SEED_BYTES, SOURCE};

/// A call that does a known amount of one thing.
pub(super) struct Probe {
    pub call: Rc<[Dispatch]>,
    /// Operations or bytes.
    amount: f64,
}

impl Probe {
    /// Multiply-adds, and no traffic to speak of.
    pub fn arithmetic(gpu: &Gpu, dtype: DType) -> Result<Self> {
        // What fills a card would take a CPU seconds.
        let groups = if gpu.is_software() { 16 } else { GROUPS_TO_FILL_A_GPU };
        let ((shader, amount), zeros) =
            (probes::arithmetic(dtype, groups), gpu.storage(SEED_BYTES)?);
        let dispatch = Pipeline::compile(gpu, &shader, false)?.bind(|_| (&zeros, 0))?;
        Ok(Self { call: Rc::new([dispatch]), amount })
    }

    /// The most that it is seen to do in a second.
    pub fn best_rate(&self, gpu: &Gpu, timer: &mut dyn Timer) -> Result<f64> {
        probes::best_rate(self.amount, timer, |calls| gpu.launch(&self.call, calls))
    }
}

/// Memory to stream through, in buffers of one size.
pub(super) struct Sweep {
    buffers: Vec<wgpu::Buffer>,
    /// Where a read would put its sum, so that the compiler has to make it.
    sink: wgpu::Buffer,
    /// The bytes in each buffer.
    each: usize,
}

impl Sweep {
    /// The bytes that evict the caches, and whether that is known or only likely.
    pub fn evicting_size(gpu: &Gpu) -> (usize, bool) {
        let caches = gpu.is_software().then(Caches::detect);
        match caches.and_then(|caches| caches.l3.or(caches.l2)) {
            Some(last) => ((2 * last).clamp(64 << 20, 512 << 20), true),
            None => (256 << 20, false),
        }
    }

    pub fn new(gpu: &Gpu, size: usize) -> Result<Self> {
        let largest =
            gpu.binding_bytes().min(gpu.limits.max_buffer_size.try_into().unwrap_or(usize::MAX));
        // In pairs, since one buffer cannot be both the source and the target of a copy.
        let count = size.div_ceil(largest.max(GROUP_BYTES)).next_multiple_of(2);
        let each = (size / count / GROUP_BYTES).max(1) * GROUP_BYTES;
        let buffers = (0..count).map(|_| gpu.storage(each)).collect::<Result<_>>()?;
        let sweep = Self { buffers, each, sink: gpu.storage(16)? };
        let fills = sweep.buffers.iter().map(|buffer| (None, Some(buffer)));
        gpu.launch(&sweep.stream(gpu, fills)?.call, 1)?;
        Ok(sweep)
    }

    pub fn reading(&self, gpu: &Gpu) -> Result<Probe> {
        self.stream(gpu, self.buffers.iter().map(|buffer| (Some(buffer), None)))
    }

    /// It counts each byte read and each written.
    pub fn copying(&self, gpu: &Gpu) -> Result<Probe> {
        self.stream(gpu, self.buffers.chunks_exact(2).map(|pair| (pair.first(), pair.last())))
    }

    /// Moves each source to its target. All of `moves` lack the same side.
    fn stream<'a>(
        &'a self,
        gpu: &Gpu,
        moves: impl Iterator<Item = (Option<&'a wgpu::Buffer>, Option<&'a wgpu::Buffer>)>,
    ) -> Result<Probe> {
        let moves: Vec<_> = moves.collect();
        let (source, target) = moves[0];
        let shader = probes::stream(self.each, source.is_some(), target.is_some());
        let pipeline = Pipeline::compile(gpu, &shader, false)?;
        let call = moves.iter().map(|(source, target)| {
            let side = |slot| if slot == SOURCE { source } else { target };
            pipeline.bind(|slot| (side(slot).unwrap_or(&self.sink), 0))
        });
        let moved = self.each * moves.len() * source.iter().chain(&target).count();
        Ok(Probe { call: call.collect::<Result<_>>()?, amount: moved as f64 })
    }
}
