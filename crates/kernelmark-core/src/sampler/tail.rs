//! Slow calls that the median does not show.

use super::schedule::ERROR_RATE;
use super::sign_test::chance_of_split;
use crate::measurement::{mean, median, sorted};
use crate::record::{Finding, Verdict};

/// A sample is slow when it lags its partner by this factor more than the median pair does. Noise
/// that slows both of a pair then counts for neither.
const SLOW: f64 = 1.5;
/// The mean is noisy, so a smaller disagreement with the median is not worth a word.
const LEAST_DISAGREEMENT: f64 = 0.02;

/// How the means of two arms compare, where that is not as their medians do.
pub struct Tail {
    by_mean: f64,
    /// The arm whose slow samples moved its mean: 0 for A, and 1 for B.
    side: usize,
    slow_share: f64,
    /// It has more slow samples than the other by more than chance, which interruptions do not cause.
    pub is_proven: bool,
    /// The means give another verdict.
    pub overturns: bool,
}

impl Tail {
    pub fn of(samples: [&[f64]; 2], verdict: Verdict, margin: f64) -> Option<Self> {
        let ratios: Vec<f64> = samples[0].iter().zip(samples[1]).map(|(a, b)| a / b).collect();
        let by_median = median(&ratios);
        let count =
            |is_slow: fn(f64) -> bool| ratios.iter().filter(|it| is_slow(*it / by_median)).count();
        let slow = [count(|lag| lag > SLOW), count(|lag| lag < SLOW.recip())];
        let side = usize::from(slow[1] > slow[0]);
        // Every look is a chance to be wrong about this too.
        let is_proven = chance_of_split(slow[0], slow[1]) < ERROR_RATE / 100.0;
        // One interruption can outweigh a whole tail, so once there is enough of a tail to spare
        // them, each arm's longest samples are cut down.
        let [mean_a, mean_b] = samples.map(|samples| {
            let spared = if is_proven { slow[side] / 4 } else { 0 };
            let longest = sorted(samples)[samples.len() - 1 - spared];
            mean(&samples.iter().map(|time| time.min(longest)).collect::<Vec<_>>())
        });
        let by_mean = mean_a / mean_b;
        let shift = (by_mean / by_median).ln() * if side == 0 { 1.0 } else { -1.0 };
        let is_hinted = is_proven || slow[side] >= 2 * slow[1 - side] + 2;
        (is_hinted && shift > margin.max(LEAST_DISAGREEMENT)).then(|| Self {
            by_mean,
            side,
            slow_share: slow[side] as f64 / ratios.len() as f64,
            is_proven,
            overturns: Verdict::of([by_mean; 2], margin) != verdict,
        })
    }

    /// Names the tail in `finding`, and withdraws a verdict that the means contradict.
    pub fn qualify(&self, finding: &mut Finding) {
        let (by_mean, share, arm) = (self.by_mean, 100.0 * self.slow_share, ["A", "B"][self.side]);
        let cause = format!(
            "by the mean the speed-up is {by_mean:.2}×, since {share:.1}% of {arm}'s samples take over {SLOW} times as long as the rest"
        );
        finding.warnings.push(match finding.verdict {
            verdict if self.overturns && verdict != Verdict::Inconclusive => {
                finding.verdict = Verdict::Inconclusive;
                format!(
                    "the median call is {verdict}, but {cause}; find the cause of the slow calls"
                )
            }
            _ => format!("{cause}; look at the samples if the tail matters"),
        });
    }
}
