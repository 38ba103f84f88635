//! A product of very few rows by a row-major B that is too large for L2, which is read once, in place.
//!
//! Each *pass* reads a few rows of B from end to end and adds them to sums in scratch memory. The tile
//! is taller and narrower than that of the blocked product, so that one or two strips take every row.

use super::blocked::spread_stride;
use super::pack::stage;
use super::plan::{even_block, is_wide};
use super::problem::Problem;
use super::profile::Stage;
use super::split_k::add_up;
use crate::caches::Capacity;
use crate::matrix::View;
use crate::simd::{LINE, Simd, for_each_vector, prefetch, prefetch_far};
use crate::team::{Team, blocks, share};

const MOST_ROWS: usize = 16;
/// Across a tile.
const VECTORS: usize = 3;
/// The rows of B in a pass of a wide tile, which are neighbours.
const DEPTH: usize = 128;
/// A narrow tile takes too little of each row for that. As in GEMV, its pass takes one row of each
/// of so many horizontal slices, which are long runs of memory.
const SLICES: usize = 8;
/// From one row of a pass's terms of A to the next.
const STRIDE: usize = DEPTH + LINE;

/// Whether this path was measured to be the faster.
#[inline]
pub(super) fn is_preferred<S: Simd>(problem: &Problem, b: View, capacity: Capacity) -> bool {
    let [m, n, k] = problem.shape();
    let suits = match is_wide::<S>() {
        true if m >= 13 => m <= MOST_ROWS && n >= 128 && k * n <= capacity.l3 / 2,
        true => matches!((m, n), (5..=6, 1024..) | (7..=8, 128..)),
        false => S::LANES == 8 && matches!((m, n), (2..=8, 512..)),
    };
    suits && b.is_row_major() && k >= DEPTH && k * n > capacity.l2
}

/// # Safety
/// The problem is live, `b` is its right-hand operand, and this path [`is_preferred`].
pub(super) unsafe fn multiply<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let ([m, n, k], l2) = (problem.shape(), team.capacity.l2);
    let threads = team.threads_for(problem.cycles::<S>().max(n * k / S::LANES));
    // Whole rows make longer runs, which is worth adding up the threads' sums if each has many.
    let [down, across] = match k >= 32 * m * threads {
        true => [threads, 1],
        false => [1, threads.min(n.div_ceil(LINE))],
    };
    let strips = m.div_ceil(2 * S::TILE_VECTORS);
    let (height, stride) = (m.div_ceil(strips), spread_stride(n));
    let rows = strips * height;
    let partials = View::new(team.shared.reserve(down * rows * stride), down * rows, n, stride);
    team.run(down * across, |part, scratch| {
        let (terms, cols) =
            (share(k, 1, down, part / across), share(n, LINE, across, part % across));
        let (first, began) = (part / across * rows, scratch.tally.begin());
        // The sums stay in L2 while B streams past them.
        for cols in blocks(cols.clone(), even_block(cols.len(), l2 / 4 / m, VECTORS * LINE)) {
            let block = Block {
                a: problem.a.col_range(terms.clone()),
                b: b.block(terms.clone(), cols.clone()),
                sums: partials.block(first..first + rows, cols),
            };
            // SAFETY: parts of the problem, and only this thread has these sums.
            unsafe {
                match (const { is_wide::<S>() }, height) {
                    (false, 2) => block.multiply::<S, 2>(s),
                    (false, 3) => block.multiply::<S, 3>(s),
                    (false, _) => block.multiply::<S, 4>(s),
                    (true, 5) => block.multiply::<S, 5>(s),
                    (true, 6) => block.multiply::<S, 6>(s),
                    (true, 7) => block.multiply::<S, 7>(s),
                    (true, _) => block.multiply::<S, 8>(s),
                }
            };
        }
        for stage in [Stage::Micro, Stage::Middle, Stage::Macro] {
            scratch.tally.end(began, stage, 1, 2 * m * terms.len() * cols.len());
        }
    });
    // SAFETY: the partial sums are complete.
    unsafe { add_up(s, team, problem, partials, down) };
}

/// `sums = a·b`. The sums have whole strips of rows, which may be more than `a` has.
#[derive(Clone, Copy)]
struct Block {
    a: View,
    b: View,
    sums: View,
}

