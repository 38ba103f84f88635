//! The steps that pass over their data once: `elementwise.cu` and `rows.cu`.

use kernelmark_core::graph::{Arithmetic, Slot, Step, TransposeDims};
use kernelmark_core::{DType, Error, Result};

use super::Argument::Slot as At;
use super::{Grid, Schedule, activation_number, float, int, optional, pack, size, type_name};

const THREADS: usize = 256;

fn thread_each(items: usize) -> Grid {
    Grid { blocks: items.div_ceil(THREADS), block: [THREADS, 1] }
}

/// The rows of a softmax, and what is done to them on the way in.
pub(super) struct Logits {
    pub slot: Slot,
    pub dtype: DType,
    pub rows: usize,
    pub cols: usize,
    pub scale: f32,
    /// The queries of one head under a causal mask, or zero.
    pub causal_rows: usize,
}

impl Schedule {
    /// `len` counts the elements of the result.
    pub(super) fn streaming(&mut self, step: &Step, len: usize) -> Result<()> {
        let (dtype, element) = (self.dtype, type_name(self.dtype));
        let (name, arguments) = match *step {
            Step::Activation { activation, x, out } => (
                "unary",
                vec![At(x), At(out), size(len), activation_number(Some(activation))?, float(1.0)],
            ),
            Step::Scale { factor, x, out } => {
                ("unary", vec![At(x), At(out), size(len), activation_number(None)?, float(factor)])
            }
            Step::Gated { activation, gate, x, out } => (
                "gated",
                vec![At(gate), At(x), At(out), size(len), activation_number(Some(activation))?],
            ),
            Step::Axpy { alpha, x, out } => ("axpy", vec![At(x), At(out), size(len), float(alpha)]),
            Step::Arithmetic {
                arithmetic: arithmetic @ (Arithmetic::Add | Arithmetic::Multiply),
                broadcast,
                a,
                b,
                out,
            } => {
                let multiplies = usize::from(arithmetic == Arithmetic::Multiply);
                let numbers = [len, broadcast.len, broadcast.repeat, multiplies].map(size);
                ("arithmetic", [a, b, out].map(At).into_iter().chain(numbers).collect())
            }
            Step::Transpose { dims, x, out } => return self.transpose(&dims, x, out, len),
            Step::Softmax { cols, x, out } => {
                let rows = len / cols;
                return self.softmax(
                    Logits { slot: x, dtype, rows, cols, scale: 1.0, causal_rows: 0 },
                    out,
                );
            }
            Step::Norm { cols, eps, x, gamma, beta, residual, out } => {
                let (addend, sum) = residual.unzip();
                let slots = [Some(x), addend, Some(gamma), beta, sum, Some(out)].map(optional);
                let (rows, pack) = (len / cols, pack(dtype, cols));
                let arguments = slots.into_iter().chain([size(rows), int(cols)?, float(eps)]);
                let grid = self.row_grid(rows, cols, pack);
                self.push(
                    format!("normalize<{element},{pack},{}>", addend.is_some()),
                    grid,
                    arguments,
                );
                return Ok(());
            }
            _ => return Err(Error::unsupported(format!("this kernel cannot run {step:?}"))),
        };
        let grid = thread_each(len.div_ceil(16 / dtype.size()));
        self.push(format!("{name}<{element}>"), grid, arguments);
        Ok(())
    }

    pub(super) fn softmax(&mut self, logits: Logits, out: Slot) -> Result<()> {
        let Logits { slot, dtype, rows, cols, scale, causal_rows } = logits;
        let pack = pack(self.dtype, cols);
        self.push(
            format!("softmax<{},{},{pack}>", type_name(dtype), type_name(self.dtype)),
            self.row_grid(rows, cols, pack),
            [At(slot), At(out), size(rows), int(cols)?, float(scale), int(causal_rows)?],
        );
        Ok(())
    }

    /// A thread keeps up to 16 elements of its row. With too few rows to fill the card, it keeps
    /// one pack, and the row is spread over more threads.
    fn row_grid(&self, rows: usize, cols: usize, pack: usize) -> Grid {
        let share = if rows < self.multiprocessors { pack } else { 16 };
        let threads = cols.div_ceil(share).next_multiple_of(32).min(1024);
        let rows_per_block = if threads == 32 { 4 } else { 1 };
        Grid { blocks: rows.div_ceil(rows_per_block), block: [threads, rows_per_block] }
    }

    fn transpose(&mut self, dims: &TransposeDims, x: Slot, out: Slot, len: usize) -> Result<()> {
        let TransposeDims { first, middle, second, inner, .. } = *dims;
        let (element, sides) = (type_name(self.dtype), [int(first)?, int(middle)?, int(second)?]);
        if inner == 1 {
            let blocks = len / (first * second) * first.div_ceil(32) * second.div_ceil(32);
            let arguments = [At(x), At(out)].into_iter().chain(sides);
            self.push(
                format!("transpose_tiles<{element}>"),
                Grid { blocks, block: [32, 8] },
                arguments,
            );
        } else {
            let pack = pack(self.dtype, inner);
            let arguments = [At(x), At(out), size(len / pack)]
                .into_iter()
                .chain(sides)
                .chain([int(inner / pack)?]);
            self.push(
                format!("transpose_runs<{element},{pack}>"),
                thread_each(len / pack),
                arguments,
            );
        }
        Ok(())
    }
}
