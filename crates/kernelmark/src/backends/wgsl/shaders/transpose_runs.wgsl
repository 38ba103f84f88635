// A transpose that keeps runs of INNER elements together, so both sides are already contiguous.

const VECTORS = (INNER + 3u) / 4u;

fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let line = index / VECTORS;
    if line >= LINES {
        return;
    }
    let first = line % FIRST;
    let middle = line / FIRST % MIDDLE;
    let second = line / (FIRST * MIDDLE) % SECOND;
    let outer = line / (FIRST * MIDDLE * SECOND);
    let source = ((outer * FIRST + first) * MIDDLE + middle) * SECOND + second;
    let col = index % VECTORS * 4u;
    out_store(line * INNER, col, INNER, x_load(source * INNER, col, INNER));
}
