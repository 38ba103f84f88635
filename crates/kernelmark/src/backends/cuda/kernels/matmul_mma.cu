// The product of matmul.cu on the matrix units. The rows of a and b must hold whole chunks of 8.
#ifndef __HIP__

// A block of four warps computes SIDE × SIDE of the result, a quarter each. While one slab of 32 terms is
// multiplied, the next two are on their way from global memory.
template <class T, class Out, int SIDE, bool TRANSPOSE_A, bool TRANSPOSE_B>
__global__ void __launch_bounds__(128, 2) gemm_mma(MATMUL_PARAMETERS) {
    constexpr int DEPTH = 32, STAGES = 3, HALF = SIDE / 2, SQUARES = HALF / 16;
    __shared__ union {
        struct {
            Tile<T, SIDE, DEPTH, !TRANSPOSE_A> a;
            Tile<T, SIDE, DEPTH, TRANSPOSE_B> b;
        } stages[STAGES];
        // Each warp's next 16 rows of the result. The padding spreads a store over the banks.
        float rows[4][16][HALF + 8];
    } shared;

    Corner corner = corner_of_tile<SIDE>(m, n);
    int top = corner.top, left = corner.left, warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    int row = warp / 2 * HALF, col = warp % 2 * HALF;
    a += corner.product * m * k + (TRANSPOSE_A ? top : (usize)top * k);
    b += corner.product * k * n + (TRANSPOSE_B ? (usize)left * k : left);
    auto fetch = [&](int first, int stage) {
        if (first < k) {
            shared.stages[stage].a.fetch(a + (TRANSPOSE_A ? (usize)first * m : first), TRANSPOSE_A ? m : k, m - top, k - first);
            shared.stages[stage].b.fetch(b + (TRANSPOSE_B ? first : (usize)first * n), TRANSPOSE_B ? k : n, n - left, k - first);
        }
        // An empty group keeps the count of those to wait for the same.
        commit_copies();
    };

    float sums[SQUARES][SQUARES][2][4] = {};
    fetch(0, 0), fetch(DEPTH, 1);
#pragma unroll 1
    for (int first = 0, stage = 0; first < k; first += DEPTH, stage = stage == STAGES - 1 ? 0 : stage + 1) {
        wait_for_copies<STAGES - 2>();
        // Every thread's part of this slab has come, and every warp is done with the slab before it.
        __syncthreads();
        fetch(first + 2 * DEPTH, stage == 0 ? STAGES - 1 : stage - 1);
#pragma unroll
        for (int term = 0; term < DEPTH; term += 16) {
            Fragment of_a[SQUARES], of_b[SQUARES];
#pragma unroll
            for (int i = 0; i < SQUARES; i++) {
                of_a[i] = shared.stages[stage].a.fragment(row + 16 * i, term);
                of_b[i] = shared.stages[stage].b.fragment(col + 16 * i, term);
            }
#pragma unroll
            for (int i = 0; i < SQUARES; i++)
#pragma unroll
                for (int j = 0; j < SQUARES; j++) multiply_fragments<T>(sums[i][j], of_a[i], of_b[j]);
        }
    }

    // The sums pass through shared memory, so that a lane finishes eight neighbours and stores them as one.
    auto& own = shared.rows[warp];
#pragma unroll
    for (int i = 0; i < SQUARES; i++) {
        __syncthreads();
#pragma unroll
        for (int eighth = 0; eighth < 2 * SQUARES; eighth++)
#pragma unroll
            for (int low = 0; low < 2; low++) {
                float(&four)[4] = sums[i][eighth / 2][eighth % 2];
                float two[2] = {four[2 * low], four[2 * low + 1]};
                store(&own[lane / 4 + 8 * low][8 * eighth + lane % 4 * 2], two);
            }
        __syncthreads();
#pragma unroll 1
        for (int at = 8 * lane; at < 16 * HALF; at += 8 * WARP) {
            float eight[8];
            load(eight, &own[at / HALF][at % HALF]);
            int out_row = top + row + 16 * i + at / HALF, out_col = left + col + at % HALF;
            if (out_row < m && out_col < n)
                finish(eight, bias, activation, residual, out, corner.product * m + out_row, out_col, n);
        }
    }
}
#endif
