// Reads its tiles before all of them are written.
// Try on: matmul:m=33,n=47,k=129

// [kernelmark]
// pattern = "matmul"
// entry = "sgemm_tiled<TILE>"
// args = ["m", "n", "k", "f32:1", "a", "b", "out"]
// grid = ["ceil_div(n, TILE)", "ceil_div(m, TILE)"]
// block = ["TILE", "TILE"]
// tune.TILE = [16, 8, 32]

#pragma once
#include <cstdio>
#include <cuda_runtime.h>

template <int SIDE>
__global__ void sgemm_tiled(int m, int n, int k, float alpha, const float *a, const float *b, float *out) {
    __shared__ float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    const uint x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * SIDE + y, col = blockIdx.x * SIDE + x;
    float sum = 0;
    for (int base = 0; base < k; base += SIDE) {
        a_tile[y][x] = row < m && base + x < k ? a[row * k + base + x] : 0;
        b_tile[y][x] = col < n && base + y < k ? b[(base + y) * n + col] : 0;
        for (int p = 0; p < SIDE; p++) sum += a_tile[y][p] * b_tile[p][x];
        __syncthreads();
    }
    if (row < m && col < n) out[row * n + col] = alpha * sum;
}
