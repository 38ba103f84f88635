//! Keys or values, in whichever type they are stored.

use std::ops::Range;

use super::halves::Halves;
use crate::gemv;
use crate::matrix::View;
use crate::simd::Simd;

/// A dense matrix with a row for each key.
#[derive(Clone, Copy)]
pub(super) enum Rows {
    Floats(View),
    Halves(Halves),
}

impl Rows {
    #[inline(always)]
    pub(super) fn range(self, rows: Range<usize>) -> Self {
        match self {
            Self::Floats(matrix) => Self::Floats(matrix.row_range(rows)),
            Self::Halves(matrix) => Self::Halves(matrix.row_range(rows)),
        }
    }

    /// # Safety
    /// As [`gemv::dot_rows`].
    #[inline(always)]
    pub(super) unsafe fn dot_rows<S: Simd>(self, s: S, x: *const f32, y: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Floats(matrix) => gemv::dot_rows(s, matrix, x, y),
                Self::Halves(matrix) => matrix.dot_rows(x, y),
            }
        }
    }

    /// # Safety
    /// As [`gemv::add_weighted_rows`].
    #[inline(always)]
    pub(super) unsafe fn add_weighted_rows<S: Simd>(self, s: S, x: *const f32, y: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Floats(matrix) => gemv::add_weighted_rows(s, x, matrix, y),
                Self::Halves(matrix) => matrix.add_weighted_rows(x, y),
            }
        }
    }

    /// The matrix itself, or a copy of it in `room` if it is not in f32.
    ///
    /// # Safety
    /// The matrix is readable. If it needs the copy, `room` has a float for each of its elements.
    #[inline(always)]
    pub(super) unsafe fn as_floats(self, room: *mut f32) -> View {
        match self {
            Self::Floats(matrix) => matrix,
            // SAFETY: the caller's promise.
            Self::Halves(matrix) => unsafe { matrix.widened(room) },
        }
    }
}
