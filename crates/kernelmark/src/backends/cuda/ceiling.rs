//! The best that the card can do now, from the kernels in `probes.cu`.

use std::ffi::CStr;
use std::time::Instant;

use kernelmark_core::device::{Cache, Ceiling, Device, PeakRate, Workload};
use kernelmark_core::{DType, Error, Precision, Result};

use super::Gpu;
use super::compiler::PROBES;
use super::memory::DeviceBuffer;
use super::module::{Call, Grid, Module};
use super::vendor::Vendor;

/// Long against the start and the tail of a launch.
const BURST_NS: f64 = 2e6;
const BURSTS: usize = 3;
const THREADS: usize = 256;
/// What one block of a streaming probe moves.
const CHUNK: usize = 16 << 10;

/// A way to do arithmetic.
pub struct Unit {
    pub symbol: &'static CStr,
    name: &'static str,
    /// One instruction's operations, shared out over the threads that issue it.
    flops_per_thread: f64,
    /// The arithmetic whose ceiling it is, on a card that has it.
    serves: Option<Precision>,
}

const fn unit(
    symbol: &'static CStr,
    name: &'static str,
    flops: u32,
    serves: Option<Precision>,
) -> Unit {
    Unit { symbol, name, flops_per_thread: flops as f64, serves }
}

/// The first is on every card.
pub const UNITS: [Unit; 13] = [
    unit(c"fma_f32", "f32 FMA", 2, None),
    unit(c"fma_f64", "f64 FMA", 2, None),
    unit(c"fma_f16x2", "f16 FMA", 4, None),
    unit(c"fma_bf16x2", "bf16 FMA", 4, None),
    unit(c"mma_tf32", "tf32 matrix units", 2 * 16 * 8 * 8 / 32, Some(Precision::Tf32)),
    unit(c"mma_f16", "f16 matrix units", 2 * 16 * 8 * 16 / 32, Some(Precision::F16)),
    unit(c"mma_f16_k8", "f16 matrix units", 2 * 16 * 8 * 8 / 32, Some(Precision::F16)),
    unit(c"mma_bf16", "bf16 matrix units", 2 * 16 * 8 * 16 / 32, Some(Precision::Bf16)),
    unit(c"mfma_f32", "f32 matrix units", 2 * 16 * 16 * 4 / 64, None),
    unit(c"mfma_f16", "f16 matrix units", 2 * 16 * 16 * 16 / 64, Some(Precision::F16)),
    unit(c"mfma_bf16", "bf16 matrix units", 2 * 16 * 16 * 16 / 64, Some(Precision::Bf16)),
    unit(c"wmma_f16", "f16 matrix units", 2 * 16 * 16 * 16 / 32, Some(Precision::F16)),
    unit(c"wmma_bf16", "bf16 matrix units", 2 * 16 * 16 * 16 / 32, Some(Precision::Bf16)),
];

fn matrix_units(work: &Workload) -> impl Iterator<Item = &'static Unit> {
    let wanted = match (work.dtype, work.precision) {
        (DType::BF16, _) => Some(Precision::Bf16),
        (DType::F16, _) | (_, Some(Precision::F16Accumulate)) => Some(Precision::F16),
        (_, declared) => declared,
    };
    UNITS.iter().filter(move |unit| wanted.is_some() && unit.serves == wanted)
}

pub struct Probes {
    module: Module,
}

impl Probes {
    /// A card that `is_idle` is first brought up to its working clocks.
    pub fn new(gpu: &Gpu, is_idle: bool) -> Result<Self> {
        gpu.context.enter()?;
        let probes =
            Self { module: Module::load(&gpu.context, &gpu.compiler()?.compile(&PROBES, &[])?)? };
        let start = Instant::now();
        while is_idle && start.elapsed() < gpu.info.ramp {
            probes.arithmetic(gpu, &UNITS[0])?;
        }
        Ok(probes)
    }

    pub fn ceiling(&self, gpu: &Gpu, work: &Workload) -> Result<Ceiling> {
        let mut on_matrix_units = None;
        for unit in matrix_units(work) {
            on_matrix_units = on_matrix_units.or(self.arithmetic(gpu, unit)?);
        }
        let flops_per_s = match on_matrix_units {
            Some(rate) => rate,
            None => self.arithmetic(gpu, &UNITS[0])?.ok_or_else(no_reading)?,
        };
        let fits = |l2: &u64| work.cache == Cache::Warm && work.working_set <= *l2;
        let l2 = gpu.context.card.l2_bytes.filter(fits);
        let buffer = stream_buffer(gpu, l2)?;
        // Each byte written goes with one byte read, and the rest are only read.
        let traffic =
            work.working_set as f64 + if work.is_in_place { work.written as f64 } else { 0.0 };
        let paired = (2.0 * work.written as f64 / traffic).min(1.0);
        let reading = self.bandwidth(gpu, &buffer, false)?;
        let copying = if paired < 0.01 { reading } else { self.bandwidth(gpu, &buffer, true)? };
        let bytes_per_s = (paired / copying + (1.0 - paired) / reading).recip();
        let mut ceiling =
            Ceiling::new(flops_per_s, bytes_per_s, if l2.is_some() { "L2" } else { "DRAM" });
        // From sm_100 on, the fastest matrix instructions are several times faster than the probe's.
        let has_faster_units =
            gpu.context.driver.vendor == Vendor::Nvidia && gpu.context.card.architecture[0] >= 10;
        // The tolerance of TF32 also admits f16, whose units are twice as fast.
        let has_faster_type = work.dtype == DType::F32 && work.precision == Some(Precision::Tf32);
        ceiling.covers_matrix_units =
            on_matrix_units.is_some() && !has_faster_units && !has_faster_type;
        Ok(ceiling)
    }

