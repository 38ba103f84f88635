//! The two matrix-vector kernels. Each reads a row-major matrix once, along its rows.

use crate::matrix::View;
use crate::simd::{Simd, for_each_vector};

/// `y += x·M`: adds each row of the matrix to `y`, weighted by its float of `x`.
///
/// # Safety
/// The matrix is row-major and readable, `x` has a float for each row and `y` one for each column.
pub(crate) unsafe fn add_weighted_rows<S: Simd>(s: S, x: *const f32, matrix: View, y: *mut f32) {
    s.vectorize(
        #[inline(always)]
        move || {
            let mut row = 0;
            // SAFETY: each group of rows is in bounds.
            unsafe {
                while row + 8 <= matrix.rows {
                    add_group::<S, 8>(s, x.add(row), matrix.row_range(row..row + 8), y);
                    row += 8;
                }
                for row in row..matrix.rows {
                    add_group::<S, 1>(s, x.add(row), matrix.row_range(row..row + 1), y);
                }
            }
        },
    );
}

#[inline(always)]
unsafe fn add_group<S: Simd, const ROWS: usize>(s: S, x: *const f32, group: View, y: *mut f32) {
    let start = group.at(0, 0);
    let mut weights = [s.zero(); ROWS];
    // SAFETY: the group has `ROWS` rows, and `at + count` is within a row.
    unsafe {
        for (row, weight) in weights.iter_mut().enumerate() {
            *weight = s.splat(*x.add(row));
        }
        for_each_vector(
            s,
            group.cols,
            #[inline(always)]
            |at, count| {
                let mut sum = s.load_first(y.add(at), count);
                for (row, &weight) in weights.iter().enumerate() {
                    sum = s.mul_add(
                        weight,
                        s.load_first(start.add(row * group.row_step + at), count),
                        sum,
                    );
                }
                s.store_first(y.add(at), count, sum);
            },
        );
    }
}

/// `y = M·x`: the dot product of each row of the matrix with `x`.
///
/// # Safety
/// The matrix is row-major and readable, `x` has a float for each column and `y` one for each row.
pub(crate) unsafe fn dot_rows<S: Simd>(s: S, matrix: View, x: *const f32, y: *mut f32) {
    s.vectorize(
        #[inline(always)]
        move || {
            let mut row = 0;
            // SAFETY: each row is in bounds, and `at + count` is within it.
            unsafe {
                while row + 8 <= matrix.rows {
                    let start = matrix.at(row, 0);
                    let mut sums = [s.zero(); 8];
                    for_each_vector(
                        s,
                        matrix.cols,
                        #[inline(always)]
                        |at, count| {
                            let x = s.load_first(x.add(at), count);
                            for (i, sum) in sums.iter_mut().enumerate() {
                                *sum = s.mul_add(
                                    x,
                                    s.load_first(start.add(i * matrix.row_step + at), count),
                                    *sum,
                                );
                            }
                        },
                    );
                    let [a, b, c, d, e, f, g, h] = sums;
                    y.add(row)
                        .cast::<[[f32; 4]; 2]>()
                        .write([s.reduce_add4([a, b, c, d]), s.reduce_add4([e, f, g, h])]);
                    row += 8;
                }
                for row in row..matrix.rows {
                    let start = matrix.at(row, 0);
                    *y.add(row) = s.reduce_add(crate::simd::fold_vectors(
                        s,
                        matrix.cols,
                        s.zero(),
                        #[inline(always)]
                        |sum, at, count| {
                            s.mul_add(
                                s.load_first(x.add(at), count),
                                s.load_first(start.add(at), count),
                                sum,
                            )
                        },
                        #[inline(always)]
                        |a, b| s.add(a, b),
                    ));
                }
            }
        },
    );
}
