//! bf16 weights times activations that are rounded to bf16, with AVX-512's dot product of pairs.

use std::arch::x86_64::*;
use std::hint::black_box;
use std::mem::transmute;

use super::Arithmetic;
use super::floats::{TERMS, add_to};
use super::method::{Call, Method, PANELS, for_each_unit, microkernels};
use crate::half::to_bf16;
use crate::simd::words::{Vnni, Words, detected};

pub(super) fn is_available() -> bool {
    Vnni::detect().is_some() && is_x86_feature_detected!("avx512bf16")
}

/// Only for a CPU on which this [`is_available`].
pub(super) const METHOD: Method = Method {
    name: "avx512-bf16",
    arithmetic: Arithmetic::Bf16,
    terms: TERMS,
    record_bytes: 2 * TERMS,
    prepare: round,
    unpacking: None,
    microkernels: microkernels!(multiply, [1, 2, 4, 6, 8, 10, 12]),
    enter_and_leave: None,
};

/// # Safety
/// `to` has room for the row's records, aligned to a word.
unsafe fn round(row: &[f32], to: *mut u8, stride: usize) {
    detected::<Vnni>().vectorize(
        #[inline(always)]
        move || {
            for_each_unit(
                row,
                #[inline(always)]
                |unit, values| {
                    let mut record = [0; TERMS];
                    for (to, value) in record.iter_mut().zip(values) {
                        *to = to_bf16(*value);
                    }
                    // SAFETY: the caller's promise.
                    unsafe { to.add(unit * stride).cast::<[u16; TERMS]>().write(record) };
                },
            );
        },
    );
}

#[inline]
#[target_feature(enable = "avx512f,avx512bf16")]
fn dot(sums: __m512, a: __m512i, b: __m512i) -> __m512 {
    // SAFETY: any 512 bits are a vector of bf16s.
    let [a, b] = unsafe { transmute::<[__m512i; 2], [__m512bh; 2]>([a, b]) };
    _mm512_dpbf16_ps(sums, a, b)
}

/// # Safety
/// See [`Microkernel`](super::method::Microkernel).
#[target_feature(enable = "avx512f,avx512bf16")]
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
unsafe fn multiply<const ROWS: usize>(call: &Call) {
    const PAIRS: usize = TERMS / 2;
    let (s, &Call { strip, weights, units, sums: out, ahead }) = (detected::<Vnni>().simd(), call);
    let mut sums = [[_mm512_setzero_ps(); PANELS]; ROWS];
    // SAFETY: the caller's promise covers every address.
    unsafe {
        for unit in 0..units {
            for pair in 0..PAIRS {
                ahead.prefetch::<ROWS>(unit, [pair, PAIRS], PANELS);
                let first = weights.cast::<__m512i>().add(unit * PANELS * PAIRS + pair);
                let panels = [first.read(), first.add(PAIRS).read()];
                for row in 0..ROWS {
                    let x = strip.cast::<i32>().add((unit * ROWS + row) * PAIRS + pair);
                    for at in 0..PANELS {
                        sums[row][at] = dot(sums[row][at], panels[at], _mm512_set1_epi32(x.read()));
                    }
                }
            }
        }
        add_to(s, out, sums);
    }
}

const CHAINS: usize = 24;
pub(super) const OPERATIONS_PER_ROUND: u64 = 2 * 32 * CHAINS as u64;

#[target_feature(enable = "avx512f,avx512bf16")]
pub(super) fn burn(rounds: u64) {
    let (ones, mut chains) =
        black_box((_mm512_set1_epi16(to_bf16(1.0).cast_signed()), [_mm512_setzero_ps(); CHAINS]));
    for _ in 0..rounds {
        for chain in &mut chains {
            *chain = dot(*chain, ones, ones);
        }
    }
    black_box(chains);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::{floats, method::Scheme};
    use crate::simd::words::Vnni;
    use crate::{Engine, LinearOptions, WeightFormat};

    /// An Intel processor has these instructions but never chooses them, and the emulator is one.
    #[test]
    fn every_height_of_strip_is_right_on_any_cpu_that_has_the_instructions() {
        if !is_available() {
            assert_ne!(std::env::var("KERNELMARK_TEST_ISA").as_deref(), Ok("avx512"));
            return eprintln!("skipped: this CPU has no AVX-512 BF16");
        }
        let (n, k) = (35, 75);
        let whole =
            |len: usize| (0..len).map(|at| (at * at % 23) as f32 - 11.0).collect::<Vec<_>>();
        let (w, mut engine) = (whole(n * k), Engine::new(1).unwrap());
        let bytes: Vec<u8> = w.iter().flat_map(|weight| to_bf16(*weight).to_le_bytes()).collect();
        // Going through `pack_linear` would compile every format's microkernels a second time.
        let scheme = floats::scheme::<Vnni, floats::Bf16>();
        let scheme = Scheme { for_few_rows: METHOD, for_many_rows: None, ..scheme };
        let options = LinearOptions::new(WeightFormat::Bf16, n, k);
        let packed = engine.pack_as(scheme, &bytes, &options).unwrap();
        for m in [1, 2, 3, 5, 8, 12, 29] {
            let (x, mut out) = (whole(m * k), vec![f32::NAN; m * n]);
            engine.linear(&x, &packed, &mut out).unwrap();
            let pairs = x.chunks(k).flat_map(|x| w.chunks(k).map(move |w| x.iter().zip(w)));
            let right: Vec<f32> = pairs.map(|terms| terms.map(|(x, w)| x * w).sum()).collect();
            assert_eq!(out, right, "{m} rows");
        }
    }
}
