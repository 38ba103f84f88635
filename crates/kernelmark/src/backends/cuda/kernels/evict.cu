// Reads `count` vectors, which leaves the caches full of clean lines. They are zeros, so it stores
// nothing, but the compiler cannot know that.
struct alignas(16) Vector {
    unsigned words[4];
};

extern "C" __global__ void evict(Vector* buffer, unsigned long long count) {
    unsigned long long at = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    Vector read = buffer[at];
    if (read.words[0] | read.words[1] | read.words[2] | read.words[3]) buffer[at] = Vector{};
}
