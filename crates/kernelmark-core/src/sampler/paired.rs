//! Comparing two arms: pairs in random order, until the sign test has an answer.

use std::time::Duration;

use super::sign_test::{chance_of_split, fewest_values, median_interval};
use super::{FEWEST_STEPS, Outcome, Sampler, Stopped, Wall};
use crate::arm::Arm;
use crate::check::Probe;
use crate::measurement::{mean, median};
use crate::random::Random;
use crate::record::{Finding, Gate, Verdict};
use crate::{CompareOptions, Error, ErrorKind};

/// The chance that any of a comparison's intervals misses the truth.
const ERROR_RATE: f64 = 0.01;
const FIRST_LOOK: usize = 64;
const FIRST_LOOK_WHEN_SLOW: usize = 16;
const LAST_LOOK: usize = 4096;
const LAST_LOOK_FOR_WIDTH: usize = 1 << 20;
/// The interval is widened by one step of the clock, which at this length is 0.1%.
const WANTED_STEPS: f64 = 1000.0;

pub struct Pairing {
    pub outcomes: [Outcome; 2],
    pub finding: Finding,
}

/// Compares B with A. `order_seed` drives the coin.
pub fn compare<'a>(
    arms: [&'a mut dyn Arm; 2],
    options: &'a CompareOptions,
    order_seed: u64,
    wall: Wall<'a>,
) -> Pairing {
    let mut contest = Contest {
        sides: arms.map(|arm| Sampler::new(arm, wall)),
        options,
        wall,
        coin: Random::new(order_seed, &[]),
        last: None,
        rounds: 0,
        observations: Vec::new(),
        finding: Finding::default(),
    };
    let ending = contest.run();
    let finding = if ending.is_ok() { contest.finding } else { Finding::default() };
    Pairing { outcomes: contest.sides.map(|side| side.finish(&ending)), finding }
}

struct Contest<'a> {
    sides: [Sampler<'a>; 2],
    options: &'a CompareOptions,
    wall: Wall<'a>,
    coin: Random,
    /// The side whose data and threads are warm.
    last: Option<usize>,
    rounds: u64,
    /// Logarithms of A's time over B's, each independent of the others.
    observations: Vec<f64>,
    finding: Finding,
}

