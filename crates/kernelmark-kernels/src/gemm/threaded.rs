//! Sharing a matrix product among threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::blocked::Worker;

use super::pack::{Panels, pack, packed_len};
use super::plan::{Blocking, even_block, grid};
use super::problem::{Problem, Rhs};
use super::profile::Stage;
use super::tile::{TILE_ROWS, tile_cols};
use crate::matrix::View;
use crate::scratch::{Scratch, Sink};
use crate::simd::{LINE, Simd};
use crate::team::{Team, blocks, share};

const SPARES_PER_THREAD: usize = 2;
const LEAST_SPARE_ROWS: usize = 10 * TILE_ROWS;

/// The threads that the product repays, at two FMAs a cycle.
pub(super) fn threads_for<S: Simd>(team: &Team, problem: &Problem) -> usize {
    team.threads_for(problem.flops() / (4 * S::LANES))
}

/// Calls `solve` with disjoint rectangles that cover C, made of `[rows, cols]` grains.
#[inline]
fn on_grid<S: Simd>(
    s: S,
    team: &mut Team,
    problem: &Problem,
    grain: [usize; 2],
    solve: impl Fn(&mut Worker<'_, S>, &Problem) + Sync,
) {
    let ([m, n, _], capacity) = (problem.shape(), team.capacity);
    let solve = |piece: &Problem, scratch: &mut Scratch| {
        let began = scratch.tally.begin();
        solve(&mut Worker { s, capacity, scratch }, piece);
        scratch.tally.end(began, Stage::Macro, 1, piece.flops());
    };
    let threads = threads_for::<S>(team, problem);
    if threads == 1 {
        return solve(problem, team.own_scratch());
    }
    let [down, across] = grid(threads, [m, n], grain);
    let parts = down * across;
    let rectangle = |part: usize| {
        [share(m, grain[0], down, part / across), share(n, grain[1], across, part % across)]
    };
    // Cores are seldom equally fast. Each thread leaves the last quarter of its rectangle as spare
    // pieces for whoever is free first, if they are tall enough to repay fetching B again.
    let spare_rows = m / down / (4 * SPARES_PER_THREAD) / grain[0] * grain[0];
    let spares = if spare_rows >= LEAST_SPARE_ROWS { SPARES_PER_THREAD } else { 0 };
    let spare = |rows: Range<usize>, index: usize| {
        rows.end - (index + 1) * spare_rows..rows.end - index * spare_rows
    };
    let next_spare = AtomicUsize::new(0);
    team.run(parts, |part, scratch| {
        let [rows, cols] = rectangle(part);
        solve(&problem.rectangle(rows.start..rows.end - spares * spare_rows, cols), scratch);
        if spares > 0 {
            let claim = || Some(next_spare.fetch_add(1, Ordering::Relaxed));
            for index in std::iter::from_fn(claim).take_while(|&index| index < spares * parts) {
                let [rows, cols] = rectangle(index % parts);
                solve(&problem.rectangle(spare(rows, index / parts), cols), scratch);
            }
        }
    });
    if spares > 0 {
        team.level_scratch(parts);
    }
}

/// # Safety
/// The problem is live and has no side of zero.
pub(super) unsafe fn private_b<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    // SAFETY: the rectangles are disjoint, and start where panels do.
    on_grid(s, team, problem, [TILE_ROWS, tile_cols::<S>()], |worker, piece| unsafe {
        worker.multiply(piece)
    });
}

/// # Safety
/// The problem is live and has no side of zero.
pub(super) unsafe fn broadcast_b<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    on_grid(s, team, problem, [tile_cols::<S>(), TILE_ROWS], |worker, piece| match piece.b {
        // SAFETY: the rectangles are disjoint.
        Rhs::Plain(b) => unsafe { worker.multiply_transposed(piece, b) },
        Rhs::Packed(_) => unreachable!("packed weights are refused any strategy but `Auto`"),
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
            on_grid(s, team, &slab, [TILE_ROWS, b.cols], |worker, piece| unsafe {
                worker.multiply(piece)
            });
        }
    }
}
