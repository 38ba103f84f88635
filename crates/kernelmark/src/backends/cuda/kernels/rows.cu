// Softmax and the norms. The blockDim.x threads of a row are one warp, with several rows to a
// block, or else the whole block. N divides the row's length.

// A thread's share of a row. Its first 16 elements stay in registers, so a row of up to 16,384
// is read once. The rest are read again on each pass.
template <int N, class Read> struct Row {
    static constexpr int KEPT = 16 / N;
    float kept[KEPT][N];
    int cols;
    Read read;

    INLINE static int col(int pack) { return (pack * blockDim.x + threadIdx.x) * N; }

    INLINE Row(int cols, Read read) : cols(cols), read(read) {
        // With no branch between them, all the loads are issued before the first is waited for.
#pragma unroll
        for (int pack = 0; pack < KEPT; pack++) read(least(col(pack), cols - N), kept[pack]);
    }

    template <class Visit> INLINE void each(Visit visit) const {
#pragma unroll
        for (int pack = 0; pack < KEPT; pack++)
            if (col(pack) < cols) visit(col(pack), kept[pack]);
        for (int pack = KEPT; col(pack) < cols; pack++) {
            float values[N];
            read(col(pack), values);
            visit(col(pack), values);
        }
    }

    // Combines term(x) over the whole row. Every thread gets the result.
    template <class Combine, class Term>
    INLINE float reduce(float neutral, Combine combine, Term term) const {
        float total = neutral;
        each([&](int, const float (&values)[N]) {
#pragma unroll
            for (int i = 0; i < N; i++) total = combine(total, term(values[i]));
        });
        total = reduce_lanes(total, WARP, combine);
        if (blockDim.x == WARP) return total;
        __shared__ float of_warps[WARP];
        unsigned lane = threadIdx.x % WARP;
        if (lane == 0) of_warps[threadIdx.x / WARP] = total;
        __syncthreads();
        total = lane < blockDim.x / WARP ? of_warps[lane] : neutral;
        // The next reduction may be given the same shared memory.
        __syncthreads();
        return reduce_lanes(total, WARP, combine);
    }
};

INLINE usize row_number() { return (usize)blockIdx.x * blockDim.y + threadIdx.y; }

// out = softmax(scale · x). With `causal_rows`, each run of that many rows sees one column more
// than the row before, and its last sees them all.
template <class In, class T, int N>
__global__ void __launch_bounds__(1024, 1)
softmax(const In* __restrict__ x, T* __restrict__ out, usize rows, int cols, float scale,
        int causal_rows) {
    usize number = row_number();
    if (number >= rows) return;
    x += number * cols, out += number * cols;
    int visible = causal_rows ? cols - (causal_rows - 1 - (int)(number % causal_rows)) : cols;
    auto read = [=](int col, float (&values)[N]) {
        load(values, x + col);
#pragma unroll
        for (int i = 0; i < N; i++)
            values[i] = col + i < visible ? scale * values[i] : minus_infinity();
    };
    Row<N, decltype(read)> row(cols, read);
    float top = row.reduce(minus_infinity(), Max(), [](float value) { return value; });
    float share = 1.0f / row.reduce(0.0f, Sum(), [=](float value) { return __expf(value - top); });
    row.each([=](int col, const float (&values)[N]) {
        float weights[N];
#pragma unroll
        for (int i = 0; i < N; i++) weights[i] = __expf(values[i] - top) * share;
        store(out + col, weights);
    });
}

// A layer norm if there is a `beta`, otherwise an RMS norm. With ADDS, it is of
// sum = x + addend, which is stored too.
template <class T, int N, bool ADDS>
__global__ void __launch_bounds__(1024, 1)
normalize(const T* __restrict__ x, const T* __restrict__ addend, const T* __restrict__ gamma,
          const T* __restrict__ beta, T* __restrict__ sum, T* __restrict__ out, usize rows,
          int cols, float eps) {
    if (row_number() >= rows) return;
    usize start = row_number() * cols;
    auto read = [=](int col, float (&values)[N]) {
        load(values, x + start + col);
        if (!ADDS) return;
        float terms[N];
        load(terms, addend + start + col);
#pragma unroll
        for (int i = 0; i < N; i++) values[i] += terms[i];
    };
    Row<N, decltype(read)> row(cols, read);
    // Two passes: the mean of the squares less the square of the mean cancels far from zero.
    float mean = beta ? row.reduce(0.0f, Sum(), [](float value) { return value; }) / cols : 0.0f;
    auto square = [=](float value) { return (value - mean) * (value - mean); };
    float inverse = rsqrtf(row.reduce(0.0f, Sum(), square) / cols + eps);
    row.each([=](int col, const float (&values)[N]) {
        float results[N], shifts[N] = {};
        load(results, gamma + col);
        if (beta) load(shifts, beta + col);
#pragma unroll
        for (int i = 0; i < N; i++)
            results[i] = fmaf((values[i] - mean) * inverse, results[i], shifts[i]);
        if (ADDS) store(sum + start + col, values);
        store(out + start + col, results);
    });
}
