// Up to four rows times a k×n matrix, which is read once. A workgroup takes 128 columns: 32 threads
// span them, and the rest of the threads divide the terms.

const ACROSS = (N + 127u) / 128u;
const SLICES = THREADS / 32u;

var<workgroup> slices: array<vec4f, THREADS>;

fn run(group: u32, thread: u32) {
    let col = group % ACROSS * 128u + thread % 32u * 4u;
    let part = FIRST_PART + group / ACROSS % PARTS;
    let batch = group / (ACROSS * PARTS);
    let k_end = min(K, (part + 1u) * DEPTH);

    var sums: array<vec4f, M>;
    for (var k = part * DEPTH + thread / 32u; k < k_end; k += 4u * SLICES) {
        // Four loads are in flight before the first is needed.
        var weights: array<vec4f, 4>;
        for (var ahead = 0u; ahead < 4u; ahead++) {
            let term = k + ahead * SLICES;
            let start = (batch * K + term - FIRST_PART * DEPTH) * N;
            weights[ahead] = b_load(start, col, select(0u, N, term < k_end));
        }
        for (var ahead = 0u; ahead < 4u; ahead++) {
            // Past the end the weights are zero.
            let term = min(k + ahead * SLICES, k_end - 1u);
            for (var row = 0u; row < M; row++) {
                sums[row] = fma(vec4f(a_at((batch * M + row) * K + term)), weights[ahead], sums[row]);
            }
        }
    }

    for (var row = 0u; row < M; row++) {
        slices[thread] = sums[row];
        workgroupBarrier();
        if thread < 32u {
            var total = vec4f();
            for (var slice = 0u; slice < SLICES; slice++) {
                total += slices[slice * 32u + thread];
            }
            emit(part, batch * M + row, col, total);
        }
        workgroupBarrier();
    }
}
