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
}

impl Precision {
    pub(crate) fn roundoff(self) -> f64 {
        match self {
            Self::Tf32 => 2.0 * DType::F16.roundoff(),
            Self::F16 => DType::F16.roundoff(),
            Self::Bf16 => DType::BF16.roundoff(),
            Self::Relative(error) => error,
        }
    }

    /// Refuses a relative error so wide that any result would pass.
    pub(crate) fn validate(self) -> Result<Self> {
        (0.0..=0.1).contains(&self.roundoff()).then_some(self).ok_or_else(|| not_a_precision(self))
    }
}

fn not_a_precision(text: impl fmt::Display) -> Error {
    Error::invalid(format!("`{text}` is not a precision"))
        .with_help("use tf32, f16, bf16, or a relative error from 0 to 0.1")
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tf32 => f.write_str("tf32"),
            Self::F16 => f.write_str("f16"),
            Self::Bf16 => f.write_str("bf16"),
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
            "bf16" => Ok(Self::Bf16),
            _ => Self::Relative(text.parse().map_err(|_| not_a_precision(text))?).validate(),
        }
    }
}
