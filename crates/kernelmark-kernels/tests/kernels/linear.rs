//! `linear`, and the conversions of halves.

use kernelmark_kernels::{Arithmetic, Engine, Error, Half, Isa, LinearOptions, WeightFormat};
use proptest::prelude::*;

use crate::formats::{self, bf16, decode, f16};
use crate::guarded::Guarded;
use crate::support::{Random, assert_near, config, dot, engines, is_emulated, size};

/// Blocks of random bytes, so that every code and every scale occurs.
fn weights(format: WeightFormat, len: usize, random: &mut Random) -> Vec<u8> {
    let mut block = || -> Vec<u8> {
        (0..format.block_bytes()).map(|_| (128.0 * random.signed() + 128.0) as u8).collect()
    };
    let is_tame = |block: &Vec<u8>| {
        decode(format, block).iter().all(|it| *it == 0.0 || (1e-15..1e15).contains(&it.abs()))
    };
    std::iter::repeat_with(&mut block)
        .filter(is_tame)
        .take(len / format.block_len())
        .flatten()
        .collect()
}

/// Activations that no arithmetic rounds: whole numbers up to 127, times a power of two for each 256.
fn exact_activations([m, k]: [usize; 2], random: &mut Random) -> Guarded {
    Guarded::new((0..m * k).map(|at| {
        let (row, term) = (at / k, at % k);
        // Whole rows at the end of the range are what saturates a narrow sum.
        let is_extreme = term % 32 == row % 32 || row % 5 == 1;
        let value = 127.0 * random.signed();
        let value = if is_extreme { 127_f32.copysign(value + 100.0) } else { value.round() };
        value / (1 << ((row + term / 256) % 4)) as f32
    }))
}

fn nearest_bf16(value: f32) -> f32 {
    let step = f32::from_bits(value.to_bits() & 0x7f80_0000) / 128.0;
    if value == 0.0 { 0.0 } else { (value / step).round_ties_even() * step }
}

