//! The rules that choose how a product lies in the vector lanes, and how threads share it.

use super::distant_dots;
use super::dots::DOT_ROWS;
use super::plan::{BAND, MOST_ROWS, fits_in_l2, is_wide};
use super::problem::{Problem, Rhs};
use super::tile::{TILE_ROWS, tile_cols};
use crate::caches::Capacity;
use crate::matrix::View;
use crate::simd::Simd;

/// About what it costs to transpose one float.
const TRANSPOSE_CYCLES: f32 = 0.35;
/// About what it costs to set up another product.
const CALL_CYCLES: usize = 300;

/// What the lanes of a vector run along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lanes {
    /// A row of C, with A broadcast.
    Row,
    /// A column of C, with B broadcast: `Cᵀ = Bᵀ·Aᵀ`.
    Column,
    /// The terms of a sum.
    Terms,
}

/// The cheapest of the three: each can waste fewer lanes, or transpose a smaller operand.
#[inline]
pub(super) fn lanes<S: Simd>(problem: &Problem, b: View, capacity: Capacity) -> Lanes {
    let [m, n, k] = problem.shape();
    let (a_is_rows, b_is_rows) = (problem.a.is_row_major(), b.is_row_major());
    if a_is_rows && b_is_rows && n >= tile_cols::<S>() {
        return Lanes::Row;
    }
    if a_is_rows && !b_is_rows && distant_dots::suits::<S>([m, n, k], capacity) {
        return Lanes::Terms;
    }
    let price = |is_paid: bool, cycles: f32| if is_paid { cycles } else { 0.0 };
    // The operand that is broadcast may need no copy if it is in L2, and waits on memory if not.
    let broadcast = if fits_in_l2(problem, capacity) { 0.25 } else { 0.5 };
    let by_row = tile_cycles::<S>(
        [m, n, k],
        price(!a_is_rows, broadcast),
        price(!b_is_rows, TRANSPOSE_CYCLES),
    );
    // A near tie goes to the row, which needs no scratch for C.
    let by_column =
        1.03 * tile_cycles::<S>(
            [n, m, k],
            price(b_is_rows, broadcast),
            price(a_is_rows, TRANSPOSE_CYCLES),
        ) + (m * n) as f32 * TRANSPOSE_CYCLES * if problem.beta == 0.0 { 1.5 } else { 3.0 };
    // With few registers a tile loads more for each FMA. Adding up the lanes costs a few FMAs more.
    let per_vector = if S::TILE_VECTORS == 4 { 0.56 } else { 0.7 };
    let by_terms = (m.next_multiple_of(DOT_ROWS) * n) as f32
        * (per_vector * k.div_ceil(S::LANES) as f32 + 2.5)
        + price(b_is_rows, (n * k) as f32 * TRANSPOSE_CYCLES)
        + CALL_CYCLES as f32 / 2.0;
    if a_is_rows && by_terms < by_row.min(by_column) {
        Lanes::Terms
    } else if by_column < by_row {
        Lanes::Column
    } else {
        Lanes::Row
    }
}

/// About how many cycles one thread takes with its lanes along a row, if it pays these prices for
/// each float of A and of B.
fn tile_cycles<S: Simd>([m, n, k]: [usize; 3], fetch_a: f32, fetch_b: f32) -> f32 {
    // A tile starts two FMAs a cycle, but cannot take a term faster than an FMA's latency.
    let tile = |vectors: usize| (m * vectors).max(8 * m.div_ceil(TILE_ROWS)) as f32 / 2.0;
    let ragged = (n % tile_cols::<S>()).div_ceil(S::LANES);
    let arithmetic = (n / tile_cols::<S>()) as f32 * tile(S::TILE_VECTORS)
        + if ragged > 0 { tile(ragged) } else { 0.0 };
    k as f32 * (arithmetic + m as f32 * fetch_a + n as f32 * fetch_b)
}

/// Where the last few columns start, if they are cheaper with the lanes along A's rows or columns
/// than in a vector that is mostly empty.
#[inline]
pub(super) fn thin_edge<S: Simd>(problem: &Problem, capacity: Capacity) -> Option<usize> {
    let [m, n, k] = problem.shape();
    let spare = n % S::LANES;
    let is_thin = n > S::LANES && (1..=S::LANES / 2).contains(&spare);
    // The edge reads A again.
    if !is_thin || matches!(problem.b, Rhs::Packed(_)) || m * k > capacity.l2 / 2 {
        return None;
    }
    let gathering = 2 * spare * k;
    let cycles = if problem.a.is_row_major() {
        spare * m * (k.div_ceil(S::LANES) + 3)
    } else {
        k * m.div_ceil(tile_cols::<S>()) * (spare * S::TILE_VECTORS / 2).max(4) + 2 * m * spare
    };
    (gathering + cycles + CALL_CYCLES < m * k / 2).then_some(n - spare)
}

/// Whether packing B once is cheaper. Alone, a thread packs it anew for every block of rows, and
/// so does every thread that shares its columns. Rows must be plentiful, as threads split only them.
/// A wide tile gains from it only once each thread has several blocks of rows.
#[inline]
pub(super) fn prefers_shared_b<S: Simd>(
    problem: &Problem,
    threads: usize,
    capacity: Capacity,
) -> bool {
    let [m, n, k] = problem.shape();
    let least_rows = if is_wide::<S>() { 2 * MOST_ROWS * threads } else { MOST_ROWS };
    threads > 1 && m > least_rows && m >= 4 * BAND * threads && k * n > capacity.l2
}

/// Whether the sum is so long beside C that adding up the threads' copies of C costs less than
/// having several threads fetch the same operand.
#[inline]
pub(super) fn prefers_split_k(problem: &Problem, threads: usize, capacity: Capacity) -> bool {
    let [m, n, k] = problem.shape();
    // A shorter sum does not repay the second round of work, unless C is too small to divide.
    let least_terms = if m * n < 400 * threads { 128 } else { 512 };
    threads > 1 && k / threads >= m.max(n).max(least_terms) && m * n <= capacity.l2
}
