//! Dot products of very few rows with columns that are too many for L2.
//!
//! As in GEMV, the columns are cut into slices that are long runs of memory, and a tile takes one
//! column of each. It has exactly the rows that there are.

use super::dots::Dots;
use crate::caches::Capacity;
use crate::simd::{LINE, Simd, for_each_vector, prefetch_vector};

const SLICES: usize = 4;
/// How far ahead in each slice to prefetch, in floats.
const AHEAD: usize = 32 * LINE;

/// Whether this was measured to be the fastest way to a product of `[m, n, k]`.
#[inline]
pub(super) fn suits<S: Simd>([m, n, k]: [usize; 3], capacity: Capacity) -> bool {
    S::LANES >= 8 && m <= 6 && k >= 16 * LINE && k * n > capacity.l2
}

impl Dots {
    /// Computes all but the last few columns, and returns the numbers of columns and of tiles.
    ///
    /// # Safety
    /// As for [`Dots::multiply`].
    pub(super) unsafe fn multiply_distant<S: Simd>(&self, s: S) -> (usize, usize) {
        // SAFETY: the caller's promise. With 16 registers, two strips take the rows.
        unsafe {
            match (self.c.rows, S::TILE_VECTORS) {
                (..=2, _) | (4, 2) => self.slices::<S, 2>(s),
                (3, _) | (_, 2) => self.slices::<S, 3>(s),
                (4, _) => self.slices::<S, 4>(s),
                _ => self.slices::<S, 6>(s),
            }
        }
        (self.c.cols / SLICES * SLICES, self.c.cols / SLICES)
    }

    #[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
    unsafe fn slices<S: Simd, const ROWS: usize>(&self, s: S) {
        let &Self { a, columns, c, alpha, beta } = self;
        let (apart, k) = (c.cols / SLICES, a.cols);
        s.vectorize(
            #[inline(always)]
            // SAFETY: each tile lies within the three matrices, and a short one repeats its last row.
            move || unsafe {
                for col in 0..apart {
                    let b: [_; SLICES] = std::array::from_fn(|at| columns.at(col + at * apart, 0));
                    for first in (0..c.rows).step_by(ROWS) {
                        let a: [_; ROWS] =
                            std::array::from_fn(|row| a.at((first + row).min(c.rows - 1), 0));
                        let mut sums = [[s.zero(); SLICES]; ROWS];
                        for_each_vector(
                            s,
                            k,
                            #[inline(always)]
                            |at, count| {
                                let mut terms = [s.zero(); ROWS];
                                for row in 0..ROWS {
                                    terms[row] = s.load_first(a[row].add(at), count);
                                }
                                for slice in 0..SLICES {
                                    prefetch_vector(s, b[slice].wrapping_add(at + AHEAD));
                                    let column = s.load_first(b[slice].add(at), count);
                                    for row in 0..ROWS {
                                        sums[row][slice] =
                                            s.mul_add(terms[row], column, sums[row][slice]);
                                    }
                                }
                            },
                        );
                        for row in (0..ROWS).filter(|row| first + row < c.rows) {
                            for (slice, dot) in s.reduce_add4(sums[row]).into_iter().enumerate() {
                                let out = c.at(first + row, col + slice * apart);
                                *out = alpha * dot + if beta == 0.0 { 0.0 } else { beta * *out };
                            }
                        }
                    }
                }
            },
        );
    }
}
