//! What a caller can choose about a measurement or a comparison.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::device::{Cache, Timing};
use crate::units::LONGEST;
use crate::{Error, Result};

/// The most samples in one measurement.
pub const MAX_SAMPLES: usize = 10_000_000;

/// How to measure. The names are those of Triton's `do_bench`.
///
/// ```
/// # use kernelmark_core::BenchOptions;
/// # use std::time::Duration;
/// let by_budget = BenchOptions::default().rep(Duration::from_millis(500)).clear_cache(true);
/// let by_count = BenchOptions::default().warmup_runs(3).runs(20);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct BenchOptions {
    /// The time to warm up for: 25 ms. There is always at least one call.
    pub warmup: Duration,
    /// The calls to warm up with, in place of `warmup`.
    pub warmup_runs: Option<usize>,
    /// The time to take samples for, clearing of caches included: 100 ms.
    pub rep: Duration,
    /// The fewest samples, however long they take: 5.
    pub min_reps: usize,
    /// The most samples: 1,000.
    pub max_reps: usize,
    /// The cache state. By default, warm on a CPU and cold on a GPU.
    pub cache: Option<Cache>,
    /// For patterns: what is inside the clock. Each function has its own default.
    pub timing: Option<Timing>,
    /// For patterns: the device's built-in kernel to run, `tuned`.
    pub kernel: String,
    /// For patterns: the CPU threads of the built-in kernel, 1.
    pub threads: usize,
    /// For patterns: the seed of the inputs, 0.
    pub seed: u64,
}

impl Default for BenchOptions {
    fn default() -> Self {
        Self {
            warmup: Duration::from_millis(25),
            warmup_runs: None,
            rep: Duration::from_millis(100),
            min_reps: 5,
            max_reps: 1000,
            cache: None,
            timing: None,
            kernel: "tuned".to_owned(),
            threads: 1,
            seed: 0,
        }
    }
}

fn cache_state(clear: bool) -> Cache {
    if clear { Cache::Cold } else { Cache::Warm }
}

impl BenchOptions {
    /// Warms up for this long.
    pub fn warmup(self, warmup: Duration) -> Self {
        Self { warmup, ..self }
    }

    /// Warms up with this many calls.
    pub fn warmup_runs(self, runs: usize) -> Self {
        Self { warmup_runs: Some(runs), ..self }
    }

    /// Takes samples for this long.
    pub fn rep(self, rep: Duration) -> Self {
        Self { rep, ..self }
    }

    /// Takes from `min_reps` to `max_reps` samples.
    pub fn reps(self, min_reps: usize, max_reps: usize) -> Self {
        Self { min_reps, max_reps, ..self }
    }

    /// Takes exactly this many samples. Each is one call, unless that is too short for the clock.
    pub fn runs(self, runs: usize) -> Self {
        self.reps(runs, runs)
    }

    /// Evicts the caches before each sample, outside the clock, or leaves them warm.
    pub fn clear_cache(self, clear: bool) -> Self {
        Self { cache: Some(cache_state(clear)), ..self }
    }

    /// Chooses what is inside the clock.
    pub fn timing(self, timing: Timing) -> Self {
        Self { timing: Some(timing), ..self }
    }

    /// Chooses the built-in kernel, such as `naive`, `openblas` or `tuned[isa=portable]`.
    pub fn kernel(self, name: impl Into<String>) -> Self {
        Self { kernel: name.into(), ..self }
    }

    /// Sets the CPU threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Sets the seed of the inputs.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    #[doc(hidden)]
    pub fn validate(&self) -> Result<()> {
        let Self { min_reps, max_reps, .. } = self;
        if !(1 <= *min_reps && min_reps <= max_reps && *max_reps <= MAX_SAMPLES) {
            return Err(Error::invalid(format!(
                "cannot take from {min_reps} to {max_reps} samples"
            ))
            .with_help(format!("ask for 1 to {MAX_SAMPLES}, with the least first")));
        }
        validate_budgets([self.warmup, self.rep])
    }
}

/// With the default budget, a comparison that is near an answer may go on until it has taken this
/// long, its checks included.
pub(crate) const LONGEST_EXTENSION: Duration = Duration::from_secs(27);

