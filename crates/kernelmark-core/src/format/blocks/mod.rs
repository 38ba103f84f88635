//! GGUF's block formats, byte for byte.
//!
//! In each, an element is a small whole *code* times its group's scale, and in some a minimum is
//! added. The decoders multiply in the same order as the `gguf` package, so they give the same bits.
//! The encoders fit each group's extremes, and do not search for the scale with the least error.

mod fit;
mod of_256;
mod of_32;

use half::f16;
pub use of_32::{IQ4_NL, MXFP4, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
pub use of_256::{Q2_K, Q3_K, Q4_K, Q5_K, Q6_K};

/// A row of the table, from its `ggml_type`, its roundoff, and the conversions of one block.
macro_rules! block_format {
    ($gguf:literal, $elements:literal in $bytes:literal, $roundoff:expr, $decode:expr, $encode:expr) => {
        $crate::format::Format {
            block_elements: $elements,
            block_bytes: $bytes,
            numbers: $crate::format::Numbers::Real {
                decode: |bytes, values| {
                    let blocks = bytes.as_chunks::<$bytes>().0.iter();
                    for (block, values) in blocks.zip(values.as_chunks_mut::<$elements>().0) {
                        *values = $decode(block);
                    }
                },
                encode: |values, bytes| {
                    let blocks = bytes.as_chunks_mut::<$bytes>().0.iter_mut();
                    for (block, values) in blocks.zip(values.as_chunks::<$elements>().0) {
                        block.fill(0);
                        $encode(values, block);
                    }
                },
                roundoff: $roundoff,
            },
            safetensors: None,
            dlpack: None,
            gguf: Some($gguf),
        }
    };
}
use block_format;

fn half_at(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32()
}

/// Stores the nearest f16 that is no smaller in magnitude, so that codes scaled by it stay in their
/// range, and returns it. Past the largest f16 it stores that.
fn put_half(block: &mut [u8], at: usize, value: f32) -> f32 {
    let mut half = f16::from_f32(value.clamp(-f16::MAX.to_f32(), f16::MAX.to_f32()));
    if half.to_f32().abs() < value.abs().min(f16::MAX.to_f32()) {
        half = f16::from_bits(half.to_bits() + 1);
    }
    block[at..at + 2].copy_from_slice(&half.to_le_bytes());
    half.to_f32()
}

/// Where `BITS` bits of each element lie in a block. From the byte `start`, each run of `WIDTH`
/// bytes holds `WIDTH` elements in its lowest bits, the next `WIDTH` above those, and so on.
#[derive(Clone, Copy)]
struct Field<const BITS: usize, const WIDTH: usize> {
    start: usize,
}

impl<const BITS: usize, const WIDTH: usize> Field<BITS, WIDTH> {
    /// The first byte and the shift of the elements from `run * WIDTH` on.
    fn place(self, run: usize) -> (usize, usize) {
        (self.start + run / (8 / BITS) * WIDTH, run % (8 / BITS) * BITS)
    }

    /// Adds the field to `codes`, as their bits from `lowest` up.
    fn read<const N: usize>(self, block: &[u8], lowest: usize, mut codes: [u8; N]) -> [u8; N] {
        for (run, codes) in codes.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let (at, shift) = self.place(run);
            for (code, byte) in codes.iter_mut().zip(&block[at..at + WIDTH]) {
                *code |= (byte >> shift & ((1 << BITS) - 1)) << lowest;
            }
        }
        codes
    }

    /// Stores the bits of `codes` from `lowest` up, in a field that holds zeros.
    fn write(self, block: &mut [u8], lowest: usize, codes: &[u8]) {
        for (run, codes) in codes.as_chunks::<WIDTH>().0.iter().enumerate() {
            let (at, shift) = self.place(run);
            for (byte, code) in block[at..at + WIDTH].iter_mut().zip(codes) {
                *byte |= (code >> lowest & ((1 << BITS) - 1)) << shift;
            }
        }
    }
}
