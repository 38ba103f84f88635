//! The last few columns of C as a product of their own, where a vector for them would be nearly empty.

use super::blocked::Worker;
use super::choice::thin_edge;
use super::problem::{Problem, Rhs};
use crate::caches::Capacity;
use crate::simd::Simd;

/// What [`Worker::multiply_thin_edge`] leaves.
#[inline]
pub(super) fn without_thin_edge<S: Simd>(problem: &Problem, capacity: Capacity) -> Problem {
    let [m, n, _] = problem.shape();
    problem.rectangle(0..m, 0..thin_edge::<S>(problem, capacity).unwrap_or(n))
}

impl<S: Simd> Worker<'_, S> {
    /// Does nothing if there is no thin edge.
    ///
    /// # Safety
    /// The problem is live.
    #[inline]
    pub(super) unsafe fn multiply_thin_edge(&mut self, problem: &Problem) {
        let [m, n, _] = problem.shape();
        if let (Some(edge), Rhs::Plain(b)) = (thin_edge::<S>(problem, self.capacity), problem.b) {
            let (edge, b) = (problem.rectangle(0..m, edge..n), b.col_range(edge..n));
            // SAFETY: a part of a live problem, and dot products get a row-major A.
            unsafe {
                if edge.a.is_row_major() {
                    self.multiply_by_dots(&edge, b)
                } else {
                    self.multiply_transposed(&edge, b)
                }
            }
        }
    }
}
