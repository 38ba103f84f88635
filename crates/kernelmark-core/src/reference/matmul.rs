//! Sums of products.

use super::int8;
use super::partial::cost_ns;
use super::{Estimate, Operand, Rounding, parallel};
use crate::graph::{MatMulDims, Op};

/// The rule for a sum of a given number of products.
///
/// A running f32 sum errs by about u·√len·(√Σterms² + |sum|). The textbook bound, len·u·Σ|terms|,
/// is so much wider that it would pass inputs rounded to f16.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    of_terms: f64,
    of_total: f64,
}

impl Sum {
    pub fn new(len: usize, rounding: &Rounding) -> Self {
        Self { of_terms: rounding.of_random_sum(len), of_total: rounding.of_sum(len) }
    }

    /// The rule for a matrix product, in which the scales of int8 blocks may all lean one way.
    fn of_product(len: usize, rounding: &Rounding) -> Self {
        let of_scales = if rounding.has_int8_blocks { int8::UNIT_OF_SCALES } else { 0.0 };
        let rule = Self::new(len, rounding);
        Self { of_total: rule.of_total + of_scales, ..rule }
    }

    /// The square of the unit that a term brings, over the square of its other factor.
    pub fn variance(self, factor: Estimate) -> f64 {
        (self.of_terms * factor.value).powi(2) + factor.unit.powi(2)
    }

    /// The estimate, from the sum and the summed squares of the terms' units.
    pub fn finish(self, sum: f64, variance: f64) -> Estimate {
        Estimate { value: sum, unit: variance.sqrt() + self.of_total * sum.abs() }
    }
}

/// One row of the first operand, as the product reads it.
struct Row<'a> {
    a: Operand<'a>,
    start: usize,
    step: usize,
    blocks: Option<int8::Blocks>,
}

impl<'a> Row<'a> {
    fn new(dims: MatMulDims, a: Operand<'a>, rounding: &Rounding, row: usize) -> Self {
        let (start, step) = dims.a_row(row);
        let blocks = || int8::Blocks::new(dims.k, |term| a.get(start + term * step).value);
        Self { a, start, step, blocks: rounding.has_int8_blocks.then(blocks) }
    }

    fn get(&self, term: usize) -> Estimate {
        let exact = self.a.get(self.start + term * self.step);
        self.blocks.as_ref().map_or(exact, |blocks| blocks.round(term, exact))
    }
}

/// A copy of some neighbouring columns of the second operand, each in one piece. Reading a column where
/// it lies would miss the cache on every term.
#[derive(Default)]
pub(super) struct Columns {
    /// The index in the operand at which the first begins.
    start: usize,
    values: Vec<f32>,
}

impl Columns {
    const WIDTH: usize = 16;

    /// The `k` terms that lie `step` apart in `b`, from `start` on.
    fn get(&mut self, b: &[f32], (start, step): (usize, usize), k: usize) -> &[f32] {
        // Columns that lay a power of two apart would all fall in one set of the cache.
        let pitch = k + Self::WIDTH;
        if !(self.start..self.start + self.values.len() / pitch).contains(&start) {
            let width = Self::WIDTH.min(step - start % step);
            self.start = start;
            self.values.resize(width * pitch, 0.0);
            for (term, row) in b[start..].chunks(step).take(k).enumerate() {
                (0..width).for_each(|col| self.values[col * pitch + term] = row[col]);
            }
        }
        &self.values[(start - self.start) * pitch..][..k]
    }
}

/// One element of the product. `columns` is of this product alone.
pub(super) fn element(
    dims: MatMulDims,
    [a, b]: [Operand; 2],
    rounding: &Rounding,
    index: usize,
    columns: &mut Columns,
) -> Estimate {
    let (row, rule) = (index / dims.n, Sum::of_product(dims.k, rounding));
    let (a, place) =
        (Row::new(dims, a, rounding, row), dims.b_column(row / dims.m, index % dims.n));
    let (b, (b_start, b_step)) = match b {
        Operand::Given(values, read) if place.1 > 1 => {
            (Operand::Given(columns.get(values, place, dims.k), read), (0, 1))
        }
        _ => (b, place),
    };
    if let (Operand::Given(row, _), Operand::Given(column, _)) = (a.a, b)
        && (a.a.is_exact() && b.is_exact() && a.blocks.is_none() && [a.step, b_step] == [1, 1])
    {
        let (sum, squares) = dot(&row[a.start..][..dims.k], &column[b_start..][..dims.k]);
        return rule.finish(sum, rule.of_terms.powi(2) * squares);
    }
    let (sum, variance) = (0..dims.k).fold((0.0, 0.0), |(sum, variance), term| {
        let (a, b) = (a.get(term), b.get(b_start + term * b_step));
        let own = rule.variance(a) * b.value.powi(2) + (a.value * b.unit).powi(2);
        (sum + a.value * b.value, variance + own)
    });
    rule.finish(sum, variance)
}

/// The sum of the products, and that of their squares. Separate lanes let it vectorise.
fn dot(a: &[f32], b: &[f32]) -> (f64, f64) {
    const LANES: usize = 8;
    let (mut sums, mut squares) = ([0.0; LANES], [0.0; LANES]);
    let mut add = |a: &[f32], b: &[f32]| {
        for (lane, (a, b)) in a.iter().zip(b).enumerate() {
            let product = f64::from(*a) * f64::from(*b);
            sums[lane] += product;
            squares[lane] += product * product;
        }
    };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    (sums.iter().sum(), squares.iter().sum())
}

