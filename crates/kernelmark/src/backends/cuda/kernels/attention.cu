// softmax(scale · query·keyᵀ)·value with an online softmax: a running maximum and total are kept
// for each query, what has been summed is rescaled when the maximum rises, and no score reaches
// global memory. `group` consecutive heads share their keys and values.

#define ATTENTION_PARAMETERS                                                                    \
    const T *__restrict__ query, const T *__restrict__ key, const T *__restrict__ value,        \
        T *__restrict__ out, int heads, int group, int q_len, int kv_len, int dim, int causal,  \
        float scale

INLINE int visible_keys(int query, int q_len, int kv_len, int causal) {
    return causal && query < q_len ? kv_len - (q_len - 1 - query) : kv_len;
}

// exp(score - top), where a score of -∞ weighs nothing even if the top is -∞ too.
INLINE float weight_of(float score, float top) {
    return score == minus_infinity() ? 0.0f : __expf(score - top);
}

// An AMD compute unit has shared memory for only one block, so leaving registers for two would
// just make it spill.
#ifdef __HIP__
#define RESIDENT_TILES 1
#else
#define RESIDENT_TILES 2
#endif

// For many queries. A block takes 64 of them through the keys 64 at a time, as two tile products.
// It computes 64 × CHUNKS columns of their results; more would not fit in registers.
template <class T, int CHUNKS>
__global__ void __launch_bounds__(256, RESIDENT_TILES) attention_tiles(ATTENTION_PARAMETERS) {
    __shared__ Slab<64> slabs[4], weights[4];
    // Under a causal mask the last queries have the most keys, so they start first.
    unsigned across = (dim + 64 * CHUNKS - 1) / (64 * CHUNKS);
    usize head = blockIdx.x / across % heads;
    int top = ((q_len + 63) / 64 - 1 - blockIdx.x / across / heads) * 64;
    int left = blockIdx.x % across * 64 * CHUNKS;
    query += head * q_len * dim, out += head * q_len * dim;
    key += head / group * kv_len * dim, value += head / group * kv_len * dim;
    // The 16 threads that share four queries are neighbours in a warp.
    int row = threadIdx.x / 16 * 4, col = threadIdx.x % 16 * 4;

    float sums[CHUNKS][4][4] = {}, totals[4] = {}, tops[4];
#pragma unroll
    for (int i = 0; i < 4; i++) tops[i] = minus_infinity();
    int end = visible_keys(top + 63, q_len, kv_len, causal);
    for (int first = 0; first < end; first += 64) {
        float scores[4][4] = {};
        Loader<T, 64, true> queries(query, dim, top, q_len), keys(key, dim, first, kv_len);
        multiply_tiles<64>(scores, slabs, queries, keys, dim, row, col);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int visible = visible_keys(top + row + i, q_len, kv_len, causal) - first - col;
            float highest = tops[i];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                scores[i][j] = j < visible ? scale * scores[i][j] : minus_infinity();
                highest = fmaxf(highest, scores[i][j]);
            }
            highest = reduce_lanes(highest, 16, Max());
            float shrink = weight_of(tops[i], highest);
            tops[i] = highest, totals[i] *= shrink;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                totals[i] += scores[i][j] = weight_of(scores[i][j], highest);
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; chunk++) sums[chunk][i][j] *= shrink;
            }
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
            float of_key[4] = {scores[0][j], scores[1][j], scores[2][j], scores[3][j]};
            store(&weights[col / 16].at[col % 16 + j][row], of_key);
        }
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            Loader<T, 64, false> values(value + (usize)first * dim, dim, left + chunk * 64, dim);
#pragma unroll
            for (int slab = 0; slab < 4; slab++) {
                values.fetch(kv_len - first - 16 * slab);
                values.deposit(slabs[slab]);
            }
            __syncthreads();
#pragma unroll 1
            for (int slab = 0; slab < 4; slab++)
                accumulate<64>(sums[chunk], weights[slab], slabs[slab], row, col);
            __syncthreads();
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float share = 1.0f / reduce_lanes(totals[i], 16, Sum());
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
#pragma unroll
            for (int j = 0; j < 4; j++) sums[chunk][i][j] *= share;
            int at = left + chunk * 64 + col;
            if (top + row + i < q_len)
                store_some(out + (usize)(top + row + i) * dim + at, sums[chunk][i], dim - at,
                           dim % 4 == 0);
        }
    }
}

