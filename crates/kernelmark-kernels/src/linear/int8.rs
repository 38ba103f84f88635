//! Quantised weights times activations that are rounded to 8 bits.
//!
//! A row's record for one unit holds its bytes, the word that each group's sum starts from, the sum
//! of each group's bytes if the weights have depths, and the scale.

use super::Arithmetic;
use super::layout::{Laid, Layout, Plain};
use super::method::{Call, LINE_BYTES, Method, PANELS, Scheme, Unpacking, microkernels};
use super::pack::Packing;
use crate::simd::Simd;
use crate::simd::words::{Words, detected};

/// The rows from which unpacking costs less than taking the codes apart for each strip.
const ROWS_TO_UNPACK: usize = 24;

/// For weights that stay in the layout `L`.
pub(super) const fn scheme<W: Words, L: Laid>() -> Scheme {
    Scheme {
        lanes: W::LANES,
        terms: L::LAYOUT.terms,
        unit_bytes: unit_bytes::<W>(L::LAYOUT),
        packing: Packing::Codes(L::LAYOUT, L::LAYOUT.zero(W::BYTE_ZERO)),
        for_few_rows: method::<W, L>(),
        for_many_rows: None,
        has_fast_l2: false,
    }
}

/// For narrow codes, which many rows read as bytes.
pub(super) const fn unpacking_scheme<W: Words, L: Laid>() -> Scheme {
    let unit_bytes = unit_bytes::<W>(Plain::<L>::LAYOUT);
    let unpacking = Some(Unpacking { unit_bytes, run: unpack::<W, L> });
    let for_many = Method { unpacking, ..method::<W, Plain<L>>() };
    Scheme { for_many_rows: Some((ROWS_TO_UNPACK, for_many)), ..scheme::<W, L>() }
}

const fn unit_bytes<W: Words>(layout: Layout) -> usize {
    PANELS * W::LANES * layout.bytes()
}

const fn method<W: Words, L: Laid>() -> Method {
    Method {
        name: W::NAME,
        arithmetic: Arithmetic::Int8,
        terms: L::LAYOUT.terms,
        record_bytes: Record::of(L::LAYOUT).bytes,
        prepare: quantise::<W, L>,
        unpacking: None,
        // Each sum needs a register for its integers and one for its floats.
        microkernels: match W::HAS_32_REGISTERS {
            true => microkernels!(multiply<W, L>, [1, 2, 4, 6]),
            false => microkernels!(multiply<W, L>, [1, 2, 4]),
        },
        enter_and_leave: None,
    }
}

/// The offsets in a record.
struct Record {
    starts: usize,
    sums: usize,
    scale: usize,
    bytes: usize,
}

impl Record {
    const fn of(layout: Layout) -> Self {
        let sums = layout.terms + 4 * layout.groups();
        let scale = sums + if layout.has_depths { 4 * layout.groups() } else { 0 };
        Self { starts: layout.terms, sums, scale, bytes: scale + 4 }
    }
}

/// # Safety
/// `row` is whole units, and `to` has room for their records, aligned to a word.
unsafe fn quantise<W: Words, L: Laid>(row: &[f32], to: *mut u8, stride: usize) {
    /// Adding this leaves a float's nearest whole number in its lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// Below this the reciprocal of a scale could overflow.
    const LEAST: f32 = 1e-36;
    const LONGEST_UNIT: usize = 256;
    detected::<W>().vectorize(
        #[inline(always)]
        move || {
            let (layout, record) = (L::LAYOUT, Record::of(L::LAYOUT));
            for (unit, values) in row.chunks_exact(layout.terms).enumerate() {
                // By their bits, so that a NaN is the largest and reaches the outputs as the scale.
                let largest = values.iter().fold(0, |most, value| value.abs().to_bits().max(most));
                let largest = f32::from_bits(largest);
                // A scale of zero keeps subnormal numbers, which are slow, out of the products.
                let (scale, per_step) =
                    if largest < LEAST { (0.0, 0.0) } else { (largest / 127.0, 127.0 / largest) };
                // SAFETY: the caller's promise.
                unsafe {
                    let to = to.add(unit * stride);
                    // Written in place, they might overlap the values, and would not be vectorised.
                    let mut bytes = [0; LONGEST_UNIT];
                    let bytes = &mut bytes[..layout.terms];
                    for (byte, value) in bytes.iter_mut().zip(values) {
                        *byte = (value * per_step + ROUNDER).to_bits() as i8;
                    }
                    to.cast::<i8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    for (group, bytes) in bytes.chunks_exact(layout.group).enumerate() {
                        let start = W::start(layout.zero(W::BYTE_ZERO), bytes);
                        to.add(record.starts + 4 * group).cast::<u32>().write(start);
                        if layout.has_depths {
                            let sum = bytes.iter().map(|byte| i32::from(*byte)).sum::<i32>() as f32;
                            let sum = if scales_at_once(layout) { sum * scale } else { sum };
                            to.add(record.sums + 4 * group).cast::<f32>().write(sum);
                        }
                    }
                    to.add(record.scale).cast::<f32>().write(scale);
                }
            }
        },
    );
}

