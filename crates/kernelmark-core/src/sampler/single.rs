//! Measuring one arm.

use super::{FEWEST_STEPS, Outcome, Sampler, Stopped, TREND, Wall, real_time, trend};
use crate::BenchOptions;
use crate::arm::Arm;
use crate::check::Probe;

/// Samples come in blocks, with a check on new contents after each.
const BLOCKS: usize = 2;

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
        if !is_fixed && trend(&self.outcome.samples_ns) > TREND {
            // What was taken so far turns out to have been warm-up.
            self.forget_samples();
            self.take_blocks(options, BLOCKS)?;
        }
        self.audit()?;
        let trend = trend(&self.outcome.samples_ns);
        if trend.max(trend.recip()) > TREND {
            let percent = 100.0 * (TREND - 1.0);
            self.warn(format!("times drifted by over {percent:.0}% during the run; warm up for longer, or use a quieter machine"));
        }
        Ok(())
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
            let damage = self.attempt(|arm| arm.inspect())?;
            self.verify(Probe::Fresh((first_round + block) as u64))?;
            self.attempt(|_| {
                damage.map_or(Ok(()), |damage| Err(damage.at("during the timed calls")))
            })?;
        }
        Ok(())
    }
}
