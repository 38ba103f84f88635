// Host code that passes a tensor map, for sm_90 and later. Try on: saxpy:n=100003
//
// [kernelmark]
// pattern = "saxpy"
// launch = "host"
// entry = "saxpy"
// args = [["x", "out", "n", "f32:alpha"], "stream"]
// assumes = ["aligned"]

#include <cuda.h>

constexpr unsigned TILE = 256;

struct Job {
    float *x, *y;
    int n;
    float alpha;
};

__global__ void add_tile(const __grid_constant__ CUtensorMap x, Job job) {
    __shared__ alignas(128) float tile[TILE];
    __shared__ alignas(8) unsigned long long arrived;
    unsigned barrier = __cvta_generic_to_shared(&arrived), first = blockIdx.x * TILE;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(barrier) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "n"(4 * TILE) : "memory");
        asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];"
                     ::"r"((unsigned)__cvta_generic_to_shared(tile)), "l"(&x), "r"(first), "r"(barrier) : "memory");
    }
    __syncthreads();
    for (unsigned is_done = 0; !is_done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(barrier) : "memory");
    if (first + threadIdx.x < job.n) job.y[first + threadIdx.x] += job.alpha * tile[threadIdx.x];
}

void saxpy(Job job, cudaStream_t stream) {
    CUtensorMap map;
    cuuint64_t length = job.n, unused_stride = 0;
    cuuint32_t box = TILE, step = 1;
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, job.x, &length, &unused_stride, &box, &step,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                           CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    add_tile<<<(job.n + TILE - 1) / TILE, TILE, 0, stream>>>(map, job);
}