    pub fn rates(&self, gpu: &Gpu) -> Result<Vec<PeakRate>> {
        let mut rates = Vec::new();
        for unit in &UNITS[1..] {
            rates.extend(
                self.arithmetic(gpu, unit)?.map(|rate| PeakRate::arithmetic(unit.name, rate)),
            );
        }
        let copying = self.bandwidth(gpu, &stream_buffer(gpu, None)?, true)?;
        rates.push(PeakRate::traffic("DRAM copy", copying));
        Ok(rates)
    }

    /// `None` if the card lacks the unit.
    fn arithmetic(&self, gpu: &Gpu, unit: &Unit) -> Result<Option<f64>> {
        const STEPS_PER_ROUND: f64 = 64.0;
        let Some(function) = self.module.find(unit.symbol, unit.name)? else { return Ok(None) };
        let sink = DeviceBuffer::new(&gpu.context, 4)?;
        // A whole number of waves, whether a multiprocessor holds four, six or eight blocks.
        let grid = Grid { blocks: 24 * gpu.context.card.multiprocessors, block: [THREADS, 1] };
        let per_round = (grid.blocks * THREADS) as f64 * STEPS_PER_ROUND * unit.flops_per_thread;
        // SAFETY: the probe takes a word to write and a count, and the word outlives the timing.
        let bind = |rounds| unsafe { function.bind(grid, vec![sink.address, rounds as u64]) };
        best_rate(gpu, per_round, bind).map(Some)
    }

    /// The bytes read and written in a second. A copy goes from one half of the buffer to the other.
    fn bandwidth(&self, gpu: &Gpu, buffer: &DeviceBuffer, copies: bool) -> Result<f64> {
        let (symbol, chunks) = match copies {
            true => (c"stream_copy", buffer.len / 2 / CHUNK),
            false => (c"stream_read", buffer.len / CHUNK),
        };
        let function = self.module.function(symbol, "the bandwidth probe")?;
        let arguments = [buffer.address, buffer.address + buffer.len as u64 / 2, chunks as u64];
        // SAFETY: both probes stay within `chunks` of each address, and the buffer outlives them.
        best_rate(gpu, buffer.len as f64, |passes| unsafe {
            function.bind(Grid { blocks: chunks * passes, block: [THREADS, 1] }, arguments.into())
        })
    }
}

/// One that stays in a cache of `l2` bytes, or else one that no cache holds.
fn stream_buffer(gpu: &Gpu, l2: Option<u64>) -> Result<DeviceBuffer> {
    let context = &gpu.context;
    let last_level =
        context.card.l2_bytes.unwrap_or(0).max(context.driver.vendor.facts().hidden_cache);
    let len = match l2 {
        // Large cards split their L2 in two, and data that both halves read is held twice.
        Some(l2) => l2 / 4,
        None => (8 * last_level).max(256 << 20).min(context.free_memory()? / 4),
    };
    let buffer = DeviceBuffer::new(context, (len.max(1) as usize).next_multiple_of(2 * CHUNK))?;
    buffer.fill(1).map(|()| buffer)
}

/// `bind(repeats)` is a launch that does `amount` so many times.
fn best_rate(gpu: &Gpu, amount: f64, bind: impl Fn(usize) -> Result<Call>) -> Result<f64> {
    const MOST_TRIES: usize = 24;
    let (mut timer, mut repeats, mut bursts, mut best) = (gpu.timer(), 1, 0, None);
    for _ in 0..MOST_TRIES {
        let call = bind(repeats)?;
        let Some(ns) = timer.time(&mut || call.launch())? else {
            repeats = (2 * repeats).min(1 << 12);
            continue;
        };
        if ns < BURST_NS / 2.0 {
            repeats *= (BURST_NS / ns).min(16.0) as usize;
            continue;
        }
        let rate = amount * repeats as f64 / ns * 1e9;
        (best, bursts) = (Some(best.map_or(rate, |best: f64| best.max(rate))), bursts + 1);
        if bursts == BURSTS {
            break;
        }
    }
    best.ok_or_else(no_reading)
}

fn no_reading() -> Error {
    Error::failed("a probe of the GPU's limits gave no usable time")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_precision_is_held_to_its_matrix_units() {
        let first = |dtype, precision| {
            let mut work = Workload::new(1, 1, Cache::Warm);
            (work.dtype, work.precision) = (dtype, precision);
            matrix_units(&work).next().map(|unit| unit.symbol)
        };
        assert_eq!(first(DType::F32, None), None);
        assert_eq!(first(DType::F32, Some(Precision::Tf32)), Some(c"mma_tf32"));
        assert_eq!(first(DType::F32, Some(Precision::F16Accumulate)), Some(c"mma_f16"));
        assert_eq!(first(DType::BF16, Some(Precision::Tf32)), Some(c"mma_bf16"));
    }
}
