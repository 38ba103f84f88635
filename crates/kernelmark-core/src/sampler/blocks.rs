//! Deciding what one block of a comparison holds: its batches, its pairs, and what is drawn anew for it.

use std::time::Duration;

use super::schedule::FIRST_LOOK;
use super::{FEWEST_STEPS, Sampler, Stopped};
use crate::CompareOptions;
use crate::device::{Cache, Clock};

/// The interval is widened by one step of the clock, which at this length of sample is 0.1%.
const WANTED_STEPS: f64 = 1000.0;
/// Evicting the caches takes milliseconds, so a sample with an eviction to itself may as well be this long.
const COLD_SAMPLE_NS: f64 = 2e6;
/// The samples that share one eviction take up to this long, which is a little more than it does.
const COLD_BLOCK_NS: f64 = 4e7;
const MOST_SAMPLES_PER_TURN: usize = 15;

/// What makes one block independent of the last.
#[derive(Clone, Copy, PartialEq)]
pub enum Redraw {
    /// Only the random order. The arms cannot be moved.
    Order,
    Addresses,
    Processes,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub redraw: Redraw,
    /// In a round, each side has one turn.
    pub rounds: usize,
    pub samples_per_turn: usize,
    /// Whether a turn's time is the mean of its samples, to see past the clock's tick. Otherwise it is
    /// their median.
    pub averages_ticks: bool,
    /// Whether the caches are evicted once for the block, and not for each sample.
    pub shares_eviction: bool,
    /// The timed part of a round, at one sample a turn.
    round_ns: f64,
    pub slowest_call_ns: f64,
}

impl Block {
    /// Sets the sides' batches. A call of each takes `call_ns`, and a switch away from each takes
    /// `switch_ns` in all.
    pub fn plan(
        sides: &mut [Sampler],
        options: &CompareOptions,
        call_ns: &[f64],
        switch_ns: f64,
    ) -> Result<Self, Stopped> {
        let redraw = if sides.iter().any(|side| side.arm.traits().is_renewable) {
            Redraw::Processes
        } else if sides.iter().any(|side| side.arm.can_relocate()) {
            Redraw::Addresses
        } else {
            Redraw::Order
        };
        let mut block = Self {
            redraw,
            rounds: 1,
            samples_per_turn: 1,
            averages_ticks: false,
            shares_eviction: false,
            round_ns: size_batches(sides, options, call_ns, 0.0)?,
            slowest_call_ns: call_ns.iter().copied().fold(0.0, f64::max),
        };
        let fitting = |time_ns: f64, most| ((time_ns / block.round_ns) as usize).clamp(1, most);
        let is_counted = options.pairs.is_some();
        if sides.iter().all(|side| side.arm.traits().cache == Cache::Warm) {
            block.rounds = match redraw {
                Redraw::Processes => fitting(3e6, 32),
                Redraw::Addresses if !is_counted => fitting(1.5e6, 6),
                _ => 1,
            };
            // Waiting for an arm's threads to sleep can take far longer than a sample.
            if switch_ns > 5e5 && !is_counted {
                block.samples_per_turn = fitting(switch_ns, MOST_SAMPLES_PER_TURN);
            }
        } else if let rounds @ 1.. = rounds_per_eviction(sides)? {
            block.rounds = if is_counted { 1 } else { fitting(COLD_BLOCK_NS, rounds) };
            block.shares_eviction = true;
        } else {
            block.round_ns = size_batches(sides, options, call_ns, COLD_SAMPLE_NS)?;
            block.samples_per_turn = if is_counted { 1 } else { laps(sides, call_ns) };
            block.averages_ticks = block.samples_per_turn > 1;
        }
        Ok(block)
    }

    /// About how long it takes, with its untimed calls, and how many pairs it holds.
    pub fn size(self) -> (Duration, usize) {
        const STARTING_PROCESSES_NS: f64 = 2e7;
        const EVICTING_NS: f64 = 2e7;
        let pairs = self.rounds * self.samples_per_turn;
        let fixed_ns = match self.redraw {
            Redraw::Processes => STARTING_PROCESSES_NS,
            _ if self.shares_eviction => EVICTING_NS,
            _ => 0.0,
        };
        (Duration::from_nanos((fixed_ns + 2.0 * pairs as f64 * self.round_ns) as u64), pairs)
    }
}

