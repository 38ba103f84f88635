// The baseline: one thread for each element of the product, straight from memory.

fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let batch = index / (M * N);
    if batch >= BATCH {
        return;
    }
    let row = index / N % M;
    let col = index % N;
    var sum = 0.0;
    for (var k = 0u; k < K; k++) {
        let a = a_at(batch * M * K + select(row * K + k, k * M + row, TRANSPOSE_A));
        sum += a * b_at(batch * K * N + select(k * N + col, col * K + k, TRANSPOSE_B));
    }
    out_put(index, sum);
}
