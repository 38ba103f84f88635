//! `.ci/formats` holds the decoders to the `gguf` package itself. These need no package.

use crate::random::{Random, fingerprint};
use crate::{DType, Tensor};

fn block_formats() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.has_blocks() && dtype.format().gguf.is_some())
}

fn stored(values: &[f32], dtype: DType) -> Tensor {
    Tensor::new([values.len()], values.to_vec()).unwrap().into_dtype(dtype)
}

#[test]
fn an_encoded_block_is_within_its_roundoff() {
    let mut random = Random::new(1, &[]);
    for dtype in block_formats() {
        for (centre, reach) in [(0.0, 1.0), (0.0, 900.0), (3.0, 1.0), (-3.0, 1.0), (0.5, 0.0)] {
            let values: Vec<f32> = (0..4096).map(|_| centre + reach * random.signed()).collect();
            let (decoded, len) = (stored(&values, dtype), dtype.format().block_elements);
            for (block, decoded) in values.chunks(len).zip(decoded.values().chunks(len)) {
                let largest = block.iter().fold(0.0f32, |most, value| most.max(value.abs()));
                // The scale is rounded to an f16 too.
                let most = 1.01 * dtype.roundoff() as f32 * largest;
                for (value, decoded) in block.iter().zip(decoded) {
                    assert!((value - decoded).abs() <= most, "{dtype}: {value} became {decoded}");
                }
            }
        }
    }
}

#[test]
fn zeros_stay_zeros_and_any_finite_value_stays_finite() {
    for dtype in block_formats() {
        assert_eq!(stored(&[0.0; 256], dtype).values(), [0.0; 256], "{dtype}");
        for size in [1e-42, 1e-30, 1e-7, 1e7, 1e30] {
            let values: Vec<f32> = (0..256).map(|at| size * (at % 7 - 3) as f32).collect();
            assert!(stored(&values, dtype).values().iter().all(|x| x.is_finite()), "{dtype}");
        }
        stored(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.0].repeat(64), dtype);
    }
}

/// The fingerprints are of what `gguf` 0.19.0 makes of the same bytes.
#[test]
fn random_blocks_decode_as_in_the_gguf_package() {
    let known = [
        ("q8_0", 0xf822_ea29_b10f_4d2c),
        ("q4_0", 0x740b_8936_5c09_a2fd),
        ("q4_1", 0xddfd_5749_0581_fac4),
        ("q5_0", 0x3ff4_9ad7_ff33_14a6),
        ("q5_1", 0x681d_82da_58a1_2a51),
        ("q2_k", 0x668e_5a09_3709_e76c),
        ("q3_k", 0x0e27_7a20_10af_bb5d),
        ("q4_k", 0x032a_bd05_52b6_ec21),
        ("q5_k", 0x03b4_0def_02e4_3060),
        ("q6_k", 0x5f74_ea15_072f_e2bb),
        ("iq4_nl", 0xa100_0ea4_9843_fa42),
        ("mxfp4", 0x9f1c_d25c_b68a_d866),
    ];
    let of = |dtype: DType| {
        let mut random = Random::new(0, &[]);
        let bytes: Vec<u8> = (0..dtype.bytes_for(8192)).map(|_| random.next_u64() as u8).collect();
        let decoded = Tensor::from_bytes([8192], dtype, &bytes).unwrap();
        let bits = decoded.values().iter().map(|x| if x.is_nan() { 1 } else { x.to_bits() });
        (dtype.name(), fingerprint(&bits.flat_map(u32::to_le_bytes).collect::<Vec<_>>()))
    };
    assert_eq!(block_formats().map(of).collect::<Vec<_>>(), known);
}

#[test]
fn fp8_rounds_to_the_nearest_with_ties_to_even() {
    for (dtype, least, most) in
        [(DType::F8E4M3, 2f32.powi(-9), 448.0), (DType::F8E5M2, 2f32.powi(-16), 57344.0)]
    {
        let all = Tensor::from_bytes([128], dtype, &(0..128).collect::<Vec<u8>>()).unwrap();
        let sizes: Vec<f32> = all.values().iter().copied().filter(|x| x.is_finite()).collect();
        assert_eq!([sizes[0], sizes[1], sizes[sizes.len() - 1]], [0.0, least, most]);
        for (code, pair) in sizes.windows(2).enumerate() {
            let tie = (pair[0] + pair[1]) / 2.0;
            let rounded = [pair[0], tie.next_down(), tie, tie.next_up(), -pair[1]];
            let right = [pair[0], pair[0], pair[code % 2], pair[1], -pair[1]];
            assert_eq!(rounded.map(|value| dtype.round(value)), right, "{dtype}");
        }
        assert!(dtype.round(f32::NAN).is_nan());
    }
    assert_eq!([DType::F8E4M3.round(-1e9), DType::F8E5M2.round(1e9)], [-448.0, f32::INFINITY]);
    assert!(DType::F8E4M3.round(f32::INFINITY).is_nan());
}

#[test]
fn names_are_read_in_any_letter_case() {
    assert_eq!("Q4_K".parse::<DType>().unwrap(), DType::Q4K);
    assert_eq!("F8_E4M3".parse::<DType>().unwrap().to_string(), "f8_e4m3");
}
