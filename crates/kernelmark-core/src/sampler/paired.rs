//! Comparing arms: samples in random order, until the interval gives an answer.
//!
//! Where an arm's code and private data happen to lie in memory can bias every one of its samples,
//! and more samples would only narrow the interval around that bias. So the arms are moved between
//! short blocks of pairs, and the interval allows for the luck that the pairs of a block share.

use std::time::Duration;

use super::blocks::{Block, Redraw};
use super::interval::{central_spread, interval};
use super::schedule::{Estimate, Schedule};
use super::tail::Tail;
use super::{Outcome, Sampler, Stopped, Wall, steady_fall};
use crate::arm::Arm;
use crate::check::Probe;
use crate::measurement::median;
use crate::random::Random;
use crate::record::{Finding, Gate, Verdict};
use crate::{CompareOptions, Error, ErrorKind};

/// Between the first and the last, checks take at most about one part in this many of the time.
const SAMPLING_PER_CHECKING: u32 = 24;
/// A tail that the means hint at is followed for this long, to prove it or see it fade.
const TIME_TO_PROVE_A_TAIL: Duration = Duration::from_millis(1000);

pub struct Pairing {
    pub outcomes: [Outcome; 2],
    pub finding: Finding,
}

/// What a comparison of any number of arms found.
pub struct Ranking {
    pub outcomes: Vec<Outcome>,
    /// On each arm after the first, against the first.
    pub findings: Vec<Finding>,
    /// Each arm's place, from 1. Arms that were not shown to differ share one. It is empty if an
    /// arm failed.
    pub places: Vec<usize>,
}

/// Compares B with A. `order_seed` drives the order of the samples.
pub fn compare<'a>(
    arms: [&'a mut dyn Arm; 2],
    options: &'a CompareOptions,
    order_seed: u64,
    wall: Wall<'a>,
) -> Pairing {
    let Ranking { outcomes, mut findings, .. } = rank(arms.into(), options, order_seed, wall);
    let outcomes = outcomes.try_into().expect("each arm has an outcome");
    Pairing { outcomes, finding: findings.remove(0) }
}

/// Compares each of two or more arms with every other. The comparisons share one error rate.
pub fn rank<'a>(
    arms: Vec<&'a mut dyn Arm>,
    options: &'a CompareOptions,
    order_seed: u64,
    wall: Wall<'a>,
) -> Ranking {
    let count = arms.len();
    let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b]));
    let mut contest = Contest {
        sides: arms.into_iter().map(|arm| Sampler::new(arm, wall)).collect(),
        matches: pairs.map(|sides| Match { sides, ..Match::default() }).collect(),
        options,
        wall,
        random: Random::new(order_seed, &[]),
        last: None,
        checks: 0,
        next_check: Duration::ZERO,
    };
    let ending = contest.run();
    let places = if ending.is_ok() { contest.places() } else { Vec::new() };
    let against_first = contest.matches.into_iter().take(count - 1);
    Ranking {
        findings: against_first
            .map(|it| if ending.is_ok() { it.finding } else { Finding::default() })
            .collect(),
        outcomes: contest.sides.into_iter().map(|side| side.finish(&ending)).collect(),
        places,
    }
}

struct Contest<'a> {
    sides: Vec<Sampler<'a>>,
    /// Those against the first side come first.
    matches: Vec<Match>,
    options: &'a CompareOptions,
    wall: Wall<'a>,
    random: Random,
    /// The side whose data and threads are warm.
    last: Option<usize>,
    /// How many times the arms have been checked on new contents, and when that is next due.
    checks: u64,
    next_check: Duration,
}

/// Two of the sides.
#[derive(Default)]
struct Match {
    sides: [usize; 2],
    /// For each block, the logarithms of the first's times over the second's.
    blocks: Vec<Vec<f64>>,
    finding: Finding,
    tick: f64,
    central_spread: f64,
}

