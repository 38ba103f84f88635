//! The loops around the microkernels, which are the same for every format.
//!
//! A *slab* of terms is prepared for all rows. A block of those rows stays in L2, while every tile
//! of weights passes through L1 a *chunk* at a time. A tile's sums are added up in scratch memory, and
//! reach the result once for each slab.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::loose;
use super::method::{Ahead, Call, Method, Microkernel, Scheme};
use crate::caches::Capacity;
use crate::scratch::{Scratch, SharedBytes, Sink};
use crate::simd::{LINE, prefetch_far};
use crate::team::{Team, blocks, share};

/// Slabs and chunks are multiples of this many terms, which is whole units of every format.
const GRAIN: usize = 256;
/// A shorter slab would spend too long on reading and writing the result.
const LEAST_SLAB: usize = 2048;
/// How far ahead of itself a lone strip prefetches, in bytes.
const STREAM_AHEAD: usize = 8192;
/// With fewer, weights would have to arrive from memory faster than a long chunk is prefetched.
const ROWS_FOR_LONG_CHUNKS: usize = 96;
/// Enough that a slow core ends up with fewer.
const TASKS_PER_THREAD: usize = 8;

/// `out` [m, n] is `x` [m, k] times the transposed weights.
pub(super) struct Product<'a> {
    pub scheme: &'a Scheme,
    pub weights: &'a [u8],
    /// What packs a chunk, if the weights are not packed already.
    pub pack: Option<loose::Pack>,
    pub x: &'a [f32],
    pub out: Sink,
    pub sizes: [usize; 3],
}

struct Blocking {
    slab: usize,
    chunk: usize,
    /// The rows in a strip, and in a block.
    strip: usize,
    rows: usize,
    /// How far ahead to prefetch, or 0 for the next chunk.
    ahead: usize,
}

impl Blocking {
    fn new(product: &Product, method: &Method, caches: Capacity) -> Self {
        let &Product { scheme, pack, sizes: [m, _, k], .. } = product;
        // Two strips of 8 rows are quicker than one of 12 and one of 4, whose sums wait for each other.
        let strip = method.fitting(m.div_ceil(m.div_ceil(method.fitting(m).rows))).rows;
        let per_grain = GRAIN / method.terms * method.record_bytes;
        let room = size_of::<f32>() * caches.l2 / 2;
        let evenly = |len: usize, most: usize, grain: usize| {
            len.div_ceil(len.div_ceil(most.max(grain) / grain * grain)).next_multiple_of(grain)
        };
        let grains_for_all_rows = room / per_grain / m.next_multiple_of(strip);
        let slab = evenly(k, (grains_for_all_rows * GRAIN).max(LEAST_SLAB), GRAIN);
        let rows = evenly(m, room / (slab / GRAIN * per_grain), strip);
        let weights_per_grain = match method.unpacking {
            Some(unpacking) => GRAIN / method.terms * unpacking.unit_bytes,
            None if m <= strip && pack.is_none() => {
                return Self { slab, chunk: slab, strip, rows, ahead: STREAM_AHEAD };
            }
            None => GRAIN / scheme.terms * scheme.unit_bytes,
        };
        let floats = if scheme.has_fast_l2 && m >= ROWS_FOR_LONG_CHUNKS {
            caches.l2 / 8
        } else if method.unpacking.is_some() || method.enter_and_leave.is_some() {
            caches.l1 * 7 / 10
        } else {
            // Weights that are read in place do better in short chunks, which are prefetched more evenly.
            caches.l1 * 4 / 10
        };
        let grains = size_of::<f32>() * floats / weights_per_grain;
        Self { slab, chunk: grains.max(1) * GRAIN, strip, rows, ahead: 0 }
    }
}

/// One slab of a product.
struct Slab<'a> {
    product: &'a Product<'a>,
    method: &'a Method,
    blocking: &'a Blocking,
    terms: Range<usize>,
    activations: SharedBytes,
}

