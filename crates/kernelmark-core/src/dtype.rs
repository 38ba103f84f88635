//! Element types.

use half::{bf16, f16};

use crate::words::word_enum;
use crate::{Error, Result};

word_enum! {
    /// How a tensor's elements are stored. Graphs take the three floating types and compute in
    /// f32; the integer types are for the operations of kernel files.
    #[derive(Default)]
    DType, "dtype" {
        /// IEEE single precision.
        #[default]
        F32 = "f32",
        /// IEEE half precision.
        F16 = "f16",
        /// The upper half of an f32.
        BF16 = "bf16",
        /// Signed bytes.
        I8 = "i8",
        /// Unsigned bytes.
        U8 = "u8",
        /// Signed 32-bit integers.
        I32 = "i32",
        /// Unsigned 32-bit integers.
        U32 = "u32",
        /// Signed 64-bit integers.
        I64 = "i64",
    }
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 => 8,
        }
    }

    /// The least and the greatest value, if this is an integer type.
    pub fn integer_range(self) -> Option<(i64, i64)> {
        Some(match self {
            Self::F32 | Self::F16 | Self::BF16 => return None,
            Self::I8 => (i8::MIN.into(), i8::MAX.into()),
            Self::U8 => (0, u8::MAX.into()),
            Self::I32 => (i32::MIN.into(), i32::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::I64 => (i64::MIN, i64::MAX),
        })
    }

    /// Whether this is an integer type.
    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    pub(crate) fn ensure_floating(self) -> Result<Self> {
        (!self.is_integer()).then_some(self).ok_or_else(|| {
            Error::invalid(format!("patterns and graphs do not compute in {self}"))
                .with_help("use f32, f16 or bf16")
        })
    }

    /// The largest relative error of storing a normal value.
    pub(crate) fn roundoff(self) -> f64 {
        match self {
            Self::F32 => 0.5f64.powi(24),
            Self::F16 => 0.5f64.powi(11),
            Self::BF16 => 0.5f64.powi(8),
            _ => 0.0,
        }
    }

    /// The nearest value that this type holds.
    pub fn round(self, value: f32) -> f32 {
        match (self, self.integer_range()) {
            (Self::F16, _) => f16::from_f32(value).to_f32(),
            (Self::BF16, _) => bf16::from_f32(value).to_f32(),
            (_, Some((least, most))) => (value.round() as i64).clamp(least, most) as f32,
            _ => value,
        }
    }
}
