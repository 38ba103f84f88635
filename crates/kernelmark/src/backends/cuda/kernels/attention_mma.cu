// attention_tiles on the matrix units, for heads of up to DIM elements that hold whole chunks of 8.
#ifndef __HIP__

template <class T> INLINE unsigned pair_of(float low, float high) {
    return narrow<T>(low).bits | (unsigned)narrow<T>(high).bits << 16;
}

// Each of a block's four warps takes 16 queries through the keys, 64 at a time. The scores never leave
// their registers, since two halves of a product lie there just as a fragment does.
template <class T, int DIM>
__global__ void __launch_bounds__(128, 2) attention_mma(ATTENTION_PARAMETERS) {
    constexpr int SQUARES = DIM / 16;
    __shared__ Tile<T, 64, DIM, true> queries, keys;
    __shared__ Tile<T, DIM, 64, false> values;
    // Under a causal mask the last queries have the most keys, so they start first.
    usize head = blockIdx.x % heads;
    int top = ((q_len + 63) / 64 - 1 - blockIdx.x / heads) * 64, lane = threadIdx.x % WARP;
    query += head * q_len * dim, out += head * q_len * dim;
    key += head / group * kv_len * dim, value += head / group * kv_len * dim;
    // A lane has parts of this query's row, and of the row 8 below it. Four lanes share the two.
    int warp_top = threadIdx.x / WARP * 16, row = top + warp_top + lane / 4;

    queries.fetch(query + (usize)top * dim, dim, q_len - top, dim);
    keys.fetch(key, dim, kv_len, dim);
    commit_copies();
    float sums[SQUARES][2][4] = {}, totals[2] = {}, tops[2] = {minus_infinity(), minus_infinity()};
    int end = visible_keys(top + 63, q_len, kv_len, causal);
#pragma unroll 1
    for (int first = 0; first < end; first += 64) {
        // The values come while the keys are multiplied, and the next keys while the values are.
        wait_for_copies<0>();
        __syncthreads();
        values.fetch(value + (usize)first * dim, dim, dim, kv_len - first);
        commit_copies();
        float scores[4][2][4] = {};
#pragma unroll
        for (int term = 0; term < DIM; term += 16) {
            Fragment asked = queries.fragment(warp_top, term);
#pragma unroll
            for (int j = 0; j < 4; j++) multiply_fragments<T>(scores[j], asked, keys.fragment(16 * j, term));
        }
#pragma unroll
        for (int low = 0; low < 2; low++) {
            int visible = visible_keys(row + 8 * low, q_len, kv_len, causal) - first - lane % 4 * 2;
            auto score = [&](int i) -> float& { return scores[i / 4][i / 2 % 2][2 * low + i % 2]; };
            float highest = tops[low];
#pragma unroll
            for (int i = 0; i < 16; i++) {
                score(i) = i / 2 * 8 + i % 2 < visible ? scale * score(i) : minus_infinity();
                highest = fmaxf(highest, score(i));
            }
            highest = reduce_lanes(highest, 4, Max());
            float shrink = weight_of(tops[low], highest);
            tops[low] = highest, totals[low] *= shrink;
#pragma unroll
            for (int i = 0; i < 16; i++) totals[low] += score(i) = weight_of(score(i), highest);
#pragma unroll
            for (int i = 0; i < 4 * SQUARES; i++) sums[i / 4][i / 2 % 2][2 * low + i % 2] *= shrink;
        }

        wait_for_copies<0>();
        __syncthreads();
        if (first + 64 < end) keys.fetch(key + (usize)(first + 64) * dim, dim, kv_len - first - 64, dim);
        commit_copies();
#pragma unroll
        for (int j = 0; j < 4; j++) {
            Fragment weights;
#pragma unroll
            for (int r = 0; r < 4; r++)
                weights.elements[r] = pair_of<T>(scores[j][r / 2][r % 2 * 2], scores[j][r / 2][r % 2 * 2 + 1]);
#pragma unroll
            for (int i = 0; i < SQUARES; i++) multiply_fragments<T>(sums[i], weights, values.fragment(16 * i, 16 * j));
        }
    }
#pragma unroll
    for (int low = 0; low < 2; low++) {
        float share = 1.0f / reduce_lanes(totals[low], 4, Sum());
#pragma unroll
        for (int eighth = 0; eighth < 2 * SQUARES; eighth++) {
            float(&four)[4] = sums[eighth / 2][eighth % 2];
            float two[2] = {share * four[2 * low], share * four[2 * low + 1]};
            if (row + 8 * low < q_len && 8 * eighth < dim)
                store(out + (usize)(row + 8 * low) * dim + 8 * eighth + lane % 4 * 2, two);
        }
    }
}
#endif
