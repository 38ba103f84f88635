//! The sign test. It assumes nothing of the noise but that the order within a pair is a coin toss.

use crate::measurement::sorted;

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

/// An interval that misses the true median with a chance of at most `alpha`. It is endless if
/// there are too few values.
pub fn median_interval(values: &[f64], alpha: f64) -> [f64; 2] {
    let sorted = sorted(values);
    match cumulative(sorted.len()).take_while(|chance| *chance <= alpha / 2.0).count() {
        0 => [f64::NEG_INFINITY, f64::INFINITY],
        rank => [sorted[rank - 1], sorted[sorted.len() - rank]],
    }
}

/// The chance that fair tosses split at least this unevenly.
pub fn chance_of_split(heads: usize, tails: usize) -> f64 {
    (2.0 * cumulative(heads + tails).nth(heads.min(tails)).unwrap_or(1.0)).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(count: u32, alpha: f64) -> [f64; 2] {
        median_interval(&(1..=count).rev().map(f64::from).collect::<Vec<_>>(), alpha)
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
