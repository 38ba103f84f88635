//! What the driver knows of a format on an instruction set: a few sizes and functions.
//!
//! A *panel* is as many outputs as a vector has lanes, and a *tile* is two panels. A *unit* is a
//! stretch of terms that share their scales. Packed weights hold one tile after another, in each tile
//! one unit after another, and in each unit the two panels. So a product reads them as one stream.
//!
//! A *strip* is the rows that a microkernel takes at once. Prepared activations hold one strip after
//! another, in each strip one unit after another, and in each unit a record for each row.

use super::Arithmetic;
use crate::simd::{prefetch, prefetch_far};

pub(super) const PANELS: usize = 2;
pub(super) const LINE_BYTES: usize = 64;

/// One call of a microkernel, which adds a strip times some units of a tile to `sums`.
pub(super) struct Call {
    pub strip: *const u8,
    pub weights: *const u8,
    pub units: usize,
    /// Rows of one tile's width, aligned to a cache line.
    pub sums: *mut f32,
    pub ahead: Ahead,
}

/// Weights that will be needed next, which a microkernel prefetches a little at a time.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub at: *const u8,
    /// The bytes to cover in each unit.
    pub per_unit: usize,
}

impl Ahead {
    /// Covers this unit's share, however many lines that is.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn prefetch_lines(self, unit: usize) {
        for at in (0..self.per_unit).step_by(LINE_BYTES) {
            prefetch_far(self.at.wrapping_add(unit * self.per_unit + at).cast());
        }
    }

    /// Covers the `part`-th of `parts` of this unit's share with so many prefetches, for a strip of
    /// `ROWS`. A short one goes at the speed of memory, and gets through more if they reach L1.
    #[inline(always)]
    pub(super) fn prefetch<const ROWS: usize>(
        self,
        unit: usize,
        [part, parts]: [usize; 2],
        prefetches: usize,
    ) {
        let step = self.per_unit.div_ceil(parts * prefetches);
        let start = self.at.wrapping_add(unit * self.per_unit + part * prefetches * step);
        for number in 0..prefetches {
            let line = start.wrapping_add(number * step).cast();
            if ROWS <= 4 { prefetch(line) } else { prefetch_far(line) }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Microkernel {
    pub rows: usize,
    /// The call must address a strip of `rows`, its sums, and that many units of weights.
    pub run: unsafe fn(&Call),
}

/// From the shortest strip to the tallest.
pub(super) type Microkernels = &'static [Microkernel];

/// Makes `units` of a packed tile quicker to read, for when many strips will read them.
#[derive(Clone, Copy)]
pub(super) struct Unpacking {
    /// Of one unit of a tile, afterwards.
    pub unit_bytes: usize,
    pub run: unsafe fn(from: *const u8, to: *mut u8, units: usize),
}

/// One way to multiply by packed weights.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub name: &'static str,
    pub arithmetic: Arithmetic,
    /// The terms in a unit of activations, and in one of the weights that the microkernels read.
    pub terms: usize,
    pub record_bytes: usize,
    /// Writes a record for each unit of the row, `stride` bytes apart. It pads the last with zeros.
    pub prepare: unsafe fn(row: &[f32], to: *mut u8, stride: usize),
    pub unpacking: Option<Unpacking>,
    pub microkernels: Microkernels,
    /// What each thread must call before its first microkernel and after its last.
    pub enter_and_leave: Option<[unsafe fn(); 2]>,
}

impl Method {
    /// The shortest microkernel for so many rows, or else the tallest.
    pub(super) fn fitting(&self, rows: usize) -> Microkernel {
        let found = self.microkernels.iter().find(|kernel| kernel.rows >= rows);
        *found.unwrap_or(&self.microkernels[self.microkernels.len() - 1])
    }
}

/// A format on an instruction set.
#[derive(Clone, Copy)]
pub(super) struct Scheme {
    pub lanes: usize,
    /// The terms in a unit of packed weights, and the bytes of one unit of a tile.
    pub terms: usize,
    pub unit_bytes: usize,
    pub packing: super::pack::Packing,
    pub for_few_rows: Method,
    /// With the fewest rows that repay it.
    pub for_many_rows: Option<(usize, Method)>,
    /// Whether a microkernel can read its weights from L2 at full speed.
    pub has_fast_l2: bool,
}

impl Scheme {
    pub(super) fn method(&self, rows: usize) -> &Method {
        let for_many = self.for_many_rows.as_ref().filter(|(fewest, _)| rows >= *fewest);
        for_many.map_or(&self.for_few_rows, |(_, method)| method)
    }

    pub(super) fn width(&self) -> usize {
        PANELS * self.lanes
    }
}

/// The microkernels that `$run` gives for these heights.
macro_rules! microkernels {
    ($run:ident, [$($rows:literal),+]) => {
        &[$($crate::linear::method::Microkernel { rows: $rows, run: $run::<$rows> }),+]
    };
    ($run:ident<$words:ty, $format:ty>, [$($rows:literal),+]) => {
        &[$($crate::linear::method::Microkernel { rows: $rows, run: $run::<$words, $format, $rows> }),+]
    };
}
pub(super) use microkernels;

/// Calls `write` with the number of each unit of `row` and its values, padded with zeros.
#[inline(always)]
pub(super) fn for_each_unit(row: &[f32], mut write: impl FnMut(usize, &[f32; 32])) {
    let (whole, rest) = row.as_chunks();
    for (unit, values) in whole.iter().enumerate() {
        write(unit, values);
    }
    if !rest.is_empty() {
        let mut padded = [0.0; 32];
        padded[..rest.len()].copy_from_slice(rest);
        write(whole.len(), &padded);
    }
}
