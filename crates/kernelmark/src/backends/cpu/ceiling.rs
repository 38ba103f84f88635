//! The best that the CPU can do now, on so many threads and so much data.

use std::hint::black_box;
use std::time::{Duration, Instant};

use kernelmark_core::DType;
use kernelmark_core::device::{Cache, Ceiling, Workload};
use kernelmark_kernels::{Arithmetic, Engine, MatRef};

use super::buffer::Floats;
use crate::platform;

/// Long against the clock and against waking threads, and short enough to miss most interruptions.
const BURST: Duration = Duration::from_micros(400);
const BURSTS: usize = 6;
/// The probe's data is whole rows of this many floats.
const ROW: usize = 2048;

pub(super) fn measure(caches: &[u64], work: &Workload) -> Option<Ceiling> {
    // Unoptimised probes would report the compiler's ceiling, and not the hardware's.
    if env!("KERNELMARK_OPT_LEVEL") == "0" {
        return None;
    }
    let mut engine = Engine::new(work.threads).ok()?;
    engine.wake();
    let mut rate = |arithmetic| best_rate(|rounds| engine.burn(arithmetic, rounds as u64) as f64);
    let flops_per_s = match work.dtype {
        DType::I8 => rate(Arithmetic::Int8),
        // On some processors the bf16 instructions are slower than widening to f32.
        DType::BF16 => rate(Arithmetic::Bf16).max(rate(Arithmetic::F32)),
        _ => rate(Arithmetic::F32),
    };
    let groups = platform::last_level_caches(work.threads) as u64;
    let beyond_caches =
        caches.last().map_or(256 << 20, |last| (4 * last).clamp(64 << 20, 512 << 20)) * groups;
    // The probe streams as much as the kernel does, so it meets the same mix of levels.
    let size = match work.cache {
        Cache::Warm => work.working_set.max(16384 * work.threads as u64).min(beyond_caches),
        _ => beyond_caches,
    };
    // Rounding up could spill from a level that the kernel just fits, and get it accused.
    let mut data = Floats::new(size as usize / 4 / ROW * ROW).ok()?;
    let mut ceiling = Ceiling::new(
        flops_per_s,
        bandwidth(&mut engine, data.as_mut_slice(), work),
        level(caches, work.threads, groups, size),
    );
    ceiling.covers_matrix_units = has_no_matrix_units();
    ceiling.headroom = (platform::cores() as f64 / work.threads as f64).max(1.0);
    Some(ceiling)
}

/// The bytes read and written per second, by streaming in the same proportions as the work.
fn bandwidth(engine: &mut Engine, data: &mut [f32], work: &Workload) -> f64 {
    engine.wake();
    let size = size_of_val(data) as f64;
    let reading = read_rate(engine, data);
    // Each byte written goes with one byte read, and the rest are only read.
    let traffic =
        work.working_set as f64 + if work.is_in_place { work.written as f64 } else { 0.0 };
    let paired = (2.0 * work.written as f64 / traffic).min(1.0);
    let writing = if paired < 0.01 {
        reading
    } else if work.is_in_place {
        best_rate(|repeats| {
            engine.stream_update(data, repeats);
            2.0 * size * repeats as f64
        })
    } else {
        let (from, to) = data.split_at_mut(data.len() / 2);
        best_rate(|repeats| {
            engine.stream_copy(from, to, repeats).map_or(0.0, |()| size * repeats as f64)
        })
    };
    (paired / writing + (1.0 - paired) / reading).recip()
}

/// The better of one run through memory and several at once. Beyond its own caches a core keeps more
/// loads in flight with several, which is how the matrix-vector product reads.
fn read_rate(engine: &mut Engine, data: &[f32]) -> f64 {
    let size = size_of_val(data) as f64;
    let one_run = best_rate(|repeats| {
        black_box(engine.stream_read(data, repeats));
        size * repeats as f64
    });
    let (x, mut y) = (vec![1.0; data.len() / ROW], vec![0.0; ROW]);
    one_run.max(best_rate(|repeats| {
        let product = |_| engine.gemv(&x, MatRef::new(data, x.len(), ROW)?, &mut y);
        (0..repeats).try_for_each(product).map_or(0.0, |()| size * repeats as f64)
    }))
}

/// `work(repeats)` returns how much it did.
fn best_rate(mut work: impl FnMut(usize) -> f64) -> f64 {
    let (mut repeats, mut bursts, mut best) = (1, 0, 0.0f64);
    let began = Instant::now();
    while bursts < 2 || (bursts < BURSTS && began.elapsed() < 50 * BURST) {
        let start = Instant::now();
        let (amount, elapsed) = (work(repeats), start.elapsed());
        // A short burst counts too, or one interruption would stop the bursts from growing.
        best = best.max(amount / elapsed.as_secs_f64().max(1e-5));
        if elapsed < BURST { repeats *= 2 } else { bursts += 1 }
    }
    best
}

/// Every level but the last is taken to be one core's own. The threads have `groups` of the last.
fn level(caches: &[u64], threads: usize, groups: u64, size: u64) -> String {
    let capacity = |level: usize| {
        caches[level] * if level + 1 < caches.len() { threads as u64 } else { groups }
    };
    match (0..caches.len()).find(|level| size <= capacity(*level)) {
        Some(level) => format!("L{}", level + 1),
        None if caches.is_empty() => "memory".to_owned(),
        None => "DRAM".to_owned(),
    }
}

/// Only x86 says so plainly: AMX is bit 24 of EDX in leaf 7. Apple's units are not advertised.
fn has_no_matrix_units() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid_count(7, 0).edx & (1 << 24) == 0;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn private_caches_add_up_across_threads() {
        let caches = [32 << 10, 512 << 10, 32 << 20];
        assert_eq!(level(&caches, 1, 1, 1 << 20), "L3");
        assert_eq!(level(&caches, 2, 1, 1 << 20), "L2");
        assert_eq!(level(&caches, 2, 1, 48 << 20), "DRAM");
        assert_eq!(level(&caches, 2, 2, 48 << 20), "L3");
    }
}
