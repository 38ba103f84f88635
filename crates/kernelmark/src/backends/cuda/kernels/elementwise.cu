// Kernels that only stream. Each thread moves 16 bytes of each tensor.

INLINE usize thread_number() { return (usize)blockIdx.x * blockDim.x + threadIdx.x; }

// One thread's share of `len` elements.
template <class T> struct Share {
    static constexpr int N = 16 / sizeof(T);
    usize first;
    int count;

    INLINE Share(usize len) : first(thread_number() * N) {
        count = first >= len ? 0 : len - first < N ? (int)(len - first) : N;
    }
    INLINE void read(float (&values)[N], const T* x) const {
        load_some(values, x + first, count, true);
    }
    INLINE void write(T* out, const float (&values)[N]) const {
        store_some(out + first, values, count, true);
    }
};

// out = factor · activation(x)
template <class T>
__global__ void unary(const T* __restrict__ x, T* __restrict__ out, usize len, int activation,
                      float factor) {
    Share<T> share(len);
    float values[Share<T>::N];
    share.read(values, x);
#pragma unroll
    for (int i = 0; i < Share<T>::N; i++) values[i] = factor * activate(activation, values[i]);
    share.write(out, values);
}

// out = activation(gate) ⊙ x
template <class T>
__global__ void gated(const T* __restrict__ gate, const T* __restrict__ x, T* __restrict__ out,
                      usize len, int activation) {
    Share<T> share(len);
    float gates[Share<T>::N], values[Share<T>::N];
    share.read(gates, gate);
    share.read(values, x);
#pragma unroll
    for (int i = 0; i < Share<T>::N; i++) values[i] *= activate(activation, gates[i]);
    share.write(out, values);
}

// out += alpha · x
template <class T>
__global__ void axpy(const T* __restrict__ x, T* __restrict__ out, usize len, float alpha) {
    Share<T> share(len);
    float terms[Share<T>::N], sums[Share<T>::N];
    share.read(terms, x);
    share.read(sums, out);
#pragma unroll
    for (int i = 0; i < Share<T>::N; i++) sums[i] = fmaf(alpha, terms[i], sums[i]);
    share.write(out, sums);
}

// out[i] = a[i] + b[i / repeat % b_len], or their product.
template <class T>
__global__ void arithmetic(const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ out,
                           usize len, usize b_len, usize repeat, int multiplies) {
    constexpr int N = Share<T>::N;
    Share<T> share(len);
    float left[N], right[N];
    share.read(left, a);
    if (b_len == len) {
        share.read(right, b);
    } else if (repeat == 1 && b_len % N == 0) {
        load(right, b + share.first % b_len);
    } else {
        usize source = share.first / repeat % b_len, used = share.first % repeat;
#pragma unroll
        for (int i = 0; i < N; i++) {
            right[i] = widen(b[source]);
            if (++used == repeat) used = 0, source = source + 1 == b_len ? 0 : source + 1;
        }
    }
#pragma unroll
    for (int i = 0; i < N; i++) left[i] = multiplies ? left[i] * right[i] : left[i] + right[i];
    share.write(out, left);
}

// [outer, first, middle, second, inner] to [outer, second, middle, first, inner], in packs of N.
// `packs` and `inner` count packs.
template <class T, int N>
__global__ void transpose_runs(const T* __restrict__ x, T* __restrict__ out, usize packs,
                               int first, int middle, int second, int inner) {
    usize to = thread_number();
    if (to >= packs) return;
    usize run = to / inner, line = run / first, plane = line / middle;
    usize from = (plane / second * first + run % first) * middle + line % middle;
    from = (from * second + plane % second) * inner + to % inner;
    ((Pack<T, N>*)out)[to] = ((const Pack<T, N>*)x)[from];
}

// The same where `inner` is 1, through shared memory so that reads and writes both coalesce. A
// block of 32 × 8 threads moves a tile of 32 × 32.
template <class T>
__global__ void transpose_tiles(const T* __restrict__ x, T* __restrict__ out, int first,
                                int middle, int second) {
    // The odd pitch puts a column in 32 different banks.
    __shared__ T tile[32][33];
    unsigned across = (second + 31) / 32, down = (first + 31) / 32;
    int left = blockIdx.x % across * 32, top = blockIdx.x / across % down * 32;
    usize plane = blockIdx.x / across / down, outer = plane / middle, between = plane % middle;
    for (int line = threadIdx.y; line < 32; line += 8) {
        int row = top + line, col = left + threadIdx.x;
        if (row < first && col < second)
            tile[line][threadIdx.x] = x[((outer * first + row) * middle + between) * second + col];
    }
    __syncthreads();
    for (int line = threadIdx.y; line < 32; line += 8) {
        int row = left + line, col = top + threadIdx.x;
        if (row < second && col < first)
            out[((outer * second + row) * middle + between) * first + col] = tile[threadIdx.x][line];
    }
}
