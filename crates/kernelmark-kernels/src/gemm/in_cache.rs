//! The loops around the microkernel for operands that are already in cache, and need no prefetching.
//!
//! One call covers many strips. With a short sum, a call for each strip would cost as much as
//! several of its terms.

use std::ops::Range;

use super::strip::{Strip, full_strips, strips};
use super::tile::{Feed, TILE_ROWS, Tile, tile_cols};
use crate::simd::Simd;

/// Multiplies all the strips of `band`. Unlike a single [`Strip`], it may have any number of rows,
/// and its A may be transposed.
///
/// # Safety
/// Apart from those two differences, the band is a live strip.
#[inline(always)]
pub(super) unsafe fn multiply_strips<S: Simd>(s: S, band: &Strip) {
    // SAFETY: the caller's promise, and A has one layout or the other.
    unsafe {
        if band.a.is_row_major() {
            multiply_in_layout::<S, false>(s, band)
        } else {
            multiply_in_layout::<S, true>(s, band)
        }
    }
}

#[inline(always)]
unsafe fn multiply_in_layout<S: Simd, const TRANSPOSED: bool>(s: S, band: &Strip) {
    let ragged = band.c.cols % tile_cols::<S>();
    // SAFETY: the whole tiles and the ragged ones together cover exactly the columns of `c`.
    unsafe {
        // Behind constants, so that an instruction set compiles only its own widths.
        if band.c.cols > ragged {
            if const { S::TILE_VECTORS == 2 } {
                multiply_whole_panels::<S, 2, TRANSPOSED>(s, band)
            } else {
                multiply_whole_panels::<S, 4, TRANSPOSED>(s, band)
            }
        }
        match ragged.div_ceil(S::LANES) {
            0 => {}
            1 => multiply_ragged_panel::<S, 1, TRANSPOSED>(s, band),
            2 => multiply_ragged_panel::<S, 2, TRANSPOSED>(s, band),
            vectors => {
                if const { S::TILE_VECTORS == 4 } {
                    if vectors == 3 {
                        multiply_ragged_panel::<S, 3, TRANSPOSED>(s, band)
                    } else {
                        multiply_ragged_panel::<S, 4, TRANSPOSED>(s, band)
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply_whole_panels<S: Simd, const VECTORS: usize, const TRANSPOSED: bool>(
    s: S,
    band: &Strip,
) {
    s.vectorize(
        #[inline(always)]
        move || {
            let panels = 0..band.c.cols / tile_cols::<S>();
            // SAFETY: the caller's promise.
            unsafe { multiply_panels::<S, VECTORS, TRANSPOSED>(s, band, panels, Feed::Plain) }
        },
    );
}

#[inline(always)]
unsafe fn multiply_ragged_panel<S: Simd, const VECTORS: usize, const TRANSPOSED: bool>(
    s: S,
    band: &Strip,
) {
    s.vectorize(
        #[inline(always)]
        move || {
            let (panel, ragged) = (band.c.cols / tile_cols::<S>(), band.c.cols % tile_cols::<S>());
            let feed = Feed::Ragged(ragged - (VECTORS - 1) * S::LANES);
            // SAFETY: the last vector is masked to end at the last column of `b` and `c`.
            unsafe { multiply_panels::<S, VECTORS, TRANSPOSED>(s, band, panel..panel + 1, feed) }
        },
    );
}

#[inline(always)]
unsafe fn multiply_panels<S: Simd, const VECTORS: usize, const TRANSPOSED: bool>(
    s: S,
    band: &Strip,
    panels: Range<usize>,
    feed: Feed,
) {
    let strip_of = |rows: Range<usize>| Strip {
        a: band.a.row_range(rows.clone()),
        c: band.c.row_range(rows),
        ..*band
    };
    let cols = || panels.clone().map(|panel| panel * tile_cols::<S>());
    let full = full_strips(band.c.rows);
    // SAFETY: the caller's promise, and each tile has its strip's number of rows.
    unsafe {
        // A loop of their own spares most strips the choice of height.
        for row in (0..full).map(|strip| strip * TILE_ROWS) {
            let strip = &strip_of(row..row + TILE_ROWS);
            for col in cols() {
                Tile::<S, TILE_ROWS, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None);
            }
        }
        for rows in strips(full * TILE_ROWS..band.c.rows) {
            let strip = &strip_of(rows);
            for col in cols() {
                match strip.c.rows {
                    5 => Tile::<S, 5, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None),
                    4 => Tile::<S, 4, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None),
                    3 => Tile::<S, 3, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None),
                    2 => Tile::<S, 2, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None),
                    _ => Tile::<S, 1, VECTORS, TRANSPOSED>::run(s, strip, col, feed, &mut None),
                }
            }
        }
    }
}