impl Contest<'_> {
    fn run(&mut self) -> Result<(), Stopped> {
        let options = self.options;
        self.sides[0].attempt(|_| options.validate())?;
        // Each arm gets its whole check even if the other fails, so that both statuses are true.
        let checks = Probe::INITIAL.map(|probe| self.verify(probe));
        if checks.iter().any(Result::is_err) {
            return self.verify_afresh();
        }
        let pair_ns = self.size_batches()?;
        let is_renewable = self.sides.iter().any(|side| side.arm.traits().is_renewable);
        // With the untimed calls a pair takes about twice its time, and several looks should fit.
        let is_slow =
            is_renewable || 8.0 * pair_ns * FIRST_LOOK as f64 > options.time.as_nanos() as f64;
        let first =
            options.pairs.unwrap_or(if is_slow { FIRST_LOOK_WHEN_SLOW } else { FIRST_LOOK });
        let last = options.pairs.unwrap_or(if options.width.is_some() {
            LAST_LOOK_FOR_WIDTH
        } else {
            LAST_LOOK
        });
        let alpha =
            ERROR_RATE / f64::from((last / first).ilog2() + 1) / options.family.max(1) as f64;
        let (start, first) = ((self.wall)(), first.max(fewest_values(alpha)));
        let mut look = first;
        loop {
            let is_late = |contest: &Self| {
                contest.observations.len() >= first && (contest.wall)() - start >= options.time
            };
            while self.observations.len() < look && !is_late(self) {
                let observation =
                    if is_renewable { self.observe_new_processes(pair_ns)? } else { self.pair()? };
                self.observations.push(observation);
            }
            if !is_renewable {
                self.verify_afresh()?;
            }
            self.look(alpha, (self.wall)() - start);
            if self.is_settled() || is_late(self) || look >= last {
                break;
            }
            look = (2 * look).min(last);
        }
        self.both(|side| side.audit())?;
        self.finding.warnings.extend(tail_warning(
            self.sides.each_ref().map(|side| &side.outcome.samples_ns[..]),
            self.options.margin,
        ));
        Ok(())
    }

    /// Makes `side` the one that is running. If it was not already, returns how long the switch took.
    fn switch_to(&mut self, side: usize) -> Result<Option<Duration>, Stopped> {
        match self.last.replace(side) {
            None => Ok(Some(Duration::ZERO)),
            Some(other) if other != side => self.sides[other].rest().map(Some),
            Some(_) => Ok(None),
        }
    }

    /// Applies `action` to B even if it fails on A.
    fn both<T>(
        &mut self,
        mut action: impl FnMut(&mut Sampler<'_>) -> Result<T, Stopped>,
    ) -> Result<[T; 2], Stopped> {
        let [a, b] = [0, 1].map(|side| {
            // A side that cannot rest has failed, which its own result says.
            _ = self.switch_to(side);
            action(&mut self.sides[side])
        });
        Ok([a?, b?])
    }

    fn verify(&mut self, probe: Probe) -> Result<(), Stopped> {
        self.both(|side| side.verify(probe))?;
        self.sides[1].rest()?;
        self.last = None;
        Ok(())
    }

    fn verify_afresh(&mut self) -> Result<(), Stopped> {
        self.rounds += 1;
        let damage =
            self.sides.each_mut().map(|side| side.attempt(|arm| arm.inspect()).ok().flatten());
        // The arm that did the damage will most likely do it again here, and be named.
        self.verify(Probe::Fresh(self.rounds))?;
        let Some(damage) = damage.into_iter().flatten().next() else { return Ok(()) };
        let message =
            format!("during the timed calls of this kernel or the other: {}", damage.message());
        let doubt =
            Error::new(ErrorKind::Suspect, message).with_help("run each alone to see which");
        self.both(|side| side.attempt(|_| Err::<(), _>(doubt.clone()))).map(drop)
    }

    /// Warms both arms up and sets their batches. Returns the timed length of a pair.
    fn size_batches(&mut self) -> Result<f64, Stopped> {
        let (warmup, budget_ns) = (self.options.warmup, self.options.time.as_nanos() as f64);
        let call_ns = self.both(|side| side.warm_up(warmup, None))?;
        let step_ns = self.step_ns();
        let sample_ns = (WANTED_STEPS * step_ns)
            .min(budget_ns / (8 * FIRST_LOOK) as f64)
            .max(FEWEST_STEPS * step_ns);
        // Like arms get the same batch, so that the cost of reading the clock cancels.
        let (quicker, slower) = (call_ns[0].min(call_ns[1]), call_ns[0].max(call_ns[1]));
        let is_alike = slower < 2.0 * quicker;
        for (side, call_ns) in self.sides.iter_mut().zip(call_ns) {
            side.set_batch(sample_ns / if is_alike { quicker } else { call_ns })?;
        }
        if is_alike {
            let calls = self.sides[0].outcome.calls.min(self.sides[1].outcome.calls);
            self.sides.iter_mut().for_each(|side| side.outcome.calls = calls);
        }
        Ok(self
            .sides
            .iter()
            .zip(call_ns)
            .map(|(side, call_ns)| side.outcome.calls as f64 * call_ns)
            .sum())
    }

    fn step_ns(&self) -> f64 {
        self.sides.iter().map(|side| side.arm.traits().step_ns).fold(0.0, f64::max)
    }

    /// One sample of each arm, as the logarithm of A's over B's.
    fn pair(&mut self) -> Result<f64, Stopped> {
        loop {
            let first = usize::from(!self.options.alternate && self.coin.coin());
            let mut times = [None; 2];
            // One call site for both: code placement must not favour an arm.
            for side in [first, 1 - first] {
                let pause = self.switch_to(side)?;
                self.sides[side].warm_after(pause.unwrap_or_default())?;
                times[side] = self.sides[side].take(pause.is_some())?;
            }
            if let [Some(a), Some(b)] = times {
                self.sides[0].keep(a);
                self.sides[1].keep(b);
                // A coarse clock may read zero, which has no logarithm.
                return Ok((a.max(1e-9) / b.max(1e-9)).ln());
            }
        }
    }

    /// The pairs from two processes share their luck with addresses, so together they count as one
    /// observation, and the next comes from two new processes.
    fn observe_new_processes(&mut self, pair_ns: f64) -> Result<f64, Stopped> {
        const BLOCK_NS: f64 = 3e6;
        if !self.observations.is_empty() {
            let first = usize::from(self.coin.coin());
            for side in [first, 1 - first] {
                self.sides[side].attempt(|arm| arm.renew())?;
            }
            self.both(|side| side.take(true))?;
        }
        let pairs = ((BLOCK_NS / pair_ns) as usize).clamp(1, 32);
        let block: Vec<f64> = (0..pairs).map(|_| self.pair()).collect::<Result<_, _>>()?;
        self.verify_afresh()?;
        Ok(median(&block))
    }

    fn look(&mut self, alpha: f64, elapsed: Duration) {
        let sample_ns =
            |side: &Sampler| median(&side.outcome.samples_ns) * side.outcome.calls as f64;
        let step = (self.step_ns()
            / self.sides.iter().map(sample_ns).fold(f64::INFINITY, f64::min).max(1.0))
        .ln_1p();
        let [low, high] = median_interval(&self.observations, alpha);
        let interval = [(low - step).exp(), (high + step).exp()];
        self.finding = Finding {
            verdict: Verdict::of(interval, self.options.margin),
            speedup: Some(median(&self.observations).exp()),
            interval: Some(interval),
            gate: self.options.fail_slower.map(|limit| Gate::of(interval, limit)),
            pairs: self.sides[0].outcome.samples_ns.len(),
            elapsed_ns: elapsed.as_nanos() as u64,
            warnings: Vec::new(),
        };
    }

    fn is_settled(&self) -> bool {
        let Finding { verdict, interval, gate, .. } = self.finding;
        let is_narrow = self
            .options
            .width
            .zip(interval)
            .is_none_or(|(width, [low, high])| high / low - 1.0 <= width);
        verdict != Verdict::Inconclusive && gate != Some(Gate::Undecided) && is_narrow
    }
}

/// The verdict is about the median call. This speaks up when one arm has far more slow calls than
/// chance would give it, and they are enough to move the mean.
fn tail_warning(samples: [&[f64]; 2], margin: f64) -> Option<String> {
    const SLOW: f64 = 1.5;
    let medians = samples.map(median);
    let [slow_a, slow_b] = [0, 1]
        .map(|side| samples[side].iter().filter(|time| **time > SLOW * medians[side]).count());
    let (by_mean, by_median) = (mean(samples[0]) / mean(samples[1]), medians[0] / medians[1]);
    let disagrees = (by_mean / by_median).ln().abs() > margin.max(0.02)
        && chance_of_split(slow_a, slow_b) < ERROR_RATE;
    let (arm, slow) = if slow_a > slow_b { ("A", slow_a) } else { ("B", slow_b) };
    disagrees.then(|| {
        let share = 100.0 * slow as f64 / samples[0].len() as f64;
        format!("by the mean the speed-up is {by_mean:.2}×, since {share:.0}% of {arm}'s samples are over {SLOW} times its median; look at the samples if the tail matters")
    })
}
