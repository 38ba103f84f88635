//! Kernels that live in another runtime, such as Python, together with their tensors and their
//! reference. The runtime makes the calls and evaluates the reference. The clock, the cache state and
//! the audit stay here, out of the kernel's reach.

use std::time::{Duration, Instant};

use kernelmark_core::arm::{Arm, Audit, Checked, Traits};
use kernelmark_core::check::Probe;
use kernelmark_core::clock::HostTimer;
use kernelmark_core::device::{Cache, Clock, Device, GpuPeak, Timer, Timing, Workload};
use kernelmark_core::units::time;
use kernelmark_core::{BenchOptions, DType, Error, ErrorKind, Measurement, Result};

use crate::platform::FloatModes;

/// One call may be several launches, and a held stream has room for only about a thousand.
const MOST_CALLS_ON_A_STREAM: u64 = 32;
/// Refilling the caches is a small part of a call this long.
const WARMS_ITSELF: Duration = Duration::from_millis(4);

/// What the inputs hold for the calls that follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// Those that every sample is taken on.
    Timed,
    /// Values that the kernel has never seen, by number.
    New(u64),
    /// The same values again, written in a way that the kernel cannot notice.
    Again(u64),
}

/// The least work that one call must do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub flops: u64,
    pub bytes: u64,
    pub written: u64,
    pub dtype: DType,
}

pub trait Hosted {
    /// How many rounds of input families it has, or `None` if there is nothing to check.
    fn family_rounds(&self) -> Option<u32>;

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>>;

    /// Finds what the timed calls did to the inputs.
    fn inspect(&mut self) -> Result<Option<Error>>;

    /// Returns whether it has disturbed the caches.
    fn stage(&mut self, contents: Contents) -> Result<bool>;

    /// Makes the calls and nothing else. It keeps the last result.
    fn call(&mut self, calls: u64) -> Result<()>;

    /// Lets go of the last result, after checking it now and then.
    fn collect(&mut self) -> Result<()>;

    /// The largest batch, up to `calls`, that leaves the data fit to be timed.
    fn usable_batch(&mut self, calls: u64) -> Result<u64>;

    /// Makes the allocator hand out other addresses.
    fn relocate(&mut self) -> Result<()>;

    /// Fails if the runtime can see that work is skipped. Otherwise it gives its warnings.
    fn audit(&mut self) -> Result<Vec<String>>;
}

pub struct HostedArm<'a, H> {
    hosted: H,
    device: &'a dyn Device,
    /// It is made at the first sample, since a check needs none.
    timer: Option<Box<dyn Timer + 'a>>,
    options: &'a BenchOptions,
    cost: Cost,
    modes: FloatModes,
    last_call: Duration,
    warnings: Vec<String>,
}

impl<'a, H: Hosted> HostedArm<'a, H> {
    pub fn new(hosted: H, device: &'a dyn Device, options: &'a BenchOptions, cost: Cost) -> Self {
        let (timer, modes, last_call, warnings) = Default::default();
        Self { hosted, device, timer, options, cost, modes, last_call, warnings }
    }

    fn cache(&self) -> Cache {
        self.options.cache.unwrap_or(self.device.info().default_cache)
    }

    fn call(&mut self, calls: u64) -> Result<()> {
        self.modes.around(|| self.hosted.call(calls))
    }

