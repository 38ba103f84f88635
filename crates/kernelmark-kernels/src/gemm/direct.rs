//! A product so small that its operands are read where they lie, with no blocks to plan.

use super::epilogue::Epilogue;
use super::in_cache;
use super::pack::Panels;
use super::problem::{Problem, Rhs};
use super::profile::{Stage, Tally};
use super::strip::Strip;
use super::tile::{TILE_ROWS, tile_cols};
use crate::matrix::View;
use crate::simd::{Simd, opaque};
use crate::team::Team;
use crate::{Error, GemmOptions, Strategy};

/// # Safety
/// The problem is live and has no side of zero, and `b` is its row-major right-hand operand.
#[inline(always)]
pub(super) unsafe fn multiply<S: Simd>(s: S, problem: &Problem, b: View, tally: &mut Tally) {
    let &Problem { a, c, alpha, beta, ref epilogue, .. } = problem;
    let began = tally.begin();
    // SAFETY: the caller's promise.
    unsafe {
        in_cache::multiply_strips(
            s,
            &Strip { a, b: Panels::in_place(b), c, alpha, beta, lookahead: None },
        );
        let tiles = c.rows.div_ceil(TILE_ROWS) * c.cols.div_ceil(tile_cols::<S>());
        tally.end(began, Stage::Micro, tiles, problem.flops());
        if !epilogue.is_none() {
            epilogue.apply(s, c);
        }
    }
    tally.end(began, Stage::Middle, 1, problem.flops());
}

/// Whether the shapes agree, and make a product of whole vectors for one thread, within L1.
#[inline(always)]
pub(super) fn is_tiny<S: Simd>(
    _: S,
    team: &Team,
    [a, b, c]: [&View; 3],
    options: &GemmOptions<'_>,
) -> bool {
    let ([m, n, k], l1) = ([c.rows, c.cols, a.cols], team.capacity.l1);
    (a.rows, b.rows, b.cols) == (m, k, n)
        && options.strategy == Strategy::Auto
        && a.is_row_major()
        && b.is_row_major()
        && m > 1
        && k > 0
        && n >= tile_cols::<S>()
        && n.is_multiple_of(S::LANES)
        && m * k + k * b.row_step <= l1
        && team.threads_for(m * n * k / (2 * S::LANES)) == 1
}

/// # Safety
/// The product [`is_tiny`], its operands are readable and `c` is writable.
#[inline(always)]
pub(super) unsafe fn multiply_tiny<S: Simd>(
    s: S,
    [a, b, c]: [&View; 3],
    options: &GemmOptions<'_>,
    tally: &mut Tally,
) -> Result<(), Error> {
    // Field by field: a wider load of what the caller has just stored would wait for it to retire.
    let [a, b, c] =
        [a, b, c].map(|view| View::new(opaque(view.at(0, 0)), view.rows, view.cols, view.row_step));
    let (alpha, beta) = (options.alpha, options.beta);
    let problem =
        Problem { a, b: Rhs::Plain(b), c, alpha, beta, epilogue: Epilogue::new(options, c)? };
    let began = tally.begin();
    // SAFETY: the caller's promise.
    unsafe { multiply(s, &problem, b, tally) };
    tally.end(began, Stage::Macro, 1, problem.flops());
    Ok(())
}
