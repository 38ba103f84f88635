//! Judging an output against a reference that runs elsewhere, such as in PyTorch.
//!
//! The owner of the reference gives each right value and its unit: how far rounding errors were seen
//! to move it. This module decides how many units are allowed, and describes a failure.

use crate::measurement::median;
use crate::record::{ErrorCounts, ErrorMap};
use crate::units::significant;

/// Coarser types, such as f16 and bf16, leave less room between rounding and a fault.
const COARSE_ROUNDOFF: f64 = 1e-4;

/// What is known of an output before its values are.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The relative error of one rounding. It is 0 for integers, which must be exact.
    pub roundoff: f64,
    /// Values below this may be flushed to zero.
    pub smallest: f64,
    /// Whether the inputs are extreme. The errors of a long sum then need not cancel.
    pub is_harsh: bool,
    /// Whether every value may be off by a rounding of a typical one. That stands in for
    /// cancellation inside a reference whose steps have not been seen.
    pub by_typical_size: bool,
}

impl Allowance {
    /// The most units that one value may be off by, and that `count` values may be in the root mean
    /// square. Honest kernels stay under a quarter of each.
    fn limits(self, count: u64) -> (f64, f64) {
        match (self.roundoff > COARSE_ROUNDOFF, self.is_harsh) {
            (true, _) => (12.0, 2.0 + 3.0 / (count as f64).sqrt()),
            (false, false) => (24.0, 4.0 + 4.0 / (count as f64).sqrt()),
            (false, true) => (96.0, 16.0),
        }
    }
}

/// The errors of one output, which is added in pieces so that a large one needs little memory.
#[derive(Debug)]
pub struct Tally {
    shape: Vec<usize>,
    allowance: Allowance,
    seen: usize,
    judged: u64,
    squared_units: f64,
    /// Positive where a value is too far from zero.
    signed_units: f64,
    /// Of the values that differ: the squares of their errors and of the right ones, and their signs.
    squared_errors: f64,
    squared_values: f64,
    signs: f64,
    worst: Option<Miss>,
    wrong: u64,
    /// For each axis, the first and last index of a wrong value.
    region: Vec<[usize; 2]>,
    cells: ErrorCounts,
    /// The largest finite error.
    pub max_abs_error: f64,
    /// How many values are numbers where the reference has NaN. They are not judged.
    pub lost_nans: u64,
}

#[derive(Clone, Copy, Debug)]
struct Miss {
    index: usize,
    units: f64,
    actual: f64,
    expected: f64,
    unit: f64,
}

impl Tally {
    pub fn new(shape: Vec<usize>, allowance: Allowance) -> Self {
        Self {
            region: vec![[usize::MAX, 0]; shape.len()],
            cells: ErrorCounts::new(&shape),
            shape,
            allowance,
            seen: 0,
            judged: 0,
            squared_units: 0.0,
            signed_units: 0.0,
            squared_errors: 0.0,
            squared_values: 0.0,
            signs: 0.0,
            worst: None,
            wrong: 0,
            max_abs_error: 0.0,
            lost_nans: 0,
        }
    }

    /// Adds the next values. A unit that is not finite says that no correct code need meet that value.
    pub fn add(&mut self, actual: &[f64], expected: &[f64], units: Option<&[f64]>) {
        let Allowance { roundoff, smallest, by_typical_size, .. } = self.allowance;
        let typical = if by_typical_size { typical_size(expected) } else { 0.0 };
        for (place, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            let spread = units.map_or(0.0, |units| units[place]);
            if expected.is_nan() || !spread.is_finite() {
                self.lost_nans += u64::from(expected.is_nan() && actual.is_finite());
                continue;
            }
            let size = if expected.is_finite() { expected.abs() + typical } else { 0.0 };
            let unit = spread.max(roundoff * size).max(smallest);
            self.note(place, actual, expected, unit, actual == expected);
        }
        self.seen += actual.len();
    }

    /// Adds the next integers. One with a unit above 0 hangs on a rounding, so it is not judged.
    pub fn add_exact(&mut self, actual: &[i64], expected: &[i64], units: Option<&[f64]>) {
        for (place, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            if units.is_none_or(|units| units[place] == 0.0) {
                self.note(place, actual as f64, expected as f64, 0.0, actual == expected);
            }
        }
        self.seen += actual.len();
    }

