//! The error of activations that are rounded to 8 bits, with a scale for each block.

use super::{Estimate, ONE_ROUNDING, TOLERANCE};

/// The most elements that may share a scale.
const BLOCK: usize = 256;
/// A scale may be kept in an f16, as ggml's are. These are its roundoff and its underflow.
const OF_SCALE: f64 = 1.0 / 2048.0;
const LEAST_SCALE: f64 = 1.0 / (1 << 25) as f64;
/// Each term's error has a hard bound and either sign. By Hoeffding's inequality, under one sum in
/// 10¹⁰ errs by more than this many times the root of the summed squares of those bounds.
const BOUNDS: f64 = 7.0;

/// What the rounding of the scales adds to a sum's unit, relative to the sum.
pub(super) const UNIT_OF_SCALES: f64 = OF_SCALE * ONE_ROUNDING;

/// Half of the widest step that each stretch of one row may be rounded to.
pub(super) struct Blocks(Vec<f64>);

impl Blocks {
    pub fn new(len: usize, value: impl Fn(usize) -> f64) -> Self {
        let largest_from = |start: usize| {
            (start..len.min(start + BLOCK)).map(|at| value(at).abs()).fold(0.0, f64::max)
        };
        let largest: Vec<f64> = (0..len).step_by(BLOCK).map(largest_from).collect();
        // A block whose size does not divide 256 may reach into the stretch on either side.
        let half_step = |at: usize| {
            let near = &largest[at.saturating_sub(1)..largest.len().min(at + 2)];
            near.iter().copied().fold(0.0, f64::max) / 254.0
        };
        Self((0..largest.len()).map(half_step).collect())
    }

    pub fn round(&self, at: usize, Estimate { value, unit }: Estimate) -> Estimate {
        // Zero is always a level, so a value never moves by more than its own size.
        let size = value.abs();
        let bound = size.min(self.0[at / BLOCK]) + OF_SCALE * size + size.min(127.0 * LEAST_SCALE);
        Estimate { value, unit: unit + BOUNDS / TOLERANCE * bound }
    }
}
