//! A product so small that its operands are read where they lie, with no blocks to plan.

use super::near;
use super::pack::Panels;
use super::problem::Problem;
use super::profile::{Stage, Tally};
use super::strip::Strip;
use super::tile::{TILE_ROWS, tile_cols};
use crate::matrix::View;
use crate::simd::Simd;

/// # Safety
/// The problem is live and has no side of zero, and `b` is its row-major right-hand operand.
#[inline(always)]
pub(super) unsafe fn multiply<S: Simd>(s: S, problem: &Problem, b: View, tally: &mut Tally) {
    let &Problem { a, c, alpha, beta, ref epilogue, .. } = problem;
    let began = tally.begin();
    // SAFETY: the caller's promise.
    unsafe {
        near::multiply(s, &Strip { a, b: Panels::in_place(b), c, alpha, beta, lookahead: None });
        let tiles = c.rows.div_ceil(TILE_ROWS) * c.cols.div_ceil(tile_cols::<S>());
        tally.end(began, Stage::Micro, tiles, problem.flops());
        if !epilogue.is_none() {
            epilogue.apply(s, c);
        }
    }
    tally.end(began, Stage::Middle, 1, problem.flops());
}
