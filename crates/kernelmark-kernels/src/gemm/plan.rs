//! The rules that turn a shape and the cache sizes into blocks and a choice of path.

use super::problem::{Problem, Rhs};
use super::tile::{TILE_ROWS, tile_cols};
use crate::caches::Capacity;

use crate::matrix::View;
use crate::simd::{LINE, Simd};

/// Rows of A that are staged and prefetched together: whole strips, and whole lines of a
/// transposed A.
pub(super) const BAND: usize = 48;

/// Rows in a block. Each is a page of A and a page of C, and together they should fit the TLB.
pub(super) const MOST_ROWS: usize = 16 * BAND;

/// The size, a multiple of `grain`, that cuts `len` into equal blocks of at most about `most`.
#[inline]
pub(super) fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(grain) }
}

/// Whether rows this far apart compete for the same sets of L1, whose ways are a page long.
fn rows_collide(stride: usize) -> bool {
    const PAGE: usize = 4096 / size_of::<f32>();
    stride >= PAGE - LINE && (stride + LINE / 2) % PAGE < LINE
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
        let prefetches = m * k + k * n + m * n > capacity.l2 / 2;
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
        let is_reused = n >= if rows_collide(problem.a.row_step) { 128 } else { 768 };
        Self {
            depth,
            width: if n * depth <= area {
                n
            } else {
                even_block(n, area / depth, tile_cols::<S>())
            },
            height: even_block(m, MOST_ROWS, BAND),
            stages_a: !problem.a.is_row_major() || (prefetches && is_reused),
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

/// Whether `rows` rows of A should read this row-major block of B where it lies, unpacked.
#[inline]
pub(super) fn reads_in_place<S: Simd>(rows: usize, b: View, capacity: Capacity) -> bool {
    let is_compact = b.rows * b.row_step <= 2 * capacity.l1;
    // A load that straddles two lines costs two, each time that a strip makes it.
    let is_aligned = ((b.at(0, 0).addr() / size_of::<f32>()) | b.row_step).is_multiple_of(S::LANES);
    rows <= TILE_ROWS || (is_compact && (is_aligned || rows < 2 * BAND))
}

/// About how many cycles one thread takes, with B loaded as vectors and A broadcast.
fn cycles<S: Simd>([m, n, k]: [usize; 3], transposes_a: bool, transposes_b: bool) -> f32 {
    // A tile starts two FMAs a cycle, but cannot take a term faster than an FMA's latency.
    let tile = |vectors: usize| (m * vectors).max(8 * m.div_ceil(TILE_ROWS)) as f32 / 2.0;
    let ragged = (n % tile_cols::<S>()).div_ceil(S::LANES);
    let arithmetic = (n / tile_cols::<S>()) as f32 * tile(S::TILE_VECTORS)
        + if ragged > 0 { tile(ragged) } else { 0.0 };
    let fetch = |transposes: bool| if transposes { TRANSPOSE_CYCLES } else { 0.0 };
    k as f32 * (arithmetic + m as f32 * fetch(transposes_a) + n as f32 * fetch(transposes_b))
}

/// About what it costs to transpose one float.
const TRANSPOSE_CYCLES: f32 = 0.25;

/// Whether `Cᵀ = Bᵀ·Aᵀ` is cheaper: it can waste fewer lanes, or transpose a smaller operand.
#[inline]
pub(super) fn prefers_broadcast_b<S: Simd>(problem: &Problem, b: View) -> bool {
    let [m, n, k] = problem.shape();
    let (a_is_rows, b_is_rows) = (problem.a.is_row_major(), b.is_row_major());
    if a_is_rows && b_is_rows && n >= tile_cols::<S>() {
        return false;
    }
    // A near tie goes to the plain order, which needs no scratch for C.
    let transposing_c =
        (m * n) as f32 * TRANSPOSE_CYCLES * if problem.beta == 0.0 { 2.5 } else { 5.0 };
    1.03 * cycles::<S>([n, m, k], b_is_rows, a_is_rows) + transposing_c
        < cycles::<S>([m, n, k], !a_is_rows, !b_is_rows)
}

/// Whether packing B once is cheaper. Alone, a thread packs it anew for every block of rows, and
/// so does every thread that shares its columns. Rows must be plentiful, as threads split only them.
#[inline]
pub(super) fn prefers_shared_b(problem: &Problem, threads: usize, capacity: Capacity) -> bool {
    let [m, n, k] = problem.shape();
    threads > 1 && m > MOST_ROWS && m >= 4 * BAND * threads && k * n > capacity.l2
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
