//! Sharing a matrix product among threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::balance::solve_pieces;
use super::blocked::Worker;
use super::dots::DOT_ROWS;
use super::epilogue::Epilogue;
use super::grid::Grid;
use super::pack::{Panels, pack, packed_len};
use super::plan::{BAND, Blocking, MOST_ROWS, even_block};
use super::problem::{Problem, Rhs};
use super::profile::Stage;
use super::tile::{TILE_ROWS, tile_cols};
use crate::matrix::View;
use crate::scratch::{Scratch, Sink};
use crate::simd::{LINE, Simd};
use crate::team::{Team, blocks, share};

/// Finer than a strip, since 64 rows would otherwise divide as 36 and 28.
const ROW_GRAIN: usize = 2;
const SPARES_PER_THREAD: usize = 2;
const LEAST_SPARE_ROWS: usize = 10 * TILE_ROWS;

/// The threads that the product repays.
pub(super) fn threads_for<S: Simd>(team: &Team, problem: &Problem) -> usize {
    team.threads_for(problem.cycles::<S>())
}

/// Solves the product as rectangles of C that are made of `[rows, cols]` grains.
///
/// # Safety
/// The problem is live and has no side of zero. With packed B, a grain holds whole panels.
#[inline]
unsafe fn on_grid<S: Simd>(s: S, team: &mut Team, problem: &Problem, grain: [usize; 2]) {
    let grid = Grid::new(threads_for::<S>(team, problem), problem, grain);
    // SAFETY: the rectangles are disjoint, and start where panels do.
    unsafe {
        // Threads can even out only their last block of rows, which is too little of a tall one.
        if grid.parts() == 1 || grid.rows() > 2 * MOST_ROWS {
            with_spare_rows(s, team, problem, &grid, |worker, piece| worker.multiply(piece));
        } else if problem.epilogue.is_smooth() && grid.has_seams() && grid.rows() < 2 * BAND {
            // These blocks are too narrow for an activation to run fast in, and C is small beside B.
            let plain = Problem { epilogue: Epilogue::NONE, ..*problem };
            solve_pieces(s, team, grid.parts(), |part| grid.piece(&plain, part));
            let [m, n, _] = problem.shape();
            team.split(m, 1, 2 * m * n, |rows, _| {
                let Problem { c, epilogue, .. } = problem.rectangle(rows, 0..n);
                epilogue.apply(s, c);
            });
        } else {
            solve_pieces(s, team, grid.parts(), |part| grid.piece(problem, part));
        }
    }
}

/// Calls `solve` with disjoint rectangles that cover C. Each thread leaves the last quarter of its
/// own as spare pieces for whoever is free first, if they are tall enough to repay fetching B again.
#[inline]
fn with_spare_rows<S: Simd>(
    s: S,
    team: &mut Team,
    problem: &Problem,
    grid: &Grid,
    solve: impl Fn(&mut Worker<'_, S>, &Problem) + Sync,
) {
    let (parts, capacity) = (grid.parts(), team.capacity);
    let solve = |piece: &Problem, scratch: &mut Scratch| {
        let began = scratch.tally.begin();
        solve(&mut Worker { s, capacity, scratch }, piece);
        scratch.tally.end(began, Stage::Macro, 1, piece.flops());
    };
    if parts == 1 {
        return solve(problem, team.own_scratch());
    }
    let spare_rows = grid.rows() / (4 * SPARES_PER_THREAD) / grid.grain[0] * grid.grain[0];
    let spares = if spare_rows >= LEAST_SPARE_ROWS { SPARES_PER_THREAD } else { 0 };
    let spare = |rows: Range<usize>, index: usize| {
        rows.end - (index + 1) * spare_rows..rows.end - index * spare_rows
    };
    let next_spare = AtomicUsize::new(0);
    let job = |team: &mut Team| {
        team.run(parts, |part, scratch| {
            let [rows, cols] = grid.rectangle(part);
            solve(&problem.rectangle(rows.start..rows.end - spares * spare_rows, cols), scratch);
            if spares > 0 {
                let claim = || Some(next_spare.fetch_add(1, Ordering::Relaxed));
                for index in std::iter::from_fn(claim).take_while(|&index| index < spares * parts) {
                    let [rows, cols] = grid.rectangle(index % parts);
                    solve(&problem.rectangle(spare(rows, index / parts), cols), scratch);
                }
            }
        })
    };
    if spares > 0 { team.with_level_scratch(parts, job) } else { job(team) }
}

/// # Safety
/// The problem is live and has no side of zero.
pub(super) unsafe fn private_b<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    // SAFETY: the caller's promise.
    unsafe { on_grid(s, team, problem, [ROW_GRAIN, tile_cols::<S>()]) };
}

