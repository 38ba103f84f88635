//! Warming up, sizing batches and deciding when to stop. Nothing here knows a device.

mod blocks;
mod interval;
mod paired;
mod race;
mod schedule;
mod sign_test;
mod single;
mod tail;

use std::time::{Duration, Instant};

pub use paired::{Pairing, Ranking, compare, rank};
pub use race::{Race, race};
pub use single::{check, measure};

use crate::arm::{Arm, Audit, Checked};
use crate::check::Probe;
use crate::device::{Cache, Clock, GpuPeak};
use crate::measurement::median;
use crate::record::Check;
use crate::{Error, Measurement, Result};

/// The time since some fixed moment. Budgets are spent against it, and tests script it.
pub type Wall<'a> = &'a dyn Fn() -> Duration;

pub fn real_time() -> impl Fn() -> Duration {
    let start = Instant::now();
    move || start.elapsed()
}

/// No sample is shorter than this many steps of its clock, if batching can help it.
const FEWEST_STEPS: f64 = 100.0;
/// A loop that the compiler removed takes no time however long it is.
const LARGEST_BATCH: u64 = 1 << 30;
/// Times that fall by this factor are still settling. Noise alone rarely moves a median so far.
const TREND: f64 = 1.15;

/// Everything learnt of one arm. With an `error` it has no samples.
#[derive(Debug)]
pub struct Outcome {
    pub check: Option<Check>,
    pub samples_ns: Vec<f64>,
    pub calls: u64,
    pub dropped: usize,
    pub clock: Clock,
    pub gpu_peak: Option<GpuPeak>,
    pub audit: Audit,
    pub error: Option<Error>,
}

impl Outcome {
    pub fn into_measurement(self) -> Result<Measurement> {
        self.error.map_or(Ok(()), Err)?;
        let measurement = Measurement::new(self.samples_ns)
            .ok_or_else(|| Error::failed("no sample was taken"))?;
        Ok(measurement.with_warnings(self.audit.warnings))
    }
}

/// Marks that an arm has failed. The error itself is in its outcome.
struct Stopped;

/// One arm, and what has been learnt of it so far.
struct Sampler<'a> {
    arm: &'a mut dyn Arm,
    wall: Wall<'a>,
    outcome: Outcome,
    /// Those of the last sample, which count only if it is kept.
    readings: Option<GpuPeak>,
}

impl<'a> Sampler<'a> {
    fn new(arm: &'a mut dyn Arm, wall: Wall<'a>) -> Self {
        let clock = arm.traits().clock;
        let outcome = Outcome {
            check: None,
            samples_ns: Vec::new(),
            calls: 1,
            dropped: 0,
            clock,
            gpu_peak: None,
            audit: Audit::default(),
            error: None,
        };
        Self { arm, wall, outcome, readings: None }
    }

    fn attempt<T>(&mut self, action: impl FnOnce(&mut dyn Arm) -> Result<T>) -> Result<T, Stopped> {
        if self.outcome.error.is_some() {
            return Err(Stopped);
        }
        action(self.arm).map_err(|error| {
            self.outcome.error = Some(error);
            Stopped
        })
    }

    fn verify(&mut self, probe: Probe) -> Result<(), Stopped> {
        let probes = probe.expand(self.arm.traits().family_rounds);
        probes.into_iter().try_for_each(|probe| self.verify_one(probe))
    }

    fn verify_one(&mut self, probe: Probe) -> Result<(), Stopped> {
        let Some(Checked { check, verdict }) = self.attempt(|arm| arm.check(probe))? else {
            return Ok(());
        };
        match &mut self.outcome.check {
            Some(earlier) => earlier.merge(&check, probe.is_harsh()),
            first => *first = Some(check),
        }
        self.attempt(|_| verdict)
    }

    /// Runs until the arm is steady, and returns the time of one call. A `count` of calls stands in
    /// for the budget.
    fn warm_up(&mut self, budget: Duration, count: Option<usize>) -> Result<f64, Stopped> {
        const MOST_EXTENSIONS: u32 = 8;
        let budget =
            if count.is_some() { Duration::ZERO } else { budget.max(self.arm.traits().ramp) };
        let (mut deadline, mut extensions) = ((self.wall)() + budget, 0);
        let (mut times, mut calls, mut made, mut unusable) = (Vec::new(), 1, 0, 0);
        loop {
            let total = self.attempt(|arm| arm.sample(calls, false))?;
            let traits = self.arm.traits();
            let is_first = made == 0;
            made += calls;
            let is_short = total.is_none_or(|total| total < FEWEST_STEPS * traits.step_ns);
            let larger = (2 * calls).min(traits.max_calls).min(LARGEST_BATCH);
            if is_short && larger > calls {
                calls = larger;
                continue;
            }
            let Some(total) = total else {
                unusable += 1;
                self.give_up_after(unusable, times.len())?;
                continue;
            };
            times.push(total / calls as f64);
            if is_first && count.is_none() {
                // A first call that compiles must not use up the warm-up of those after it.
                deadline = (self.wall)() + budget;
                continue;
            }
            if (self.wall)() < deadline || made < count.unwrap_or(0) as u64 {
                continue;
            }
            let recent = &times[times.len() / 2..];
            if count.is_some() || extensions == MOST_EXTENSIONS || trend(recent) < TREND {
                return Ok(median(recent));
            }
            (deadline, extensions) = ((self.wall)() + budget, extensions + 1);
        }
    }

    fn give_up_after(&mut self, unusable: usize, usable: usize) -> Result<(), Stopped> {
        self.attempt(|_| match unusable > 20 + usable {
            true => Err(Error::failed(format!(
                "{unusable} readings of the clock were zero or ran backwards"
            ))
            .with_help("measure by the host's clock, with the dispatch timing mode")),
            false => Ok(()),
        })
    }

