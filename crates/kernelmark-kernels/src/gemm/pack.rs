//! Copying operands into the order in which the microkernel reads them.

use super::tile::tile_cols;
use crate::matrix::View;
use crate::scratch::Source;
use crate::simd::{Simd, for_each_vector};
use crate::team::blocks;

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
    #[inline(always)]
    pub(crate) fn in_place(b: View) -> Self {
        debug_assert!(b.is_row_major());
        Self { start: Source(b.at(0, 0)), row_step: b.row_step, col_step: 1 }
    }

    /// Contiguous panels of `depth` rows each.
    #[inline(always)]
    pub(super) fn packed<S: Simd>(start: *const f32, depth: usize) -> Self {
        Self { start: Source(start), row_step: tile_cols::<S>(), col_step: depth }
    }

    /// The part from this row and column on. A panel starts at the column.
    #[inline(always)]
    pub(super) fn from(self, row: usize, col: usize) -> Self {
        Self { start: Source(self.panel(col).wrapping_add(row * self.row_step)), ..self }
    }

    /// The first rows and columns of packed panels, as a matrix with one row for each panel.
    pub(super) fn memory<S: Simd>(self, rows: usize, cols: usize) -> View {
        let width = tile_cols::<S>();
        View::new(self.panel(0), cols.div_ceil(width), rows * width, self.col_step * width)
    }

    /// The first row of the panel that starts at this column.
    #[inline(always)]
    pub(super) fn panel(self, col: usize) -> *const f32 {
        self.start.at(col * self.col_step)
    }

    #[inline(always)]
    pub(super) fn row_step(self) -> usize {
        self.row_step
    }
}

/// The floats that [`pack`] needs for this many rows and columns.
pub(crate) fn packed_len<S: Simd>(rows: usize, cols: usize) -> usize {
    rows * cols.next_multiple_of(tile_cols::<S>())
}

/// Copies `b` into contiguous panels. The last is not padded, since the microkernel masks it.
///
/// # Safety
/// `b` is readable, and `to` addresses [`packed_len`] floats apart from it.
pub(crate) unsafe fn pack<S: Simd>(s: S, b: View, to: *mut f32) -> Panels {
    let width = tile_cols::<S>();
    // SAFETY: the panel that starts at column `col` fills at most `b.rows × width` floats from
    // `col × b.rows` on.
    unsafe {
        if b.is_row_major() {
            s.vectorize(
                #[inline(always)]
                move || {
                    let whole = b.cols - b.cols % width;
                    // A few rows at a time: the reads stream, and the writes fill adjacent lines.
                    for rows in blocks(0..b.rows, 8) {
                        for panel in 0..whole / width {
                            for row in rows.clone() {
                                let from = b.at(row, 0).add(panel * width);
                                let to = to.add((panel * b.rows + row) * width);
                                for vector in 0..S::TILE_VECTORS {
                                    s.store(
                                        to.add(vector * S::LANES),
                                        s.load(from.add(vector * S::LANES)),
                                    );
                                }
                            }
                        }
                        for row in rows {
                            let (from, to) =
                                (b.at(row, whole), to.wrapping_add(whole * b.rows + row * width));
                            for_each_vector(
                                s,
                                b.cols - whole,
                                #[inline(always)]
                                |at, count| s.store(to.add(at), s.load_first(from.add(at), count)),
                            );
                        }
                    }
                },
            );
        } else {
            for cols in blocks(0..b.cols, width) {
                let panel = to.add(cols.start * b.rows);
                transpose(s, b.col_range(cols).transposed(), panel, width);
            }
        }
    }
    Panels::packed::<S>(to, b.rows)
}

/// Copies `from`, in either layout, to the row-major `to`.
///
/// # Safety
/// `from` is readable, and `to` is writable, as large, and apart from it.
pub(super) unsafe fn stage<S: Simd>(s: S, from: View, to: View) {
    // SAFETY: both branches stay within the two matrices.
    unsafe {
        if !from.is_row_major() {
            return transpose(s, from.transposed(), to.at(0, 0), to.row_step);
        }
        let s = s.quad();
        s.vectorize(
            #[inline(always)]
            move || {
                for row in 0..from.rows {
                    let (source, sink) = (from.at(row, 0), to.at(row, 0));
                    for_each_vector(
                        s,
                        from.cols,
                        #[inline(always)]
                        |at, count| {
                            s.store_first(sink.add(at), count, s.load_first(source.add(at), count))
                        },
                    );
                }
            },
        );
    }
}

/// Writes the transpose of the row-major `from` as rows that start `stride` floats apart.
///
/// # Safety
/// `from` is readable, and `to` addresses `from.cols` such rows apart from it.
pub(super) unsafe fn transpose<S: Simd>(s: S, from: View, to: *mut f32, stride: usize) {
    let (start, side) = (from.at(0, 0), S::SQUARE);
    s.vectorize(
        #[inline(always)]
        move || {
            if from.rows < side || from.cols < side {
                // The longer side goes in the inner loop.
                let (mut source, mut sink) =
                    (from, View::new(to, from.cols, from.rows, stride).transposed());
                if from.cols < from.rows {
                    (source, sink) = (source.transposed(), sink.transposed());
                }
                for row in 0..source.rows {
                    for col in 0..source.cols {
                        // SAFETY: both indices are in bounds.
                        unsafe { *sink.at(row, col) = *source.at(row, col) };
                    }
                }
                return;
            }
            // A ragged edge is covered by a last square that overlaps its neighbour.
            for row in (0..from.rows.div_ceil(side)).map(|i| (i * side).min(from.rows - side)) {
                for col in (0..from.cols.div_ceil(side)).map(|i| (i * side).min(from.cols - side)) {
                    // SAFETY: the square is in bounds.
                    unsafe {
                        s.transpose_square(
                            start.add(row * from.row_step + col),
                            from.row_step,
                            to.add(col * stride + row),
                            stride,
                        );
                    }
                }
            }
        },
    );
}
