//! Matrix products in which C is one row or one column, recast as `y = x·M` for GEMV.

use super::problem::Problem;
use crate::gemv::{add_weighted_rows, dot_rows};
use crate::matrix::View;
use crate::scratch::Source;
use crate::simd::{LINE, Simd};
use crate::team::{Team, blocks};

/// # Safety
/// The problem is live, `b` is its right-hand operand, and m or n is 1.
pub(super) unsafe fn multiply<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let &Problem {
        a,
        c,
        alpha,
        beta,
        epilogue,
        ..
    } = problem;
    let (x, matrix, y) = if c.rows == 1 {
        (a, b, c)
    } else {
        (b.transposed(), a.transposed(), c.transposed())
    };
    let x = if x.is_row_major() {
        Source(x.at(0, 0))
    } else {
        let gathered = team.shared.reserve(x.cols);
        for term in 0..x.cols {
            // SAFETY: both have `x.cols` floats.
            unsafe { *gathered.add(term) = *x.at(0, term) };
        }
        Source(gathered)
    };
    let is_direct = y.is_row_major() && alpha == 1.0 && beta == 0.0;
    // Half of L1 keeps the sums while the matrix streams through the rest.
    let chunk = team.capacity.l1 / 2;
    team.split(
        y.cols,
        LINE,
        matrix.rows * matrix.cols / S::LANES,
        move |cols, scratch| {
            for cols in blocks(cols, chunk) {
                let (matrix, y) = (matrix.col_range(cols.clone()), y.col_range(cols.clone()));
                let sums = if is_direct {
                    y.at(0, 0)
                } else {
                    scratch.c.reserve(y.cols)
                };
                // SAFETY: `sums` has a float for each column, and only this thread has these columns.
                unsafe {
                    if matrix.is_row_major() && matrix.cols > 1
                        || !matrix.transposed().is_row_major()
                    {
                        sums.write_bytes(0, y.cols);
                        add_weighted_rows(s, x.at(0), matrix, sums);
                    } else {
                        dot_rows(s, matrix.transposed(), x.at(0), sums);
                    }
                    if !is_direct {
                        for col in 0..y.cols {
                            let kept = if beta == 0.0 {
                                0.0
                            } else {
                                beta * *y.at(0, col)
                            };
                            *y.at(0, col) = alpha * *sums.add(col) + kept;
                        }
                    }
                    if c.rows == 1 {
                        epilogue.from(0, cols.start).apply(s, y);
                    } else {
                        epilogue.from(cols.start, 0).apply(s, c.row_range(cols));
                    }
                }
            }
        },
    );
}
