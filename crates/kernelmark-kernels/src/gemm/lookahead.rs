//! Prefetching the operands of later tiles from inside the microkernel.
//!
//! A block of a matrix is many short runs of memory, each too short for the hardware prefetcher
//! to get going. Asking for them in one burst would stall the core just as the misses do, so the
//! microkernel asks for a little on every turn of its loop.

use crate::matrix::View;
use crate::simd::{LINE, opaque, prefetch_far};

/// Terms of the sum in one turn of the microkernel's loop.
pub(super) const TERMS_PER_TURN: usize = 4;

const LINE_BYTES: usize = LINE * size_of::<f32>();

/// What a tile asks memory for while it multiplies.
pub(super) trait Prefetcher {
    /// Whether the operands are distant, so that the tile should ask for its part of C too.
    fn is_on(&self) -> bool;
    /// `term` counts within a turn, and is a constant.
    fn before_term(&mut self, term: usize);
}

impl Prefetcher for Option<Lookahead> {
    #[inline(always)]
    fn is_on(&self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn before_term(&mut self, term: usize) {
        if term == 0
            && let Some(lookahead) = self
        {
            lookahead.turn();
        }
    }
}

/// A walk along the rows of a block. It never reads, so it may overrun.
#[derive(Clone, Copy)]
pub(crate) struct Lookahead {
    next: *const f32,
    row_end: *const f32,
    /// Bytes to move on each turn.
    pace: usize,
    row_bytes: usize,
    stride_bytes: usize,
}

impl Lookahead {
    /// Stays on a line that is in use anyway. Prefetching an unmapped one would walk the page
    /// tables on every turn.
    #[inline(always)]
    pub(crate) fn idle(in_use: View) -> Self {
        Self {
            next: in_use.at(0, 0).cast_const(),
            row_end: std::ptr::without_provenance(usize::MAX),
            pace: 0,
            row_bytes: 0,
            stride_bytes: 0,
        }
    }

    /// Covers `block` in about this many turns. When they are too few it asks for every other line,
    /// and leaves the rest to the hardware.
    #[inline(always)]
    pub(super) fn over(block: View, turns: usize) -> Self {
        let block = if block.is_row_major() { block } else { block.transposed() };
        let (next, row_bytes) = (block.at(0, 0).cast_const(), block.cols * size_of::<f32>());
        let turns_per_row = (turns / block.rows).max(1);
        Self {
            next,
            row_end: next.wrapping_byte_add(row_bytes),
            pace: row_bytes.div_ceil(turns_per_row).min(2 * LINE_BYTES),
            row_bytes,
            stride_bytes: block.row_step * size_of::<f32>(),
        }
    }

    #[inline(always)]
    fn turn(&mut self) {
        prefetch_far(self.next);

        self.next = self.next.wrapping_byte_add(self.pace);
        if self.next >= self.row_end {
            self.row_end = self.row_end.wrapping_byte_add(self.stride_bytes);
            // Opaque to keep this a branch, which costs less than selecting on every turn.
            self.next = opaque(self.row_end.wrapping_byte_sub(self.row_bytes));
        }
    }
}