/// # Safety
/// The problem is live and has no side of zero.
pub(super) unsafe fn broadcast_b<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    let grid = Grid::new(threads_for::<S>(team, problem), problem, [tile_cols::<S>(), TILE_ROWS]);
    with_spare_rows(s, team, problem, &grid, |worker, piece| match piece.b {
        // SAFETY: the rectangles are disjoint.
        Rhs::Plain(b) => unsafe { worker.multiply_transposed(piece, b) },
        Rhs::Packed(_) => unreachable!("packed weights are refused any strategy but `Auto`"),
    });
}

/// # Safety
/// The problem is live and has no side of zero, and its A is row-major.
pub(super) unsafe fn dots<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    // A few rows or columns go at the speed of memory, not of the arithmetic.
    let [m, n, k] = problem.shape();
    let cycles = problem.cycles::<S>().max((m + n) * k / S::LANES);
    let grid = Grid::new(team.threads_for(cycles), problem, [DOT_ROWS, LINE]);
    with_spare_rows(s, team, problem, &grid, |worker, piece| match piece.b {
        // SAFETY: the rectangles are disjoint.
        Rhs::Plain(b) => unsafe { worker.multiply_by_dots(piece, b) },
        Rhs::Packed(_) => unreachable!("packed weights have their lanes along a row"),
    });
}

/// Packs a slab of B that stays in L3, multiplies by it, and moves on to the next.
///
/// # Safety
/// The problem is live and has no side of zero, and `b` is its right-hand operand.
pub(super) unsafe fn shared_b<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let ([m, n, k], capacity) = (problem.shape(), team.capacity);
    let room = capacity.l3 / 16;
    let width = even_block(n, room / Blocking::full_depth(capacity), tile_cols::<S>());
    let depth = even_block(k, room / width, LINE);
    for cols in blocks(0..n, width) {
        for terms in blocks(0..k, depth) {
            let mut slab = problem.rectangle(0..m, cols.clone()).terms(terms.clone());
            let b = b.block(terms, cols.clone());
            let packed = Sink(team.shared.reserve(packed_len::<S>(b.rows, b.cols)));
            let packers = threads_for::<S>(team, &slab).min(b.cols.div_ceil(tile_cols::<S>()));
            team.run(packers, move |part, scratch| {
                let cols = share(b.cols, tile_cols::<S>(), packers, part);
                let began = scratch.tally.begin();
                // SAFETY: each thread fills its own panels.
                unsafe { pack(s, b.col_range(cols.clone()), packed.at(cols.start * b.rows)) };
                scratch.tally.end(began, Stage::Packing, 1, 0);
                scratch.tally.end(began, Stage::Macro, 0, 0);
            });
            slab.b = Rhs::Packed(Panels::packed::<S>(packed.at(0), b.rows));
            // One grain across makes every thread take rows, and read all the panels.
            // SAFETY: the slab is part of a live problem, and its panels are complete.
            unsafe { on_grid(s, team, &slab, [ROW_GRAIN, b.cols]) };
        }
    }
}
