// 64 queries for each workgroup of 16×16 threads, against 64 keys at a time, with an online softmax.
// Both products are tiled as in gemm.wgsl, and the scores never reach memory.

const DOWN = (Q_LEN + 63u) / 64u;
const CHUNKS = (DIM + 63u) / 64u;

// Each query's weights on the present keys, four to a vector.
var<workgroup> weights: array<vec4f, 64u * PITCH>;

fn masked(scores: vec4f, key: u32, query: u32) -> vec4f {
    return select(vec4f(LOWEST), SCALE * scores, inside(key, visible_keys(query)));
}

fn weights_of(scores: vec4f, top: f32, key: u32, query: u32) -> vec4f {
    return select(vec4f(), exp(scores - top), inside(key, visible_keys(query)));
}

fn scale_rows(rows: mat4x4f, factors: vec4f) -> mat4x4f {
    return mat4x4f(rows[0] * factors.x, rows[1] * factors.y, rows[2] * factors.z, rows[3] * factors.w);
}

// The maxima or sums over the 16 threads that share four queries. `left` is free between products.
fn across_threads(own: vec4f, thread: u32, is_max: bool) -> vec4f {
    let first = thread / 16u * PITCH;
    left[first + thread % 16u] = own;
    workgroupBarrier();
    var result = left[first];
    for (var other = 1u; other < 16u; other++) {
        result = select(result + left[first + other], max(result, left[first + other]), is_max);
    }
    workgroupBarrier();
    return result;
}

fn scores_of(head: u32, first_query: u32, first_key: u32, thread: u32) -> mat4x4f {
    let query = first_query + thread / 4u;
    let key = first_key + thread / 4u;
    var scores = mat4x4f();
    for (var first = 0u; first < DIM; first += 16u) {
        let col = first + thread % 4u * 4u;
        let at = staged_at(thread, true);
        left[at] = query_load((head * Q_LEN + query) * DIM, col, select(0u, DIM, query < Q_LEN));
        right[at] = key_load(kv_start(head) + key * DIM, col, select(0u, DIM, key < KV_LEN));
        workgroupBarrier();
        for (var quad = 0u; quad < 4u; quad++) {
            let queries = left_block(quad, thread / 16u, true);
            scores = add_product(scores, queries, right_block(quad, thread % 16u, true));
        }
        workgroupBarrier();
    }
    return scores;
}

// `mixed` plus the weights times 64 columns of the values.
fn add_values(mixed: mat4x4f, head: u32, first_key: u32, col: u32, thread: u32) -> mat4x4f {
    var sums = mixed;
    for (var first = 0u; first < 64u; first += 16u) {
        let key = first_key + first + thread / 16u;
        let len = select(0u, DIM, key < KV_LEN);
        right[staged_at(thread, false)] = value_load(kv_start(head) + key * DIM, col, len);
        workgroupBarrier();
        for (var quad = 0u; quad < 4u; quad++) {
            let at = thread / 16u * 4u * PITCH + first / 4u + quad;
            let own = mat4x4f(weights[at], weights[at + PITCH], weights[at + 2u * PITCH], weights[at + 3u * PITCH]);
            sums = add_product(sums, own, right_block(quad, thread % 16u, false));
        }
        workgroupBarrier();
    }
    return sums;
}

fn store_row(head: u32, query: u32, col: u32, values: vec4f) {
    out_store((head * Q_LEN + query) * DIM, col, select(0u, DIM, query < Q_LEN), values);
}

fn run(group: u32, thread: u32) {
    let head = group % HEADS;
    // Under a causal mask the last queries have the most to do, so they start first.
    let first_query = (DOWN - 1u - group / HEADS) * 64u;
    let query = first_query + thread / 16u * 4u;
    let across = thread % 16u * 4u;

    var tops = vec4f(LOWEST);
    var totals = vec4f();
    var mixed: array<mat4x4f, CHUNKS>;
    for (var first_key = 0u; first_key < visible_keys(first_query + 63u); first_key += 64u) {
        let raw = scores_of(head, first_query, first_key, thread);
        let key = first_key + across;
        let scores = mat4x4f(
            masked(raw[0], key, query),
            masked(raw[1], key, query + 1u),
            masked(raw[2], key, query + 2u),
            masked(raw[3], key, query + 3u),
        );
        let own_tops = vec4f(max_of(scores[0]), max_of(scores[1]), max_of(scores[2]), max_of(scores[3]));
        let new_tops = max(tops, across_threads(own_tops, thread, true));
        let fades = exp(tops - new_tops);
        tops = new_tops;
        let own = mat4x4f(
            weights_of(scores[0], tops.x, key, query),
            weights_of(scores[1], tops.y, key, query + 1u),
            weights_of(scores[2], tops.z, key, query + 2u),
            weights_of(scores[3], tops.w, key, query + 3u),
        );
        totals = totals * fades + vec4f(sum_of(own[0]), sum_of(own[1]), sum_of(own[2]), sum_of(own[3]));
        let at = thread / 16u * 4u * PITCH + thread % 16u;
        weights[at] = own[0];
        weights[at + PITCH] = own[1];
        weights[at + 2u * PITCH] = own[2];
        weights[at + 3u * PITCH] = own[3];
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            let faded = scale_rows(mixed[chunk], fades);
            mixed[chunk] = add_values(faded, head, first_key, 64u * chunk + across, thread);
        }
    }

    let shares = 1.0 / across_threads(totals, thread, false);
    for (var chunk = 0u; chunk < CHUNKS; chunk++) {
        let rows = scale_rows(mixed[chunk], shares);
        let col = 64u * chunk + across;
        store_row(head, query, col, rows[0]);
        store_row(head, query + 1u, col, rows[1]);
        store_row(head, query + 2u, col, rows[2]);
        store_row(head, query + 3u, col, rows[3]);
    }
}
