//! Floating weights of any width times f32 activations.

use super::Arithmetic;
use super::method::{
    Call, LINE_BYTES, Method, PANELS, Scheme, Unpacking, for_each_unit, microkernels,
};
use super::pack::Packing;
use crate::simd::Simd;
use crate::simd::words::{Floats, Words, detected};

pub(super) const TERMS: usize = 32;
/// The rows from which widening the weights once costs less than doing so for each strip.
const ROWS_TO_UNPACK: usize = 32;

/// A type of weights.
pub(super) trait Float: 'static {
    const BYTES: usize;
    const LANE_BYTES: usize = Self::BYTES;

    /// The weights of one term, which is the `parity`-th of the pair at `pair`.
    ///
    /// # Safety
    /// Two terms of a panel must be readable there.
    unsafe fn load<W: Words>(w: W, pair: *const u8, parity: usize) -> Floats<W>;
}

pub(super) struct F32;

impl Float for F32 {
    const BYTES: usize = 4;

    #[inline(always)]
    unsafe fn load<W: Words>(w: W, pair: *const u8, parity: usize) -> Floats<W> {
        // SAFETY: the caller's promise.
        unsafe { w.simd().load(pair.cast::<f32>().add(parity * W::LANES)) }
    }
}

pub(super) struct F16;

impl Float for F16 {
    const BYTES: usize = 2;

    #[inline(always)]
    unsafe fn load<W: Words>(w: W, pair: *const u8, parity: usize) -> Floats<W> {
        // SAFETY: the caller's promise.
        unsafe { w.load_halves(pair.add(2 * parity * W::LANES)) }
    }
}

/// Each word holds two terms, as the bf16 instructions want them.
pub(super) struct Bf16;

impl Float for Bf16 {
    const BYTES: usize = 2;
    const LANE_BYTES: usize = 4;

    #[inline(always)]
    unsafe fn load<W: Words>(w: W, pair: *const u8, parity: usize) -> Floats<W> {
        // SAFETY: the caller's promise.
        let both = unsafe { w.load(pair) };
        w.as_floats(if parity == 0 {
            w.shift_left(both, 16)
        } else {
            w.and(both, w.splat(!0xffff))
        })
    }
}

pub(super) const fn scheme<W: Words, F: Float>() -> Scheme {
    let unpacking = Some(Unpacking { unit_bytes: unit_bytes::<W, F32>(), run: widen::<W, F> });
    Scheme {
        lanes: W::LANES,
        terms: TERMS,
        unit_bytes: unit_bytes::<W, F>(),
        packing: Packing::Floats { lane_bytes: F::LANE_BYTES },
        for_few_rows: method::<W, F>(),
        for_many_rows: match F::BYTES {
            4 => None,
            _ => Some((ROWS_TO_UNPACK, Method { unpacking, ..method::<W, F32>() })),
        },
        has_fast_l2: false,
    }
}

const fn unit_bytes<W: Words, F: Float>() -> usize {
    PANELS * W::LANES * TERMS * F::BYTES
}

const fn method<W: Words, F: Float>() -> Method {
    Method {
        name: W::NAME,
        arithmetic: Arithmetic::F32,
        terms: TERMS,
        record_bytes: 4 * TERMS,
        prepare: copy::<W>,
        unpacking: None,
        microkernels: match (W::HAS_32_REGISTERS, F::BYTES) {
            (true, _) => microkernels!(multiply<W, F>, [1, 4, 8, 12]),
            (false, 4) => microkernels!(multiply<W, F>, [1, 2, 4, 6]),
            // Widening takes registers too.
            (false, _) => microkernels!(multiply<W, F>, [1, 2, 4, 5]),
        },
        enter_and_leave: None,
    }
}

/// # Safety
/// `to` has room for the row's records, aligned to a word.
unsafe fn copy<W: Words>(row: &[f32], to: *mut u8, stride: usize) {
    detected::<W>().vectorize(
        #[inline(always)]
        move || {
            // SAFETY: the caller's promise.
            for_each_unit(row, |unit, values| unsafe {
                to.add(unit * stride).cast::<[f32; TERMS]>().write(*values)
            });
        },
    );
}

/// # Safety
/// `from` addresses so many units of a tile, and `to` has room for them in f32.
unsafe fn widen<W: Words, F: Float>(from: *const u8, to: *mut u8, units: usize) {
    let w = detected::<W>();
    w.vectorize(
        #[inline(always)]
        move || {
            for pair in 0..units * PANELS * TERMS / 2 {
                for parity in 0..2 {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let weights = F::load(w, from.add(2 * pair * W::LANES * F::BYTES), parity);
                        w.simd()
                            .store(to.cast::<f32>().add((2 * pair + parity) * W::LANES), weights);
                    }
                }
            }
        },
    );
}

/// # Safety
/// See [`Microkernel`](super::method::Microkernel).
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
unsafe fn multiply<W: Words, F: Float, const ROWS: usize>(call: &Call) {
    /// The terms between two rounds of prefetches.
    const RUN: usize = 4;
    let (w, &Call { strip, weights, units, sums: out, ahead }) = (detected::<W>(), call);
    w.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise covers every address.
        move || unsafe {
            let (s, term_bytes) = (w.simd(), W::LANES * F::BYTES);
            let prefetches = (PANELS * RUN * term_bytes).div_ceil(LINE_BYTES);
            let mut sums = [[s.zero(); PANELS]; ROWS];
            for unit in 0..units {
                for run in 0..TERMS / RUN {
                    ahead.prefetch::<ROWS>(unit, [run, TERMS / RUN], prefetches);
                    let x = strip.cast::<f32>().add(unit * ROWS * TERMS + run * RUN);
                    let first = weights.add((unit * PANELS * TERMS + run * RUN) * term_bytes);
                    for term in 0..RUN {
                        let pair = first.add(term / 2 * 2 * term_bytes);
                        let panels = [
                            F::load(w, pair, term % 2),
                            F::load(w, pair.add(TERMS * term_bytes), term % 2),
                        ];
                        for row in 0..ROWS {
                            let x = s.splat(x.add(row * TERMS + term).read());
                            for at in 0..PANELS {
                                sums[row][at] = s.mul_add(panels[at], x, sums[row][at]);
                            }
                        }
                    }
                }
            }
            add_to(s, out, sums);
        },
    );
}

/// # Safety
/// `out` addresses `ROWS` rows of a tile.
#[inline(always)]
pub(super) unsafe fn add_to<S: Simd, const ROWS: usize>(
    s: S,
    out: *mut f32,
    sums: [[S::V; PANELS]; ROWS],
) {
    for (at, sum) in sums.as_flattened().iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { s.store(out.add(at * S::LANES), s.add(s.load(out.add(at * S::LANES)), *sum)) };
    }
}
