// The kernels of `overhead`. They are templates so that each is compiled only when asked for.

template <class T> __global__ void empty(T*) {}

template <class T> __global__ void count(T* out) { *out += 1; }

template <unsigned long long TAG> __global__ void tag(unsigned long long* out) { *out = TAG; }

// A block of 256 threads covers 1,024 elements.
template <class T> __global__ void saxpy(T* out, const T* x, T alpha, unsigned n) {
#pragma unroll
    for (unsigned turn = 0; turn < 4; turn++) {
        unsigned index = (blockIdx.x * 4 + turn) * 256 + threadIdx.x;
        if (index < n) out[index] += alpha * x[index];
    }
}
