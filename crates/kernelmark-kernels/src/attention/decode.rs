//! Attention for a few queries: matrix-vector products that stream the keys and values once.

use super::Task;
use super::online::Running;
use crate::gemv::{add_weighted_rows, dot_rows};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::softmax::rescale;
use crate::team::blocks;

/// The most queries for which packing the keys costs more than it saves.
pub(super) const MOST_ROWS: usize = 8;

/// # Safety
/// The task is live and has at most [`MOST_ROWS`] rows.
pub(super) unsafe fn attend<S: Simd>(s: S, task: &Task<'_>, block: usize, scratch: &mut Scratch) {
    let &Task {
        query,
        key,
        value,
        out,
        options,
        ..
    } = task;
    let scores = scratch.c.reserve(block);
    let mut running = [Running::START; MOST_ROWS];
    // SAFETY: the views are live, and `scores` holds a block of keys.
    s.vectorize(
        #[inline(always)]
        || unsafe {
            out.at(0, 0).write_bytes(0, out.rows * out.cols);
            for keys in blocks(0..key.rows, block) {
                for (row, running) in running[..query.rows].iter_mut().enumerate() {
                    let keys = keys.start..keys.end.min(task.visible_keys(row));
                    if keys.is_empty() {
                        continue;
                    }
                    dot_rows(s, key.row_range(keys.clone()), query.at(row, 0), scores);
                    rescale(s, scores, options.scale, keys.len());
                    running.absorb(s, scores, keys.len(), out.at(row, 0), out.cols);
                    add_weighted_rows(s, scores, value.row_range(keys), out.at(row, 0));
                }
            }
            for (row, running) in running[..query.rows].iter().enumerate() {
                running.finish(s, out.at(row, 0), out.cols);
            }
        },
    );
}