// Merges element `d` of `count` parts of one query's answer. A part is `dim` sums, the highest
// score that they are relative to, and the total weight; the result is the same for one element.
struct Merged {
    float sum, top, total;
};
INLINE Merged merge(const float* parts, int count, int dim, int d) {
    Merged all = {0.0f, minus_infinity(), 0.0f};
    for (int part = 0; part < count; part++) all.top = fmaxf(all.top, parts[part * (dim + 2) + dim]);
    for (int part = 0; part < count; part++, parts += dim + 2) {
        float weight = weight_of(parts[dim], all.top);
        all.sum = fmaf(weight, parts[d], all.sum);
        all.total = fmaf(weight, parts[dim + 1], all.total);
    }
    return all;
}

// For a few queries, where reading the keys and values is the whole cost. A block of 128 threads
// takes one query through `span` keys. Each team of `lanes` threads takes keys of its own, with
// eight elements to a thread. Unless `parts` is null, the block leaves a part for
// attention_merge. N divides `dim`.
template <class T, int N>
__global__ void __launch_bounds__(128, 3)
attention_stream(ATTENTION_PARAMETERS, float* __restrict__ parts, int span, int lanes) {
    constexpr int PACKS = 8 / N, KEYS = N == 1 ? 2 : 4;
    __shared__ float of_teams[128 * (8 + 2)];
    // Queries vary fastest, so that those of a group find their keys in L2.
    unsigned queries = heads * q_len, number = blockIdx.x % queries, split = blockIdx.x / queries;
    usize kv_start = (usize)(number / q_len / group) * kv_len * dim;
    int teams = 128 / lanes, team = threadIdx.x / lanes, lane = threadIdx.x % lanes;
    int end = least((split + 1) * span, visible_keys(number % q_len, q_len, kv_len, causal));

    // With no branch between them, all the loads are issued before the first is waited for. So a
    // thread that is past an end reads something in bounds instead, and gives it no weight.
    auto place = [=](int pack) { return (pack * lanes + lane) * N; };
    auto read = [=](float (&values)[PACKS][N], const T* from) {
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) load(values[pack], from + least(place(pack), dim - N));
    };
    float asked[PACKS][N], sums[PACKS][N] = {}, top = minus_infinity(), total = 0.0f;
    read(asked, query + (usize)number * dim);
    for (int first = split * span; first < end; first += KEYS * teams) {
        // Several keys at once keep enough loads in flight to cover the latency of memory.
        float keys[KEYS][PACKS][N], values[KEYS][PACKS][N], scores[KEYS], highest = top;
#pragma unroll
        for (int j = 0; j < KEYS; j++) {
            usize start = kv_start + (usize)least(first + j * teams + team, end - 1) * dim;
            read(keys[j], key + start), read(values[j], value + start);
        }
#pragma unroll
        for (int j = 0; j < KEYS; j++) {
            float dot = 0.0f;
            // A query of zero would not do past the end, since zero times a key of -∞ is NaN.
#pragma unroll
            for (int i = 0; i < 8; i++)
                if (place(i / N) < dim) dot = fmaf(asked[i / N][i % N], keys[j][i / N][i % N], dot);
            dot = reduce_lanes(dot, lanes, Sum());
            scores[j] = first + j * teams + team < end ? scale * dot : minus_infinity();
            highest = fmaxf(highest, scores[j]);
        }
        float shrink = weight_of(top, highest);
        top = highest, total *= shrink;
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i / N][i % N] *= shrink;
#pragma unroll
        for (int j = 0; j < KEYS; j++) {
            float weight = weight_of(scores[j], top);
            total += weight;
#pragma unroll
            for (int i = 0; i < 8; i++)
                sums[i / N][i % N] = fmaf(weight, values[j][i / N][i % N], sums[i / N][i % N]);
        }
    }

    float* own = of_teams + team * (dim + 2);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        int at = place(i / N) + i % N;
        if (at < dim) own[at] = sums[i / N][i % N];
    }
    if (lane == 0) own[dim] = top, own[dim + 1] = total;
    __syncthreads();
    for (int d = threadIdx.x; d < dim; d += 128) {
        Merged all = merge(of_teams, teams, dim, d);
        if (parts) {
            float* part = parts + ((usize)number * (gridDim.x / queries) + split) * (dim + 2);
            part[d] = all.sum;
            if (d == 0) part[dim] = all.top, part[dim + 1] = all.total;
        } else {
            out[(usize)number * dim + d] = narrow<T>(all.sum / all.total);
        }
    }
}

// A block for each query, and a thread for each of its elements.
template <class T>
__global__ void attention_merge(const float* __restrict__ parts, T* __restrict__ out, int splits,
                                int dim) {
    Merged all = merge(parts + (usize)blockIdx.x * splits * (dim + 2), splits, dim, threadIdx.x);
    out[(usize)blockIdx.x * dim + threadIdx.x] = narrow<T>(all.sum / all.total);
}
