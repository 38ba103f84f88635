//! One row of tiles, and the choice of microkernel for its height and its ragged end.

use std::ops::Range;

use super::in_cache;
use super::lookahead::Lookahead;
use super::pack::Panels;
use super::tile::{Feed, TILE_ROWS, Tile, tile_cols};
use crate::matrix::View;
use crate::simd::Simd;

/// Cuts rows into strips of at most [`TILE_ROWS`]. The last few are evened out, because a tile of
/// under four rows has too few sums to hide the latency of an FMA.
#[inline(always)]
pub(crate) fn strips(Range { mut start, end }: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let height = match end - start {
            0 => return None,
            left @ 1..=TILE_ROWS => left,
            7 | 8 => 4,
            9 | 10 | 13 => 5,
            _ => TILE_ROWS,
        };
        start += height;
        Some(start - height..start)
    })
}

/// How many of the [`strips`] of this many rows have [`TILE_ROWS`]. They come first.
#[inline(always)]
pub(super) fn full_strips(rows: usize) -> usize {
    const EVENED: [u8; TILE_ROWS] = [0, 2, 1, 1, 1, 0];
    (rows / TILE_ROWS).saturating_sub(EVENED[rows % TILE_ROWS].into())
}

/// `c = alpha·a·b + beta·c` for one row of tiles.
///
/// It is *live* while `a` and `c` are row-major with 1 to [`TILE_ROWS`] rows, `b` has `a.cols` rows
/// and `c.cols` columns, `a` and `b` are readable and `c` is writable.
pub(crate) struct Strip {
    pub a: View,
    pub b: Panels,
    pub c: View,
    pub alpha: f32,
    pub beta: f32,
    /// `None` where the operands are in cache, so that prefetching only takes issue slots.
    pub lookahead: Option<Lookahead>,
}

impl Strip {
    /// # Safety
    /// The strip is live.
    #[inline]
    pub(crate) unsafe fn multiply<S: Simd>(&mut self, s: S) {
        // SAFETY: the caller's promise, and each arm has the right number of rows.
        unsafe {
            match self.c.rows {
                _ if self.lookahead.is_none() => in_cache::multiply_strips(s, self),
                1 => self.plain::<S, 1>(s),
                2 => self.plain::<S, 2>(s),
                3 => self.plain::<S, 3>(s),
                4 => self.plain::<S, 4>(s),
                5 => self.plain::<S, 5>(s),
                _ => self.plain::<S, TILE_ROWS>(s),
            }
        }
    }

    /// Also leaves B's whole panels at `packed`.
    ///
    /// # Safety
    /// The strip is live and has at least four rows, and `packed` has room for `b`.
    #[inline]
    pub(super) unsafe fn multiply_and_pack<S: Simd>(&mut self, s: S, packed: *mut f32) {
        let depth = self.a.cols;
        let feed = move |col: usize| Feed::Packing {
            to: packed.wrapping_add(col * depth),
            prefetches: true,
        };
        // SAFETY: the caller's promise, and each arm has the right number of rows.
        unsafe {
            match self.c.rows {
                4 => self.tiles::<S, 4>(s, feed),
                5 => self.tiles::<S, 5>(s, feed),
                _ => self.tiles::<S, TILE_ROWS>(s, feed),
            }
        }
    }

    #[inline(always)]
    unsafe fn plain<S: Simd, const ROWS: usize>(&mut self, s: S) {
        // SAFETY: the caller's promise.
        unsafe { self.tiles::<S, ROWS>(s, |_| Feed::Plain) }
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const ROWS: usize>(&mut self, s: S, feed: impl Fn(usize) -> Feed) {
        let ragged = self.c.cols % tile_cols::<S>();
        let whole = self.c.cols - ragged;
        // SAFETY: the whole tiles and the ragged one together cover exactly the columns of `c`.
        unsafe {
            if whole > 0 {
                let strip = &mut *self;
                s.vectorize(
                    #[inline(always)]
                    move || {
                        let mut lookahead = strip.certain_lookahead();
                        for col in
                            (0..whole / tile_cols::<S>()).map(|panel| panel * tile_cols::<S>())
                        {
                            if const { S::TILE_VECTORS == 2 } {
                                Tile::<S, ROWS, 2>::run(s, strip, col, feed(col), &mut lookahead);
                            } else {
                                Tile::<S, ROWS, 4>::run(s, strip, col, feed(col), &mut lookahead);
                            }
                        }
                        strip.lookahead = strip.lookahead.and(lookahead);
                    },
                );
            }
            match ragged.div_ceil(S::LANES) {
                0 => {}
                1 => self.ragged_tile::<S, ROWS, 1>(s, whole),
                2 => self.ragged_tile::<S, ROWS, 2>(s, whole),
                // Behind a constant, so that narrow instruction sets compile no wider tiles.
                vectors => {
                    if const { S::TILE_VECTORS == 4 } {
                        if vectors == 3 {
                            self.ragged_tile::<S, ROWS, 3>(s, whole)
                        } else {
                            self.ragged_tile::<S, ROWS, 4>(s, whole)
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn ragged_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        s: S,
        col: usize,
    ) {
        s.vectorize(
            #[inline(always)]
            move || {
                let feed = Feed::Ragged(self.c.cols - col - (VECTORS - 1) * S::LANES);
                let mut lookahead = self.certain_lookahead();
                // SAFETY: the last vector is masked to end at the last column of `b` and `c`.
                unsafe { Tile::<S, ROWS, VECTORS>::run(s, self, col, feed, &mut lookahead) };
                self.lookahead = self.lookahead.and(lookahead);
            },
        );
    }

    /// A lookahead whose presence is known at compile time, so the inner loop does not test for it.
    #[inline(always)]
    fn certain_lookahead(&self) -> Option<Lookahead> {
        Some(self.lookahead.unwrap_or(Lookahead::idle(self.a)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_strips_come_first() {
        for rows in 0..40 {
            for (index, strip) in strips(0..rows).enumerate() {
                assert_eq!(strip.len() == TILE_ROWS, index < full_strips(rows), "{rows} rows");
            }
        }
    }
}
