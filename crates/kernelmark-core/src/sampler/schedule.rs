//! When a comparison looks at its pairs, how much of its error rate each look spends, and when it
//! gives up.

use std::time::Duration;

use super::sign_test::fewest_values;
use crate::CompareOptions;
use crate::options::LONGEST_EXTENSION;
use crate::record::{Finding, Gate, Verdict};

/// The chance that any of a comparison's intervals misses the truth.
pub const ERROR_RATE: f64 = 0.01;
pub const FIRST_LOOK: usize = 64;
const FIRST_LOOK_WHEN_SLOW: usize = 16;
/// Blocks of several pairs may be this few, which is still enough layouts to outvote a lucky one.
const FEWEST_FULL_BLOCKS: usize = 32;
const LOOKS_PER_DOUBLING: u32 = 2;
/// The first look waits for up to this many pairs if they fit in [`BRIEF`], so that a kernel whose
/// every hundredth call is slow is seen to be so.
const PAIRS_TO_SEE_A_TAIL: usize = 256;
const BRIEF: Duration = Duration::from_millis(100);
const LAST_LOOK: usize = 1 << 14;
const LAST_LOOK_FOR_WIDTH: usize = 1 << 20;
/// A forecast from less time than this may only reflect one burst of noise.
const LEAST_BEFORE_GIVING_UP: Duration = Duration::from_secs(2);
/// A comparison goes on if it would succeed were the truth this far, in half-intervals, on the
/// helpful side of the estimate.
const HOPEFUL_SHARE_OF_INTERVAL: f64 = 0.3;

pub struct Schedule<'a> {
    options: &'a CompareOptions,
    /// The observations at the first look. See [`Self::after`] for the later ones.
    pub first: usize,
    pub last: usize,
    /// The error rate of each of the comparisons that share [`ERROR_RATE`].
    own_error_rate: f64,
    /// The time that the checks and the warm-up took.
    preparation: Duration,
}

/// What one look found of one pair of arms.
pub struct Estimate<'a> {
    pub finding: &'a Finding,
    /// The part of the interval's half-width that is the clock's tick, as a logarithm. No number of
    /// pairs narrows it.
    pub tick: f64,
    /// The half-width, without the tick, that the pairs nearest the median suggest. Few pairs give an
    /// interval that reaches far into their tails, and it shrinks much faster than this does.
    pub central_spread: f64,
}

impl<'a> Schedule<'a> {
    /// One observation takes about `observation` and holds `pairs` pairs. `comparisons` of arms are
    /// made from each.
    pub fn new(
        options: &'a CompareOptions,
        (observation, pairs): (Duration, usize),
        comparisons: usize,
        preparation: Duration,
    ) -> Self {
        // Several looks should fit in the budget.
        let is_slow = observation * 4 * FIRST_LOOK as u32 > options.time;
        let fitting = (BRIEF.min(options.time).as_nanos() / observation.as_nanos().max(1)) as usize;
        let fewest = (FIRST_LOOK / pairs).max(FEWEST_FULL_BLOCKS);
        let usual = fitting.min(PAIRS_TO_SEE_A_TAIL / pairs).max(fewest);
        let last = if options.width.is_some() { LAST_LOOK_FOR_WIDTH } else { LAST_LOOK };
        let mut schedule = Self {
            options,
            first: options.pairs.unwrap_or(if is_slow { FIRST_LOOK_WHEN_SLOW } else { usual }),
            last: options.pairs.unwrap_or(last),
            own_error_rate: ERROR_RATE / (options.family.max(1) * comparisons) as f64,
            preparation,
        };
        schedule.first = schedule.first.max(fewest_values(schedule.error_rate(0, false)));
        schedule
    }

    /// The observations at the look after one at `taken`.
    pub fn after(&self, taken: usize) -> usize {
        let growth = f64::from(LOOKS_PER_DOUBLING).recip().exp2();
        ((taken as f64 * growth).ceil() as usize).min(self.last)
    }

    /// The error rate of a look that has `earlier` ones before it. As many early looks as there could
    /// be share half of the whole, and the last gets all that is left. Which look is the last depends
    /// on the time and the count alone, and never on what was found.
    pub fn error_rate(&self, earlier: u32, is_last: bool) -> f64 {
        if self.options.pairs.is_some() {
            return self.own_error_rate;
        }
        let most_early = LOOKS_PER_DOUBLING * (self.last / FIRST_LOOK_WHEN_SLOW).ilog2();
        let early = self.own_error_rate / 2.0 / f64::from(most_early);
        if is_last { self.own_error_rate - f64::from(earlier) * early } else { early }
    }

