//! The K formats. A block of 256 has groups of 16 or 32, whose scales are small whole multiples of
//! the block's own. In some, each group also subtracts a multiple of a second number.

use std::array::from_fn;

use super::{Field, block_format, fit, half_at, put_half};
use crate::format::Format;

pub const Q2_K: Format = block_format!(10, 256 in 84, 0.36, decode_q2_k, encode_q2_k);
pub const Q3_K: Format = block_format!(11, 256 in 110, 1.0 / 4.0, decode_q3_k, encode_q3_k);
pub const Q4_K: Format = block_format!(12, 256 in 144, 0.068, decode_q4_k, encode_q4_k);
pub const Q5_K: Format = block_format!(13, 256 in 176, 0.033, decode_q5_k, encode_q5_k);
pub const Q6_K: Format = block_format!(14, 256 in 210, 1.0 / 32.0, decode_q6_k, encode_q6_k);

/// A block whose codes count up from each group's minimum, which is never above zero.
struct Shifted<const GROUPS: usize> {
    scales: [u8; GROUPS],
    minima: [u8; GROUPS],
    codes: [u8; 256],
}

impl<const GROUPS: usize> Shifted<GROUPS> {
    /// The block's two f16s are at `halves`.
    fn decode(&self, block: &[u8], halves: usize) -> [f32; 256] {
        let [of_scales, of_minima] = [halves, halves + 2].map(|at| half_at(block, at));
        let scales = self.scales.map(|scale| of_scales * f32::from(scale));
        let depths = self.minima.map(|minimum| of_minima * f32::from(minimum));
        let group = |at: usize| at / (256 / GROUPS);
        from_fn(|at| scales[group(at)] * f32::from(self.codes[at]) - depths[group(at)])
    }

    /// Stores the two f16s. Codes go up to `most`, and scales and minima to `most_scale`.
    fn fit(values: &[f32; 256], block: &mut [u8], halves: usize, most: u8, most_scale: u8) -> Self {
        let (len, top) = (256 / GROUPS, f32::from(most_scale));
        let multiple = |value: f32, unit: f32| fit::covering(value, unit).min(top) as u8;
        let spans: [_; GROUPS] = from_fn(|group| fit::span(&values[group * len..][..len]));
        let depths = spans.map(|(low, _)| (-low).max(0.0));
        let of_minima = put_half(block, halves + 2, fit::extreme(&depths) / top);
        let minima = depths.map(|depth| multiple(depth, of_minima));
        let least = minima.map(|minimum| -of_minima * f32::from(minimum));
        let steps: [_; GROUPS] =
            from_fn(|group| (spans[group].1 - least[group]).max(0.0) / f32::from(most));
        let of_scales = put_half(block, halves, fit::extreme(&steps) / top);
        let (scales, mut codes) = (steps.map(|step| multiple(step, of_scales)), [0; 256]);
        for (group, (values, codes)) in values.chunks(len).zip(codes.chunks_mut(len)).enumerate() {
            fit::codes(values, least[group], of_scales * f32::from(scales[group]), most, codes);
        }
        Self { scales, minima, codes }
    }
}

/// A block of 16 groups, whose scales have a sign and whose middle code is zero.
struct Centred {
    scales: [i8; 16],
    codes: [u8; 256],
}

impl Centred {
    fn decode(&self, of_scales: f32, middle: u8) -> [f32; 256] {
        let scales = self.scales.map(|scale| of_scales * f32::from(scale));
        from_fn(|at| scales[at / 16] * (f32::from(self.codes[at]) - f32::from(middle)))
    }

    /// Stores the f16 at `half`.
    fn fit(values: &[f32; 256], block: &mut [u8], half: usize, middle: u8, most_scale: i8) -> Self {
        let (lowest, top) = (-f32::from(middle), f32::from(most_scale));
        let steps: [_; 16] = from_fn(|group| fit::extreme(&values[group * 16..][..16]) / lowest);
        let of_scales = put_half(block, half, fit::extreme(&steps) / -top);
        let scales = steps.map(|step| fit::covering(step, of_scales).clamp(-top, top) as i8);
        let mut codes = [0; 256];
        for ((values, codes), scale) in values.chunks(16).zip(codes.chunks_mut(16)).zip(scales) {
            let step = of_scales * f32::from(scale);
            fit::codes(values, lowest * step, step, 2 * middle - 1, codes);
        }
        Self { scales, codes }
    }
}

const Q2_CODES: Field<2, 32> = Field { start: 16 };

fn decode_q2_k(block: &[u8; 84]) -> [f32; 256] {
    let (scales, minima) = (from_fn(|at| block[at] & 15), from_fn(|at| block[at] >> 4));
    Shifted::<16> { scales, minima, codes: Q2_CODES.read(block, 0, [0; 256]) }.decode(block, 80)
}

