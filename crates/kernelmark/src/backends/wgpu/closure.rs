//! Timing the commands that a closure records, with no check.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use kernelmark_core::arm::{Arm, Audit, Traits};
use kernelmark_core::clock::HOST_CLOCK;
use kernelmark_core::device::{Cache, Clock, Device, Timing};
use kernelmark_core::{BenchOptions, CompareOptions, Error, Measurement, Result};
use wgpu::CommandEncoder;

use super::Wgpu;
use super::timer::{Stopwatch, host_clock_warning};
use crate::closure::{self, Fallible, Paired};

/// Times the commands that `record` adds to an encoder, by the device's own clock.
///
/// It may record any number of passes, and the time that it takes to do so is not counted. Short
/// calls are batched in one encoder, and samples are per call. Caches are cold unless `options`
/// says otherwise, and [`Timing::Dispatch`] times from recording to completion on the host's clock.
///
/// The host's clock is also used, with a [warning](Measurement::warnings), if the device was
/// requested without `TIMESTAMP_QUERY` or is Metal's, if its timestamps disagree with the host's clock, or if
/// `record` submits work itself. The closure's first error, a validation error or a lost device
/// ends the measurement.
///
/// ```no_run
/// # use kernelmark::wgpu_31::{do_bench, wgpu};
/// # fn time(device: &wgpu::Device, queue: &wgpu::Queue, buffer: &wgpu::Buffer) -> kernelmark::Result<()> {
/// let options = kernelmark::BenchOptions::default();
/// let clearing = do_bench(device, queue, |encoder| encoder.clear_buffer(buffer, 0, None), &options)?;
/// println!("{clearing}");
/// # Ok(())
/// # }
/// ```
pub fn do_bench<R: Fallible>(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    mut record: impl FnMut(&mut CommandEncoder) -> R,
    options: &BenchOptions,
) -> Result<Measurement> {
    let device = Wgpu::new(device, queue);
    let bench = Bench::new(&device, options.cache, options.timing)?;
    let mut record = |encoder: &mut CommandEncoder| record(encoder).into_result();
    closure::time(&mut bench.arm(&mut record), options)
}

/// Times two closures as [`do_bench`] does, in pairs and in random order, until `b` is shown to be
/// faster than `a`, slower or equivalent, or the time runs out.
///
/// Bind both to the same buffers: where an allocation happens to fall can change a time by several
/// percent. If either needs the host's clock, both are timed by it.
pub fn do_bench_paired<A: Fallible, B: Fallible>(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    mut a: impl FnMut(&mut CommandEncoder) -> A,
    mut b: impl FnMut(&mut CommandEncoder) -> B,
    options: &CompareOptions,
) -> Result<Paired> {
    let device = Wgpu::new(device, queue);
    let bench = Bench::new(&device, options.cache, None)?;
    let mut a = |encoder: &mut CommandEncoder| a(encoder).into_result();
    let mut b = |encoder: &mut CommandEncoder| b(encoder).into_result();
    let (mut a, mut b) = (bench.arm(&mut a), bench.arm(&mut b));
    closure::time_paired(&mut a, &mut b, options)
}

/// An encoder's commands stay in host memory until they have run.
const LARGEST_BATCH: u64 = 4096;
/// A wait longer than this is the device's work, and not the cost of waking up.
const LONG_WAIT_NS: f64 = 5e6;

/// What the arms of one measurement share.
struct Bench<'a> {
    device: &'a Wgpu,
    cache: Cache,
    /// `None` once the host's clock is in use.
    stopwatch: Cell<Option<&'a Stopwatch>>,
    warnings: RefCell<Vec<String>>,
}

type Record<'a> = &'a mut dyn FnMut(&mut CommandEncoder) -> Result<()>;

