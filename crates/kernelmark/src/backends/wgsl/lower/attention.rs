//! Attention: tiled for many queries, split over the keys for few, or as its three parts.

use kernelmark_core::graph::AttentionDims;

use super::matmul::{Epilogue, Product};
use super::{Lowering, Style};
use crate::backends::wgsl::shader::{Place, Shader, wgsl};

/// Two tiles of 16 lines and the weights of 64 queries, each line 17 vectors.
const PREFILL_BYTES: usize = (2 * 16 + 64) * 17 * 16;
/// Wider results would not stay in registers.
const PREFILL_MOST_DIM: usize = 256;
/// Fewer would leave most of a tile of 64 idle.
const PREFILL_FEWEST_QUERIES: usize = 16;
const DECODE_THREADS: usize = 128;
/// Enough workgroups to keep a large device's memory busy.
const DECODE_GROUPS: usize = 512;

impl Lowering<'_> {
    pub(super) fn attention(&mut self, dims: &AttentionDims, inputs: [Place; 3], out: Place) {
        let suits_tiles = dims.q_len >= PREFILL_FEWEST_QUERIES
            && dims.dim <= PREFILL_MOST_DIM
            && self.target.workgroup_bytes >= PREFILL_BYTES;
        if self.target.style != Style::Tuned || dims.dim > 4 * DECODE_THREADS {
            self.attention_in_three_passes(dims, inputs, out);
        } else if suits_tiles {
            let groups = dims.heads * dims.q_len.div_ceil(64);
            let shader = Shader::new("prefill", wgsl!("attention_prefill"), groups, 256)
                .with(wgsl!("tile"))
                .sizes([("BLOCKS", 16), ("HEADS", dims.heads)]);
            self.shaders.push(with_inputs(shader, dims, inputs).writes("out", out, dims.dim));
        } else {
            self.decode(dims, inputs, out);
        }
    }

    fn decode(&mut self, dims: &AttentionDims, inputs: [Place; 3], out: Place) {
        let (rows, dim) = (dims.heads * dims.q_len, dims.dim);
        let wanted_parts = (DECODE_GROUPS / rows).max(1);
        let part_len = dims.kv_len.div_ceil(wanted_parts).next_multiple_of(DECODE_THREADS);
        let parts = dims.kv_len.div_ceil(part_len);
        let (partial, statistics) = (parts > 1)
            .then(|| (self.scratch(parts * out.len), self.scratch(4 * parts * rows)))
            .unzip();
        let lanes = dim.div_ceil(4).next_power_of_two();
        let shader = Shader::new("decode", wgsl!("attention_decode"), rows * parts, DECODE_THREADS)
            .reducing("f32", self.target.uses_subgroups)
            .sizes([("ROWS", rows), ("PART_LEN", part_len), ("LANES", lanes)])
            .writes("statistics", statistics, 4)
            .writes("out", partial.unwrap_or(out), dim);
        self.shaders.push(with_inputs(shader, dims, inputs));
        if parts > 1 {
            let merge = Shader::for_each("merge", wgsl!("attention_merge"), rows * dim.div_ceil(4))
                .sizes([("ROWS", rows), ("DIM", dim), ("PARTS", parts)])
                .reads("parts", partial, dim)
                .reads("statistics", statistics, 4)
                .writes("out", out, dim);
            self.shaders.push(merge);
        }
    }

    fn attention_in_three_passes(
        &mut self,
        dims: &AttentionDims,
        [query, key, value]: [Place; 3],
        out: Place,
    ) {
        let AttentionDims { heads, kv_heads, q_len, kv_len, dim, .. } = *dims;
        let [scores, weights] =
            [(); 2].map(|()| self.scratch((heads * q_len).saturating_mul(kv_len)));
        // The heads that share keys are neighbours, so their queries are the rows of one product.
        let (batch, m) = (kv_heads, heads / kv_heads * q_len);
        let scoring =
            Product { batch, m, n: kv_len, k: dim, transpose_a: false, transpose_b: true };
        self.matmul(scoring, query, key, Epilogue::default(), scores);
        self.softmax(kv_len, dims.scale, if dims.causal { q_len } else { 1 }, scores, weights);
        let mixing = Product { n: dim, k: kv_len, transpose_b: false, ..scoring };
        self.matmul(mixing, weights, value, Epilogue::default(), out);
    }
}

fn with_inputs(shader: Shader, dims: &AttentionDims, [query, key, value]: [Place; 3]) -> Shader {
    let AttentionDims { heads, kv_heads, q_len, kv_len, dim, .. } = *dims;
    shader
        .with(wgsl!("attention"))
        .sizes([
            ("HEADS_PER_KV", heads / kv_heads),
            ("Q_LEN", q_len),
            ("KV_LEN", kv_len),
            ("DIM", dim),
        ])
        .flag("CAUSAL", dims.causal)
        .number("SCALE", dims.scale)
        .reads("query", query, dim)
        .reads("key", key, dim)
        .reads("value", value, dim)
}
