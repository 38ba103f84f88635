//! A product of a few rows by a large B, which goes at the speed at which B arrives.
//!
//! The two inner loops of the blocked product change places: a shallow panel of B stays in L1 while
//! all the strips pass over it. They fetch the next panel meanwhile, a line or two for each term,
//! so memory is never idle and never asked for a burst.

use super::blocked::{Worker, spread_stride};
use super::lookahead::{Lookahead, Prefetcher, TERMS_PER_TURN};
use super::pack::{Panels, stage};
use super::plan::Panelwise;
use super::problem::Problem;
use super::profile::Stage;
use super::strip::{Strip, strips};
use super::tile::{Feed, TILE_ROWS, Tile, tile_cols};
use crate::matrix::View;
use crate::simd::{LINE, Simd, opaque, prefetch_far};
use crate::team::blocks;

/// Vectors across the only tile that this order is for. Each is a cache line.
pub(super) const VECTORS: usize = 4;

impl<S: Simd> Worker<'_, S> {
    /// # Safety
    /// The problem is live and `b` is its right-hand operand, and the plan is theirs.
    pub(super) unsafe fn multiply_panelwise(
        &mut self,
        problem: &Problem,
        b: View,
        plan: Panelwise,
    ) {
        let (s, [m, n, k], width) = (self.s, problem.shape(), tile_cols::<S>());
        let stride = spread_stride(plan.depth);
        let room_for_a = self.scratch.a.reserve(m * stride);
        let room_for_b = self.scratch.b.reserve(plan.depth * width);
        let tally = &mut self.scratch.tally;
        for terms in blocks(0..k, plan.depth) {
            let Problem { a: source, c, alpha, beta, epilogue, .. } = problem.terms(terms.clone());
            let a = View::new(room_for_a, m, terms.len(), stride);
            let slab_began = tally.begin();
            // SAFETY: `a` is scratch of the shape of `source`.
            unsafe { stage(s, source, a) };
            tally.end(slab_began, Stage::Packing, 1, 0);
            for cols in blocks(0..n, width) {
                let (row, col) =
                    if cols.end < n { (terms.start, cols.end) } else { (terms.end, 0) };
                let next = b.block(row..k.min(row + plan.depth), col..n.min(col + width));
                let panel = Panel {
                    a,
                    b: b.block(terms.clone(), cols.clone()),
                    c: c.col_range(cols.clone()),
                    alpha,
                    beta,
                    packed: (plan.packs_b && cols.len() == width).then_some(room_for_b),
                    next: (row < k).then_some(next),
                };
                let began = tally.begin();
                // SAFETY: a part of the problem, and the plan has at least two strips.
                unsafe { panel.multiply(s) };
                let flops = 2 * m * cols.len() * terms.len();
                tally.end(began, Stage::Micro, m.div_ceil(TILE_ROWS), flops);
            }
            // SAFETY: the last slab alone has an epilogue, and C is then complete.
            unsafe { epilogue.apply(s, c) };
            tally.end(slab_began, Stage::Middle, 1, 2 * m * n * terms.len());
        }
    }
}

/// `c = alpha·a·b + beta·c` for one column of tiles.
struct Panel {
    a: View,
    b: View,
    c: View,
    alpha: f32,
    beta: f32,
    /// Where the first strip leaves a copy of `b` for the others.
    packed: Option<*mut f32>,
    next: Option<View>,
}

