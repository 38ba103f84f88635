//! The conversions of the plain floating types.

use half::{bf16, f16};

use super::Numbers;

pub const F32: Numbers = Numbers::Real {
    decode: |bytes, values| decode(bytes, values, f32::from_le_bytes),
    encode: |values, bytes| encode(values, bytes, f32::to_le_bytes),
    roundoff: roundoff(24),
};

pub const F16: Numbers = Numbers::Real {
    decode: |bytes, values| decode(bytes, values, |one| f16::from_le_bytes(one).to_f32()),
    encode: |values, bytes| encode(values, bytes, |one| f16::from_f32(one).to_le_bytes()),
    roundoff: roundoff(11),
};

pub const BF16: Numbers = Numbers::Real {
    decode: |bytes, values| decode(bytes, values, |one| bf16::from_le_bytes(one).to_f32()),
    encode: |values, bytes| encode(values, bytes, |one| bf16::from_f32(one).to_le_bytes()),
    roundoff: roundoff(8),
};

/// `significant_bits` counts the mantissa's hidden bit.
pub const fn roundoff(significant_bits: u32) -> f64 {
    1.0 / (1u64 << significant_bits) as f64
}

pub fn decode<const N: usize>(bytes: &[u8], values: &mut [f32], one: impl Fn([u8; N]) -> f32) {
    values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, bytes)| *value = one(*bytes));
}

pub fn encode<const N: usize>(values: &[f32], bytes: &mut [u8], one: impl Fn(f32) -> [u8; N]) {
    let elements = bytes.as_chunks_mut().0.iter_mut();
    elements.zip(values).for_each(|(bytes, value)| *bytes = one(*value));
}