fn encode_q2_k(values: &[f32; 256], block: &mut [u8; 84]) {
    let Shifted::<16> { scales, minima, codes } = Shifted::fit(values, block, 80, 3, 15);
    (0..16).for_each(|at| block[at] = scales[at] | minima[at] << 4);
    Q2_CODES.write(block, 0, &codes);
}

const Q3_HIGH: Field<1, 32> = Field { start: 0 };
const Q3_LOW: Field<2, 32> = Field { start: 32 };
const Q3_SCALES_LOW: Field<4, 8> = Field { start: 96 };
const Q3_SCALES_HIGH: Field<2, 4> = Field { start: 104 };

fn decode_q3_k(block: &[u8; 110]) -> [f32; 256] {
    let scales = Q3_SCALES_HIGH.read(block, 4, Q3_SCALES_LOW.read(block, 0, [0; 16]));
    let codes = Q3_HIGH.read(block, 2, Q3_LOW.read(block, 0, [0; 256]));
    let scales = scales.map(|scale| scale.cast_signed() - 32);
    Centred { scales, codes }.decode(half_at(block, 108), 4)
}

fn encode_q3_k(values: &[f32; 256], block: &mut [u8; 110]) {
    let Centred { scales, codes } = Centred::fit(values, block, 108, 4, 31);
    let scales = scales.map(|scale| (scale + 32).cast_unsigned());
    Q3_SCALES_LOW.write(block, 0, &scales);
    Q3_SCALES_HIGH.write(block, 4, &scales);
    Q3_LOW.write(block, 0, &codes);
    Q3_HIGH.write(block, 2, &codes);
}

impl Shifted<8> {
    /// q4_k and q5_k keep 16 numbers of six bits in bytes 4 to 15. The first four scales and minima
    /// have a byte each. The last four share bytes, and keep their top bits in those of the first.
    fn unpack(block: &[u8], codes: [u8; 256]) -> Self {
        let eight = |own: usize, shift: usize| {
            from_fn(|at| match at {
                0..4 => block[own + at] & 63,
                _ => block[8 + at] >> shift & 15 | block[own + at - 4] >> 6 << 4,
            })
        };
        Self { scales: eight(4, 0), minima: eight(8, 4), codes }
    }

    fn pack(&self, block: &mut [u8]) {
        for at in 0..4 {
            let (scale, minimum) = (self.scales[4 + at], self.minima[4 + at]);
            block[4 + at] = self.scales[at] | scale >> 4 << 6;
            block[8 + at] = self.minima[at] | minimum >> 4 << 6;
            block[12 + at] = scale & 15 | minimum << 4;
        }
    }
}

const Q4_CODES: Field<4, 32> = Field { start: 16 };

fn decode_q4_k(block: &[u8; 144]) -> [f32; 256] {
    Shifted::unpack(block, Q4_CODES.read(block, 0, [0; 256])).decode(block, 0)
}

fn encode_q4_k(values: &[f32; 256], block: &mut [u8; 144]) {
    let fitted = Shifted::fit(values, block, 0, 15, 63);
    fitted.pack(block);
    Q4_CODES.write(block, 0, &fitted.codes);
}

const Q5_HIGH: Field<1, 32> = Field { start: 16 };
const Q5_LOW: Field<4, 32> = Field { start: 48 };

fn decode_q5_k(block: &[u8; 176]) -> [f32; 256] {
    Shifted::unpack(block, Q5_HIGH.read(block, 4, Q5_LOW.read(block, 0, [0; 256]))).decode(block, 0)
}

fn encode_q5_k(values: &[f32; 256], block: &mut [u8; 176]) {
    let fitted = Shifted::fit(values, block, 0, 31, 63);
    fitted.pack(block);
    Q5_LOW.write(block, 0, &fitted.codes);
    Q5_HIGH.write(block, 4, &fitted.codes);
}

const Q6_LOW: Field<4, 64> = Field { start: 0 };
const Q6_HIGH: Field<2, 32> = Field { start: 128 };

fn decode_q6_k(block: &[u8; 210]) -> [f32; 256] {
    let codes = Q6_HIGH.read(block, 4, Q6_LOW.read(block, 0, [0; 256]));
    let scales = from_fn(|at| block[192 + at].cast_signed());
    Centred { scales, codes }.decode(half_at(block, 208), 32)
}

fn encode_q6_k(values: &[f32; 256], block: &mut [u8; 210]) {
    let Centred { scales, codes } = Centred::fit(values, block, 208, 32, 127);
    block[192..208].copy_from_slice(&scales.map(i8::cast_unsigned));
    Q6_LOW.write(block, 0, &codes);
    Q6_HIGH.write(block, 4, &codes);
}
