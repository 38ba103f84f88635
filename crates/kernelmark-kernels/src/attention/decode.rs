//! Attention for a few queries: matrix-vector products that stream the keys and values once.

use std::ops::Range;

use super::Task;
use super::online::Running;
use crate::gemm::TILE_ROWS;
use crate::gemv::add_weighted_rows;
use crate::matrix::View;
use crate::scratch::{Scratch, Sink};
use crate::simd::{LINE, Simd};
use crate::softmax::rescale;
use crate::team::{Team, blocks, share};

/// The most queries for which packing the keys costs more than it saves.
pub(super) const MOST_ROWS: usize = TILE_ROWS;

/// Keys in a block for a lone query, which reuses nothing and gains from long runs of memory.
const LONE_BLOCK: usize = 1024;

/// # Safety
/// The task is live and has at most [`MOST_ROWS`] rows.
pub(super) unsafe fn attend<S: Simd>(s: S, task: &Task<'_>, scratch: &mut Scratch) {
    let mut running = [Running::START; MOST_ROWS];
    let (running, out) = (&mut running[..task.out.rows], task.out);
    // SAFETY: the caller's promise.
    s.vectorize(
        #[inline(always)]
        || unsafe {
            accumulate(s, task, 0..task.options.kv_len, running, out, scratch);
            for (row, running) in running.iter().enumerate() {
                running.finish(s, out.at(row, 0), out.cols);
            }
        },
    );
}

/// For when there are more threads than heads: each takes some of the keys, and the caller merges.
///
/// # Safety
/// The task is live and has at most [`MOST_ROWS`] rows.
pub(super) unsafe fn attend_together<S: Simd>(
    s: S,
    team: &mut Team,
    threads: usize,
    task: &Task<'_>,
) {
    let View { rows, cols: dim, .. } = task.out;
    // Each thread's share of the buffer is its output rows and then their progress.
    let stride = (rows * (dim + Running::FLOATS)).next_multiple_of(LINE);
    let shared = Sink(team.shared.reserve(threads * stride));
    let partial = move |part: usize| {
        (
            View::new(shared.at(part * stride), rows, dim, dim),
            shared.at(part * stride + rows * dim).cast::<Running>(),
        )
    };
    team.run(threads, |part, scratch| {
        let (out, progress) = partial(part);
        // SAFETY: only this thread has this share, and any two floats are a `Running`.
        unsafe {
            let running = std::slice::from_raw_parts_mut(progress, rows);
            running.fill(Running::START);
            accumulate(
                s,
                task,
                share(task.options.kv_len, LINE, threads, part),
                running,
                out,
                scratch,
            );
        }
    });
    // SAFETY: every share is now written, and `task.out` is live.
    s.vectorize(
        #[inline(always)]
        || unsafe {
            for row in 0..rows {
                let (out, mut running) = (task.out.at(row, 0), Running::START);
                out.write_bytes(0, dim);
                for (theirs, progress) in (0..threads).map(partial) {
                    let weight = running.merge(s, *progress.add(row), out, dim);
                    add_weighted_rows(s, &weight, theirs.row_range(row..row + 1), out);
                }
                running.finish(s, out, dim);
            }
        },
    );
}

/// Fills `out` with the values of these keys, weighted but not yet normalised.
unsafe fn accumulate<S: Simd>(
    s: S,
    task: &Task<'_>,
    keys: Range<usize>,
    running: &mut [Running],
    out: View,
    scratch: &mut Scratch,
) {
    let &Task { query, key, value, options, .. } = task;
    let block = if query.rows == 1 { LONE_BLOCK } else { task.block };
    let scores = scratch.c.reserve(block);
    // SAFETY: the views are live, `out` is dense, and `scores` holds a block of keys.
    s.vectorize(
        #[inline(always)]
        || unsafe {
            out.at(0, 0).write_bytes(0, out.rows * out.cols);
            for keys in blocks(keys, block) {
                for (row, running) in running.iter_mut().enumerate() {
                    let keys = keys.start..keys.end.min(task.visible_keys(row));
                    if keys.is_empty() {
                        continue;
                    }
                    key.range(keys.clone()).dot_rows(s, query.at(row, 0), scores);
                    rescale(s, scores, options.scale, keys.len());
                    running.absorb(s, scores, keys.len(), out.at(row, 0), out.cols);
                    value.range(keys).add_weighted_rows(s, scores, out.at(row, 0));
                }
            }
        },
    );
}