fn check(threads: usize, format: WeightFormat, [m, n, k]: [usize; 3], seed: u64) {
    let mut random = Random(seed);
    let (bytes, x) = (weights(format, n * k, &mut random), exact_activations([m, k], &mut random));
    let right_with = |round: fn(f32) -> f32| -> Vec<(f64, f64)> {
        let w: Vec<f32> = decode(format, &bytes).into_iter().map(round).collect();
        let pairs = x.chunks(k).flat_map(|x| w.chunks(k).map(move |w| (x, w)));
        pairs.map(|(x, w)| dot(x.iter().copied().zip(w.iter().copied()))).collect()
    };
    let exact = right_with(|weight| weight);
    for mut engine in engines(threads) {
        let (isa, plain) = (engine.isa(), LinearOptions::new(format, n, k));
        let mut choices = vec![plain, plain.matrix_units(false)];
        choices.dedup_by_key(|options| options.instructions(isa, m));
        for options in &choices {
            let rounds = options.arithmetic(isa, m) == Arithmetic::Bf16;
            let rounded = rounds.then(|| right_with(nearest_bf16));
            let (packed, mut out) =
                (engine.pack_linear(&bytes, options).unwrap(), Guarded::nan(m * n));
            engine.linear(&x, &packed, &mut out).unwrap();
            let mut outs = vec![out];
            if matches!(format, WeightFormat::F16 | WeightFormat::Bf16) {
                let halves = bytes.as_chunks::<2>().0;
                let transposed = (0..n * k).flat_map(|at| halves[at % n * k + at / n]).collect();
                for (stored, is_transposed) in [(&bytes, false), (&transposed, true)] {
                    // They end at the guard, wherever that makes them start.
                    let (mut room, mut out) =
                        (Guarded::nan((n * k).div_ceil(2)), Guarded::nan(m * n));
                    // SAFETY: any floats are bytes.
                    let room = unsafe { room.align_to_mut::<u8>().1 };
                    let room = &mut room[n * k % 2 * 2..];
                    room.copy_from_slice(stored);
                    engine.linear_unpacked(&x, room, is_transposed, options, &mut out).unwrap();
                    outs.push(out);
                }
            }
            for (index, (right, unit)) in rounded.as_ref().unwrap_or(&exact).iter().enumerate() {
                for out in &outs {
                    assert_near(&engine, index, out[index], *right, 24.0 * unit);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn any_shape_in_any_format_is_right(
        format in proptest::sample::select(formats::all()),
        (m, n, k) in (size(70), size(70), size(700)),
        threads in 1..=3_usize,
        seed: u64,
    ) {
        check(threads, format, [m, n, k.next_multiple_of(format.block_len())], seed);
    }
}

#[test]
fn every_format_is_right_in_every_microkernel() {
    assert_eq!(formats::all().len(), 15);
    for format in formats::all() {
        // Each remainder, both before and after weights come to be unpacked.
        for m in [1, 2, 4, 5, 7, 12, 16, 37, 38, 39, 44, 56] {
            check(1, format, if is_emulated() { [m, 9, 256] } else { [m, 35, 512] }, m as u64);
        }
    }
}

/// Otherwise an emulator that lacked an extension would quietly test another path.
#[test]
fn an_emulated_cpu_runs_the_instructions_that_it_stands_for() {
    if !is_emulated() {
        return eprintln!("skipped: this CPU is not emulated");
    }
    let isa = Isa::detect();
    let expected = match isa {
        Isa::Avx512 => "avx512-vnni",
        Isa::Neon => "neon-dotprod",
        _ => isa.name(),
    };
    assert_eq!(LinearOptions::new(WeightFormat::Q4K, 1, 256).instructions(isa, 1), expected);
}

#[test]
fn halves_are_right_at_every_edge_of_a_tile() {
    for format in [WeightFormat::F16, WeightFormat::Bf16] {
        for sizes in [[1, 1, 1], [3, 33, 65], [13, 47, 66], [40, 64, 96], [2, 50, 601]] {
            check(2, format, sizes, 5);
        }
    }
}

#[test]
fn long_rows_are_cut_into_slabs_and_many_rows_into_blocks() {
    let sizes = if is_emulated() { [70, 3, 4352] } else { [530, 33, 4352] };
    for format in [WeightFormat::Q4K, WeightFormat::Q8_0, WeightFormat::F16, WeightFormat::Bf16] {
        check(2, format, sizes, 1);
    }
}

#[test]
fn activations_are_rounded_to_the_nearest_and_a_nan_reaches_its_own_row() {
    const K: usize = 256;
    // Each output's one weight is 1, on the diagonal.
    let block = |output: usize, first: usize| {
        let codes = (first..first + 32).map(move |term| u8::from(term == output));
        0x3c00_u16.to_le_bytes().into_iter().chain(codes)
    };
    let identity: Vec<u8> = (0..K * K).step_by(32).flat_map(|at| block(at / K, at % K)).collect();
    let mut x = Random(3).floats(3 * K);
    x[K + 7] = f32::NAN;
    x[2 * K..].fill(0.0);
    for mut engine in engines(1) {
        let options = LinearOptions::new(WeightFormat::Q8_0, K, K);
        let (packed, mut out) =
            (engine.pack_linear(&identity, &options).unwrap(), Guarded::nan(3 * K));
        engine.linear(&x, &packed, &mut out).unwrap();
        for (index, value) in x[..K].iter().enumerate() {
            let largest =
                x[index / 32 * 32..][..32].iter().fold(0.0, |most, it| it.abs().max(most));
            assert_near(&engine, index, out[index], (*value).into(), f64::from(largest) / 253.9);
        }
        assert!(out[K..2 * K].iter().all(|it| it.is_nan()), "{engine:?}");
        assert_eq!(out[2 * K..], [0.0; K], "{engine:?}");
    }
}

#[test]
fn halves_widen_exactly_and_narrow_to_the_nearest_with_ties_to_even() {
    let bytes = |halves: &[u16]| halves.iter().flat_map(|it| it.to_ne_bytes()).collect::<Vec<u8>>();
    let types =
        [(Half::F16, f16 as fn(u16) -> f32, 0x7c00, 65520.0), (Half::Bf16, bf16, 0x7f80, f32::MAX)];
    for (half, value, infinity, too_large) in types {
        let all: Vec<u16> = (0..=u16::MAX).chain([1, 2, 3]).collect();
        let around_ties = (0..infinity - 1).flat_map(|low: u16| {
            let tie = value(low) + (value(low + 1) - value(low)) / 2.0;
            [(tie.next_down(), low), (-tie, 0x8000 + low + low % 2), (tie.next_up(), low + 1)]
        });
        let ends = [(too_large, infinity), (f32::INFINITY, infinity), (f32::NAN, 0)];
        let (floats, nearest): (Vec<f32>, Vec<u16>) = around_ties.chain(ends).unzip();
        for mut engine in engines(2) {
            let (mut wide, mut narrow) = (Guarded::nan(all.len()), vec![0; 2 * floats.len()]);
            engine.widen(half, &bytes(&all), &mut wide).unwrap();
            for (found, right) in wide.iter().zip(all.iter().map(|bits| value(*bits))) {
                assert!(found.to_bits() == right.to_bits() || (found.is_nan() && right.is_nan()));
            }
            engine.narrow(half, &floats, &mut narrow).unwrap();
            let (numbers, nan) = narrow.split_last_chunk().unwrap();
            assert!(bytes(&nearest).starts_with(numbers), "{half:?}, {engine:?}");
            assert!(value(u16::from_ne_bytes(*nan)).is_nan(), "{half:?}, {engine:?}");
        }
    }
}

#[test]
fn sizes_that_do_not_fit_are_refused() {
    let (mut engine, q8) =
        (Engine::new(1).unwrap(), |n, k| LinearOptions::new(WeightFormat::Q8_0, n, k));
    for options in [q8(0, 32), q8(1, 0), q8(1, 33), q8(2, 32), q8(usize::MAX, 64)] {
        assert!(engine.pack_linear(&[0; 34], &options).is_err(), "{options:?}");
    }
    let packed = engine.pack_linear(&[0; 34], &q8(1, 32)).unwrap();
    assert!(engine.linear(&[0.0; 33], &packed, &mut [0.0]).is_err());
    assert!(engine.linear(&[0.0; 64], &packed, &mut [0.0]).is_err());
    assert_eq!(engine.linear(&[], &packed, &mut []), Ok(()));
    assert!(engine.linear_unpacked(&[0.0; 32], &[0; 34], false, &q8(1, 32), &mut [0.0]).is_err());
    let halves = LinearOptions::new(WeightFormat::F16, 1, 32);
    assert!(engine.linear_unpacked(&[0.0; 32], &[0; 62], false, &halves, &mut [0.0]).is_err());
    assert!(engine.widen(Half::F16, &[0; 3], &mut [0.0]).is_err());
    if engine.isa() != Isa::Portable {
        let other =
            Engine::with_isa(Isa::Portable, 1).unwrap().linear(&[0.0; 32], &packed, &mut [0.0]);
        assert_eq!(other, Err(Error::PackedFor(engine.isa())));
    }
}

#[test]
fn each_arithmetic_can_be_run_flat_out() {
    for mut engine in engines(2) {
        let [f32, bf16, int8] =
            [Arithmetic::F32, Arithmetic::Bf16, Arithmetic::Int8].map(|it| engine.burn(it, 3));
        assert!(f32 == engine.burn_fma(3) && bf16 >= f32 && int8 > 0, "{engine:?}");
    }
}
