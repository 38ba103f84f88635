//! What narrow storage, a declared precision and harsh inputs add to the units.

use super::{Estimate, ONE_ROUNDING, TOLERANCE, U};
use crate::{DType, Precision};

#[derive(Clone, Copy)]
pub(super) struct Rounding {
    /// The relative unit of reading an input at reduced precision.
    pub read: f64,
    /// The relative unit of storing a result.
    pub stored: f64,
    /// The unit of a value that underflows.
    pub floor: f64,
    /// The relative unit of one addition in a long sum.
    pub added: f64,
    /// The same when the roundings all lean one way.
    leaning: f64,
    pub is_harsh: bool,
    /// Whether a product rounds its first operand to 8 bits, in blocks.
    pub has_int8_blocks: bool,
    /// On harsh inputs, a value past this proves nothing.
    pub largest: f64,
}

impl Rounding {
    pub fn new(dtype: DType, precision: Option<Precision>, is_harsh: bool) -> Self {
        let read = precision.map_or(0.0, Precision::roundoff) * ONE_ROUNDING;
        let stored = if dtype == DType::F32 { 0.0 } else { dtype.roundoff() * ONE_ROUNDING };
        // Devices flush f32 subnormals to zero. Those of f16 are common, and spaced 2⁻²⁴ apart.
        let has_half = dtype == DType::F16 || precision.is_some_and(Precision::has_half_range);
        let floor = if has_half { U * ONE_ROUNDING } else { f32::MIN_POSITIVE.into() };
        let floor = match dtype {
            DType::F8E4M3 => 2f64.powi(-10) * ONE_ROUNDING,
            DType::F8E5M2 => 2f64.powi(-17) * ONE_ROUNDING,
            _ => floor,
        };
        // The slack that f32 sums get would pass nearly anything in f16.
        let (added, leaning) = match precision {
            Some(Precision::F16Accumulate) => (read / 2.0, DType::F16.roundoff() / 2.0 / TOLERANCE),
            _ => (U, 2.0 * U / TOLERANCE),
        };
        let largest = if is_harsh { largest_value(dtype, precision) } else { f64::INFINITY };
        let stored = stored.max(read);
        Self { read, stored, floor, added, leaning, is_harsh, has_int8_blocks: false, largest }
    }

    /// A graph shows where its activations meet weights, so only there is int8 allowed for.
    pub fn in_graph(dtype: DType, precision: Option<Precision>, is_harsh: bool) -> Self {
        let has_int8_blocks = precision == Some(Precision::Int8);
        let elsewhere = precision.filter(|_| !has_int8_blocks);
        Self { has_int8_blocks, ..Self::new(dtype, elsewhere, is_harsh) }
    }

    pub fn read(&self, value: f64) -> Estimate {
        let unit = if self.read == 0.0 { 0.0 } else { self.read * value.abs() + self.floor };
        Estimate { value, unit }
    }

    pub fn store(&self, Estimate { value, unit }: Estimate) -> Estimate {
        let unit = unit + self.stored * value.abs() + self.floor;
        let may_overflow = value.abs() + TOLERANCE * unit > self.largest;
        Estimate { value: if may_overflow { f64::NAN } else { value }, unit }
    }

    /// The relative unit of a sum of `len` terms whose roundings are independent.
    pub fn of_random_sum(&self, len: usize) -> f64 {
        self.added * (len as f64).sqrt()
    }

    /// The same when they may all lean one way. They do when the terms are nearly equal, or are so
    /// small beside the total that it swallows them.
    pub fn of_leaning_sum(&self, len: usize) -> f64 {
        self.of_random_sum(len).max(self.leaning * len as f64)
    }

    /// The relative unit of a sum of `len` terms of either sign.
    pub fn of_sum(&self, len: usize) -> f64 {
        if self.is_harsh { self.of_leaning_sum(len) } else { self.of_random_sum(len) }
    }

    /// The relative unit of a sum of `len` positive terms, which f16 soon swallows on any inputs.
    pub fn of_positive_sum(&self, len: usize) -> f64 {
        if self.added > U { self.of_leaning_sum(len) } else { self.of_sum(len) }
    }
}

/// A magnitude that a value of this type, computed at this precision, safely holds.
pub(crate) fn largest_value(dtype: DType, precision: Option<Precision>) -> f64 {
    const WIDE: f32 = 1e37;
    let of_type = |dtype: DType| match dtype {
        DType::F32 | DType::BF16 => WIDE,
        _ => {
            let powers = std::iter::successors(Some(1.5f32), |size| Some(2.0 * size));
            let is_held = |size: &f32| (dtype.round(*size) / size - 1.0).abs() < 0.1;
            powers.take_while(is_held).last().map_or(1.0, |size| size.min(WIDE))
        }
    };
    let computed =
        if precision.is_some_and(Precision::has_half_range) { DType::F16 } else { dtype };
    of_type(dtype).min(of_type(computed)).into()
}