    /// The most time to take pairs for.
    pub fn budget(&self) -> Duration {
        let extended = LONGEST_EXTENSION.saturating_sub(self.preparation);
        let time = self.options.time;
        if self.options.follows_the_kernel() { time.max(extended) } else { time }
    }

    /// Whether more pairs are wanted, and stand a chance of giving what is wanted within the budget.
    pub fn should_go_on(&self, estimate: &Estimate, elapsed: Duration) -> bool {
        let Finding { verdict, interval: Some([low, high]), gate, .. } = *estimate.finding else {
            return false;
        };
        let is_wide = self.options.width.is_some_and(|width| high / low - 1.0 > width);
        let (centre, spread) = estimate.centre_and_spread();
        let spread = spread.min(estimate.central_spread);
        let hope = HOPEFUL_SHARE_OF_INTERVAL * spread;
        let for_gate = self.options.fail_slower.map(|limit| (centre + limit.ln_1p()).abs() + hope);
        let rooms = [
            (verdict == Verdict::Inconclusive).then(|| self.room_for_verdict(centre, hope)),
            for_gate.filter(|_| gate == Some(Gate::Undecided)),
        ];
        // Noise comes and goes over seconds, so an early forecast may be several times too long.
        let doubt = 1.0 + self.budget().min(LONGEST_EXTENSION).div_duration_f64(2 * elapsed);
        let can_come = |room: f64| match estimate.time_to_fit(spread, room, elapsed) {
            Some(needed) => {
                needed.div_duration_f64(self.budget()) <= doubt || elapsed < LEAST_BEFORE_GIVING_UP
            }
            // Once the ticks are nearly all of the interval, more pairs change nothing.
            None => spread > estimate.tick / 4.0 && elapsed < LEAST_BEFORE_GIVING_UP,
        };
        (is_wide && elapsed < self.options.time) || rooms.into_iter().flatten().any(can_come)
    }

    /// About how long a comparison that is still inconclusive would have to take in all.
    pub fn forecast(&self, estimate: &Estimate, elapsed: Duration) -> Option<Duration> {
        let (centre, spread) = estimate.centre_and_spread();
        // An estimate that noise alone would explain gives no reason to expect a difference.
        let if_alike = (centre.abs() < spread / 3.0).then(|| self.room_for_verdict(0.0, 0.0));
        let rooms = if_alike.into_iter().chain([self.room_for_verdict(centre, spread / 4.0)]);
        let needed = rooms.filter_map(|room| estimate.time_to_fit(spread, room, elapsed)).next();
        needed.map(|needed| needed.max(2 * elapsed))
    }

    /// The widest half-interval that gives a verdict, if the truth is within `doubt` of `centre`.
    fn room_for_verdict(&self, centre: f64, doubt: f64) -> f64 {
        let margin = self.options.margin.ln_1p();
        let for_equivalence = margin - (centre.abs() - doubt).max(0.0);
        for_equivalence.max(centre.abs() + doubt - margin)
    }
}

impl Estimate<'_> {
    /// The logarithm of the speed-up, and the part of the interval's half-width that is noise.
    fn centre_and_spread(&self) -> (f64, f64) {
        let [low, high] = self.finding.interval.unwrap_or([1.0; 2]);
        let spread = ((high / low).ln() / 2.0 - self.tick).max(0.0);
        (self.finding.speedup.unwrap_or(1.0).ln(), spread)
    }

    /// The time in all after which `spread` and the tick fit in `room`. Noise shrinks with the root of
    /// the time. It is `None` if the clock's tick alone does not fit.
    fn time_to_fit(&self, spread: f64, room: f64, elapsed: Duration) -> Option<Duration> {
        /// The last look's interval is narrower by this factor, for its larger error rate.
        const AT_LAST_LOOK: f64 = 0.75;
        let factor = AT_LAST_LOOK * spread / (room - self.tick);
        let seconds = elapsed.as_secs_f64() * factor * factor;
        Duration::try_from_secs_f64(seconds).ok().filter(|_| room > self.tick)
    }
}