impl Panel {
    /// # Safety
    /// The operands are live, and have so many rows that every strip gets at least four.
    unsafe fn multiply<S: Simd>(&self, s: S) {
        let &Self { a, b, c, alpha, beta, packed, next } = self;
        let count = c.rows.div_ceil(TILE_ROWS);
        let mut strip = Strip { a, b: Panels::in_place(b), c, alpha, beta, lookahead: None };
        if c.cols <= (VECTORS - 1) * S::LANES {
            let turns = count * (a.cols / TERMS_PER_TURN);
            strip.lookahead = next.map(|next| Lookahead::over(next, turns));
            for rows in strips(0..c.rows) {
                (strip.a, strip.c) = (a.row_range(rows.clone()), c.row_range(rows));
                // SAFETY: the caller's promise.
                unsafe { strip.multiply(s) };
            }
            return;
        }
        s.vectorize(
            #[inline(always)]
            move || {
                let (lanes, next) = (c.cols - (VECTORS - 1) * S::LANES, next.unwrap_or(b));
                // If a row straddles lines, the panel before had the first.
                let mut line = next.at(0, 0).wrapping_add(LINE - 1).cast_const();
                for (index, rows) in strips(0..c.rows).enumerate() {
                    (strip.a, strip.c) = (a.row_range(rows.clone()), c.row_range(rows));
                    let pace = pace(index, count);
                    let step = if pace == 0 { 0 } else { next.row_step };
                    let packs = packed.filter(|_| index == 0);
                    // SAFETY: the strip is a part of the panel, and `packed` has room for all of it.
                    unsafe {
                        if pace == 2 {
                            tile(s, &strip, lanes, packs, NextPanel::<2> { line, step });
                        } else {
                            tile(s, &strip, lanes, packs, NextPanel::<1> { line, step });
                        }
                    }
                    line = line.wrapping_add(pace * (a.cols / TERMS_PER_TURN) * step);
                    if let Some(packed) = packs {
                        strip.b = Panels::packed::<S>(packed, a.cols);
                    }
                }
            },
        );
    }
}

/// The lines for each term that a strip prefetches, so that the `count` strips ask for a whole row
/// of the next panel. The first is spared if possible, since it waits for this panel.
#[inline(always)]
fn pace(index: usize, count: usize) -> usize {
    match (count, index) {
        (2, _) | (3, 1) => 2,
        _ => usize::from(index + VECTORS >= count),
    }
}

/// # Safety
/// The strip is live, has four to six rows and one tile, with `lanes` in its last vector.
#[inline(always)]
unsafe fn tile<S: Simd>(
    s: S,
    strip: &Strip,
    lanes: usize,
    packed: Option<*mut f32>,
    mut ahead: impl Prefetcher,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match packed {
            Some(to) => {
                of_any_height(s, strip, Feed::Packing { to, prefetches: false }, &mut ahead)
            }
            // A mask of all the lanes costs nothing here, and saves compiling a third set of tiles.
            None => of_any_height(s, strip, Feed::Ragged(lanes), &mut ahead),
        }
    }
}

#[inline(always)]
unsafe fn of_any_height<S: Simd>(s: S, strip: &Strip, feed: Feed, ahead: &mut impl Prefetcher) {
    // SAFETY: the caller's promise, and each arm has the right number of rows.
    unsafe {
        match strip.c.rows {
            4 => Tile::<S, 4, VECTORS>::run(s, strip, 0, feed, ahead),
            5 => Tile::<S, 5, VECTORS>::run(s, strip, 0, feed, ahead),
            _ => Tile::<S, TILE_ROWS, VECTORS>::run(s, strip, 0, feed, ahead),
        }
    }
}

/// A walk over the rows of a panel at `PACE` lines for each term. It never reads, so it may overrun.
struct NextPanel<const PACE: usize> {
    line: *const f32,
    step: usize,
}

impl<const PACE: usize> Prefetcher for NextPanel<PACE> {
    #[inline(always)]
    fn is_on(&self) -> bool {
        true
    }

    #[inline(always)]
    fn before_term(&mut self, term: usize) {
        for vector in (term * PACE..(term + 1) * PACE).map(|line| line % VECTORS) {
            prefetch_far(self.line.wrapping_add(vector * LINE));
            if vector == VECTORS - 1 {
                self.line = opaque(self.line.wrapping_add(self.step));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strips_together_fetch_one_panel() {
        for count in 2..20 {
            assert_eq!((0..count).map(|index| pace(index, count)).sum::<usize>(), VECTORS);
        }
    }
}
