//! The sign test. It assumes nothing of the noise but that the order within a pair is a coin toss.

/// P(X ≤ 0), P(X ≤ 1), … for X heads in `tosses` fair tosses.
fn cumulative(tosses: usize) -> impl Iterator<Item = f64> {
    // In logarithms, since 2⁻ⁿ underflows past a thousand tosses.
    let start = (-(tosses as f64) * std::f64::consts::LN_2, 0.0);
    (0..=tosses).scan(start, move |(log_mass, total), heads| {
        *total += log_mass.exp();
        *log_mass += ((tosses - heads) as f64 / (heads + 1) as f64).ln();
        Some(*total)
    })
}

/// The fewest values that give an interval at the error rate `alpha`.
pub fn fewest_values(alpha: f64) -> usize {
    (2.0 / alpha).log2().floor() as usize + 1
}

/// How many standard deviations the sum of `votes` fair votes passes, one way or the other, with a
/// chance of at most `alpha`. It is `None` if even their all agreeing is likelier than that.
pub fn most_imbalance(votes: usize, alpha: f64) -> Option<f64> {
    let rank = cumulative(votes).take_while(|chance| *chance <= alpha / 2.0).count();
    // Half way between the least majority of equal votes that rejects, and the next below it.
    (rank > 0).then(|| (votes + 1 - 2 * rank) as f64 / (votes as f64).sqrt())
}

/// An interval that misses the true median of the values with a chance of about `alpha`, or less. It
/// is endless if there are too few blocks.
///
/// The blocks are independent, but the values in one may share its luck. So each block casts one vote
/// on a candidate median, as large as its values' majority, and the votes' own sizes say how far their
/// sum may stray. With one value in a block, or with values that always agree, that is the exact sign test.
pub fn median_interval(blocks: &[Vec<f64>], alpha: f64) -> [f64; 2] {
    let Some(limit) = most_imbalance(blocks.len(), alpha) else {
        return [f64::NEG_INFINITY, f64::INFINITY];
    };
    let mut values: Vec<(f64, usize)> = (blocks.iter().enumerate())
        .flat_map(|(block, values)| values.iter().map(move |value| (*value, block)))
        .collect();
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    [bound(blocks, values.iter(), limit), bound(blocks, values.iter().rev(), limit)]
}

/// Moves a candidate median inwards past `values`, and returns the first that the votes allow.
fn bound<'a>(
    blocks: &[Vec<f64>],
    values: impl Iterator<Item = &'a (f64, usize)>,
    limit: f64,
) -> f64 {
    let mut votes: Vec<f64> = blocks.iter().map(|values| values.len() as f64).collect();
    let mut sum: f64 = votes.iter().sum();
    let mut squares: f64 = votes.iter().map(|vote| vote * vote).sum();
    for (value, block) in values {
        squares += 4.0 - 4.0 * votes[*block];
        votes[*block] -= 2.0;
        sum -= 2.0;
        if sum <= limit * squares.sqrt() {
            return *value;
        }
    }
    unreachable!("past the last value the sum is negative")
}

/// The chance that fair tosses split at least this unevenly.
pub fn chance_of_split(heads: usize, tails: usize) -> f64 {
    (2.0 * cumulative(heads + tails).nth(heads.min(tails)).unwrap_or(1.0)).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    fn ranks(count: u32, alpha: f64) -> [f64; 2] {
        median_interval(&(1..=count).rev().map(|rank| vec![rank.into()]).collect::<Vec<_>>(), alpha)
    }

    /// How many of 4,000 intervals at 5% miss the median, and their mean width. The noise of a value
    /// is skewed, and a block's luck is up to `luck`.
    fn misses_and_width(blocks: usize, size: usize, luck: f64) -> (usize, f64) {
        let mut random = Random::new(0, &[]);
        let skew = |value: f64| if value > 0.0 { 5.0 * value } else { value };
        let mut block = || {
            let luck = luck * f64::from(random.signed());
            (0..size).map(|_| skew(luck + f64::from(random.signed()))).collect()
        };
        let mut interval = || median_interval(&Vec::from_iter((0..blocks).map(|_| block())), 0.05);
        (0..4000).map(|_| interval()).fold((0, 0.0), |(misses, width), [low, high]| {
            (misses + usize::from(low > 0.0 || high < 0.0), width + (high - low) / 4000.0)
        })
    }

    #[test]
    fn intervals_cover_the_median_however_much_a_block_shares() {
        for (blocks, size) in [(16, 2), (16, 6), (23, 16), (45, 3)] {
            for luck in [0.0, 0.5, 2.0, 100.0] {
                let (misses, _) = misses_and_width(blocks, size, luck);
                // 200 are allowed, give or take 14.
                assert!(misses < 240, "{misses} with {blocks} of {size}, and luck of {luck}");
            }
        }
    }

    #[test]
    fn values_that_share_nothing_count_in_full() {
        let [six, one] = [(32, 6), (32, 1)].map(|it| misses_and_width(it.0, it.1, 0.0).1);
        // At best they narrow it by the root of 6. Taking each block's median would do so by 1.7.
        assert!(2.0 * six < one, "{six} against {one}");
    }

    #[test]
    fn intervals_use_the_ranks_of_the_binomial_tables() {
        assert_eq!(ranks(20, 0.05), [6.0, 15.0]);
        assert_eq!(ranks(100, 0.05), [40.0, 61.0]);
        assert_eq!(ranks(100, 0.01), [37.0, 64.0]);
        assert_eq!(ranks(10_000, 0.05), [4902.0, 5099.0]);
    }

    #[test]
    fn too_few_values_give_no_bounds() {
        assert_eq!(fewest_values(0.05), 6);
        assert_eq!(ranks(6, 0.05), [1.0, 6.0]);
        assert_eq!(ranks(5, 0.05), [f64::NEG_INFINITY, f64::INFINITY]);
    }

    #[test]
    fn splits_have_their_exact_chances() {
        assert!((chance_of_split(1, 9) - 22.0 / 1024.0).abs() < 1e-12);
        assert_eq!(chance_of_split(0, 0), 1.0);
    }
}
