// Rotary embedding, with one invocation for each PAIRS pairs.

// [kernelmark]
// pattern = "rope"
// reference = "plain.c"
// entry = "main"
// args = ["x", "position", "cosines", "sines", "out", ["tokens * heads", "heads", "dim / 2"]]
// grid = ["ceil_div(tokens * heads * dim / 2, BLOCK * PAIRS)"]
// tune.BLOCK = [64, 32, 256]
// tune.PAIRS = [1, 4]
// require = "dim % (2 * PAIRS) == 0"

struct Sizes { rows: u32, heads: u32, half: u32 }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> position: array<u32>;
@group(0) @binding(2) var<storage, read> cosines: array<f32>;
@group(0) @binding(3) var<storage, read> sines: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
@group(0) @binding(5) var<uniform> sizes: Sizes;

@compute @workgroup_size(BLOCK)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x * PAIRS / sizes.half;
    if (row >= sizes.rows) {
        return;
    }
    let start = id.x * PAIRS % sizes.half;
    let angles = position[row / sizes.heads] * sizes.half;
    for (var i = start; i < start + PAIRS; i++) {
        let at = 2 * row * sizes.half + i;
        let first = x[at];
        let second = x[at + sizes.half];
        out[at] = first * cosines[angles + i] - second * sines[angles + i];
        out[at + sizes.half] = second * cosines[angles + i] + first * sines[angles + i];
    }
}
