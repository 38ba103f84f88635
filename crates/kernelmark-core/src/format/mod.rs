//! The table of number formats. A new format is one row here, with its two conversions.

mod blocks;
mod floats;
mod fp8;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod toy;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::suggest::unknown;
use crate::{Error, Result};

/// All that is known of one number format.
pub struct Format {
    /// The elements that are stored together, along a tensor's last axis. Plain types have 1.
    pub block_elements: usize,
    pub block_bytes: usize,
    pub numbers: Numbers,
    /// Its name in a `.safetensors` header.
    pub safetensors: Option<&'static str>,
    /// Its `DLDataTypeCode`. DLPack gives the width apart, in bits.
    pub dlpack: Option<u8>,
    /// Its `ggml_type`, as a GGUF file stores it.
    pub gguf: Option<u32>,
}

/// What a format's bytes stand for.
pub enum Numbers {
    /// Both conversions take any whole number of blocks.
    Real {
        decode: fn(&[u8], &mut [f32]),
        encode: fn(&[f32], &mut [u8]),
        /// The largest relative error of storing a normal value. In a block it is relative to the
        /// largest element.
        roundoff: f64,
    },
    /// Little-endian integers, in two's complement if `least` is negative.
    Integer { least: i64, most: i64 },
}

const DLPACK_INT: Option<u8> = Some(0);
const DLPACK_UINT: Option<u8> = Some(1);
const DLPACK_FLOAT: Option<u8> = Some(2);
const DLPACK_BFLOAT: Option<u8> = Some(4);
const DLPACK_E4M3FN: Option<u8> = Some(10);
const DLPACK_E5M2: Option<u8> = Some(12);

impl Format {
    const fn plain(
        bytes: usize,
        numbers: Numbers,
        safetensors: &'static str,
        dlpack: Option<u8>,
        gguf: Option<u32>,
    ) -> Self {
        let safetensors = Some(safetensors);
        Self { block_elements: 1, block_bytes: bytes, numbers, safetensors, dlpack, gguf }
    }
}

const fn integers(least: i64, most: i64) -> Numbers {
    Numbers::Integer { least, most }
}

