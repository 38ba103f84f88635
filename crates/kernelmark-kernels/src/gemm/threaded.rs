//! Sharing a matrix product among threads.

use super::blocked::{even_block, multiply, multiply_transposed};
use super::pack::{pack, packed_len};
use super::problem::{Problem, Rhs};
use super::tile::{Panels, TILE_ROWS, tile_cols};
use crate::matrix::View;
use crate::scratch::{Scratch, Sink};
use crate::simd::Simd;
use crate::team::{Team, blocks, share};

fn cycles<S: Simd>(problem: &Problem) -> usize {
    let [m, n, k] = problem.shape();
    (m * n).saturating_mul(k) / (2 * S::LANES)
}

fn on_grid<S: Simd>(
    team: &mut Team,
    problem: &Problem,
    job: &(dyn Fn(&Problem, std::ops::Range<usize>, &mut Scratch) + Sync),
) {
    let [m, n, _] = problem.shape();
    let threads = team.threads_for(cycles::<S>(problem));
    let across = threads.min(n.div_ceil(tile_cols::<S>()));
    let down = (threads / across).min(m.div_ceil(TILE_ROWS));
    team.run(down * across, |part, scratch| {
        let rows = share(m, TILE_ROWS, down, part / across);
        let cols = share(n, tile_cols::<S>(), across, part % across);
        job(&problem.rectangle(rows, cols.clone()), cols, scratch);
    });
}

/// # Safety
/// The problem is live.
pub(super) unsafe fn private_b<S: Simd>(s: S, team: &mut Team, problem: &Problem) {
    let capacity = team.capacity;
    // SAFETY: the rectangles are disjoint.
    on_grid::<S>(team, problem, &|piece, _, scratch| unsafe {
        multiply(s, piece, capacity, &mut scratch.a, &mut scratch.b)
    });
}

/// # Safety
/// The problem is live, and `b` is its right-hand operand.
pub(super) unsafe fn broadcast_b<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let capacity = team.capacity;
    // SAFETY: the rectangles are disjoint.
    on_grid::<S>(team, problem, &|piece, cols, scratch| unsafe {
        multiply_transposed(s, piece, b.col_range(cols), capacity, scratch)
    });
}

/// # Safety
/// The problem is live, and `b` is its right-hand operand.
pub(super) unsafe fn shared_b<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let [m, n, k] = problem.shape();
    let depth = even_block(k, 256, 8);
    for cols in blocks(
        0..n,
        even_block(n, team.capacity.l3 / 4 / depth, tile_cols::<S>()),
    ) {
        for terms in blocks(0..k, depth) {
            let mut slab = problem.rectangle(0..m, cols.clone()).terms(terms.clone());
            let b = b.block(terms, cols.clone());
            let packed = Sink(team.shared.reserve(packed_len::<S>(b.rows, b.cols)));
            team.split(
                b.cols,
                tile_cols::<S>(),
                cycles::<S>(&slab),
                move |cols, _| {
                    // SAFETY: each thread fills its own panels.
                    unsafe { pack(s, b.col_range(cols.clone()), packed.at(cols.start * b.rows)) };
                },
            );
            slab.b = Rhs::Packed(Panels::packed::<S>(packed.at(0), b.rows));
            // SAFETY: the slab is part of a live problem, and its panels are complete.
            unsafe { private_b(s, team, &slab) };
        }
    }
}
