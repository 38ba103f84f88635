//! The two matrix-vector kernels. Each reads a row-major matrix once, along its rows.
//!
//! Both take several rows at a time, but not neighbours: they cut the matrix into horizontal
//! slices and take a row of each. A slice is then one long run of memory, which the hardware
//! prefetches far better than runs of one row.

use crate::matrix::View;
use crate::simd::{Simd, for_each_vector};

const SLICES: usize = 4;

/// `y += x·M`: adds each row of the matrix to `y`, weighted by its float of `x`.
///
/// # Safety
/// The matrix is row-major and readable, `x` has a float for each row and `y` one for each column.
pub(crate) unsafe fn add_weighted_rows<S: Simd>(s: S, x: *const f32, matrix: View, y: *mut f32) {
    // SAFETY: the caller's promise.
    unsafe { add_in_slices::<_, SLICES>(s.pair(), x, matrix, y) }
}

/// [`add_weighted_rows`] for a matrix too large for L2, which arrives faster in more runs at once.
///
/// # Safety
/// As [`add_weighted_rows`].
pub(crate) unsafe fn add_distant_weighted_rows<S: Simd>(
    s: S,
    x: *const f32,
    matrix: View,
    y: *mut f32,
) {
    // SAFETY: the caller's promise.
    unsafe { add_in_slices::<_, { 2 * SLICES }>(s.pair(), x, matrix, y) }
}

unsafe fn add_in_slices<S: Simd, const N: usize>(s: S, x: *const f32, matrix: View, y: *mut f32) {
    let height = matrix.rows / N;
    // SAFETY: the slices cover the first `N × height` rows, and the second loop the rest.
    s.vectorize(
        #[inline(always)]
        move || unsafe {
            for row in 0..height {
                add_rows::<S, N>(s, x, matrix, row, height, y);
            }
            for row in N * height..matrix.rows {
                add_rows::<S, 1>(s, x, matrix, row, 0, y);
            }
        },
    );
}

/// Adds `N` rows, `apart` rows from each other.
#[inline(always)]
unsafe fn add_rows<S: Simd, const N: usize>(
    s: S,
    x: *const f32,
    matrix: View,
    first: usize,
    apart: usize,
    y: *mut f32,
) {
    let mut rows = [(s.zero(), x); N];
    // SAFETY: the caller has these rows, and `at + count` is within a row.
    unsafe {
        for (i, row) in rows.iter_mut().enumerate() {
            *row = (s.splat(*x.add(first + i * apart)), matrix.at(first + i * apart, 0));
        }
        for_each_vector(
            s,
            matrix.cols,
            #[inline(always)]
            |at, count| {
                let mut sum = s.load_first(y.add(at), count);
                for (weight, row) in rows {
                    sum = s.mul_add(weight, s.load_first(row.add(at), count), sum);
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
    let height = matrix.rows / SLICES;
    // SAFETY: the slices cover the first `SLICES × height` rows, and the second loop the rest.
    s.vectorize(
        #[inline(always)]
        move || unsafe {
            for row in 0..height {
                let [a, b, c, d] = products::<_, SLICES>(s.pair(), matrix, row, height, x);
                let sums = s.reduce_add4([
                    s.add(a[0], a[1]),
                    s.add(b[0], b[1]),
                    s.add(c[0], c[1]),
                    s.add(d[0], d[1]),
                ]);
                for (slice, sum) in sums.into_iter().enumerate() {
                    *y.add(row + slice * height) = sum;
                }
            }
            for row in SLICES * height..matrix.rows {
                let [sum] = products(s.quad(), matrix, row, 0, x);
                *y.add(row) = s.quad().reduce_add(sum);
            }
        },
    );
}

/// The products of `x` with `N` rows, `apart` rows from each other, summed lane by lane.
#[inline(always)]
unsafe fn products<S: Simd, const N: usize>(
    s: S,
    matrix: View,
    first: usize,
    apart: usize,
    x: *const f32,
) -> [S::V; N] {
    let (start, step) = (matrix.at(first, 0), apart * matrix.row_step);
    let mut sums = [s.zero(); N];
    // SAFETY: the caller has these rows, and `at + count` is within a row.
    for_each_vector(
        s,
        matrix.cols,
        #[inline(always)]
        |at, count| unsafe {
            let x = s.load_first(x.add(at), count);
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = s.mul_add(x, s.load_first(start.add(i * step + at), count), *sum);
            }
        },
    );
    sums
}
