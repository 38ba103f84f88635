//! The formats that weights come in, and GGUF's blocks taken apart into whole numbers and scales.

use std::array::from_fn;

use crate::half::from_f16;

/// How a layer's weights are stored. The block formats are GGUF's, byte for byte, and all are
/// little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has the name that GGUF gives it")]
pub enum WeightFormat {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2K,
    Q3K,
    Q4K,
    Q5K,
    Q6K,
    Iq4Nl,
    Mxfp4,
}

/// Each format's `ggml_type`, and the elements and the bytes in a block, in the order of the variants.
const FORMATS: [(WeightFormat, u32, usize, usize); 15] = [
    (WeightFormat::F32, 0, 1, 4),
    (WeightFormat::F16, 1, 1, 2),
    (WeightFormat::Bf16, 30, 1, 2),
    (WeightFormat::Q8_0, 8, 32, 34),
    (WeightFormat::Q4_0, 2, 32, 18),
    (WeightFormat::Q4_1, 3, 32, 20),
    (WeightFormat::Q5_0, 6, 32, 22),
    (WeightFormat::Q5_1, 7, 32, 24),
    (WeightFormat::Q2K, 10, 256, 84),
    (WeightFormat::Q3K, 11, 256, 110),
    (WeightFormat::Q4K, 12, 256, 144),
    (WeightFormat::Q5K, 13, 256, 176),
    (WeightFormat::Q6K, 14, 256, 210),
    (WeightFormat::Iq4Nl, 20, 32, 18),
    (WeightFormat::Mxfp4, 39, 32, 17),
];

impl WeightFormat {
    /// The format that a GGUF file means by this `ggml_type`, if it is one of these.
    pub fn from_ggml_type(number: u32) -> Option<Self> {
        FORMATS.iter().find(|known| known.1 == number).map(|known| known.0)
    }

    /// The weights in one block, which is 1 for the floating types.
    pub fn block_len(self) -> usize {
        FORMATS[self as usize].2
    }

    /// The bytes in one block.
    pub fn block_bytes(self) -> usize {
        FORMATS[self as usize].3
    }
}

/// Weight `i` is `scale * scales[i / 16] * values[i] - depth * depths[i / 16]`. A block of 32 uses
/// only the start of each array.
pub(super) struct Block {
    pub values: [i8; 256],
    pub scales: [i8; 16],
    pub depths: [i8; 16],
    pub scale: f32,
    pub depth: f32,
}

/// The `COUNT` bits of element `at`, where each run of `WIDTH` bytes holds `WIDTH` elements in its
/// lowest bits, the next `WIDTH` above those, and so on.
#[inline(always)]
fn bits<const COUNT: usize, const WIDTH: usize>(bytes: &[u8], at: usize) -> i8 {
    let (run, per_byte) = (at / WIDTH, 8 / COUNT);
    let byte = bytes[run / per_byte * WIDTH + at % WIDTH];
    (byte >> (run % per_byte * COUNT) & ((1 << COUNT) - 1)).cast_signed()
}

const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const DOUBLED_E2M1: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

impl Block {
    pub(super) const EMPTY: Self =
        Self { values: [0; 256], scales: [1; 16], depths: [1; 16], scale: 0.0, depth: 0.0 };

    #[inline(always)]
    fn fill<const LEN: usize>(&mut self, value: impl Fn(usize) -> i8) {
        self.values[..LEN].iter_mut().enumerate().for_each(|(at, to)| *to = value(at));
    }

    /// Replaces the last block of the same format, or [`Self::EMPTY`].
    pub(super) fn read(&mut self, format: WeightFormat, b: &[u8]) {
        use WeightFormat as F;
        let half = |at: usize| from_f16(u16::from_le_bytes([b[at], b[at + 1]]));
        let nibble = |start: usize, at| bits::<4, 16>(&b[start..], at);
        let five_bits =
            |start: usize, at| nibble(start + 4, at) | bits::<1, 1>(&b[start..], at) << 4;
        (self.scale, self.depth) = match format {
            F::Q4_1 | F::Q5_1 => (half(0), -half(2)),
            F::Q4K | F::Q5K => (half(0), half(2)),
            F::Q2K => (half(80), half(82)),
            F::Q3K | F::Q6K => (half(b.len() - 2), 0.0),
            F::Mxfp4 => (2_f64.powi(i32::from(b[0]) - 128) as f32, 0.0),
            _ => (half(0), 0.0),
        };
        match format {
            F::Q8_0 => self.fill::<32>(|at| b[2 + at].cast_signed()),
            F::Q4_0 => self.fill::<32>(|at| nibble(2, at) - 8),
            F::Q4_1 => self.fill::<32>(|at| nibble(4, at)),
            F::Q5_0 => self.fill::<32>(|at| five_bits(2, at) - 16),
            F::Q5_1 => self.fill::<32>(|at| five_bits(4, at)),
            F::Iq4Nl => self.fill::<32>(|at| NON_LINEAR[nibble(2, at) as usize]),
            F::Mxfp4 => self.fill::<32>(|at| DOUBLED_E2M1[nibble(1, at) as usize]),
            F::Q2K => {
                self.fill::<256>(|at| bits::<2, 32>(&b[16..], at));
                [self.scales, self.depths] =
                    [0, 16].map(|first| from_fn(|at| nibble(0, first + at)));
            }
            F::Q3K => {
                self.fill::<256>(|at| {
                    (bits::<2, 32>(&b[32..], at) | bits::<1, 32>(b, at) << 2) - 4
                });
                self.scales = from_fn(|at| {
                    (bits::<4, 8>(&b[96..], at) | bits::<2, 4>(&b[104..], at) << 4) - 32
                });
            }
            F::Q4K => {
                self.fill::<256>(|at| bits::<4, 32>(&b[16..], at));
                self.read_six_bit_scales(b);
            }
            F::Q5K => {
                self.fill::<256>(|at| {
                    bits::<4, 32>(&b[48..], at) | bits::<1, 32>(&b[16..], at) << 4
                });
                self.read_six_bit_scales(b);
            }
            F::Q6K => {
                self.fill::<256>(|at| {
                    (bits::<4, 64>(b, at) | bits::<2, 32>(&b[128..], at) << 4) - 32
                });
                self.scales = from_fn(|at| b[192 + at].cast_signed());
            }
            F::F32 | F::F16 | F::Bf16 => unreachable!("floats have no blocks"),
        }
    }

    /// The first four scales and depths have a byte each. The last four share bytes, and keep their
    /// top bits in those of the first.
    fn read_six_bit_scales(&mut self, b: &[u8]) {
        [self.scales, self.depths] = [(4, 0), (8, 4)].map(|(own, shift)| {
            from_fn(|sixteen| match sixteen / 2 {
                at @ 0..4 => (b[own + at] & 63).cast_signed(),
                at => (b[8 + at] >> shift & 15 | b[own + at - 4] >> 6 << 4).cast_signed(),
            })
        });
    }
}
