//! Bias, activation and residual, applied to rows of C while they are still in the nearest cache.

use super::GemmOptions;
use crate::activation::activate;
use crate::error::expect;
use crate::matrix::View;
use crate::scratch::Source;
use crate::simd::{Simd, for_each_vector};
use crate::{Activation, Error};

#[derive(Clone, Copy)]
pub(super) struct Epilogue {
    bias: Option<Source>,
    activation: Option<Activation>,
    /// Its first float and its stride.
    residual: Option<(Source, usize)>,
}

impl Epilogue {
    pub(super) const NONE: Self = Self { bias: None, activation: None, residual: None };

    #[inline]
    pub(super) fn new(options: &GemmOptions<'_>, c: View) -> Result<Self, Error> {
        if let Some(bias) = options.bias {
            expect("the length of bias", bias.len(), c.cols)?;
        }
        let residual = options.residual.map(|residual| residual.view);
        if let Some(residual) = residual {
            expect("the number of rows of the residual", residual.rows, c.rows)?;
            expect("the number of columns of the residual", residual.cols, c.cols)?;
            if !residual.is_row_major() {
                return Err(Error::InvalidShape("the residual cannot be transposed"));
            }
        }
        Ok(Self {
            bias: options.bias.map(Source::of),
            activation: options.activation,
            residual: residual.map(|residual| (Source(residual.at(0, 0)), residual.row_step)),
        })
    }

    /// The epilogue of the part of C that starts at this row and column.
    #[inline]
    pub(super) fn from(self, row: usize, col: usize) -> Self {
        Self {
            bias: self.bias.map(|bias| Source(bias.at(col))),
            residual: self
                .residual
                .map(|(start, stride)| (Source(start.at(row * stride + col)), stride)),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn is_none(&self) -> bool {
        self.bias.is_none() && self.activation.is_none() && self.residual.is_none()
    }

    /// Whether it has an activation other than ReLU, and so needs `exp`.
    #[inline(always)]
    pub(super) fn is_smooth(&self) -> bool {
        self.activation.is_some_and(|activation| activation != Activation::Relu)
    }

    /// # Safety
    /// `c` is writable, and the bias and the residual are at least as large as it.
    #[inline]
    pub(super) unsafe fn apply<S: Simd>(self, s: S, c: View) {
        if self.is_none() {
            return;
        }
        // ReLU is cheap enough to share a loop with the sums. The others take a pass between them.
        let smooth = self.activation.filter(|_| self.is_smooth());
        // SAFETY: the caller's promise.
        unsafe {
            let Some(activation) = smooth else {
                return self.add_and_clamp(s, c);
            };
            if self.bias.is_some() {
                Self { bias: self.bias, ..Self::NONE }.add_and_clamp(s, c);
            }
            activate(s, activation, c.flattened(), None, c.flattened());
            if self.residual.is_some() {
                Self { residual: self.residual, ..Self::NONE }.add_and_clamp(s, c);
            }
        }
    }

    /// The epilogue, if its activation is ReLU or none.
    unsafe fn add_and_clamp<S: Simd>(&self, s: S, c: View) {
        let s = s.quad();
        s.vectorize(
            #[inline(always)]
            move || {
                let Self { bias, activation, residual } = *self;
                for row in 0..c.rows {
                    let residual = residual.map(|(start, stride)| start.at(row * stride));
                    let out = c.at(row, 0);
                    // SAFETY: `at + count` is within the row.
                    for_each_vector(
                        s,
                        c.cols,
                        #[inline(always)]
                        |at, count| unsafe {
                            let mut y = s.load_first(out.add(at), count);
                            if let Some(bias) = bias {
                                y = s.add(y, s.load_first(bias.at(at), count));
                            }
                            if activation.is_some() {
                                y = s.max(s.zero(), y);
                            }
                            if let Some(residual) = residual {
                                y = s.add(y, s.load_first(residual.add(at), count));
                            }
                            s.store_first(out.add(at), count, y);
                        },
                    );
                }
            },
        );
    }
}
