//! What a caller can ask of a matrix product.

use crate::{Activation, MatRef};

/// How a matrix product is tiled and shared among threads.
///
/// Every choice but `Auto` runs as named on any shape, even where it is slow. Only a last few rows
/// or columns, too few to fill a vector, may take another way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// Chooses by shape, layout and cache size, and hands matrix-vector shapes to GEMV.
    #[default]
    Auto,
    /// A tall tile that loads A as vectors and broadcasts B: 64×6 on AVX-512, 16×6 on AVX2.
    BroadcastB,
    /// The threads pack each block of B once, together, and then each takes some rows of C.
    SharedB,
    /// Each thread takes a rectangle of C and packs the columns of B that it needs.
    PrivateB,
}

/// The terms of `C = activation(alpha·A·B + beta·C + bias) + residual`.
///
/// The default is the plain `C = A·B`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GemmOptions<'a> {
    /// The factor on the product. The default is 1.
    pub alpha: f32,
    /// The factor on what C holds. At 0, the default, C is never read, so it may hold NaN.
    pub beta: f32,
    /// One float for each column of C, added to every row.
    pub bias: Option<&'a [f32]>,
    /// Applied after the bias.
    pub activation: Option<Activation>,
    /// A matrix of C's shape, not transposed, added last.
    pub residual: Option<MatRef<'a>>,
    /// How the work is tiled and shared.
    pub strategy: Strategy,
}

impl Default for GemmOptions<'_> {
    #[inline]
    fn default() -> Self {
        Self {
            alpha: 1.0,
            beta: 0.0,
            bias: None,
            activation: None,
            residual: None,
            strategy: Strategy::Auto,
        }
    }
}

impl<'a> GemmOptions<'a> {
    /// Sets the factor on the product.
    #[must_use]
    pub fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the factor on what C holds.
    #[must_use]
    pub fn beta(self, beta: f32) -> Self {
        Self { beta, ..self }
    }

    /// Adds a bias to every row.
    #[must_use]
    pub fn bias(self, bias: &'a [f32]) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Applies an activation after the bias.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Adds a matrix after the activation.
    #[must_use]
    pub fn residual(self, residual: MatRef<'a>) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Sets how the work is tiled and shared.
    #[must_use]
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }
}
