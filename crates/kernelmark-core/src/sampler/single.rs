//! Measuring one arm.

use std::time::Duration;

use super::{FEWEST_STEPS, Outcome, Sampler, Stopped, TREND, Wall, real_time, steady_fall, trend};
use crate::BenchOptions;
use crate::arm::Arm;
use crate::check::Probe;
use crate::measurement::median;

/// Samples come in blocks, with a check on new contents after each.
const BLOCKS: usize = 2;
/// The longest that a kernel which keeps getting faster is waited for.
const LONGEST_RAMP: Duration = Duration::from_secs(3);

/// Checks an arm on these probes, and takes no samples.
pub fn check(arm: &mut dyn Arm, probes: impl IntoIterator<Item = Probe>) -> Outcome {
    let wall = real_time();
    let mut sampler = Sampler::new(arm, &wall);
    let ending = probes.into_iter().try_for_each(|probe| sampler.verify(probe));
    sampler.finish(&ending)
}

/// Checks an arm, warms it up, and samples it.
pub fn measure(arm: &mut dyn Arm, options: &BenchOptions, wall: Wall) -> Outcome {
    let mut sampler = Sampler::new(arm, wall);
    let ending = sampler.measure(options);
    sampler.finish(&ending)
}

impl Sampler<'_> {
    fn measure(&mut self, options: &BenchOptions) -> Result<(), Stopped> {
        self.attempt(|_| options.validate())?;
        Probe::INITIAL.into_iter().try_for_each(|probe| self.verify(probe))?;
        let call_ns = self.warm_up(options.warmup, options.warmup_runs)?;
        // Under a budget, batches grow so that the most samples allowed still span all of it.
        let is_fixed = options.min_reps == options.max_reps;
        let share_ns =
            if is_fixed { 0.0 } else { options.rep.as_nanos() as f64 / options.max_reps as f64 };
        let fewest = FEWEST_STEPS * self.arm.traits().step_ns / call_ns;
        self.set_batch(fewest.max((share_ns / call_ns).floor()))?;
        self.take_blocks(options, 0)?;
        let is_ramping = !is_fixed && self.wait_out_a_ramp(options)?;
        self.audit()?;
        let trend = trend(&self.outcome.samples_ns);
        if is_ramping || (is_fixed && steady_fall(&self.outcome.samples_ns).is_some()) {
            self.warn("times drifted down steadily to the end of the run, as under a slow clock ramp; raise --warmup".to_owned());
        } else if trend.max(trend.recip()) > TREND {
            let percent = 100.0 * (TREND - 1.0);
            self.warn(format!("times drifted by over {percent:.0}% during the run; warm up for longer, or use a quieter machine"));
        }
        Ok(())
    }

    /// Takes the samples again for as long as they turn out to have been warm-up. Returns whether
    /// the times were still falling when it gave up.
    fn wait_out_a_ramp(&mut self, options: &BenchOptions) -> Result<bool, Stopped> {
        let deadline = (self.wall)() + LONGEST_RAMP.max(options.rep);
        let (mut earlier_ns, mut retakes) = (None, 0);
        loop {
            let samples = &self.outcome.samples_ns;
            let median_ns = median(samples);
            // Once a ramp has been seen, a fall since the last samples is enough to show that it lasts.
            let is_ramping = steady_fall(samples).is_some()
                || earlier_ns.is_some_and(|earlier_ns: f64| earlier_ns > 1.01 * median_ns);
            let is_settling = is_ramping || (retakes == 0 && trend(samples) > TREND);
            if !is_settling || (retakes > 0 && (self.wall)() >= deadline) {
                return Ok(is_ramping);
            }
            (earlier_ns, retakes) = (is_ramping.then_some(median_ns), retakes + 1);
            self.forget_samples();
            self.take_blocks(options, retakes * BLOCKS)?;
        }
    }

    fn take_blocks(&mut self, options: &BenchOptions, first_round: usize) -> Result<(), Stopped> {
        let is_checked = self.outcome.check.is_some();
        for block in 1..=BLOCKS {
            let [fewest, most] =
                [options.min_reps, options.max_reps].map(|reps| (reps * block).div_ceil(BLOCKS));
            let deadline = (self.wall)() + options.rep / BLOCKS as u32;
            // A check disturbs the caches as another kernel would.
            let mut after_check = is_checked;
            while self.outcome.samples_ns.len()
                < if (self.wall)() < deadline { most } else { fewest }
            {
                if let Some(sample) = self.take(std::mem::take(&mut after_check))? {
                    self.keep(sample);
                }
            }
            let idle_since = (self.wall)();
            let damage = self.attempt(|arm| arm.inspect())?;
            self.verify(Probe::Fresh((first_round + block) as u64))?;
            self.attempt(|_| {
                damage.map_or(Ok(()), |damage| Err(damage.at("during the timed calls")))
            })?;
            self.ramp_after((self.wall)() - idle_since)?;
        }
        Ok(())
    }
}
