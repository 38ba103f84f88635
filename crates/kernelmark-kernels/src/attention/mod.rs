//! Fused attention: the entry point, and its division into tasks.

mod decode;
mod online;
mod options;
mod prefill;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use options::AttentionOptions;

use crate::gemm::TILE_ROWS;
use crate::matrix::View;
use crate::simd::{Simd, with_simd};
use crate::team::{Team, share};
use crate::{Engine, Error};

impl Engine {
    /// `out = softmax(scale·query·keyᵀ)·value` for each head, in the layouts of [`AttentionOptions`].
    ///
    /// The matrix of scores is never formed: scratch memory does not grow with either length.
    ///
    /// # Errors
    /// If a slice's length disagrees with the options, or the options with each other.
    pub fn attention(
        &mut self,
        query: &[f32],
        key: &[f32],
        value: &[f32],
        out: &mut [f32],
        options: &AttentionOptions,
    ) -> Result<(), Error> {
        options.check([query, key, value, out])?;
        if out.is_empty() {
            return Ok(());
        }
        let &AttentionOptions {
            heads,
            kv_heads,
            q_len,
            kv_len,
            dim,
            ..
        } = options;
        let whole = Task {
            query: View::new(query.as_ptr(), heads * q_len, dim, dim),
            key: View::new(key.as_ptr(), kv_heads * kv_len, dim, dim),
            value: View::new(value.as_ptr(), kv_heads * kv_len, dim, dim),
            out: View::new(out.as_mut_ptr(), heads * q_len, dim, dim),
            first_row: 0,
            options,
        };
        // SAFETY: the lengths were checked, and the slices are borrowed for this call.
        with_simd!(self.token, |s| unsafe { attend(s, &mut self.team, &whole) });
        Ok(())
    }
}

/// Consecutive queries, from one head or several, and the keys and values that they share.
///
/// It is *live* while the tensors are borrowed and no other thread touches `out`.
struct Task<'a> {
    query: View,
    key: View,
    value: View,
    out: View,
    /// Where the queries start, counted through all heads.
    first_row: usize,
    options: &'a AttentionOptions,
}

impl Task<'_> {
    #[inline]
    fn visible_keys(&self, row: usize) -> usize {
        self.options.visible_keys(self.first_row + row)
    }
}

/// # Safety
/// `whole` is live and spans all heads.
unsafe fn attend<S: Simd>(s: S, team: &mut Team, whole: &Task<'_>) {
    let &AttentionOptions {
        kv_heads,
        kv_len,
        dim,
        ..
    } = whole.options;
    let rows_per_head = whole.query.rows / kv_heads;
    let threads = team.threads_for((whole.query.rows * dim).saturating_mul(kv_len) / S::LANES);
    let tasks_per_head = rows_per_head
        .div_ceil(prefill::MOST_ROWS)
        .max(threads.div_ceil(kv_heads))
        .min(rows_per_head.div_ceil(TILE_ROWS));
    let tasks = kv_heads * tasks_per_head;
    // A block of keys and one of values together fill half of L2.
    let block = (team.capacity.l2 / 4 / dim)
        .clamp(1, 256)
        .next_multiple_of(64);
    let next = AtomicUsize::new(0);
    team.run(threads.min(tasks), |_, scratch| {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= tasks {
                break;
            }
            // Late queries see the most keys. Starting with them leaves the short tasks for last.
            let (head, part) = (index % kv_heads, tasks_per_head - 1 - index / kv_heads);
            let rows = share(rows_per_head, TILE_ROWS, tasks_per_head, part);
            let rows = head * rows_per_head + rows.start..head * rows_per_head + rows.end;
            let keys = head * kv_len..(head + 1) * kv_len;
            let task = Task {
                query: whole.query.row_range(rows.clone()),
                key: whole.key.row_range(keys.clone()),
                value: whole.value.row_range(keys),
                out: whole.out.row_range(rows.clone()),
                first_row: rows.start,
                options: whole.options,
            };
            // SAFETY: each task is taken once, and their rows are disjoint.
            unsafe {
                if rows.len() <= decode::MOST_ROWS {
                    decode::attend(s, &task, block, scratch)
                } else {
                    prefill::attend(s, &task, block, scratch)
                }
            }
        }
    });
}