    fn choose_timer(&mut self) -> Result<Box<dyn Timer + 'a>> {
        const ESCAPES: &str =
            "work goes on after its stream is done, on a side stream that it does not wait for";
        let device = self.device;
        if device.misses_work_of(&mut || self.call(1))? {
            if self.hosted.family_rounds().is_some() {
                return Err(Error::new(ErrorKind::Suspect, ESCAPES)
                    .with_help("make the current stream wait for the others before returning"));
            }
            self.warnings.push(format!("{ESCAPES}, so these times are by the host's clock"));
        } else if self.options.timing.unwrap_or(Timing::Kernel) == Timing::Kernel {
            return Ok(device.timer());
        }
        Ok(Box::new(HostTimer::new(|| device.synchronize())))
    }

    fn time(&mut self, calls: u64) -> Result<Option<f64>> {
        let mut timer = self.timer.take().map_or_else(|| self.choose_timer(), Ok)?;
        let caveat = if self.cache() == Cache::Cold { self.device.evict_caches()? } else { None };
        self.warnings.extend(caveat.filter(|caveat| !self.warnings.contains(caveat)));
        let start = Instant::now();
        let reading = timer.time(&mut || self.call(calls));
        (self.timer, self.last_call) = (Some(timer), start.elapsed().div_f64(calls.max(1) as f64));
        let reading = reading?;
        self.hosted.collect().map(|()| reading)
    }

    /// Catches a kernel that remembers its answer, and so is timed doing nothing.
    fn ensure_no_replay(&mut self) -> Result<()> {
        const TRIALS: u64 = 8;
        const SLOWER_WHEN_NEW: f64 = 2.0;
        let noise_ns = 20.0 * self.traits().step_ns;
        let (mut new_ns, mut repeats, mut repeat_ns) = (f64::INFINITY, Vec::new(), 0.0);
        for trial in 0..TRIALS {
            let mut one_call = |contents| self.hosted.stage(contents).and_then(|_| self.time(1));
            let readings = one_call(Contents::New(trial))?.zip(one_call(Contents::Again(trial))?);
            let Some((on_new, on_repeat)) = readings else { return Ok(()) };
            new_ns = new_ns.min(on_new);
            repeats.push(on_repeat);
            repeat_ns = Measurement::new(repeats.clone()).map_or(0.0, |it| it.median_ns());
            if new_ns < SLOWER_WHEN_NEW * repeat_ns + noise_ns {
                return Ok(());
            }
        }
        let (new, repeat) = (time(new_ns), time(repeat_ns));
        let message = format!("a call on new contents takes {new}, but a repeat only {repeat}");
        Err(Error::new(ErrorKind::Suspect, message).with_help(
            "compute the result on every call; a remembered one is not the kernel's time",
        ))
    }
}

impl<H: Hosted> Arm for HostedArm<'_, H> {
    fn traits(&self) -> Traits {
        let host = HostTimer::new(|| Ok(()));
        let timer = self.timer.as_deref().unwrap_or(&host);
        Traits {
            clock: timer.clock(),
            step_ns: timer.step_ns(),
            cache: self.cache(),
            max_calls: match (self.cache(), timer.clock()) {
                // There is one copy of the data, so only the first call of a batch would be cold.
                (Cache::Cold, _) => 1,
                (_, Clock::Device) => MOST_CALLS_ON_A_STREAM,
                _ => u64::MAX,
            },
            ramp: self.device.info().ramp,
            is_renewable: false,
            family_rounds: self.hosted.family_rounds().unwrap_or(0),
        }
    }

    fn check(&mut self, probe: Probe) -> Result<Option<Checked>> {
        self.modes.around(|| self.hosted.check(probe))
    }

    fn inspect(&mut self) -> Result<Option<Error>> {
        self.hosted.inspect()
    }

    fn sample(&mut self, calls: u64, after_switch: bool) -> Result<Option<f64>> {
        let is_disturbed = self.hosted.stage(Contents::Timed)? || after_switch;
        if is_disturbed && self.cache() == Cache::Warm && self.last_call < WARMS_ITSELF {
            self.call(1)?;
            self.hosted.stage(Contents::Timed)?;
        }
        self.time(calls)
    }

    fn take_readings(&mut self) -> Option<GpuPeak> {
        self.device.take_peak_readings()
    }

    fn usable_batch(&mut self, calls: u64) -> Result<u64> {
        self.hosted.usable_batch(calls)
    }

    fn can_relocate(&self) -> bool {
        self.device.info().shares_host_memory
    }

    fn relocate(&mut self, _call_ns: f64) -> Result<()> {
        self.hosted.relocate()
    }

    fn audit(&mut self, _median_ns: f64) -> Result<Audit> {
        if self.hosted.family_rounds().is_some() {
            self.ensure_no_replay()?;
        }
        let mut warnings = std::mem::take(&mut self.warnings);
        warnings.extend(self.hosted.audit()?.into_iter().chain(self.modes.caveat()));
        warnings.extend(self.timer.iter_mut().flat_map(|timer| timer.take_warnings()));
        let Cost { bytes, written, dtype, .. } = self.cost;
        let mut work = Workload::new(self.options.threads, bytes, self.cache());
        (work.written, work.dtype) = (written, dtype);
        let ceiling = (bytes > 0).then(|| self.device.ceiling(&work).ok().flatten()).flatten();
        Ok(Audit { ceiling, warnings })
    }
}
