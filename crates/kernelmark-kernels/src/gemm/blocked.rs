//! One thread's matrix product: the loops around the microkernel.

use super::epilogue::Epilogue;
use super::pack::{pack, packed_len, transpose};
use super::problem::{Problem, Rhs};
use super::tile::{Panels, Strip, TILE_ROWS, tile_cols};
use crate::caches::Capacity;
use crate::matrix::View;
use crate::scratch::{Buffer, Scratch};
use crate::simd::{LINE, Simd};
use crate::team::blocks;

/// The size, a multiple of `grain`, that cuts `len` into equal blocks of at most about `most`.
pub(super) fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most {
        len.max(1)
    } else {
        len.div_ceil(len.div_ceil(most)).next_multiple_of(grain)
    }
}

/// # Safety
/// The problem is live.
pub(super) unsafe fn multiply<S: Simd>(
    s: S,
    problem: &Problem,
    capacity: Capacity,
    a_buffer: &mut Buffer,
    b_buffer: &mut Buffer,
) {
    let [m, n, k] = problem.shape();
    let depth = even_block(k, 256, 8);
    let width = even_block(n, capacity.l2 / 2 / depth, tile_cols::<S>());
    let height = even_block(m, capacity.l3 / 4 / depth, TILE_ROWS);
    for rows in blocks(0..m, height) {
        for terms in blocks(0..k, depth) {
            let mut slab = problem.rectangle(rows.clone(), 0..n).terms(terms);
            // SAFETY: these are pieces of a live problem, and buffers of the sizes asked for.
            unsafe {
                if !slab.a.is_row_major() {
                    let stride = slab.a.cols.next_multiple_of(LINE);
                    let to = a_buffer.reserve(slab.a.rows * stride);
                    transpose(s, slab.a.transposed(), to, stride);
                    slab.a = View::new(to, slab.a.rows, slab.a.cols, stride);
                }
                for cols in blocks(0..n, width) {
                    let block = slab.rectangle(0..rows.len(), cols);
                    let b = match block.b {
                        Rhs::Packed(b) => b,
                        Rhs::Plain(b) if b.is_row_major() && k * b.row_step <= capacity.l1 * 2 => {
                            Panels::in_place(b)
                        }
                        Rhs::Plain(b) => {
                            pack(s, b, b_buffer.reserve(packed_len::<S>(b.rows, b.cols)))
                        }
                    };
                    for rows in strips(block.c.rows) {
                        let c = block.c.row_range(rows.clone());
                        Strip {
                            a: block.a.row_range(rows.clone()),
                            b,
                            c,
                            alpha: block.alpha,
                            beta: block.beta,
                        }
                        .multiply(s);
                        block.epilogue.from(rows.start, 0).apply(s, c);
                    }
                }
            }
        }
    }
}

/// Cuts rows into strips of at most [`TILE_ROWS`]. The last few are evened out, because a tile of
/// under four rows has too few sums to hide the latency of an FMA.
#[inline(always)]
pub(crate) fn strips(rows: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let left = rows - start;
        let height = match left {
            0 => return None,
            1..=TILE_ROWS => left,
            7 | 8 => 4,
            9 | 10 | 13 => 5,
            _ => TILE_ROWS,
        };
        start += height;
        Some(start - height..start)
    })
}

/// Computes `Cᵀ = Bᵀ·Aᵀ` in scratch and transposes it into place, so that the microkernel loads A
/// as vectors and broadcasts B.
///
/// # Safety
/// The problem is live, and `b` is its right-hand operand.
pub(super) unsafe fn multiply_transposed<S: Simd>(
    s: S,
    problem: &Problem,
    b: View,
    capacity: Capacity,
    scratch: &mut Scratch,
) {
    let [m, n, _] = problem.shape();
    for rows in blocks(0..m, even_block(m, 512, tile_cols::<S>())) {
        for cols in blocks(0..n, even_block(n, 512, TILE_ROWS)) {
            let piece = problem.rectangle(rows.clone(), cols.clone());
            let stride = rows.len().next_multiple_of(LINE);
            let flipped = Problem {
                a: b.col_range(cols.clone()).transposed(),
                b: Rhs::Plain(piece.a.transposed()),
                c: View::new(
                    scratch.c.reserve(cols.len() * stride),
                    cols.len(),
                    rows.len(),
                    stride,
                ),
                epilogue: Epilogue::NONE,
                ..piece
            };
            // SAFETY: `flipped.c` is scratch with the shape of `piece.c` transposed.
            unsafe {
                if piece.beta != 0.0 {
                    transpose(s, piece.c, flipped.c.at(0, 0), stride);
                }
                multiply(s, &flipped, capacity, &mut scratch.a, &mut scratch.b);
                transpose(s, flipped.c, piece.c.at(0, 0), piece.c.row_step);
                piece.epilogue.apply(s, piece.c);
            }
        }
    }
}
