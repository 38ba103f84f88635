//! Fused attention: the entry point, and its division into tasks.

mod decode;
mod halves;
mod online;
mod options;
mod prefill;
mod rows;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use halves::Halves;
pub use options::AttentionOptions;
use rows::Rows;

use crate::gemm::TILE_ROWS;
use crate::matrix::View;
use crate::simd::{Simd, with_simd};
use crate::team::{Team, share};
use crate::{Engine, Error, Half};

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
        options.check([query.len(), key.len(), value.len(), out.len()], 1)?;
        let (keys, dim) = (options.kv_heads * options.kv_len, options.dim);
        let cache = [key, value].map(|all| Rows::Floats(View::new(all.as_ptr(), keys, dim, dim)));
        // SAFETY: the lengths were checked, and the slices are borrowed for this call.
        unsafe { self.attend_to(query, cache, out, options) };
        Ok(())
    }

    /// [`Engine::attention`] over keys and values in 16 bits, in this machine's byte order. They are
    /// widened as they are read, so a decode step moves half the bytes. All arithmetic is in f32.
    ///
    /// # Errors
    /// As [`Engine::attention`]. `key` and `value` have two bytes for each element.
    pub fn attention_over_halves(
        &mut self,
        query: &[f32],
        half: Half,
        [key, value]: [&[u8]; 2],
        out: &mut [f32],
        options: &AttentionOptions,
    ) -> Result<(), Error> {
        options.check([query.len(), key.len(), value.len(), out.len()], 2)?;
        let sides = [options.kv_heads * options.kv_len, options.dim];
        let cache = [key, value].map(|all| Rows::Halves(Halves::new(self.isa(), half, all, sides)));
        // SAFETY: the lengths were checked, and the slices are borrowed for this call.
        unsafe { self.attend_to(query, cache, out, options) };
        Ok(())
    }

    /// # Safety
    /// The keys and values are readable, and every size agrees with the options.
    #[inline(always)]
    unsafe fn attend_to(
        &mut self,
        query: &[f32],
        [key, value]: [Rows; 2],
        out: &mut [f32],
        options: &AttentionOptions,
    ) {
        if out.is_empty() {
            return;
        }
        let &AttentionOptions { heads, q_len, dim, .. } = options;
        let whole = Task {
            query: View::new(query.as_ptr(), heads * q_len, dim, dim),
            key,
            value,
            out: View::new(out.as_mut_ptr(), heads * q_len, dim, dim),
            first_row: 0,
            // A block of keys and one of values together fill half of L2.
            block: (self.team.capacity.l2 / 4 / dim).clamp(1, 256).next_multiple_of(64),
            options,
        };
        // SAFETY: the caller's promise, and the slices are borrowed for this call.
        with_simd!(self.token, |s| unsafe { attend(s, &mut self.team, &whole) });
    }
}

/// Consecutive queries, from one head or several, and the keys and values that they share.
///
/// It is *live* while the tensors are borrowed and no other thread touches `out`.
struct Task<'a> {
    query: View,
    key: Rows,
    value: Rows,
    out: View,
    /// Where the queries start, counted through all heads.
    first_row: usize,
    /// How many keys to take at a time.
    block: usize,
    options: &'a AttentionOptions,
}

impl Task<'_> {
    /// The task of some of the queries of one key head, out of the task of all heads.
    fn part(&self, kv_head: usize, rows: Range<usize>) -> Self {
        let AttentionOptions { kv_heads, kv_len, .. } = *self.options;
        let first_row = kv_head * (self.query.rows / kv_heads) + rows.start;
        let (rows, keys) =
            (first_row..first_row + rows.len(), kv_head * kv_len..(kv_head + 1) * kv_len);
        Self {
            query: self.query.row_range(rows.clone()),
            key: self.key.range(keys.clone()),
            value: self.value.range(keys),
            out: self.out.row_range(rows),
            first_row,
            ..*self
        }
    }

    #[inline]
    fn visible_keys(&self, row: usize) -> usize {
        self.options.visible_keys(self.first_row + row)
    }
}

/// # Safety
/// `whole` is live and spans all heads.
unsafe fn attend<S: Simd>(s: S, team: &mut Team, whole: &Task<'_>) {
    let &AttentionOptions { kv_heads, kv_len, dim, .. } = whole.options;
    let rows_per_head = whole.query.rows / kv_heads;
    let cycles_per_head = (rows_per_head * dim).saturating_mul(kv_len) / S::LANES
        * if rows_per_head > decode::MOST_ROWS { 1 } else { 2 };
    let threads_per_head = team.threads_for(cycles_per_head);
    if rows_per_head <= decode::MOST_ROWS && threads_per_head > kv_heads {
        for head in 0..kv_heads {
            // SAFETY: part of a live task, with few enough rows.
            unsafe {
                decode::attend_together(
                    s,
                    team,
                    threads_per_head,
                    &whole.part(head, 0..rows_per_head),
                )
            };
        }
        return;
    }

    let threads = team.threads_for(cycles_per_head.saturating_mul(kv_heads));
    // Several tasks for each thread even out the unequal work under a causal mask, as long as each
    // keeps enough queries to repay packing the keys.
    let for_balance = if threads > 1 {
        (4 * threads).div_ceil(kv_heads).min(rows_per_head / prefill::GOOD_ROWS)
    } else {
        1
    };
    let strips = rows_per_head.div_ceil(TILE_ROWS);
    let tasks_per_head = rows_per_head
        .div_ceil(prefill::MOST_ROWS)
        .max(for_balance)
        .max(threads.div_ceil(kv_heads))
        .min(strips);
    let tasks = kv_heads * tasks_per_head;
    let threads = threads.min(tasks);
    let next = AtomicUsize::new(threads);
    let job = |team: &mut Team| {
        team.run(threads, |thread, scratch| {
            // A thread starts on its own task, so the same heads tend to stay in the same caches.
            let mut index = thread;
            while index < tasks {
                // Late queries see the most keys. Starting with them leaves the short tasks for last.
                let rows = share(
                    rows_per_head,
                    TILE_ROWS,
                    tasks_per_head,
                    tasks_per_head - 1 - index / kv_heads,
                );
                let task = whole.part(index % kv_heads, rows);
                // SAFETY: each task is taken once, and their rows are disjoint.
                unsafe {
                    if task.query.rows <= decode::MOST_ROWS {
                        decode::attend(s, &task, scratch)
                    } else {
                        prefill::attend(s, &task, scratch)
                    }
                }
                index = if threads == 1 { index + 1 } else { next.fetch_add(1, Ordering::Relaxed) };
            }
        })
    };
    if threads > 1 && tasks > threads { team.with_level_scratch(threads, job) } else { job(team) }
}