/// Whether each group's sum gets the scale of the activations too. In a long unit, the groups are
/// added up first.
const fn scales_at_once(layout: Layout) -> bool {
    layout.terms == 32
}

/// # Safety
/// `from` addresses so many units of a tile in the layout `L`, and `to` has room for them as plain.
unsafe fn unpack<W: Words, L: Laid>(from: *const u8, to: *mut u8, units: usize) {
    let w = detected::<W>();
    w.vectorize(
        #[inline(always)]
        move || {
            let (compact, plain) = (L::LAYOUT, Plain::<L>::LAYOUT);
            for panel in 0..PANELS * units {
                // SAFETY: the caller's promise.
                unsafe {
                    let from = from.add(panel * W::LANES * compact.bytes());
                    let to = to.add(panel * W::LANES * plain.bytes());
                    for sixteen in 0..compact.terms / 16 {
                        for step in 0..4 {
                            let to = to.add((4 * sixteen + step) * 4 * W::LANES);
                            w.store(to, compact.codes(w, from, sixteen, step));
                        }
                    }
                    for which in 0..1 + usize::from(compact.has_depths) {
                        for group in 0..compact.groups() {
                            let to = to.add((plain.factors(which) + 4 * group) * W::LANES);
                            w.simd().store(to.cast(), compact.factor(w, from, which, group));
                        }
                    }
                }
            }
        },
    );
}

/// # Safety
/// See [`Microkernel`](super::method::Microkernel).
#[allow(clippy::needless_range_loop, reason = "the indices are those of registers")]
unsafe fn multiply<W: Words, L: Laid, const ROWS: usize>(call: &Call) {
    let (w, &Call { strip, weights, units, sums: out, ahead }) = (detected::<W>(), call);
    w.vectorize(
        #[inline(always)]
        // SAFETY: the caller's promise covers every address, by the sizes of the layout and record.
        move || unsafe {
            let (s, layout, record) = (w.simd(), L::LAYOUT, Record::of(L::LAYOUT));
            let (groups, panel_bytes) = (layout.groups(), W::LANES * layout.bytes());
            // A plain tile is mostly read by several strips, which share the prefetching.
            let lines = (PANELS * panel_bytes).div_ceil(groups * LINE_BYTES);
            let prefetches = if layout.is_compact || ROWS < 4 { lines } else { lines.div_ceil(4) };
            let mut sums = [[s.zero(); PANELS]; ROWS];
            for unit in 0..units {
                let records = strip.add(unit * ROWS * record.bytes);
                let word = |row: usize, at: usize| {
                    records.add(row * record.bytes + at).cast::<u32>().read()
                };
                let panel = |panel: usize| weights.add((unit * PANELS + panel) * panel_bytes);
                for group in 0..groups {
                    ahead.prefetch::<ROWS>(unit, [group, groups], prefetches);
                    let mut dots = [[w.splat(0); PANELS]; ROWS];
                    if layout.zero(W::BYTE_ZERO) != 0 {
                        for row in 0..ROWS {
                            dots[row] = [w.splat(word(row, record.starts + 4 * group)); PANELS];
                        }
                    }
                    for part in 0..layout.group / 16 {
                        let sixteen = group * (layout.group / 16) + part;
                        for step in 0..4 {
                            let codes = [
                                layout.codes(w, panel(0), sixteen, step),
                                layout.codes(w, panel(1), sixteen, step),
                            ];
                            for row in 0..ROWS {
                                let x = w.splat(word(row, 16 * sixteen + 4 * step));
                                for at in 0..PANELS {
                                    dots[row][at] = w.dot(layout.bits, dots[row][at], codes[at], x);
                                }
                            }
                        }
                    }
                    for at in 0..PANELS {
                        let of_weights = layout.factor(w, panel(at), 0, group);
                        for row in 0..ROWS {
                            let of_x = s.splat(f32::from_bits(word(row, record.scale)));
                            let scale = if scales_at_once(layout) {
                                s.mul(of_weights, of_x)
                            } else {
                                of_weights
                            };
                            let dot = w.total(layout.bits, dots[row][at]);
                            sums[row][at] = s.mul_add(dot, scale, sums[row][at]);
                        }
                        if layout.has_depths {
                            let depth = layout.factor(w, panel(at), 1, group);
                            for row in 0..ROWS {
                                let sum =
                                    s.splat(f32::from_bits(word(row, record.sums + 4 * group)));
                                sums[row][at] = s.neg_mul_add(depth, sum, sums[row][at]);
                            }
                        }
                    }
                }
                if !scales_at_once(layout) {
                    for row in 0..ROWS {
                        let scale = s.splat(f32::from_bits(word(row, record.scale)));
                        for at in 0..PANELS {
                            let out = out.add((row * PANELS + at) * W::LANES);
                            s.store(out, s.mul_add(sums[row][at], scale, s.load(out)));
                            sums[row][at] = s.zero();
                        }
                    }
                }
            }
            if scales_at_once(layout) {
                super::floats::add_to(s, out, sums);
            }
        },
    );
}
