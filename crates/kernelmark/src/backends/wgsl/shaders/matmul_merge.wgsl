// Adds up the parts of a product that was split along k, in a fixed order.

const VECTORS = (N + 3u) / 4u;

fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let row = index / VECTORS;
    let col = index % VECTORS * 4u;
    if row < ROWS {
        var total = vec4f();
        for (var part = 0u; part < PARTS; part++) {
            total += parts_load((part * ROWS + row) * N, col, N);
        }
        emit(0u, row, col, total);
    }
}
