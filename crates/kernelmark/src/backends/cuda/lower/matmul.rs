//! Choosing among the kernels of `matmul.cu` and `matmul_mma.cu`.

use kernelmark_core::graph::{Activation, MatMulDims, Slot};
use kernelmark_core::{DType, Result};

use super::{Grid, Schedule, activation_number, int, optional, pack, type_name};

/// Up to this many rows, a tile would be mostly padding and there would be few tiles.
const SKINNY: usize = 4;

/// `out = activation(a·b + bias) + residual`.
pub(super) struct Product {
    /// The batch, m, n and k.
    pub sides: [usize; 4],
    pub transposes: [bool; 2],
    /// `a`, `b` and `out`.
    pub slots: [Slot; 3],
    pub bias: Option<Slot>,
    pub activation: Option<Activation>,
    pub residual: Option<Slot>,
}

impl Product {
    pub fn new(dims: &MatMulDims, slots: [Slot; 3]) -> Self {
        let transposes = [dims.transpose_a, dims.transpose_b];
        Self::plain([dims.batch, dims.m, dims.n, dims.k], transposes, slots)
    }

    pub fn plain(sides: [usize; 4], transposes: [bool; 2], slots: [Slot; 3]) -> Self {
        Self { sides, transposes, slots, bias: None, activation: None, residual: None }
    }
}

impl Schedule {
    pub(super) fn matmul(&mut self, product: Product, result: DType) -> Result<()> {
        let Product { sides: [batch, m, n, k], slots: [a, b, out], bias, residual, .. } = product;
        // A single row or column lies the same way whether or not it is called transposed.
        let (transpose_a, transpose_b) =
            (product.transposes[0] && m > 1, product.transposes[1] || n == 1);
        let (element, result) = (type_name(self.dtype), type_name(result));
        let (kernel, grid) = if !transpose_a && transpose_b && m.min(n) <= SKINNY {
            let grid = Grid { blocks: (batch * m * n).div_ceil(4), block: [32, 4] };
            (format!("gemv_dots<{element},{result},{}>", pack(self.dtype, k)), grid)
        } else if !transpose_a && m <= SKINNY {
            let grid = Grid { blocks: batch * m * n.div_ceil(32), block: [512, 1] };
            (format!("gemv_columns<{element},{result},{}>", pack(self.dtype, n)), grid)
        } else {
            let tiles = |side: usize| batch * m.div_ceil(side) * n.div_ceil(side);
            // The large tile reads half as much for each product, if there are enough to go round.
            let fills_the_card = 4 * tiles(128) >= 3 * self.multiprocessors;
            let side = if m.min(n) > 64 && fills_the_card { 128 } else { 64 };
            // An asynchronous copy moves 16 aligned bytes.
            let rows = [if transpose_a { m } else { k }, if transpose_b { k } else { n }];
            let (name, threads) =
                match self.uses_matrix_units && rows.iter().all(|len| len.is_multiple_of(8)) {
                    true => ("gemm_mma", 128),
                    false => ("gemm", 256),
                };
            let grid = Grid { blocks: tiles(side), block: [threads, 1] };
            (format!("{name}<{element},{result},{side},{transpose_a},{transpose_b}>"), grid)
        };
        let slots = [Some(a), Some(b), bias, residual, Some(out)].map(optional);
        let numbers =
            [int(batch)?, int(m)?, int(n)?, int(k)?, activation_number(product.activation)?];
        self.push(kernel, grid, slots.into_iter().chain(numbers));
        Ok(())
    }
}
