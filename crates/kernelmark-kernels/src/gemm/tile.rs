//! The microkernel: a tile of C held in registers while A is broadcast and B is loaded as vectors.

use super::lookahead::{Prefetcher, TERMS_PER_TURN};
use super::strip::Strip;
use crate::simd::{LINE, Simd, opaque, prefetch};

/// Rows in a full tile. Six rows of two vectors use 12 of 16 registers, and of four 24 of 32,
/// which leaves room for one row of B and a broadcast.
pub(crate) const TILE_ROWS: usize = 6;

/// Columns in a full tile, and so in a panel of B.
pub(crate) const fn tile_cols<S: Simd>() -> usize {
    S::TILE_VECTORS * S::LANES
}

/// How a tile gets its rows of B. The variant is always a constant, and folds away.
#[derive(Clone, Copy)]
pub(super) enum Feed {
    /// By plain loads. The hardware keeps up with a panel that streams from L2.
    Plain,
    /// By plain loads, storing each row at this address as it passes through the registers. The
    /// store units are otherwise idle, so this costs under half a strip.
    Packing { to: *mut f32, prefetches: bool },
    /// With only this many lanes in the last vector.
    Ragged(usize),
}

/// What the innermost loop keeps in registers. `TRANSPOSED` says that A is column-major.
pub(super) struct Tile<
    S: Simd,
    const ROWS: usize,
    const VECTORS: usize,
    const TRANSPOSED: bool = false,
> {
    sums: [[S::V; VECTORS]; ROWS],
    /// Rows 0 and 3 of A. An x86 address reaches two more rows from each, by a scaled index.
    a: [*const f32; 2],
    /// Floats from one row of A to the next, or one column if it is transposed.
    a_step: usize,
    b: *const f32,
    b_step: usize,
    feed: Feed,
}