// A block's sums fit the second-level cache, and each pass over them adds several terms.
const BLOCK_ROWS: usize = 32;
const BLOCK_COLS: usize = 512;
const TERMS: usize = 4;

/// Whole rows of the product. The rows of one of the `groups` are equal.
pub(super) fn rows(
    dims: MatMulDims,
    a: Operand,
    b: Operand,
    rounding: &Rounding,
    groups: &[Vec<usize>],
    mut store: impl FnMut(usize, Estimate),
) {
    let rule = Sum::of_product(dims.k, rounding);
    // With few rows the cost is that of reading b, which long runs make quicker.
    let is_streaming = groups.len() <= 2 && !dims.transpose_b;
    let widest = if is_streaming { 4 * BLOCK_COLS } else { BLOCK_COLS };
    let products = groups.chunk_by(|one, next| one[0] / dims.m == next[0] / dims.m);
    let blocks: Vec<_> = products
        .flat_map(|groups| groups.chunks(BLOCK_ROWS))
        .flat_map(|groups| {
            (0..dims.n).step_by(widest).map(move |col| (groups, col, widest.min(dims.n - col)))
        })
        .collect();
    parallel::for_each(
        &blocks,
        cost_ns(Op::MatMul(dims)) * (groups.len() * dims.n) as f64,
        |(groups, first_col, width)| {
            let rows: Vec<_> = groups.iter().map(|it| Row::new(dims, a, rounding, it[0])).collect();
            let first_column = dims.b_column(groups[0][0] / dims.m, *first_col);
            match dims.transpose_b {
                true => dots(&rows, b, first_column.0, [*width, dims.k], rule),
                false => block(&rows, b, first_column, [*width, dims.k], rule),
            }
        },
        |(groups, first_col, width), estimates| {
            for (group, estimates) in groups.iter().zip(estimates.chunks(*width)) {
                for start in group.iter().map(|row| row * dims.n + first_col) {
                    (start..).zip(estimates).for_each(|(index, estimate)| store(index, *estimate));
                }
            }
        },
    );
}

/// `rows` times the `width` columns from `b_start`, where each column's `k` terms lie together.
fn dots(
    rows: &[Row],
    b: Operand,
    b_start: usize,
    [width, k]: [usize; 2],
    rule: Sum,
) -> Vec<Estimate> {
    // This many terms of all the rows fit the second-level cache.
    let most_terms = (16_384 / rows.len()).min(k);
    let mut totals = vec![(0.0, 0.0); rows.len() * width];
    let [mut values, mut units] = [(); 2].map(|()| vec![0.0; most_terms]);
    for first in (0..k).step_by(most_terms) {
        let len = most_terms.min(k - first);
        let read = |row: &Row| -> (Vec<f64>, Vec<f64>) {
            (first..first + len).map(|at| row.get(at)).map(|a| (a.value, rule.variance(a))).unzip()
        };
        let pieces: Vec<_> = rows.iter().map(read).collect();
        let (values, units) = (&mut values[..len], &mut units[..len]);
        for col in 0..width {
            b.gather(b_start + col * k + first, 1, values, units);
            for ((a, variances), totals) in pieces.iter().zip(totals.chunks_mut(width)) {
                totals[col].0 += sum_of(a, values, |a, b| a * b);
                totals[col].1 += sum_of(variances, values, |variance, b| variance * b * b);
                if !b.is_exact() {
                    totals[col].1 += sum_of(a, units, |a, unit| (a * unit).powi(2));
                }
            }
        }
    }
    totals.into_iter().map(|(sum, variance)| rule.finish(sum, variance)).collect()
}

/// Several running sums, so that the loop vectorises.
fn sum_of(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| {
        std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]))
    });
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| term(*a, *b))).sum()
}

/// The same where each term's columns lie together, and the terms are `b_step` apart.
fn block(
    rows: &[Row],
    b: Operand,
    (b_start, b_step): (usize, usize),
    [width, k]: [usize; 2],
    rule: Sum,
) -> Vec<Estimate> {
    let [mut sums, mut variances] = [(); 2].map(|()| vec![0.0; rows.len() * width]);
    let [mut values, mut squares, mut unit_squares] =
        [(); 3].map(|()| [(); TERMS].map(|()| vec![0.0; width]));
    for first in (0..k).step_by(TERMS) {
        let live = TERMS.min(k - first);
        for term in 0..TERMS {
            let (values, units) = (&mut values[term], &mut unit_squares[term]);
            if term < live {
                b.gather(b_start + (first + term) * b_step, 1, values, units);
            } else {
                values.fill(0.0);
                units.fill(0.0);
            }
            squares[term].iter_mut().zip(&*values).for_each(|(square, b)| *square = b * b);
            if !b.is_exact() {
                units.iter_mut().for_each(|unit| *unit *= *unit);
            }
        }
        for (row, (sums, variances)) in
            rows.iter().zip(sums.chunks_mut(width).zip(variances.chunks_mut(width)))
        {
            let a: [Estimate; TERMS] = std::array::from_fn(|term| match term < live {
                true => row.get(first + term),
                false => Estimate::default(),
            });
            accumulate(sums, a.map(|a| a.value), &values);
            accumulate(variances, a.map(|a| rule.variance(a)), &squares);
            if !b.is_exact() {
                accumulate(variances, a.map(|a| a.value * a.value), &unit_squares);
            }
        }
    }
    sums.into_iter().zip(variances).map(|(sum, variance)| rule.finish(sum, variance)).collect()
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
