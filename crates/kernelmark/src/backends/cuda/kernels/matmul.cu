// out = activation(a·b + bias) + residual, for a batch of m × k by k × n. The bias and the
// residual may be null. All the kernels take the same arguments.

#define MATMUL_PARAMETERS                                                                       \
    const T *__restrict__ a, const T *__restrict__ b, const T *__restrict__ bias,               \
        const T *__restrict__ residual, Out *__restrict__ out, int batch, int m, int n, int k,  \
        int activation

// Finishes up to N sums that start at column `col` of row `row`, counted through the batch.
template <int N, class T, class Out>
INLINE void finish(float (&sums)[N], const T* bias, int activation, const T* residual, Out* out,
                   usize row, int col, int n) {
    float terms[N] = {};
    if (bias) load_some(terms, bias + col, n - col, true);
#pragma unroll
    for (int i = 0; i < N; i++) sums[i] = activate(activation, sums[i] + terms[i]);
    if (residual) {
        load_some(terms, residual + row * n + col, n - col, n % N == 0);
#pragma unroll
        for (int i = 0; i < N; i++) sums[i] += terms[i];
    }
    store_some(out + row * n + col, sums, n - col, n % N == 0);
}

struct Corner {
    usize product;
    int top, left;
};

// Where this block's tile is. Tiles go down bands of eight rows, so that blocks which run together share
// operands in L2.
template <int SIDE> INLINE Corner corner_of_tile(int m, int n) {
    constexpr int BAND = 8;
    int down = (m + SIDE - 1) / SIDE, across = (n + SIDE - 1) / SIDE;
    unsigned tile = blockIdx.x % (down * across), in_band = tile % (BAND * across);
    int band_top = tile / (BAND * across) * BAND, height = least(BAND, down - band_top);
    return {blockIdx.x / (down * across), (int)(band_top + in_band % height) * SIDE, (int)(in_band / height) * SIDE};
}

// A block computes SIDE × SIDE of the result. Two blocks to a multiprocessor hide each other's
// barriers, which caps a thread at 128 registers.
template <class T, class Out, int SIDE, bool TRANSPOSE_A, bool TRANSPOSE_B>
__global__ void __launch_bounds__(256, 2) gemm(MATMUL_PARAMETERS) {
    constexpr int SUMS = SIDE / 16;
    __shared__ Slab<SIDE> slabs[4];

    Corner corner = corner_of_tile<SIDE>(m, n);
    usize product = corner.product;
    int top = corner.top, left = corner.left;

    // A warp is 4 × 8 patches, so that each of its reads of a slab takes one pass of the banks.
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    int row = (warp / 2 * 4 + lane / 8) * 4, col = (warp % 2 * 8 + lane % 8) * 4;

    float sums[SUMS][SUMS] = {};
    Loader<T, SIDE, !TRANSPOSE_A> of_a(a + product * m * k, TRANSPOSE_A ? m : k, top, m);
    Loader<T, SIDE, TRANSPOSE_B> of_b(b + product * k * n, TRANSPOSE_B ? k : n, left, n);
    multiply_tiles<SIDE>(sums, slabs, of_a, of_b, k, row, col);

    // Registers cannot be indexed, and unrolling would copy every activation 64 times. So each
    // turn finishes the first row of sums and moves the others up.
#pragma unroll 1
    for (int turn = 0; turn < SUMS; turn++) {
        int out_row = top + row + turn / 4 * 64 + turn % 4;
#pragma unroll
        for (int j = 0; j < SUMS; j += 4) {
            float four[4] = {sums[0][j], sums[0][j + 1], sums[0][j + 2], sums[0][j + 3]};
            int out_col = left + col + j * 16;
            if (out_row < m && out_col < n)
                finish(four, bias, activation, residual, out, product * m + out_row, out_col, n);
        }
#pragma unroll
        for (int i = 1; i < SUMS; i++)
#pragma unroll
            for (int j = 0; j < SUMS; j++) sums[i - 1][j] = sums[i][j];
    }
}

// For a few rows, with b as k × n: a block of 512 threads computes 32 columns of one row, and
// shares out k. N divides n.
template <class T, class Out, int N>
__global__ void __launch_bounds__(512) gemv_columns(MATMUL_PARAMETERS) {
    constexpr int ACROSS = 32 / N, DOWN = 512 / ACROSS, WARPS = 512 / WARP;
    __shared__ float of_warps[WARPS][32];
    // Rows vary fastest, so that those after the first find their columns of b in L2.
    unsigned strips = (n + 31) / 32;
    usize product = blockIdx.x / m / strips, row = product * m + blockIdx.x % m;
    int left = blockIdx.x / m % strips * 32, offset = threadIdx.x % ACROSS * N;
    a += row * k, b += product * k * n + left + offset;

    float sums[N] = {};
    if (left + offset < n) {
#pragma unroll 8
        for (int term = threadIdx.x / ACROSS; term < k; term += DOWN) {
            float factor = widen(a[term]), values[N];
            load(values, b + (usize)term * n);
#pragma unroll
            for (int i = 0; i < N; i++) sums[i] = fmaf(factor, values[i], sums[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        for (int flip = ACROSS; flip < WARP; flip *= 2) sums[i] += exchange(sums[i], flip);
        if (threadIdx.x % WARP < ACROSS) of_warps[threadIdx.x / WARP][offset + i] = sums[i];
    }
    __syncthreads();
    int col = left + threadIdx.x;
    if (threadIdx.x >= 32 || col >= n) return;
    float total[1] = {};
    for (int warp = 0; warp < WARPS; warp++) total[0] += of_warps[warp][threadIdx.x];
    finish(total, bias, activation, residual, out, row, col, n);
}

// For a few rows or columns, with b as n × k: each warp computes one element. N divides k.
template <class T, class Out, int N>
__global__ void __launch_bounds__(128) gemv_dots(MATMUL_PARAMETERS) {
    usize element = (usize)blockIdx.x * blockDim.y + threadIdx.y, product = element / m / n;
    if (product >= batch) return;
    // The shorter side varies fastest, so that the larger operand is read from memory once.
    usize row = product * m + (m < n ? element % m : element / n % m);
    int col = m < n ? element / m % n : element % n;
    a += row * k, b += (product * n + col) * k;
    float total[1] = {};
#pragma unroll 4
    for (int term = threadIdx.x * N; term < k; term += WARP * N) {
        float left[N], right[N];
        load(left, a + term), load(right, b + term);
#pragma unroll
        for (int i = 0; i < N; i++) total[0] = fmaf(left[i], right[i], total[0]);
    }
    total[0] = reduce_lanes(total[0], WARP, Sum());
    if (threadIdx.x == 0) finish(total, bias, activation, residual, out, row, col, n);
}
