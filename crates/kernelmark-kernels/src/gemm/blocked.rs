//! One thread's matrix product: the five loops of BLIS around the microkernel, mirrored for
//! row-major storage.
//!
//! ```text
//! for each block of rows                 A's block stays in L3     macro
//!   for each block of terms
//!     for each block of columns          B's block stays in L2     middle
//!       for each strip of rows           A's strip stays in L1
//!         for each panel of columns      C's tile is in registers  micro
//! ```

use std::ops::Range;

use super::direct;
use super::epilogue::Epilogue;
use super::in_cache;
use super::lookahead::{Lookahead, TERMS_PER_TURN};
use super::pack::{Panels, pack, packed_len, stage, transpose};
use super::plan::{BAND, Blocking, Panelwise, even_block, is_direct, is_wide, reads_in_place};
use super::problem::{Problem, Rhs};
use super::profile::Stage;
use super::strip::{Strip, strips};
use super::thin_edge::without_thin_edge;
use super::tile::{TILE_ROWS, tile_cols};
use crate::backlog::Backlog;
use crate::caches::Capacity;
use crate::matrix::View;
use crate::scratch::Scratch;
use crate::simd::{LINE, Simd};
use crate::team::blocks;

/// One thread and its working memory.
pub(super) struct Worker<'a, S> {
    pub s: S,
    pub capacity: Capacity,
    pub scratch: &'a mut Scratch,
}

/// A stride for rows of `cols` floats: an odd number of lines, so that rows fall in different sets.
pub(super) fn spread_stride(cols: usize) -> usize {
    (cols.div_ceil(LINE) | 1) * LINE
}