    /// Sets the batch to about `calls`, as far as the arm allows.
    fn set_batch(&mut self, calls: f64) -> Result<(), Stopped> {
        let calls =
            (calls.ceil() as u64).clamp(1, self.arm.traits().max_calls.clamp(1, LARGEST_BATCH));
        self.outcome.calls = self.attempt(|arm| arm.usable_batch(calls))?;
        Ok(())
    }

    /// Lets the arm's threads fall asleep, and returns how long that took.
    fn rest(&mut self) -> Result<Duration, Stopped> {
        let start = (self.wall)();
        self.attempt(|arm| arm.rest())?;
        Ok((self.wall)() - start)
    }

    /// Runs untimed for about as long as the cores have just been without work. After a wait for a
    /// spinning pool, threaded kernels have been seen at half speed for a millisecond.
    fn warm_after(&mut self, pause: Duration) -> Result<(), Stopped> {
        const HARMLESS: Duration = Duration::from_micros(500);
        const LONGEST: Duration = Duration::from_millis(2);
        let is_needed = pause > HARMLESS && self.arm.traits().cache == Cache::Warm;
        let Some(call_ns) = self.outcome.samples_ns.last().filter(|_| is_needed) else {
            return Ok(());
        };
        // The sample that follows starts with an untimed call of its own.
        let left = pause.min(LONGEST).saturating_sub(Duration::from_nanos(*call_ns as u64));
        let (end, calls) = ((self.wall)() + left, self.outcome.calls);
        while (self.wall)() < end {
            self.attempt(|arm| arm.sample(calls, true))?;
        }
        Ok(())
    }

    /// Brings the device back to its working clocks, if it has idled through a check for long enough to
    /// leave them. A short rest needs no more than its own length.
    fn ramp_after(&mut self, idle: Duration) -> Result<(), Stopped> {
        const HARMLESS: Duration = Duration::from_millis(20);
        let ramp = if idle > HARMLESS { idle.min(self.arm.traits().ramp) } else { Duration::ZERO };
        let (end, calls) = ((self.wall)() + ramp, self.outcome.calls);
        while !ramp.is_zero() && (self.wall)() < end {
            self.attempt(|arm| arm.sample(calls, false))?;
        }
        Ok(())
    }

    /// The time per call of one batch. An unusable reading is counted, and gives `None`.
    fn take(&mut self, after_switch: bool) -> Result<Option<f64>, Stopped> {
        let calls = self.outcome.calls;
        // What the sensors saw of a check, a warm-up or the other arm is not this sample's.
        self.arm.take_readings();
        let total = self.attempt(|arm| arm.sample(calls, after_switch))?;
        self.readings = self.arm.take_readings();
        if total.is_none() {
            self.outcome.dropped += 1;
            self.give_up_after(self.outcome.dropped, self.outcome.samples_ns.len())?;
        }
        Ok(total.map(|total| total / calls as f64))
    }

    /// Records the sample that was last taken.
    fn keep(&mut self, call_ns: f64) {
        if let Some(readings) = self.readings.take() {
            let peak = self.outcome.gpu_peak.get_or_insert_default();
            peak.merge(&readings);
            if !readings.throttle_reasons.is_empty() {
                peak.throttled_samples.push(self.outcome.samples_ns.len());
            }
        }
        self.outcome.samples_ns.push(call_ns);
    }

    fn forget_samples(&mut self) {
        self.outcome.samples_ns.clear();
        self.outcome.gpu_peak = None;
    }

    fn audit(&mut self) -> Result<(), Stopped> {
        let median_ns = median(&self.outcome.samples_ns);
        self.outcome.audit = self.attempt(|arm| arm.audit(median_ns))?;
        let Outcome { gpu_peak, samples_ns, audit, .. } = &mut self.outcome;
        audit
            .warnings
            .extend(gpu_peak.as_ref().and_then(|peak| peak.throttle_warning(samples_ns.len())));
        let steps = median_ns * self.outcome.calls as f64 / self.arm.traits().step_ns;
        if steps < FEWEST_STEPS / 4.0 {
            self.warn(format!("each sample lasted only {steps:.0} steps of the clock, so the time is coarse; use a larger size, or --cache warm"));
        }
        if self.outcome.dropped > 0 {
            self.warn(format!(
                "{} readings of the clock were zero or ran backwards, and were dropped",
                self.outcome.dropped
            ));
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        self.outcome.audit.warnings.push(warning);
    }

    fn finish(mut self, ending: &Result<(), Stopped>) -> Outcome {
        self.outcome.clock = self.arm.traits().clock;
        if ending.is_err() {
            self.forget_samples();
        }
        self.outcome
    }
}

/// The median of the first third over that of the last: above 1 when times are falling.
fn trend(times: &[f64]) -> f64 {
    let third = times.len() / 3;
    if third < 3 { 1.0 } else { median(&times[..third]) / median(&times[times.len() - third..]) }
}

/// The factor by which `values` fell, if they fell all the way through. A slow ramp moves the times
/// less than noise does, but noise is very unlikely to move eight stretches of them in order.
fn steady_fall(values: &[f64]) -> Option<f64> {
    const STRETCHES: usize = 8;
    const LEAST_FALL: f64 = 1.01;
    let length = values.len() / STRETCHES;
    (length >= 2).then_some(())?;
    let medians: Vec<f64> = values.chunks_exact(length).take(STRETCHES).map(median).collect();
    let fall = medians[0] / medians[STRETCHES - 1];
    (fall > LEAST_FALL && medians.windows(2).all(|two| two[1] < two[0])).then_some(fall)
}
