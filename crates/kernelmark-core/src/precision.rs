//! A kernel's own word that it computes below its tensors' type.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, Result};

/// The precision that a kernel computes in on purpose. It widens the tolerance, and the record
/// shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Precision {
    /// Ten bits of mantissa, which hardware may truncate and not round.
    Tf32,
    /// Half precision.
    F16,
    /// Brain floating point.
    Bf16,
    /// Each value may be off by this fraction of itself.
    Relative(f64),
    /// Half precision, in the accumulators of sums too. Their error grows with their length.
    F16Accumulate,
    /// Activations are rounded to 8 bits, with one scale for each block of up to 256. In a graph
    /// they are the first operand of each product.
    Int8,
}

impl Precision {
    /// The relative error of one rounding.
    #[doc(hidden)]
    pub fn roundoff(self) -> f64 {
        match self {
            Self::Tf32 => 2.0 * DType::F16.roundoff(),
            Self::F16 | Self::F16Accumulate => DType::F16.roundoff(),
            Self::Bf16 => DType::BF16.roundoff(),
            Self::Int8 => DType::Q8_0.roundoff(),
            Self::Relative(error) => error,
        }
    }

    /// Whether values overflow and underflow where those of f16 do.
    pub(crate) fn has_half_range(self) -> bool {
        matches!(self, Self::F16 | Self::F16Accumulate)
    }

    /// Refuses a relative error so wide that any result would pass.
    pub(crate) fn validate(self) -> Result<Self> {
        (0.0..=0.1).contains(&self.roundoff()).then_some(self).ok_or_else(|| not_a_precision(self))
    }
}

fn not_a_precision(text: impl fmt::Display) -> Error {
    Error::invalid(format!("`{text}` is not a precision"))
        .with_help("use tf32, f16, bf16, f16-accumulate, int8, or a relative error from 0 to 0.1")
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tf32 => f.write_str("tf32"),
            Self::F16 => f.write_str("f16"),
            Self::F16Accumulate => f.write_str("f16-accumulate"),
            Self::Bf16 => f.write_str("bf16"),
            Self::Int8 => f.write_str("int8"),
            Self::Relative(error) => write!(f, "{error:e}"),
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "tf32" => Ok(Self::Tf32),
            "f16" => Ok(Self::F16),
            "f16-accumulate" => Ok(Self::F16Accumulate),
            "bf16" => Ok(Self::Bf16),
            "int8" => Ok(Self::Int8),
            _ => Self::Relative(text.parse().map_err(|_| not_a_precision(text))?).validate(),
        }
    }
}
