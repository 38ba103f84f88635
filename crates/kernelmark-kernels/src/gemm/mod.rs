//! Matrix products: the entry points, and the choice among paths.

mod blocked;
mod epilogue;
mod options;
mod pack;
mod problem;
mod threaded;
mod tile;
mod vector;
mod weights;

pub(crate) use blocked::strips;
pub use options::{GemmOptions, Strategy};
pub(crate) use pack::{pack, packed_len};
pub(crate) use tile::{Panels, Strip, TILE_ROWS};
pub use weights::PackedWeights;

use crate::simd::{Simd, with_simd};
use crate::team::Team;
use crate::{Engine, Error, MatMut, MatRef};
use problem::{Problem, Rhs};

impl Engine {
    /// `C = activation(alpha·A·B + beta·C + bias) + residual`, with the terms in `options`.
    ///
    /// A is m×k, B is k×n and C is m×n, each after any [`MatRef::transposed`].
    ///
    /// # Errors
    /// If the shapes of the matrices, the bias or the residual disagree.
    pub fn gemm(
        &mut self,
        a: MatRef<'_>,
        b: MatRef<'_>,
        c: MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<(), Error> {
        let problem = Problem::new(a, Rhs::Plain(b.view), [b.rows(), b.cols()], &c, options)?;
        // SAFETY: the operands are borrowed for this call, and `c` exclusively.
        with_simd!(self.token, |s| unsafe {
            solve(s, &mut self.team, &problem, options.strategy)
        });
        Ok(())
    }

    /// `y = x·B`, where B is k×n. For `y = A·x`, pass A transposed.
    ///
    /// For a scaled or fused product, call [`Engine::gemm`] with one row: it runs the same code.
    ///
    /// # Errors
    /// Unless `x` has k floats and `y` has n.
    pub fn gemv(&mut self, x: &[f32], b: MatRef<'_>, y: &mut [f32]) -> Result<(), Error> {
        crate::error::expect("the length of x", x.len(), b.rows())?;
        crate::error::expect("the length of y", y.len(), b.cols())?;
        self.gemm(
            MatRef::new(x, 1, b.rows())?,
            b,
            MatMut::new(y, 1, b.cols())?,
            &GemmOptions::default(),
        )
    }
}

/// # Safety
/// The problem is live.
unsafe fn solve<S: Simd>(s: S, team: &mut Team, problem: &Problem, strategy: Strategy) {
    let [m, n, k] = problem.shape();
    if m == 0 || n == 0 {
        return;
    }
    // SAFETY: the caller's promise, and `b` is the problem's own.
    unsafe {
        match (strategy, problem.b) {
            _ if k == 0 => without_terms(s, problem),
            (Strategy::Auto, Rhs::Plain(b)) if m == 1 || n == 1 => {
                vector::multiply(s, team, problem, b)
            }
            (Strategy::BroadcastB, Rhs::Plain(b)) => threaded::broadcast_b(s, team, problem, b),
            (Strategy::SharedB, Rhs::Plain(b)) => threaded::shared_b(s, team, problem, b),
            _ => threaded::private_b(s, team, problem),
        }
    }
}

/// An empty sum is zero, which leaves `beta·C` and the epilogue.
///
/// # Safety
/// The problem is live.
#[cold]
unsafe fn without_terms<S: Simd>(
    s: S,
    &Problem {
        c, beta, epilogue, ..
    }: &Problem,
) {
    // SAFETY: only the elements of `c` are touched.
    unsafe {
        for row in 0..c.rows {
            for element in std::slice::from_raw_parts_mut(c.at(row, 0), c.cols) {
                *element = if beta == 0.0 { 0.0 } else { beta * *element };
            }
        }
        epilogue.apply(s, c);
    }
}
