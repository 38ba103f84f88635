//! Shaders that compute nothing, and how their rates make a ceiling.

use kernelmark_core::device::{Cache, Timer, Workload};
use kernelmark_core::graph::Slot;
use kernelmark_core::{DType, Error, Result};

use super::shader::{Place, Shader, wgsl};

const THREADS: usize = 256;
/// The vectors that each thread of a stream moves.
const TURNS: usize = 16;
/// A stream is a whole number of these.
pub const GROUP_BYTES: usize = 16 * TURNS * THREADS;
/// The size of the zeros that [`arithmetic`] is bound to.
pub const SEED_BYTES: usize = 16 * THREADS;
/// Many times what the largest card runs at once.
pub const GROUPS_TO_FILL_A_GPU: usize = 4096;
/// The source of a stream. Its target is another slot.
pub const SOURCE: Slot = Slot::Temporary(0);

fn floats(slot: Slot, len: usize) -> Place {
    Place { slot, dtype: DType::F32, start: 0, len }
}

/// Multiply-adds with no traffic to speak of, and how many operations they are.
pub fn arithmetic(dtype: DType, groups: usize) -> (Shader, f64) {
    const TURNS: usize = 512;
    let number = if dtype == DType::F16 { "vec4<f16>" } else { "vec4f" };
    let shader = Shader::new("the arithmetic probe", wgsl!("probe_arithmetic"), groups, THREADS)
        .with(&format!("alias Number = {number};"))
        .using_f16(dtype == DType::F16)
        .sizes([("TURNS", TURNS)])
        .writes("out", floats(SOURCE, SEED_BYTES / 4), 4);
    // Eight chains of four lanes, and two operations in each multiply-add.
    (shader, (groups * THREADS * TURNS * 8 * 4 * 2) as f64)
}

/// Moves `bytes` from a source to a target. If it writes nothing, the target is 16 bytes for a sum.
pub fn stream(bytes: usize, reads: bool, writes: bool) -> Shader {
    Shader::new("the memory probe", wgsl!("probe_stream"), bytes / GROUP_BYTES, THREADS)
        .sizes([("TURNS", TURNS)])
        .flag("WRITES", writes)
        .reads("x", reads.then(|| floats(SOURCE, bytes / 4)), 4)
        .writes("out", floats(Slot::Temporary(1), if writes { bytes / 4 } else { 4 }), 4)
}

/// The most that is seen done in a second, by calls that each do `amount`.
pub fn best_rate(
    amount: f64,
    timer: &mut dyn Timer,
    launch: impl Fn(u64) -> Result<()>,
) -> Result<f64> {
    /// Long against the cost of a submission, which the host's clock includes.
    const BURST_NS: f64 = 2e6;
    const MOST_CALLS: u64 = 1024;
    let (mut calls, mut bursts, mut best) = (1, 0, None::<f64>);
    while bursts < 4 {
        let reading = timer.time(&mut || launch(calls))?;
        // A short burst counts too, or one interruption would stop the bursts from growing.
        let rate = reading.map(|ns| amount * calls as f64 / (ns + timer.step_ns()) * 1e9);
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

/// The bytes to stream for `work`, unless it is as good as cold, and the name of that memory.
pub fn level(work: &Workload, evicted: usize) -> (Option<usize>, &'static str) {
    /// On less, the probe would measure the gap between dispatches.
    const LEAST: usize = 4 << 20;
    match work.cache == Cache::Warm && work.working_set < evicted as u64 {
        true => (Some(LEAST.max(work.working_set as usize)), "warm memory"),
        false => (None, "DRAM"),
    }
}

/// The rate of streams that read and write in the same proportions as `work`.
pub fn bandwidth(
    work: &Workload,
    reading: f64,
    copying: impl FnOnce() -> Result<f64>,
) -> Result<f64> {
    // Each byte written goes with one byte read, and the rest are only read.
    let traffic =
        work.working_set as f64 + if work.is_in_place { work.written as f64 } else { 0.0 };
    let paired = (2.0 * work.written as f64 / traffic).min(1.0);
    let copying = if paired < 0.01 { reading } else { copying()? };
    Ok((paired / copying + (1.0 - paired) / reading).recip())
}