impl<S: Simd, const ROWS: usize, const VECTORS: usize, const TRANSPOSED: bool>
    Tile<S, ROWS, VECTORS, TRANSPOSED>
{
    /// Computes the strip's tile at column `col`.
    ///
    /// # Safety
    /// The strip is live, but that `TRANSPOSED` gives A's layout. It has `ROWS` rows and the tile's
    /// columns. A packing feed has room for a panel.
    #[inline(always)]
    pub(super) unsafe fn run(
        s: S,
        strip: &Strip,
        col: usize,
        feed: Feed,
        ahead: &mut impl Prefetcher,
    ) {
        let (a, depth) = (strip.a.at(0, 0).cast_const(), strip.a.cols);
        let c = strip.c.at(0, 0).wrapping_add(col);
        if ahead.is_on() {
            Self::prefetch_c(c, strip.c.row_step);
        }
        let mut tile = Self {
            sums: [[s.zero(); VECTORS]; ROWS],
            a: [a, a.wrapping_add(3 * strip.a.row_step)],
            a_step: if TRANSPOSED { strip.a.col_step } else { strip.a.row_step },
            b: strip.b.panel(col),
            b_step: strip.b.row_step(),
            feed,
        };
        // SAFETY: the two loops together take `depth` terms.
        unsafe {
            while tile.a[0] != a.wrapping_add(tile.a_offset(depth - depth % TERMS_PER_TURN)) {
                tile.add_two_terms(s, 0, ahead);
                tile.add_two_terms(s, 2, ahead);
                tile.advance_a(TERMS_PER_TURN);
            }
            while tile.a[0] != a.wrapping_add(tile.a_offset(depth)) {
                tile.add_term(s, 0, tile.b);
                tile.b = tile.b.wrapping_add(tile.b_step);
                tile.advance_a(1);
            }
            tile.store(s, strip, c);
        }
    }

    #[inline(always)]
    fn prefetch_c(mut c_row: *const f32, step: usize) {
        for _ in 0..ROWS {
            for line in 0..(VECTORS * S::LANES).div_ceil(LINE) {
                prefetch(c_row.wrapping_add(Self::line_end(line)));
            }
            c_row = opaque(c_row.wrapping_add(step));
        }
    }

    /// The last float of a line's worth of a row. If that straddles lines, the tile before had the first.
    #[inline(always)]
    fn line_end(line: usize) -> usize {
        ((line + 1) * LINE).min(VECTORS * S::LANES) - 1
    }

    #[inline(always)]
    fn lanes(feed: Feed, vector: usize) -> Option<usize> {
        match feed {
            Feed::Ragged(lanes) if vector == VECTORS - 1 => Some(lanes),
            _ => None,
        }
    }

    #[inline(always)]
    fn a_offset(&self, terms: usize) -> usize {
        if TRANSPOSED { terms * self.a_step } else { terms }
    }

    #[inline(always)]
    fn advance_a(&mut self, terms: usize) {
        self.a[0] = opaque(self.a[0].wrapping_add(self.a_offset(terms)));
        if ROWS > 3 && !TRANSPOSED {
            self.a[1] = opaque(self.a[1].wrapping_add(terms));
        }
    }

    #[inline(always)]
    unsafe fn add_two_terms(&mut self, s: S, a_col: usize, ahead: &mut impl Prefetcher) {
        // SAFETY: the caller has two terms left.
        unsafe {
            ahead.before_term(a_col);
            self.add_term(s, a_col, self.b);
            ahead.before_term(a_col + 1);
            self.add_term(s, a_col + 1, self.b.wrapping_add(self.b_step));
        }
        self.b = opaque(self.b.wrapping_add(2 * self.b_step));
    }

    /// Adds the outer product of a column of A and a row of B.
    #[inline(always)]
    unsafe fn add_term(&mut self, s: S, a_col: usize, b_row: *const f32) {
        let mut b = [s.zero(); VECTORS];
        // SAFETY: the caller has this term left, and the rows and lanes stay within the tile.
        unsafe {
            for (vector, b) in b.iter_mut().enumerate() {
                let from = b_row.add(vector * S::LANES);
                *b = match Self::lanes(self.feed, vector) {
                    Some(lanes) => s.load_masked(from, lanes),
                    None => s.load(from),
                };
            }
            for (row, sums) in self.sums.iter_mut().enumerate() {
                let a = s.splat(if TRANSPOSED {
                    *self.a[0].add(a_col * self.a_step).add(row)
                } else {
                    *self.a[row / 3].add(row % 3 * self.a_step).add(a_col)
                });
                for (sum, &b) in sums.iter_mut().zip(&b) {
                    *sum = s.mul_add(a, b, *sum);
                }
            }
            if let Feed::Packing { to, prefetches } = &mut self.feed {
                if *prefetches {
                    // Any further, and rows that are whole pages apart would evict each other.
                    let ahead = b_row.wrapping_add(4 * self.b_step);
                    for line in 0..(VECTORS * S::LANES).div_ceil(LINE) {
                        prefetch(ahead.wrapping_add(Self::line_end(line)));
                    }
                }
                for b in b {
                    s.store(*to, b);
                    *to = to.add(S::LANES);
                }
            }
        }
    }

    /// Writes `alpha·sums + beta·c`. The usual factors are spared the multiplications, which would
    /// cost as much as two more terms of the sum.
    #[inline(always)]
    unsafe fn store(&mut self, s: S, strip: &Strip, c: *mut f32) {
        const ONE: u32 = 1.0_f32.to_bits();
        const SIGN: u32 = (-0.0_f32).to_bits();
        let step = strip.c.row_step;
        // SAFETY: the factors are read through references, and `update` stays within the tile.
        unsafe {
            // Read afresh for each tile: hoisted, they are spilled and reloaded in the inner loop.
            // They are tested as integers, since the vector units have a queue of FMAs to work off.
            let [alpha_bits, beta_bits] = [&strip.alpha, &strip.beta]
                .map(|factor| std::ptr::from_ref(factor).cast::<u32>().read_volatile());
            let (alpha, beta) = (f32::from_bits(alpha_bits), f32::from_bits(beta_bits));
            if alpha_bits != ONE {
                self.update(
                    c,
                    step,
                    #[inline(always)]
                    |sum, _, _| s.mul(sum, s.splat(alpha)),
                );
            }
            if beta_bits == ONE {
                self.update(
                    c,
                    step,
                    #[inline(always)]
                    |sum, c, lanes| s.add(s.load_first(c, lanes), sum),
                );
            } else if beta_bits & !SIGN != 0 {
                self.update(
                    c,
                    step,
                    #[inline(always)]
                    |sum, c, lanes| s.mul_add(s.load_first(c, lanes), s.splat(beta), sum),
                );
            }
            self.update(
                c,
                step,
                #[inline(always)]
                |sum, c, lanes| {
                    s.store_first(c, lanes, sum);
                    sum
                },
            );
        }
    }

    /// Replaces each sum by `f(sum, its address in C, its lanes)`.
    #[inline(always)]
    fn update(
        &mut self,
        mut c_row: *mut f32,
        step: usize,
        f: impl Fn(S::V, *mut f32, usize) -> S::V,
    ) {
        for sums in &mut self.sums {
            for (vector, sum) in sums.iter_mut().enumerate() {
                let lanes = Self::lanes(self.feed, vector).unwrap_or(S::LANES);
                *sum = f(*sum, c_row.wrapping_add(vector * S::LANES), lanes);
            }
            c_row = opaque(c_row.wrapping_add(step)).cast_mut();
        }
    }
}
