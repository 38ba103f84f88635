//! Matrix products: the entry points, and the choice among paths.

mod balance;
mod blocked;
mod choice;
mod direct;
mod distant_dots;
mod dots;
mod epilogue;
mod grid;
mod in_cache;
mod lookahead;
mod options;
mod pack;
mod panelwise;
mod plan;
mod problem;
mod profile;
mod split_k;
mod streamed;
mod strip;
mod thin_edge;
mod threaded;
mod tile;
mod vector;
mod weights;

pub use options::{GemmOptions, Strategy};
pub(crate) use pack::{Panels, pack, packed_len};
pub(crate) use profile::Tally;
pub use profile::{GemmProfile, ProfileLevel};
pub(crate) use strip::{Strip, strips};
pub(crate) use tile::TILE_ROWS;
pub use weights::PackedWeights;

use crate::simd::{Simd, with_simd};
use crate::team::Team;
use crate::{Engine, Error, MatMut, MatRef};
use choice::Lanes;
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
        self.gemm_by_any_path(a, b, c, options).map(|_| ())
    }

    /// Returns the name of the path that ran.
    #[inline(always)]
    fn gemm_by_any_path(
        &mut self,
        a: MatRef<'_>,
        b: MatRef<'_>,
        c: MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<&'static str, Error> {
        // The smallest products are told apart first: the rules would take a tenth of their time.
        let views = [&a.view, &b.view, &c.view];
        with_simd!(self.token, |s| {
            if direct::is_tiny(s, &self.team, views, options) {
                let tally = &mut self.team.own_scratch().tally;
                // SAFETY: the operands are borrowed for this call, and `c` exclusively.
                unsafe { direct::multiply_tiny(s, views, options, tally)? };
                return Ok("private-b");
            }
        });
        self.gemm_by_rules(&a, &b, &c, options)
    }

    #[inline(never)]
    fn gemm_by_rules(
        &mut self,
        &a: &MatRef<'_>,
        b: &MatRef<'_>,
        c: &MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<&'static str, Error> {
        let problem = Problem::new(a, Rhs::Plain(b.view), [b.rows(), b.cols()], c, options)?;
        // SAFETY: the operands are borrowed for this call, and `c` exclusively.
        Ok(with_simd!(self.token, |s| unsafe {
            solve(s, &mut self.team, &problem, options.strategy)
        }))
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

/// Chooses a path, runs it and returns its name.
///
/// # Safety
/// The problem is live. If its B is packed, the strategy is `Auto`.
unsafe fn solve<S: Simd>(
    s: S,
    team: &mut Team,
    problem: &Problem,
    strategy: Strategy,
) -> &'static str {
    let [m, n, k] = problem.shape();
    let is_auto = strategy == Strategy::Auto;
    let threads = threaded::threads_for::<S>(team, problem);
    let lanes = match problem.b {
        Rhs::Plain(b) if is_auto && m > 1 && n > 1 && k > 0 => {
            choice::lanes::<S>(problem, b, team.capacity)
        }
        _ => Lanes::Row,
    };
    // SAFETY: the caller's promise, and `b` is the problem's own.
    unsafe {
        match problem.b {
            _ if m == 0 || n == 0 => "empty",
            _ if k == 0 => {
                without_terms(s, problem);
                "empty"
            }

            Rhs::Plain(b) if is_auto && (m == 1 || n == 1) => {
                vector::multiply(s, team, problem, b);
                "gemv"
            }
            Rhs::Plain(b) if is_auto && streamed::is_preferred::<S>(problem, b, team.capacity) => {
                streamed::multiply(s, team, problem, b);
                "streamed"
            }
            Rhs::Plain(_) if strategy == Strategy::BroadcastB || lanes == Lanes::Column => {
                threaded::broadcast_b(s, team, problem);
                "broadcast-b"
            }
            Rhs::Plain(_) if lanes == Lanes::Terms => {
                threaded::dots(s, team, problem);
                "dots"
            }
            Rhs::Plain(b)
                if strategy == Strategy::SharedB
                    || (is_auto
                        && choice::prefers_shared_b::<S>(problem, threads, team.capacity)) =>
            {
                threaded::shared_b(s, team, problem, b);
                "shared-b"
            }
            _ if is_auto && choice::prefers_split_k(problem, threads, team.capacity) => {
                split_k::multiply(s, team, problem, threads);
                "split-k"
            }
            _ => {
                threaded::private_b(s, team, problem);
                "private-b"
            }
        }
    }
}

/// An empty sum is zero, which leaves `beta·C` and the epilogue.
///
/// # Safety
/// The problem is live.
#[cold]
unsafe fn without_terms<S: Simd>(s: S, &Problem { c, beta, epilogue, .. }: &Problem) {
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
