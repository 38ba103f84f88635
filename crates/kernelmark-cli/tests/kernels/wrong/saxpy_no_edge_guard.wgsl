// Lets its last workgroup run past the end.
// Try on: saxpy:n=1000

// [kernelmark]
// pattern = "saxpy"
// entry = "main"
// args = ["x", "out", "f32:alpha"]
// grid = ["ceil_div(n, 64)"]

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> alpha: f32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    y[id.x] += alpha * x[id.x];
}
