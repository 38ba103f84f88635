// Up to four rows times a matrix stored as n×k, which is read once. A workgroup takes four columns,
// and its threads divide the terms.

const ACROSS = (N + 3u) / 4u;

fn column(batch: u32, col: u32, k: u32, k_end: u32) -> vec4f {
    return b_load((batch * N + col) * K, k, select(0u, k_end, col < N));
}

fn run(group: u32, thread: u32) {
    let col = group % ACROSS * 4u;
    let part = group / ACROSS % PARTS;
    let batch = group / (ACROSS * PARTS);
    let k_end = min(K, (part + 1u) * DEPTH);

    var sums: array<vec4f, M>;
    for (var k = part * DEPTH + 4u * thread; k < k_end; k += 4u * THREADS) {
        let columns = mat4x4f(
            column(batch, col, k, k_end),
            column(batch, col + 1u, k, k_end),
            column(batch, col + 2u, k, k_end),
            column(batch, col + 3u, k, k_end),
        );
        for (var row = 0u; row < M; row++) {
            sums[row] += a_load((batch * M + row) * K, k, k_end) * columns;
        }
    }

    for (var row = 0u; row < M; row++) {
        let total = sum_all(sums[row], thread);
        if thread == 0u {
            emit(part, batch * M + row, col, total);
        }
    }
}
