//! The conversions of the two 8-bit floating types.

use half::f16;

use super::Numbers;
use super::floats::{decode, encode, roundoff};

pub const E4M3: Numbers = Numbers::Real {
    decode: |bytes, values| decode(bytes, values, |[byte]| from_e4m3(byte)),
    encode: |values, bytes| encode(values, bytes, |value| [to_e4m3(value)]),
    roundoff: roundoff(4),
};

pub const E5M2: Numbers = Numbers::Real {
    // It is the upper half of an f16.
    decode: |bytes, values| decode(bytes, values, |[byte]| f16::from_le_bytes([0, byte]).to_f32()),
    encode: |values, bytes| encode(values, bytes, |value| [to_e5m2(value)]),
    roundoff: roundoff(3),
};

/// A NaN in both types.
const NAN: u8 = 0x7f;

fn from_e4m3(byte: u8) -> f32 {
    if byte & NAN == NAN {
        return f32::NAN;
    }
    // Its fields fit those of an f16, whose exponent has a bias that is greater by 8.
    let bits = u16::from(byte & 0x80) << 8 | u16::from(byte & 0x7f) << 7;
    f16::from_bits(bits).to_f32() * 256.0
}

/// The type has no infinity. A finite value past 448 saturates, and an infinite one becomes NaN.
fn to_e4m3(value: f32) -> u8 {
    let size = if value.is_finite() { nearest(value, 3, -6).min(0x7e) as u8 } else { NAN };
    sign(value) | size
}

fn to_e5m2(value: f32) -> u8 {
    const INFINITY: u32 = 0x7c;
    sign(value) | if value.is_nan() { NAN } else { nearest(value, 2, -14).min(INFINITY) as u8 }
}

fn sign(value: f32) -> u8 {
    u8::from(value.is_sign_negative()) << 7
}

/// The bits of the nearest magnitude, ties to even, if the exponent had no upper limit.
fn nearest(value: f32, mantissa_bits: i32, least_exponent: i32) -> u32 {
    let size = value.abs().min(1e30);
    let exponent = ((size.to_bits() >> 23) as i32 - 127).max(least_exponent);
    let per_step = f32::from_bits(((127 + mantissa_bits - exponent) as u32) << 23);
    // A mantissa that rounds up to the next power of two carries into the exponent.
    (((exponent - least_exponent) as u32) << mantissa_bits)
        + (size * per_step).round_ties_even() as u32
}