impl Product<'_> {
    /// # Safety
    /// No size is zero, the operands have these sizes, and nothing else uses `out`.
    pub(super) unsafe fn run(&self, team: &mut Team) {
        let ([m, n, k], scheme) = (self.sizes, self.scheme);
        let method = scheme.method(m);
        let blocking = Blocking::new(self, method, team.capacity);
        let (strip, tiles) = (blocking.strip, n.div_ceil(scheme.width()));
        for terms in blocks(0..k, blocking.slab) {
            let row_bytes = terms.len().div_ceil(method.terms) * method.record_bytes;
            let floats = (m.next_multiple_of(strip) * row_bytes).div_ceil(size_of::<f32>());
            let activations = SharedBytes(team.shared.reserve(floats).cast());
            let (cycles, blocking) = (m * terms.len(), &blocking);
            let slab = Slab { product: self, method, blocking, terms, activations };
            // SAFETY: each strip has a place of its own in the buffer.
            team.split(m, strip, cycles / 2, |rows, _| unsafe { slab.prepare(rows) });

            let row_blocks = m.div_ceil(blocking.rows);
            let threads = team.threads_for(cycles.saturating_mul(n) / 32).min(tiles * row_blocks);
            let per_block = if threads == 1 { 1 } else { tiles.min(threads * TASKS_PER_THREAD) };
            // Whichever thread takes a task must be ready for it, or a repeat could allocate.
            team.scratches().take(threads).for_each(|scratch| _ = slab.scratch(scratch));
            let next = AtomicUsize::new(0);
            team.run(threads, |_, scratch| {
                let tasks = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                // SAFETY: the scheme's instructions were detected, and each task has its own outputs.
                unsafe {
                    method.enter_and_leave.iter().for_each(|[enter, _]| enter());
                    for task in tasks.take_while(|task| *task < row_blocks * per_block) {
                        let first = task / per_block * blocking.rows;
                        for tile in share(tiles, 1, per_block, task % per_block) {
                            slab.multiply(first..m.min(first + blocking.rows), tile, scratch);
                        }
                    }
                    method.enter_and_leave.iter().for_each(|[_, leave]| leave());
                }
            });
        }
    }
}