impl<S: Simd> Worker<'_, S> {
    /// # Safety
    /// The problem is live and has no side of zero.
    pub(super) unsafe fn multiply(&mut self, problem: &Problem) {
        // SAFETY: the caller's promise, and each rule holds what its path needs.
        unsafe {
            self.multiply_thin_edge(problem);
            self.multiply_in_vectors(&without_thin_edge::<S>(problem, self.capacity));
        }
    }

    /// [`Worker::multiply`], with no thin edge set apart. It leaves the scratch for C alone.
    unsafe fn multiply_in_vectors(&mut self, problem: &Problem) {
        // SAFETY: the caller's promise, and each rule holds what its path needs.
        unsafe {
            let Rhs::Plain(b) = problem.b else {
                return self.multiply_in_blocks(problem);
            };
            if is_direct::<S>(problem, b, self.capacity) {
                direct::multiply(self.s, problem, b, &mut self.scratch.tally);
            } else if const { is_wide::<S>() }
                && let Some(plan) = Panelwise::new::<S>(problem, self.capacity)
            {
                self.multiply_panelwise(problem, b, plan);
            } else {
                self.multiply_in_blocks(problem);
            }
        }
    }

    unsafe fn multiply_in_blocks(&mut self, problem: &Problem) {
        let blocking = Blocking::new::<S>(problem, self.capacity);
        // SAFETY: the caller's promise.
        unsafe {
            // An activation runs fastest over one long run, so it waits if C stays in L2 anyway. Not
            // so where another thread has the rest of each row: a second pass would make the
            // prefetchers take that thread's lines from it.
            let View { rows, cols, row_step, .. } = problem.c;
            if problem.epilogue.is_smooth() && rows * cols <= self.capacity.l2 && row_step == cols {
                self.multiply_blocks(
                    &Problem { epilogue: Epilogue::NONE, ..*problem },
                    &blocking,
                    None,
                );
                problem.epilogue.apply(self.s, problem.c);
            } else {
                self.multiply_blocks(problem, &blocking, None);
            }
        }
    }

    /// With a backlog, it offers the strips of its last slab there, and leaves those that are taken.
    ///
    /// # Safety
    /// The problem is live and has no side of zero, and the blocking is for it or for a problem that
    /// it is a part of.
    pub(super) unsafe fn multiply_blocks(
        &mut self,
        problem: &Problem,
        blocking: &Blocking,
        backlog: Option<&Backlog>,
    ) {
        let [m, n, k] = problem.shape();
        let Blocking { depth, width, height, stages_a, prefetches } = *blocking;
        if let Some(backlog) = backlog {
            backlog.announce();
        }
        for rows in blocks(0..m, height) {
            for terms in blocks(0..k, depth) {
                let mut slab = problem.rectangle(rows.clone(), 0..n).terms(terms.clone());
                let mut unstaged = stages_a.then_some(slab.a);
                if stages_a {
                    // With one block of columns no band is read again, so all share one band's room.
                    let kept = if width < n { rows.len() } else { rows.len().min(2 * BAND) };
                    let stride = spread_stride(terms.len());
                    slab.a = View::new(
                        self.scratch.a.reserve(kept * stride),
                        rows.len(),
                        terms.len(),
                        stride,
                    );
                }
                let backlog = backlog.filter(|_| rows.end == m && terms.end == k);
                if let Some(backlog) = backlog {
                    backlog.open(n.div_ceil(width) * rows.len().div_ceil(TILE_ROWS));
                }
                for cols in blocks(0..n, width) {
                    let next_b = if cols.end < n {
                        Some(
                            problem.b.memory::<S>(terms.clone(), cols.end..n.min(cols.end + width)),
                        )
                    } else {
                        (terms.end < k).then(|| {
                            problem.b.memory::<S>(terms.end..k.min(terms.end + depth), 0..width)
                        })
                    };
                    let block = Block {
                        problem: slab.rectangle(0..rows.len(), cols.clone()),
                        unstaged: unstaged.take(),
                        keeps_a: width < n,
                        next_b,
                        prefetches,
                    };
                    let began = self.scratch.tally.begin();
                    // SAFETY: a piece of a live problem, whose A is staged or has room to be.
                    let done = unsafe { self.multiply_block(&block, backlog) };
                    self.scratch.tally.end(
                        began,
                        Stage::Middle,
                        1,
                        2 * done * cols.len() * terms.len(),
                    );
                    if done < rows.len() {
                        return;
                    }
                }
            }
        }
    }

    /// Returns the number of rows that it did, before any that other threads took.
    unsafe fn multiply_block(&mut self, block: &Block, backlog: Option<&Backlog>) -> usize {
        let (s, &Problem { a, c, alpha, beta, epilogue, .. }) = (self.s, &block.problem);
        let panels = c.cols.div_ceil(tile_cols::<S>());
        // SAFETY: the block is live, and each band and strip is a part of it.
        unsafe {
            let (b, mut unpacked) = self.prepare_b(&block.problem);
            let tally = &mut self.scratch.tally;
            let mut strip = Strip { a, b, c, alpha, beta, lookahead: None };
            for band in bands(c.rows) {
                let mut band_a = a.row_range(band.clone());
                if let Some(source) = block.unstaged {
                    if !block.keeps_a {
                        band_a = a.row_range(0..band.len());
                    }
                    let began = tally.begin();
                    stage(s, source.row_range(band.clone()), band_a);
                    tally.end(began, Stage::Packing, 1, 0);
                }
                if block.prefetches {
                    let turns = band.len().div_ceil(TILE_ROWS) * panels * (a.cols / TERMS_PER_TURN);
                    strip.lookahead = Some(
                        block
                            .after(band.end)
                            .map_or(Lookahead::idle(band_a), |next| Lookahead::over(next, turns)),
                    );
                }
                let mut left = band.clone();
                while let Some(mut rows) = strips(left.clone()).next() {
                    if backlog.is_some_and(|backlog| !backlog.take_next()) {
                        return rows.start;
                    }
                    // With nothing to do between the strips, they go in one call.
                    if !block.prefetches
                        && backlog.is_none()
                        && unpacked.is_none()
                        && epilogue.is_none()
                    {
                        rows = left.clone();
                    }
                    left.start = rows.end;
                    strip.a = band_a.row_range(rows.start - band.start..rows.end - band.start);
                    strip.c = c.row_range(rows.clone());
                    let began = tally.begin();
                    if let Some(to) = unpacked.take() {
                        strip.multiply_and_pack(s, to);
                        strip.b = Panels::packed::<S>(to, a.cols);
                    } else if block.prefetches {
                        strip.multiply(s);
                    } else {
                        in_cache::multiply_strips(s, &strip);
                    }
                    let tiles = panels * rows.len().div_ceil(TILE_ROWS);
                    tally.end(began, Stage::Micro, tiles, 2 * rows.len() * c.cols * a.cols);
                    if !epilogue.is_none() {
                        epilogue.from(rows.start, 0).apply(s, strip.c);
                    }
                }
            }
        }
        c.rows
    }

    /// The panels that the first strip reads, and where it must leave them packed, if anywhere.
    unsafe fn prepare_b(&mut self, problem: &Problem) -> (Panels, Option<*mut f32>) {
        let b = match problem.b {
            Rhs::Packed(b) => return (b, None),
            Rhs::Plain(b)
                if b.is_row_major() && reads_in_place::<S>(problem.c.rows, b, self.capacity) =>
            {
                return (Panels::in_place(b), None);
            }
            Rhs::Plain(b) => b,
        };
        let to = self.scratch.b.reserve(packed_len::<S>(b.rows, b.cols));
        // The first strip packs the whole panels of a row-major B, which leaves the ragged one.
        let first = if b.is_row_major() { b.cols - b.cols % tile_cols::<S>() } else { 0 };
        if first < b.cols {
            let began = self.scratch.tally.begin();
            // SAFETY: `b` is live, and `to` has room for all its panels.
            unsafe { pack(self.s, b.col_range(first..b.cols), to.add(first * b.rows)) };
            self.scratch.tally.end(began, Stage::Packing, 1, 0);
        }
        if first > 0 {
            (Panels::in_place(b), Some(to))
        } else {
            (Panels::packed::<S>(to, b.rows), None)
        }
    }

    /// Computes `Cᵀ = Bᵀ·Aᵀ` in scratch and transposes it into place, so that the microkernel
    /// loads A as vectors and broadcasts B.
    ///
    /// # Safety
    /// The problem is live and has no side of zero, and `b` is its right-hand operand.
    pub(super) unsafe fn multiply_transposed(&mut self, problem: &Problem, b: View) {
        /// The side of a piece of Cᵀ: large enough that fetching the operands anew costs little.
        const SIDE: usize = 512;
        let [m, n, _] = problem.shape();
        for rows in blocks(0..m, even_block(m, SIDE, tile_cols::<S>())) {
            for cols in blocks(0..n, even_block(n, SIDE, TILE_ROWS)) {
                let piece = problem.rectangle(rows.clone(), cols.clone());
                let stride = spread_stride(rows.len());
                let flipped = Problem {
                    a: b.col_range(cols.clone()).transposed(),
                    b: Rhs::Plain(piece.a.transposed()),
                    c: View::new(
                        self.scratch.c.reserve(cols.len() * stride),
                        cols.len(),
                        rows.len(),
                        stride,
                    ),
                    epilogue: Epilogue::NONE,
                    ..piece
                };
                // SAFETY: `flipped.c` is scratch with the shape of `piece.c` transposed.
                unsafe {
                    if piece.beta != 0.0 {
                        self.transpose(piece.c, flipped.c);
                    }
                    // The edge of a transposed A would need the scratch that Cᵀ is in.
                    if flipped.a.is_row_major() {
                        self.multiply(&flipped)
                    } else {
                        self.multiply_in_vectors(&flipped)
                    }
                    self.transpose(flipped.c, piece.c);
                    piece.epilogue.apply(self.s, piece.c);
                }
            }
        }
    }

    unsafe fn transpose(&mut self, from: View, to: View) {
        let began = self.scratch.tally.begin();
        // SAFETY: the caller passes a matrix and room for its transpose.
        unsafe { transpose(self.s, from, to.at(0, 0), to.row_step) };
        self.scratch.tally.end(began, Stage::Packing, 1, 0);
    }
}

/// The product of a block of A and a block of B.
struct Block {
    problem: Problem,
    /// Where to copy A from, band by band, if `problem.a` is scratch that does not hold it yet.
    unstaged: Option<View>,
    /// Whether later blocks read the staged A.
    keeps_a: bool,
    next_b: Option<View>,
    prefetches: bool,
}

impl Block {
    /// What is read next, once the rows before `row` are done.
    fn after(&self, row: usize) -> Option<View> {
        let a = self.unstaged.unwrap_or(self.problem.a);
        if row < a.rows { Some(a.row_range(row..band_end(row, a.rows))) } else { self.next_b }
    }
}

/// Cuts rows into bands. The last absorbs the remainder, so it lasts long enough to prefetch B.
fn bands(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let band = start..band_end(start, rows);
        start = band.end;
        (!band.is_empty()).then_some(band)
    })
}

fn band_end(start: usize, rows: usize) -> usize {
    if rows - start < 2 * BAND { rows } else { start + BAND }
}
