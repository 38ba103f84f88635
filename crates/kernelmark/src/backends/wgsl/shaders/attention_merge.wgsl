// Joins the parts of a split decode. A part that saw no key has the LOWEST top, and sums of zero.

const VECTORS = (DIM + 3u) / 4u;

fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let row = index / VECTORS;
    let col = index % VECTORS * 4u;
    if row >= ROWS {
        return;
    }
    var top = LOWEST;
    for (var part = 0u; part < PARTS; part++) {
        top = max(top, statistics_load(4u * (part * ROWS + row), 0u, 4u).x);
    }
    var total = 0.0;
    var mixed = vec4f();
    for (var part = 0u; part < PARTS; part++) {
        let own = statistics_load(4u * (part * ROWS + row), 0u, 4u);
        let weight = exp(own.x - top);
        total += weight * own.y;
        mixed += weight * parts_load((part * ROWS + row) * DIM, col, DIM);
    }
    out_store(row * DIM, col, DIM, mixed / total);
}
