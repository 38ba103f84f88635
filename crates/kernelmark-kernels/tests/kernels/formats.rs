//! Each weight format, decoded an element at a time.

use kernelmark_kernels::WeightFormat as F;

pub fn all() -> Vec<F> {
    (0..100).filter_map(F::from_ggml_type).collect()
}

pub fn f16(bits: u16) -> f32 {
    let (exponent, mantissa) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
    let size = match exponent {
        0 => mantissa / (1 << 24) as f32,
        31 if mantissa == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        _ => (1024.0 + mantissa) * 2_f32.powi(exponent - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

pub fn bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

pub fn decode(format: F, bytes: &[u8]) -> Vec<f32> {
    let blocks = bytes.chunks(format.block_bytes());
    blocks.flat_map(|b| (0..format.block_len()).map(move |j| element(format, b, j))).collect()
}

fn element(format: F, b: &[u8], j: usize) -> f32 {
    const STEPS: [i8; 16] =
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    const E2M1: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let word = |at: usize| u16::from_le_bytes([b[at], b[at + 1]]);
    let (half, signed) = (|at| f16(word(at)), |at: usize| f32::from(b[at].cast_signed()));
    let bits = |start: usize, count: usize, width: usize, j: usize| {
        let shift = j / width * count;
        f32::from(b[start + shift / 8 * width + j % width] >> (shift % 8) & ((1 << count) - 1))
    };
    let six_bits = |code: f32| {
        let (scale, minimum) = match j / 32 {
            g @ 0..4 => (b[4 + g] & 63, b[8 + g] & 63),
            g => (b[8 + g] & 15 | b[g] >> 6 << 4, b[8 + g] >> 4 | b[4 + g] >> 6 << 4),
        };
        half(0) * f32::from(scale) * code - half(2) * f32::from(minimum)
    };
    match format {
        F::F32 => f32::from_le_bytes(b.try_into().unwrap()),
        F::F16 => half(0),
        F::Bf16 => bf16(word(0)),
        F::Q8_0 => half(0) * signed(2 + j),
        F::Q4_0 => half(0) * (bits(2, 4, 16, j) - 8.0),
        F::Q4_1 => half(0) * bits(4, 4, 16, j) + half(2),
        F::Q5_0 => half(0) * (bits(6, 4, 16, j) + 16.0 * bits(2, 1, 1, j) - 16.0),
        F::Q5_1 => half(0) * (bits(8, 4, 16, j) + 16.0 * bits(4, 1, 1, j)) + half(2),
        F::Q2K => {
            let (scale, minimum) = (f32::from(b[j / 16] & 15), f32::from(b[j / 16] >> 4));
            half(80) * scale * bits(16, 2, 32, j) - half(82) * minimum
        }
        F::Q3K => {
            let scale = bits(96, 4, 8, j / 16) + 16.0 * bits(104, 2, 4, j / 16) - 32.0;
            half(108) * scale * (bits(32, 2, 32, j) + 4.0 * bits(0, 1, 32, j) - 4.0)
        }
        F::Q4K => six_bits(bits(16, 4, 32, j)),
        F::Q5K => six_bits(bits(48, 4, 32, j) + 16.0 * bits(16, 1, 32, j)),
        F::Q6K => {
            half(208)
                * signed(192 + j / 16)
                * (bits(0, 4, 64, j) + 16.0 * bits(128, 2, 32, j) - 32.0)
        }
        F::Iq4Nl => half(0) * f32::from(STEPS[bits(2, 4, 16, j) as usize]),
        F::Mxfp4 => {
            let code = bits(1, 4, 16, j) as usize;
            let size = E2M1[code % 8] * 2_f32.powi(i32::from(b[0]) - 127);
            if code < 8 { size } else { -size }
        }
        _ => unreachable!("no reference for {format:?}"),
    }
}
