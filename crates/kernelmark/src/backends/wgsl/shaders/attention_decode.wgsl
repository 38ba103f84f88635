// One query against one part of the keys for each workgroup, THREADS keys at a time, with an online
// softmax. With several parts, attention_merge.wgsl weighs them by the `statistics` left here.

const VECTORS = (DIM + 3u) / 4u;
// Eight threads read each key, which makes 128 contiguous bytes of f32.
const READERS = 8u;
const SLICES = THREADS / LANES;

var<workgroup> own_query: array<vec4f, VECTORS>;
var<workgroup> dots: array<f32, THREADS * (READERS + 1u)>;
var<workgroup> weights: array<f32, THREADS>;
var<workgroup> slices: array<vec4f, THREADS>;

fn run(group: u32, thread: u32) {
    // Neighbouring workgroups take the heads that share keys, which they then find in L2.
    let row = group % ROWS;
    let part = group / ROWS;
    let start = kv_start(row / Q_LEN);
    let end = min(visible_keys(row % Q_LEN), (part + 1u) * PART_LEN);
    let col = thread % LANES * 4u;
    if thread < VECTORS {
        own_query[thread] = query_load(row * DIM, 4u * thread, DIM);
    }
    workgroupBarrier();

    var top = LOWEST;
    var total = 0.0;
    var mixed = vec4f();
    for (var first = part * PART_LEN; first < end; first += THREADS) {
        let count = min(THREADS, end - first);
        for (var key = thread / READERS; key < count; key += THREADS / READERS) {
            var sums = vec4f();
            for (var at = thread % READERS; at < VECTORS; at += READERS) {
                sums = fma(own_query[at], key_load(start + (first + key) * DIM, 4u * at, DIM), sums);
            }
            dots[key * (READERS + 1u) + thread % READERS] = sum_of(sums);
        }
        workgroupBarrier();

        var score = LOWEST;
        if thread < count {
            var sum = 0.0;
            for (var reader = 0u; reader < READERS; reader++) {
                sum += dots[thread * (READERS + 1u) + reader];
            }
            score = SCALE * sum;
        }
        let new_top = max(top, max_all(score, thread));
        let fade = exp(top - new_top);
        let weight = select(0.0, exp(score - new_top), thread < count);
        top = new_top;
        total = total * fade + weight;
        weights[thread] = weight;
        workgroupBarrier();

        mixed *= fade;
        for (var key = thread / LANES; key < count; key += SLICES) {
            mixed = fma(vec4f(weights[key]), value_load(start + (first + key) * DIM, col, DIM), mixed);
        }
    }

    total = sum_all(total, thread);
    slices[thread] = mixed;
    workgroupBarrier();
    if thread < LANES {
        for (var slice = 1u; slice < SLICES; slice++) {
            mixed += slices[slice * LANES + thread];
        }
        if !HAS_STATISTICS {
            mixed /= total;
        }
        out_store(group * DIM, col, DIM, mixed);
    }
    if HAS_STATISTICS && thread == 0u {
        statistics_store(4u * group, 0u, 4u, vec4f(top, total, 0.0, 0.0));
    }
}
