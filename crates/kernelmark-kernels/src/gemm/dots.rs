//! A product as dot products, with the lanes along the sum. It needs no transposing where A's rows
//! and B's columns are contiguous, and leaves no lane idle however few the columns are.

use super::blocked::{Worker, spread_stride};
use super::distant_dots;
use super::pack::stage;
use super::plan::even_block;
use super::problem::Problem;
use super::profile::Stage;
use crate::caches::Capacity;
use crate::matrix::View;
use crate::simd::{LINE, Simd, for_each_vector};
use crate::team::blocks;

/// Rows in a tile: as many as are added up together.
pub(super) const DOT_ROWS: usize = 4;

impl<S: Simd> Worker<'_, S> {
    /// # Safety
    /// The problem is live and has no side of zero, its A is row-major, and `b` is its right-hand
    /// operand.
    pub(super) unsafe fn multiply_by_dots(&mut self, problem: &Problem, b: View) {
        // Blocks as deep as leave room in L2 for a few dozen rows and columns.
        for terms in blocks(0..b.rows, even_block(b.rows, self.capacity.l2 / 64, LINE)) {
            // SAFETY: a part of a live problem.
            unsafe { self.add_dots(&problem.terms(terms.clone()), b.row_range(terms)) };
        }
    }

    unsafe fn add_dots(&mut self, problem: &Problem, b: View) {
        let &Problem { a, c, .. } = problem;
        let (mut columns, began) = (b.transposed(), self.scratch.tally.begin());
        // SAFETY: the caller's promise, and the scratch has room for the columns.
        unsafe {
            if !columns.is_row_major() {
                let stride = spread_stride(b.rows);
                columns =
                    View::new(self.scratch.b.reserve(b.cols * stride), b.cols, b.rows, stride);
                stage(self.s, b.transposed(), columns);
                self.scratch.tally.end(began, Stage::Packing, 1, 0);
            }
            // These rows stay in L2 while all the columns pass.
            let height = even_block(c.rows, self.capacity.l2 / 4 / a.cols, DOT_ROWS);
            for rows in blocks(0..c.rows, height) {
                let Problem { a, c, alpha, beta, epilogue, .. } =
                    problem.rectangle(rows, 0..c.cols);
                let began = self.scratch.tally.begin();
                let tiles = Dots { a, columns, c, alpha, beta }.multiply(self.s, self.capacity);
                self.scratch.tally.end(began, Stage::Micro, tiles, 2 * c.rows * c.cols * a.cols);
                epilogue.apply(self.s, c);
            }
        }
        self.scratch.tally.end(began, Stage::Middle, 1, problem.flops());
    }
}

/// `c = alpha·a·columnsᵀ + beta·c`.
pub(super) struct Dots {
    pub a: View,
    pub columns: View,
    pub c: View,
    pub alpha: f32,
    pub beta: f32,
}

impl Dots {
    /// Returns the number of tiles.
    ///
    /// # Safety
    /// The three matrices are row-major and their shapes agree, no side is zero,
    /// `a` and `columns` are readable and `c` is writable.
    pub(super) unsafe fn multiply<S: Simd>(&self, s: S, capacity: Capacity) -> usize {
        let is_distant =
            distant_dots::suits::<S>([self.c.rows, self.c.cols, self.a.cols], capacity);
        let (mut col, mut tiles) = match is_distant {
            // SAFETY: the caller's promise.
            true => unsafe { self.multiply_distant(s) },
            false => (0, 0),
        };
        while col < self.c.cols {
            // SAFETY: each arm has that many columns left.
            col += unsafe {
                // A tile needs a register for each sum, and five more.
                match (self.c.cols - col, S::TILE_VECTORS) {
                    (1, _) => self.tiles::<S, 1>(s, col),
                    (2, _) | (_, 2) => self.tiles::<S, 2>(s, col),
                    (3 | 5 | 6, _) => self.tiles::<S, 3>(s, col),
                    _ => self.tiles::<S, 4>(s, col),
                }
            };
            tiles += self.c.rows.div_ceil(DOT_ROWS);
        }
        tiles
    }

    /// Computes `COLS` columns from `col` on, and returns their number.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const COLS: usize>(&self, s: S, col: usize) -> usize {
        s.vectorize(
            #[inline(always)]
            move || {
                let &Self { a, columns, c, alpha, beta } = self;
                for rows in blocks(0..c.rows, DOT_ROWS) {
                    // SAFETY: the tile lies within the three matrices.
                    unsafe {
                        let sums = sums::<S, COLS>(
                            s,
                            a.row_range(rows.clone()),
                            columns.row_range(col..col + COLS),
                        );
                        let mut dots = [[0.0; DOT_ROWS]; COLS];
                        for (dots, sums) in dots.iter_mut().zip(sums) {
                            *dots = s.reduce_add4(sums).map(|dot| alpha * dot);
                        }
                        for row in (0..DOT_ROWS).filter(|&row| row < rows.len()) {
                            let out = c.at(rows.start + row, 0).add(col);
                            for (i, dots) in dots.iter().enumerate() {
                                *out.add(i) = if beta == 0.0 {
                                    dots[row]
                                } else {
                                    dots[row] + beta * *out.add(i)
                                };
                            }
                        }
                    }
                }
            },
        );
        COLS
    }
}

/// The products of each column with each row, summed lane by lane.
#[inline(always)]
unsafe fn sums<S: Simd, const COLS: usize>(
    s: S,
    rows: View,
    columns: View,
) -> [[S::V; DOT_ROWS]; COLS] {
    let mut sums = [[s.zero(); DOT_ROWS]; COLS];
    // A short tile repeats its last row.
    let a: [_; DOT_ROWS] = std::array::from_fn(|row| rows.at(row.min(rows.rows - 1), 0));
    let b = columns.at(0, 0);
    // SAFETY: `at + count` is within each row and each column.
    for_each_vector(
        s,
        rows.cols,
        #[inline(always)]
        |at, count| unsafe {
            let mut terms = [s.zero(); DOT_ROWS];
            for (terms, row) in terms.iter_mut().zip(a) {
                *terms = s.load_first(row.add(at), count);
            }
            for (col, sums) in sums.iter_mut().enumerate() {
                let column = s.load_first(b.add(col * columns.row_step + at), count);
                for (sum, terms) in sums.iter_mut().zip(terms) {
                    *sum = s.mul_add(terms, column, *sum);
                }
            }
        },
    );
    sums
}
