//! A right-hand operand that is packed once and multiplied many times.

use std::fmt;

use super::problem::{Problem, Rhs};
use super::{GemmOptions, Panels, Strategy, pack, packed_len, solve};
use crate::scratch::Buffer;
use crate::simd::{Simd, with_simd};
use crate::{Engine, Error, Isa, MatMut, MatRef};

/// A copy of a matrix in the order that one instruction set's microkernel reads it.
#[derive(Clone)]
pub struct PackedWeights {
    panels: Buffer,
    rows: usize,
    cols: usize,
    isa: Isa,
}

impl PackedWeights {
    /// The number of rows of the matrix that was packed.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns of the matrix that was packed.
    pub fn cols(&self) -> usize {
        self.cols
    }

    fn new<S: Simd>(s: S, isa: Isa, b: MatRef<'_>) -> Self {
        let (rows, cols) = (b.rows(), b.cols());
        let mut panels = Buffer::default();
        if rows > 0 && cols > 0 {
            // SAFETY: `b` is borrowed, and the buffer has the length that packing needs.
            unsafe { pack(s, b.view, panels.reserve(packed_len::<S>(rows, cols))) };
        }
        Self { panels, rows, cols, isa }
    }

    fn operand<S: Simd>(&self, _: S) -> Rhs {
        Rhs::Packed(Panels::packed::<S>(self.panels.as_ptr(), self.rows))
    }
}

impl fmt::Debug for PackedWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedWeights({}×{}, {})", self.rows, self.cols, self.isa)
    }
}

impl Engine {
    /// Copies B for [`Engine::gemm_packed`], on any engine with the same instruction set.
    pub fn pack_weights(&self, b: MatRef<'_>) -> PackedWeights {
        with_simd!(self.token, |s| PackedWeights::new(s, self.isa(), b))
    }

    /// [`Engine::gemm`] without the cost of packing B, which matters most when A has few rows.
    ///
    /// # Errors
    /// As [`Engine::gemm`]; if B was packed for another instruction set; or if the strategy is not
    /// [`Strategy::Auto`], since the others are ways to pack B.
    pub fn gemm_packed(
        &mut self,
        a: MatRef<'_>,
        b: &PackedWeights,
        c: MatMut<'_>,
        options: &GemmOptions<'_>,
    ) -> Result<(), Error> {
        if b.isa != self.isa() {
            return Err(Error::PackedFor(b.isa));
        }
        if options.strategy != Strategy::Auto {
            return Err(Error::InvalidShape("packed weights take only the strategy `Auto`"));
        }
        let operand = with_simd!(self.token, |s| b.operand(s));
        let problem = Problem::new(a, operand, [b.rows, b.cols], &c, options)?;
        // SAFETY: the operands are borrowed for this call, and `c` exclusively.
        with_simd!(self.token, |s| unsafe { solve(s, &mut self.team, &problem, Strategy::Auto) });
        Ok(())
    }
}
