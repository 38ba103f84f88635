// Finds its size with arrayLength, has a padded uniform, and overrides its workgroup's size.
// Try on: saxpy:n=1000

// [kernelmark]
// pattern = "saxpy"
// entry = "main"
// args = ["x", "out", ["f32:alpha"]]
// grid = ["ceil_div(n, SIZE)"]
// tune.SIZE = [128, 32]

struct Params { alpha: f32, _padding: vec3f }

override SIZE: u32 = 1;

@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(SIZE)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&y)) {
        y[id.x] += params.alpha * x[id.x];
    }
}