/// Returns the timed length of one sample of each arm. None is under `least_ns`, if that can be helped.
fn size_batches(
    sides: &mut [Sampler],
    options: &CompareOptions,
    call_ns: &[f64],
    least_ns: f64,
) -> Result<f64, Stopped> {
    let step_ns = sides.iter().map(|side| side.arm.traits().step_ns).fold(0.0, f64::max);
    let sample_ns = (WANTED_STEPS * step_ns)
        .max(least_ns)
        .min(options.time.as_nanos() as f64 / (8 * FIRST_LOOK) as f64)
        .max(FEWEST_STEPS * step_ns);
    // Arms that are alike get the same batch, so that the cost of reading the clock cancels.
    let quickest = call_ns.iter().copied().fold(f64::INFINITY, f64::min);
    let is_alike = |call_ns: f64| call_ns < 2.0 * quickest;
    let mut shared = u64::MAX;
    for (side, call_ns) in sides.iter_mut().zip(call_ns.iter().copied()) {
        side.set_batch(sample_ns / if is_alike(call_ns) { quickest } else { call_ns })?;
        // Sizing a batch may call the kernel, whose threads must not meet the next arm awake.
        side.rest()?;
        shared = if is_alike(call_ns) { shared.min(side.outcome.calls) } else { shared };
    }
    let mut round_ns = 0.0;
    for (side, call_ns) in sides.iter_mut().zip(call_ns.iter().copied()) {
        side.outcome.calls = if is_alike(call_ns) { shared } else { side.outcome.calls };
        round_ns += side.outcome.calls as f64 * call_ns;
    }
    Ok(round_ns)
}

/// How many cold samples it takes to add up to [`WANTED_STEPS`] of a device's clock. A large case has
/// one copy of its tensors, so each call needs an eviction, and a reading, of its own.
fn laps(sides: &[Sampler], call_ns: &[f64]) -> usize {
    const MOST_LAPS: usize = 32;
    /// A shorter sample may read as zero and be dropped, which would bias the mean.
    const LEAST_STEPS: f64 = 4.0;
    let of_side = |(side, call_ns): (&Sampler, &f64)| {
        let traits = side.arm.traits();
        let steps = call_ns * side.outcome.calls as f64 / traits.step_ns;
        (traits.clock == Clock::Device && steps >= LEAST_STEPS)
            .then(|| (WANTED_STEPS / steps) as usize)
    };
    let wanted: Option<Vec<usize>> = sides.iter().zip(call_ns).map(of_side).collect();
    wanted.into_iter().flatten().max().unwrap_or(1).clamp(1, MOST_LAPS)
}

/// How many rounds can follow one eviction, with every call on a cold copy of the tensors. It is 0
/// if each sample needs its own.
fn rounds_per_eviction(sides: &mut [Sampler]) -> Result<usize, Stopped> {
    let calls: u64 = sides.iter().map(|side| side.outcome.calls).sum();
    let mut rounds = u64::MAX;
    for side in sides.iter_mut() {
        let copies = side.attempt(|arm| arm.share_next_eviction())?;
        if copies < calls.max(2 * side.outcome.calls) || warms_data_of_its_own(side)? {
            return Ok(0);
        }
        rounds = rounds.min(copies / calls);
    }
    Ok(rounds as usize)
}

/// Whether its first sample after an eviction is clearly the slower. It then has much data beside
/// the tensors, such as weights that it has packed, which a shared eviction would leave warm.
fn warms_data_of_its_own(side: &mut Sampler) -> Result<bool, Stopped> {
    const TRIALS: usize = 3;
    const CLEARLY_SLOWER: f64 = 1.25;
    /// Any kernel's first call waits this long for its code, and for the core's vector units.
    const WAKING_NS: f64 = 1e5;
    let mut quickest = [f64::INFINITY; 2];
    for _ in 0..TRIALS {
        side.attempt(|arm| arm.share_next_eviction())?;
        for quickest in &mut quickest {
            *quickest = side.take(true)?.map_or(*quickest, |call_ns| call_ns.min(*quickest));
        }
    }
    side.rest()?;
    Ok(quickest[0] > CLEARLY_SLOWER * quickest[1] + WAKING_NS / side.outcome.calls as f64)
}
