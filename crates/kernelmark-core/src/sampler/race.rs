//! A few pairs against the best so far: enough to drop a clear loser from a search, and no verdict.

use std::time::Duration;

use super::{FEWEST_STEPS, Outcome, Sampler, Stopped, Wall};
use crate::arm::Arm;
use crate::check::Probe;
use crate::measurement::median;
use crate::random::Random;

/// A challenger is out after this many pairs, if all but so many found it slower by this factor.
/// One that is as fast as the leader meets the last by chance less than once in 100.
const EXITS: [(usize, usize, f64); 4] = [(2, 0, 2.0), (3, 0, 1.3), (6, 0, 1.06), (14, 2, 1.02)];
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS: usize = 48;
const BUDGET: Duration = Duration::from_millis(40);

pub struct Race {
    /// The challenger's checks and samples. It has had no audit.
    pub outcome: Outcome,
    /// The leader's time over the challenger's.
    pub speedup: f64,
    pub is_clear_loser: bool,
}

/// Checks `challenger` as `check` does, and races it. If the leader fails, so does the challenger.
pub fn race<'a>(
    leader: &'a mut dyn Arm,
    challenger: &'a mut dyn Arm,
    order_seed: u64,
    wall: Wall<'a>,
) -> Race {
    let mut sides = [Sampler::new(leader, wall), Sampler::new(challenger, wall)];
    let mut ratios = Vec::new();
    let ending = take_pairs(&mut sides, &mut ratios, Random::new(order_seed, &[]));
    let [leader, mut challenger] = sides;
    let error = challenger.outcome.error.take();
    challenger.outcome.error = error
        .or(leader.outcome.error.map(|error| error.at("in the kernel that it was raced against")));
    let speedup = if ending.is_ok() { median(&ratios) } else { 0.0 };
    // On a noisy machine the budget may end first, with an odd pair standing in the way.
    let is_clear_loser = has_lost(&ratios) || speedup * EXITS[0].2 < 1.0;
    Race { outcome: challenger.finish(&ending), speedup, is_clear_loser }
}

fn has_lost(ratios: &[f64]) -> bool {
    EXITS.iter().any(|(pairs, excused, factor)| {
        ratios.len() >= *pairs
            && ratios.iter().filter(|ratio| **ratio * factor > 1.0).count() <= *excused
    })
}

/// A challenger that seems ahead gets longer while its pairs disagree, since all that follow will
/// be ranked through it.
fn wants_more(ratios: &[f64], elapsed: Duration) -> bool {
    let behind = ratios.iter().filter(|ratio| **ratio < 1.0).count();
    let is_doubtful_lead = behind > 0 && 2 * behind <= ratios.len();
    let (fewest, budget) =
        if is_doubtful_lead { (2 * FEWEST_PAIRS, 3 * BUDGET) } else { (FEWEST_PAIRS, BUDGET) };
    ratios.len() < if elapsed < budget { MOST_PAIRS } else { fewest }
}

fn take_pairs(
    sides: &mut [Sampler; 2],
    ratios: &mut Vec<f64>,
    mut coin: Random,
) -> Result<(), Stopped> {
    Probe::WITHOUT_TIMING.into_iter().try_for_each(|probe| sides[1].verify(probe))?;
    for side in sides.iter_mut().rev() {
        let call_ns = side.warm_up(Duration::ZERO, Some(1))?;
        side.set_batch(4.0 * FEWEST_STEPS * side.arm.traits().step_ns / call_ns)?;
        side.rest()?;
    }
    let wall = sides[0].wall;
    let (start, mut pause) = (wall(), Duration::ZERO);
    while !has_lost(ratios) && wants_more(ratios, wall() - start) {
        let (first, mut times) = (usize::from(coin.coin()), [None; 2]);
        for side in [first, 1 - first] {
            sides[side].warm_after(pause)?;
            times[side] = sides[side].take(true)?;
            pause = sides[side].rest()?;
        }
        if let [Some(leader), Some(challenger)] = times {
            sides[0].keep(leader);
            sides[1].keep(challenger);
            ratios.push(leader.max(1e-9) / challenger.max(1e-9));
        }
    }
    // Or the next challenger would be blamed for it.
    sides[1].attempt(|arm| {
        arm.inspect()?.map_or(Ok(()), |damage| Err(damage.at("during the timed calls")))
    })
}
