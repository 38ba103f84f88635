//! Shaders that compute nothing: they evict the caches, and find the device's ceilings.

use std::rc::Rc;

use kernelmark_core::device::Timer;
use kernelmark_core::graph::Slot;
use kernelmark_core::{DType, Error, Result};
use kernelmark_kernels::Caches;

use super::gpu::{Dispatch, Gpu};
use super::pipeline::Pipeline;
use super::shader::{Place, Shader, wgsl};

const THREADS: usize = 256;

fn floats(index: usize, len: usize) -> Place {
    Place { slot: Slot::Temporary(index), dtype: DType::F32, start: 0, len }
}

/// A call that does a known amount of one thing.
pub(super) struct Probe {
    pub call: Rc<[Dispatch]>,
    /// Operations or bytes.
    amount: f64,
}

impl Probe {
    /// Multiply-adds, and no traffic to speak of.
    pub fn arithmetic(gpu: &Gpu, dtype: DType) -> Result<Self> {
        const TURNS: usize = 512;
        // Many times what the largest card runs at once, which would take a CPU seconds.
        let groups = if gpu.is_software() { 16 } else { 4096 };
        let number = if dtype == DType::F16 { "vec4<f16>" } else { "vec4f" };
        let shader =
            Shader::new("the arithmetic probe", wgsl!("probe_arithmetic"), groups, THREADS)
                .with(&format!("alias Number = {number};"))
                .using_f16(dtype == DType::F16)
                .sizes([("TURNS", TURNS)])
                .writes("out", floats(0, 4 * THREADS), 4);
        let zeros = gpu.storage(16 * THREADS)?;
        let dispatch = Pipeline::compile(gpu, &shader, false)?.bind(|_| (&zeros, 0))?;
        // Eight chains of four lanes, and two operations in each multiply-add.
        Ok(Self {
            call: Rc::new([dispatch]),
            amount: (groups * THREADS * TURNS * 8 * 4 * 2) as f64,
        })
    }

    /// The most that it is seen to do in a second.
    pub fn best_rate(&self, gpu: &Gpu, timer: &mut dyn Timer) -> Result<f64> {
        /// Long against the cost of a submission, which the host's clock includes.
        const BURST_NS: f64 = 2e6;
        const MOST_CALLS: u64 = 1024;
        let (mut calls, mut bursts, mut best) = (1, 0, None::<f64>);
        while bursts < 4 {
            let reading = timer.time(&mut || gpu.launch(&self.call, calls))?;
            // A short burst counts too, or one interruption would stop the bursts from growing.
            let rate = reading.map(|ns| self.amount * calls as f64 / (ns + timer.step_ns()) * 1e9);
            best = best.into_iter().chain(rate).reduce(f64::max);
            let long_enough = BURST_NS.max(100.0 * timer.step_ns());
            if reading.is_none_or(|ns| ns < long_enough) && calls < MOST_CALLS {
                calls *= 2;
            } else {
                bursts += 1;
            }
        }
        best.ok_or_else(|| {
            Error::failed("the device's clock gave no usable reading of a probe")
                .with_help("update the driver")
        })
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

/// The vectors that each thread moves.
const TURNS: usize = 16;
const GROUP_BYTES: usize = 16 * TURNS * THREADS;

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
        let ((source, target), len) = (moves[0], self.each / 4);
        let shader = Shader::new(
            "the memory probe",
            wgsl!("probe_stream"),
            self.each / GROUP_BYTES,
            THREADS,
        )
        .sizes([("TURNS", TURNS)])
        .flag("WRITES", target.is_some())
        .reads("x", source.map(|_| floats(0, len)), 4)
        .writes("out", floats(1, target.map_or(4, |_| len)), 4);
        let pipeline = Pipeline::compile(gpu, &shader, false)?;
        let call = moves.iter().map(|(source, target)| {
            let side = |slot| if slot == Slot::Temporary(0) { source } else { target };
            pipeline.bind(|slot| (side(slot).unwrap_or(&self.sink), 0))
        });
        let moved = self.each * moves.len() * source.iter().chain(&target).count();
        Ok(Probe { call: call.collect::<Result<_>>()?, amount: moved as f64 })
    }
}