/// Makes [`DType`], with a variant for each row.
macro_rules! formats {
    ($(#[doc = $doc:literal] $(#[$attribute:meta])? $variant:ident = $word:literal $(if $only:meta)?, $format:expr;)+) => {
        /// How a tensor's elements are stored. Graphs take the floating types and compute in f32.
        /// The integer types are for the operations that kernel files declare. The block formats
        /// are GGUF's, byte for byte, and are for tensors that a kernel only reads.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $(#[$attribute])? $(#[cfg($only)])? #[serde(rename = $word)] $variant,)+
        }

        impl DType {
            /// Every format, in the table's order.
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$($(#[cfg($only)])? Self::$variant,)+];

            /// The spelling used on the command line and in records.
            pub fn name(self) -> &'static str {
                match self {
                    $($(#[cfg($only)])? Self::$variant => $word,)+
                }
            }

            /// Its row of the table.
            #[doc(hidden)]
            pub fn format(self) -> &'static Format {
                match self {
                    $($(#[cfg($only)])? Self::$variant => &const { $format },)+
                }
            }
        }
    };
}

// New rows go last, because programs may have cast a `DType` to its number.
formats! {
    /// IEEE single precision.
    #[default]
    F32 = "f32", Format::plain(4, floats::F32, "F32", DLPACK_FLOAT, Some(0));
    /// IEEE half precision.
    F16 = "f16", Format::plain(2, floats::F16, "F16", DLPACK_FLOAT, Some(1));
    /// The upper half of an f32.
    BF16 = "bf16", Format::plain(2, floats::BF16, "BF16", DLPACK_BFLOAT, Some(30));
    /// Signed bytes.
    I8 = "i8", Format::plain(1, integers(-128, 127), "I8", DLPACK_INT, Some(24));
    /// Unsigned bytes.
    U8 = "u8", Format::plain(1, integers(0, 255), "U8", DLPACK_UINT, None);
    /// Signed 32-bit integers.
    I32 = "i32", Format::plain(4, integers(-(1 << 31), (1 << 31) - 1), "I32", DLPACK_INT, Some(26));
    /// Unsigned 32-bit integers.
    U32 = "u32", Format::plain(4, integers(0, (1 << 32) - 1), "U32", DLPACK_UINT, None);
    /// Signed 64-bit integers.
    I64 = "i64", Format::plain(8, integers(i64::MIN, i64::MAX), "I64", DLPACK_INT, Some(27));
    /// 8-bit floating point with three bits of mantissa, up to 448 and with no infinity.
    F8E4M3 = "f8_e4m3", Format::plain(1, fp8::E4M3, "F8_E4M3", DLPACK_E4M3FN, None);
    /// The upper half of an f16.
    F8E5M2 = "f8_e5m2", Format::plain(1, fp8::E5M2, "F8_E5M2", DLPACK_E5M2, None);
    /// Blocks of 32 signed bytes, with a scale.
    Q8_0 = "q8_0", blocks::Q8_0;
    /// Blocks of 32 4-bit codes, with a scale.
    Q4_0 = "q4_0", blocks::Q4_0;
    /// Blocks of 32 4-bit codes, with a scale and a minimum.
    Q4_1 = "q4_1", blocks::Q4_1;
    /// Blocks of 32 5-bit codes, with a scale.
    Q5_0 = "q5_0", blocks::Q5_0;
    /// Blocks of 32 5-bit codes, with a scale and a minimum.
    Q5_1 = "q5_1", blocks::Q5_1;
    /// Blocks of 256 2-bit codes, with a scale and a minimum for each 16.
    Q2K = "q2_k", blocks::Q2_K;
    /// Blocks of 256 3-bit codes, with a scale for each 16.
    Q3K = "q3_k", blocks::Q3_K;
    /// Blocks of 256 4-bit codes, with a scale and a minimum for each 32.
    Q4K = "q4_k", blocks::Q4_K;
    /// Blocks of 256 5-bit codes, with a scale and a minimum for each 32.
    Q5K = "q5_k", blocks::Q5_K;
    /// Blocks of 256 6-bit codes, with a scale for each 16.
    Q6K = "q6_k", blocks::Q6_K;
    /// Blocks of 32 4-bit places in a table of uneven steps, with a scale.
    Iq4Nl = "iq4_nl", blocks::IQ4_NL;
    /// Blocks of 32 4-bit floats, with a power of two for a scale.
    Mxfp4 = "mxfp4", blocks::MXFP4;
    /// A block format that exists only to show that one row is enough.
    Toy = "toy" if test, toy::FORMAT;
}

impl DType {
    /// Bytes per element. For a format that stores its elements in blocks, bytes per block.
    pub fn size(self) -> usize {
        self.format().block_bytes
    }

    /// The bytes that hold this many elements.
    #[doc(hidden)]
    pub fn bytes_for(self, elements: usize) -> usize {
        elements.div_ceil(self.format().block_elements) * self.size()
    }

    /// Whether its elements are stored in blocks, and so cannot be written one at a time.
    #[doc(hidden)]
    pub fn has_blocks(self) -> bool {
        self.format().block_elements > 1
    }

    /// The least and the greatest value, if this is an integer type.
    pub fn integer_range(self) -> Option<(i64, i64)> {
        match self.format().numbers {
            Numbers::Integer { least, most } => Some((least, most)),
            Numbers::Real { .. } => None,
        }
    }

    /// Whether this is an integer type.
    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    /// Whether a graph as a whole can have this type, which every backend then knows.
    #[doc(hidden)]
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// Whether a layer's weights can have this type, which is so of the real types that GGUF has.
    #[doc(hidden)]
    pub fn is_for_weights(self) -> bool {
        !self.is_integer() && self.format().gguf.is_some()
    }

    /// Refuses a type that a computed value cannot be stored in.
    pub(crate) fn ensure_floating(self) -> Result<Self> {
        (!self.is_integer() && !self.has_blocks()).then_some(self).ok_or_else(|| self.unfit())
    }

    pub(crate) fn ensure_arithmetic(self) -> Result<Self> {
        self.is_arithmetic().then_some(self).ok_or_else(|| self.unfit())
    }

    fn unfit(self) -> Error {
        Error::invalid(format!("patterns and graphs do not compute in {self}"))
            .with_help("use f32, f16 or bf16")
    }

    /// The largest relative error of storing a normal value.
    pub(crate) fn roundoff(self) -> f64 {
        match self.format().numbers {
            Numbers::Real { roundoff, .. } => roundoff,
            Numbers::Integer { .. } => 0.0,
        }
    }

    /// The nearest value that this type holds.
    pub fn round(self, value: f32) -> f32 {
        let (decode, encode) = match self.format().numbers {
            Numbers::Integer { least, most } => {
                return (value.round() as i64).clamp(least, most) as f32;
            }
            Numbers::Real { decode, encode, .. } => (decode, encode),
        };
        let through = |values: &mut [f32], bytes: &mut [u8]| {
            encode(values, bytes);
            decode(bytes, values);
            values[0]
        };
        match self.format().block_elements {
            1 => through(&mut [value], &mut [0; 8][..self.size()]),
            block => through(&mut vec![value; block], &mut vec![0; self.size()]),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let known = Self::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(word));
        known.ok_or_else(|| unknown("dtype", word, Self::ALL.iter().map(|dtype| dtype.name())))
    }
}
