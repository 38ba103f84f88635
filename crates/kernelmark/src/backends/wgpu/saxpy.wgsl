// out += alpha·x, for `overhead`. It is a whole module, since alpha comes with the launch.

var<immediate> alpha: f32;
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage, read> x: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var turn = 0u; turn < 4u; turn++) {
        let index = (group.x * 4u + turn) * 256u + thread;
        if index < arrayLength(&out) {
            out[index] += alpha * x[index];
        }
    }
}
