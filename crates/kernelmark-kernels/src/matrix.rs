//! Borrowed matrices whose shape has been checked against their slice.

use std::marker::PhantomData;
use std::ops::Range;

use crate::Error;
use crate::error::{OVERFLOW, expect, product};

/// A borrowed row-major matrix, possibly strided or transposed.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a> {
    pub(crate) view: View,
    data: PhantomData<&'a [f32]>,
}

/// A mutably borrowed row-major matrix, possibly strided.
#[derive(Debug)]
pub struct MatMut<'a> {
    pub(crate) view: View,
    data: PhantomData<&'a mut [f32]>,
}

impl<'a> MatRef<'a> {
    /// A dense matrix.
    ///
    /// # Errors
    /// Unless `data` holds exactly `rows × cols` floats.
    #[inline]
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Result<Self, Error> {
        expect("the length of a matrix", data.len(), product(&[rows, cols])?)?;
        Self::strided(data, rows, cols, cols)
    }

    /// A matrix whose rows start `stride` floats apart.
    ///
    /// # Errors
    /// If `stride` is less than `cols`, or `data` ends before the last row does.
    #[inline]
    pub fn strided(
        data: &'a [f32],
        rows: usize,
        cols: usize,
        stride: usize,
    ) -> Result<Self, Error> {
        check_extent(data.len(), rows, cols, stride)?;
        Ok(Self { view: View::new(data.as_ptr(), rows, cols, stride), data: PhantomData })
    }

    /// The transpose, over the same floats.
    #[inline]
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { view: self.view.transposed(), ..self }
    }

    /// The number of rows, after any transposition.
    pub fn rows(&self) -> usize {
        self.view.rows
    }

    /// The number of columns, after any transposition.
    pub fn cols(&self) -> usize {
        self.view.cols
    }
}

impl<'a> MatMut<'a> {
    /// A dense matrix.
    ///
    /// # Errors
    /// Unless `data` holds exactly `rows × cols` floats.
    #[inline]
    pub fn new(data: &'a mut [f32], rows: usize, cols: usize) -> Result<Self, Error> {
        expect("the length of a matrix", data.len(), product(&[rows, cols])?)?;
        Self::strided(data, rows, cols, cols)
    }

    /// A matrix whose rows start `stride` floats apart. The floats between rows are left alone.
    ///
    /// # Errors
    /// If `stride` is less than `cols`, or `data` ends before the last row does.
    #[inline]
    pub fn strided(
        data: &'a mut [f32],
        rows: usize,
        cols: usize,
        stride: usize,
    ) -> Result<Self, Error> {
        check_extent(data.len(), rows, cols, stride)?;
        Ok(Self { view: View::new(data.as_mut_ptr(), rows, cols, stride), data: PhantomData })
    }
}

#[inline]
fn check_extent(len: usize, rows: usize, cols: usize, stride: usize) -> Result<(), Error> {
    if stride < cols {
        return Err(Error::InvalidShape("a matrix's stride is less than its number of columns"));
    }
    if rows == 0 || cols == 0 {
        return Ok(());
    }
    let extent = product(&[rows - 1, stride])?.checked_add(cols).ok_or(OVERFLOW)?;
    expect("the length of a strided matrix", len.min(extent), extent)
}

/// A matrix by raw pointer. At least one of its steps is 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View {
    start: *mut f32,
    pub rows: usize,
    pub cols: usize,
    /// Floats from one row to the next.
    pub row_step: usize,
    /// Floats from one column to the next.
    pub col_step: usize,
}

// SAFETY: sharing an address is harmless; each access is `unsafe` and argues its own case.
unsafe impl Send for View {}
// SAFETY: as for `Send`.
unsafe impl Sync for View {}

impl View {
    #[inline(always)]
    pub(crate) fn new(start: *const f32, rows: usize, cols: usize, stride: usize) -> Self {
        // A lone row's stride is bounded by no slice, and could overflow an offset.
        let row_step = if rows > 1 && cols > 0 { stride } else { cols };
        Self { start: start.cast_mut(), rows, cols, row_step, col_step: 1 }
    }

    #[inline(always)]
    pub(crate) fn at(&self, row: usize, col: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.row_step + col * self.col_step)
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Self {
        Self {
            start: self.start,
            rows: self.cols,
            cols: self.rows,
            row_step: self.col_step,
            col_step: self.row_step,
        }
    }

    #[inline(always)]
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && cols.end <= self.cols);
        Self { start: self.at(rows.start, cols.start), rows: rows.len(), cols: cols.len(), ..self }
    }

    #[inline(always)]
    pub(crate) fn row_range(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.cols)
    }

    #[inline(always)]
    pub(crate) fn col_range(self, cols: Range<usize>) -> Self {
        self.block(0..self.rows, cols)
    }

    /// The same floats of a row-major matrix, as one long row if it has no gaps.
    #[inline(always)]
    pub(crate) fn flattened(self) -> Self {
        let len = self.rows * self.cols;
        if self.row_step == self.cols { Self::new(self.start, 1, len, len) } else { self }
    }

    /// Whether each row's floats are next to each other.
    #[inline(always)]
    pub(crate) fn is_row_major(&self) -> bool {
        self.col_step == 1
    }
}
