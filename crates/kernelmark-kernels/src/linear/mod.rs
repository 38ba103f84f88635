//! A model's layer, x·wᵀ, with weights in any of GGUF's usual formats.

#[cfg(target_arch = "x86_64")]
mod amx;
#[cfg(target_arch = "x86_64")]
mod bf16;
mod choice;
mod driver;
mod floats;
mod gguf;
mod int8;
mod layout;
mod loose;
mod method;
mod pack;
mod peak;
mod storage;

use std::fmt;

use driver::Product;
pub use gguf::WeightFormat;
use method::Scheme;
use storage::Storage;

use crate::error::{expect, product, whole_rows};
use crate::scratch::{SharedBytes, Sink};
use crate::{Engine, Error, Half, Isa};

/// What [`Engine::linear`] multiplies. Products of any kind are added up in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// The activations and the weights as they are.
    F32,
    /// Both rounded to bf16. Subnormal values count as zero.
    Bf16,
    /// The weights as they are, and the activations rounded to 8 bits. They have a scale for each 256
    /// with `Q3K`, `Q4K` and `Q6K`, and otherwise for each 32.
    Int8,
}

/// The shape and the format of a layer's weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinearOptions {
    format: WeightFormat,
    outputs: usize,
    terms: usize,
    uses_matrix_units: bool,
}

impl LinearOptions {
    /// A row of `terms` weights for each of the `outputs`, as GGUF and PyTorch store them.
    pub fn new(format: WeightFormat, outputs: usize, terms: usize) -> Self {
        Self { format, outputs, terms, uses_matrix_units: true }
    }

    /// Whether an AVX-512 engine may use Intel's matrix units, AMX, as it does by default on Linux.
    /// To use them it asks the system for permission, which enlarges the process's signal frames.
    #[must_use]
    pub fn matrix_units(mut self, are_used: bool) -> Self {
        self.uses_matrix_units = are_used;
        self
    }

    /// What an engine with this instruction set multiplies, when x has so many rows.
    pub fn arithmetic(&self, isa: Isa, rows: usize) -> Arithmetic {
        self.scheme(isa).method(rows).arithmetic
    }

    /// The name of the instructions that it does that with, such as `avx512-vnni`.
    pub fn instructions(&self, isa: Isa, rows: usize) -> &'static str {
        self.scheme(isa).method(rows).name
    }

    /// The bytes for each output, if these are such weights.
    fn row_bytes(&self, weights: &[u8]) -> Result<usize, Error> {
        let &Self { format, outputs, terms, .. } = self;
        if outputs == 0 || terms == 0 {
            return Err(Error::InvalidShape("a layer needs at least one output and one term"));
        }
        if !terms.is_multiple_of(format.block_len()) {
            return Err(Error::InvalidShape("a row of weights is not a whole number of blocks"));
        }
        let row_bytes = product(&[terms / format.block_len(), format.block_bytes()])?;
        expect("the number of bytes of weights", weights.len(), product(&[outputs, row_bytes])?)?;
        Ok(row_bytes)
    }

    fn scheme(&self, isa: Isa) -> Scheme {
        choice::scheme(isa, self.format, self.uses_matrix_units)
    }
}

/// A copy of a layer's weights, in the order that one instruction set reads them in.
#[derive(Clone)]
pub struct LinearWeights {
    options: LinearOptions,
    isa: Isa,
    scheme: Scheme,
    packed: Storage,
}

impl LinearWeights {
    /// The bytes that it holds, all of which each product reads.
    pub fn bytes(&self) -> usize {
        self.packed.len()
    }
}

impl fmt::Debug for LinearWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LinearOptions { format, outputs, terms, .. } = self.options;
        write!(f, "LinearWeights({outputs}×{terms}, {format:?}, {})", self.isa)
    }
}

impl Engine {
    /// Copies weights for [`Engine::linear`], on any engine with the same instruction set. The copy
    /// holds exactly the same values.
    ///
    /// # Errors
    /// If a size is zero, a row is not whole blocks, `bytes` has another length than the options call
    /// for, or there is no memory for the copy.
    pub fn pack_linear(
        &mut self,
        bytes: &[u8],
        options: &LinearOptions,
    ) -> Result<LinearWeights, Error> {
        self.pack_as(options.scheme(self.isa()), bytes, options)
    }

