// Splits k over the grid's third side and adds with atomics. It has a local include, 64 KiB of
// dynamic shared memory, a template parameter named as its tunable, and its host code beside it.
// Try on: gemv:k=70,n=9

// [kernelmark]
// pattern = "gemv"
// entry = "ops::gemv<SPLIT>"
// args = ["x", "b", "out", "k", "n"]
// grid = ["n", 1, "SPLIT"]
// block = [8, 2, 2]
// shared_bytes = 65536
// out_init = "zero"
// tune.SPLIT = [3, 2]

#include <cuda_runtime.h>
#include <iostream>

#include "reduce.cuh"

#define N 32

namespace ops {
template <const int SPLIT>
__global__ void __launch_bounds__(N) gemv(const float *__restrict__ x, const float *__restrict__ b, float *out, size_t k, int n) {
    extern __shared__ float room[];
    float *parts = room + 16384 - N;
    const int thread = (threadIdx.z * 2 + threadIdx.y) * 8 + threadIdx.x;
    parts[thread] = 0;
    for (size_t p = blockIdx.z * N + thread; p < k; p += SPLIT * N) parts[thread] += x[p] * b[p * n + blockIdx.x];
    __syncthreads();
    if (thread == 0) atomicAdd(out + blockIdx.x, blocks::sum(parts, N));
}
}  // namespace ops

int main() {
    float *x;
    cudaMalloc(&x, 4096);
    ops::gemv<3><<<dim3(9, 1, 3), dim3(8, 2, 2), 65536>>>(x, x, x, 70, 9);
    std::cout << "done" << std::endl;
}