impl<'a> Bench<'a> {
    fn new(device: &'a Wgpu, cache: Option<Cache>, timing: Option<Timing>) -> Result<Self> {
        let cache = cache.unwrap_or(device.info.default_cache);
        let bench =
            Self { device, cache, stopwatch: Cell::new(None), warnings: RefCell::default() };
        match timing.unwrap_or(Timing::Kernel) {
            // Metal orders passes only by the buffers that they share, and a marker shares none.
            Timing::Kernel if device.gpu.info.backend == wgpu::Backend::Metal => {
                bench.warn(host_clock_warning(
                    "Metal may take a timestamp before a closure's passes end",
                ));
            }
            Timing::Kernel => match device.stopwatch() {
                Ok(stopwatch) => bench.stopwatch.set(Some(stopwatch)),
                Err(reason) => bench.warn(host_clock_warning(reason.message())),
            },
            Timing::Dispatch => {}
            timing => {
                return Err(Error::invalid(format!(
                    "a closure has no tensors to copy for {timing} timing"
                ))
                .with_help("record the copies in the closure, and use dispatch timing"));
            }
        }
        Ok(bench)
    }

    fn arm(&'a self, record: Record<'a>) -> RecordingArm<'a> {
        RecordingArm { bench: self, record, best_coverage: None }
    }

    fn warn(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Submits nothing, which flushes the queue's writes, and gives the submission's number.
    fn count_submissions(&self) -> Result<Option<u64>> {
        let gpu = &self.device.gpu;
        gpu.guarded("submitting", || Ok(gpu.queue.as_core().and_then(|queue| queue.submit(&[]))))
    }
}

struct RecordingArm<'a> {
    bench: &'a Bench<'a>,
    record: Record<'a>,
    /// The largest share of a wait that the timestamps accounted for, with short waits as 1.
    best_coverage: Option<f64>,
}

impl RecordingArm<'_> {
    fn time(&mut self, calls: u64) -> Result<Option<f64>> {
        let (bench, stopwatch) = (self.bench, self.bench.stopwatch.get());
        let gpu = &bench.device.gpu;
        let before = bench.count_submissions()?;
        gpu.wait()?;
        let start = Instant::now();
        gpu.submit("running the closure's commands", |encoder| {
            stopwatch.inspect(|stopwatch| stopwatch.mark(encoder, true));
            (0..calls).try_for_each(|_| (self.record)(encoder))?;
            stopwatch.inspect(|stopwatch| stopwatch.mark(encoder, false));
            Ok(())
        })?;
        let submitted = Instant::now();
        gpu.wait()?;
        let [host_ns, wait_ns] = [start, submitted].map(|since| since.elapsed().as_nanos() as f64);
        let Some(stopwatch) = stopwatch else { return Ok(Some(host_ns)) };
        // The batch and the second count make two.
        if before.zip(bench.count_submissions()?).is_some_and(|(before, after)| after - before > 2)
        {
            bench.stopwatch.set(None);
            bench.warn(host_clock_warning(
                "work was submitted outside the encoder, where timestamps miss it; record it all in the encoder",
            ));
            return Ok(Some(host_ns));
        }
        let reading = stopwatch.between_marks(gpu, host_ns)?;
        let coverage = reading.map(|ns| if wait_ns > LONG_WAIT_NS { ns / wait_ns } else { 1.0 });
        self.best_coverage = self.best_coverage.into_iter().chain(coverage).reduce(f64::max);
        Ok(reading)
    }
}

impl Arm for RecordingArm<'_> {
    fn traits(&self) -> Traits {
        let Bench { device, cache, stopwatch, .. } = self.bench;
        Traits {
            clock: stopwatch.get().map_or(Clock::Host, |_| Clock::Device),
            step_ns: stopwatch.get().map_or(HOST_CLOCK.step_ns, Stopwatch::step_ns),
            cache: *cache,
            // A closure has one copy of its data, so only the first call of a batch would be cold.
            max_calls: if *cache == Cache::Cold { 1 } else { LARGEST_BATCH },
            ramp: device.info.ramp,
            is_renewable: false,
            family_rounds: 0,
        }
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        if self.bench.cache == Cache::Cold {
            self.bench
                .device
                .evict_caches()?
                .into_iter()
                .for_each(|caveat| self.bench.warn(caveat));
        } else if after_switch {
            self.time(1)?;
        }
        self.time(calls)
    }

    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        let mut warnings = self.bench.warnings.borrow().clone();
        warnings.extend(self.best_coverage.filter(|share| *share < 0.5).map(|share| {
            format!(
                "the timestamps cover at most {:.0}% of the wait for the device, so work lies outside them; compare with dispatch timing",
                100.0 * share
            )
        }));
        Ok(Audit { warnings, ..Audit::default() })
    }
}
