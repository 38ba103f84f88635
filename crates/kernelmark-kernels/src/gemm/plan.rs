//! The rules that turn a shape and the cache sizes into blocks, and say which operands are copied.

use super::problem::{Problem, Rhs};
use super::tile::{TILE_ROWS, tile_cols};
use crate::caches::Capacity;

use crate::matrix::View;
use crate::simd::{LINE, Simd};

/// Rows of A that are staged and prefetched together: whole strips, and whole lines of a
/// transposed A.
pub(super) const BAND: usize = 48;

/// Rows in a block, or half of them for a wide tile. Each is a page of A and a page of C, and
/// together they should fit the TLB.
pub(super) const MOST_ROWS: usize = 16 * BAND;

/// The size, `len` or a multiple of `grain`, that cuts `len` into equal blocks of at most about `most`.
#[inline]
pub(super) fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most {
        len
    } else {
        len.div_ceil(len.div_ceil(most)).next_multiple_of(grain).min(len)
    }
}

/// Whether a row of the tile is four cache lines, as with AVX-512. Such a tile reads little of A for
/// each FMA, and gets through B so fast that packing it costs more.
pub(super) const fn is_wide<S: Simd>() -> bool {
    S::LANES == LINE && S::TILE_VECTORS == super::panelwise::VECTORS
}

/// Floats in a way of L1. Rows that are this far apart compete for the same sets.
const PAGE: usize = 4096 / size_of::<f32>();

fn is_near_multiple(stride: usize, period: usize) -> bool {
    stride >= period - LINE && (stride + LINE / 2) % period < LINE
}

/// Whether the operands stay in L2.
#[inline]
pub(super) fn fits_in_l2(problem: &Problem, capacity: Capacity) -> bool {
    let [m, n, k] = problem.shape();
    m * k + k * n + m * n <= capacity.l2 / 2
}

/// How one thread cuts up its product.
pub(super) struct Blocking {
    /// Terms in a block: a strip of A this deep stays in L1.
    pub depth: usize,
    /// Columns in a block: B's block stays in L2.
    pub width: usize,
    /// Rows in a block: A's block stays in L3.
    pub height: usize,
    /// Whether A is copied, so that its rows are contiguous, close and in different cache sets.
    pub stages_a: bool,
    /// Whether the operands are too large for L2, so that prefetching pays.
    pub prefetches: bool,
}

impl Blocking {
    /// The depth at which a strip of A fills three eighths of L1, which B streams through.
    pub(super) fn full_depth(capacity: Capacity) -> usize {
        capacity.l1 / 16
    }

    #[inline]
    pub(super) fn new<S: Simd>(problem: &Problem, capacity: Capacity) -> Self {
        let [m, n, k] = problem.shape();
        let prefetches = !fits_in_l2(problem, capacity);
        let reads_rows_of_b = matches!(problem.b, Rhs::Plain(b) if b.is_row_major());
        // A quarter of L2 for the block leaves room for the next one to arrive, for A and C to
        // pass through, and for pages that the system happened to map to the same sets.
        let (mut area, mut depth) = (capacity.l2 / 4, Self::full_depth(capacity));
        if prefetches && reads_rows_of_b && m < 2 * BAND && n > 2 * area / depth {
            // With few rows B hardly stays, so a smaller block leaves L2 to A and C. The very
            // fewest wait on B, which arrives fastest in long runs along its rows.
            (area, depth) =
                if m <= BAND / 2 { (area * 3 / 4, depth / 8) } else { (area * 3 / 8, depth / 2) };
        }
        let depth = even_block(k, depth, LINE);
        // Copying a row of A costs as much as multiplying it by a few columns, and saves under one
        // part in a hundred, or several if the rows collide.
        let is_reused = n >= if is_near_multiple(problem.a.row_step, PAGE) { 128 } else { 768 };
        Self {
            depth,
            width: if n * depth <= area {
                n
            } else {
                even_block(n, area / depth, tile_cols::<S>())
            },
            height: even_block(m, if is_wide::<S>() { 2 * MOST_ROWS } else { MOST_ROWS }, BAND),
            stages_a: if problem.a.is_row_major() {
                prefetches && is_reused && !is_wide::<S>()
            } else {
                !reads_transposed_a::<S>(problem, capacity)
            },
            prefetches,
        }
    }