    fn pack_as(
        &mut self,
        scheme: Scheme,
        bytes: &[u8],
        options: &LinearOptions,
    ) -> Result<LinearWeights, Error> {
        let (&LinearOptions { format, outputs, terms, .. }, isa) = (options, self.isa());
        let row_bytes = options.row_bytes(bytes)?;
        let (width, tiles) = (scheme.width(), outputs.div_ceil(scheme.width()));
        let tile_bytes = product(&[terms.div_ceil(scheme.terms), scheme.unit_bytes])?;
        let mut packed = Storage::zeroed(product(&[tiles, tile_bytes])?)?;
        let to = SharedBytes(packed.as_mut_ptr());
        self.team.split(tiles, 1, bytes.len(), |range, _| {
            for tile in range {
                let rows =
                    &bytes[tile * width * row_bytes..outputs.min((tile + 1) * width) * row_bytes];
                // SAFETY: the tile is within the storage, and only this thread has it.
                let to =
                    unsafe { std::slice::from_raw_parts_mut(to.at(tile * tile_bytes), tile_bytes) };
                pack::pack_tile(&scheme, format, rows, row_bytes, to);
            }
        });
        Ok(LinearWeights { options: *options, isa, scheme, packed })
    }

    /// `out = x·weightsᵀ`, for any number of rows of `x`. [`LinearOptions::arithmetic`] says how `x`
    /// is rounded first. Where that is to 8 bits, an infinity makes its whole row of outputs NaN or
    /// infinite.
    ///
    /// ```
    /// use kernelmark_kernels::{Engine, LinearOptions, WeightFormat};
    ///
    /// // One block of q8_0: a scale of 0.5 as an f16, and 32 signed bytes.
    /// let block = [&0x3800_u16.to_le_bytes()[..], &[3; 32]].concat();
    /// let mut engine = Engine::new(1)?;
    /// let weights = engine.pack_linear(&block, &LinearOptions::new(WeightFormat::Q8_0, 1, 32))?;
    /// let mut out = [0.0];
    /// engine.linear(&[127.0; 32], &weights, &mut out)?;
    /// assert_eq!(out, [32.0 * 127.0 * 1.5]);
    /// # Ok::<(), kernelmark_kernels::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the lengths do not fit the weights, or those were packed for another instruction set.
    pub fn linear(
        &mut self,
        x: &[f32],
        weights: &LinearWeights,
        out: &mut [f32],
    ) -> Result<(), Error> {
        if weights.isa != self.isa() {
            return Err(Error::PackedFor(weights.isa));
        }
        self.run_layer(x, &weights.options, &weights.scheme, &weights.packed, None, out)
    }

    /// [`Engine::linear`] for f16 or bf16 weights that are used only once, and so are packed a little
    /// at a time as the product runs. If `is_transposed`, they have a row for each term instead of one
    /// for each output, which makes this `out = x·weights`.
    ///
    /// # Errors
    /// If the weights have another format, a size is zero, or a length does not fit the options.
    pub fn linear_unpacked(
        &mut self,
        x: &[f32],
        weights: &[u8],
        is_transposed: bool,
        options: &LinearOptions,
        out: &mut [f32],
    ) -> Result<(), Error> {
        let half = match options.format {
            WeightFormat::F16 => Half::F16,
            WeightFormat::Bf16 => Half::Bf16,
            _ => return Err(Error::InvalidShape("only f16 and bf16 weights need no packing")),
        };
        options.row_bytes(weights)?;
        let pack = loose::packer(self.isa(), half, is_transposed);
        self.run_layer(x, options, &options.scheme(self.isa()), weights, Some(pack), out)
    }

    fn run_layer(
        &mut self,
        x: &[f32],
        &LinearOptions { outputs, terms, .. }: &LinearOptions,
        scheme: &Scheme,
        weights: &[u8],
        pack: Option<loose::Pack>,
        out: &mut [f32],
    ) -> Result<(), Error> {
        let rows = whole_rows(x.len(), terms)?;
        expect("the length of out", out.len(), product(&[rows, outputs])?)?;
        if rows > 0 {
            let (out, sizes) = (Sink::of(out), [rows, outputs, terms]);
            // SAFETY: the sizes were checked, and `out` is borrowed exclusively.
            unsafe { Product { scheme, weights, pack, x, out, sizes }.run(&mut self.team) };
        }
        Ok(())
    }
}
