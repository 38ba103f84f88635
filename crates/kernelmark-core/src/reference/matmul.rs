//! Sums of products.

use super::{Estimate, Operand, U};
use crate::graph::MatMulDims;

/// The estimate of a sum of `len` terms, from the sum and the summed squares of the terms' units.
///
/// A running f32 sum errs by about u·√len·(√Σterms² + |sum|). The textbook bound, len·u·Σ|terms|,
/// is so much wider that it would pass inputs rounded to f16.
pub(super) fn finish(sum: f64, variance: f64, len: usize) -> Estimate {
    Estimate { value: sum, unit: variance.sqrt() + U * (len as f64).sqrt() * sum.abs() }
}

/// The square of the unit that the term a·b brings to a sum of `len` terms.
pub(super) fn term_variance(a: Estimate, b: Estimate, len: usize) -> f64 {
    left_variance(a, len) * b.value.powi(2) + (a.value * b.unit).powi(2)
}

fn left_variance(a: Estimate, len: usize) -> f64 {
    U * U * len as f64 * a.value.powi(2) + a.unit.powi(2)
}

pub(super) fn dot(len: usize, term: impl Fn(usize) -> (Estimate, Estimate)) -> Estimate {
    let (sum, variance) = (0..len).map(term).fold((0.0, 0.0), |(sum, variance), (a, b)| {
        (sum + a.value * b.value, variance + term_variance(a, b, len))
    });
    finish(sum, variance, len)
}

/// One element of the product.
pub(super) fn element(dims: MatMulDims, a: Operand, b: Operand, index: usize) -> Estimate {
    let row = index / dims.n;
    let ((a_start, a_step), (b_start, b_step)) =
        (dims.a_row(row), dims.b_column(row / dims.m, index % dims.n));
    dot(dims.k, |term| (a.get(a_start + term * a_step), b.get(b_start + term * b_step)))
}

// A block's sums fit the second-level cache, and each pass over them adds several terms.
const BLOCK_ROWS: usize = 32;
const BLOCK_COLS: usize = 512;
const TERMS: usize = 4;

/// Whole rows of the product.
pub(super) fn rows(
    dims: MatMulDims,
    a: Operand,
    b: Operand,
    rows: &[usize],
    mut store: impl FnMut(usize, Estimate),
) {
    let products = rows.chunk_by(|one, next| one / dims.m == next / dims.m);
    for rows in products.flat_map(|rows| rows.chunks(BLOCK_ROWS)) {
        for first_col in (0..dims.n).step_by(BLOCK_COLS) {
            let width = BLOCK_COLS.min(dims.n - first_col);
            let (sums, variances) = block(dims, a, b, rows, first_col, width);
            let indices = rows
                .iter()
                .flat_map(|row| (0..width).map(move |col| row * dims.n + first_col + col));
            for ((index, sum), variance) in indices.zip(sums).zip(variances) {
                store(index, finish(sum, variance, dims.k));
            }
        }
    }
}

fn block(
    dims: MatMulDims,
    a: Operand,
    b: Operand,
    rows: &[usize],
    first_col: usize,
    width: usize,
) -> (Vec<f64>, Vec<f64>) {
    let (mut sums, mut variances) = (vec![0.0; rows.len() * width], vec![0.0; rows.len() * width]);
    let [mut values, mut squares, mut unit_squares] =
        [(); 3].map(|()| [(); TERMS].map(|()| vec![0.0; width]));
    let (b_start, b_step) = dims.b_column(rows[0] / dims.m, first_col);
    let col_step = if dims.transpose_b { dims.k } else { 1 };
    let b_is_exact = matches!(b, Operand::Given(_, 0.0));
    let a_rows: Vec<_> = rows.iter().map(|row| dims.a_row(*row)).collect();
    for first in (0..dims.k).step_by(TERMS) {
        let live = TERMS.min(dims.k - first);
        for term in 0..TERMS {
            let start = b_start + (first + term) * b_step;
            let lanes =
                values[term].iter_mut().zip(&mut squares[term]).zip(&mut unit_squares[term]);
            for (col, ((value, square), unit_square)) in lanes.enumerate() {
                let b =
                    if term < live { b.get(start + col * col_step) } else { Estimate::default() };
                (*value, *square, *unit_square) = (b.value, b.value * b.value, b.unit * b.unit);
            }
        }
        for ((start, step), (sums, variances)) in
            a_rows.iter().zip(sums.chunks_mut(width).zip(variances.chunks_mut(width)))
        {
            let a: [Estimate; TERMS] = std::array::from_fn(|term| match term < live {
                true => a.get(start + (first + term) * step),
                false => Estimate::default(),
            });
            accumulate(sums, a.map(|a| a.value), &values);
            accumulate(variances, a.map(|a| left_variance(a, dims.k)), &squares);
            if !b_is_exact {
                accumulate(variances, a.map(|a| a.value * a.value), &unit_squares);
            }
        }
    }
    (sums, variances)
}

fn accumulate(
    totals: &mut [f64],
    factors: [f64; TERMS],
    [first, second, third, fourth]: &[Vec<f64>; TERMS],
) {
    for ((((total, first), second), third), fourth) in
        totals.iter_mut().zip(first).zip(second).zip(third).zip(fourth)
    {
        *total +=
            (factors[0] * first + factors[1] * second) + (factors[2] * third + factors[3] * fourth);
    }
}