/// How to compare two things.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct CompareOptions {
    /// The time to warm each arm up for: 25 ms.
    pub warmup: Duration,
    /// The most time to take pairs for: 5 s. The first 16 or 64 are taken however long they take.
    /// Unless it is set, a comparison that is near an answer may go on for up to 27 s.
    pub time: Duration,
    /// Differences within this fraction count as equivalent: 0.005.
    pub margin: f64,
    /// Goes on until it is shown whether B is slower by more than this fraction.
    pub fail_slower: Option<f64>,
    /// Goes on until the interval is no wider than this fraction.
    pub width: Option<f64>,
    /// Takes this many pairs, or the fewest that give an interval, and looks once.
    pub pairs: Option<usize>,
    /// Runs A B A B, and not in random order. Periodic noise can then fool the interval.
    pub alternate: bool,
    /// The cache state. By default, warm on a CPU and cold on a GPU.
    pub cache: Option<Cache>,
    /// How many comparisons share one error rate of 1%, as the cases of a gate do: 1.
    pub family: usize,
    /// Whether `time` was chosen, even if to be what it is by default.
    #[serde(default)]
    is_time_chosen: bool,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self {
            warmup: BenchOptions::default().warmup,
            time: Duration::from_secs(5),
            margin: 0.005,
            fail_slower: None,
            width: None,
            pairs: None,
            alternate: false,
            cache: None,
            family: 1,
            is_time_chosen: false,
        }
    }
}

impl CompareOptions {
    /// Warms each arm up for this long.
    pub fn warmup(self, warmup: Duration) -> Self {
        Self { warmup, ..self }
    }

    /// Takes pairs for at most this long.
    pub fn time(self, time: Duration) -> Self {
        Self { time, is_time_chosen: true, ..self }
    }

    /// Whether the budget may grow past `time`, because nobody has chosen that.
    pub(crate) fn follows_the_kernel(&self) -> bool {
        !self.is_time_chosen && self.time == Self::default().time
    }

    /// The options for a further comparison towards the same verdict, once `spent` has gone on that.
    /// A chosen budget is each comparison's own, and the default one is shared.
    #[doc(hidden)]
    pub fn after_spending(&self, spent: Duration) -> Self {
        const LEAST: Duration = Duration::from_secs(1);
        match self.follows_the_kernel() {
            true => self.clone().time(LONGEST_EXTENSION.saturating_sub(spent).max(LEAST)),
            false => self.clone(),
        }
    }

    /// Counts differences within this fraction as equivalent.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin, ..self }
    }

    /// Goes on until it is shown whether B is slower by more than this fraction.
    pub fn fail_slower(self, fraction: f64) -> Self {
        Self { fail_slower: Some(fraction), ..self }
    }

    /// Goes on until the interval is no wider than this fraction.
    pub fn width(self, fraction: f64) -> Self {
        Self { width: Some(fraction), ..self }
    }

    /// Takes this many pairs, in place of a time budget.
    pub fn pairs(self, pairs: usize) -> Self {
        Self { pairs: Some(pairs), ..self }
    }

    /// Runs A B A B, and not in random order.
    pub fn alternate(self, alternate: bool) -> Self {
        Self { alternate, ..self }
    }

    /// Evicts the caches before each sample, outside the clock, or leaves them warm.
    pub fn clear_cache(self, clear: bool) -> Self {
        Self { cache: Some(cache_state(clear)), ..self }
    }

    #[doc(hidden)]
    pub fn validate(&self) -> Result<()> {
        for (name, fraction) in [
            ("margin", Some(self.margin)),
            ("fail_slower", self.fail_slower),
            ("width", self.width),
        ] {
            if let Some(fraction) = fraction.filter(|fraction| !(0.0..=10.0).contains(fraction)) {
                return Err(Error::invalid(format!("{name} cannot be {fraction}"))
                    .with_help("give a fraction from 0 to 10; 2% is 0.02"));
            }
        }
        self.pairs.map_or(Ok(()), |pairs| BenchOptions::default().runs(pairs).validate())?;
        validate_budgets([self.warmup, self.time])
    }
}

fn validate_budgets(budgets: [Duration; 2]) -> Result<()> {
    match budgets.into_iter().find(|budget| *budget > LONGEST) {
        Some(budget) => Err(Error::invalid(format!("a budget of {budget:?} is too long"))
            .with_help("the limit is one week")),
        None => Ok(()),
    }
}