    /// The last block of rows, with its last block of terms.
    pub(super) fn last_slab(&self, problem: &Problem) -> Problem {
        let [m, n, k] = problem.shape();
        let last = |len: usize, step: usize| (len - 1) / step * step..len;
        problem.rectangle(last(m, self.height), 0..n).terms(last(k, self.depth))
    }
}

/// How a few rows take B a panel at a time.
#[derive(Clone, Copy)]
pub(super) struct Panelwise {
    /// Terms in a panel, which fills half of L1.
    pub depth: usize,
    /// Whether a panel is copied, because its rows would crowd into a few sets of L1.
    pub packs_b: bool,
}

impl Panelwise {
    /// `None` unless the strips are too few to hide the wait for a whole block of B. A tile that is
    /// not wide would take too short a run of memory from each row.
    #[inline]
    pub(super) fn new<S: Simd>(problem: &Problem, capacity: Capacity) -> Option<Self> {
        let ([m, n, k], Rhs::Plain(b)) = (problem.shape(), problem.b) else { return None };
        // From eight rows on, every strip has at least four.
        let has_few_rows = (8..2 * BAND).contains(&m);
        let streams_b = b.is_row_major() && k * n > capacity.l2 && n >= 4 * tile_cols::<S>();
        (is_wide::<S>() && has_few_rows && streams_b).then(|| Self {
            depth: even_block(k, capacity.l1 / 2 / tile_cols::<S>(), LINE),
            packs_b: is_near_multiple(b.row_step, PAGE / 4),
        })
    }
}

/// Whether the whole product is one block that needs no copy and no prefetching.
#[inline]
pub(super) fn is_direct<S: Simd>(problem: &Problem, b: View, capacity: Capacity) -> bool {
    let [m, _, k] = problem.shape();
    b.is_row_major()
        && k <= Blocking::full_depth(capacity)
        && fits_in_l2(problem, capacity)
        && reads_in_place::<S>(m, b, capacity)
        && (problem.a.is_row_major() || columns_stay_in_l1(problem.a, capacity))
}

/// Whether a transposed A is broadcast from where it lies. A strip that prefetches or packs cannot.
fn reads_transposed_a<S: Simd>(problem: &Problem, capacity: Capacity) -> bool {
    let packs_in_a_strip =
        problem.c.rows > TILE_ROWS && matches!(problem.b, Rhs::Plain(b) if b.is_row_major());
    !packs_in_a_strip && fits_in_l2(problem, capacity) && columns_stay_in_l1(problem.a, capacity)
}

/// Whether a strip of a transposed A, which takes a line for each term, is still there for the next.
#[inline]
fn columns_stay_in_l1(a: View, capacity: Capacity) -> bool {
    let crowding = if is_near_multiple(a.col_step, PAGE / 4) { 16 } else { 1 };
    a.cols * a.col_step.min(LINE) * crowding <= capacity.l1 / 2
}

/// Whether `rows` rows of A should read this row-major block of B where it lies, unpacked.
#[inline]
pub(super) fn reads_in_place<S: Simd>(rows: usize, b: View, capacity: Capacity) -> bool {
    let room = if is_wide::<S>() { capacity.l2 / 4 } else { 2 * capacity.l1 };
    let is_compact = b.rows * b.row_step <= room;
    // A load that straddles two lines costs two, each time that a strip makes it.
    let is_aligned = ((b.at(0, 0).addr() / size_of::<f32>()) | b.row_step).is_multiple_of(S::LANES);
    rows <= TILE_ROWS || (is_compact && (is_aligned || rows < 2 * BAND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_never_larger_than_what_it_cuts() {
        assert_eq!(
            [even_block(48, 42, 64), even_block(130, 64, 16), even_block(9, 9, 4)],
            [48, 48, 9]
        );
    }
}
