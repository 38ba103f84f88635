//! The microkernel: a tile of C held in registers while A is broadcast and B is loaded as vectors.

use crate::matrix::View;
use crate::scratch::Source;
use crate::simd::{LINE, Simd, prefetch};

/// Rows in a full tile. Six rows of two vectors use 12 of 16 registers, and of four 24 of 32,
/// which leaves room for one row of B and a broadcast.
pub(crate) const TILE_ROWS: usize = 6;

/// Columns in a full tile, and so in a panel of B.
pub(crate) const fn tile_cols<S: Simd>() -> usize {
    S::TILE_VECTORS * S::LANES
}

/// B as panels one tile wide, either packed or where it lies.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    start: Source,
    /// Floats from one row of a panel to the next.
    row_step: usize,
    /// Floats from one panel to the next, divided by a panel's width.
    col_step: usize,
}

impl Panels {
    /// A row-major matrix, read in place.
    pub(crate) fn in_place(b: View) -> Self {
        debug_assert!(b.is_row_major());
        Self {
            start: Source(b.at(0, 0)),
            row_step: b.row_step,
            col_step: 1,
        }
    }

    /// Contiguous panels of `depth` rows each.
    pub(crate) fn packed<S: Simd>(start: *const f32, depth: usize) -> Self {
        Self {
            start: Source(start),
            row_step: tile_cols::<S>(),
            col_step: depth,
        }
    }

    /// The part from this row and column on. A panel starts at the column.
    pub(crate) fn from(self, row: usize, col: usize) -> Self {
        Self {
            start: Source(self.start.at(row * self.row_step + col * self.col_step)),
            ..self
        }
    }
}

/// `c = alpha·a·b + beta·c` for one row of tiles: `a` and `c` are row-major and have from 1 to
/// [`TILE_ROWS`] rows.
pub(crate) struct Strip {
    pub a: View,
    pub b: Panels,
    pub c: View,
    pub alpha: f32,
    pub beta: f32,
}

impl Strip {
    /// # Safety
    /// `a` and `b` are readable, `b` has `a.cols` rows and `c.cols` columns, and `c` is writable.
    #[inline]
    pub(crate) unsafe fn multiply<S: Simd>(&self, s: S) {
        // SAFETY: the caller's promise, and each arm has the right number of rows.
        unsafe {
            match self.c.rows {
                1 => self.with_rows::<S, 1>(s),
                2 => self.with_rows::<S, 2>(s),
                3 => self.with_rows::<S, 3>(s),
                4 => self.with_rows::<S, 4>(s),
                5 => self.with_rows::<S, 5>(s),
                _ => self.with_rows::<S, TILE_ROWS>(s),
            }
        }
    }

    #[inline(always)]
    unsafe fn with_rows<S: Simd, const ROWS: usize>(&self, s: S) {
        let ragged = self.c.cols % tile_cols::<S>();
        let whole = self.c.cols - ragged;
        // SAFETY: the whole tiles and the ragged one together cover exactly the columns of `c`.
        unsafe {
            if whole > 0 {
                s.vectorize(
                    #[inline(always)]
                    || {
                        for panel in 0..whole / tile_cols::<S>() {
                            let col = panel * tile_cols::<S>();
                            if const { S::TILE_VECTORS == 2 } {
                                self.tile::<S, ROWS, 2, false>(s, col, S::LANES);
                            } else {
                                self.tile::<S, ROWS, 4, false>(s, col, S::LANES);
                            }
                        }
                    },
                );
            }
            match ragged.div_ceil(S::LANES) {
                0 => {}
                1 => self.ragged_tile::<S, ROWS, 1>(s, whole),
                2 => self.ragged_tile::<S, ROWS, 2>(s, whole),
                vectors => {
                    if const { S::TILE_VECTORS == 4 } {
                        if vectors == 3 {
                            self.ragged_tile::<S, ROWS, 3>(s, whole)
                        } else {
                            self.ragged_tile::<S, ROWS, 4>(s, whole)
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn ragged_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        col: usize,
    ) {
        let last_lanes = self.c.cols - col - (VECTORS - 1) * S::LANES;
        // SAFETY: the tile ends at the last column of `c`.
        s.vectorize(
            #[inline(always)]
            move || unsafe { self.tile::<S, ROWS, VECTORS, true>(s, col, last_lanes) },
        );
    }

    /// The tile at column `col`. If it is `RAGGED`, its last vector has only `last_lanes` lanes.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "the indices also address the matrices"
    )]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
        &self,
        s: S,
        col: usize,
        last_lanes: usize,
    ) {
        let &Self {
            a,
            b,
            c,
            alpha,
            beta,
        } = self;
        let is_ragged = |vector: usize| RAGGED && vector == VECTORS - 1;
        let (a_start, c_start) = (a.at(0, 0), c.at(0, 0).wrapping_add(col));
        let mut b_row = b.from(0, col).start.at(0);
        let mut sums = [[s.zero(); VECTORS]; ROWS];

        for row in 0..ROWS {
            for line in 0..(VECTORS * S::LANES).div_ceil(LINE) {
                prefetch(c_start.wrapping_add(row * c.row_step + line * LINE + LINE - 1));
            }
        }
        // SAFETY: `term` stays below `a.cols`, and the rows and lanes stay within the tile.
        unsafe {
            for_each_term(
                a.cols,
                #[inline(always)]
                |term| {
                    let mut b_vectors = [s.zero(); VECTORS];
                    for vector in 0..VECTORS {
                        let from = b_row.add(vector * S::LANES);
                        b_vectors[vector] = if is_ragged(vector) {
                            s.load_masked(from, last_lanes)
                        } else {
                            s.load(from)
                        };
                    }
                    for row in 0..ROWS {
                        let a_value = s.splat(*a_start.add(row * a.row_step).add(term));
                        for vector in 0..VECTORS {
                            sums[row][vector] =
                                s.mul_add(a_value, b_vectors[vector], sums[row][vector]);
                        }
                    }
                    b_row = b_row.wrapping_add(b.row_step);
                },
            );

            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let to = c_start.add(row * c.row_step + vector * S::LANES);
                    let lanes = if is_ragged(vector) {
                        last_lanes
                    } else {
                        S::LANES
                    };
                    let mut y = s.mul(sums[row][vector], s.splat(alpha));
                    if beta != 0.0 {
                        y = s.mul_add(s.load_first(to, lanes), s.splat(beta), y);
                    }
                    s.store_first(to, lanes, y);
                }
            }
        }
    }
}

/// A loop over `0..terms`, unrolled so that its bookkeeping takes few of the core's issue slots.
#[inline(always)]
fn for_each_term(terms: usize, mut body: impl FnMut(usize)) {
    let mut term = 0;
    while term + 4 <= terms {
        body(term);
        body(term + 1);
        body(term + 2);
        body(term + 3);
        term += 4;
    }
    while term < terms {
        body(term);
        term += 1;
    }
}
