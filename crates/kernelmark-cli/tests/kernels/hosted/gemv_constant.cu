// A structure by value, and an input in constant memory. Try on: gemv:k=301,n=67
//
// [kernelmark]
// pattern = "gemv"
// entry = "gemv"
// args = [["n", "b", "out", "k"]]
// constants.factors = "x"
// grid = "2 * ceil_div(n, 64)"
// block = 32

__constant__ float factors[1024];

struct Job {
    int n;
    const float *b;
    float *out;
    int k;
};

__global__ void gemv(Job job) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col >= job.n) return;
    float sum = 0;
    for (int term = 0; term < job.k; term++) sum += factors[term] * job.b[term * job.n + col];
    job.out[col] = sum;
}
