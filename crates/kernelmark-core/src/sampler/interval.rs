//! The interval of a speed-up: the sign test's, narrowed by the pairs that nothing disturbed.
//!
//! On a shared machine the log ratios have a sharp peak on a wide skirt. The pairs of the skirt tell
//! next to nothing, but each adds a whole vote of noise to the sign test. A second test therefore
//! lets a pair's vote fade with its distance from the candidate. At the true ratio the random order
//! makes each vote as likely to be positive as negative, whatever its size, so that test is valid too.

use super::sign_test::{median_interval, most_imbalance};

/// With fewer pairs, too few are in the peak for the second test to be worth its share of the error rate.
const FEWEST_PAIRS: usize = 60;
/// Votes fade beyond the distance that takes in this share of the pairs.
const SHARE_IN_PEAK: f64 = 0.15;
/// How many candidates are tried across the sign test's interval.
const CANDIDATES: u32 = 64;

/// An interval that misses the true log ratio with a chance of at most `alpha`.
pub fn interval(blocks: &[Vec<f64>], alpha: f64) -> [f64; 2] {
    let pairs: usize = blocks.iter().map(Vec::len).sum();
    let limit = most_imbalance(blocks.len(), alpha / 2.0).filter(|_| pairs >= FEWEST_PAIRS);
    let Some(limit) = limit else { return median_interval(blocks, alpha) };
    let [low, high] = median_interval(blocks, alpha / 2.0);
    let last_rejected = |from: f64, to: f64, side: f64| {
        let at = |step| from + (to - from) * f64::from(step) / f64::from(CANDIDATES);
        let candidates = (0..=CANDIDATES).map(at);
        candidates.take_while(|it| side * imbalance(blocks, *it) > limit).last().unwrap_or(from)
    };
    let narrowed = [last_rejected(low, high, 1.0), last_rejected(high, low, -1.0)];
    // The tests disagree if the peak is far from the median, and then the median stands.
    if narrowed[0] < narrowed[1] { narrowed } else { [low, high] }
}

/// Half the width that an early look's interval would have, if all the pairs lay as closely as those
/// near the median do. It serves forecasts only.
pub fn central_spread(blocks: &[Vec<f64>]) -> f64 {
    /// An error rate of 10% takes 1.6 standard deviations, and an early look's takes 3.8.
    const WIDENING: f64 = 3.8 / 1.6;
    let [low, high] = median_interval(blocks, 0.1);
    WIDENING * (high - low) / 2.0
}

/// The blocks' votes that the truth is above `candidate`, in standard deviations of their sum.
fn imbalance(blocks: &[Vec<f64>], candidate: f64) -> f64 {
    let mut distances: Vec<f64> =
        blocks.iter().flatten().map(|it| (it - candidate).abs()).collect();
    let rank = (SHARE_IN_PEAK * distances.len() as f64) as usize;
    let reach = distances.select_nth_unstable_by(rank, f64::total_cmp).1.max(1e-12);
    let vote = |value: &f64| {
        let distance = (value - candidate) / reach;
        distance / (1.0 + distance * distance)
    };
    let votes = blocks.iter().map(|values| values.iter().map(vote).sum::<f64>());
    let (sum, squares) = votes.fold((0.0, 0.0), |all, vote| (all.0 + vote, all.1 + vote * vote));
    sum / squares.max(f64::MIN_POSITIVE).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    /// One pair in three is within 1 of the truth, which is 0, and the others within 30.
    fn peak_on_a_skirt(
        random: &mut Random,
        blocks: usize,
        size: usize,
        luck: f32,
    ) -> Vec<Vec<f64>> {
        let block = |_| {
            let luck = luck * random.signed();
            let pair = |_| luck + random.signed() * if random.below(3) == 0 { 1.0 } else { 30.0 };
            (0..size).map(pair).map(f64::from).collect()
        };
        (0..blocks).map(block).collect()
    }

    #[test]
    fn intervals_miss_no_more_often_than_they_may() {
        let random = &mut Random::new(0, &[]);
        for (blocks, size, luck) in [(64, 1, 0.0), (16, 6, 0.0), (32, 3, 2.0), (20, 4, 200.0)] {
            let intervals =
                (0..1000).map(|_| interval(&peak_on_a_skirt(random, blocks, size, luck), 0.1));
            let misses = intervals.filter(|[low, high]| *low > 0.0 || *high < 0.0).count();
            assert!(misses <= 100, "{misses} with {blocks} of {size}, and luck of {luck}");
        }
    }

    #[test]
    fn a_peak_gives_a_narrower_interval_than_the_sign_test_alone() {
        let (random, mut widths) = (&mut Random::new(0, &[]), [0.0; 2]);
        for _ in 0..50 {
            let blocks = peak_on_a_skirt(random, 300, 1, 0.0);
            let found = [interval(&blocks, 0.001), median_interval(&blocks, 0.001)];
            (0..2).for_each(|test| widths[test] += found[test][1] - found[test][0]);
        }
        assert!(widths[0] < 0.8 * widths[1], "{widths:?}");
    }

    #[test]
    fn a_peak_of_the_minority_does_not_stand_in_for_the_median() {
        let random = &mut Random::new(0, &[]);
        for pairs in [64, 256, 4096] {
            // A third of the pairs find the arms alike, and the others find 2 to 30. The median is 9.
            let pair = |_| match (random.below(3), f64::from(random.signed())) {
                (0, noise) => vec![0.1 * noise],
                (_, noise) => vec![16.0 + 14.0 * noise],
            };
            let [low, high] = interval(&Vec::from_iter((0..pairs).map(pair)), 0.001);
            assert!((low..high).contains(&9.0), "{low} to {high} from {pairs}");
        }
    }
}