impl Contest<'_> {
    fn run(&mut self) -> Result<(), Stopped> {
        let (options, wall, began) = (self.options, self.wall, (self.wall)());
        self.sides[0].attempt(|_| options.validate())?;
        // Each arm gets its whole check even if another fails, so that every status is true.
        let checks = Probe::INITIAL.map(|probe| self.verify(probe));
        if checks.iter().any(Result::is_err) {
            return self.verify_afresh();
        }
        let block = self.plan_blocks()?;
        let start = wall();
        let schedule = Schedule::new(options, block.size(), self.matches.len(), start - began);
        let (mut taken, mut looks, mut next_look) = (0, 0, schedule.first);
        let elapsed = loop {
            let is_late = |taken| taken >= schedule.first && wall() - start >= schedule.budget();
            while taken < next_look && !is_late(taken) {
                self.observe(block, taken)?;
                taken += 1;
            }
            let is_last = is_late(taken) || taken >= schedule.last;
            let elapsed = wall() - start;
            self.look(block, schedule.error_rate(looks, is_last));
            let goes_on = |it: &Match| {
                let is_in_doubt = self.tail(it).is_some_and(|it| it.overturns && !it.is_proven);
                schedule.should_go_on(&it.estimate(), elapsed)
                    || (is_in_doubt && 2 * elapsed < TIME_TO_PROVE_A_TAIL)
            };
            let is_done = is_last || !self.matches.iter().any(goes_on);
            if block.redraw != Redraw::Processes && (is_done || wall() >= self.next_check) {
                self.verify_afresh()?;
            }
            if is_done {
                break wall() - start;
            }
            (looks, next_look) = (looks + 1, schedule.after(taken));
        };
        self.each(|side| side.audit())?;
        (0..self.matches.len()).for_each(|index| self.qualify(index, &schedule, elapsed));
        Ok(())
    }

    /// Makes `side` the one that is running. If it was not already, returns how long the switch took.
    fn switch_to(&mut self, side: usize) -> Result<Option<Duration>, Stopped> {
        match self.last.replace(side) {
            None => Ok(Some(Duration::ZERO)),
            Some(other) if other == side => Ok(None),
            Some(other) if self.share_threads(other, side) => {
                let start = (self.wall)();
                self.sides[other].attempt(|arm| arm.hand_over())?;
                Ok(Some((self.wall)() - start))
            }
            Some(other) => self.sides[other].rest().map(Some),
        }
    }

    fn share_threads(&self, a: usize, b: usize) -> bool {
        let [a, b] = [a, b].map(|side| self.sides[side].arm.thread_pool());
        a.is_some() && a == b
    }

    /// Applies `action` to every side, even after it has failed on one.
    fn each<T>(
        &mut self,
        mut action: impl FnMut(&mut Sampler<'_>) -> Result<T, Stopped>,
    ) -> Result<Vec<T>, Stopped> {
        let mut all = Vec::new();
        for side in 0..self.sides.len() {
            // A side that cannot rest has failed, which its own result says.
            _ = self.switch_to(side);
            all.push(action(&mut self.sides[side]));
        }
        all.into_iter().collect()
    }

    fn verify(&mut self, probe: Probe) -> Result<(), Stopped> {
        // The arms take each round in turn, so that its right answer is computed once.
        let probes: Vec<Vec<Probe>> =
            self.sides.iter().map(|side| probe.expand(side.arm.traits().family_rounds)).collect();
        let mut ending = Ok(());
        for round in 0..probes.iter().map(Vec::len).max().unwrap_or(0) {
            let mut next = probes.iter().map(|probes| probes.get(round).copied());
            let verify = |side: &mut Sampler| {
                next.next().flatten().map_or(Ok(()), |probe| side.verify_one(probe))
            };
            ending = ending.and(self.each(verify).map(drop));
        }
        ending?;
        self.leave_all_resting()
    }

    fn leave_all_resting(&mut self) -> Result<(), Stopped> {
        self.last.take().map_or(Ok(()), |side| self.sides[side].rest().map(drop))
    }

    fn verify_afresh(&mut self) -> Result<(), Stopped> {
        let start = (self.wall)();
        self.checks += 1;
        let inspect = |side: &mut Sampler| side.attempt(|arm| arm.inspect()).ok().flatten();
        let damage: Vec<Error> = self.sides.iter_mut().filter_map(inspect).collect();
        // The arm that did the damage will most likely do it again here, and be named.
        self.verify(Probe::Fresh(self.checks))?;
        let idle = (self.wall)() - start;
        if self.sides.iter().any(|side| !side.arm.traits().ramp.is_zero()) {
            self.each(|side| side.ramp_after(idle))?;
            self.leave_all_resting()?;
        }
        self.next_check = start + SAMPLING_PER_CHECKING * ((self.wall)() - start);
        let Some(damage) = damage.first() else { return Ok(()) };
        let message =
            format!("during the timed calls of this kernel or the other: {}", damage.message());
        let doubt =
            Error::new(ErrorKind::Suspect, message).with_help("run each alone to see which");
        self.each(|side| side.attempt(|_| Err::<(), _>(doubt.clone()))).map(drop)
    }

    /// Warms the arms up, sets their batches, and decides what a block holds.
    fn plan_blocks(&mut self) -> Result<Block, Stopped> {
        let options = self.options;
        let warmed = self.each(|side| Ok((side.warm_up(options.warmup, None)?, side.rest()?)))?;
        self.last = None;
        let call_ns: Vec<f64> = warmed.iter().map(|side| side.0).collect();
        let switch_ns = match (1..self.sides.len()).all(|side| self.share_threads(0, side)) {
            true => 0.0,
            false => warmed.iter().map(|side| side.1.as_nanos() as f64).sum(),
        };
        let block = Block::plan(&mut self.sides, options, &call_ns, switch_ns)?;
        if block.redraw == Redraw::Addresses {
            // Moving a kernel may make it forget its calls so far, and a fault that they brought on.
            self.verify_afresh()?;
        }
        Ok(block)
    }

    fn shuffled_sides(&mut self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.sides.len()).collect();
        for place in (1..order.len()).filter(|_| !self.options.alternate) {
            order.swap(place, self.random.below(place + 1));
        }
        order
    }

    /// Takes one block of every match. `taken` of them have come before it.
    fn observe(&mut self, block: Block, taken: usize) -> Result<(), Stopped> {
        let order = self.shuffled_sides();
        match block.redraw {
            Redraw::Processes if taken > 0 => {
                order.iter().try_for_each(|side| self.sides[*side].attempt(|arm| arm.renew()))?;
                self.each(|side| side.take(true))?;
            }
            Redraw::Addresses => {
                self.leave_all_resting()?;
                for side in order {
                    self.sides[side].attempt(|arm| arm.relocate(block.slowest_call_ns))?;
                }
            }
            _ => {}
        }
        for side in self.sides.iter_mut().filter(|_| block.shares_eviction) {
            side.attempt(|arm| arm.share_next_eviction())?;
        }
        let rounds: Vec<Vec<f64>> =
            (0..block.rounds).map(|_| self.round(block)).collect::<Result<_, _>>()?;
        for Match { sides: [a, b], blocks, .. } in &mut self.matches {
            // A coarse clock may read zero, which has no logarithm.
            let ratio = |round: &Vec<f64>| (round[*a].max(1e-9) / round[*b].max(1e-9)).ln();
            blocks.push(rounds.iter().map(ratio).collect());
        }
        if block.redraw == Redraw::Processes { self.verify_afresh() } else { Ok(()) }
    }

    /// Gives each side one turn, in random order, and returns the time of each.
    fn round(&mut self, block: Block) -> Result<Vec<f64>, Stopped> {
        let samples_per_turn = block.samples_per_turn;
        let time_of = |turn: &Vec<f64>| match block.averages_ticks {
            true => turn.iter().sum::<f64>() / turn.len() as f64,
            false => median(turn),
        };
        loop {
            let mut turns = vec![Vec::with_capacity(samples_per_turn); self.sides.len()];
            // There is one call site for all, so that the placement of our own code favours no arm.
            for side in self.shuffled_sides() {
                let pause = self.switch_to(side)?;
                self.sides[side].warm_after(pause.unwrap_or_default())?;
                for sample in 0..samples_per_turn {
                    turns[side].extend(self.sides[side].take(pause.is_some() && sample == 0)?);
                }
            }
            let usable = turns.iter().map(Vec::len).min().unwrap_or(0);
            if usable > 0 {
                for (side, turn) in self.sides.iter_mut().zip(&turns) {
                    turn[..usable].iter().for_each(|call_ns| side.keep(*call_ns));
                }
                return Ok(turns.iter().map(time_of).collect());
            }
        }
    }

    fn look(&mut self, block: Block, error_rate: f64) {
        for it in &mut self.matches {
            let sides = it.sides.map(|side| &self.sides[side]);
            let [sample_a, sample_b] =
                sides.map(|side| median(&side.outcome.samples_ns) * side.outcome.calls as f64);
            let [step_a, step_b] = sides.map(|side| side.arm.traits().step_ns);
            // Ticks average out only if calls start anywhere between them, as unequal readings show.
            let varies =
                |side: &&Sampler| side.outcome.samples_ns.windows(2).any(|two| two[0] != two[1]);
            let is_averaged = block.averages_ticks && sides.iter().all(varies);
            let laps = if is_averaged { block.samples_per_turn as f64 } else { 1.0 };
            it.tick = (step_a.max(step_b) / (laps * sample_a.min(sample_b)).max(1.0)).ln_1p();
            let [low, high] = interval(&it.blocks, error_rate);
            it.central_spread = central_spread(&it.blocks);
            let interval = [(low - it.tick).exp(), (high + it.tick).exp()];
            it.finding = Finding {
                verdict: Verdict::of(interval, self.options.margin),
                speedup: Some(median(&it.blocks.concat()).clamp(low, high).exp()),
                interval: Some(interval),
                gate: self.options.fail_slower.map(|limit| Gate::of(interval, limit)),
                pairs: sides[0].outcome.samples_ns.len(),
                ..Finding::default()
            };
        }
    }

    fn tail(&self, it: &Match) -> Option<Tail> {
        let samples = it.sides.map(|side| &self.sides[side].outcome.samples_ns[..]);
        Tail::of(samples, it.finding.verdict, self.options.margin)
    }

    /// Adds all that a reader of one finding should know beside its interval.
    fn qualify(&mut self, index: usize, schedule: &Schedule, elapsed: Duration) {
        let tail = self.tail(&self.matches[index]).filter(|tail| tail.is_proven);
        let it = &mut self.matches[index];
        it.finding.elapsed_ns = elapsed.as_nanos() as u64;
        if it.finding.verdict == Verdict::Inconclusive {
            let forecast = schedule.forecast(&it.estimate(), elapsed);
            it.finding.forecast_ns = forecast.and_then(|time| time.as_nanos().try_into().ok());
            it.finding.warnings.extend(forecast.is_none().then(|| {
                "the clock is too coarse to settle a difference as small as the margin; use a larger case, or widen --margin"
                    .into()
            }));
        }
        tail.inspect(|tail| tail.qualify(&mut it.finding));
        let ratios = |sign: f64| -> Vec<f64> {
            it.blocks.iter().flatten().map(|log| (sign * log).exp()).collect()
        };
        if let Some(drift) = steady_fall(&ratios(1.0)).or(steady_fall(&ratios(-1.0))) {
            it.finding.warnings.push(format!(
                "the speed-up drifted steadily, by {:.0}%, so one kernel had not settled; raise --warmup",
                100.0 * (drift - 1.0)
            ));
        }
    }

    /// From the fastest arm down, an arm shares the place of the one that leads its group unless it
    /// was shown to differ from that one.
    fn places(&self) -> Vec<usize> {
        let speedup = |side: usize| match side {
            0 => 1.0,
            _ => self.matches[side - 1].finding.speedup.unwrap_or(1.0),
        };
        let mut order: Vec<usize> = (0..self.sides.len()).collect();
        order.sort_by(|a, b| speedup(*b).total_cmp(&speedup(*a)));
        let differ = |a: usize, b: usize| {
            let mut own = self.matches.iter().filter(|it| it.sides == [a.min(b), a.max(b)]);
            own.any(|it| matches!(it.finding.verdict, Verdict::Faster | Verdict::Slower))
        };
        let (mut places, mut leader) = (vec![0; order.len()], 0);
        for (position, side) in order.iter().enumerate() {
            leader = if differ(order[leader], *side) { position } else { leader };
            places[*side] = leader + 1;
        }
        places
    }
}

impl Match {
    fn estimate(&self) -> Estimate<'_> {
        Estimate { finding: &self.finding, tick: self.tick, central_spread: self.central_spread }
    }
}
