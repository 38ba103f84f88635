//! Matrix products in which C is one row or one column, recast as `y = x·M` for GEMV.

use std::ops::Range;

use super::problem::Problem;
use super::profile::Stage;
use crate::gemv::{add_distant_weighted_rows, add_weighted_rows, dot_rows};
use crate::matrix::View;
use crate::scratch::{Scratch, Sink, Source};
use crate::simd::{LINE, Simd, for_each_vector};
use crate::team::{Team, blocks, share};

/// # Safety
/// The problem is live, `b` is its right-hand operand, m or n is 1, and no side is zero.
pub(super) unsafe fn multiply<S: Simd>(s: S, team: &mut Team, problem: &Problem, b: View) {
    let &Problem { a, c, .. } = problem;
    let (x, matrix) = if c.rows == 1 { (a, b) } else { (b.transposed(), a.transposed()) };
    let [terms, outputs] = [matrix.rows, matrix.cols];
    // A lone column counts as row-major too, but is better read as one long row.
    let by_rows = !matrix.transposed().is_row_major() || (matrix.is_row_major() && outputs > 1);
    let threads = team.threads_for(terms * outputs / S::LANES);
    // Whole rows make longer runs of memory than parts of rows do, which is worth adding up the
    // threads' sums afterwards if each has many rows.
    let splits_terms = by_rows && threads > 1 && terms >= 128 * threads * threads;
    let (gathered, stride) =
        (if x.is_row_major() { 0 } else { terms }, outputs.next_multiple_of(LINE));
    let partial_len = if splits_terms { threads * stride } else { 0 };
    let partials = Sink(team.shared.reserve(partial_len + gathered));
    let x = Source(if gathered == 0 {
        x.at(0, 0)
    } else {
        for term in 0..terms {
            // SAFETY: `x` has this term, and the room for it follows the partial sums.
            unsafe { *partials.at(partial_len + term) = *x.at(0, term) };
        }
        partials.at(partial_len)
    });

    let product = Product { x, matrix, by_rows, l2: team.capacity.l2 };

    // SAFETY: each thread has its own partial sums, or its own outputs.
    unsafe {
        if splits_terms {
            team.run(threads, |part, scratch| {
                product.sum(
                    s,
                    share(terms, LINE, threads, part),
                    0..outputs,
                    partials.at(part * stride),
                    scratch,
                );
            });
            for part in 1..threads {
                add_weighted_rows(
                    s,
                    &1.0,
                    View::new(partials.at(part * stride), 1, outputs, stride),
                    partials.at(0),
                );
            }
            finish(s, problem, 0..outputs, partials.at(0));
        } else {
            let is_direct = (c.rows == 1 || c.row_step == 1) && problem.beta == 0.0;
            let parts = threads.min(outputs.div_ceil(LINE));
            team.run(parts, |part, scratch| {
                let outputs = share(outputs, LINE, parts, part);
                let sums = if is_direct {
                    c.at(0, 0).add(outputs.start)
                } else {
                    scratch.c.reserve(outputs.len())
                };
                product.sum(s, 0..terms, outputs.clone(), sums, scratch);
                finish(s, problem, outputs, sums);
            });
        }
    }
}

struct Product {
    x: Source,
    matrix: View,
    /// Whether the matrix is stored by rows, not by columns.
    by_rows: bool,
    l2: usize,
}

impl Product {
    /// Writes the sum of these terms for each of these outputs.
    #[inline]
    unsafe fn sum<S: Simd>(
        &self,
        s: S,
        terms: Range<usize>,
        outputs: Range<usize>,
        sums: *mut f32,
        scratch: &mut Scratch,
    ) {
        let (x, matrix) = (self.x.at(terms.start), self.matrix.block(terms, outputs));
        let began = scratch.tally.begin();
        // SAFETY: the block is live, and the caller has room for a sum for each of its columns.
        unsafe {
            if self.by_rows {
                sums.write_bytes(0, matrix.cols);
                if matrix.rows * matrix.cols <= self.l2 {
                    add_weighted_rows(s, x, matrix, sums);
                } else {
                    // The sums stay in L2 while the matrix streams past them.
                    for cols in blocks(0..matrix.cols, self.l2 / 4) {
                        add_distant_weighted_rows(
                            s,
                            x,
                            matrix.col_range(cols.clone()),
                            sums.add(cols.start),
                        );
                    }
                }
            } else {
                dot_rows(s, matrix.transposed(), x, sums);
            }
        }
        // GEMV has no blocks or tiles, so its one loop stands for every level.
        for stage in [Stage::Micro, Stage::Middle, Stage::Macro] {
            scratch.tally.end(began, stage, 1, 2 * matrix.rows * matrix.cols);
        }
    }
}

/// Applies `alpha`, `beta` and the epilogue to these outputs. `sums` may be C itself.
#[inline]
unsafe fn finish<S: Simd>(s: S, problem: &Problem, outputs: Range<usize>, sums: *const f32) {
    let (len, is_row) = (outputs.len(), problem.c.rows == 1);
    let Problem { c, alpha, beta, epilogue, .. } =
        if is_row { problem.rectangle(0..1, outputs) } else { problem.rectangle(outputs, 0..1) };
    let (y, step) = (c.at(0, 0), if is_row { 1 } else { c.row_step });
    // SAFETY: `sums` and `c` both have `len` floats.
    unsafe {
        if step > 1 || beta != 0.0 {
            for i in 0..len {
                let kept = if beta == 0.0 { 0.0 } else { beta * *y.add(i * step) };
                *y.add(i * step) = alpha * *sums.add(i) + kept;
            }
        } else if alpha != 1.0 || sums != y {
            s.vectorize(
                #[inline(always)]
                || {
                    for_each_vector(
                        s,
                        len,
                        #[inline(always)]
                        |at, count| {
                            s.store_first(
                                y.add(at),
                                count,
                                s.mul(s.splat(alpha), s.load_first(sums.add(at), count)),
                            )
                        },
                    );
                },
            );
        }
        epilogue.apply(s, c);
    }
}
