// Host code that calls CUB between two kernels of its own. Try on: softmax:rows=1,cols=100003
//
// [kernelmark]
// pattern = "softmax"
// launch = "host"
// entry = "softmax"
// args = ["x", "out", "cols", "work", "i64:4 * 65536", "stream"]
// require = "rows == 1"
// tensors.work = { shape = [65536], role = "scratch" }

#include <cub/device/device_reduce.cuh>

__global__ void exponentiate(const float *x, float *out, int cols, const float *top) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < cols) out[col] = expf(x[col] - *top);
}

__global__ void divide(float *out, int cols, const float *total) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < cols) out[col] /= *total;
}

void softmax(const float *x, float *out, int cols, float *work, size_t work_bytes, cudaStream_t stream) {
    // The first 256 bytes hold the maximum and the total, and the rest is CUB's.
    float *top = work, *total = work + 1, *storage = work + 64;
    size_t storage_bytes = work_bytes - 256;
    int blocks = (cols + 255) / 256;
    cub::DeviceReduce::Max(storage, storage_bytes, x, top, cols, stream);
    exponentiate<<<blocks, 256, 0, stream>>>(x, out, cols, top);
    cub::DeviceReduce::Sum(storage, storage_bytes, out, total, cols, stream);
    divide<<<blocks, 256, 0, stream>>>(out, cols, total);
}
