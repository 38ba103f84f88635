//! 16-bit weights that were not packed beforehand. The driver packs each chunk as it comes to it.

use std::ops::Range;

use super::floats::TERMS;
use super::method::PANELS;
use crate::Isa;
use crate::half::Half;
use crate::simd::words::{Words, detected, with_words};
use crate::simd::{LINE, Simd, prefetch_far};

const PAIRS: usize = TERMS / 2;

/// Writes these terms of one tile of `[n, k]` weights, as `pack_linear` would have. The terms start at
/// a whole unit. `to` must have room for their units, and be aligned to a word.
pub(super) type Pack = unsafe fn(&[u8], [usize; 2], tile: usize, terms: Range<usize>, to: *mut u8);

/// Transposed weights have a row for each term.
pub(super) fn packer(isa: Isa, half: Half, is_transposed: bool) -> Pack {
    fn of<W: Words>(_: W, half: Half, is_transposed: bool) -> Pack {
        match (half, is_transposed) {
            (Half::F16, false) => pack::<W, false, false>,
            (Half::F16, true) => pack::<W, false, true>,
            (Half::Bf16, false) => pack::<W, true, false>,
            (Half::Bf16, true) => pack::<W, true, true>,
        }
    }
    with_words!(isa, |words| of(words, half, is_transposed))
}

/// One unit of one panel, on the widest instruction set.
#[repr(align(64))]
struct Square([u16; TERMS * LINE]);

/// # Safety
/// See [`Pack`].
unsafe fn pack<W: Words, const IS_PAIRED: bool, const IS_TRANSPOSED: bool>(
    weights: &[u8],
    [n, k]: [usize; 2],
    tile: usize,
    terms: Range<usize>,
    to: *mut u8,
) {
    let w = detected::<W>();
    let ([rows, cols], [height, width]) =
        if IS_TRANSPOSED { ([k, n], [TERMS, W::LANES]) } else { ([n, k], [W::LANES, TERMS]) };
    let start = weights.as_ptr().cast::<u16>();
    let is_aligned = start.addr().is_multiple_of(4) && (IS_TRANSPOSED || k.is_multiple_of(2));
    let next_chunk = terms.len() * if IS_TRANSPOSED { n } else { 1 };
    w.vectorize(
        #[inline(always)]
        // SAFETY: a square is read in place only if all of it is within the weights.
        move || unsafe {
            let mut to = to.cast::<u16>();
            for term in terms.step_by(TERMS) {
                for output in (0..PANELS).map(|panel| (tile * PANELS + panel) * W::LANES) {
                    let [row, col] = if IS_TRANSPOSED { [term, output] } else { [output, term] };
                    let from = start.wrapping_add(row * cols + col);
                    for row in 0..height {
                        prefetch_far(from.wrapping_add(row * cols + next_chunk).cast());
                    }
                    if is_aligned && row + height <= rows && col + width <= cols {
                        arrange::<W, IS_PAIRED, IS_TRANSPOSED>(w, from, cols, to);
                    } else {
                        let mut padded = Square([0; TERMS * LINE]);
                        let (padded, len) =
                            (padded.0.as_mut_ptr(), width.min(cols.saturating_sub(col)));
                        for row in (0..height.min(rows.saturating_sub(row))).filter(|_| len > 0) {
                            let (from, to) =
                                (from.wrapping_add(row * cols), padded.add(row * width));
                            to.cast::<u8>().copy_from_nonoverlapping(from.cast(), 2 * len);
                        }
                        arrange::<W, IS_PAIRED, IS_TRANSPOSED>(w, padded, width, to);
                    }
                    to = to.add(TERMS * W::LANES);
                }
            }
        },
    );
}

/// Writes a vector for each term, or for each pair of terms a vector of words that hold both.
///
/// # Safety
/// `from` addresses a whole unit of a panel, in rows that are `stride` apart. Without `IS_TRANSPOSED`,
/// each of them is aligned to a word.
#[inline(always)]
unsafe fn arrange<W: Words, const IS_PAIRED: bool, const IS_TRANSPOSED: bool>(
    w: W,
    from: *const u16,
    stride: usize,
    to: *mut u16,
) {
    let (s, side) = (w.simd(), W::Simd::SQUARE);
    let (mut words, mut halves) = ([0_u32; LINE], [0_u16; 2 * LINE]);
    // SAFETY: the caller's promise. Words are only moved as floats, never computed with.
    unsafe {
        if !IS_TRANSPOSED {
            for lane in (0..W::LANES).step_by(side) {
                for pair in (0..PAIRS).step_by(side) {
                    let (from, to) =
                        (from.add(lane * stride + 2 * pair), to.add(2 * (pair * W::LANES + lane)));
                    s.transpose_square(from.cast(), stride / 2, to.cast(), W::LANES);
                }
            }
        }
        // Through copies, which the optimiser knows not to overlap.
        for pair in 0..PAIRS {
            let to = to.add(2 * pair * W::LANES);
            if IS_TRANSPOSED {
                for parity in 0..2 {
                    let from = from.add((2 * pair + parity) * stride);
                    from.copy_to_nonoverlapping(
                        halves.as_mut_ptr().add(parity * W::LANES),
                        W::LANES,
                    );
                }
            } else if !IS_PAIRED {
                to.cast::<u32>().copy_to_nonoverlapping(words.as_mut_ptr(), W::LANES);
                for lane in 0..W::LANES {
                    (halves[lane], halves[W::LANES + lane]) =
                        (words[lane] as u16, (words[lane] >> 16) as u16);
                }
            }
            if !IS_PAIRED {
                to.copy_from_nonoverlapping(halves.as_ptr(), 2 * W::LANES);
            } else if IS_TRANSPOSED {
                for lane in 0..W::LANES {
                    words[lane] =
                        u32::from(halves[lane]) | u32::from(halves[W::LANES + lane]) << 16;
                }
                to.cast::<u32>().copy_from_nonoverlapping(words.as_ptr(), W::LANES);
            }
        }
    }
}