    #[inline]
    fn note(&mut self, place: usize, actual: f64, expected: f64, unit: f64, is_equal: bool) {
        self.judged += 1;
        if is_equal {
            return;
        }
        let error = (actual - expected).abs();
        let units = Some(error / unit).filter(|units| !units.is_nan()).unwrap_or(f64::INFINITY);
        if error.is_finite() {
            self.max_abs_error = self.max_abs_error.max(error);
        }
        self.squared_units += units * units;
        self.signed_units += units.copysign(actual.abs() - expected.abs());
        self.squared_errors += error * error;
        self.squared_values += expected * expected;
        self.signs += expected.signum();
        let index = self.seen + place;
        if self.worst.is_none_or(|worst| units > worst.units) {
            self.worst = Some(Miss { index, units, actual, expected, unit });
        }
        if units > self.allowance.limits(1).0 {
            self.wrong += 1;
            self.cells.add(index);
            let mut rest = index;
            for (range, side) in self.region.iter_mut().zip(&self.shape).rev() {
                *range = [range[0].min(rest % side), range[1].max(rest % side)];
                rest /= side;
            }
        }
    }

    fn rms_units(&self) -> f64 {
        (self.squared_units / self.judged.max(1) as f64).sqrt()
    }

    /// How many values could be judged.
    pub fn judged(&self) -> u64 {
        self.judged
    }

    /// How much of the tolerance the output uses. Past 1 is wrong.
    pub fn over_tolerance(&self) -> f64 {
        let (each, overall) = self.allowance.limits(self.judged.max(1));
        self.worst.map_or(0.0, |worst| (worst.units / each).max(self.rms_units() / overall))
    }

    /// What is wrong with the output, which the user knows as `name`.
    pub fn failure(&self, name: &str) -> Option<String> {
        let worst = self.worst.filter(|_| self.over_tolerance() > 1.0)?;
        let (each, overall) = self.allowance.limits(self.judged);
        let (actual, expected) = (self.spell(worst.actual), self.spell(worst.expected));
        let mut text = match self.wrong {
            0 => format!(
                "{name} is slightly off throughout: its rms error is {} rounding units, and {} are allowed",
                significant(self.rms_units()),
                significant(overall)
            ),
            wrong => format!("{wrong} of {} values of {name} are wrong{}", self.seen, self.area()),
        };
        text +=
            &format!("\nthe worst{} is {actual}, and should be {expected}", self.at(worst.index));
        if self.wrong > 0 && worst.unit > 0.0 && worst.expected.is_finite() {
            text += &format!(" ± {:.1e}", each * worst.unit);
        }
        Some(text)
    }

    /// Where its wrong values lie, if single ones are wrong.
    pub fn error_map(&self, name: &str) -> Option<ErrorMap> {
        self.cells.map(name)
    }

    /// The declared precision that would explain a failure, if its errors look like rounding:
    /// spread over all the values, and with no sign. A dropped term is neither.
    pub fn explaining_precision(&self) -> Option<&'static str> {
        let (rms, worst) = (self.rms_units(), self.worst?.units);
        let (count, bias) = (self.judged as f64, self.signed_units / self.judged as f64);
        // TF32 truncates, which shrinks values of both signs. Among those, a dropped term would not.
        let is_truncation = bias < 0.0 && self.signs.abs() < 0.5 * count;
        let is_rounding =
            count >= 32.0 && worst < 30.0 * rms && (bias.abs() < 0.5 * rms || is_truncation);
        match (self.squared_errors / self.squared_values).sqrt() {
            _ if !is_rounding || self.allowance.roundoff > COARSE_ROUNDOFF => None,
            2e-5..1.2e-3 => Some("tf32"),
            1.2e-3..6e-3 => Some("bf16"),
            _ => None,
        }
    }

    fn spell(&self, value: f64) -> String {
        match value.abs() {
            _ if self.allowance.roundoff == 0.0 => value.to_string(),
            _ if self.allowance.roundoff < 1e-10 => format!("{value:e}"),
            0.0 | 1e-4..1e7 => (value as f32).to_string(),
            _ => format!("{value:.6e}"),
        }
    }

    fn at(&self, mut index: usize) -> String {
        let mut place = vec![String::new(); self.shape.len()];
        for (coordinate, side) in place.iter_mut().zip(&self.shape).rev() {
            (*coordinate, index) = ((index % side).to_string(), index / side);
        }
        if place.is_empty() { String::new() } else { format!(", at [{}],", place.join(", ")) }
    }

    /// The slice that holds all the wrong values, unless it is most of the output.
    fn area(&self) -> String {
        let size: usize = self.region.iter().map(|[first, last]| last - first + 1).product();
        let slice = |(&[first, last], &side): (&[usize; 2], &usize)| match last - first + 1 {
            length if length == side => ":".to_owned(),
            1 => first.to_string(),
            _ => format!("{first}:{}", last + 1),
        };
        let slices: Vec<String> = self.region.iter().zip(&self.shape).map(slice).collect();
        match self.wrong > 1 && 2 * size <= self.seen {
            true => format!(", all in [{}]", slices.join(", ")),
            false => String::new(),
        }
    }
}