impl Block {
    /// # Safety
    /// The shapes agree, `a` and `b` are readable, and `sums` is writable.
    unsafe fn multiply<S: Simd, const ROWS: usize>(self, s: S) {
        let Self { a, b, sums } = self;
        let mut room = [0.0; MOST_ROWS * STRIDE];
        let staged = View::new(room.as_mut_ptr(), a.rows, DEPTH, STRIDE);
        // SAFETY: the caller's promise, and the passes take each term once.
        unsafe {
            for row in 0..sums.rows {
                sums.at(row, 0).write_bytes(0, sums.cols);
            }
            if is_wide::<S>() {
                for terms in blocks(0..b.rows, DEPTH) {
                    stage(s, a.col_range(terms.clone()), staged.col_range(0..terms.len()));
                    let pass = Self { a: staged, b: b.row_range(terms), sums };
                    pass.add::<S, ROWS>(s, DEPTH * b.row_step);
                }
                return;
            }
            let apart = b.rows.div_ceil(SLICES);
            for first in 0..apart {
                let terms = (first..b.rows).step_by(apart);
                let rows = View::new(b.at(first, 0), terms.len(), b.cols, apart * b.row_step);
                for (slice, term) in terms.enumerate() {
                    (0..a.rows).for_each(|row| *staged.at(row, slice) = *a.at(row, term));
                }
                Self { a: staged, b: rows, sums }.add::<S, ROWS>(s, b.row_step);
            }
        }
    }

    /// One pass. The next one's rows of B start so many floats `later`.
    ///
    /// # Safety
    /// As for `multiply`, and `a` has [`MOST_ROWS`] that are [`STRIDE`] apart.
    unsafe fn add<S: Simd, const ROWS: usize>(self, s: S, later: usize) {
        let (cols, width) = (self.b.cols, VECTORS * S::LANES);
        let distance = cols.min(if is_wide::<S>() { 2 * width } else { 16 * LINE });
        let ahead =
            move |col: usize| distance + if col + distance < cols { 0 } else { later - cols };
        let whole = cols / width * width;
        // SAFETY: the caller's promise, and each tile is within the sums.
        s.vectorize(
            #[inline(always)]
            move || unsafe {
                for col in (0..whole).step_by(width) {
                    self.tile::<S, ROWS, VECTORS>(s, [0, col], S::LANES, Some(ahead(col)));
                    for row in (ROWS..self.sums.rows).step_by(ROWS) {
                        self.tile::<S, ROWS, VECTORS>(s, [row, col], S::LANES, None);
                    }
                }
                for_each_vector(
                    s,
                    cols - whole,
                    #[inline(always)]
                    |at, count| {
                        for row in (0..self.sums.rows).step_by(ROWS) {
                            let col = whole + at;
                            self.tile::<S, ROWS, 1>(s, [row, col], count, Some(ahead(col)));
                        }
                    },
                );
            },
        );
    }

    /// Adds to the sums from this corner on, with `count` lanes in each of `WIDTH` vectors.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
    unsafe fn tile<S: Simd, const ROWS: usize, const WIDTH: usize>(
        self,
        s: S,
        [first, col]: [usize; 2],
        count: usize,
        ahead: Option<usize>,
    ) {
        let place =
            |row: usize, at: usize| self.sums.at(first + row, 0).wrapping_add(col + at * S::LANES);
        let (a, mut b) = (self.a.at(0, 0), self.b.at(0, 0).wrapping_add(col));
        let mut sums = [[s.zero(); WIDTH]; ROWS];
        // SAFETY: the caller has this tile.
        unsafe {
            for row in 0..ROWS {
                for at in 0..WIDTH {
                    sums[row][at] = s.load_first(place(row, at), count);
                }
            }
            for term in 0..self.b.rows {
                let mut terms = [s.zero(); WIDTH];
                for at in 0..WIDTH {
                    terms[at] = s.load_first(b.add(at * S::LANES), count);
                    if let Some(ahead) = ahead.filter(|_| (at * S::LANES).is_multiple_of(LINE)) {
                        let line = b.wrapping_add(ahead + at * S::LANES);
                        // The rows of a deep pass may all compete for the same sets of L1.
                        if is_wide::<S>() { prefetch_far(line) } else { prefetch(line) }
                    }
                }
                for row in 0..ROWS {
                    let factor = s.splat(*a.add((first + row) * STRIDE + term));
                    for at in 0..WIDTH {
                        sums[row][at] = s.mul_add(factor, terms[at], sums[row][at]);
                    }
                }
                b = b.wrapping_add(self.b.row_step);
            }
            for row in 0..ROWS {
                for at in 0..WIDTH {
                    s.store_first(place(row, at), count, sums[row][at]);
                }
            }
        }
    }
}
