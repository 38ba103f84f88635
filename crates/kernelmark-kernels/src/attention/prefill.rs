//! Attention for many queries, on the GEMM microkernel.
//!
//! A block of keys and values is packed into L2. Each strip of queries then takes its scores, their
//! softmax and their product with the values in turn, so the scores never leave L1.

use super::Task;
use super::online::Running;
use super::rows::Rows;
use crate::gemm::{Panels, Strip, TILE_ROWS, pack, packed_len, strips};
use crate::matrix::View;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::team::blocks;

/// The most queries in one task: enough that packing takes about a hundredth of its time.
pub(super) const MOST_ROWS: usize = 96 * TILE_ROWS;

/// The fewest queries that a task should have, given the choice.
pub(super) const GOOD_ROWS: usize = 16 * TILE_ROWS;

/// # Safety
/// The task is live and has at most [`MOST_ROWS`] rows.
pub(super) unsafe fn attend<S: Simd>(s: S, task: &Task<'_>, scratch: &mut Scratch) {
    let &Task { query, key, value, out, options, block, .. } = task;
    let dim = query.cols;
    let most_visible =
        |rows: std::ops::Range<usize>| rows.map(|row| task.visible_keys(row)).max().unwrap_or(0);
    let packed_keys = scratch.a.reserve(packed_len::<S>(dim, block));
    let packed_values = scratch.b.reserve(packed_len::<S>(block, dim));
    let widened_rows = if matches!(key, Rows::Floats(_)) { 0 } else { dim };
    let scores = scratch.c.reserve((TILE_ROWS + widened_rows) * block);
    let widened = scores.wrapping_add(TILE_ROWS * block);
    let scores = View::new(scores, TILE_ROWS, block, block);
    let mut running = [Running::START; MOST_ROWS];

    // SAFETY: the views are live, and the scratch is sized for a whole block.
    s.vectorize(
        #[inline(always)]
        || unsafe {
            for keys in blocks(0..most_visible(0..query.rows), block) {
                let key_panels: Panels =
                    pack(s, key.range(keys.clone()).as_floats(widened).transposed(), packed_keys);
                let value_panels =
                    pack(s, value.range(keys.clone()).as_floats(widened), packed_values);
                let in_block = |visible: usize| visible.clamp(keys.start, keys.end) - keys.start;
                for rows in strips(0..query.rows) {
                    let width = in_block(most_visible(rows.clone()));
                    if width == 0 {
                        continue;
                    }
                    let scores = scores.block(0..rows.len(), 0..width);
                    Strip {
                        a: query.row_range(rows.clone()),
                        b: key_panels,
                        c: scores,
                        alpha: options.scale,
                        beta: 0.0,
                        lookahead: None,
                    }
                    .multiply(s);
                    for (i, row) in rows.clone().enumerate() {
                        let visible = in_block(task.visible_keys(row));
                        running[row].absorb(s, scores.at(i, 0), visible, out.at(row, 0), dim);
                        if visible < width {
                            scores.at(i, visible).write_bytes(0, width - visible);
                        }
                    }
                    // Every query sees the first key, so the first block writes every output row.
                    let beta = if keys.start == 0 { 0.0 } else { 1.0 };
                    Strip {
                        a: scores,
                        b: value_panels,
                        c: out.row_range(rows),
                        alpha: 1.0,
                        beta,
                        lookahead: None,
                    }
                    .multiply(s);
                }
            }
            for (row, running) in running[..query.rows].iter().enumerate() {
                running.finish(s, out.at(row, 0), dim);
            }
        },
    );
}