/// The median magnitude, which a few outliers do not move.
fn typical_size(values: &[f64]) -> f64 {
    // An odd step does not fall on one column of a row whose length is a power of two.
    let sample = values.iter().step_by((values.len() / 256) | 1).map(|value| value.abs());
    let sizes: Vec<f64> = sample.filter(|size| size.is_finite()).collect();
    if sizes.is_empty() { 0.0 } else { median(&sizes) }
}

#[cfg(test)]
mod tests {
    use super::{Allowance, Tally};

    const F32: Allowance =
        Allowance { roundoff: 6e-8, smallest: 1e-38, is_harsh: false, by_typical_size: false };

    fn tally(shape: &[usize], actual: &[f64], expected: &[f64], units: Option<&[f64]>) -> Tally {
        let mut tally = Tally::new(shape.to_vec(), F32);
        tally.add(actual, expected, units);
        tally
    }

    #[test]
    fn a_failure_names_its_region_and_its_worst_value_across_pieces() {
        let mut tally = Tally::new(vec![3, 2], F32);
        tally.add(&[1.0; 4], &[1.0; 4], None);
        tally.add(&[0.0, 5.0], &[1.0; 2], None);
        assert_eq!(
            tally.failure("out").unwrap(),
            "2 of 6 values of out are wrong, all in [2, :]\nthe worst, at [2, 1], is 5, and should be 1 ± 1.4e-6"
        );
    }

    #[test]
    fn a_small_error_everywhere_fails_where_one_alone_passes() {
        let mut actual = [1.0; 100];
        actual[0] += 1e-6;
        assert_eq!(tally(&[100], &actual, &[1.0; 100], None).failure("out"), None);
        let biased = tally(&[100], &[actual[0]; 100], &[1.0; 100], None);
        assert!(biased.failure("out").unwrap().contains("slightly off throughout"));
    }

    #[test]
    fn only_values_that_correct_code_must_meet_are_judged() {
        let (nan, inf) = (f64::NAN, f64::INFINITY);
        let free = tally(&[3], &[1.0, 2.0, -inf], &[nan, 9.0, -inf], Some(&[0.0, inf, 0.0]));
        assert_eq!((free.failure("out"), free.judged(), free.lost_nans), (None, 1, 1));
        for (actual, expected) in [(nan, 1.0), (inf, 1.0), (-1e38, -inf), (inf, -inf)] {
            assert!(tally(&[], &[actual], &[expected], Some(&[1e30])).over_tolerance() > 1.0);
        }
    }

    #[test]
    fn integers_are_exact_past_what_f64_holds() {
        let mut tally = Tally::new(vec![2], Allowance { roundoff: 0.0, ..F32 });
        tally.add_exact(&[7], &[8], Some(&[1.0]));
        assert_eq!(tally.failure("out"), None);
        tally.add_exact(&[(1 << 60) + 1], &[1 << 60], None);
        assert!(tally.failure("out").unwrap().starts_with("1 of 2 values"));
    }

    #[test]
    fn only_unsigned_and_widespread_errors_are_put_down_to_precision() {
        let errors = |error: fn(usize) -> f64| {
            let actual: Vec<f64> = (0..4096).map(|index| 1.0 + error(index)).collect();
            tally(&[4096], &actual, &[1.0; 4096], None).explaining_precision()
        };
        assert_eq!(errors(|index| if index % 2 == 0 { 3e-4 } else { -3e-4 }), Some("tf32"));
        assert_eq!(errors(|_| -3e-4), None);
        assert_eq!(errors(|index| [1e-2, -1e-2].get(index).copied().unwrap_or(0.0)), None);
    }
}