impl Slab<'_> {
    /// The strips of `rows`, which start at a whole strip. Each has its microkernel, which may be
    /// taller than the last strip, and the place of its records.
    fn strips(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Microkernel, *mut u8)> {
        let Method { terms, record_bytes, .. } = self.method;
        let row_bytes = self.terms.len().div_ceil(*terms) * record_bytes;
        blocks(rows, self.blocking.strip).map(move |strip| {
            let (kernel, first) = (self.method.fitting(strip.len()), strip.start);
            (strip, kernel, self.activations.at(first * row_bytes))
        })
    }

    /// # Safety
    /// No other thread uses the records of these rows.
    unsafe fn prepare(&self, rows: Range<usize>) {
        let (Method { terms, record_bytes, prepare, .. }, k) =
            (*self.method, self.product.sizes[2]);
        for (strip, kernel, place) in self.strips(rows) {
            let stride = kernel.rows * record_bytes;
            // SAFETY: the buffer has room for every strip at its full height.
            unsafe {
                if strip.len() < kernel.rows {
                    place.write_bytes(0, self.terms.len().div_ceil(terms) * stride);
                }
                for (number, row) in strip.enumerate() {
                    let row = &self.product.x[row * k..][self.terms.clone()];
                    prepare(row, place.add(number * record_bytes), stride);
                }
            }
        }
    }

    /// Room for a chunk of weights when packed and when unpacked, and for the sums of a block of rows.
    fn scratch(&self, scratch: &mut Scratch) -> ([*mut u8; 2], *mut f32) {
        let Product { scheme, pack, .. } = self.product;
        let packed = pack.map_or(0, |_| self.blocking.chunk / scheme.terms * scheme.unit_bytes);
        let units = self.blocking.chunk / self.method.terms;
        let bytes = self.method.unpacking.map_or(0, |unpacking| units * unpacking.unit_bytes);
        let sums = self.blocking.rows * scheme.width();
        let chunks = [(&mut scratch.a, packed), (&mut scratch.b, bytes)];
        (
            chunks.map(|(room, bytes)| room.reserve(bytes / size_of::<f32>()).cast()),
            scratch.c.reserve(sums),
        )
    }

    /// # Safety
    /// The slab is prepared, and no other thread uses these outputs.
    unsafe fn multiply(&self, rows: Range<usize>, tile: usize, scratch: &mut Scratch) {
        let (&Product { scheme, weights: stored, pack, out, sizes: [_, n, k], .. }, method) =
            (self.product, self.method);
        let (width, ([room, unpacked], sums)) = (scheme.width(), self.scratch(scratch));
        let bytes_of = |terms: usize| terms.div_ceil(scheme.terms) * scheme.unit_bytes;
        let packed = |tile: usize, term: usize| {
            stored.as_ptr().wrapping_add(tile * bytes_of(k) + bytes_of(term))
        };
        let outputs = width.min(n - tile * width);
        // SAFETY: the caller's promise, and the scratch was reserved for a whole block and chunk.
        unsafe {
            for chunk in blocks(self.terms.clone(), self.blocking.chunk) {
                let (mut weights, units) =
                    (packed(tile, chunk.start), chunk.len().div_ceil(method.terms));
                let is_last = chunk.end == self.terms.end;
                let mut ahead = match (self.blocking.ahead, is_last) {
                    (0, false) => packed(tile, chunk.end),
                    (0, true) => packed(tile + 1, self.terms.start),
                    (distance, _) => weights.wrapping_add(distance),
                };
                if let Some(pack) = pack {
                    pack(stored, [n, k], tile, chunk.clone(), room);
                    // It does its own prefetching.
                    (weights, ahead) = (room, room);
                }
                if let Some(unpacking) = method.unpacking {
                    (unpacking.run)(weights, unpacked, units);
                    weights = unpacked;
                }
                let first_record = (chunk.start - self.terms.start) / method.terms;
                for (strip, kernel, place) in self.strips(rows.clone()) {
                    let sums = sums.add((strip.start - rows.start) * width);
                    if chunk.start == self.terms.start {
                        sums.write_bytes(0, kernel.rows * width);
                    }
                    for row in strip.clone().filter(|_| is_last) {
                        // The last output may start one more line, if the result is not aligned.
                        (0..outputs)
                            .step_by(LINE)
                            .chain([outputs - 1])
                            .for_each(|at| prefetch_far(out.at(row * n + tile * width + at)));
                    }
                    // Strips share the prefetching as they share the time.
                    let per_unit =
                        (bytes_of(chunk.len()) * strip.len()).div_ceil(units * rows.len());
                    (kernel.run)(&Call {
                        strip: place.add(first_record * kernel.rows * method.record_bytes),
                        weights,
                        units,
                        sums,
                        ahead: Ahead { at: ahead, per_unit },
                    });
                    ahead = ahead.wrapping_add(units * per_unit);
                    for (number, row) in strip.enumerate().filter(|_| is_last) {
                        self.deliver(
                            sums.add(number * width),
                            out.at(row * n + tile * width),
                            outputs,
                        );
                    }
                }
            }
        }
    }

    /// # Safety
    /// Both address `len` floats, and only this thread uses them.
    #[inline(always)]
    unsafe fn deliver(&self, sums: *const f32, out: *mut f32, len: usize) {
        // SAFETY: the caller's promise.
        let (sums, out) = unsafe { (from_raw_parts(sums, len), from_raw_parts_mut(out, len)) };
        match self.terms.start {
            0 => out.copy_from_slice(sums),
            _ => out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum),
        }
    }
}
