//! A matrix product whose shapes have been checked, and the pieces it divides into.

use std::ops::Range;

use super::GemmOptions;
use super::epilogue::Epilogue;
use super::pack::Panels;
use crate::error::expect;
use crate::matrix::View;
use crate::simd::Simd;
use crate::{Error, MatMut, MatRef};

/// The right-hand operand.
#[derive(Clone, Copy)]
pub(super) enum Rhs {
    Plain(View),
    Packed(Panels),
}

impl Rhs {
    /// The memory that a block lies in, for prefetching.
    #[inline]
    pub(super) fn memory<S: Simd>(self, rows: Range<usize>, cols: Range<usize>) -> View {
        match self {
            Self::Plain(b) => b.block(rows, cols),
            Self::Packed(b) => b.from(rows.start, cols.start).memory::<S>(rows.len(), cols.len()),
        }
    }
}

/// `c = epilogue(alpha·a·b + beta·c)`.
///
/// A function that takes one is `unsafe` because it requires a *live* problem: the operands are
/// still borrowed, and no other thread touches `c`.
#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub a: View,
    pub b: Rhs,
    pub c: View,
    pub alpha: f32,
    pub beta: f32,
    pub epilogue: Epilogue,
}

impl Problem {
    #[inline]
    pub(super) fn new(
        a: MatRef<'_>,
        b: Rhs,
        [k, n]: [usize; 2],
        c: &MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<Self, Error> {
        let (a, c) = (a.view, c.view);
        expect("the number of rows of B", k, a.cols)?;
        expect("the number of rows of C", c.rows, a.rows)?;
        expect("the number of columns of C", c.cols, n)?;
        Ok(Self {
            a,
            b,
            c,
            alpha: options.alpha,
            beta: options.beta,
            epilogue: Epilogue::new(options, c)?,
        })
    }

    /// `[m, n, k]`.
    #[inline(always)]
    pub(super) fn shape(&self) -> [usize; 3] {
        [self.c.rows, self.c.cols, self.a.cols]
    }

    #[inline(always)]
    pub(super) fn flops(&self) -> usize {
        (self.c.rows * self.c.cols * 2).saturating_mul(self.a.cols)
    }

    /// One thread's time at two FMAs a cycle.
    #[inline(always)]
    pub(super) fn cycles<S: Simd>(&self) -> usize {
        self.flops() / (4 * S::LANES)
    }

    /// The problem of one rectangle of C. With packed B, `cols` starts where a panel does.
    #[inline]
    pub(super) fn rectangle(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            a: self.a.row_range(rows.clone()),
            b: match self.b {
                Rhs::Plain(b) => Rhs::Plain(b.col_range(cols.clone())),
                Rhs::Packed(b) => Rhs::Packed(b.from(0, cols.start)),
            },
            epilogue: self.epilogue.from(rows.start, cols.start),
            c: self.c.block(rows, cols),
            ..*self
        }
    }

    /// The problem of some of the sum's terms. Solving consecutive ones in order solves the whole:
    /// only the first applies `beta`, and only the last the epilogue.
    #[inline]
    pub(super) fn terms(&self, terms: Range<usize>) -> Self {
        Self {
            beta: if terms.start == 0 { self.beta } else { 1.0 },
            epilogue: if terms.end == self.a.cols { self.epilogue } else { Epilogue::NONE },
            b: match self.b {
                Rhs::Plain(b) => Rhs::Plain(b.row_range(terms.clone())),
                Rhs::Packed(b) => Rhs::Packed(b.from(terms.start, 0)),
            },
            a: self.a.col_range(terms),
            ..*self
        }
    }
}
