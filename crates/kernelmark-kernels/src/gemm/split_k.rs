//! A product with a long sum and a small C: each thread takes some of the terms for all of C, and
//! then each adds up some of the rows. No operand is read twice, and no line of C changes hands
//! until the end.

use super::balance::solve_pieces;
use super::epilogue::Epilogue;
use super::problem::Problem;

use crate::matrix::View;
use crate::simd::{LINE, Simd, for_each_vector};
use crate::team::{Team, share};

/// # Safety
/// The problem is live, has no side of zero, and has a line of terms for each of the `threads`.
pub(super) unsafe fn multiply<S: Simd>(s: S, team: &mut Team, problem: &Problem, threads: usize) {
    let [m, n, k] = problem.shape();
    let stride = n.next_multiple_of(LINE);
    let partials = View::new(team.shared.reserve(threads * m * stride), threads * m, n, stride);
    let piece = |part: usize| Problem {
        c: partials.row_range(part * m..(part + 1) * m),
        alpha: 1.0,
        beta: 0.0,
        epilogue: Epilogue::NONE,
        ..problem.terms(share(k, LINE, threads, part))
    };
    // SAFETY: each piece has a partial sum of its own, which is then complete.
    unsafe {
        solve_pieces(s, team, threads, piece);
        add_up(s, team, problem, partials, threads);
    }
}

/// Finishes C from `parts` partial sums, evenly spaced below each other.
///
/// # Safety
/// The problem is live, and `partials` is row-major and readable.
pub(super) unsafe fn add_up<S: Simd>(
    s: S,
    team: &mut Team,
    problem: &Problem,
    partials: View,
    parts: usize,
) {
    let [m, n, _] = problem.shape();
    let apart = partials.rows / parts * partials.row_step;
    team.split(m, 1, parts * m * n, |rows, _| {
        let Problem { c, alpha, beta, epilogue, .. } = problem.rectangle(rows.clone(), 0..n);
        let wide = s.quad();
        // SAFETY: the partial sums are complete, and only this thread has these rows of C.
        s.vectorize(
            #[inline(always)]
            || unsafe {
                for row in 0..c.rows {
                    let (first, out) = (partials.at(rows.start + row, 0), c.at(row, 0));
                    for_each_vector(
                        wide,
                        n,
                        #[inline(always)]
                        |at, count| {
                            let mut sum = if beta == 0.0 {
                                wide.zero()
                            } else {
                                wide.mul(wide.splat(beta), wide.load_first(out.add(at), count))
                            };
                            for part in 0..parts {
                                let partial = wide.load_first(first.add(part * apart + at), count);
                                sum = wide.mul_add(wide.splat(alpha), partial, sum);
                            }
                            wide.store_first(out.add(at), count, sum);
                        },
                    );
                }
                epilogue.apply(s, c);
            },
        );
    });
}
