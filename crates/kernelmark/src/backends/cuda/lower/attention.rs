//! Choosing among the kernels of `attention.cu` and `attention_mma.cu`.

use kernelmark_core::graph::{AttentionDims, Slot};
use kernelmark_core::{DType, Error, Result};

use super::Argument::Slot as At;
use super::streaming::Logits;
use super::{Grid, Product, Schedule, float, int, optional, pack, size, type_name};

/// The widest head that one warp can hold, at eight elements to a thread.
const WIDEST_HEAD: usize = 256;
/// Fewer queries would leave most of a tile of 64 empty.
const FEWEST_TILED_QUERIES: usize = 16;

impl Schedule {
    /// `slots` are the query, key, value and result.
    pub(super) fn attention(
        &mut self,
        dims: &AttentionDims,
        slots: [Slot; 4],
        fuses: bool,
    ) -> Result<()> {
        let AttentionDims { heads, kv_heads, q_len, kv_len, dim, causal, scale, .. } = *dims;
        if !fuses || dim > WIDEST_HEAD {
            return self.attention_in_three_passes(dims, slots);
        }
        let mut arguments = slots.map(At).to_vec();
        for number in [heads, heads / kv_heads, q_len, kv_len, dim, causal.into()] {
            arguments.push(int(number)?);
        }
        arguments.push(float(scale));
        let element = type_name(self.dtype);
        if q_len >= FEWEST_TILED_QUERIES
            && self.uses_matrix_units
            && dim <= 128
            && dim.is_multiple_of(8)
        {
            let grid = Grid { blocks: heads * q_len.div_ceil(64), block: [128, 1] };
            self.push(
                format!("attention_mma<{element},{}>", dim.next_multiple_of(64)),
                grid,
                arguments,
            );
            return Ok(());
        }
        if q_len >= FEWEST_TILED_QUERIES {
            let chunks = dim.div_ceil(64).min(2);
            let blocks = heads * q_len.div_ceil(64) * dim.div_ceil(64 * chunks);
            let grid = Grid { blocks, block: [256, 1] };
            self.push(format!("attention_tiles<{element},{chunks}>"), grid, arguments);
            return Ok(());
        }

        // The keys are split until there are several blocks for each multiprocessor.
        let queries = heads * q_len;
        let span = kv_len.div_ceil((4 * self.multiprocessors).div_ceil(queries).min(128)).max(64);
        let splits = kv_len.div_ceil(span);
        let parts = (splits > 1).then(|| self.scratch(4 * queries * splits * (dim + 2)));
        arguments.extend([optional(parts), size(span), size(dim.div_ceil(8).next_power_of_two())]);
        let grid = Grid { blocks: queries * splits, block: [128, 1] };
        self.push(
            format!("attention_stream<{element},{}>", pack(self.dtype, dim)),
            grid,
            arguments,
        );
        if let Some(parts) = parts {
            let grid = Grid { blocks: queries, block: [dim, 1] };
            let arguments = [At(parts), At(slots[3]), size(splits), size(dim)];
            self.push(format!("attention_merge<{element}>"), grid, arguments);
        }
        Ok(())
    }

    /// The scores stay in f32, since a narrow type cannot hold a large logit closely enough.
    fn attention_in_three_passes(&mut self, dims: &AttentionDims, slots: [Slot; 4]) -> Result<()> {
        let AttentionDims { heads, kv_heads, q_len, kv_len, dim, causal, scale, .. } = *dims;
        let ([query, key, value, out], rows) = (slots, heads * q_len);
        let bytes = |dtype: DType| {
            rows.checked_mul(kv_len * dtype.size()).ok_or_else(|| {
                Error::unsupported("the scores do not fit in memory").with_help("use smaller sizes")
            })
        };
        let (scores, weights) =
            (self.scratch(bytes(DType::F32)?), self.scratch(bytes(self.dtype)?));
        // The queries of the heads that share keys lie together, and make one matrix.
        let sides = |n, k| [kv_heads, rows / kv_heads, n, k];
        self.matmul(
            Product::plain(sides(kv_len, dim), [false, true], [query, key, scores]),
            DType::F32,
        )?;
        let causal_rows = if causal { q_len } else { 0 };
        let logits =
            Logits { slot: scores, dtype: DType::F32, rows, cols: kv_len, scale, causal_rows };
        self.softmax(logits, weights)?;
        self.matmul(
            Product::plain(sides(dim, kv_len), [false; 2], [weights, value, out]),
            self.dtype,
        )
    }
}
