//! Verdicts, and the intervals that they come from.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::BenchResult;
use crate::words::word_enum;

word_enum! {
    /// What was shown of B, against A.
    #[derive(Default)]
    Verdict, "verdict" {
        /// The whole interval is past the margin, on the fast side.
        Faster = "faster",
        /// The whole interval is past the margin, on the slow side.
        Slower = "slower",
        /// The whole interval is within the margin.
        Equivalent = "equivalent",
        /// The interval crosses the margin.
        Inconclusive = "inconclusive",
        /// An arm was not right, or did not run.
        #[default]
        None = "none",
    }
}

impl Verdict {
    pub(crate) fn of([low, high]: [f64; 2], margin: f64) -> Self {
        let (fast, slow) = (1.0 + margin, (1.0 + margin).recip());
        if low > fast {
            Self::Faster
        } else if high < slow {
            Self::Slower
        } else if slow <= low && high <= fast {
            Self::Equivalent
        } else {
            Self::Inconclusive
        }
    }
}

word_enum! {
    /// Whether B is slower than A by more than a limit.
    Gate, "gate" {
        /// Shown not to be.
        Passed = "passed",
        /// Shown to be.
        Tripped = "tripped",
        /// Not shown either way.
        Undecided = "undecided",
    }
}

impl Gate {
    pub(crate) fn of([low, high]: [f64; 2], limit: f64) -> Self {
        match (1.0 + limit).recip() {
            slowest if high < slowest => Self::Tripped,
            slowest if low >= slowest => Self::Passed,
            _ => Self::Undecided,
        }
    }
}

/// What a comparison found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// Said of B.
    pub verdict: Verdict,
    /// A's time over B's, for the median pair.
    pub speedup: Option<f64>,
    /// The 99% interval of the speed-up.
    pub interval: Option<[f64; 2]>,
    /// The answer to `fail_slower`, if that was set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// The pairs of samples taken. It is 0 for saved records, which are unpaired.
    pub pairs: usize,
    /// The time spent taking them, with the checks between them.
    pub elapsed_ns: u64,
    /// If it is inconclusive, about how long a comparison would have to take to give a verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast_ns: Option<u64>,
    /// Reasons to read the verdict with care.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Finding {
    /// What an inconclusive comparison did show, and what an answer would take.
    #[doc(hidden)]
    pub fn outlook(&self) -> Option<String> {
        let (interval, forecast_ns) = self.interval.zip(self.forecast_ns)?;
        let [low, high] = interval.map(|speedup| match speedup < 1.0 {
            true => format!("{:.1}% slower", 100.0 * (speedup.recip() - 1.0)),
            false => format!("{:.1}% faster", 100.0 * (speedup - 1.0)),
        });
        let seconds = forecast_ns.div_ceil(1_000_000_000);
        Some(format!(
            "B is between {low} and {high}. A verdict would take about {seconds} s: allow that with --time, or widen --margin"
        ))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.speedup.zip(self.interval) {
            Some((speedup, [low, high])) => {
                write!(f, "{}, {speedup:.3}× [{low:.3}, {high:.3}]", self.verdict)
            }
            None => f.write_str("no verdict"),
        }
    }
}

/// A finding on two of a record's results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Comparison {
    /// The case.
    pub case: String,
    /// The id of the baseline's result.
    pub a: String,
    /// The id of the result that the verdict is about.
    pub b: String,
    /// The verdict and its interval.
    #[serde(flatten)]
    pub finding: Finding,
}

impl Comparison {
    #[doc(hidden)]
    pub fn new(a: &BenchResult, b: &BenchResult, finding: Finding) -> Self {
        Self { case: b.case.clone(), a: a.id.clone(), b: b.id.clone(), finding }
    }
}
