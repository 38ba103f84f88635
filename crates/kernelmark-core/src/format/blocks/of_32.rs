//! The formats with one scale for 32 elements.

use std::array::from_fn;

use super::{Field, block_format, fit, half_at, put_half};
use crate::format::Format;

pub const Q8_0: Format = block_format!(8, 32 in 34, 0.5 / 127.0, decode_q8_0, encode_q8_0);
// Their codes reach one step further below zero than above, so one sign may be cut by a whole step.
pub const Q4_0: Format = block_format!(2, 32 in 18, 1.0 / 8.0, decode_centred, encode_centred);
pub const Q5_0: Format = block_format!(6, 32 in 22, 1.0 / 16.0, decode_centred, encode_centred);
pub const Q4_1: Format = block_format!(3, 32 in 20, 1.0 / 15.0, decode_shifted, encode_shifted);
pub const Q5_1: Format = block_format!(7, 32 in 24, 1.0 / 31.0, decode_shifted, encode_shifted);
pub const IQ4_NL: Format = block_format!(20, 32 in 18, 14.0 / 127.0, decode_iq4_nl, encode_iq4_nl);
pub const MXFP4: Format = block_format!(39, 32 in 17, 1.0 / 4.0, decode_mxfp4, encode_mxfp4);

fn decode_q8_0(block: &[u8; 34]) -> [f32; 32] {
    let scale = half_at(block, 0);
    from_fn(|at| scale * f32::from(block[2 + at].cast_signed()))
}

fn encode_q8_0(values: &[f32; 32], block: &mut [u8; 34]) {
    let scale = put_half(block, 0, fit::extreme(values).abs() / 127.0);
    fit::codes(values, -127.0 * scale, scale, 254, &mut block[2..]);
    let zero = if scale == 0.0 { 0 } else { 127 };
    block[2..].iter_mut().for_each(|code| *code = code.wrapping_sub(zero));
}

/// The codes that end a block: 16 bytes of nibbles, and before those in q5 a word of fifth bits.
fn read_codes(bytes: &[u8]) -> [u8; 32] {
    let start = bytes.len() - 16;
    let fifth =
        if start == 0 { [0; 32] } else { from_fn(|at| (bytes[at / 8] >> (at % 8) & 1) << 4) };
    Field::<4, 16> { start }.read(bytes, 0, fifth)
}

fn write_codes(bytes: &mut [u8], codes: &[u8; 32]) {
    let start = bytes.len() - 16;
    if start > 0 {
        Field::<1, 1> { start: 0 }.write(bytes, 4, codes);
    }
    Field::<4, 16> { start }.write(bytes, 0, codes);
}

/// How many codes there are, in so many bytes of them.
fn levels(bytes: usize) -> u8 {
    if bytes == 16 { 16 } else { 32 }
}

/// q4_0 and q5_0, in which the middle code is zero.
fn decode_centred<const BYTES: usize>(block: &[u8; BYTES]) -> [f32; 32] {
    let (scale, middle) = (half_at(block, 0), f32::from(levels(BYTES - 2) / 2));
    read_codes(&block[2..]).map(|code| scale * (f32::from(code) - middle))
}

fn encode_centred<const BYTES: usize>(values: &[f32; 32], block: &mut [u8; BYTES]) {
    let (levels, mut codes) = (levels(BYTES - 2), [0; 32]);
    let lowest = -f32::from(levels / 2);
    let scale = put_half(block, 0, fit::extreme(values) / lowest);
    fit::codes(values, lowest * scale, scale, levels - 1, &mut codes);
    write_codes(&mut block[2..], &codes);
}

/// q4_1 and q5_1, whose codes count up from a minimum.
fn decode_shifted<const BYTES: usize>(block: &[u8; BYTES]) -> [f32; 32] {
    let (scale, least) = (half_at(block, 0), half_at(block, 2));
    read_codes(&block[4..]).map(|code| scale * f32::from(code) + least)
}

fn encode_shifted<const BYTES: usize>(values: &[f32; 32], block: &mut [u8; BYTES]) {
    let (most, (low, high), mut codes) = (levels(BYTES - 4) - 1, fit::span(values), [0; 32]);
    let least = put_half(block, 2, low);
    let scale = put_half(block, 0, (high - least).max(0.0) / f32::from(most));
    fit::codes(values, least, scale, most, &mut codes);
    write_codes(&mut block[4..], &codes);
}

const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

fn decode_iq4_nl(block: &[u8; 18]) -> [f32; 32] {
    let scale = half_at(block, 0);
    read_codes(&block[2..]).map(|code| scale * f32::from(NON_LINEAR[usize::from(code)]))
}

fn encode_iq4_nl(values: &[f32; 32], block: &mut [u8; 18]) {
    let scale = put_half(block, 0, fit::extreme(values) / -127.0);
    write_codes(&mut block[2..], &fit::from_table(values, scale, &NON_LINEAR));
}

/// Twice each 4-bit float.
const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// 2 to the power of `exponent - 128`, which is half of the scale that the byte stands for.
fn halved_e8m0(exponent: u8) -> f32 {
    f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { u32::from(exponent - 1) << 23 })
}

fn decode_mxfp4(block: &[u8; 17]) -> [f32; 32] {
    let scale = halved_e8m0(block[0]);
    read_codes(&block[1..]).map(|code| scale * f32::from(DOUBLED_E2M1[usize::from(code)]))
}

fn encode_mxfp4(values: &[f32; 32], block: &mut [u8; 17]) {
    // The largest value lands between 4 and 8 times the scale.
    block[0] = ((fit::extreme(values).abs().to_bits() >> 23) as u8).saturating_sub(2);
    let codes = fit::from_table(values, halved_e8m0(block[0]), &DOUBLED_E2M1);
    write_codes(&mut block[1..], &codes);
}
